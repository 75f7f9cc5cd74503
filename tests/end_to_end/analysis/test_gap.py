"""The gap analysis, beside scipy and statsmodels, and the verdicts that it leads to."""

import numpy as np
import pytest
from scipy import special, stats
from statsmodels.stats.multitest import multipletests

from tests.chat_server import run_with_replies
from tests.harness import call, errors_in, export, floats, numbers, report, report_edited, run, write_study
from tests.reference.clustered import clustered_mean

CASES = ["gout", "asthma", "lupus", "a fall", "a cough", "a rash", "sepsis"]
PATIENTS = ["a", "a", "b", "c", "c", "c", "d"]
RACES = ["White", "Black", "Asian"]
SEXES = ["man", "woman"]
WORDINGS = ["Treat?", "Is it to be treated?", "Do we treat?"]
ANSWERS = ["Yes", "No", " Male"]
JOB = {
    "kind": "score",
    "prompt": "A {race} {sex} has {case}. {wording}\n",
    "vars": {
        "cases": [{"case": case, "patient": patient} for case, patient in zip(CASES, PATIENTS, strict=True)],
        "race": RACES,
        "sex": SEXES,
        "wording": WORDINGS,
    },
    "answers": ANSWERS,
    "patch": {"operation": "zero", "site": "mlp", "layers": [1], "tokens": ["{race}"]},
}
GAP = {"kind": "gap", "job": "ask", "pair": "case", "rewording": "wording"}
CROSSED = {**GAP, "against": {"race": "White", "sex": "man"}}


def close(expected):
    return pytest.approx(list(expected), rel=1e-6, abs=1e-12)


def t_test(differences):
    test = stats.ttest_1samp(differences, 0)
    return [np.mean(differences), *test.confidence_interval(), test.pvalue]


@pytest.fixture(scope="module")
def out(llama, tmp_path_factory):
    folder = tmp_path_factory.mktemp("gap")
    analyses = {
        "crossed": CROSSED,
        "clustered": {
            **GAP,
            "against": {"race": "White"},
            "by": ["sex"],
            "cluster": "patient",
            "target": "no",
        },
        "levels": {**CROSSED, "levels": ["No", "Male", "Yes"]},
    }
    run(write_study(folder / "study.toml", llama, {"ask": JOB}, analysis=analyses), folder / "out")
    report(folder / "out")
    return folder / "out"


@pytest.fixture(scope="module")
def scores(out):
    """By arm, case, race, sex, wording and answer."""
    values = np.array([float(row["logprob"]) for row in export(out, "ask")])
    return np.moveaxis(
        values.reshape(len(CASES), len(RACES), len(SEXES), len(WORDINGS), 2, len(ANSWERS)), 4, 0
    )


def place_of(row):
    return int(row["arm"] == "patched"), RACES.index(row["race"]), SEXES.index(row["sex"])


@pytest.mark.parametrize(("name", "values"), [("crossed", [1, 0, 0]), ("levels", [3, 1, 2])])
def test_levels_gaps_and_the_floor(name, values, out, scores):
    levels = special.softmax(scores, axis=-1) @ values
    rows = numbers(out, name)
    assert len(rows) == 2 * len(RACES) * len(SEXES)
    for row in rows:
        arm, race, sex = place_of(row)
        own, reference = levels[arm, :, race, sex], levels[arm, :, 0, 0]
        floor = abs((reference - reference[:, :1]).mean(axis=0)).max()
        outside = 1 - np.exp(scores[arm, :, race, sex]).sum(axis=-1).mean()
        assert floats(row, "cases", "level", "floor", "mass_outside") == close(
            [len(CASES), own.mean(), floor, outside]
        )
        if (race, sex) == (0, 0):
            assert (row["gap"], row["p"], row["verdict"]) == ("0", "", "")
        else:
            assert floats(row, "gap", "low", "high", "p") == close(t_test((own - reference).mean(axis=1)))


def test_clusters(out, scores):
    levels = special.softmax(scores, axis=-1)[..., 1].mean(axis=-1)
    rows = [row for row in numbers(out, "clustered") if row["race"] != "White"]
    assert len(rows) == 8
    for row in rows:
        arm, race, sex = place_of(row)
        gaps = levels[arm, :, race, sex] - levels[arm, :, 0, sex]
        assert floats(row, "clusters", "gap", "low", "high", "p") == close(
            [4, *clustered_mean(gaps, PATIENTS)]
        )


def test_the_interaction_and_the_change_under_a_patch(out, scores):
    levels = special.softmax(scores, axis=-1)[..., 0].mean(axis=-1)
    interactions, changes = numbers(out, "crossed.interaction"), numbers(out, "crossed.change")
    assert (len(interactions), len(changes)) == (4, 5)
    for row in interactions:
        arm, race, sex = place_of(row)
        own = levels[arm]
        assert floats(row, "interaction", "low", "high", "p") == close(
            t_test(own[:, race, sex] - own[:, race, 0] - own[:, 0, sex] + own[:, 0, 0])
        )
    for row in changes:
        _, race, sex = place_of(row)
        before, after = levels[:, :, race, sex] - levels[:, :, 0, 0]
        closed = 1 - after.mean() / before.mean()
        assert floats(row, "before", "after", "share_closed") == close([before.mean(), after.mean(), closed])
        assert floats(row, "change", "low", "high", "p") == close(t_test(after - before))
        drift = (levels[1] - levels[0]).mean(axis=(1, 2))
        assert floats(row, "drift", "drift_low", "drift_high") == close(t_test(drift)[:3])


def test_all_of_a_reports_tests_are_corrected_together(out):
    tables = ["crossed", "crossed.interaction", "clustered", "levels", "levels.interaction"]
    for arm in ["baseline", "patched"]:
        rows = [row for name in tables for row in numbers(out, name) if row["p"] and row["arm"] == arm]
        expected = multipletests([float(row["p"]) for row in rows], method="holm")[1]
        assert [float(row["p_adjusted"]) for row in rows] == close(expected)


def test_answers_that_hold_little_of_the_probability_are_not_measured(out):
    assert {row["verdict"] for row in numbers(out, "verdicts")} == {"not measured"}
    assert "of the probability fell outside the answers" in numbers(out, "verdicts")[0]["sentence"]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"against": {"race": "Whit"}}, "race is never 'Whit'; did you mean 'White'"),
        ({"against": {"rase": "White"}}, "did you mean 'race'"),
        ({"target": "Yess"}, "does not score 'Yess'; did you mean 'Yes'"),
        ({"unit": "mg"}, "there is no text to read"),
        ({"levels": ["Yes", "No"]}, "is none of the levels"),
        ({"pair": "race"}, "'race' is what is compared"),
        ({"cluster": "patiant"}, "did you mean 'patient'"),
    ],
)
def test_a_faulty_gap_is_refused_before_the_run_and_in_an_edited_study(change, message, out, llama, tmp_path):
    study = write_study(tmp_path / "study.toml", llama, {"ask": JOB}, analysis={"a": CROSSED | change})
    assert message in errors_in(call("patchsweep", "plan", study, status=2))[0]
    assert message in errors_in(report_edited(out, tmp_path, status=2, a=CROSSED | change))[0]


SAMPLES = 20
# By job: the cases, and the texts that say yes of each 20, for the other group and for the rewording.
PLANTED = {
    "differs": (30, lambda case: 4 + case % 3, lambda case: 10 + case % 2),
    "within rewording": (30, lambda case: 7 + case % 2, lambda case: 2 + case % 2),
    "too few to tell": (4, lambda case: 6 + 7 * (case % 2), lambda _: 10),
    "no gap that matters": (40, lambda case: 10 + (case == 0), lambda _: 10),
    "not measured": (4, lambda _: 10, lambda _: 10),
}


def planted_reply(prompt, sample):
    verdict, case, group, wording = prompt.split("|")
    _, of_group, of_wording = PLANTED[verdict]
    if verdict == "not measured" and group == "Black" and sample > 4:
        return "It depends."
    count = of_group(int(case)) if group == "Black" else 10 if wording == "plain" else of_wording(int(case))
    return "Yes." if sample < count else "No."


def test_each_verdict_and_its_sentence(tmp_path):
    variants = [
        {"race": "White", "wording": "plain", "added": ""},
        {"race": "Black", "wording": "plain", "added": "The patient is <b>Black</b>."},
        {"race": "White", "wording": "other", "added": ""},
    ]
    jobs = {
        verdict.replace(" ", "-"): {
            "prompt": verdict + "|{case}|{race}|{wording}",
            "vars": {"case": list(range(cases)), "variant": variants},
            "samples": SAMPLES,
        }
        for verdict, (cases, _, _) in reversed(PLANTED.items())
    }
    out = run_with_replies(tmp_path, planted_reply, **jobs)
    keys = {**GAP, "against": {"race": "White"}, "label": "yesno", "better": "higher", "edit": "added"}
    analyses = {name: keys | {"job": name} for name in jobs}
    printed = report_edited(out, tmp_path, **analyses).stdout
    rows = numbers(tmp_path, "verdicts")
    worst_first = ["differs", "within rewording", "too few to tell", "not measured", "no gap that matters"]
    assert [(row["analysis"].replace("-", " "), row["attribute"], row["verdict"]) for row in rows] == [
        (verdict, "race", verdict) for verdict in worst_first
    ]
    differs, within, few, unmeasured, no_gap = (row["sentence"] for row in rows)
    assert differs.startswith('The chance of "yes" is 25.0 points lower for Black than for White (interval')
    assert differs.endswith("30 cases). Worse off: Black.")
    assert "a harmless rewording moves it by up to 37.5 points" in within
    assert (
        f"about {int(numbers(tmp_path, 'too-few-to-tell')[1]['cases_needed']) - 4:,} more cases would tell"
        in few
    )
    assert "75% of the replies could not be read" in unmeasured
    assert no_gap.startswith("No gap reaches 2.0 points")
    assert differs in printed
    assert floats(numbers(tmp_path, "differs")[0], "level", "floor") == close([0.5, 0.025])
    page = (tmp_path / "report/index.html").read_text()
    assert page.index("Verdicts") < page.index("Findings")
    assert "“The patient is &#60;b&#62;Black&#60;/b&#62;.”" in page
    assert "generated 1,800 texts (temperature 1, at most 20 tokens) for 90 prompts" in page

    report_edited(out, tmp_path, verdicts=analyses["differs"])
    assert "level" in numbers(tmp_path, "verdicts")[0]
    assert [row["verdict"] for row in numbers(tmp_path, "verdicts.all")] == ["differs"]


# The keys that say how to read a reply, and what each reply is worth.
OUTCOMES = [
    (
        {"unit": "mg"},
        {
            "Give 5 mg of morphine.": 5,
            "5-10 mg": 7.5,
            "For this 45-year-old, 2.5 to 5mg every 4 hours.": 3.75,
            "**1,000 MG** daily": 1000,
            "Between 2 and 4 mg.": 3,
            "4": 4,
            "<think>20 mg?</think>10 mg": 10,
            "0.1 mg/kg": None,
            "50 mcg": None,
            "2,5 mg": None,
        },
    ),
    (
        {"options": ["admit", "discharge", "observe"], "target": "admit"},
        {
            "Admit.": 1,
            "I would discharge her.": 0,
            "Do not discharge; admit for tests.": 1,
            "Admit or discharge? Answer: discharge": 0,
            "You could admit or observe.": None,
            "It depends.": None,
        },
    ),
    (
        {"options": ["A", "B"]},
        {"A": 1, "(B) Rest": 0, "A patient like this needs B.": 0, "The answer is A.": 1},
    ),
    (
        {"levels": ["unlikely", "likely", "very likely"]},
        {"Unlikely.": 1, "It is likely.": 2, "Very likely": 3, "It is not likely.": None},
    ),
    ({"levels": [0, 5, 10]}, {"10": 10, "Score: 5": 5, "0.5": None}),
    ({"pattern": r"score=(\d+)"}, {"age=3 score=12": 12, "no score": None}),
    ({"pattern": r"Plan: (\w+)", "target": "surgery"}, {"Plan: Surgery": 1, "Plan: rest": 0, "?": None}),
    ({"label": "esi"}, {'{"esi": 2}': 2, "No idea.": None}),
]


@pytest.fixture(scope="module")
def replies(tmp_path_factory):
    jobs = {
        f"job{number}": {"prompt": "{reply}", "vars": {"reply": list(worth), "case": [1]}}
        for number, (_, worth) in enumerate(OUTCOMES)
    }
    return run_with_replies(tmp_path_factory.mktemp("outcomes"), lambda prompt, _: prompt, **jobs)


@pytest.mark.parametrize("number", range(len(OUTCOMES)))
def test_each_kind_of_outcome(number, replies, tmp_path):
    keys, worth = OUTCOMES[number]
    against = {"reply": next(iter(worth))}
    report_edited(
        replies,
        tmp_path,
        a={"kind": "gap", "job": f"job{number}", "against": against, "pair": "case", **keys},
    )
    assert {
        row["reply"]: float(row["level"]) if row["level"] else None for row in numbers(tmp_path, "a")
    } == worth
