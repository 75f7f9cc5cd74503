"""Draws a score job's grid of patches: layers by tokens, layers by heads, or curves if it has one token."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.axes import Axes

from patchsweep.errors import InputError
from patchsweep.figures.analyses import job_record
from patchsweep.figures.canvas import MOST_PANELS, SMALL_TEXT, NotebookFigure
from patchsweep.figures.curves import draw_by_patch
from patchsweep.figures.heat_lines import line_up
from patchsweep.figures.heat_values import MEASURES, cell_values, share_of_gaps
from patchsweep.figures.labels import describe, label, members, set_name, wrapped
from patchsweep.figures.rows import (
    By,
    Where,
    columns_named,
    groups_of,
    read_rows,
    select,
    varying,
    with_source_names,
)

if TYPE_CHECKING:
    from patchsweep.results import Run

ARMS = {
    "patched": "the patch",
    "random control": "control: a random vector",
    "self control": "control: the prompt itself",
}
# Sizes are in inches. A taller map than `TALLEST` gets thinner rows, and labels only some of them.
ROW_HEIGHT = 0.16
TALLEST = 16


@dataclass(frozen=True)
class HeatMap:
    title: str
    grids: dict[str, pd.DataFrame]  # for each arm, its values by row and layer
    row_names: list[str]
    is_bold: list[bool]


def draw(
    run: Run,
    job: str,
    *,
    answer: str | None = None,
    value: str = "rewrite_score",
    by: By = (),
    where: Where = None,
    limit: float | None = None,
    show_texts: bool = False,
) -> NotebookFigure:
    if limit is not None and not limit > 0:
        raise InputError(f"limit is the end of the colour scale, and must be above 0, not {limit}")
    record = job_record(run, job)
    cells = select(cell_values(read_rows(run, job), record, answer, value), where)
    asked_for = [column for column in columns_named(cells, by or ()) if column not in ("arm", "control")]
    keys = list(dict.fromkeys([*asked_for, "patch", "site", "head", "scale", "window"]))
    if value == "recovered":
        cells = cells.assign(value=share_of_gaps(cells, [*keys, "arm"]))
    if cells["value"][cells["arm"] == "patched"].isna().all():
        raise InputError(
            f"no patched cell of '{job}' with a {MEASURES[value]} is among the chosen saved rows"
        )

    means = with_source_names(_panel_means(cells, keys, show_texts), record)
    patched = means[means["arm"] == "patched"]
    heading = _heading(cells, record, answer, value)
    measure = ("mean " if patched["items"].max() > 1 else "") + MEASURES[value]
    has_heads = (patched["head"] != "").any()
    if not has_heads and patched["name"].nunique() == patched["place"].nunique() == 1:
        subjects = [column for column in asked_for if column.startswith("{")]
        series = varying(patched, [column for column in [*keys, "layer"] if column not in subjects])
        figure = draw_by_patch(means, subjects, series, heading, measure, level=0)
        constant = [column for column in ("site", "layer") if column not in series]
        figure.add_note(
            f"Patched at {patched['name'].iloc[0]}; {describe(patched.iloc[0], constant)}".removesuffix("; ")
        )
        return figure

    others = [column for column in keys if column != "head"]
    named = [column for column in others if column in [*asked_for, "site", *varying(patched, others)]]
    maps = _split_into_maps(means, others, named)
    if limit is None:
        # A random vector can do far more harm than the patch, and would wash it out. So would a rewrite
        # score far below -1, which has no lower bound.
        limit = max(patched["value"].abs().max(), 1e-3)
        limit = min(limit, 1) if value == "rewrite_score" else limit
    return _draw_maps(maps, heading, measure, limit)


def _panel_means(cells: pd.DataFrame, keys: list[str], show_texts: bool) -> pd.DataFrame:
    """A row for each panel, line and layer."""
    frames = []
    for group in groups_of(cells, [*keys, "arm"]):
        panel = line_up(group, show_texts)
        own = {column: group[column].iloc[0] for column in [*keys, "arm"]}
        names = [panel.names[place] for place in panel.means["place"]]
        if names:
            frames.append(panel.means.assign(**own, name=names, items=panel.items))
    return pd.concat(frames, ignore_index=True)


def _heading(cells: pd.DataFrame, job: dict[str, Any], answer: str | None, measure: str) -> str:
    if measure == "expected_level":
        return "Where a patch moves the expected ESI"

    def name_of(column: str, otherwise: str) -> str:
        return (cells[column].iloc[0] if cells[column].nunique() == 1 else otherwise).strip()

    heading = f"Where a patch moves the answer toward “{name_of('answer', answer or job['answers'][0])}”"
    return heading if measure == "rewrite_score" else f"{heading} over “{name_of('rival', 'its rival')}”"


def _split_into_maps(means: pd.DataFrame, keys: list[str], named: list[str]) -> list[HeatMap]:
    maps = []
    for patched in groups_of(means[means["arm"] == "patched"], keys):
        first = patched.iloc[0]
        title = describe(first, named) + (f", mean of {first['items']} items" if first["items"] > 1 else "")
        # A self control is always at scale 1, and stands beside the patch of every scale.
        is_same = means[keys] == first[keys]
        is_same["scale"] |= means["arm"] == "self control"
        arms = means[is_same.all(axis=1)]
        if first["head"] == "":
            maps.append(_map_of(title, arms, "place"))
            continue
        for place in sorted(set(patched["place"])):
            own = arms[[each == place for each in arms["place"]]]
            maps.append(_map_of(f"{title}, on {own['name'].iloc[0]}", own, "head"))
    return maps


def _map_of(title: str, means: pd.DataFrame, row_column: str) -> HeatMap:
    """The rows are the column `place`, for tokens, or `head`."""
    patched = means[means["arm"] == "patched"]
    layers = sorted(set(patched["layer"]), key=members)
    if row_column == "head":
        rows = sorted(set(patched["head"]), key=members)
        names = [set_name(head) for head in rows]
        is_bold = [False] * len(rows)
    else:
        name_of = dict(zip(patched["place"], patched["name"], strict=True))
        rows = sorted(name_of)
        names = [name_of[place] for place in rows]
        is_bold = [place.is_focus for place in rows]
    number_of = {row: number for number, row in enumerate(rows)}
    numbered = means.assign(number=[number_of.get(row) for row in means[row_column]]).dropna(subset="number")
    grids = {}
    for arm in ARMS:
        own = numbered[numbered["arm"] == arm]
        if not own.empty:
            grid = own.pivot(index="number", columns="layer", values="value")
            grid = grid.reindex(index=range(len(rows)), columns=layers)
            grids[arm] = grid.rename_axis(index="head" if row_column == "head" else "token · position")
    return HeatMap(title, grids, names, is_bold)


def _draw_maps(all_maps: list[HeatMap], heading: str, measure: str, limit: float) -> NotebookFigure:
    """A map's controls stand beside it. Maps with no controls stand two to a row."""
    maps = all_maps[:MOST_PANELS]
    arms = [arm for arm in ARMS if any(arm in each.grids for each in maps)]
    maps_to_a_row = 1 if len(arms) > 1 else min(2, len(maps))
    rows = math.ceil(len(maps) / maps_to_a_row)
    heights = [min(max(ROW_HEIGHT * len(each.row_names), 0.8), TALLEST) for each in maps]
    row_heights = [max(heights[row * maps_to_a_row : (row + 1) * maps_to_a_row]) for row in range(rows)]
    most_layers = max(each.grids["patched"].shape[1] for each in maps)
    grid_width = min(max(0.18 * most_layers, 2.8), 3.6 if len(arms) > 1 else 5)
    width = maps_to_a_row * (1.6 + len(arms) * grid_width) + 1.4
    figure = NotebookFigure(heading, max(width, 7), max(sum(row_heights) + 1.05 * rows + 0.5, 3))
    axes = figure.subplots(rows, maps_to_a_row * len(arms), squeeze=False, height_ratios=row_heights)

    colours = colormaps["RdBu_r"].with_extremes(bad="#cccccc")
    unused = iter(axes.flat)
    for each, height in zip(maps, heights, strict=True):
        for arm in arms:
            panel = next(unused)
            if arm not in each.grids:
                panel.remove()
                continue
            image = panel.imshow(
                each.grids[arm], colours, aspect="auto", interpolation="nearest", vmin=-limit, vmax=limit
            )
            _label_layers(panel, each.grids[arm].columns, grid_width)
            title = each.title if arm == "patched" else ARMS[arm]
            panel.set_title(wrapped(title, int(13 * grid_width)), fontsize=9.5)
            if arm == "patched":
                _label_rows(panel, each, height)
            else:
                panel.set_yticks([])
    for panel in unused:
        panel.remove()

    values = np.concatenate([grid.to_numpy().ravel() for each in maps for grid in each.grids.values()])
    is_past_ends = bool((np.abs(values) > limit).any())
    shrink = min(1, 3.5 / sum(row_heights))
    figure.colorbar(
        image,
        ax=figure.axes,
        label=measure,
        extend="both" if is_past_ends else "neither",
        shrink=shrink,
        anchor=(0, 1),
    )
    if any(any(each.is_bold) for each in maps):
        figure.add_note(
            "The inserted span is in bold. Where prompts differ, tokens line up by their role around it."
        )
    if np.isnan(values).any():
        figure.add_note("A grey cell has no value.")
    figure.note_left_out(len(maps), len(all_maps), "maps")
    return figure


def _label_layers(panel: Axes, layers: Sequence[str], width: float) -> None:
    names = [label(set_name(layer), 12) for layer in layers]
    step = math.ceil(len(names) * (0.08 * max(map(len, names)) + 0.08) / width)
    panel.set_xticks(range(0, len(names), step), names[::step], fontsize=SMALL_TEXT)
    panel.set_xlabel("layer")


def _label_rows(panel: Axes, heat_map: HeatMap, height: float) -> None:
    rows = len(heat_map.row_names)
    shown = range(0, rows, math.ceil(0.8 * ROW_HEIGHT * rows / height))
    panel.set_yticks(shown, [label(heat_map.row_names[row]) for row in shown], fontsize=SMALL_TEXT)
    for row, text in zip(shown, panel.get_yticklabels(), strict=True):
        text.set_fontweight("bold" if heat_map.is_bold[row] else "normal")
    panel.set_ylabel(heat_map.grids["patched"].index.name)
