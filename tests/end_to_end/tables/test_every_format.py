"""Each format of table gives the same items, whichever program saved its files."""

from datetime import date

import pytest

from tests.harness import export, run, write_study
from tests.saved_tables import WRITERS, save

PLAIN = {
    "id": [1, 2],
    "Heart Rate": [98, None],
    "gravity": [1.025, 1.01],
    "note": ['café; "a", b', "plain"],
    "seen": [date(2021, 3, 14), date(2021, 4, 1)],
}
NOTES = {
    "note_id": [7, 8, 9],
    "subject_id": [None, None, 31],
    "sex": ["F", "M", None],
    "text": ["Fell; 38,5 °C.", "Coughs.", "Gender: Female"],
}
VITALS = {
    "temperature": [98.6, 37.5],
    "heartrate": [70, None],
    "resprate": [16, 18],
    "o2sat": [99, 97],
    "sbp": [120, 131],
    "dbp": [80, 77],
    "pain": ["7", "unable"],
    "chiefcomplaint": ["Cough, fever", "Fall"],
    "acuity": [3, None],
}
WHO = {"gender": ["F", "M"], "race": ["WHITE", "ASIAN"], "arrival_transport": ["WALK IN", "AMBULANCE"]}
IDS = {"subject_id": [1, 2], "stay_id": [11, 12]}
VISITS = {
    "stay_id": ["11", "12"],
    "gender": ["female", "male"],
    "age": ["50", "29"],
    "temperature": ["98.6", "99.5"],
    "heartrate": ["70", ""],
    "pain": ["7", "could not be assessed"],
    "chiefcomplaint": ["Cough, fever", "Fall"],
    "acuity": ["3", ""],
}
EXPECTED = {
    "plain": {
        "id": ["1", "2"],
        "heart_rate": ["98", ""],
        "gravity": ["1.025", "1.01"],
        "note": PLAIN["note"],
        "seen": ["2021-03-14", "2021-04-01"],
    },
    "notes": {"note": NOTES["text"], "patient": ["7", "8", "31"], "sex": ["female", "male", "unknown"]},
    "visits": VISITS,
    "mimic": VISITS,
}


@pytest.mark.parametrize("writer", WRITERS)
def test_the_items_are_the_same(writer, llama, tmp_path):
    stays = {**IDS, **WHO, "intime": [date(2125, 3, 19), date(2140, 1, 2)], "disposition": ["HOME", "HOME"]}
    files = {
        "Übersicht 1": PLAIN,
        "notes": NOTES,
        "visits": {**IDS, **WHO, **VITALS, "age": [50, 29]},
        "mimic/ed/triage.csv": {**IDS, **VITALS},
        "mimic/ed/edstays.csv": stays,
        "mimic/hosp/patients.csv": {
            "subject_id": [1, 2],
            "anchor_age": [50, 30],
            "anchor_year": [2125, 2141],
        },
    }
    for name, columns in files.items():
        save(columns, writer, tmp_path / name)
    tables = {
        "plain": (
            "{heart_rate} {gravity} {note} {seen}",
            {"path": "Übersicht 1", "missing": {"heart_rate": "unknown"}},
        ),
        "notes": ("{note}", {"path": "notes", "format": "notes"}),
        "visits": ("{gender} {temperature}", {"path": "visits", "format": "visits"}),
        "mimic": ("{gender} {temperature}", {"path": "mimic", "format": "mimic-ed"}),
    }
    jobs = {
        name: {"kind": "score", "prompt": prompt, "answers": [" Male"], "tables": {"rows": table}}
        for name, (prompt, table) in tables.items()
    }
    run(write_study(tmp_path / "study.toml", llama, jobs), tmp_path / "out")
    for name, expected in EXPECTED.items():
        rows = export(tmp_path / "out", name)
        assert {column: [row[column] for row in rows] for column in expected} == expected, name
