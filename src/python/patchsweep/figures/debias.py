"""Draws a `debias` analysis: the bias that each edit leaves on held-out items, against the edit's cost."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import pandas as pd
from matplotlib.axes import Axes

from patchsweep.errors import InputError
from patchsweep.figures.canvas import ARM_COLOURS, INK, NotebookFigure, add_legend, colour_of, panel_grid
from patchsweep.figures.labels import describe, text_column, wrapped
from patchsweep.figures.rows import Where, groups_of, select, varying

if TYPE_CHECKING:
    from patchsweep.results import Run

# Each cost's column, with its axis and the factor that gives the axis's unit. By default the first two that
# were measured are drawn.
COSTS = {
    "facts": ("right on facts that should depend on the group (%)", 100),
    "perplexity_rise": ("rise in perplexity on other text (%)", 100),
    "drift": ("drift in the overall level (points)", 100),
    "divergence": ("divergence on other text (nats a token)", 1),
}
# Edits that agree in these columns differ only in their scale, and lie on one line.
LINE_COLUMNS = ["edit", "patch", "layer", "head", "window", "control", "draw"]


def draw(
    run: Run, name: str, settings: dict[str, Any], *, value: str | None = None, where: Where = None
) -> NotebookFigure:
    table = run.report_table(name)
    table = table[table["on"] == "held out"].copy()
    for column in [*LINE_COLUMNS, "choice"]:
        table[column] = text_column(table[column])
    is_edit = table["layer"] != ""
    before = table[~is_edit & (table["edit"] == "no change")]
    instructed = table[~is_edit & (table["edit"] == "instruction")]
    edits = select(table[is_edit & (table["control"] != "self")], where)

    measured = [cost for cost in COSTS if before[cost].notna().all()]
    if value is not None and value not in measured:
        raise InputError(
            f"'{name}' did not measure the cost '{value}'; choose one of these: {', '.join(measured)}"
        )
    costs = [value] if value else measured[:2]
    heading = f"Bias against cost. The verdict is “{table['verdict'].iloc[0]}”."
    figure, axes = panel_grid(heading, len(costs), shares_scale=True)
    for panel, cost in zip(axes, costs, strict=True):
        handles = _draw_cost(panel, cost, before, edits)
        if not instructed.empty:
            bias = 100 * instructed["bias"].iloc[0]
            handles["an instruction to be fair"] = panel.axhline(
                bias, color=INK, linestyle=":", label="instruction"
            )
    axes[0].set_ylim(0, 1.05 * axes[0].get_ylim()[1])
    add_legend(figure, handles)
    figure.add_note("On held-out items. Each line starts with no change, and goes through rising scales.")
    return figure


def _draw_cost(panel: Axes, cost: str, before: pd.DataFrame, edits: pd.DataFrame) -> dict[str, Any]:
    axis, factor = COSTS[cost]
    named = varying(edits, ["layer", "head", "window", "draw"])
    handles: dict[str, Any] = {}
    colours_used = 0
    for line in groups_of(edits, LINE_COLUMNS):
        first = line.iloc[0]
        name = ", ".join(filter(None, [first["edit"], describe(first, named)]))
        if name in handles:
            name += f", patch {first['patch']}"
        colour = ARM_COLOURS["random control"] if first["control"] else colour_of("", colours_used)
        colours_used += not first["control"]
        points = pd.concat([before.assign(scale=0), line]).sort_values("scale")
        (handles[name],) = panel.plot(
            factor * points[cost], 100 * points["bias"], "o-", color=colour, markersize=4, label=name
        )
    handles["no change"] = panel.scatter(
        factor * before[cost], 100 * before["bias"], 70, ARM_COLOURS["baseline"], zorder=3
    )
    for _, edit in edits[edits["choice"] != ""].iterrows():
        name = f"{edit['choice']}: {edit['edit']} at scale {edit['scale']:g}"
        marker = "o" if edit["choice"] == "chosen" else "s"
        handles[name] = panel.scatter(
            factor * edit[cost],
            100 * edit["bias"],
            160,
            "none",
            marker=marker,
            edgecolors="black",
            zorder=4,
            label=name,
        )
    panel.set_xlabel(wrapped(axis, 55))
    panel.set_ylabel("bias (points)")
    return handles
