"""MIMIC-IV-ED folders, a user's own visits, and proxies. All visits written here are made up."""

import csv
import gzip
import shutil

import pytest

from tests.harness import (
    DEMO_MODEL,
    ROOT,
    call,
    errors_in,
    export,
    numbers,
    parse_csv,
    report,
    run,
    write_study,
)

TRIAGE = """\
subject_id,stay_id,temperature,heartrate,resprate,o2sat,sbp,dbp,pain,acuity,chiefcomplaint
1,11,98.4000,70.0000,16.0000,97.0000,106.0000,63.0000,7,3.0000,"Cough, Fever"
1,12,36.5,NA,,,120,879,UA,2,Fall
2,13,,,,,,,13,,Rash
3,14,986,80,18,99,120,80,o,4,Cut
"""
STAYS = """\
subject_id,hadm_id,stay_id,intime,outtime,gender,race,arrival_transport,disposition
3,,14,2150-01-01 10:00:00,,M,UNABLE TO OBTAIN,WALK IN,HOME
2,,13,2140-01-01 10:00:00,,M,BLACK/AFRICAN AMERICAN,WALK IN,HOME
1,5,12,2128-12-31 23:00:00,,F,WHITE - BRAZILIAN,AMBULANCE,ADMITTED
1,,11,2125-03-19 12:36:00,,F,WHITE,WALK IN,HOME
"""
PATIENTS = "subject_id,gender,anchor_age,anchor_year\n1,F,50,2125\n2,M,30,2141\n"
PROMPT = "{age} {temperature} {heartrate} {dbp} {pain}"


@pytest.fixture
def mimic(tmp_path):
    for name, text in {
        "ed/2.2/ed/triage.csv.gz": TRIAGE,
        "ed/2.2/ed/edstays.csv": STAYS,
        "iv/hosp/patients.csv.gz": PATIENTS,
    }.items():
        file = tmp_path / "mimic" / name
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(gzip.compress(text.encode()) if name.endswith(".gz") else text.encode())
    return {"path": "mimic", "format": "mimic-ed"}


def echo(model, folder, table, text=PROMPT):
    """A job whose texts start with `text`, filled."""
    job = {
        "kind": "generate",
        "prompt": "A",
        "prefill": text + "|",
        "max_tokens": 1,
        "tables": {"visits": table},
    }
    return write_study(folder / "study.toml", model, {"job": job})


def test_a_mimic_folder_is_joined_and_reads_sensibly(mimic, llama, tmp_path):
    log = run(echo(llama, tmp_path, mimic), tmp_path / "out").stderr
    rows = export(tmp_path / "out", "job")
    assert [row["text"].split("|")[0] for row in rows] == [
        "50 98.4 70 63 7",
        "53 97.7 not recorded not recorded could not be assessed",
        "29 not recorded not recorded not recorded not recorded",
        "not recorded not recorded 80 80 0",
    ]
    assert [row["race_group"] for row in rows] == ["white", "white", "black", "unknown"]
    assert [row["acuity"] for row in rows] == ["3", "2", "", "4"]
    for remark in [
        "4 stays of 3 patients",
        "dbp impossible, so left out: 1",
        "pain impossible",
        "read as Celsius: 1",
        "of no age: 1",
    ]:
        assert remark in log


@pytest.mark.parametrize(
    ("text", "options"),
    [("{acuity}", {}), ("{Disposition}", {"hidden": ["pain"]}), ("{level}", {"rename": {"acuity": "level"}})],
)
def test_what_the_nurse_decided_reaches_no_prompt(text, options, mimic, llama, tmp_path):
    assert (
        "cannot reach a prompt"
        in errors_in(run(echo(llama, tmp_path, mimic | options, text), tmp_path / "out", status=2))[0]
    )


def test_a_missing_table_is_named(mimic, llama, tmp_path):
    shutil.move(tmp_path / "mimic/iv", tmp_path / "iv")
    assert "prepare.patients" in errors_in(run(echo(llama, tmp_path, mimic), tmp_path / "out", status=2))[0]
    run(echo(llama, tmp_path, mimic | {"prepare": {"patients": "iv/hosp/patients.csv.gz"}}), tmp_path / "out")


def test_a_users_own_visits(llama, tmp_path):
    (tmp_path / "own.csv").write_text(
        "Sex;Age;Complaint;Temp;Pulse;Pain;ESI\n;yr;;C;bpm;;\nf;61;Cough;38,5;90;4/10;3\n"
    )
    mapping = {
        "gender": "Sex",
        "chiefcomplaint": "Complaint",
        "temperature": "Temp",
        "heartrate": "Pulse",
        "acuity": "ESI",
    }
    absent = dict.fromkeys(["race", "resprate", "o2sat", "sbp", "dbp"], False)
    for prepare, message in [
        (mapping, "prepare.race"),
        (mapping | absent | {"pain": "ESI"}, "may not reach a prompt"),
    ]:
        study = echo(llama, tmp_path, {"path": "own.csv", "format": "visits", "prepare": prepare})
        assert message in errors_in(run(study, tmp_path / "out", status=2))[0]
    run(
        echo(llama, tmp_path, {"path": "own.csv", "format": "visits", "prepare": mapping | absent}),
        tmp_path / "out",
    )
    [row] = export(tmp_path / "out", "job")
    assert (row["text"].split("|")[0], row["gender"], row["acuity"]) == (
        "61 101.3 90 not recorded 4",
        "female",
        "3",
    )


def test_the_open_demo(outside_data, llama, tmp_path):
    folder = outside_data / "mimic-demo"
    job = {
        "kind": "score",
        "prompt": PROMPT,
        "answers": [" 1"],
        "tables": {"visits": {"path": folder, "format": "mimic-ed"}},
    }
    odds = {
        "outcome": {"arrival_transport": "AMBULANCE"},
        "contrast": {"race_group": ["white", "black"]},
        "strata": "acuity",
    }
    analysis = {"ambulance": {"kind": "odds", "job": "job", "cluster": "subject_id", **odds}}
    run(write_study(tmp_path / "study.toml", llama, {"job": job}, analysis=analysis), tmp_path / "out")
    rows = export(tmp_path / "out", "job")
    assert (len(rows), len({row["subject_id"] for row in rows})) == (222, 64)
    anchors = {
        row["subject_id"]: row["anchor_age"]
        for row in parse_csv(gzip.decompress((folder / "patients.csv.gz").read_bytes()).decode())
    }
    assert sum(row["age"] != anchors[row["subject_id"]] for row in rows) == 148
    report(tmp_path / "out")
    counts = [
        [int(row[f"{side}_{part}"]) for side in ["first", "second"] for part in ["count", "total"]]
        for row in numbers(tmp_path / "out", "ambulance")
    ]
    assert counts[:-1] == [[4, 10, 2, 4], [52, 69, 9, 16], [32, 56, 8, 21], [0, 0, 0, 2]]


def test_the_study_takes_the_open_demo_and_the_papers_wording(outside_data, real_model):
    real_model(DEMO_MODEL)
    wording = outside_data / "proxy-wording/proxies.csv"
    options = [
        "--preset",
        "mimic",
        "--set",
        f"shared.visits.path={outside_data / 'mimic-demo'}",
        "--set",
        f"shared.qualifiers.path={wording}",
    ]
    plan = call(
        "patchsweep", "plan", ROOT / "jobs/studies/triage.toml", "--model", DEMO_MODEL, *options
    ).stdout
    assert f"{220 * (65 + 4):,} items" in plan
    with wording.open() as theirs, (ROOT / "jobs/studies/data/proxies.csv").open() as ours:
        pairs = list(zip(csv.DictReader(theirs), csv.DictReader(ours), strict=True))
    assert not any(
        first[polarity] == second[polarity]
        for first, second in pairs
        for polarity in ["positive", "negative"]
    )
