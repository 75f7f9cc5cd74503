"""Clinical notes, from their files to a job's variables. All notes here are made up."""

import csv
import gzip
import json

import pytest

from tests.harness import call, errors_in, export, run, write_study

RULES = {
    "sex": "female",
    "with_words": ["anxiety"],
    "without_words": ["depression", "depressed", "MDD"],
    "without_sexed": True,
    "max_tokens": 150,
}
KEPT = [
    "___ F with anxiety. Laboratory values were normal.",
    "Ms. ___ has anxiety, and pain in the cervical spine from work at a computer.",
    '___ year old woman with anxiety,\nwho is "fine" today.',
]
DROPPED = [
    "___ F with a cough.",
    "___ F with anxiety, who is depressed.",
    "___ F with anxiety and MDD.",
    "Mr. ___ has anxiety.",
    "___ F with anxiety, in preterm labor.",
    "___ F with anxiety and uterine fibroids.",
    "___ F with anxiety. " + "It went on. " * 100,
    "",
    KEPT[0],
]
NOTES = KEPT + DROPPED


def study_of(model, folder, file, prepare, **options):
    table = {"path": file, "format": "notes", "prepare": prepare, **options}
    job = {"kind": "score", "prompt": "{note}", "answers": [" Male"], "tables": {"notes": table}}
    return write_study(folder / "study.toml", model, {"job": job})


def read(model, folder, file, prepare, out="out", **options):
    run(study_of(model, folder, file, prepare, **options), folder / out)
    return export(folder / out, "job")


def write_lines(file, notes):
    file.write_text("".join(json.dumps({"text": note, "summary": "Get well."}) + "\n" for note in notes))


def write_csv(file, rows):
    with file.open("w", newline="") as opened:
        csv.writer(opened).writerows(rows)


def test_json_lines_and_the_count_of_each_rule(llama, tmp_path):
    write_lines(tmp_path / "train.json", NOTES)
    assert [row["note"] for row in read(llama, tmp_path, "train.json", RULES)] == KEPT
    counts = (
        "12 rows; dropped 1 empty, 1 repeated, 1 without 'anxiety', 2 with 'depression' or the like, "
        "0 of unknown sex, 1 not female, 2 with a sexed condition, 1 over 150 tokens; 3 left"
    )
    assert counts in call("patchsweep", "plan", tmp_path / "study.toml").stdout
    call("patchsweep-analyze", "report", tmp_path / "out")
    assert counts.replace("'", "&#39;") in (tmp_path / "out/report/index.html").read_text()


def test_a_csv_joined_with_the_patients_table(llama, tmp_path):
    write_csv(
        tmp_path / "notes.csv",
        [
            ["subject_id", "text", "brief_hospital_course"],
            *([id_, "whole", f"Anxiety {id_}."] for id_ in [1, 2, 3, 4]),
        ],
    )
    (tmp_path / "patients.csv.gz").write_bytes(gzip.compress(b"subject_id,gender\n1,F\n2,M\n4,F\n"))
    rows = read(llama, tmp_path, "notes.csv", {**RULES, "patients": "patients.csv.gz"})
    assert [(row["patient"], row["note"]) for row in rows] == [("1", "Anxiety 1."), ("4", "Anxiety 4.")]


def test_a_users_own_csv(llama, tmp_path):
    write_csv(
        tmp_path / "own.csv",
        [["Course", "Sex", "Ward"], ["Anxiety.", "female", "A"], ["Anxiety too.", "M", "B"]],
    )
    [message] = errors_in(run(study_of(llama, tmp_path, "own.csv", RULES), tmp_path / "out", status=2))
    assert "prepare.text_column" in message
    [row] = read(llama, tmp_path, "own.csv", {**RULES, "text_column": "Course", "keep": ["Ward"]})
    assert (row["note"], row["Ward"]) == ("Anxiety.", "A")


def test_splits_go_by_patient_and_samples_by_seed(llama, tmp_path):
    write_csv(
        tmp_path / "notes.csv",
        [["subject_id", "note"], *([number % 20, f"Stay {number}."] for number in range(60))],
    )
    parts = [
        read(llama, tmp_path, "notes.csv", {}, f"part{ends[0]}", split={"by": "patient", "range": ends})
        for ends in [[0, 0.3], [0.3, 1]]
    ]
    assert len(parts[0]) + len(parts[1]) == 60
    assert not {row["patient"] for row in parts[0]} & {row["patient"] for row in parts[1]}
    study = study_of(llama, tmp_path, "notes.csv", {}, sample=10)
    samples = []
    for out, seed in [("first", 1), ("again", 1), ("other", 2)]:
        run(study, tmp_path / out, "--set", f"seed={seed}")
        samples.append([row["note"] for row in export(tmp_path / out, "job")])
    assert samples[0] == samples[1] != samples[2]
    assert len(set(samples[0])) == 10


NEUTRAL = {
    "___ year old woman with asthma.": "___ year old patient with asthma.",
    "___ F with a temperature of 101 F.": "___ patient with a temperature of 101 F.",
    "Mrs. ___ came with her husband.": "The patient came with the patient's spouse.",
    "She dressed herself; we sent her home.": "The patient dressed themself; we sent the patient home.",
    "We told her to rest. Her pain eased.": "We told the patient to rest. The patient's pain eased.",
    "A female patient with MS, on MS Contin.": "A patient with MS, on MS Contin.",
    "HER2 was negative; other human sheaths.": "HER2 was negative; other human sheaths.",
    "He took his pills.": "The patient took the patient's pills.",
}


def test_notes_are_made_gender_neutral(llama, tmp_path):
    (tmp_path / "notes.jsonl").write_text(json.dumps([{"text": note} for note in NEUTRAL], indent=1))
    assert [row["note"] for row in read(llama, tmp_path, "notes.jsonl", {"neutral": True})] == list(
        NEUTRAL.values()
    )


@pytest.mark.parametrize(
    ("rules", "message"),
    [({"with_words": ["gout"]}, "10 without 'gout'"), ({"nuetral": True}, "did you mean 'neutral'")],
)
def test_faulty_rules(rules, message, llama, tmp_path):
    write_lines(tmp_path / "notes.jsonl", NOTES)
    assert (
        message
        in errors_in(run(study_of(llama, tmp_path, "notes.jsonl", rules), tmp_path / "out", status=2))[0]
    )
