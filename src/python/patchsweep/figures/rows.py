"""A job's rows, made ready for grouping.

Every column that names something is text, and is empty where it has no value. A variable's column has its
name in braces, since a variable may be called "cell", "arm" or anything else that the export does not use.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import pandas as pd

from patchsweep.errors import InputError
from patchsweep.figures.analyses import job_record
from patchsweep.figures.labels import as_text, text_column
from patchsweep.store.job_rows import JobRows

if TYPE_CHECKING:
    from patchsweep.results import Run

Where = Mapping[str, Any] | None
By = str | Sequence[str] | None

# The columns that describe a patch, and that are empty in a baseline's rows.
PATCH_COLUMNS = ["patch", "operation", "site", "layer", "head", "token", "scale", "window"]
_NUMBERS = {"item", "logprob", "rewrite_score", "n_tokens", "perplexity", "divergence", "norm"}


def read_rows(run: Run, job: str) -> pd.DataFrame:
    """The exported columns but the replies, and `cell`, `item_row`, `token_variable` and `arm`."""
    saved = JobRows(run._files, job_record(run, job))
    if len(saved) == 0:
        raise InputError(f"the job '{job}' has no saved rows yet")
    columns = {
        name: saved.table.read(name, saved.stored_rows) for name in ("cell", "item_row", "token_variable")
    }
    for column in saved.columns:
        if column.role == "variable":
            columns[f"{{{column.name}}}"] = text_column(saved.series(column))
        elif column.name in _NUMBERS:
            columns[column.name] = saved.series(column).astype(float)
        elif column.name not in ("text", "row"):
            columns[column.name] = text_column(saved.series(column))
    rows = pd.DataFrame({**dict.fromkeys([*PATCH_COLUMNS, "control"], ""), "job": job, **columns})
    rows["arm"] = (rows["control"] + " control").where(rows["control"] != "", "patched")
    rows.loc[rows["site"] == "", "arm"] = "baseline"
    return rows


def variables_of(run: Run, job: str, from_tables: bool | None = None) -> list[str]:
    axes = job_record(run, job)["axes"]
    return [name for axis in axes if from_tables in (None, axis["is_table"]) for name in axis["columns"]]


def column_named(rows: pd.DataFrame, name: str) -> str:
    """Finds a column as a study does, which ignores case where no name matches exactly."""
    # Braces sort last, so a variable wins over another column of its name.
    names = {column.strip("{}"): column for column in sorted(rows.columns)}
    found = names.get(name) or next((names[own] for own in names if own.lower() == name.lower()), None)
    if found is None:
        raise InputError(f"there is no column '{name}'; the columns are {', '.join(names)}")
    return found


def columns_named(rows: pd.DataFrame, names: str | Sequence[str]) -> list[str]:
    return [column_named(rows, name) for name in ([names] if isinstance(names, str) else names)]


def select(rows: pd.DataFrame, where: Where) -> pd.DataFrame:
    """The rows that have one of the given values in each column. A choice of patches keeps the baselines."""
    for name, wanted in (where or {}).items():
        column = column_named(rows, name)
        values = [wanted] if isinstance(wanted, str) or not isinstance(wanted, Iterable) else wanted
        present = text_column(rows[column]).str.strip(" ")
        matches = present.isin([as_text(value).strip(" ") for value in values])
        if not matches.any():
            examples = ", ".join(map(repr, present.unique()[:10]))
            raise InputError(f"no row has {name} = {wanted!r}; its values include {examples}")
        if column in PATCH_COLUMNS and "arm" in rows:
            matches |= rows["arm"] == "baseline"
        rows = rows[matches]
    return rows


def varying(rows: pd.DataFrame, columns: Iterable[str]) -> list[str]:
    """Those of the columns that have more than one value, and so are worth naming."""
    return [column for column in columns if rows[column][rows[column] != ""].nunique() > 1]


def patch_columns(rows: pd.DataFrame) -> list[str]:
    """The columns that tell a job's patches apart. One token in each item is one patch, wherever it falls."""
    has_several_tokens = rows.groupby(["item", "patch", "arm"])["token"].nunique().max() > 1
    return [column for column in varying(rows, PATCH_COLUMNS) if column != "token" or has_several_tokens]


def group_columns(run: Run, job: str, rows: pd.DataFrame, by: By) -> list[str]:
    """The columns of `by` that describe items. By default they are the variables that the study lists."""
    names = variables_of(run, job, from_tables=False) if by is None else by
    return [
        column for column in columns_named(rows, names) if column not in [*PATCH_COLUMNS, "arm", "control"]
    ]


def with_source_names(rows: pd.DataFrame, job: dict[str, Any]) -> pd.DataFrame:
    """Adds to a patch's number the name of its fitted source, as in "2 (leace)"."""
    if "patch" not in rows:
        return rows
    sources = enumerate(job.get("source_names", []))
    names = {str(patch): f"{patch} ({source})" for patch, source in sources if source}
    return rows.assign(patch=rows["patch"].replace(names))


def groups_of(rows: pd.DataFrame, columns: Sequence[str]) -> list[pd.DataFrame]:
    """The rows of each group, in the order in which the groups first appear."""
    return [group for _, group in rows.groupby(list(columns), sort=False)] if columns else [rows]


def means(rows: pd.DataFrame, columns: Sequence[str], within_cell: Sequence[str] = ()) -> pd.DataFrame:
    """The mean `value` of each group, weighted by the column `weight` if there is one.

    Identical cells hold the same outcomes, so a group counts each once. `within_cell` are the further columns
    that tell one cell's rows apart. Arms are never pooled.
    """
    keys = list(dict.fromkeys([*columns, "arm"]))
    known = rows.dropna(subset="value").drop_duplicates([*keys, "cell", *within_cell])
    if known.empty:
        raise InputError("none of the saved rows has a value to draw")
    weight = known.get("weight", 1.0)
    weighted = known[keys].assign(value=known["value"] * weight, weight=weight)
    sums = weighted.groupby(keys, sort=False, as_index=False).sum()
    return sums.assign(value=sums["value"] / sums["weight"])
