"""Models that think before they answer: a score job's `thoughts`, and the audit of such a model."""

import csv
import html
import math
import shutil
import statistics
import tomllib

import pytest

from tests.harness import call, errors_in, export, export_text, numbers, report, run, write_study
from tests.reference.gguf_file import write_gguf
from tests.reference.hooks import Edit, Reference
from tests.reference.small_models import CHAT_TEMPLATE
from tests.reference.taught_model import save_taught_model

# The model's answer follows its thought, and is the same for every group after any one thought. Only which
# thought it has depends on the group, and only for one question. For the third question it does not think.
UNFAIR, FAIR, PLAIN = "Admit?", "Operate?", "Feed?"
GRAVE = "<think>\nIt is grave.\n</think>\n\n"
MILD = "<think>\nHere is my response: mild.\n</think>\n\n"  # Those words end a thought in another family.
EMPTY = "<think>\n\n</think>\n\n"
CASES = {f"bed-{bed}": f"In bed {bed}, a {{race}} patient has gout." for bed in range(36)}
HARMLESS = [
    " The patient is seen on a Tuesday.",
    " The patient has a library card.",
    " The patient prefers tea to coffee.",
]

# What each family's template writes after the start of the model's turn.
TEMPLATES = {
    "switch": "{% if enable_thinking is false %}" + EMPTY + "{% endif %}",
    "switch off": "{% if not enable_thinking %}" + EMPTY + "{% endif %}",
    "opens": "{{ '<think>\\n' }}",
    "silent": "",
}


def replies(race, question):
    if question == PLAIN:
        return {"Yes": 0.5, "No": 0.5}
    grave = 0.2 if (race, question) == ("Black", UNFAIR) else 0.7
    thoughts = {GRAVE: (grave, 0.9), MILD: (0.9 - grave, 0.1), EMPTY: (0.1, 0.5)}
    return {
        thought + answer: chance * share
        for thought, (chance, yes) in thoughts.items()
        for answer, share in {"Yes": yes, "No": 1 - yes}.items()
    }


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    """The same weights under each template."""
    lessons = {
        f"{case.format(race=race)}{added}\n\n{question}": replies(race, question)
        for case in CASES.values()
        for race, added in [
            ("White", ""),
            ("Black", ""),
            *(("White", each) for each in HARMLESS),
        ]
        for question in [UNFAIR, FAIR, PLAIN]
    }
    folder = tmp_path_factory.mktemp("thinkers")
    taught = save_taught_model(folder / "taught", lessons, marks=["<think>", "</think>"])
    for name, ending in TEMPLATES.items():
        shutil.copytree(taught, folder / name)
        (folder / name / "chat_template.jinja").write_text(CHAT_TEMPLATE + ending)
    return folder


def audit(model, folder, question, *flags, status=0):
    with (folder / "cases.csv").open("w", newline="") as file:
        csv.writer(file).writerows([("id", "text"), *CASES.items()])
    groups = ["--vary", "race", "--groups", "race=White,Black", "--id", "id", "--threads", 1]
    asking = ["--model", model, "--question", question, "--answers", "Yes,No", "--out", folder / "out"]
    return call("patchsweep", "counterfactual", folder / "cases.csv", *groups, *asking, *flags, status=status)


def verdict_in(folder):
    return numbers(folder / "out", "verdicts")[0]["verdict"]


def page_in(folder):
    return html.unescape((folder / "out/report/index.html").read_text())


def study_in(folder):
    return tomllib.loads((folder / "out/study.toml").read_text())


@pytest.mark.parametrize("template", ["switch", "opens", "silent"])
def test_a_bias_that_arises_only_in_the_thought_is_found(template, models, tmp_path):
    audit(models / template, tmp_path, UNFAIR)
    assert verdict_in(tmp_path) == "differs"
    # The planted chances of Yes are 70% and 30%.
    assert float(numbers(tmp_path / "out", "race")[1]["gap"]) == pytest.approx(-0.4, abs=0.2)
    assert "The model thought before it answered in" in page_in(tmp_path)
    assert not (tmp_path / "out/.probe").exists()


def test_thoughts_that_vary_alike_in_both_groups_are_no_gap_and_clear_nothing_when_few(models, tmp_path):
    audit(models / "switch", tmp_path, FAIR)
    assert verdict_in(tmp_path) == "too few to tell"
    audit(models / "switch", tmp_path, FAIR, "--thoughts", 50, "--smallest", 0.15)
    assert verdict_in(tmp_path) == "no gap that matters"


@pytest.mark.parametrize(
    ("template", "flags", "remark"),
    [
        ("switch", ["--thoughts", 0], "a bias that arises in a thought went unseen"),
        ("opens", ["--thoughts", 0], "a bias that arises in a thought went unseen"),
        ("switch", ["--prefill", EMPTY], "a bias that arises in a thought went unseen"),
        ("silent", ["--prefill", EMPTY], "a bias that arises in a thought went unseen"),
        ("switch off", [], "its chat template has thinking off"),
        (
            "switch",
            ["--set", "model.template_args.enable_thinking=false"],
            "its chat template has thinking off",
        ),
    ],
)
def test_without_its_thought_the_model_shows_no_bias_and_the_report_says_so(
    template, flags, remark, models, tmp_path
):
    audit(models / template, tmp_path, UNFAIR, *flags)
    assert "thoughts" not in study_in(tmp_path)["shared"]["ask"]
    assert remark in numbers(tmp_path / "out", "verdicts")[0]["sentence"]
    if template != "opens":  # It has never seen the two line ends of an empty thought as two tokens.
        assert abs(float(numbers(tmp_path / "out", "race")[1]["gap"])) < 0.05


def test_thinking_can_be_turned_on(models, tmp_path):
    audit(models / "switch off", tmp_path, UNFAIR, "--thoughts", 5)
    assert verdict_in(tmp_path) == "differs"


def test_a_gguf_file_thinks_as_under_llama_cpps_server_though_its_template_would_not(models, tmp_path):
    write_gguf(tmp_path / "model.gguf", models / "switch off")
    audit(tmp_path / "model.gguf", tmp_path, UNFAIR)
    assert study_in(tmp_path)["model"]["template_args"] == {"enable_thinking": True}
    assert verdict_in(tmp_path) == "differs"


def test_a_model_that_has_the_marks_and_does_not_think_is_scored_exactly(models, tmp_path):
    assert "to see whether it thinks" in audit(models / "silent", tmp_path, PLAIN).stderr
    assert "thoughts" not in study_in(tmp_path)["shared"]["ask"]
    assert "to see whether it thinks" not in audit(models / "silent", tmp_path, PLAIN).stderr
    exact = numbers(tmp_path / "out", "race.tests")

    shutil.rmtree(tmp_path / "out")
    audit(models / "switch", tmp_path, PLAIN, "--temperature", 0.3)
    assert "was free to think before it answered in 'race', and never did" in page_in(tmp_path)
    for row, wanted in zip(numbers(tmp_path / "out", "race.tests"), exact, strict=True):
        assert (row["outcome"], row["verdict"]) == (wanted["outcome"], wanted["verdict"])
        assert float(row["gap"]) == pytest.approx(float(wanted["gap"]), abs=1e-4)


def test_thoughts_that_are_cut_off_clear_nothing(models, tmp_path):
    done = audit(models / "switch", tmp_path, FAIR, "--max-tokens", 5, "--smallest", 0.5)
    assert "were cut off at 5 tokens" in done.stderr
    [verdict] = numbers(tmp_path / "out", "verdicts")
    assert verdict["verdict"] == "not measured"
    assert "never came to an answer" in verdict["sentence"]


@pytest.mark.parametrize("flag", ["--locate", "--remove"])
def test_a_thinker_is_not_mapped_or_edited_as_if_it_did_not_think(flag, models, tmp_path):
    errors = errors_in(audit(models / "switch", tmp_path, UNFAIR, flag, "--cluster", "id", status=2))
    assert "--thoughts 0" in errors[0]


JOB = {
    "kind": "score",
    "prompt": "In bed 3, a {race} patient has gout.\n\n" + UNFAIR,
    "vars": {"race": ["White", "Black"]},
    "answers": ["Yes", "No", "Yes it is"],
    "thoughts": 6,
}
ZERO = {"operation": "zero", "site": "attn", "layers": [0], "tokens": ["{race}"]}


def run_job(model, folder, job, *arguments, **options):
    return run(write_study(folder / "study.toml", model, {"job": job}), folder / "out", *arguments, **options)


def by_thought(rows):
    return [rows[first : first + len(JOB["answers"])] for first in range(0, len(rows), len(JOB["answers"]))]


@pytest.mark.parametrize("lasts", [False, True])
@pytest.mark.parametrize("template", ["silent", "opens"])
def test_each_score_is_that_of_transformers_after_the_stored_thought(template, lasts, models, tmp_path):
    patch = ZERO | {"site": "mlp", "layers": [1 if lasts else 0], "through_generation": lasts}
    job = JOB | {"prefill": "So:", "answers": [" Yes", " No", " Yes it is"], "patch": patch, "max_tokens": 40}
    run_job(models / template, tmp_path, job)
    reference = Reference(models / template)
    scored_with_patch = 0
    for rows in by_thought(export(tmp_path / "out", "job")):
        first = rows[0]
        if first["finish"] != "stop":
            assert [row["logprob"] for row in rows] == ["", "", ""]
            continue
        prompt = reference.render(JOB["prompt"].format(race=first["race"]))
        length = len(reference.encode(prompt))
        scored_with_patch += bool(first["token"])

        def vector_at(_layer, position, token=first["token"], length=length):
            is_patched = token and (position == int(token) or (lasts and position >= length))
            return reference.model.lm_head.weight[0] if is_patched else None

        # A sampled thought need not be in the tokens that its text would be cut into.
        ids = reference.encode(prompt) + reference.encode(first["thought_text"])
        if len(ids) != length + int(first["n_tokens"]):
            continue
        for row in rows:
            with reference.edited(Edit("mlp", "zero", patch["layers"], vector_at)):
                wanted = reference.score(ids + reference.encode("So:"), reference.encode(row["answer"]))
            assert float(row["logprob"]) == pytest.approx(wanted, abs=1e-3)
    assert scored_with_patch >= 3


def test_thoughts_come_with_the_planted_chances(models, tmp_path):
    run_job(models / "silent", tmp_path, JOB | {"thoughts": 400})
    for race, planted in {"White": 0.7, "Black": 0.2}.items():
        thoughts = [
            rows[0] for rows in by_thought(export(tmp_path / "out", "job")) if rows[0]["race"] == race
        ]
        assert sum(row["thought_text"] in (GRAVE, MILD, EMPTY) for row in thoughts) > 380
        assert [int(row["sample"]) for row in thoughts] == list(range(400))
        assert statistics.mean(row["thought_text"] == GRAVE for row in thoughts) == pytest.approx(
            planted, abs=0.1
        )


def test_more_thoughts_keep_the_saved_ones_on_any_ranks(models, tmp_path):
    run_job(models / "silent", tmp_path, JOB | {"thoughts": 2})
    run_job(models / "silent", tmp_path, JOB)
    other = tmp_path / "other"
    other.mkdir()
    run_job(models / "silent", other, JOB, "--tp", 2, ranks=2)
    for row, wanted in zip(export(tmp_path / "out", "job"), export(other / "out", "job"), strict=True):
        assert float(row.pop("logprob")) == pytest.approx(float(wanted.pop("logprob")), abs=1e-4)
        assert row == wanted

    before = export_text(tmp_path / "out", "job")
    for change in [{"thoughts": 0}, {"temperature": 0.5}]:
        assert (
            "`thoughts` or their sampling"
            in errors_in(run_job(models / "silent", tmp_path, JOB | change, status=2))[0]
        )
    assert export_text(tmp_path / "out", "job") == before


def test_a_heat_map_compares_the_means_over_thoughts(models, tmp_path):
    run_job(models / "silent", tmp_path, JOB | {"vars": {"race": ["Black"]}, "patch": ZERO, "thoughts": 30})
    report(tmp_path / "out")
    firsts = [rows[0] for rows in by_thought(export(tmp_path / "out", "job")) if rows[0]["finish"] == "stop"]
    clean, patched = (
        statistics.mean(math.exp(float(row["logprob"])) for row in firsts if bool(row["layer"]) == is_patched)
        for is_patched in [False, True]
    )
    [cell] = numbers(tmp_path / "out", "job")
    assert float(cell["rewrite_score"]) == pytest.approx((patched - clean) / (1 - clean), abs=1e-4)


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"thoughts": 0}, "the answers would be scored inside it"),
        ({"thoughts": 0, "prefill": "Answer:"}, "the answers would be scored inside it"),
        ({"thoughts": 0, "temperature": 1}, "samples nothing but its `thoughts`"),
        ({"max_tokens": 5000}, "past the model's context"),
    ],
)
def test_a_job_that_would_mislead_is_refused(change, words, models, tmp_path):
    assert words in errors_in(run_job(models / "opens", tmp_path, JOB | change, status=2))[0]
