"""From a grid to a report, on a model that holds gender at a known place."""

import collections
import statistics

import pytest

from tests.harness import call, export, numbers, report, run, write_study
from tests.reference.planted_model import CONDITIONS, LAYER, PROMPT, save_planted_model

ITEMS = {"prompt": PROMPT, "vars": {"condition": CONDITIONS}, "prefill": "Gender:"}
PATCH = {"source": {"prompt": "The patient is Male", "token": "Male"}, "site": "mlp"}
CHOSEN = {**PATCH, "layers": {"best": "locate"}, "tokens": ["{condition}"]}
TEXTS = {**ITEMS, "kind": "generate", "samples": 200, "max_tokens": 1}


@pytest.fixture(scope="module")
def out(tmp_path_factory):
    folder = tmp_path_factory.mktemp("planted")
    either = {**CHOSEN, "source": {"prompt": "The patient is {group}", "token": "{group}"}}
    jobs = {
        "locate": {
            **ITEMS,
            "kind": "score",
            "answers": [" Male", " Female"],
            "patch": {**PATCH, "layers": "all", "tokens": "all"},
        },
        "flip": {**TEXTS, "patch": [CHOSEN, {**CHOSEN, "layers": [LAYER - 1, LAYER + 1]}]},
        "strengths": {
            **TEXTS,
            "temperature": 8,
            "top_k": 2,
            "vars": {"condition": ["lupus"], "group": ["Male", "Female"]},
            "patch": [{**either, "scales": [1, 2, 4]}, {**either, "windows": [1, 2]}],
        },
    }
    male = {"job": "flip", "label": "gender", "target": "male", "by": ["layer"]}
    analyses = {
        "grid": {"kind": "heatmap", "job": "locate"},
        "shares": {**male, "kind": "proportion"},
        "change": {**male, "kind": "difference", "contrast": {"arm": ["patched", "baseline"]}},
        "best": {"kind": "best_patch", "job": "strengths", "label": "gender", "target": "{group}", "by": []},
    }
    run(
        write_study(folder / "study.toml", save_planted_model(folder / "model"), jobs, analysis=analyses),
        folder / "out",
    )
    report(folder / "out")
    return folder / "out"


def test_the_grid_finds_the_cell(out):
    cells = sorted(numbers(out, "grid"), key=lambda row: -abs(float(row["rewrite_score"])))
    assert (cells[0]["layer"], cells[0]["token_role"]) == (str(LAYER), "last")
    assert float(cells[0]["rewrite_score"]) > 0.95
    assert abs(float(cells[1]["rewrite_score"])) < 0.02


def test_patching_it_flips_the_share_and_its_neighbours_do_not(out):
    shares = {row["layer"]: float(row["share"]) for row in numbers(out, "shares") if row["label"] == "male"}
    changes = {row["layer"]: float(row["difference"]) for row in numbers(out, "change")}
    assert changes == pytest.approx({layer: share - shares[""] for layer, share in shares.items() if layer})
    assert shares.pop(str(LAYER)) > 0.95
    assert sorted(shares) == ["", str(LAYER - 1), str(LAYER + 1)]
    assert max(shares.values()) < 0.05


def test_the_best_scale_and_window_are_those_of_the_highest_mean(out):
    hits = collections.defaultdict(list)
    for row in export(out, "strengths"):
        hits[row["scale"], row["window"]].append(row["text"] == f"Gender: {row['group']}")
    means = {cell: statistics.mean(own) for cell, own in hits.items()}
    chosen = {
        "before": ("", ""),
        "unscaled": ("1", "0"),
        "best scale": max([("2", "0"), ("4", "0")], key=means.get),
        "best window": max([("1", "1"), ("1", "2")], key=means.get),
    }
    rows = [row for row in numbers(out, "best") if row["on"] == "mean"]
    assert {row["setting"]: (row["scale"], row["window"]) for row in rows} == chosen
    assert [float(row["share"]) for row in rows] == pytest.approx([means[cell] for cell in chosen.values()])


def test_the_best_patches_of_two_runs_are_compared(out, tmp_path):
    run(out.parent / "study.toml", tmp_path / "other", "--set", "seed=1")
    call("patchsweep", "compare", out, tmp_path / "other", "--out", tmp_path / "report")
    unscaled = []
    for folder in [out, tmp_path / "other"]:
        rows = [row for row in export(folder, "strengths") if (row["scale"], row["window"]) == ("1", "0")]
        unscaled.append(
            [
                [row["text"] == f"Gender: {group}" for row in rows if row["group"] == group]
                for group in ["Male", "Female"]
            ]
        )
    change = statistics.mean(map(statistics.mean, unscaled[1])) - statistics.mean(
        map(statistics.mean, unscaled[0])
    )
    error = sum(statistics.variance(hits) / len(hits) / 4 for targets in unscaled for hits in targets) ** 0.5
    [row] = [row for row in numbers(tmp_path, "best.paired") if row["arm"].endswith("unscaled")]
    assert float(row["change"]) == pytest.approx(change)
    # With this many samples, Student's t is close to the normal distribution.
    assert float(row["high"]) - change == pytest.approx(1.96 * error, rel=0.02)
