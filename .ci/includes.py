"""Checks that includes point one way, that some libraries stay in one place, and each part's namespace."""

import re
import sys
from collections.abc import Iterator
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent

# Each part's folder, and the parts that it may include. It may also include all that those may.
PARTS = {
    "src/base": [],
    "src/core": ["src/base"],
    "src/io": ["src/core"],
    "src/remote": ["src/io"],
    "src/measure": ["src/io"],
    "src/text": ["src/io"],
    "src/arch": ["src/io"],
    "src/weights": ["src/arch"],
    "src/model": ["src/arch"],
    "src/engine": ["src/model"],
    "src/study": ["src/measure"],
    "src/data": ["src/study"],
    "src/store": ["src/io"],
    "sharding": ["src/base"],
    "cluster": ["sharding"],
    "jobs": ["src/remote", "src/text", "src/data", "src/store", "src/weights", "src/engine", "sharding"],
    "analysis": ["src/study", "src/store"],
    "src/counterfactual": ["src/data", "analysis"],
    "src/edit": ["jobs", "analysis"],
    "src/cli": ["cluster", "src/counterfactual", "src/edit"],
}
# These hold the values that all parts share, so they are in `patchsweep` itself.
SHARED = {"src/base", "src/core"}
# How a library's headers start, and the folders that may include them.
CONFINED = {
    ("ATen/", "c10/", "torch/", "hwy/"): ("src/model/", "src/weights/"),
    ("mpi.h", "mpi-ext.h"): ("cluster/mpi/",),
    ("nccl.h", "cuda"): ("cluster/cuda/", "src/model/backends/cuda/"),
    ("highfive/", "H5", "hdf5"): ("src/store/hdf5/",),
    ("arrow/", "parquet/"): ("src/io/parquet/",),
}


def reach(part: str) -> set[str]:
    return {part}.union(*map(reach, PARTS[part]))


def faults_in(file: str, text: str) -> Iterator[str]:
    part = next((part for part in PARTS if file.startswith(f"{part}/")), None)
    if part is None:
        yield "belongs to no part; add its folder to PARTS"
        return
    for header in re.findall(r'^#include "([^"]+/[^"]+)"', text, re.MULTILINE):
        if not any(header.startswith(f"{allowed}/") for allowed in reach(part)):
            yield f"includes {header}, which {part} may not know"
    for header in re.findall(r"^#include <([^>]+)>", text, re.MULTILINE):
        for starts, folders in CONFINED.items():
            if header.startswith(starts) and not file.startswith(folders):
                yield f"includes <{header}>, which belongs in {' or '.join(folders)}"
    expected = "patchsweep" if part in SHARED else f"patchsweep::{Path(part).name}"
    opened = re.findall(r"^namespace (patchsweep\S*) \{", text, re.MULTILINE)
    if opened and not any(name == expected or name.startswith(f"{expected}::") for name in opened):
        yield f"is not in the namespace {expected}"


def main() -> int:
    sources = [
        file
        for folder in sorted({part.split("/")[0] for part in PARTS})
        for file in sorted((ROOT / folder).rglob("*"))
        if file.suffix in (".h", ".cpp", ".cu")
    ]
    faults = [
        f"{file.relative_to(ROOT)} {fault}"
        for file in sources
        for fault in faults_in(file.relative_to(ROOT).as_posix(), file.read_text())
    ]
    print("\n".join(faults) or f"includes: all {len(sources)} files keep to their parts")
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main())
