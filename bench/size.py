"""Storing, resuming, merging, exporting and reporting a large run and one a tenth its size. The outcomes
are made up, and all else is the product's. Needs 25 GB of disk."""

import argparse
import tempfile
import threading
from pathlib import Path
from typing import Any

from bench.measure import measure
from bench.works import ANSWER, SOURCE
from tests.harness import DEMO_MODEL, command, download, write_study

PROMPT = "Describe the patient of visit {visit}."
PATCH = {"source": SOURCE, "site": "mlp", "layers": "all", "tokens": "all"}
# A job, the items of its full size, and the units after which a run of that size is stopped once.
KINDS: dict[str, tuple[dict[str, Any], int, int]] = {
    "cells": ({"kind": "score", "answers": [ANSWER], "patch": PATCH}, 7_750, 5000),
    "texts": ({"kind": "generate", "samples": 1000, "max_tokens": 80}, 1_000, 2000),
    "activations": ({"kind": "capture", "sites": ["resid"], "layers": "all", "tokens": "all"}, 3_400, 80),
}


def measure_kind(kind: str, share: float, folder: Path) -> None:
    job, items, units = KINDS[kind]
    visits = [f"{visit:06}" for visit in range(round(items * share))]
    study = write_study(
        folder / "study.toml",
        DEMO_MODEL,
        {"job": {**job, "prompt": PROMPT, "vars": {"visit": visits}}},
        analysis=(
            {"gender": {"kind": "proportion", "job": "job", "label": "gender", "by": []}}
            if kind == "texts"
            else {}
        ),
    )
    out = folder / "out"
    files, ended = [0], threading.Event()

    def count_files() -> None:
        while not ended.wait(0.5):
            files.append(sum(len(names) for _, _, names in out.walk()))

    threading.Thread(target=count_files, daemon=True).start()
    steps = {
        "store half": measure(command("size-bench", study, out, round(units * share)), status=75),
        "resume, store the rest and merge": measure(command("size-bench", study, out, 0)),
        "resume when finished": measure(command("patchsweep", "run", study, "--out", out, "--device", "cpu")),
        "export": measure(command("patchsweep-analyze", "export", out, "job"), keeps_output=False),
        "report": measure(command("patchsweep-analyze", "report", out)),
    }
    ended.set()
    count = measure(command("patchsweep", "status", out)).output.splitlines()[1]
    merging = float(steps["resume, store the rest and merge"].output)
    size = (out / "results.h5").stat().st_size / 1e9
    print(f"{count}: {size:.2f} GB, at most {max(files)} files, merged in {merging:.1f} s")
    for name, step in steps.items():
        times = f"{step.seconds:.1f} s ({step.processor_seconds:.1f} s of CPU)"
        print(f"  {name}: {times}, {step.peak_mib:,.0f} MiB")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kinds", nargs="*", choices=KINDS, help="by default all")
    parser.add_argument("--shares", type=float, nargs="+", default=[0.1, 1], help="of the full size")
    options = parser.parse_args()
    download(DEMO_MODEL)
    for kind in options.kinds or KINDS:
        for share in options.shares:
            with tempfile.TemporaryDirectory() as folder:
                measure_kind(kind, share, Path(folder))


if __name__ == "__main__":
    main()
