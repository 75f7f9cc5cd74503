"""The installed programs and the installed Python package, away from the checkout."""

import importlib.metadata
import re
import shutil
import subprocess
import sys
import tomllib

import pytest

from tests.harness import BIN, ROOT, export


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    folder = tmp_path_factory.mktemp("an installation")
    subprocess.run(["cmake", "--install", BIN.parent, "--prefix", folder], check=True, capture_output=True)
    return folder


@pytest.fixture(scope="module")
def installed(prefix):
    """Runs an installed program in a folder, with nothing of the build's environment."""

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


@pytest.fixture(scope="module")
def site_packages(tmp_path_factory):
    """The folder into which pip has put the package, from a git repository of the working tree's files."""
    repository = tmp_path_factory.mktemp("repository")
    for name in ["pyproject.toml", "CMakeLists.txt", "README.md", "LICENSE", ".gitignore"]:
        shutil.copy(ROOT / name, repository)
    shutil.copytree(ROOT / "src/python", repository / "src/python")
    git = ["git", "-c", "user.name=test", "-c", "user.email=test@example.org", "-c", "commit.gpgsign=false"]
    for step in [["init"], ["add", "."], ["commit", "--message", "The package"]]:
        subprocess.run([*git, *step], cwd=repository, check=True, capture_output=True)

    target = tmp_path_factory.mktemp("site-packages")
    offline = ["--no-index", "--no-deps", "--no-build-isolation", "--no-cache-dir"]
    pip = [sys.executable, "-m", "pip", "install", "--quiet", "--target", target, *offline]
    subprocess.run([*pip, f"git+{repository.as_uri()}"], check=True)
    return target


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


def test_pip_installs_the_whole_package_with_the_programs_version(site_packages, installed, tmp_path):
    def files_of(package):
        files = [file for file in package.rglob("*") if file.is_file() and file.suffix != ".pyc"]
        return sorted(str(file.relative_to(package)) for file in files)

    assert files_of(site_packages / "patchsweep") == files_of(ROOT / "src/python/patchsweep")
    assert (site_packages / "patchsweep/py.typed").exists()
    [distribution] = importlib.metadata.distributions(path=[str(site_packages)])
    assert distribution.version in installed(tmp_path, "patchsweep", "--version").split()
    assert f"  version: {distribution.version}\n" in (ROOT / "packaging/recipe.yaml").read_text()


def test_the_conda_recipe_has_the_dependencies_of_pyproject():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    recipe = (ROOT / "packaging/recipe.yaml").read_text()
    conda_names = {"matplotlib": "matplotlib-base", "xxhash": "python-xxhash"}
    for dependency in [f"python{project['requires-python']}", *project["dependencies"]]:
        name, least = dependency.split(">=")
        assert f"- {conda_names.get(name, name)} >={least}\n" in recipe


WITH_PROGRAMS = """
import sys, patchsweep
print(patchsweep.__file__)
smaller = {"jobs.flip.samples": 2, "jobs.locate.patch.tokens": ["{condition}"]}
print(patchsweep.run("demo", out="run", model=sys.argv[1], set=smaller).report())
"""
WITHOUT_PROGRAMS = """
import patchsweep
print(len(patchsweep.open("run").table("locate")))
try:
    patchsweep.run("demo", out="another")
except patchsweep.ProgramNotFound as error:
    print(error)
"""


def test_the_package_runs_a_study_with_the_programs_and_opens_it_without(
    site_packages, prefix, llama, tmp_path
):
    def python(code, path):
        environment = {"PATH": path, "HOME": str(tmp_path), "PYTHONPATH": str(site_packages)}
        command = [sys.executable, "-c", code, llama]
        done = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout.splitlines()

    package, report = python(WITH_PROGRAMS, str(prefix / "bin"))
    assert package == str(site_packages / "patchsweep/__init__.py")
    assert report == str(tmp_path / "run/report/index.html")
    assert "<svg" in (tmp_path / "run/report/index.html").read_text()

    row_count, advice = python(WITHOUT_PROGRAMS, str(tmp_path / "no programs"))
    assert int(row_count) == len(export(tmp_path / "run", "locate"))
    [command] = re.findall("`(.*?)`", advice)
    for step in command.split(" && "):
        assert step in (ROOT / "docs/installing.md").read_text()
