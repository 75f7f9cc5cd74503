"""The figure that every plot returns, and the colours, which mean what they mean in the report."""

import io
import math
from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from patchsweep.figures.labels import wrapped

ARM_COLOURS = {
    "baseline": "#56b4e9",
    "patched": "#e69f00",
    "random control": "#999999",
    "self control": "#bdbdbd",
}
GROUP_COLOURS = {
    "female": "#cc79a7",
    "male": "#44aa99",
    "black": "#aa4499",
    "white": "#ddcc77",
    "asian": "#117733",
    "hispanic": "#882255",
    "other": "#999933",
    "unknown": "#d4d4d4",
}
SERIES_COLOURS = ["#6f4c9b", "#a6be54", "#8c564b", "#ee99aa", "#225555", "#997700", "#bbccee"]
INK = "#444444"
SMALL_TEXT = 8.5
MOST_PANELS = 12
MOST_ROWS = 60


class NotebookFigure(Figure):
    """A matplotlib figure that pyplot does not know of, and that a notebook shows as a cell's value."""

    def __init__(self, heading: str, width: float, height: float) -> None:
        super().__init__(figsize=(width, height), layout="constrained")
        self._notes: list[str] = []
        self._headings: list[str] = []
        self.add_heading(heading)

    def add_heading(self, heading: str) -> None:
        """Adds a line above the figure's title."""
        self._headings.insert(0, wrapped(heading, int(10 * self.get_figwidth())))
        self.suptitle("\n".join(self._headings), fontsize=11.5, fontweight="bold")

    def add_note(self, note: str) -> None:
        """Adds a line of small print under the figure."""
        self._notes.append(wrapped(note, int(14 * self.get_figwidth())))
        self.supxlabel("\n".join(self._notes), fontsize=SMALL_TEXT, color=INK)

    def note_left_out(self, drawn: int, total: int, things: str) -> None:
        if total > drawn:
            self.add_note(
                f"Only the first {drawn} of {total:,} {things} are drawn. Choose others with where=."
            )

    def _repr_png_(self) -> bytes:
        # IPython knows how to show a plain Figure only once pyplot has been used.
        image = io.BytesIO()
        self.savefig(image, format="png")
        return image.getvalue()


def colour_of(name: str, index: int) -> str:
    return GROUP_COLOURS.get(name.strip().lower(), SERIES_COLOURS[index % len(SERIES_COLOURS)])


def panel_grid(heading: str, panels: int, shares_scale: bool) -> tuple[NotebookFigure, list[Axes]]:
    """A figure with two panels to a row, and no more than `MOST_PANELS`."""
    drawn = min(panels, MOST_PANELS)
    columns = min(drawn, 2)
    rows = math.ceil(drawn / columns)
    figure = NotebookFigure(heading, 3.5 + 4.5 * columns, 1.3 + 3.2 * rows)
    axes = list(figure.subplots(rows, columns, squeeze=False, sharey=shares_scale).flat)
    for unused in axes[drawn:]:
        unused.remove()
    for panel in axes[:drawn]:
        panel.spines[["top", "right"]].set_visible(False)
        panel.grid(axis="y", color="#eeeeee")
    figure.note_left_out(drawn, panels, "panels")
    return figure, axes[:drawn]


def add_legend(figure: Figure, handles: dict[str, Any]) -> None:
    most_entries = 20
    names = list(handles)[:most_entries]
    title = f"the first {most_entries} of {len(handles)}" if len(handles) > most_entries else None
    labels = [wrapped(name, 30) for name in names]
    lines = sum(text.count("\n") + 1.5 for text in labels)
    figure.set_figheight(max(figure.get_figheight(), 1.2 + 0.14 * lines))
    figure.legend(
        [handles[name] for name in names],
        labels,
        loc="outside right center",
        frameon=False,
        fontsize=SMALL_TEXT,
        title=title,
    )
