"""Writes a study that was given as a dict in the TOML that the programs read."""

import datetime
import hashlib
import json
import os
from collections.abc import Iterable, Mapping, Set
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from patchsweep.errors import InputError


def toml_text(text: str) -> str:
    # JSON escapes all that TOML does, but for the character DEL.
    return json.dumps(text, ensure_ascii=False).replace("\x7f", "\\u007f")


def toml_entries(table: Mapping[Any, Any], place: str) -> list[str]:
    """A key whose value is None is left out, so it keeps its default."""
    given = {str(key): value for key, value in table.items() if value is not None}
    prefix = f"{place}." if place else ""
    return [f"{toml_text(key)} = {toml_value(value, prefix + key)}" for key, value in given.items()]


def toml_value(value: Any, place: str) -> str:
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, bool):
        return "true" if value else "false"
    if isinstance(value, int | float):
        return repr(value)
    if isinstance(value, str):
        return toml_text(value)
    if isinstance(value, os.PathLike | datetime.date):
        return toml_text(str(value))
    if isinstance(value, Mapping):
        return "{ " + ", ".join(toml_entries(value, place)) + " }"
    if isinstance(value, Set):
        raise InputError(f"{place}: a set has no fixed order, so a run could not resume. Give a list.")
    if isinstance(value, Iterable) and not isinstance(value, bytes):
        return "[" + ", ".join(toml_value(each, f"{place}.{index}") for index, each in enumerate(value)) + "]"
    raise InputError(f"{place}: a study cannot hold {value!r}. Give a text, a number, a list or a dict.")


def study_text(study: Mapping[str, Any]) -> str:
    """The report shows this text, so each job and analysis gets a section, with a line for each key."""
    sectioned = [key for key in ("jobs", "analysis") if is_table_of_tables(study.get(key))]
    lines = toml_entries({key: value for key, value in study.items() if key not in sectioned}, "")
    for key in sectioned:
        for name, entry in study[key].items():
            lines += ["", f"[{key}.{toml_text(str(name))}]", *toml_entries(entry, f"{key}.{name}")]
    return "\n".join(lines) + "\n"


def is_table_of_tables(value: Any) -> bool:
    return isinstance(value, Mapping) and all(isinstance(entry, Mapping) for entry in value.values())


def save_frame(frame: pd.DataFrame, folder: Path) -> Path:
    """Saves a table as JSON Lines, which only its owner can read. The name comes from the contents, so no
    table that an earlier launch used is overwritten."""
    if any(name is not None and name not in frame.columns for name in frame.index.names):
        frame = frame.reset_index()
    if not frame.columns.is_unique:
        raise InputError("Two columns of the DataFrame have the same name. Rename one.")
    records = frame.astype(object).where(frame.notna(), None).to_dict("records")
    text = "".join(json.dumps(record, default=str) + "\n" for record in records)
    file = folder / f"{hashlib.sha256(text.encode()).hexdigest()[:16]}.jsonl"
    for private in (folder.parent, folder):
        private.mkdir(mode=0o700, parents=True, exist_ok=True)
    file.touch(mode=0o600)
    file.write_text(text)
    return file


def with_frames_saved(value: Any, folder: Path) -> Any:
    """The same study or part of one, with a file's path in place of each DataFrame."""
    if isinstance(value, pd.DataFrame):
        return save_frame(value, folder)
    if isinstance(value, Mapping):
        return {key: with_frames_saved(entry, folder) for key, entry in value.items()}
    if isinstance(value, list):
        return [with_frames_saved(entry, folder) for entry in value]
    return value
