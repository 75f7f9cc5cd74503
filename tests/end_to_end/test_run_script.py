"""How ./run finds or gets its installer. A stand-in for micromamba records its arguments and fails."""

import hashlib
import shutil
import subprocess

import pytest

from tests.harness import ROOT
from tests.loopback import Handler, serving

INSTALLER = b'#!/bin/sh\necho "${0##*/} $*" >> "$HOME/calls"\nexit 1\n'


@pytest.fixture
def machine(tmp_path):
    """A home folder, and a PATH with the usual tools and no installer."""
    (tmp_path / "home").mkdir()
    (tmp_path / "bin").mkdir()
    for tool in [
        "bash",
        "chmod",
        "curl",
        "cut",
        "dirname",
        "grep",
        "mkdir",
        "mv",
        "realpath",
        "rm",
        "sha256sum",
        "uname",
    ]:
        (tmp_path / "bin" / tool).symlink_to(shutil.which(tool))
    return tmp_path


def build(machine, checksum):
    """Gives the script's messages and the number of downloads."""
    downloads = []

    class Release(Handler):
        def do_GET(self):
            downloads.append(self.path)
            self.answer(200, {}, INSTALLER)

    with serving(Release) as address:
        env = {"PATH": str(machine / "bin"), "HOME": str(machine / "home")}
        env |= {
            "PATCHSWEEP_MICROMAMBA_URL": f"{address}/micromamba",
            "PATCHSWEEP_MICROMAMBA_SHA256": checksum,
        }
        done = subprocess.run([ROOT / "run", "build"], env=env, capture_output=True, text=True)
    assert done.returncode == 1
    return done.stderr, len(downloads)


def test_micromamba_is_downloaded_once_and_shell_files_stay_alone(machine):
    checksum = hashlib.sha256(INSTALLER).hexdigest()
    assert [build(machine, checksum)[1] for _ in range(2)] == [1, 0]
    calls = (machine / "home/calls").read_text().splitlines()
    assert len(calls) == 2
    assert calls[0].startswith("micromamba create")
    assert calls[0].endswith("environment.yml")
    assert sorted(path.name for path in (machine / "home").iterdir()) == [".cache", "calls"]


def test_a_download_with_another_checksum_is_never_run(machine):
    messages, _ = build(machine, "0" * 64)
    assert "does not have the checksum" in messages
    assert [path for path in (machine / "home").rglob("*") if path.is_file()] == []


@pytest.mark.parametrize("name", ["micromamba", "mamba", "conda"])
def test_an_installer_that_is_there_is_used(name, machine):
    (machine / "bin" / name).write_bytes(INSTALLER)
    (machine / "bin" / name).chmod(0o755)
    messages, downloads = build(machine, "0" * 64)
    assert downloads == 0
    assert "could not install environment.yml" in messages
    assert (machine / "home/calls").read_text().startswith(name)


@pytest.mark.parametrize(
    ("cards", "words"),
    [
        (["580.65.06, 9.0"], "building for CUDA 13"),
        (["590.44.01, 12.0"], "building for CUDA 13"),
        (["550.54.15, 9.0"], "building for CUDA 12"),
        (["580.65.06, 8.0", "580.65.06, 7.0"], "building for CUDA 12"),
        (["520.61.05, 8.0"], "CUDA 12 needs 525"),
    ],
)
def test_the_cuda_version_suits_the_driver_and_every_card(cards, words, machine):
    listing = "".join(f"echo {card}; " for card in cards)
    tools = {
        "micromamba": INSTALLER,
        "nvidia-smi": f"#!/bin/sh\ncase $1 in --list-gpus) echo GPU 0;; *) {listing};; esac\n".encode(),
    }
    for name, script in tools.items():
        (machine / "bin" / name).write_bytes(script)
        (machine / "bin" / name).chmod(0o755)
    env = {
        "PATH": str(machine / "bin"),
        "HOME": str(machine / "home"),
        "PATCHSWEEP_BUILD": str(machine / "build"),
    }
    done = subprocess.run([ROOT / "run", "build"], env=env, capture_output=True, text=True)
    assert words in done.stderr
    assert ("could not install" in done.stderr) == ("building" in words)
