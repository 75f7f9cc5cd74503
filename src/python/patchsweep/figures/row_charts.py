"""Charts with a named row for each group: dots with their intervals, and bars of shares."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import PercentFormatter

from patchsweep.errors import InputError
from patchsweep.figures.canvas import INK, MOST_ROWS, SMALL_TEXT, NotebookFigure, add_legend, colour_of
from patchsweep.figures.labels import label, wrapped


def draw_dots(rows: pd.DataFrame, heading: str, measure: str, level: float | None) -> NotebookFigure:
    """`rows` has `name`, `value`, `colour` and `caption`, and may have an interval in `low` and `high`."""
    figure, panel = _start(list(rows["name"]), list(rows["caption"]), heading, measure)
    rows = rows.head(MOST_ROWS)
    heights = np.arange(len(rows))
    if level is not None:
        panel.axvline(level, color=INK, linewidth=0.7, zorder=1)
    if "low" in rows:
        panel.hlines(
            heights, rows["low"], rows["high"], colors=list(rows["colour"]), linewidth=2, label="interval"
        )
    panel.scatter(rows["value"], heights, color=list(rows["colour"]), zorder=3, label="value")
    return figure


def draw_shares(
    shares: pd.DataFrame, names: Sequence[str], captions: Sequence[str], heading: str, measure: str
) -> NotebookFigure:
    """`shares` has a row for each bar, and a column for each of a bar's parts."""
    figure, panel = _start(names, captions, heading, measure)
    shares = shares.head(MOST_ROWS).fillna(0)
    handles = {}
    left = np.zeros(len(shares))
    for index, part in enumerate(shares):
        widths = shares[part].to_numpy()
        colour = colour_of(part, index)
        handles[part] = panel.barh(range(len(shares)), widths, 0.7, left, color=colour, label=label(part))
        left = left + widths
    panel.set_xlim(0, 1)
    panel.xaxis.set_major_formatter(PercentFormatter(1))
    add_legend(figure, handles)
    return figure


def _start(
    names: Sequence[str], captions: Sequence[str], heading: str, measure: str
) -> tuple[NotebookFigure, Axes]:
    """A figure with the rows' names on the left, and their captions on the right."""
    if not names:
        raise InputError("the results that are saved so far give nothing to draw")
    shown = [wrapped(name, 48, most_lines=2) for name in names[:MOST_ROWS]]
    row_height = 0.14 + 0.14 * max(name.count("\n") + 1 for name in shown)
    figure = NotebookFigure(heading, 10, 1.8 + row_height * len(shown))
    panel = figure.subplots()
    panel.spines[["top", "right", "left"]].set_visible(False)
    panel.set_yticks(range(len(shown)), shown, fontsize=9)
    panel.tick_params(axis="y", length=0)
    panel.set_ylim(len(shown) - 0.4, -0.6)
    panel.set_xlabel(wrapped(measure, 60))
    for height, caption in enumerate(captions[:MOST_ROWS]):
        panel.text(
            1.03,
            height,
            label(caption),
            transform=panel.get_yaxis_transform(),
            va="center",
            fontsize=SMALL_TEXT,
        )
    figure.note_left_out(len(shown), len(names), "rows")
    return figure, panel
