"""Figures that leave Matplotlib's global state alone, and the colours that they share."""

import io
import math
import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from bayescoin.errors import inert

# Okabe and Ito's colours, each with a line and a marker of its own for print.
STYLES: dict[str, dict[str, Any]] = {
    "mle": {"color": "#E69F00", "linestyle": "--", "marker": "s", "label": "MLE"},
    "map": {"color": "#009E73", "linestyle": "-.", "marker": "D", "label": "MAP"},
    "mean": {"color": "#0072B2", "linestyle": "-", "marker": "o", "label": "posterior mean"},
}
MLE, POSTERIOR = STYLES["mle"]["color"], STYLES["mean"]["color"]
GREY = "#666666"


def line(estimator: str) -> dict[str, Any]:
    return STYLES[estimator] | {"marker": ""}


def dot(estimator: str) -> dict[str, Any]:
    return STYLES[estimator] | {"linestyle": ""}


def literal(text: object, most: int = 40) -> str:
    """A user's text, kept from being read as mathematics."""
    text = inert(text)
    return (text if len(text) <= most else text[: most - 1] + "…").replace("$", r"\$")


class Picture(Figure):
    def png(self, dpi: int = 120) -> bytes:
        buffer = io.BytesIO()
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Glyph|Matplotlib currently does not support")
            self.savefig(buffer, format="png", dpi=dpi, pil_kwargs={"compress_level": 3})
        return buffer.getvalue()

    _repr_png_ = png

    def explain(self) -> "Picture":
        """One legend for all the panels."""
        entries: dict[str, Any] = {}
        for axes in self.axes:
            handles, labels = axes.get_legend_handles_labels()
            entries |= {
                label: handle
                for label, handle in zip(labels, handles, strict=True)
                if label not in entries
            }
        columns = len(entries) if len(entries) < 5 else math.ceil(len(entries) / 2)
        self.legend(
            entries.values(),
            entries,
            loc="outside lower center",
            ncols=max(columns, 1),
            frameon=False,
        )
        return self


def panels(
    titles: Sequence[object], height: float = 2.1, heights_shown: bool = True
) -> tuple[Picture, list[Any]]:
    """A figure with a panel for each title, two to a row."""
    columns = min(len(titles), 2)
    rows = math.ceil(len(titles) / columns)
    figure = Picture(
        (6.2, 0.6 + rows * height * (1.15 if columns == 1 else 0.95)), layout="constrained"
    )
    figure.get_layout_engine().set(wspace=0.06, h_pad=0.08)
    FigureCanvasAgg(figure)
    axes = [figure.add_subplot(rows, columns, k + 1) for k in range(len(titles))]
    for panel, title in zip(axes, titles, strict=True):
        panel.set_title(literal(title, 32 if columns > 1 else 64), fontsize=11, y=1.0)
        panel.spines[["top", "right", *([] if heights_shown else ["left"])]].set_visible(False)
        panel.xaxis.set_major_locator(
            MaxNLocator(4 if columns > 1 else 6, steps=[1, 2, 5, 10], min_n_ticks=3)
        )
        panel.yaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10]))
        if not heights_shown:
            panel.set_yticks([])
    return figure, axes


def thinned(count: int, most: int) -> np.ndarray:
    """Evenly spread places among so many."""
    return np.unique(np.linspace(0, count - 1, min(count, most)).astype(int))
