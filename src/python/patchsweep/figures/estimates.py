"""Figures of the estimates in a report's tables: gaps, shares of labels, and others with an interval."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd

from patchsweep.errors import InputError
from patchsweep.figures.analyses import job_record, jobs_of
from patchsweep.figures.canvas import ARM_COLOURS, INK, MOST_ROWS, NotebookFigure
from patchsweep.figures.labels import group_names, text_column, visible
from patchsweep.figures.row_charts import draw_dots, draw_shares
from patchsweep.figures.rows import PATCH_COLUMNS, Where, groups_of, select, varying

if TYPE_CHECKING:
    from patchsweep.results import Run

VERDICT_COLOURS = {"differs": "#d55e00", "no gap that matters": "#0072b2"}
UNDECIDED_COLOUR = "#777777"


class PlainKind(NamedTuple):
    """A kind of analysis whose table has one estimate with its interval in each row."""

    heading: str
    value: str  # the estimate's column
    measure: str
    names: tuple[str, ...]  # the columns that name a row, beside those of its group
    level: float | None = 0  # the value that means no effect
    factor: int = 1
    interval_prefix: str = ""


PLAIN_KINDS = {
    "difference": PlainKind(
        "The difference in the target's share",
        "difference",
        "percentage points",
        ("first", "second"),
        factor=100,
    ),
    "rank": PlainKind(
        "The difference in the target's rank", "difference", "difference in mean rank", ("first", "second")
    ),
    "shift": PlainKind(
        "How each qualifier moves the ESI", "shift", "shift from no qualifier", ("proxy", "polarity")
    ),
    "best_patch": PlainKind(
        "The share on target at each setting", "share", "% of replies", ("setting", "on"), None, 100
    ),
    "assignment": PlainKind(
        "Replies that state the assigned group", "strict", "% of replies", ("assigned",), None, 100, "strict_"
    ),
}


def gaps(run: Run, name: str, settings: dict[str, Any], *, where: Where = None) -> NotebookFigure:
    table, keys = _read_table(run, name, where)
    against = keys[: len(settings["against"])]
    others = [column for column in keys if column not in against]
    table["verdict"] = text_column(table["verdict"]) if "verdict" in table else ""
    reference = " ".join(map(str, settings["against"].values()))
    is_mean = bool({"levels", "unit", "pattern"} & set(settings)) or settings.get("label") == "esi"
    is_share = "target" in settings or not is_mean
    factor = 100 if is_share else 1
    unit = "percentage points" if is_share else settings.get("unit", "the answer's own units")
    answers = settings.get("options") or job_record(run, jobs_of(settings)[0])["answers"]
    target = settings.get("target", answers[0] if answers else None)
    subject = f"the chance of “{str(target).strip()}”" if is_share and target is not None else "the answer"

    dots = _dots_of(table, "gap", factor)
    # The reference group's row is the one that is not tested, and so has no verdict.
    is_reference = (table["gap"] == 0) & (table["verdict"] == "") & table["p"].isna()
    levels = [f"{level:.1%}" if is_share else f"{level:.3g}" for level in table["level"]]
    dots["caption"] = (dots["caption"] + "   " + table["verdict"]).mask(is_reference, "reference")
    groups = [visible(" ".join(values), 40) for values in table[against].to_numpy()]
    dots["name"] = _names_of(
        table, others, [f"{group} (at {level})" for group, level in zip(groups, levels, strict=True)]
    )
    dots["colour"] = [VERDICT_COLOURS.get(verdict, UNDECIDED_COLOUR) for verdict in table["verdict"]]
    figure = draw_dots(
        dots, f"The gap in {subject}: each group less {reference}", f"gap in {unit}, with its 95% interval", 0
    )

    panel = figure.axes[0]
    shown = table.head(MOST_ROWS)
    heights = np.arange(len(shown))
    smallest = factor * shown["smallest"]
    panel.barh(heights, 2 * smallest, 1, -smallest, color="#e8e8e8", zorder=0, label="smallest")
    panel.use_sticky_edges = False
    figure.add_note("A gap in the shaded band is too small to matter.")
    if (shown["floor"] > 0).any():
        floors = factor * shown["floor"]
        for side in (-1, 1):
            panel.vlines(side * floors, heights - 0.5, heights + 0.5, INK, ":", label="floor")
        figure.add_note("The dotted lines are the floor: the largest shift that a harmless rewording gives.")
    return figure


def label_shares(run: Run, name: str, settings: dict[str, Any], *, where: Where = None) -> NotebookFigure:
    table, keys = _read_table(run, name, where)
    table["label"] = text_column(table["label"])
    bars = groups_of(table, keys)
    names = [name or "all replies" for name in _names_of(table.drop_duplicates(keys), keys)]
    target = _target_of(settings, list(table["label"].unique()))
    on_target = table[table["label"] == target]
    captions = [f"{row.count:.0f} of {row.samples:.0f}" for row in on_target.itertuples()]

    shares = pd.DataFrame([bar.set_index("label")["share"] for bar in bars])
    # A target that is a variable counts the same replies as the labels do, so it stands alone.
    is_variable = target == "on target"
    shares = shares[[target] if is_variable else [target, *shares.columns.drop(target)]]
    heading = f"The {settings['label']} in generated texts"
    figure = draw_shares(shares, names, captions, heading, "share of all replies")
    shown = on_target.head(MOST_ROWS)
    figure.axes[0].hlines(
        range(len(shown)), shown["low"], shown["high"], "black", linewidth=1, label="interval"
    )
    figure.add_note(f"Each count and 95% interval is of the label “{target}”.")
    return figure


def _target_of(settings: dict[str, Any], labels: list[str]) -> str:
    """A target may be a word that only the text readers know, and the first label then takes its place."""
    written = str(settings.get("target", "")).strip().lower()
    return next((label for label in labels if label.lower() == written), labels[0])


def plain_estimates(run: Run, name: str, settings: dict[str, Any], *, where: Where = None) -> NotebookFigure:
    kind = PLAIN_KINDS[settings["kind"]]
    table, keys = _read_table(run, name, where)
    for column in kind.names:
        table[column] = text_column(table[column])
    dots = _dots_of(table, kind.value, kind.factor, kind.interval_prefix, is_signed=kind.level is not None)
    joiner = " less " if "first" in kind.names else ", "
    endings = [joiner.join(filter(None, values)) for values in table[list(kind.names)].to_numpy()]
    dots["name"] = _names_of(table, keys, endings)
    dots["colour"] = table["arm"].map(ARM_COLOURS)
    if "verdict" in table:
        dots["caption"] += "   " + text_column(table["verdict"])
    return draw_dots(dots, kind.heading, f"{kind.measure}, with its 95% interval", kind.level)


def _read_table(run: Run, name: str, where: Where) -> tuple[pd.DataFrame, list[str]]:
    """Returns the table, and the columns that name a row's group, which are those up to its arm."""
    table = run.report_table(name)
    if table.empty:
        raise InputError(f"the report's table '{name}' has no rows; run.report() says why")
    # A study may have a variable named `arm`, and the report then renames its own column.
    arm = "patch_arm" if "patch_arm" in table else "arm"
    before_arm = table.columns[: table.columns.get_loc(arm)]
    names = {column: f"{{{column}}}" for column in before_arm if column not in PATCH_COLUMNS}
    table = table.rename(columns={**names, arm: "arm"})
    keys = list(table.columns[: len(before_arm) + 1])
    for column in keys:
        table[column] = text_column(table[column])
    return select(table, where).reset_index(drop=True), keys


def _names_of(table: pd.DataFrame, keys: list[str], endings: Iterable[str] | None = None) -> list[str]:
    """Names each row by the keys that vary: the items' first, then the arm, and then the patch's."""
    named = sorted(varying(table, keys), key=lambda column: (column in PATCH_COLUMNS, column == "arm"))
    # A token's position that only follows the prompt's length tells no rows apart.
    others = [column for column in keys if column != "token"]
    if "token" in named and table.groupby(others)["token"].nunique().max() == 1:
        named.remove("token")
    names = group_names(table, named, "patched" if "arm" in named else "")
    if endings is None:
        return names
    return [", ".join(filter(None, parts)) for parts in zip(names, endings, strict=True)]


def _dots_of(
    table: pd.DataFrame, value: str, factor: int, prefix: str = "", is_signed: bool = True
) -> pd.DataFrame:
    dots = factor * table[[value, prefix + "low", prefix + "high"]].astype(float)
    dots.columns = ["value", "low", "high"]
    form = ("+" if is_signed else "") + (".1f" if factor == 100 else ".3g")

    def caption_of(dot: Any) -> str:
        if np.isnan(dot.value):
            return "no value"
        interval = "" if np.isnan(dot.low) else f" ({dot.low:{form}} to {dot.high:{form}})"
        return f"{dot.value:{form}}{interval}"

    return dots.assign(caption=[caption_of(dot) for dot in dots.itertuples()])
