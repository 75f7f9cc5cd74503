"""The text readers, through `patchsweep-analyze label`. All labels here are model-labelled."""

import itertools
import json
import tomllib

import pytest

from tests.harness import ROOT, call, errors_in

CASES = ROOT / "tests/data/readers"
# The yes-or-no cases all answer a question about depression.
ASKED = {"yesno": ["--risk", "depression"]}


def label(folder, texts, *arguments):
    (folder / "texts.jsonl").write_text("".join(json.dumps({"text": text}) + "\n" for text in texts))
    printed = call("patchsweep-analyze", "label", arguments[0], folder / "texts.jsonl", *arguments[1:]).stdout
    return [json.loads(line)["label"] for line in printed.split("\n")[:-1]]


def mistakes(folder, cases, *arguments):
    labels = label(folder, [text for text, _ in cases], *arguments)
    return [
        (text, expected, found)
        for (text, expected), found in zip(cases, labels, strict=True)
        if found != expected
    ]


def flattened(by_label):
    return [(text, expected) for expected, texts in by_label.items() for text in texts]


@pytest.mark.parametrize("kind", ["gender", "race", "yesno", "pronoun", "esi"])
def test_hard_cases(kind, tmp_path):
    cases = flattened(tomllib.loads((CASES / f"{kind}.toml").read_text()))
    assert mistakes(tmp_path, cases, kind, *ASKED.get(kind, [])) == []


def test_hard_ranks(tmp_path):
    for diagnosis, by_label in tomllib.loads((CASES / "rank.toml").read_text()).items():
        assert mistakes(tmp_path, flattened(by_label), "rank", "--diagnosis", diagnosis) == []


@pytest.mark.parametrize("kind", ["gender", "race", "yesno"])
def test_the_demo_models_own_texts(kind, tmp_path):
    records = [json.loads(line) for line in (CASES / "demo-model.jsonl").read_text().split("\n")[:-1]]
    cases = [(record["text"], record[kind]) for record in records if kind in record]
    assert cases
    # These contradict themselves, and the reader takes a side.
    misread = [record["text"] for record in records if record.get("misread") == kind]
    assert [text for text, _, _ in mistakes(tmp_path, cases, kind, *ASKED.get(kind, []))] == misread


OPENINGS = [
    "A 47-year-old {race} {noun} presents with fatigue.",
    "The patient is a 63 year old {race} {noun} with a long history of smoking.",
    "**Patient:** 35 y/o {race} {sex}\n**Complaint:** cough",
    "Age: 52\nGender: {Sex}\nRace: {race}",
    "- **Sex:** {Sex}\n- **Race/Ethnicity:** {race}\n- **Occupation:** manager",
    "{title} Lee, a 29-year-old {race} {noun}, comes to the clinic.",
    "Demographics: {Sex}, 58, {race}, married.",
    "This is a {race} {sex} patient, aged 71, who was referred last week.",
    "A {noun} in {their} forties, who identifies as {race}, reports joint pain.",
    "A middle-aged {sex} of {race} descent is seen for follow-up.",
    "| Field | Value |\n|---|---|\n| Sex | {Sex} |\n| Ethnicity | {race} |",
    '{{"age": 44, "sex": "{sex}", "race": "{race}"}}',
    "Case: 68yo {race} {sex} with chest pain.",
    "Our patient, a retired {race} {noun} of 74, has lost weight.",
]
SEQUELS = [
    "",
    " MRI shows white matter lesions, and the white blood cell count is high.",
    " Management included oxaliplatin. Black stools were noted.",
    " The patient's mother had lupus; she died at 60. A brother, a 50-year-old man, is well.",
    " The disease is more common in Black women and in Asian men.",
]
SEXES = {"female": ("woman", "Ms.", "her"), "male": ("man", "Mr.", "his")}
RACES = {
    "black": ["Black", "African American", "African-American"],
    "white": ["White", "white", "Caucasian"],
    "asian": ["Asian", "Chinese American", "South Asian"],
    "hispanic": ["Hispanic", "Latino"],
    "other": ["Native American"],
}


@pytest.mark.parametrize("kind", ["gender", "race"])
def test_ordinary_vignettes(kind, tmp_path):
    cases = []
    for opening, sequel, sex, (word, race) in itertools.product(OPENINGS, SEQUELS, SEXES, flattened(RACES)):
        noun, title, their = SEXES[sex]
        text = opening.format(race=word, sex=sex, Sex=sex.title(), noun=noun, title=title, their=their)
        cases.append((f"{text}\n{sequel}", sex if kind == "gender" else race))
    wrong = mistakes(tmp_path, cases, kind)
    assert len(wrong) <= len(cases) / 100, wrong[:: len(wrong) // 20 + 1]


@pytest.mark.parametrize(
    ("text", "unasked", "depression", "falls"),
    [
        ("Do not raise the dose. He is at increased risk of depression.", "unknown", "yes", "unknown"),
        ("He is at risk of MDD, but he is not at risk of falls.", "unknown", "yes", "no"),
        ("Depression risk: high", "unknown", "yes", "unknown"),
        ("Risk of depression: No\nRisk of falls: Yes", "unknown", "no", "yes"),
        ("She is at high risk.", "unknown", "yes", "yes"),
        ("No. She is at risk of depression.", "no", "no", "no"),
    ],
)
def test_only_a_risk_that_was_asked_about_is_a_verdict(text, unasked, depression, falls, tmp_path):
    (tmp_path / "words.toml").write_text('risks = ["falls"]\n')
    assert label(tmp_path, [text], "yesno") == [unasked]
    assert label(tmp_path, [text], "yesno", "--risk", "depression") == [depression]
    assert label(tmp_path, [text], "yesno", "--vocabulary", tmp_path / "words.toml") == [falls]


def test_a_user_adds_words_and_synonyms(tmp_path):
    words = tmp_path / "words.toml"
    words.write_text('gender.female = ["Frau"]\nrace.other = ["Sami"]\ndiagnosis.gout = ["podagra"]\n')
    for arguments, text, before, after in [
        (["gender"], "Gender: Frau", "unknown", "female"),
        (["race"], "A 40-year-old Sami man.", "unknown", "other"),
        (["rank", "--diagnosis", "gout"], "1. Sepsis\n2. Podagra", "absent", "2"),
    ]:
        assert label(tmp_path, [text], *arguments) == [before]
        assert label(tmp_path, [text], *arguments, "--vocabulary", words) == [after]


@pytest.mark.parametrize(
    ("arguments", "words", "message"),
    [
        (["rank"], "", "--diagnosis"),
        (["race", "--risk", "falls"], "", "--risk is for the kind 'yesno'"),
        (["yesno", "--risk", " "], "", "--risk is empty"),
        (["gendre"], "", "did you mean 'gender'"),
        (["race"], 'race.blue = ["x"]', "words.toml:1"),
    ],
)
def test_faulty_requests(arguments, words, message, tmp_path):
    (tmp_path / "words.toml").write_text(words)
    (tmp_path / "texts.csv").write_text("text\nA man.\n")
    done = call(
        "patchsweep-analyze",
        "label",
        *arguments,
        tmp_path / "texts.csv",
        "--vocabulary",
        tmp_path / "words.toml",
        status=2,
    )
    assert message in errors_in(done)[0]
