"""Draws a table of means, with the columns `value` and `arm`, as curves along a layer, scale or window."""

from collections.abc import Sequence
from typing import Any

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from patchsweep.figures.canvas import ARM_COLOURS, INK, NotebookFigure, add_legend, colour_of, panel_grid
from patchsweep.figures.labels import group_names, label, members, set_name, wrapped
from patchsweep.figures.row_charts import draw_dots
from patchsweep.figures.rows import groups_of, varying

MARKERS = "osD^v<>P"


def draw_by_patch(
    means: pd.DataFrame,
    subjects: Sequence[str],
    patch_columns: Sequence[str],
    heading: str,
    measure: str,
    level: float | None = None,
) -> NotebookFigure:
    """Draws curves along the first of layer, scale and window that varies, or else a dot for each arm.

    Each group of `subjects` has a panel. A line marks the `level` that means no effect.
    """
    candidates = [column for column in ("layer", "scale", "window") if column in patch_columns]
    # A best layer may differ from one subject to the next, and yet give no curve within any of them.
    patched = groups_of(means[means["arm"] == "patched"], subjects)
    axes = [column for column in candidates if any(varying(own, [column]) for own in patched)]
    if not axes:
        names = group_names(means, [*subjects, "arm", *patch_columns], "patched")
        dots = means.assign(name=names, colour=means["arm"].map(ARM_COLOURS))
        return draw_dots(dots.assign(caption=dots["value"].map("{:.3g}".format)), heading, measure, level)

    series = ["arm", *(column for column in patch_columns if column != axes[0])]
    named = means.assign(series=group_names(means, series, "patched"), panel=group_names(means, subjects))
    figure = draw_curves(named, axes[0], heading, measure)
    if level is not None:
        for panel in figure.axes:
            panel.axhline(level, color=INK, linewidth=0.7, zorder=1)
    return figure


def draw_curves(
    means: pd.DataFrame, along: str, heading: str, measure: str, shares_scale: bool = True
) -> NotebookFigure:
    """The columns `panel` and `series` name each point's panel and curve. A row with no `along` is flat."""
    panels = groups_of(means, ["panel"])
    figure, axes = panel_grid(heading, len(panels), shares_scale)
    styles = _styles(means, along)
    handles: dict[str, Any] = {}
    for panel, own in zip(axes, panels, strict=False):
        place_of = _lay_out_axis(panel, along, set(own[along]) - {""})
        for curve in groups_of(own, ["series"]):
            name = curve["series"].iloc[0]
            if curve[along].iloc[0] == "":
                line = panel.axhline(curve["value"].iloc[0], color=styles[name]["color"])
            else:
                points = curve.assign(x=curve[along].map(place_of)).sort_values("x")
                (line,) = panel.plot(points["x"], points["value"], **styles[name])
            line.set_label(label(name))
            handles[name] = line
        panel.set_title(wrapped(own["panel"].iloc[0], 55), fontsize=9.5)
        panel.set_xlabel(along.removeprefix("read_"))
        panel.set_ylabel(wrapped(measure, 40))
    if list(handles) not in ([""], ["patched"]):
        add_legend(figure, handles)
    return figure


def _styles(means: pd.DataFrame, along: str) -> dict[str, dict[str, Any]]:
    """Controls are grey and dashed. A single patch and its baseline have their arms' colours.

    Other curves take the colours in turn. Markers are hollow and differ, so that equal curves both show.
    """
    curves = means.drop_duplicates("series")
    is_one_patch = curves["arm"].is_unique and (curves["arm"] == "patched").any()
    styles: dict[str, dict[str, Any]] = {}
    colours_used = 0
    for name, arm, place in zip(curves["series"], curves["arm"], curves[along], strict=True):
        is_control = arm.endswith("control")
        if is_control or is_one_patch or place == "":
            colour = ARM_COLOURS[arm]
        else:
            colour = colour_of(name, colours_used)
            colours_used += 1
        styles[name] = {
            "color": colour,
            "linestyle": "--" if is_control else "-",
            "marker": MARKERS[len(styles) % len(MARKERS)],
            "markersize": 4.5,
            "markerfacecolor": "none",
        }
    return styles


def _lay_out_axis(panel: Axes, along: str, values: set[str]) -> dict[str, float]:
    """Numbers stand at their own places. Sets of layers stand side by side, in order."""
    if along == "layer" and any("+" in value for value in values):
        ordered = sorted(values, key=members)
        panel.set_xticks(range(len(ordered)), [label(set_name(value), 12) for value in ordered])
        return {value: index for index, value in enumerate(ordered)}
    panel.xaxis.set_major_locator(MaxNLocator("auto", integer=along != "scale", steps=[1, 2, 5, 10]))
    return {value: float(value) for value in values}
