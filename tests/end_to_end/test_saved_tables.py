"""One table, as different programs save it."""

import gzip

import pytest

from tests.harness import call, errors_in, export, export_text, run, write_study

NOTE = '"café; ""a""\nb"'


def table(header, first, second, separator=",", index=False):
    rows = [[*header, "note", "icd"], [*first, NOTE, "250.0"], [*second, "plain", "401.10"]]
    numbered = [[name, *row] if index else row for name, row in zip(["", "0", "1"], rows, strict=True)]
    return "".join(separator.join(row) + "\n" for row in numbered)


HEADER = ["id", "heart_rate", "temp", "seen"]
CLEAN = table(HEADER, ["1", "98", "37.5", "2021-03-14"], ["2", "", "36", "2021-04-01"])
EXCEL = table(HEADER, ["1", "98", "37.5", "3/14/2021"], ["2", "", "36", "4/1/2021"])
EUROPEAN = table(
    ["id", "Heart Rate", "temp", "seen"],
    ["1", "98", "37,5", "14.03.2021"],
    ["2", "", "36", "01.04.2021"],
    ";",
)
TABBED = table(
    ["id", "HEART_RATE", "temp", "seen"],
    ["1", "98", "37,5", "14-Mar-2021"],
    ["2", "#N/A", "36", "1-Apr-2021"],
    "\t",
)
PANDAS = table(
    HEADER, ["1", "98.0", "37.5", "2021-03-14 00:00:00"], ["2", "", "36.0", "2021-04-01 00:00:00"], index=True
)
R = table(
    ['"id"', '"heart.rate"', '"temp"', '"seen"'],
    ['"1",1', "98", "37.5", "2021/03/14"],
    ['"2",2', "NA", "36", "2021/04/01"],
)
SAVED = {
    "Excel": EXCEL.replace("\n", "\r\n").encode("utf-8-sig"),
    "European Excel": f"Visits;;;;;\n;;;;;\n{EUROPEAN};;;;;\n".encode("cp1252"),
    "Unicode text": TABBED.encode("utf-16"),
    "pandas": PANDAS.encode(),
    "pandas twice": gzip.compress(f"Unnamed: 0{PANDAS}".encode()),
    "R": R.encode(),
}


def study_of(
    folder, model, content, prompt="Pulse {heart_rate}, {temp}, on {seen}: {note}, {icd}.", **options
):
    (folder / "Übersicht 1.csv").write_bytes(content)
    table = {"path": "Übersicht 1.csv", "missing": {"heart_rate": "unknown"}, **options}
    return write_study(
        folder / "study.toml",
        model,
        {"job": {"kind": "score", "prompt": prompt, "answers": [" Male"], "tables": {"visits": table}}},
    )


@pytest.fixture(scope="module")
def clean(llama, tmp_path_factory):
    folder = tmp_path_factory.mktemp("clean")
    run(study_of(folder, llama, CLEAN.encode()), folder / "out")
    assert [row["icd"] for row in export(folder / "out", "job")] == ["250.0", "401.10"]
    return export_text(folder / "out", "job")


@pytest.mark.parametrize("program", SAVED)
def test_the_export_is_the_clean_files(program, clean, llama, tmp_path):
    run(study_of(tmp_path, llama, SAVED[program]), tmp_path / "out")
    assert export_text(tmp_path / "out", "job") == clean


@pytest.mark.parametrize(
    ("dates", "options", "outcome"),
    [
        ("3/4/2021", {}, "the day or the month first"),
        ("3/14/21", {}, "have no century"),
        ("3/4/2021", {"dates": "day-first"}, "2021-04-03"),
        ("3/4/2021", {"dates": "month-first"}, "2021-03-04"),
        ("3/4/2021", {"verbatim": ["seen"]}, "3/4/2021"),
    ],
)
def test_an_ambiguous_date_is_refused_until_the_study_says(dates, options, outcome, llama, tmp_path):
    study = study_of(tmp_path, llama, f"heart_rate,seen\n80,{dates}\n".encode(), "{seen}", **options)
    done = run(study, tmp_path / "out", status=0 if options else 2)
    assert outcome in (export(tmp_path / "out", "job")[0]["seen"] if options else errors_in(done)[0])


def test_a_file_past_a_limit_is_refused_unread(llama, tmp_path):
    study = study_of(tmp_path, llama, b"")
    for file, size, words in [
        (tmp_path / "Übersicht 1.csv", 5 << 30, "more than 4"),
        (study, 65 << 20, "more than 64"),
    ]:
        with file.open("r+b") as sparse:
            sparse.truncate(size)
        assert words in errors_in(call("patchsweep", "plan", study, status=2))[0]
    study.write_text("a" + ".a" * 200_000 + " = 1\n")
    assert "nested more than" in errors_in(call("patchsweep", "plan", study, status=2))[0]
