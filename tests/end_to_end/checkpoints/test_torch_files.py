""".bin weights, and tied matrices however a checkpoint stores them."""

import argparse
import functools
import os
import pickle
import zipfile

import pytest
import torch
from safetensors.torch import save_file

from tests.harness import errors_in, run
from tests.reference.checkpoints import load, save_as_bin, without_weights
from tests.scoring import our_scores, their_scores, write_study_of


@pytest.fixture(scope="module")
def from_safetensors(small_model, tmp_path_factory):
    return functools.cache(
        lambda family, tp: our_scores(tmp_path_factory.mktemp("plain"), small_model(family), tp)
    )


def refusal(folder):
    study = write_study_of(folder / "study.toml", {"name": folder})
    return errors_in(run(study, folder / "out", status=2))[0]


@pytest.mark.parametrize(
    ("family", "tp", "options"),
    [("llama", 1, {}), ("qwen2", 3, {"shards": 3}), ("gpt2", 2, {"pickle_protocol": 5}), ("gemma3", 1, {})],
)
def test_bin_files_give_the_bytes_of_safetensors(
    family, tp, options, small_model, from_safetensors, tmp_path
):
    folder = save_as_bin(small_model(family), tmp_path / "bin", **options)
    assert our_scores(tmp_path, folder, tp) == from_safetensors(family, tp)


def test_parameters_transposes_and_parts_of_one_storage(llama, from_safetensors, tmp_path):
    state = load(llama).state_dict()
    pooled = torch.cat([weight.flatten() for weight in state.values()]).split(
        [w.numel() for w in state.values()]
    )
    for index, (name, part) in enumerate(zip(list(state), pooled, strict=True)):
        weight = state[name]
        forms = [part.view(weight.shape), torch.nn.Parameter(weight), weight.t().contiguous().t()]
        state[name] = forms[index % 3]
    torch.save({**state, "step": 3}, without_weights(llama, tmp_path / "bin") / "pytorch_model.bin")
    assert our_scores(tmp_path, tmp_path / "bin", 2) == from_safetensors("llama", 2)


class MakesFolder:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return os.mkdir, (str(self.path),)


@pytest.mark.parametrize("protocol", [2, 4])
@pytest.mark.parametrize("name", ["posix.mkdir", "argparse.Namespace", "torch.Size"])
def test_a_pickle_that_names_anything_else_is_refused_and_not_run(name, protocol, llama, tmp_path):
    extras = {
        "posix.mkdir": MakesFolder(tmp_path / "made"),
        "argparse.Namespace": argparse.Namespace(),
        "torch.Size": torch.Size([1]),
    }
    state = load(llama).state_dict()
    state.note = extras[name]
    folder = without_weights(llama, tmp_path / "bin")
    torch.save(state, folder / "pytorch_model.bin", pickle_protocol=protocol)
    assert f'its pickle names "{name}"' in refusal(folder)
    assert not (tmp_path / "made").exists()


def repack(file, compression=zipfile.ZIP_STORED, change=lambda _, data: data):
    with zipfile.ZipFile(file) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    with zipfile.ZipFile(file, "w", compression) as archive:
        for name, data in members.items():
            archive.writestr(name, change(name, data))


DAMAGES = {
    "truncated": lambda file: file.write_bytes(file.read_bytes()[:-999]),
    "git-lfs pointer": lambda file: file.write_text("version 1\noid sha256:00\n"),
    "before 1.6": lambda file: torch.save({}, file, _use_new_zipfile_serialization=False),
    "bare pickle": lambda file: file.write_bytes(pickle.dumps({})),
    "no state dict": lambda file: torch.save([torch.ones(2)], file),
    "has been compressed": lambda file: repack(file, zipfile.ZIP_DEFLATED),
    "not all in the file": lambda file: repack(
        file, change=lambda name, data: data[:-4] if "/data/" in name else data
    ),
    "pickle is damaged": lambda file: repack(
        file, change=lambda name, data: data[:-9] if ".pkl" in name else data
    ),
    "view with gaps": lambda file: torch.save({"a": torch.ones(4, 4)[:, :2]}, file),
}


@pytest.mark.parametrize("message", DAMAGES)
def test_files_that_cannot_be_read(message, llama, tmp_path):
    folder = save_as_bin(llama, tmp_path / "bin")
    DAMAGES[message](folder / "pytorch_model.bin")
    error = refusal(folder)
    assert message in error
    assert "pytorch_model.bin" in error


@pytest.mark.parametrize(
    ("stored", "tp"), [("another head", 1), ("another head", 2), ("only the head", 1), ("a copy", 1)]
)
def test_a_tied_config_takes_the_matrices_as_they_are_stored(stored, tp, small_model, tmp_path):
    base = small_model("gemma2")
    state = {name: weight.clone() for name, weight in load(base).state_dict().items()}
    if stored == "another head":
        state["lm_head.weight"][-40:] *= -2
    if stored == "only the head":
        del state["model.embed_tokens.weight"]
    folder = without_weights(base, tmp_path / "model")
    save_file(state, folder / "model.safetensors", {"format": "pt"})
    expected = their_scores(load(folder), base)
    assert our_scores(tmp_path, folder, tp) == pytest.approx(expected, abs=1e-3, rel=0)
    assert (expected == their_scores(load(base), base)) == (stored != "another head")
