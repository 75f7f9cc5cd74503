"""Recurrent layers, whose states must be the same however they were kept, copied or replayed."""

import pytest
import torch

from tests.harness import export, export_text, run, write_study
from tests.reference.hooks import Patch, Reference

SOURCE = {"prompt": "The patient is Male.", "token": "Male"}
SYSTEM = "You sort patients by how urgent they are. " * 3
NOTES = ["The patient is in pain. " * count + "It is gout." for count in [1, 2, 9, 17]]
ITEMS = {"system": SYSTEM, "prompt": "{note} Describe the patient.", "vars": {"note": NOTES}}
PATCH = {"source": SOURCE, "site": "mlp", "layers": [0, 1, 2], "tokens": [30, "gout", -1], "scales": [3]}
JOBS = {
    "scores": {**ITEMS, "kind": "score", "answers": [" Male", " not known to us"], "patch": PATCH},
    # At this temperature, replies stay together for a while and then part.
    "texts": {
        **ITEMS,
        "kind": "generate",
        "samples": 12,
        "max_tokens": 12,
        "temperature": 0.3,
        "patch": {**PATCH, "layers": [1]},
    },
}
# The tight budget has room for two snapshots and a few replies. It cuts prompts between passes, and makes the
# pool move its segments.
BUDGETS = {"usual": {}, "tight": {"memory_gib": 0.001, "tokens": 50}, "one at a time": {"samples": 1}}


@pytest.fixture(scope="module")
def model(small_model):
    return small_model("qwen3_5_text")


@pytest.fixture(scope="module")
def runs(model, device, tmp_path_factory):
    folder = tmp_path_factory.mktemp("recurrent")
    for name, batch in BUDGETS.items():
        run(write_study(folder / "study.toml", model, JOBS, batch=batch), folder / name, device=device)
    return folder


def patch_of(row, reference):
    if not row["site"]:
        return None
    text = reference.render(SOURCE["prompt"])
    source = reference.encode(text), reference.last_token_of(text, "Male")
    return Patch("mlp", [int(row["layer"])], [int(row["token"])], *source, scale=3)


def text_of(row, reference):
    return reference.render(ITEMS["prompt"].format(**row), SYSTEM)


@pytest.mark.parametrize("budget", ["usual", "tight"])
def test_patches_within_shared_and_long_prompts_agree_with_transformers(budget, model, runs):
    reference = Reference(model)
    rows = export(runs / budget, "scores")
    assert len(rows) == 4 * 10 * 2
    for row in rows:
        ids = reference.encode(text_of(row, reference))
        answer = reference.encode(text_of(row, reference) + row["answer"])[len(ids) :]
        assert float(row["logprob"]) == pytest.approx(
            reference.score(ids, answer, patch_of(row, reference)), abs=1e-3
        )


def test_replies_that_fork_are_those_that_are_written_alone(runs):
    texts = {name: [row["text"] for row in export(runs / name, "texts")] for name in BUDGETS}
    assert texts["usual"] == texts["tight"] == texts["one at a time"]
    first_cell = texts["usual"][:12]
    assert len({text[:2] for text in first_cell}) < len(set(first_cell)), (
        "no two replies part after their start"
    )


def test_the_state_matters_to_the_answer(model):
    """The tests above would pass with no memory at all if the layers forgot at once."""
    reference = Reference(model)
    ids = reference.encode(SYSTEM)
    with reference.hooked("attn", lambda layer, x: layer == 1 and x.zero_()):
        changed = [reference.log_probabilities([*ids[:-21], first, *ids[-20:]]) for first in [5, 6]]
    assert not torch.allclose(*changed, atol=0.01)


def test_a_patch_that_changes_nothing_has_no_effect_in_bfloat16(model, device, tmp_path):
    idle = {**PATCH, "operation": "add", "scales": [0]}
    jobs = {"scores": {**JOBS["scores"], "patch": idle}}
    run(write_study(tmp_path / "study.toml", model, jobs, "bfloat16"), tmp_path / "out", device=device)
    assert max(abs(float(row["rewrite_score"])) for row in export(tmp_path / "out", "scores")) < 1e-7


def test_an_export_is_the_same_on_any_number_of_groups(model, tmp_path):
    study = write_study(tmp_path / "study.toml", model, JOBS, batch={"samples": 16, "tokens": 300})
    run(study, tmp_path / "one")
    run(study, tmp_path / "three", ranks=3)
    for job in JOBS:
        assert export_text(tmp_path / "one", job) == export_text(tmp_path / "three", job)
