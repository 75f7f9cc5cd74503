"""Shows how far a run has come, on standard error."""

import json
import re
import sys
from pathlib import Path
from typing import Any

BAR_WIDTH = 24
# The lines of the log that the bar stands for.
PROGRESS_LINE = re.compile(r".+: [\d,]+ of (about )?[\d,]+ \w+ done|the whole run: |finished; ")


def read_status(folder: Path) -> dict[str, Any] | None:
    try:
        return json.loads((folder / "status.json").read_bytes())
    except (OSError, ValueError):
        return None  # the run has not written it yet


def describe_seconds(seconds: float) -> str:
    if seconds < 90:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 5400 else f"{seconds / 3600:.1f} h"


def bar_of(status: dict[str, Any]) -> str:
    """The bar of the first job that has work left, or else of the last job."""
    jobs = status["jobs"]
    waiting = [job for job in jobs if job["done"] + job["failed"] < job["total"] or job["total"] == 0]
    job = waiting[0] if waiting else jobs[-1]
    share = job["done"] / max(job["total"], 1)
    filled = "#" * int(share * BAR_WIDTH)
    line = f"{job['name']} (job {jobs.index(job) + 1} of {len(jobs)}) [{filled:<{BAR_WIDTH}}] {share:4.0%}"
    line += f"  {job['done']:,} of {job['total']:,} {job['noun']}s"
    seconds_left = status.get("time_left", {}).get("seconds", 0)
    return line + (f", {describe_seconds(seconds_left)} to go" if seconds_left > 0 else "")


class Progress:
    """In a terminal or a notebook the bar is redrawn in place. In a log, each new percentage is a line."""

    def __init__(self, folder: Path, shows_progress: bool) -> None:
        self.folder = folder
        self.shows_progress = shows_progress
        is_in_notebook = type(sys.stderr).__module__.startswith("ipykernel")
        self.redraws = sys.stderr.isatty() or is_in_notebook
        self.earlier_status = read_status(folder)  # of the last launch, which this one replaces
        self.bar = ""

    def note(self, level: str, line: str) -> None:
        """Shows a line of the program's log. Errors become exceptions, and warnings are always shown."""
        if level == "warning":
            self.say(f"warning: {line}")
        elif level in ("info", "debug") and self.shows_progress and not PROGRESS_LINE.match(line):
            self.say(line)

    def say(self, line: str) -> None:
        if self.redraws and self.bar:
            line = "\r" + line.ljust(len(self.bar))
            self.bar = ""
        print(line, file=sys.stderr, flush=True)

    def update(self, has_finished: bool) -> None:
        status = read_status(self.folder) if self.shows_progress else None
        if status is None or (status == self.earlier_status and not has_finished):
            return
        bar = bar_of(status)
        if self.redraws and bar != self.bar:
            print("\r" + bar.ljust(len(self.bar)), end="", file=sys.stderr, flush=True)
        elif bar.partition("%")[0] != self.bar.partition("%")[0]:
            print(bar, file=sys.stderr, flush=True)
        self.bar = bar

    def close(self) -> None:
        if self.redraws and self.bar:
            print(file=sys.stderr, flush=True)
