"""Turns values into labels. Tokens and variables are the user's text, so they must never become markup."""

import re
import textwrap
from collections import Counter
from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd


def as_text(value: Any) -> str:
    """A value as the export writes it: a missing one is empty, and a whole number has no fraction."""
    if pd.isna(value):
        return ""
    if isinstance(value, bool | np.bool_):
        return str(value).lower()
    return str(value).removesuffix(".0") if isinstance(value, float | np.floating) else str(value)


def text_column(column: pd.Series) -> pd.Series:
    codes, values = pd.factorize(column, use_na_sentinel=False)
    texts = np.array([as_text(value) for value in values], dtype=object)
    return pd.Series(texts[codes], index=column.index, dtype=object)


def visible(text: str, width: int = 60) -> str:
    """At most `width` characters, on one line. Line ends and other unprintable characters become escapes."""
    shown = "".join(character if character.isprintable() else repr(character)[1:-1] for character in text)
    return shown if len(shown) <= width else shown[: width - 1] + "…"


def label(text: str, width: int = 60) -> str:
    """Visible text for matplotlib, which would read what stands between two dollar signs as a formula."""
    return visible(text, width).replace("$", r"\$")


def wrapped(text: str, width: int, most_lines: int = 3) -> str:
    lines = textwrap.wrap(visible(text, width * most_lines), width)
    return "\n".join(lines).replace("$", r"\$")


def token_name(text: str) -> str:
    """A token that is only white space is quoted, so that it can be seen."""
    return text.strip(" ") or f"'{text}'"


def members(written: str) -> tuple[int, ...]:
    """The numbers of a set of layers, heads or tokens, which the export writes as "0+4+8"."""
    return tuple(int(member) for member in written.split("+"))


def set_name(written: str) -> str:
    """Writes a set with no holes, such as "4+5+6+7", as "4–7". Any other text stays as it is."""
    if not re.fullmatch(r"\d+(\+\d+){2,}", written):
        return written
    numbers = members(written)
    return f"{numbers[0]}–{numbers[-1]}" if numbers[-1] - numbers[0] + 1 == len(numbers) else written


def describe(row: Any, columns: Iterable[str]) -> str:
    """Names a group, as in "condition = gout, scale 2". A column in braces is a variable."""
    parts = []
    for column in columns:
        value = row[column]
        if not value or (column, value) == ("arm", "patched"):
            continue
        if column == "arm":
            parts.append("no patch" if value == "baseline" else value)
        elif column.startswith("{"):
            parts.append(f"{column[1:-1]} = {visible(value, 32)}")
        else:
            parts.append(f"{column.removeprefix('read_').replace('_', ' ')} {visible(set_name(value), 32)}")
    return ", ".join(parts)


def group_names(rows: pd.DataFrame, columns: Iterable[str], otherwise: str = "") -> list[str]:
    """Describes each row's group. Groups that read alike, once shortened, are told apart by a number."""
    columns = list(columns)
    name_of: dict[tuple[str, ...], str] = {}
    uses: Counter[str] = Counter()
    groups = [tuple(row) for row in rows[columns].to_numpy()]
    for group in dict.fromkeys(groups):
        name = describe(dict(zip(columns, group, strict=True)), columns) or otherwise
        uses[name] += 1
        name_of[group] = name if uses[name] == 1 else f"{name} ({uses[name]})"
    return [name_of[group] for group in groups]
