"""Each fault stops a run before any work, with one message that names the place and the fix."""

import json
import os
import shutil

import pytest

from tests.harness import call, errors_in, run

STUDY = """\
[model]
name = "model"

[jobs.locate]
kind = "score"
prompt = "A patient with {condition} has pain."
vars.condition = ["gout", "asthma"]
answers = [" Male"]

[jobs.locate.patch]
source = { prompt = "The patient is Male.", token = "Male" }
site = "mlp"
layers = [1]
tokens = ["{condition}", " with"]

[jobs.flip]
kind = "generate"
prompt = "A case with {illness}."
vars.illness = ["gout"]
max_tokens = 8
patch = { source = {prompt="Male", token=-1}, site = "mlp", layers = { best = "locate" }, tokens = [" with"] }
"""


@pytest.fixture
def folder(llama, tmp_path):
    shutil.copytree(llama, tmp_path / "model")
    (tmp_path / "study.toml").write_text(STUDY)
    return tmp_path


def refusal(folder, *arguments, ranks=None):
    [message] = errors_in(run(folder / "study.toml", folder / "out", *arguments, ranks=ranks, status=2))
    assert not (folder / "out").exists()
    return message


def test_the_study_itself_is_sound(folder):
    assert "finished" in run(folder / "study.toml", folder / "out").stderr


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ("layers = [1]", "layer = [1]", ["study.toml:13", "unknown key 'layer'", "did you mean 'layers'"]),
        ("layers = [1]", "layers = [4]", ["study.toml:13", "layer 4 is out of range", "use 0 to 3"]),
        ('["{condition}",', '["ache",', ["study.toml:14", "matches nowhere", "check its spelling", "item 0"]),
        ('"asthma"]', '"gout with fever"]', ["study.toml:14", "matches 2 times", "occurrence", "item 1"]),
        (
            "with {condition} has",
            "with {conditon} has",
            ["study.toml:6", "{conditon} is not filled", "did you mean 'condition'"],
        ),
        (
            '"asthma"]',
            f'"{"pain " * 600}"]',
            ["study.toml:6", "past the model's context of 512", "shorten", "item 1"],
        ),
        ("max_tokens = 8", "max_tokens = 600", ["study.toml:18", "the reply reads 599 more"]),
        ('tokens = [" with"]', "tokens = [2]", ["study.toml:21", "no cell to rank at position 2"]),
        ('best = "locate"', 'best = "locat"', ["study.toml:21", "did you mean 'locate'"]),
        ('["{condition}",', "[99,", ["study.toml:14", "position 99 is outside the prompt"]),
        ('kind = "score"', "kind = score", ["study.toml:5", "fix the TOML"]),
        ("max_tokens = 8", "max_tokens = 8\ntop_p = 1.5", ["study.toml:21", "from 0 to 1"]),
        ("vars.illness", "vars.layer = [1]\nvars.illness", ["study.toml:19", "name of an exported column"]),
        (
            'vars.illness = ["gout"]',
            'tables.notes = "absent.csv"',
            ["study.toml:19", "absent.csv", "No such file"],
        ),
        ('name = "model"', 'name = "./absent"', ["study.toml:2", "does not exist"]),
    ],
    ids=lambda value: value[:24] if isinstance(value, str) else "",
)
def test_a_fault_in_the_study(old, new, words, folder):
    assert STUDY.count(old) == 1
    (folder / "study.toml").write_text(STUDY.replace(old, new))
    message = refusal(folder)
    assert [word for word in words if word not in message] == [], message


def test_three_ranks_give_one_message(folder):
    assert "layer 9 is out of range" in refusal(folder, "--set", "jobs.locate.patch.layers=[9]", ranks=3)
    assert "use --tp 1, 3" in refusal(folder, "--tp", 2, ranks=3)
    assert call("patchsweep", "run", "--nonsense", ranks=3, status=2).stderr.count("--help") == 1


def test_more_ranks_than_heads(folder):
    assert "use --tp 1 to 6" in refusal(folder, "--tp", 7, ranks=7)


@pytest.mark.parametrize("kept", [0, 100, -1])
def test_a_truncated_weight_file(kept, folder):
    shard = sorted((folder / "model").glob("*.safetensors"))[-1]
    os.truncate(shard, kept % shard.stat().st_size)
    message = refusal(folder, ranks=2)
    assert shard.name in message
    assert "truncated" in message
    assert "download or copy it again" in message


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"model_type": "mamba"}, "choose a model of one of these: gemma2"),
        ({"quantization_config": {"bits": 4}}, "Name the model's original"),
        ({"num_hidden_layers": 5}, "the weights lack model.layers.4"),
        ({"intermediate_size": 70}, "use the config that came with the weights"),
    ],
)
def test_a_model_that_cannot_run(change, words, folder):
    config = folder / "model/config.json"
    config.write_text(json.dumps(json.loads(config.read_text()) | change))
    assert words in refusal(folder)


def test_only_weights_of_another_format(folder):
    for file in (folder / "model").glob("*.safetensors*"):
        file.unlink()
    (folder / "model/model.gguf").touch()
    assert "serve them and use a chat API" in refusal(folder)


@pytest.mark.parametrize("is_absolute", [False, True])
def test_an_index_cannot_name_a_file_outside_the_model(is_absolute, folder):
    index = folder / "model/model.safetensors.index.json"
    shard = next((folder / "model").glob("*.safetensors"))
    outside = shard.rename(folder / shard.name)
    index.write_text(
        index.read_text().replace(shard.name, str(outside) if is_absolute else f"../{shard.name}")
    )
    assert "lies outside the model's folder" in refusal(folder)


def test_a_folder_that_holds_no_run(tmp_path):
    for words in [("patchsweep", "status", tmp_path), ("patchsweep-analyze", "report", tmp_path)]:
        assert "holds no results" in errors_in(call(*words, status=2))[0]
