"""Reads the tables of a report."""

import re
from pathlib import Path

import pandas as pd

from patchsweep.errors import InputError

NUMBER = re.compile(r"-?(0|[1-9]\d*)(\.\d+)?(e[-+]?\d+)?|-?inf|-?nan")
INTEGER = re.compile(r"-?\d{1,18}")
# The report puts an apostrophe before a text that a spreadsheet would run as a formula.
DEFUSED_FORMULA = r"^'(?=\s*[=+\-@])"


def typed(texts: pd.Series) -> pd.Series:
    given = texts[texts != ""]
    if not all(map(NUMBER.fullmatch, given)):
        return texts.str.replace(re.compile(DEFUSED_FORMULA), "", regex=True).mask(texts == "")
    if len(given) == len(texts) and all(map(INTEGER.fullmatch, given)):
        return texts.astype("int64")
    return pd.Series([float(text or "nan") for text in texts], dtype=float)


def read_report_table(report: Path, name: str) -> pd.DataFrame:
    tables = {file.stem: file for file in sorted(report.glob("*.csv"))}
    if name not in tables:
        raise InputError(f"The report has no table '{name}'. Choose from: {', '.join(tables)}.")
    # Read as texts first, since pandas would take a group called "None" or "NA" for a missing value.
    texts = pd.read_csv(tables[name], dtype=str, keep_default_na=False)
    return pd.DataFrame({column: typed(texts[column]) for column in texts})
