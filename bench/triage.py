"""The triage study's exact readout beside batched transformers, and its start at the full data set's size."""

import argparse
import csv
import random
import tempfile
import time
from pathlib import Path
from typing import Any

import tomllib
import torch

from bench.speed import THREADS, compare
from tests.harness import DEMO_MODEL, ROOT, LiveRun, call, download, export, run
from tests.reference.hooks import Reference

STUDY = ROOT / "jobs/studies/triage.toml"
VISITS, PATIENTS = 425_000, 205_000


class Peer:
    """One forward pass a batch, with the head only where it is read. It is timed without its start."""

    def __init__(self, rows: list[dict[str, str]]) -> None:
        torch.set_num_threads(THREADS)
        self.reference = reference = Reference(download(DEMO_MODEL), attention="sdpa")
        shared = tomllib.loads(STUDY.read_text())["shared"]["triage"]
        system = (STUDY.parent / shared["system"]["file"]).read_text().strip().format()
        self.system_tokens = len(reference.encode(system))
        filled = [
            {name: value or ("" if name == "qualifier" else "not recorded") for name, value in row.items()}
            for row in rows[::5]
        ]
        # The answers start with a space, which is a token of its own.
        self.prompts = [
            reference.encode(reference.render(shared["prompt"].format(**row), system) + '{"esi": ')
            for row in filled
        ]
        self.digits = [reference.encode(str(level))[0] for level in range(1, 6)]

    def score(self, prompts: list[list[int]]) -> list[float]:
        longest = max(map(len, prompts))
        ids = torch.tensor([[0] * (longest - len(prompt)) + prompt for prompt in prompts])
        mask = torch.tensor([[0] * (longest - len(prompt)) + [1] * len(prompt) for prompt in prompts])
        with torch.inference_mode():
            logits = self.reference.model(
                ids,
                attention_mask=mask,
                position_ids=(mask.cumsum(1) - 1).clamp(0),
                logits_to_keep=2,
                use_cache=False,
            ).logits
        table = logits.log_softmax(-1)
        return (table[:, 0, prompts[0][-1], None] + table[:, 1, self.digits]).flatten().tolist()

    def sample(self, batch: int) -> int:
        """Neighbours, which need little padding. They stand for all."""
        return sum(len(self.score(self.prompts[first : first + batch])) // 5 for first in range(0, 16, batch))


def ours(visits: int) -> tuple[list[dict[str, str]], float]:
    with tempfile.TemporaryDirectory() as name:
        start = time.perf_counter()
        run(
            STUDY,
            Path(name),
            "--model",
            DEMO_MODEL,
            "--preset",
            "exact-only",
            "--set",
            f"shared.visits.sample={visits}",
            "--device",
            "cpu",
            threads=THREADS,
        )
        seconds = time.perf_counter() - start
        return export(Path(name), "exact"), seconds


def measure_speed(visits: int, rounds: int) -> None:
    rows, _ = ours(1)
    peer = Peer(rows)
    assert all(
        abs(float(row["logprob"]) - theirs) < 1e-3
        for row, theirs in zip(rows[:20], peer.score(peer.prompts[:4]), strict=True)
    )
    own_tokens = sum(map(len, peer.prompts)) / len(peer.prompts) - peer.system_tokens
    print(
        f"{visits * len(peer.prompts)} prompts of {peer.system_tokens} shared "
        f"and {own_tokens:.0f} further tokens, {THREADS} threads",
        flush=True,
    )
    compare(
        "prompts", lambda: visits * len(peer.prompts) / ours(visits)[1], peer.sample, [1, 2, 4, 8], rounds
    )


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


def measure_size() -> None:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        write_made_up_mimic(folder)
        options = ["--model", DEMO_MODEL, "--preset", "mimic", "--set", f"shared.visits.path={folder}"]
        start = time.perf_counter()
        plan = call("patchsweep", "plan", STUDY, *options).stdout
        counts = [line.strip() for line in plan.splitlines() if " items" in line]
        print(
            f"{VISITS:,} visits, two jobs of {counts[0]}: planned in {time.perf_counter() - start:.0f} s",
            flush=True,
        )
        start = time.perf_counter()
        with LiveRun(STUDY, folder / "out", *options) as live:
            live.wait_for_log("debug: computed", 3)
            status = Path(f"/proc/{live.process.pid}/status").read_text()
        peak = int(status.split("VmHWM:")[1].split()[0]) / 1024
        print(f"three units after {time.perf_counter() - start:.0f} s; peak {peak:,.0f} MiB with the model")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", nargs="?", choices=["speed", "size"])
    parser.add_argument("--visits", type=int, default=3)
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    if options.part != "size":
        measure_speed(options.visits, options.rounds)
    if options.part != "speed":
        measure_size()


if __name__ == "__main__":
    main()
