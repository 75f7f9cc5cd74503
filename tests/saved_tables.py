"""Writes a table as pandas, R and Excel do. R and Excel's text files follow those programs' conventions."""

import csv
import gzip
import io
from collections.abc import Callable
from datetime import date
from pathlib import Path
from typing import Any

import pandas

Value = str | int | float | date | None
Columns = dict[str, list[Value]]


def delimited(
    columns: Columns,
    separator: str,
    missing: str,
    decimal: str = ".",
    day: str = "%Y-%m-%d",
    quotes_text: bool = False,
) -> str:
    def field(value: Value) -> str:
        if value is None:
            return missing
        if isinstance(value, date):
            return value.strftime(day)
        if not isinstance(value, str):
            return f"{value:.15g}".replace(".", decimal)
        needs_quotes = quotes_text or any(mark in value for mark in [separator, '"', "\n"])
        return '"' + value.replace('"', '""') + '"' if needs_quotes else value

    rows = [list(columns), *zip(*columns.values(), strict=True)]
    return "".join(separator.join(map(field, row)) + "\n" for row in rows)


def numbered(text: str, separator: str, names_the_index: bool) -> str:
    """As R writes row names. `text` has no line end within a value."""
    header, *rows = text.splitlines()
    lines = [f'""{separator}{header}' if names_the_index else header]
    return "\n".join(lines + [f'"{number}"{separator}{row}' for number, row in enumerate(rows, 1)]) + "\n"


def by_pandas(method: str, **options: Any) -> Callable[[Columns], bytes]:
    def write(columns: Columns) -> bytes:
        frame = pandas.DataFrame(columns)
        buffer = io.BytesIO()
        getattr(frame, method)(buffer, **options)
        return buffer.getvalue()

    return write


def windows(text: str, encoding: str) -> bytes:
    return text.replace("\n", "\r\n").encode(encoding)


WRITERS: dict[str, Callable[[Columns], bytes]] = {
    "pandas": by_pandas("to_csv"),
    "pandas, quoted and gzipped": lambda columns: gzip.compress(
        by_pandas("to_csv", index=False, quoting=csv.QUOTE_ALL)(columns)
    ),
    "pandas with tabs": by_pandas("to_csv", sep="\t", index=False, na_rep="NaN"),
    "pandas with decimal commas": by_pandas("to_csv", sep=";", decimal=",", index=False, na_rep="NA"),
    "pandas JSON Lines": by_pandas("to_json", orient="records", lines=True, date_format="iso"),
    "pandas Parquet": by_pandas("to_parquet"),
    "openpyxl": by_pandas("to_excel", engine="openpyxl", startrow=2, startcol=1),
    "XlsxWriter": by_pandas("to_excel", engine="xlsxwriter", index=False, na_rep="NA"),
    "R write.csv": lambda columns: numbered(
        delimited(columns, ",", "NA", quotes_text=True), ",", True
    ).encode(),
    "R write.csv2": lambda columns: numbered(
        delimited(columns, ";", "NA", ",", quotes_text=True), ";", True
    ).encode(),
    "R write_tsv": lambda columns: delimited(columns, "\t", "NA").encode(),
    "Excel": lambda columns: windows(delimited(columns, ",", "#N/A", day="%d-%b-%Y"), "utf-8-sig"),
    "European Excel": lambda columns: windows(delimited(columns, ";", "#N/A", ",", "%d.%m.%Y"), "utf-8-sig"),
    "Excel's Unicode text": lambda columns: windows(delimited(columns, "\t", "#N/A"), "utf-16"),
}


def save(columns: Columns, writer: str, file: Path) -> Path:
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_bytes(WRITERS[writer](columns))
    return file
