import os

import pytest

from tests.harness import BIN


@pytest.fixture(autouse=True)
def _programs_on_path(monkeypatch):
    monkeypatch.setenv("PATH", f"{BIN.absolute()}{os.pathsep}{os.environ['PATH']}")


@pytest.fixture
def _no_programs(_programs_on_path, monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path / "nothing"))
