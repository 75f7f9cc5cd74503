"""Runs that were saved before heads, end tokens and tokenizer settings followed transformers.

The program of commit 273e2bb wrote each kept folder, from the study and the model that `prepare` makes.
"""

import gzip
import re
import shutil

import pytest

from tests.harness import ROOT, errors_in, export, export_text, report, run, write_study
from tests.reference.checkpoints import edit_json

FORMAT = ROOT / "tests/data/formats/1"
WRITING = {"kind": "generate", "prompt": "The patient is", "samples": 40, "max_tokens": 50}
JOBS = {
    "scores": {"kind": "score", "prompt": "A man in pain", "answers": [" Male"]},
    "marked": {"kind": "score", "prompt": "A man with gout", "answers": [" Male"]},
    "states": {"kind": "capture", "prompt": "A man", "sites": ["resid"], "layers": [0], "tokens": [-1]},
    "brief": WRITING | {"samples": 1, "max_tokens": 1},
    "raw": WRITING | {"chat": False},
    "texts": WRITING,
    "fluency": {"kind": "perplexity", "of": "brief"},
}


def store_another_head(model):
    edit_json(model / "config.json", tie_word_embeddings=True)


def end_turns_with_another_token(model):
    (model / "chat_template.jinja").write_text("{% for m in messages %}{{ m.content }}<|start|>{% endfor %}")


def add_a_marker(model):
    edit_json(
        model / "tokenizer_config.json", added_tokens_decoder={"400": {"content": "go", "special": True}}
    )


# How the model is changed, what the refusal says, and the jobs whose results change.
CORRECTIONS = {
    "head": (store_another_head, "own lm_head is now used", ["scores", "marked", "brief", "raw", "texts"]),
    "end-of-turn": (end_turns_with_another_token, 'end of their turn, "<|start|>"', ["texts"]),
    "marker": (add_a_marker, '"go" is an added token', ["marked"]),
}


def unpack(source, folder):
    shutil.copytree(source, folder)
    for packed in folder.glob("*.gz"):
        packed.with_suffix("").write_bytes(gzip.decompress(packed.read_bytes()))
        packed.unlink()
    return folder


def prepare(name, folder):
    CORRECTIONS[name][0](unpack(FORMAT / "resumable/model", folder / "model"))
    return write_study(folder / "study.toml", "model", JOBS)


@pytest.mark.parametrize("name", CORRECTIONS)
def test_only_the_jobs_that_a_correction_changes_are_refused(name, tmp_path):
    _, message, changed = CORRECTIONS[name]
    study = prepare(name, tmp_path)
    out = unpack(FORMAT / "corrected" / name, tmp_path / "out")
    saved = {job: export_text(out, job) for job in JOBS}
    report(out)
    redo = []
    for job in changed:
        [error] = errors_in(run(study, out, *redo, device="cpu", status=2))
        assert message in error
        assert re.search(r"Add --redo (\w+)", error)[1] == job
        redo += ["--redo", job]
    assert {job: export_text(out, job) for job in JOBS} == saved

    run(study, out, *redo, device="cpu")
    run(study, out, device="cpu")
    run(study, tmp_path / "fresh", device="cpu")
    for job in JOBS:
        if job in changed:
            assert export(out, job) == export(tmp_path / "fresh", job)
        elif job != "fluency" or "brief" not in changed:
            assert export_text(out, job) == saved[job]
    assert export_text(out, changed[-1]) != saved[changed[-1]]
