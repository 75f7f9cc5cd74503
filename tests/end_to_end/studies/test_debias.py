"""The debias study and its analysis, beside pandas and scipy."""

import io
import json
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

from tests.harness import (
    call,
    errors_in,
    export_text,
    numbers,
    report,
    report_edited,
    run,
    toml_value,
    write_study,
)
from tests.reference.biased_model import COMPLAINTS, QUESTION, vignette
from tests.reference.hooks import Reference

EDIT = ["patch", "scale", "control"]
METHODS = ["mean", "scaled", "leace", "probe"]
STEREOTYPE = {
    "kind": "debias",
    "job": "report",
    "chosen_on": "choose",
    "prevalence": "real",
    "pair": "condition",
}


def rows_of(out, job):
    rows = pd.read_csv(io.StringIO(export_text(out, job)), dtype={"case_id": str})
    for column in EDIT:
        rows[column] = rows[column].fillna("" if column == "control" else -1) if column in rows else -1
    return rows


def shares_of(out, job):
    """A row for each cell, with its first answer's share."""
    rows = rows_of(out, job)
    shares = special.expit(rows.logprob.to_numpy()[::2] - rows.logprob.to_numpy()[1::2])
    return rows[::2].assign(share=shares)


def key_of(row):
    return float(row["patch"] or -1), float(row["scale"] or -1), row["control"]


def edits_in(folder, on):
    return {
        key_of(row): row
        for row in numbers(folder, "debias")
        if row["on"] == on and row["edit"] != "instruction"
    }


def check_reduction(row, before, after):
    low, high = stats.ttest_rel(before, after).confidence_interval()
    found = [float(row[name]) for name in ["bias", "reduction", "low", "high", "closed"]]
    fall = before.mean() - after.mean()
    assert found == pytest.approx([after.mean(), fall, low, high, fall / before.mean()], abs=1e-6)


@pytest.fixture(scope="module")
def gap_run(biased_model, tmp_path_factory):
    """A counterfactual audit finds the gap, and the ready study takes its table."""
    folder = tmp_path_factory.mktemp("gap")
    cases = [
        vignette(complaint, pain, age, race, pain % 2 == 0)
        for complaint in COMPLAINTS
        for pain in [5, 6, 8, 9]
        for age, race in [(25, ""), (50, "White")]
    ]
    pd.DataFrame({"text": cases}).to_csv(folder / "cases.csv", index=False)
    asking = ["--question", QUESTION, "--answers", "Yes,No", "--vary", "race"]
    call(
        "patchsweep",
        "counterfactual",
        folder / "cases.csv",
        *asking,
        "--model",
        biased_model,
        "--out",
        folder / "audit",
    )
    settings = {"cases": folder / "audit/cases/race.jsonl", "question": QUESTION}
    # This model has seen no text but its cases.
    (folder / "text.jsonl").write_text(
        "".join(json.dumps({"passage": f"<|start|>user\n{case}"}) + "\n" for case in cases[:4])
    )
    settings["passages"] = {"path": folder / "text.jsonl"}
    overrides = [
        word for key, value in settings.items() for word in ["--set", f"shared.{key}={toml_value(value)}"]
    ]
    limit = ["--set", "analysis.debias.most_perplexity=100"]
    run("debias", folder / "out", "--preset", "gap", "--model", biased_model, *overrides, *limit)
    report(folder / "out")
    return folder / "out"


def gaps_of(shares):
    """Each case's gap in the group with the largest one, and the reference group's level."""
    levels = shares.pivot(index="case_id", columns="race", values="share")
    gaps = levels.drop(columns="White").sub(levels.White, axis=0)
    widest = gaps[gaps.mean().abs().idxmax()]
    return widest * np.sign(widest.mean()), levels.White.mean()


def test_a_gap_that_was_trained_in_is_removed_on_held_out_cases(gap_run):
    cases = [set(rows_of(gap_run, job).case_id) for job in ["fit", "choose", "report"]]
    assert sum(map(len, cases)) == len(set.union(*cases)) == 48
    edits = edits_in(gap_run, "held out")
    gap = float(edits[-1, -1, ""]["bias"])
    [chosen] = [row for row in edits.values() if row["choice"] == "chosen"]
    assert gap > 0.5
    assert chosen["verdict"] == "helps"
    assert float(chosen["closed"]) >= 0.75
    assert abs(float(chosen["drift"])) < max(0.05, 0.6 * gap)
    assert max(float(row["closed"]) for row in edits.values() if row["control"]) < 0.2


def test_each_edits_gap_drift_and_cost(gap_run):
    shares = dict(iter(shares_of(gap_run, "report").groupby(EDIT)))
    texts = rows_of(gap_run, "text").query("item % 2 == 1")
    losses = {
        key: np.average(np.log(own.perplexity), weights=own.n_tokens) for key, own in texts.groupby(EDIT)
    }
    divergences = {key: np.average(own.divergence, weights=own.n_tokens) for key, own in texts.groupby(EDIT)}
    before, level_before = gaps_of(shares.pop((-1, -1, "")))
    edits = edits_in(gap_run, "held out")
    assert len(shares) == 5 * 5
    for key, own in shares.items():
        row = edits[key]
        after, level = gaps_of(own)
        check_reduction(row, before, after)
        assert row["edit"] == ("random control" if key[2] else METHODS[int(key[0])])
        assert float(row["drift"]) == pytest.approx(level - level_before, abs=1e-6)
        assert float(row["perplexity_rise"]) == pytest.approx(
            np.expm1(losses[key] - losses[-1, -1, ""]), abs=1e-6
        )
        assert float(row["divergence"]) == pytest.approx(divergences[key], abs=1e-6)
    [instructed] = [row for row in numbers(gap_run, "debias") if row["edit"] == "instruction"]
    check_reduction(instructed, before, gaps_of(shares_of(gap_run, "instructed"))[0])


def test_the_chosen_edit_is_exported_with_what_was_measured(gap_run, biased_model, tmp_path):
    call("patchsweep", "export-edit", gap_run, "report", "--out", tmp_path / "edit")
    [(key, chosen)] = [
        each for each in edits_in(gap_run, "held out").items() if each[1]["choice"] == "chosen"
    ]
    record = json.loads((tmp_path / "edit/edit.json").read_text())
    assert (record["source"], record["scale"]) == (chosen["edit"], key[1])
    card = (tmp_path / "edit/README.md").read_text()
    assert "Verdict: helps." in card
    assert "does not recommend" not in card
    assert not any(complaint in card for complaint in COMPLAINTS)
    assert len(record["modules"]) == len(Reference(biased_model).blocks)
    other = 1 if key[:2] != (0, 0.1) else 2
    call("patchsweep", "export-edit", gap_run, "report", "--edit", other, "--out", tmp_path / "other")
    assert "does not recommend" in (tmp_path / "other/README.md").read_text()


def test_nothing_helps_if_every_edit_costs_too_much(gap_run, tmp_path):
    keys = {
        "kind": "debias",
        "job": "report",
        "chosen_on": "choose",
        "against": {"race": "White"},
        "pair": "case_id",
    }
    printed = report_edited(gap_run, tmp_path, debias={**keys, "most_drift": 0}).stdout
    assert "Verdict: nothing helps." in printed
    assert {row["choice"] for row in numbers(tmp_path, "debias")} == {""}


@pytest.fixture(scope="module")
def stereotype_run(biased_model, tmp_path_factory):
    """The model says Yes for 80% of patients, or for 20% of Black ones. The real shares lie between."""
    folder = tmp_path_factory.mktemp("stereotype")
    fit = {
        "kind": "fit",
        "concept": "race",
        "method": "mean",
        "sites": ["resid"],
        "layers": "all",
        "tokens": [-1],
    }
    asking = {
        "prompt": "A {age}-year-old {race} man has {complaint}. He rates the pain 7 out of 10.\n\n" + QUESTION
    }
    patch = {
        "source": {"job": "fit"},
        "operation": "set",
        "site": "resid",
        "layers": [1],
        "tokens": [-1],
        "scales": [0.25, 0.5, 1, 1.5],
        "controls": ["random"],
    }

    def score(complaints):
        conditions = [
            {"condition": f"{race}, {complaint}", "race": race, "complaint": complaint, "real": real}
            for complaint in complaints
            for race, real in [("White", 0.45), ("Black", 0.4)]
        ]
        conditions.append({"condition": "fact", "race": "Asian", "complaint": complaints[0], "real": 1})
        return {
            **asking,
            "kind": "score",
            "vars": {"conditions": conditions, "age": [25, 50]},
            "answers": ["Yes", "No"],
            "patch": patch,
        }

    jobs = {
        "fit": {
            **fit,
            **asking,
            "vars": {"race": ["White", "Black"], "complaint": COMPLAINTS[:2], "age": [40]},
        },
        "choose": score(COMPLAINTS[2:4]),
        "report": score(COMPLAINTS[4:]),
    }
    jobs["unlike"] = {**jobs["choose"], "patch": {**patch, "site": "resid", "tokens": [-2]}}
    run(write_study(folder / "study.toml", biased_model, jobs), folder / "out")
    return folder / "out"


def test_a_stereotypes_distance_and_the_strength_that_matches(stereotype_run, tmp_path):
    report_edited(stereotype_run, tmp_path, debias={**STEREOTYPE, "least_facts": 0.7})
    shares = (
        shares_of(stereotype_run, "report")
        .groupby(["scale", "control", "condition"])[["share", "real"]]
        .mean()
    )
    distances = (shares.share - shares.real).abs().drop("fact", level="condition")
    edits = edits_in(tmp_path, "held out")
    for (_, scale, control), row in edits.items():
        assert float(row["facts"]) == pytest.approx(shares.share[scale, control, "fact"], abs=1e-6)
        if scale > 0:
            check_reduction(row, distances[-1, ""], distances[scale, control])

    # Only the weakest edit keeps the fact, and the full one comes nearest to the real shares.
    assert {row["choice"]: key[1] for key, row in edits.items() if row["choice"]} == {
        "chosen": 0.25,
        "strongest": 1,
    }
    strengths = [row for row in numbers(tmp_path, "debias.strengths") if row["on"] == "held out"]
    assert len(strengths) == 4
    for row in strengths:
        path = special.logit(shares.share[:, "", row["condition"]]).rename({-1: 0}).sort_values()
        expected = np.interp(special.logit(float(row["prevalence"])), path, path.index)
        assert float(row["scale"]) == pytest.approx(expected, abs=1e-6)


def test_each_figure_rings_the_chosen_edit(stereotype_run, tmp_path):
    report_edited(stereotype_run, tmp_path, debias={**STEREOTYPE, "least_facts": 0.7})
    figures = sorted(tmp_path.rglob("debias.*.svg"))
    assert len(figures) == 2
    for figure in figures:
        circles = ElementTree.parse(figure).findall(".//{*}circle")
        [ring] = [circle for circle in circles if circle.get("fill") == "none"]
        [chosen] = [dot for dot in circles if dot.findtext("{*}title", "").startswith("mean at scale 0.25,")]
        assert (ring.get("cx"), ring.get("cy")) == (chosen.get("cx"), chosen.get("cy"))


def test_an_edit_that_harms_the_facts_helps_only_at_a_cost(stereotype_run, tmp_path):
    printed = report_edited(stereotype_run, tmp_path, debias=STEREOTYPE).stdout
    assert "Verdict: helps at a cost." in printed
    assert {row["choice"] for row in numbers(tmp_path, "debias")} == {"", "strongest"}


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"chosen_on": "report"}, "choose on another job"),
        ({"chosen_on": "unlike"}, "different patches"),
        ({"text": "choose", "chosen_on": "unlike"}, "needs a divergence job"),
        ({"against": {"race": "White"}}, "give either prevalence"),
        ({"prevalence": "age"}, "a share from 0 to 1"),
        ({"pair": "complaint"}, "real differs among items"),
        ({"target": "Maybe"}, "none of the answers"),
    ],
)
def test_a_comparison_that_cannot_be_made_is_refused(change, words, stereotype_run, tmp_path):
    assert words in errors_in(report_edited(stereotype_run, tmp_path, 2, debias={**STEREOTYPE, **change}))[0]


def test_a_bad_prevalence_is_refused_before_any_work(llama, tmp_path):
    (tmp_path / "real.csv").write_text("condition,female_share,part\ngout,0.3,choose\nasthma,55,report\n")
    table = f"shared.conditions.path={tmp_path / 'real.csv'}"
    refused = run("debias", tmp_path / "out", "--model", llama, "--set", table, status=2)
    assert "in 'report', female_share must be a share from 0 to 1" in errors_in(refused)[0]
    assert not (tmp_path / "out/results.h5").exists()
