"""Kills the master or a worker at random times, on changing numbers of ranks, and compares every finished run
with an undisturbed one."""

import argparse
import random
import tempfile
import time
from collections import Counter
from pathlib import Path

import psutil

from tests.harness import LiveRun, Sweep, wait_for
from tests.reference.small_models import save_small_model


def launch(sweep: Sweep, out: Path, pick: random.Random) -> str:
    """Returns who was killed, or "nobody" if the run ended first."""
    ranks = pick.randint(1, 4)
    # Kills at random may hit one unit often enough for it to be taken for their cause.
    with LiveRun(sweep.study, out, "--retry-crashed", ranks=ranks) as live:
        victim = pick.randrange(ranks)
        stage = pick.choice(["info: ", "computed", "computed"])
        wait_for(lambda: stage in live.log() or live.process.poll() is not None)
        time.sleep(pick.uniform(0, 3 if stage == "computed" else 0.3))
        try:
            live.rank(victim).kill()
        except (StopIteration, psutil.Error):
            assert live.status() == 0, live.log()
            return "nobody"
        try:
            live.process.wait(timeout=pick.uniform(0, 0.5))
        except psutil.TimeoutExpired:
            live.kill()
        return "the master" if victim == 0 else "a worker"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=200)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    pick = random.Random(options.seed)
    killed: Counter[str] = Counter()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        shape = {"hidden_size": 192, "intermediate_size": 512, "num_hidden_layers": 6}
        sweep = Sweep(save_small_model("mistral", folder, sliding_window=None, **shape), folder, samples=1000)
        expected = sweep.expected()
        runs = 0
        while killed.total() < options.kills:
            runs += 1
            while (victim := launch(sweep, folder / f"run-{runs}", pick)) != "nobody":
                killed[victim] += 1
            assert sweep.exports(folder / f"run-{runs}") == expected
            assert not (folder / f"run-{runs}/damaged").exists()
            print(f"{runs} runs equal the undisturbed one, after killing {dict(killed)}", flush=True)


if __name__ == "__main__":
    main()
