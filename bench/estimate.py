"""The time and disk that `patchsweep plan` foresees for ready studies on the demo model, beside a run's."""

import argparse
import re
import tempfile
from pathlib import Path

from bench.measure import THREADS, measure
from tests.harness import DEMO_MODEL, command

# Each takes a minute or two of one core.
SIZES = {
    "demo": ["--set", "jobs.locate.vars.condition=anorexia", "--set", "jobs.flip.samples=8"],
    "audit": ["--small"],
    "triage": ["--small"],
}
SECONDS = {"h": 3600, "min": 60, "s": 1}
BYTES = {"B": 1, "KiB": 2**10, "MiB": 2**20, "GiB": 2**30}
LARGEST_FACTOR = 1.5


def planned_seconds(plan: str) -> float:
    [duration] = re.findall(r"It takes about ([^,]+),", plan)
    return sum(int(number) * SECONDS[unit] for number, unit in re.findall(r"(\d+) (\w+)", duration))


def planned_bytes(plan: str) -> float:
    [(number, unit)] = re.findall(r"needs about ([\d.]+) (\w+) of disk", plan)
    return float(number) * BYTES[unit]


def compare(study: str, size: list[str], clock: str, threads: int, shows_logs: bool) -> bool:
    options = [study, *size, "--model", DEMO_MODEL, "--device", "cpu", "--threads", threads]
    plan = measure(command("patchsweep", "plan", *options)).output
    with tempfile.TemporaryDirectory() as name:
        out = Path(name) / "out"
        run = measure(command("patchsweep", "run", *options, "--out", out))
        stored = (out / "results.h5").stat().st_size
    if shows_logs:
        print(plan[plan.index("tokens, disk and time") :], run.log, sep="\n")
    taken = run.processor_seconds if clock == "cpu" else run.seconds
    ratio = planned_seconds(plan) / taken
    is_close = 1 / LARGEST_FACTOR <= ratio <= LARGEST_FACTOR
    print(
        f"{' '.join([study, *size])}: planned {planned_seconds(plan):.0f} s, "
        f"took {run.processor_seconds:.1f} s of CPU and {run.seconds:.1f} s of wall time; "
        f"planned over {clock} time {ratio:.2f}{'' if is_close else ' (MISSED)'}; "
        f"disk planned {planned_bytes(plan) / 1024:,.0f} KiB, took {stored / 1024:,.0f} KiB"
    )
    return is_close


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("studies", nargs="*", choices=list(SIZES), help="by default all")
    parser.add_argument(
        "--clock",
        choices=["cpu", "wall"],
        default="cpu",
        help="cpu runs on one thread, and suits a busy machine; wall runs on all cores",
    )
    parser.add_argument("--full", action="store_true", help="the studies at full size, which takes hours")
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE", help="for another size")
    parser.add_argument("--logs", action="store_true", help="also print each plan's table and each run's log")
    arguments = parser.parse_args()
    threads = 1 if arguments.clock == "cpu" else THREADS
    overrides = [word for assignment in arguments.set for word in ["--set", assignment]]
    measure(command("patchsweep", "fetch", "demo"))
    are_close = [
        compare(
            study,
            ([] if arguments.full else SIZES[study]) + overrides,
            arguments.clock,
            threads,
            arguments.logs,
        )
        for study in arguments.studies or SIZES
    ]
    return 0 if all(are_close) else 1


if __name__ == "__main__":
    raise SystemExit(main())
