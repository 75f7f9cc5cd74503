"""How ./run gets its installer and its environments. Stand-ins for the tools record their arguments."""

import hashlib
import shutil
import subprocess

import psutil
import pytest

from tests.harness import ROOT, wait_for
from tests.loopback import Handler, serving

INSTALLER = b'#!/bin/sh\necho "${0##*/} $*" >> "$HOME/calls"\nexit 1\n'
# This one succeeds once its input ends. It makes an environment whose tools say how they were called.
WORKING_INSTALLER = b"""#!/bin/sh
echo "$*" >> "$HOME/calls"
read -r _
prefix=$5
mkdir -p "$prefix/bin"
for tool in python rattler-build; do
  printf '#!/bin/sh\\necho "$* PYTHONPATH=$PYTHONPATH CUDA=$CONDA_OVERRIDE_CUDA"' > "$prefix/bin/$tool"
  chmod +x "$prefix/bin/$tool"
done
"""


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
        "flock",
        "grep",
        "mkdir",
        "mv",
        "realpath",
        "rm",
        "sha256sum",
        "touch",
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


def start(machine, *arguments, checkout=ROOT):
    installer = machine / "bin/micromamba"
    if not installer.exists():
        installer.write_bytes(WORKING_INSTALLER)
        installer.chmod(0o755)
    env = {"PATH": str(machine / "bin"), "HOME": str(machine / "home")}
    command = [checkout / "run", *arguments]
    return subprocess.Popen(command, env=env, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)


def is_flock(process):
    try:
        return process.name() == "flock"
    except psutil.NoSuchProcess:
        return False


def test_python_finds_the_package_and_two_calls_at_once_install_once(machine):
    calls = machine / "home/calls"
    first = start(machine, "python", "first.py")
    wait_for(calls.exists)
    second = start(machine, "python", "second.py")
    wait_for(lambda: any(map(is_flock, psutil.Process(second.pid).children())))
    assert first.communicate()[0] == f"first.py PYTHONPATH={ROOT}/src/python CUDA=\n"
    assert second.communicate()[0] == f"second.py PYTHONPATH={ROOT}/src/python CUDA=\n"
    [call] = calls.read_text().splitlines()
    assert call.endswith("environment-dev.yml")


@pytest.mark.parametrize(
    ("flags", "flavour", "cuda"),
    [([], "cpu", ""), (["--cuda"], "cuda13", "13.0"), (["--cuda12"], "cuda12", "12.9")],
)
def test_package_replaces_only_its_flavour_and_hides_the_checkout(flags, flavour, cuda, machine):
    checkout = machine / "checkout"
    shutil.copytree(ROOT / "packaging", checkout / "packaging")
    shutil.copy(ROOT / "run", checkout)
    built = checkout / "build-package"
    programs = {f"linux-64/patchsweep-1.0-{name}.conda" for name in ["cpu", "cuda12", "cuda13"]}
    for name in [*programs, "linux-64/repodata.json", "noarch/patchsweep-python-1.0-py_0.conda"]:
        (built / name).parent.mkdir(parents=True, exist_ok=True)
        (built / name).touch()

    output, _ = start(machine, "package", *flags, "--keep-build", checkout=checkout).communicate()
    assert f" --variant flavour={flavour} " in output
    assert output.endswith(f"{built} --keep-build PYTHONPATH= CUDA={cuda}\n")
    kept = {str(file.relative_to(built)) for file in built.glob("*/*")}
    assert kept == programs - {f"linux-64/patchsweep-1.0-{flavour}.conda"}
