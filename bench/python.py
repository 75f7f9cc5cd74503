"""The Python package: reading one layer of a 10 GB capture, and a call to a loaded model. The capture's
vectors are made up, and all else is the product's. Needs 25 GB of disk."""

import argparse
import statistics
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

from bench.measure import measure
from bench.size import KINDS, PROMPT
from bench.works import SOURCE
from tests.harness import DEMO_MODEL, command, download, write_study

# Each of these runs in a Python of its own, whose peak memory is measured.
OPEN = "import patchsweep; states = patchsweep.open({folder!r}).activations('job'); "
READINGS = {
    "import the package": "import patchsweep",
    "open the capture": OPEN + "print(f'{{states.shape[0]:,}} rows, {{states.nbytes / 1e9:.1f}} GB')",
    "open it and read one layer": OPEN
    + "layer = states[states.read_layer == 15].values; print(f'{{layer.nbytes / 2**20:.0f}} MiB of vectors')",
    "the same with every coordinate": OPEN + "states[states.read_layer == 15].load()",
}
CALLS = 20


def measure_capture(share: float, folder: Path) -> None:
    job, items, _ = KINDS["activations"]
    visits = [f"{visit:06}" for visit in range(round(items * share))]
    jobs = {"job": {**job, "prompt": PROMPT, "vars": {"visit": visits}}}
    out = folder / "out"
    measure(command("size-bench", write_study(folder / "study.toml", DEMO_MODEL, jobs), out, 0))
    for name, script in READINGS.items():
        done = measure([sys.executable, "-c", script.format(folder=str(out))])
        print(f"{name}: {done.seconds:.1f} s, a peak of {done.peak_mib:,.0f} MiB  {done.output.strip()}")


def measure_calls() -> None:
    import patchsweep  # only now, since this process must stay small while it measures others

    start = time.perf_counter()
    model = patchsweep.Model(DEMO_MODEL)
    print(f"loading the model: {time.perf_counter() - start:.1f} s")
    patch = {"source": SOURCE, "site": "mlp", "layers": [4], "tokens": [-1]}
    variants: dict[str, dict[str, Any]] = {"Model.score": {}, "Model.score with a patch": {"patch": patch}}
    for name, keys in variants.items():
        seconds = []
        for call in range(CALLS):
            prompt = f"Describe a patient of {20 + call} years with a cough."
            start = time.perf_counter()
            model.score(prompt, [" Male", " Female"], prefill="Gender:", **keys)
            seconds.append(time.perf_counter() - start)
        first, *later = seconds
        median = statistics.median(later)
        print(f"{name}: {first:.2f} s at first, then {median:.2f} s as a median, {max(later):.2f} s at most")
    model.close()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", choices=["capture", "calls"], help="by default both")
    parser.add_argument("--share", type=float, default=1, help="of the capture's full size")
    options = parser.parse_args()
    parts = options.parts or ["capture", "calls"]
    download(DEMO_MODEL)
    if "capture" in parts:
        with tempfile.TemporaryDirectory() as folder:
            measure_capture(options.share, Path(folder))
    if "calls" in parts:
        measure_calls()


if __name__ == "__main__":
    main()
