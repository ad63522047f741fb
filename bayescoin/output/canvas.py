"""Figures that leave Matplotlib's global state alone, and the colours that they share."""

import io
import math
from collections.abc import Sequence
from os.path import commonprefix
from typing import Any

import numpy as np
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from bayescoin.errors import InputError, hushed, inert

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
    return distinct_labels([text], most)[0]


def distinct_labels(texts: Sequence[object], most: int) -> list[str]:
    """Each text in so many characters. Those that begin alike are shown from where they differ."""
    whole = [inert(text) for text in texts]
    labels = []
    for text in whole:
        others = set(whole) - {text}
        shared = max((len(commonprefix([text, x])) for x in others), default=0)  # noqa: RUF071
        if len(text) > most and shared >= most - 1:
            start = min(shared - most // 4, len(text) - most * 2 // 3)
            text = f"{text[: most // 4]}…{text[start:]}"
        labels.append(text if len(text) <= most else text[: most - 1] + "…")
    # Where even that leaves two alike, their places tell them apart.
    twice = [labels.count(x) > whole.count(text) for x, text in zip(labels, whole, strict=True)]
    numbered = (f"{x} ({k + 1})" if twice[k] else x for k, x in enumerate(labels))
    return [label.replace("$", r"\$") for label in numbered]


class Picture(Figure):
    def png(self, dpi: int = 120) -> bytes:
        buffer = io.BytesIO()
        with hushed(pattern="Glyph|Matplotlib currently does not support"):
            self.savefig(buffer, format="png", dpi=dpi, pil_kwargs={"compress_level": 3})
        return buffer.getvalue()

    _repr_png_ = png


def explained(panels: Sequence[Any]) -> Any:
    """The panels' figure, with one legend. In a user's figure that stays in its panel."""
    figure = panels[0].get_figure(root=True)
    entries: dict[str, Any] = {}
    for axes in panels:
        for handle, label in zip(*axes.get_legend_handles_labels(), strict=True):
            entries.setdefault(label, handle)
    if entries and not isinstance(figure, Picture):
        panels[0].legend(entries.values(), entries, frameon=False, fontsize="small")
    elif entries:
        columns = len(entries) if len(entries) < 5 else math.ceil(len(entries) / 2)
        place = {"loc": "outside lower center", "ncols": columns, "frameon": False}
        figure.legend(entries.values(), entries, **place)
    return figure


def blank(height: float) -> Picture:
    figure = Picture((6.2, 0.6 + height), layout="constrained")
    figure.get_layout_engine().set(wspace=0.06, h_pad=0.08)
    FigureCanvasAgg(figure)
    return figure


def styled(axes: Any, ticks: int = 6, heights_shown: bool = True) -> Any:
    axes.spines[["top", "right", *([] if heights_shown else ["left"])]].set_visible(False)
    axes.xaxis.set_major_locator(MaxNLocator(ticks, steps=[1, 2, 5, 10], min_n_ticks=3))
    axes.yaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10]))
    if not heights_shown:
        axes.set_yticks([])
    return axes


def panels(
    titles: Sequence[object], ax: Any, height: float = 2.1, heights_shown: bool = True
) -> list[Any]:
    """A panel for each title, two to a row; or the user's axes, where one is enough."""
    columns = min(len(titles), 2)
    if ax is None:
        rows = math.ceil(len(titles) / columns)
        figure = blank(rows * height * (1.15 if columns == 1 else 0.95))
        axes = [figure.add_subplot(rows, columns, k + 1) for k in range(len(titles))]
    elif len(titles) == 1:
        axes = [ax]
    else:
        raise InputError(
            f"ax= takes a plot of one panel, and this one has {len(titles)}. Name one parameter, or"
            " leave ax out."
        )
    for panel, title in zip(axes, distinct_labels(titles, 32 if columns > 1 else 64), strict=True):
        if title:
            panel.set_title(title, fontsize=11, y=1.0)
        styled(panel, 4 if columns > 1 else 6, heights_shown)
    return axes


def caption(panels: Sequence[Any], text: str) -> None:
    """A label under all the panels."""
    if len(panels) == 1:
        panels[0].set_xlabel(text)
    else:
        panels[0].figure.supxlabel(text, fontsize=10)


def thinned(count: int, most: int) -> np.ndarray:
    """Evenly spread places among so many."""
    return np.unique(np.linspace(0, count - 1, min(count, most)).astype(int))
