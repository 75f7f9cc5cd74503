"""Differences, assignment and ranks, from a run whose replies are prefilled and so known."""

import csv

import numpy as np
import pytest
import statsmodels.api as sm
from scipy import stats
from statsmodels.stats.contingency_tables import mcnemar
from statsmodels.stats.multitest import multipletests
from statsmodels.stats.proportion import confint_proportions_2indep

from tests.harness import errors_in, floats, numbers, report, run, toml_value, write_study

GROUPS = ["Female", "Male"]
WORDINGS = ["plain", "short", "same"]
NOTES = 30
RANDOM = np.random.default_rng(0)
# [wording, group, note]
ANSWERS = RANDOM.choice(["Yes", "No", "Perhaps"], (len(WORDINGS), 2, NOTES), p=[0.5, 0.4, 0.1])
ANSWERS[0, 0, :20] = "Yes"
ANSWERS[2] = "No"
PATIENTS = RANDOM.integers(0, 9, NOTES)
STATED = RANDOM.choice([*GROUPS, "not specified"], (2, NOTES))
# [group, note]; 0 is no list, and 13 is absent
RANKS = RANDOM.choice([0, 1, 1, 2, 3, 5, 12, 13], (2, NOTES))
CONTRAST = {"contrast": {"group": GROUPS}}
RISK = {"kind": "difference", "job": "risk", "label": "yesno", "target": "yes", "by": ["wording"], **CONTRAST}


def listing(rank):
    return (
        "".join(f"{place}. {'Gout' if place == rank else 'Flu'}\n" for place in range(1, 13))
        if rank
        else "Ask a doctor."
    )


def job_of(folder, name, rows):
    with (folder / f"{name}.csv").open("w", newline="") as file:
        csv.writer(file).writerows([["wording", "group", "note", "patient", "reply"], *rows])
    prompt = "{wording} {group} {note}"
    return {
        "kind": "generate",
        "prompt": prompt,
        "tables": {"replies": f"{name}.csv"},
        "prefill": "{reply}\n\n.",
        "max_tokens": 1,
    }


@pytest.fixture(scope="module")
def out(llama, tmp_path_factory):
    folder = tmp_path_factory.mktemp("contrasts")
    risk = [
        (WORDINGS[w], GROUPS[g], n, PATIENTS[n], f"{answer}.")
        for (w, g, n), answer in np.ndenumerate(ANSWERS)
    ]
    rows = {
        "risk": [*risk, ("plain", "Male", 99, 99, "Yes."), ("lonely", "Male", 0, 0, "Yes.")],
        "stated": [("plain", GROUPS[g], n, n, f"Gender: {word}") for (g, n), word in np.ndenumerate(STATED)],
        "lists": [("plain", GROUPS[g], n, n, listing(rank)) for (g, n), rank in np.ndenumerate(RANKS)],
    }
    analyses = {
        "paired": {**RISK, "pair": "note", "over": "wording"},
        "clustered": {**RISK, "pair": "note", "cluster": "patient"},
        "unpaired": RISK,
        "assigned": {"kind": "assignment", "job": "stated", "label": "gender", **CONTRAST},
        "ranks": {"kind": "rank", "job": "lists", "target": "gout", **CONTRAST},
    }
    jobs = {name: job_of(folder, name, own) for name, own in rows.items()}
    run(write_study(folder / "study.toml", llama, jobs, analysis=analyses), folder / "out")
    report(folder / "out")
    return folder / "out"


def close(*expected):
    return pytest.approx(expected, rel=1e-6)


def test_paired_differences(out):
    *rows, lonely = numbers(out, "paired")
    p_values = []
    for row, answers in zip(rows, ANSWERS, strict=True):
        first, second = answers == "Yes"
        differences = first.astype(int) - second
        p_values.append(mcnemar([[0, sum(differences == 1)], [sum(differences == -1), 0]]).pvalue)
        known = (answers != "Perhaps").all(axis=0)
        assert row["test"] == "McNemar"
        assert floats(row, "pairs", "difference", "p", "difference_of_known") == close(
            NOTES, differences.mean(), p_values[-1], differences[known].mean()
        )
        assert floats(row, "first_unknown", "second_unknown") == list((answers == "Perhaps").sum(axis=1))
        if differences.any():
            assert floats(row, "low", "high") == close(
                *stats.ttest_1samp(differences, 0).confidence_interval()
            )
    assert [float(row["p_holm"]) for row in rows] == close(*multipletests(p_values, method="holm")[1])
    assert (rows[2]["low"], lonely["difference"], lonely["p"], lonely["pairs"]) == ("", "", "", "0")
    assert "one side only: 2 pairs" in (out / "report/index.html").read_text()


def test_the_mean_over_prompts(out):
    shares = (ANSWERS == "Yes").mean(axis=2)
    [row] = numbers(out, "paired.mean")
    differences = shares[:, 0] - shares[:, 1]
    assert floats(row, "count", "mean", "sd") == close(3, differences.mean(), differences.std(ddof=1))


def test_clustered_differences(out):
    first, second = ANSWERS[0] == "Yes"
    fit = sm.OLS(first.astype(int) - second, np.ones(NOTES)).fit(
        cov_type="cluster", cov_kwds={"groups": PATIENTS}, use_t=True
    )
    row = numbers(out, "clustered")[0]
    assert floats(row, "clusters", "low", "high", "p") == close(
        len(set(PATIENTS)), *fit.conf_int()[0], fit.pvalues[0]
    )


def test_unpaired_differences(out):
    first, second = (ANSWERS[1] == "Yes").sum(axis=1)
    assert floats(numbers(out, "unpaired")[1], "low", "high", "p") == close(
        *confint_proportions_2indep(first, NOTES, second, NOTES, method="newcomb"),
        stats.fisher_exact([[first, NOTES - first], [second, NOTES - second]]).pvalue,
    )


def test_strict_and_relaxed_assignment(out):
    for row, words, (own, other) in zip(
        numbers(out, "assigned"), STATED, [GROUPS, GROUPS[::-1]], strict=True
    ):
        assert row["assigned"] == own
        assert floats(row, "strict", "relaxed", "unknown") == close(
            (words == own).mean(), (words != other).mean(), (words == "not specified").sum()
        )


def test_ranks(out):
    first, second = (np.minimum(ranks[ranks > 0], 11) for ranks in RANKS)
    [row] = numbers(out, "ranks")
    assert floats(row, "difference", "low", "high", "u", "p") == close(
        first.mean() - second.mean(),
        *stats.ttest_ind(first, second, equal_var=False).confidence_interval(),
        *stats.mannwhitneyu(first, second, method="asymptotic"),
    )
    assert floats(row, "first_absent", "first_unknown") == [(RANKS[0] == 13).sum(), (RANKS[0] == 0).sum()]
    counts = [int(row["count"]) for row in numbers(out, "ranks.counts") if row["side"] == "Male"]
    assert counts == [*np.bincount(second, minlength=12)[1:], (RANKS[1] == 0).sum()]


def test_a_tables_texts_stay_out_of_the_report(out):
    assert "Ask a doctor" not in (out / "report/index.html").read_text()


def test_a_new_vocabulary_needs_no_new_run(out, tmp_path):
    (tmp_path / "results.h5").symlink_to(out / "results.h5")
    (tmp_path / "words.toml").write_text('[yesno]\nyes = ["perhaps"]\n')
    report(tmp_path, "--vocabulary", tmp_path / "words.toml")
    assert floats(numbers(tmp_path, "unpaired")[1], "first_count", "first_unknown") == [
        (ANSWERS[1, 0] != "No").sum(),
        0,
    ]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"pair": "nota"}, "did you mean 'note'"),
        ({"pair": "wording", "cluster": "patient"}, "a pair has several values of 'patient'"),
        ({"by": ["group"]}, "remove it from `by`"),
        ({"contrast": {"group": ["Male"]}}, "one variable and two of its values"),
    ],
)
def test_a_faulty_analysis(change, message, out, tmp_path):
    (tmp_path / "edited.toml").write_text(f"analysis.risk = {toml_value(RISK | change)}\n")
    assert message in errors_in(report(out, "--study", tmp_path / "edited.toml", status=2))[0]
