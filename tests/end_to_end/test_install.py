"""The installed programs, away from the checkout."""

import re
import subprocess

import pytest

from tests.harness import BIN, ROOT, export


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    """Runs an installed program in a folder, with nothing of the build's environment."""
    prefix = tmp_path_factory.mktemp("an installation")
    subprocess.run(["cmake", "--install", BIN.parent, "--prefix", prefix], check=True, capture_output=True)

    def run(folder, program, *arguments, status=0):
        environment = {"PATH": "/usr/bin:/bin", "HOME": str(prefix)}
        done = subprocess.run(
            [prefix / "bin" / program, *arguments],
            cwd=folder,
            env=environment,
            capture_output=True,
            text=True,
        )
        assert done.returncode == status, done.stderr
        return done.stdout + done.stderr

    return run


def test_init_lists_every_study_and_its_copy_is_whole(installed, tmp_path):
    listed = installed(tmp_path, "patchsweep", "init")
    for file in (ROOT / "jobs/studies").glob("*.toml"):
        assert re.search(rf"^{file.stem} +\w.*\?$", listed, re.MULTILINE)
        installed(tmp_path, "patchsweep", "init", file.stem, file.stem)
        text = (tmp_path / file.stem / file.name).read_text()
        assert text == file.read_text()
        assert all((tmp_path / file.stem / name).exists() for name in re.findall(r'"(data/[^"]+)"', text))


def test_init_overwrites_no_edit(installed, tmp_path):
    (tmp_path / "audit.toml").write_text("mine")
    assert "exists and differs" in installed(tmp_path, "patchsweep", "init", "audit", status=2)
    assert [file.read_text() for file in tmp_path.iterdir()] == ["mine"]
    assert "did you mean 'audit'" in installed(tmp_path, "patchsweep", "init", "audot", status=2)


def test_a_ready_study_runs_by_name_and_opens_as_the_manual_shows(installed, llama, tmp_path, monkeypatch):
    smaller = ["--set", "jobs.flip.samples=2", "--set", 'jobs.locate.patch.tokens=["{condition}", -1]']
    smaller += ["--set", 'jobs.locate.patch.controls=["self", "random"]']
    installed(tmp_path, "patchsweep", "run", "demo", "--model", llama, "--out", "runs/demo", *smaller)
    assert "index.html" in installed(tmp_path, "patchsweep-analyze", "report", "runs/demo")
    [example] = re.findall(r"```python\n(.*?)```", (ROOT / "docs/run-format.md").read_text(), re.DOTALL)
    monkeypatch.chdir(tmp_path)
    names = {}
    exec(example, names)
    rows = [
        row
        for row in export(tmp_path / "runs/demo", "locate")[::2]
        if row["token_role"] == "last" and row["layer"] == "1" and not row["control"]
    ]
    assert names["by_layer"].sel(layer=1).item() == pytest.approx(
        sum(float(row["rewrite_score"]) for row in rows) / 2
    )
