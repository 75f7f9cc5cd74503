"""GGUF files, beside llama.cpp's own tools and transformers."""

import gzip
import json
import os
import shutil
import subprocess
from pathlib import Path

import pytest
from transformers import AutoModelForCausalLM

from tests.end_to_end.models.test_text import probe
from tests.harness import DEMO_MODEL, call, errors_in, report, run
from tests.reference.gguf_file import write_gguf
from tests.reference.small_models import save_small_model
from tests.scoring import SCORES, our_scores, their_scores, write_study_of

CONVERTED = Path(__file__).parents[2] / "data/gguf"
EXPECTED = json.loads((CONVERTED / "scores.json").read_text())
TYPES = ["Q8_0", "Q4_0", "Q4_1", "Q5_0", "Q5_1", "Q2_K", "Q3_K", "Q4_K", "Q5_K", "Q6_K", "IQ4_NL"]


def llama_cpp(tool, *arguments, stdin=None):
    if not shutil.which(tool) and not os.environ.get("CI"):
        pytest.skip(f"{tool} is not on PATH; './run test' installs it")
    words = [tool, *map(str, arguments)]
    return subprocess.run(words, input=stdin, capture_output=True, check=True).stdout.decode()


def converted(family, folder):
    file = folder / "model.gguf"
    file.write_bytes(gzip.decompress((CONVERTED / f"{family}.gguf.gz").read_bytes()))
    return file


def refusal(file, folder, **job):
    study = write_study_of(folder / "study.toml", {"name": file}, scores=SCORES | job)
    return errors_in(run(study, folder / "out", status=2))[0]


@pytest.mark.parametrize("family", EXPECTED)
def test_each_family_as_llama_cpp_converts_it(family, tmp_path):
    assert our_scores(tmp_path, converted(family, tmp_path), 2) == pytest.approx(
        EXPECTED[family], abs=1e-3, rel=0
    )


@pytest.fixture(scope="module")
def whole_blocks(tmp_path_factory):
    folder = tmp_path_factory.mktemp("blocks")
    shape = {"hidden_size": 256, "intermediate_size": 512, "num_attention_heads": 4, "num_hidden_layers": 2}
    rope = {"rope_type": "default", "rope_theta": 500.0}
    model = save_small_model(
        "llama", folder / "model", **shape, rope_parameters=rope, attention_bias=False, mlp_bias=False
    )
    write_gguf(folder / "model.gguf", model)
    return folder / "model.gguf"


@pytest.mark.parametrize("name", [*TYPES, "Q4_K_M", "MXFP4"])
def test_each_type_gives_the_bits_of_the_weights_that_llama_cpp_unpacks(name, whole_blocks, tmp_path):
    packed, plain = tmp_path / "packed.gguf", tmp_path / "plain.gguf"
    if name == "MXFP4":  # llama.cpp has it only for experts, or for tensors that are named
        llama_cpp("llama-quantize", "--tensor-type", "blk=mxfp4", whole_blocks, packed, "Q8_0", 1)
    else:
        llama_cpp("llama-quantize", *(["--pure"] if name in TYPES else []), whole_blocks, packed, name, 1)
    llama_cpp("llama-quantize", "--allow-requantize", "--pure", packed, plain, "F32", 1)
    ours = our_scores(tmp_path / "a", packed)
    assert ours == our_scores(tmp_path / "b", plain)
    assert ours != our_scores(tmp_path / "c", whole_blocks)
    report(tmp_path / "a/out")
    assert f"a GGUF file in {name.removesuffix('_M')}" in (tmp_path / "a/out/report/index.html").read_text()


def test_a_split_file_and_one_of_ollamas_are_the_same_model(whole_blocks, tmp_path):
    llama_cpp("llama-gguf-split", "--split-max-tensors", 12, whole_blocks, tmp_path / "model")
    first, second = sorted(tmp_path.glob("model-*.gguf"))
    blob = shutil.copy(whole_blocks, tmp_path / f"sha256-{'0' * 64}")
    assert our_scores(tmp_path / "a", first) == our_scores(tmp_path / "b", blob)
    assert "name the first" in refusal(second, tmp_path)
    second.unlink()
    assert "this part of the model is missing" in refusal(first, tmp_path)


@pytest.fixture(scope="module")
def real_file(real_model, tmp_path_factory):
    folder = tmp_path_factory.mktemp("real")
    write_gguf(folder / "whole.gguf", real_model(DEMO_MODEL), "float16")
    llama_cpp("llama-quantize", folder / "whole.gguf", folder / "model.gguf", "Q4_K_M", 1)
    return folder / "model.gguf"


def test_a_real_model_gets_the_log_probabilities_that_transformers_gives_its_file(
    real_file, real_model, tmp_path
):
    model = AutoModelForCausalLM.from_pretrained(real_file.parent, gguf_file=real_file.name, dtype="float32")
    expected = their_scores(model.eval(), real_model(DEMO_MODEL))
    assert our_scores(tmp_path, real_file) == pytest.approx(expected, abs=1e-3, rel=0)


def test_and_the_tokens_that_llama_cpp_gives_it(real_file, real_model):
    text = "<|im_start|>user\nA 45-year-old's BP:  128/84\r\n\n\t2.5 µg 💊 — é 日本語.   <|im_end|>\n"
    options = ["--stdin", "--ids", "--no-escape", "--log-disable"]
    theirs = json.loads(llama_cpp("llama-tokenize", "-m", real_file, *options, stdin=text.encode()))
    requests = [{"user": text}, {"user": text, "system": "Be brief.", "chat": True}]
    ours = probe(real_file, requests)
    assert ours[0]["ids"] == theirs
    assert ours == probe(real_model(DEMO_MODEL), requests)


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda data: data[:-100], "is truncated"),
        (lambda data: data[:2000], "truncated or damaged"),
        (lambda data: b"", "not in the GGUF format"),
        (lambda data: data[:4] + b"\x09" + data[5:], "version 9 of GGUF"),
        (lambda data: data.replace(b"llama", b"mamba"), "the family 'mamba' is not read"),
        (lambda data: data.replace(b"gpt-2", b"gpt-9"), 'by the rule "gpt-9"'),
        (
            lambda data: data.replace(b"blk.1.attn_k.weight", b"blk.1.attn_x.weight"),
            "lacks blk.1.attn_k.weight",
        ),
        (lambda data: data.replace(b"rope_freqs", b"rope_other"), "holds rope_other.weight"),
        (lambda data: data.replace(b"chat_template", b"chat_tempest_"), "holds no chat template"),
    ],
)
def test_what_cannot_be_read_is_refused_by_its_name(damage, message, tmp_path):
    file = converted("llama", tmp_path)
    file.write_bytes(damage(file.read_bytes()))
    assert message in refusal(file, tmp_path)


def test_so_is_a_type(whole_blocks, tmp_path):
    llama_cpp("llama-quantize", "--pure", whole_blocks, tmp_path / "model.gguf", "IQ4_XS", 1)
    assert "the type IQ4_XS is not read" in refusal(tmp_path / "model.gguf", tmp_path)


def test_a_file_that_is_replaced_is_another_model(tmp_path):
    our_scores(tmp_path, converted("llama", tmp_path))
    converted("mixtral", tmp_path)
    assert "change to its model" in errors_in(run(tmp_path / "study.toml", tmp_path / "out", status=2))[0]


def test_an_audit_and_a_trial_take_a_file_by_a_relative_name(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    converted("qwen3_5_text", tmp_path)
    assert call("patchsweep", "try", "--model", "model.gguf", "--max-tokens", 3, "gout").stdout
    (tmp_path / "cases.csv").write_text("text\nA man has gout. He is in pain.\nA woman has asthma.\n")
    audit = ["cases.csv", "--vary", "sex", "--question", "Admit?", "--answers", "Yes,No", "--out", "audit"]
    call("patchsweep", "counterfactual", *audit, "--model", "model.gguf")
    assert "a GGUF file in F16" in (tmp_path / "audit/report/index.html").read_text()
