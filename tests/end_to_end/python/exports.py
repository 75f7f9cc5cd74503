"""Holds a DataFrame to the CSV that the program exports."""

import csv
import io

import pandas as pd

from tests.harness import export_text


def assert_equals_csv(table: pd.DataFrame, text: str) -> None:
    """Every column is in its place, every float has all its bits, and every other cell is the same text."""
    header, *rows = csv.reader(io.StringIO(text, newline=""))
    assert list(table.columns) == header
    assert len(table) == len(rows)
    for name, cells in zip(header, zip(*rows, strict=True), strict=False):
        ours = [None if pd.isna(value) else value for value in table[name]]
        if table[name].dtype == float:
            assert ours == [float(cell) if cell else None for cell in cells], name
        else:
            assert ["" if value is None else str(value) for value in ours] == list(cells), name


def assert_equals_export(run, job: str) -> None:
    assert_equals_csv(run.table(job), export_text(run.folder, job))
