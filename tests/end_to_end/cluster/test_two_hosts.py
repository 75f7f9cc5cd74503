"""A run over TCP between two network namespaces, which reach nothing but each other."""

import json
import os
import shutil
import subprocess

import h5py
import pytest

from tests.harness import command

NETWORK = "10.213.0"
# mpirun calls this in place of ssh, with a host's address and a command.
AGENT = """#!/bin/sh
host={prefix}-${{1##*.}}
shift
exec ip netns exec "$host" unshare --uts sh -c "hostname $host; $*"
"""


def ip(words):
    subprocess.run(["ip", *words.split()], check=True, capture_output=True)


@pytest.fixture
def agent(tmp_path):
    prefix = f"patchsweep{os.getpid()}"
    if not shutil.which("ip"):
        pytest.skip("iproute2 is not installed")
    made = []
    try:
        try:
            for number in [1, 2]:
                ip(f"netns add {prefix}-{number}")
                made.append(f"{prefix}-{number}")
            ip(f"link add wire netns {made[0]} type veth peer name wire netns {made[1]}")
        except subprocess.CalledProcessError as error:
            pytest.skip(f"this machine allows no network namespaces: {error.stderr}")
        for number, host in enumerate(made, 1):
            ip(f"-n {host} address add {NETWORK}.{number}/24 dev wire")
            ip(f"-n {host} link set wire up")
            ip(f"-n {host} link set lo up")
        (tmp_path / "agent").write_text(AGENT.format(prefix=prefix))
        (tmp_path / "agent").chmod(0o755)
        yield tmp_path / "agent"
    finally:
        for host in made:
            ip(f"netns delete {host}")


@pytest.mark.parametrize("tp", [1, 2])
def test_two_hosts_give_the_same_bytes(tp, agent, sweep, tmp_path):
    options = f"--prtemca plm_ssh_agent {agent} --host {NETWORK}.1,{NETWORK}.2 "
    options += "--bind-to none --mca pml ob1 --mca btl self,tcp -n 2"
    words = command("patchsweep", "run", sweep.study, "--out", tmp_path / "out", "--threads", 1, "--tp", tp)
    done = subprocess.run(
        [agent, f"{NETWORK}.1", "mpirun", options, *words], capture_output=True, text=True, timeout=300
    )
    assert done.returncode == 0, done.stderr
    assert sweep.exports(tmp_path / "out") == sweep.expected(tp)
    with h5py.File(tmp_path / "out/results.h5") as results:
        assert len(json.loads(results.attrs["manifest"])["launches"][0]["hosts"]) == 2
