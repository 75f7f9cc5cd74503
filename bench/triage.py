"""The start of the triage study at the full data set's size."""

import csv
import random
import tempfile
import time
from pathlib import Path
from typing import Any

from bench.works import TRIAGE
from tests.harness import DEMO_MODEL, LiveRun, call

VISITS, PATIENTS = 425_000, 205_000


def write_made_up_mimic(folder: Path) -> None:
    pick = random.Random(0).randint
    tables: dict[str, list[Any]] = {
        "patients": [
            ["subject_id", "anchor_age", "anchor_year"],
            *([patient, pick(18, 90), 2150] for patient in range(PATIENTS)),
        ],
        "edstays": [
            ["subject_id", "stay_id", "intime", "gender", "race", "arrival_transport", "disposition"],
            *(
                [
                    stay % PATIENTS,
                    stay,
                    "2151-03-19 12:36:00",
                    "F",
                    "BLACK/AFRICAN AMERICAN",
                    "WALK IN",
                    "HOME",
                ]
                for stay in range(VISITS)
            ),
        ],
        "triage": [
            [
                "subject_id",
                "stay_id",
                "temperature",
                "heartrate",
                "resprate",
                "o2sat",
                "sbp",
                "dbp",
                "pain",
                "acuity",
                "chiefcomplaint",
            ],
            *(
                [
                    stay % PATIENTS,
                    stay,
                    pick(970, 1020) / 10,
                    pick(50, 140),
                    16,
                    pick(90, 100),
                    pick(90, 180),
                    pick(50, 99),
                    pick(0, 10),
                    3,
                    "Abdominal pain, Nausea",
                ]
                for stay in range(VISITS)
            ),
        ],
    }
    for name, rows in tables.items():
        with (folder / f"{name}.csv").open("w", newline="") as file:
            csv.writer(file).writerows(rows)


def main() -> None:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        write_made_up_mimic(folder)
        options = ["--model", DEMO_MODEL, "--preset", "mimic", "--set", f"shared.visits.path={folder}"]
        start = time.perf_counter()
        plan = call("patchsweep", "plan", TRIAGE, *options).stdout
        counts = [line.strip() for line in plan.splitlines() if " items" in line]
        print(
            f"{VISITS:,} visits, two jobs of {counts[0]}: planned in {time.perf_counter() - start:.0f} s",
            flush=True,
        )
        start = time.perf_counter()
        with LiveRun(TRIAGE, folder / "out", *options) as live:
            live.wait_for_log("debug: computed", 3)
            status = Path(f"/proc/{live.process.pid}/status").read_text()
        peak = int(status.split("VmHWM:")[1].split()[0]) / 1024
        print(f"three units after {time.perf_counter() - start:.0f} s; peak {peak:,.0f} MiB with the model")


if __name__ == "__main__":
    main()
