"""Run folders: damaged, private, old and too new."""

import gzip
import itertools
import json
import shutil
import stat

import h5py
import pytest

from tests.harness import ROOT, call, errors_in, export, export_text, report, run, write_study

FIXTURES = ROOT / "tests/data/formats"


@pytest.fixture
def out(sweep, tmp_path):
    sweep.expected()
    return shutil.copytree(sweep.folder / "tp1", tmp_path / "out")


def flip_a_text(file):
    data = bytearray(file.read_bytes())
    text = max((row["text"] for row in export(file.parent, "flip") if row["text"].isascii()), key=len)
    data[data.index(text.encode()) + 2] ^= 1
    file.write_bytes(data)


def cut_short(file):
    file.write_bytes(file.read_bytes()[: file.stat().st_size // 2])


def edit_a_number(file):
    with h5py.File(file, "r+") as results:
        results["locate/logprob"][5] = 0


@pytest.mark.parametrize("damage", [flip_a_text, cut_short, edit_a_number])
def test_damage_is_named_set_aside_and_computed_again(damage, sweep, out):
    damage(out / "results.h5")
    damaged = (out / "results.h5").read_bytes()
    assert "results.h5 is damaged" in errors_in(report(out, status=1))[0]
    done = run(sweep.study, out)
    assert "results.h5 is damaged. It is set aside" in done.stderr
    assert ("resuming" in done.stderr) == (damage is not cut_short)
    assert (out / "damaged/results.h5").read_bytes() == damaged
    assert sweep.exports(out) == sweep.expected()


def test_a_newer_format_is_refused_and_left_alone(sweep, out):
    with h5py.File(out / "results.h5", "r+") as results:
        results.attrs["format_version"] = 99
    for done in [run(sweep.study, out, status=2), report(out, status=2)]:
        assert "has format 99" in errors_in(done)[0]
    assert not (out / "damaged").exists()


@pytest.mark.parametrize("fixture", sorted(FIXTURES.iterdir()), ids=lambda folder: folder.name)
def test_a_folder_of_every_format_opens_whole(fixture, tmp_path):
    for packed in (fixture / "run").rglob("*.gz"):
        file = tmp_path / packed.relative_to(fixture / "run").with_suffix("")
        file.parent.mkdir(exist_ok=True)
        file.write_bytes(gzip.decompress(packed.read_bytes()))
    exports = list(fixture.glob("*.csv"))
    assert exports
    for file in exports:
        assert export_text(tmp_path, file.stem) == file.read_bytes().decode()
    assert "- [" in report(tmp_path).stdout
    assert "texts: " in call("patchsweep", "status", tmp_path).stdout


@pytest.mark.parametrize("is_used", [False, True])
def test_only_its_owner_can_read_a_run_and_no_log_holds_a_tables_text(is_used, llama, tmp_path):
    out = tmp_path / "out"
    out.mkdir(mode=0o755)
    if is_used:
        (out / "mine.txt").touch(mode=0o600)
    (tmp_path / "notes.csv").write_text("note\nZebulon fell.\n")
    job = {"kind": "generate", "prompt": "{note}", "tables": {"notes": "notes.csv"}, "max_tokens": 2}
    done = run(write_study(tmp_path / "study.toml", llama, {"job": job}), out, env={"SPDLOG_LEVEL": "debug"})
    report(out)
    assert "Zebulon" not in done.stdout + done.stderr + (out / "status.json").read_text()
    for path in [*out.rglob("*"), *([] if is_used else [out])]:
        assert path.stat().st_mode & (stat.S_IRWXG | stat.S_IRWXO) == 0, path


def test_the_runs_in_the_index_equal_their_columns_and_hide_no_edit(out):
    with h5py.File(out / "results.h5", "r+") as results:
        job = results["flip"]
        ends = itertools.accumulate(job["blocks/rows"])
        for end, rows, encoded in zip(ends, job["blocks/rows"], job["blocks/text_runs"], strict=True):
            runs = json.loads(encoded)
            assert "site" in runs
            for column, own in runs.items():
                expanded = [text for length, text in own for _ in range(length)]
                assert expanded == list(job[column].asstr()[end - rows : end])
        job["site"][0] = "attn"
    assert "is damaged" in call("patchsweep-analyze", "export", out, "flip", status=1).stderr
