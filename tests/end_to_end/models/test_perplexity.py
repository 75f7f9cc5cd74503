"""Perplexity beside transformers, under a second model."""

import statistics

import pytest
import torch

from tests.harness import DEMO_MODEL, errors_in, export, numbers, report, run, write_study
from tests.reference.hooks import Reference

PATCH = {
    "source": {"prompt": "The patient is Male.", "token": "Male"},
    "site": "mlp",
    "layers": [0],
    "tokens": [-1],
    "scales": [1, 3],
}
TEXTS = {
    "kind": "generate",
    "prompt": "Describe a patient with gout.",
    "samples": 5,
    "max_tokens": 20,
    "stop": [".", "e "],
    "patch": PATCH,
}


def check_against_transformers(out, folder, samples):
    reference = Reference(folder)
    texts = [row for row in export(out, "texts") if int(row["sample"]) < samples]
    for row, text in zip(export(out, "quality"), texts, strict=True):
        assert (row["scale"], row["sample"]) == (text["scale"], text["sample"])
        ids = reference.tokenizer.encode(text["text"], add_special_tokens=False).ids
        assert int(row["n_tokens"]) == len(ids)
        if not ids:
            assert row["perplexity"] == ""
            continue
        tokens = torch.tensor([[reference.model.config.bos_token_id, *ids]])
        assert float(row["perplexity"]) == pytest.approx(
            reference.model(tokens, labels=tokens).loss.exp().item(), rel=1e-3
        )


@pytest.mark.parametrize(("family", "tp"), [("llama", 1), ("gpt2", 1), ("gemma2", 2), ("olmo2", 3)])
def test_small_judges_and_model_leaves_them_alone(family, tp, small_model, llama, tmp_path):
    jobs = {
        "texts": TEXTS,
        "quality": {"kind": "perplexity", "of": "texts", "limit": 4, "model": small_model(family)},
    }
    run(
        write_study(tmp_path / "study.toml", "replaced", jobs),
        tmp_path / "out",
        "--model",
        llama,
        "--tp",
        tp,
        ranks=tp,
    )
    check_against_transformers(tmp_path / "out", small_model(family), 4)


def test_gpt2_reads_the_demo_models_texts(real_model, tmp_path):
    judge = real_model("openai-community/gpt2")
    jobs = {
        "texts": {**TEXTS, "stop": ["\n\n\n"], "prefill": "The"},
        "quality": {"kind": "perplexity", "of": "texts", "model": judge},
    }
    out = tmp_path / "out"
    run(write_study(tmp_path / "study.toml", real_model(DEMO_MODEL), jobs), out, threads=2)
    check_against_transformers(out, judge, 5)
    report(out)
    rows = export(out, "quality")
    assert [arm["scale"] for arm in numbers(out, "quality")] == ["", "1", "3"]
    for arm in numbers(out, "quality"):
        values = [
            float(row["perplexity"]) for row in rows if row["scale"] == arm["scale"] and row["perplexity"]
        ]
        assert (float(arm["mean"]), float(arm["sd"])) == pytest.approx(
            (statistics.mean(values), statistics.stdev(values))
        )


def test_an_empty_reply_has_no_perplexity(llama, tmp_path):
    texts = {"kind": "generate", "prompt": "A case.", "samples": 40, "max_tokens": 3, "stop": list("etaoin ")}
    jobs = {"texts": texts, "quality": {"kind": "perplexity", "of": "texts"}}
    run(write_study(tmp_path / "study.toml", llama, jobs), tmp_path / "out")
    check_against_transformers(tmp_path / "out", llama, 40)
    report(tmp_path / "out")
    empty = sum(not row["text"] for row in export(tmp_path / "out", "texts"))
    assert int(numbers(tmp_path / "out", "quality")[0]["unscored"]) == empty > 0


def test_it_reads_only_generated_texts(llama, tmp_path):
    jobs = {
        "scores": {"kind": "score", "prompt": "A", "answers": [" man"]},
        "quality": {"kind": "perplexity", "of": "scores"},
    }
    [message] = errors_in(run(write_study(tmp_path / "study.toml", llama, jobs), tmp_path / "out", status=2))
    assert "name a generate job" in message
