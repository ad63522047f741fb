"""How each series of a picture is drawn, and how a user's text is shown in it."""

from collections.abc import Callable, Sequence
from functools import partial
from os.path import commonprefix
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from bayescoin.errors import inert

# Okabe and Ito's colours, each with a line and a marker of its own for print.
STYLES: dict[str, dict[str, Any]] = {
    "mle": {"color": "#E69F00", "linestyle": "--", "marker": "s", "label": "MLE"},
    "map": {"color": "#009E73", "linestyle": "-.", "marker": "D", "label": "MAP"},
    "mean": {"color": "#0072B2", "linestyle": "-", "marker": "o", "label": "posterior mean"},
}
ORANGE, GREEN, BLUE = (style["color"] for style in STYLES.values())
GREY = "#666666"
# Chains are not estimators, so they keep clear of the estimators' colours.
CHAINS = ["#332288", "#88CCEE", "#882255", "#999933", "#CC6677", "#44AA99", "#AA4499", "#777777"]


def _rug(axes: Axes, places: np.ndarray, label: str) -> None:
    axes.plot(places, 0 * places, "k|", transform=axes.get_xaxis_transform(), markersize=12)


# A series goes into the legend under its name, unless its mark says otherwise.
_band = partial(Axes.fill_between, color=BLUE, linewidth=0)
_MARKS: dict[str, Callable[..., Any]] = {
    "prior": partial(Axes.plot, color=GREY, linestyle=":", linewidth=1.8),
    "likelihood": partial(Axes.plot, color=ORANGE, linewidth=1.8),
    "posterior": partial(_band, alpha=0.25),
    "outline": partial(Axes.plot, color=BLUE, linewidth=1, label=""),
    "normal at the MAP": partial(Axes.plot, color=GREEN, linestyle="-."),
    "MAP (no curvature)": partial(Axes.axvline, color=GREEN, linestyle=":"),
    "zero": partial(Axes.axvline, color=GREY, linewidth=0.8, label=""),
    "level": partial(Axes.axhline, color=GREY, linewidth=0.8, label=""),
    "quartiles": partial(Axes.plot, color=BLUE, linewidth=1.2),
    "rows": partial(Axes.plot, color=GREY, marker=".", linestyle="", markersize=4, alpha=0.6),
    "95% if the model holds": partial(_band, alpha=0.25),
    "observed values": partial(
        Axes.plot, color="black", marker="x", linestyle="", label="observed"
    ),
    "mode": partial(Axes.plot, color=GREY),
    "95% interval": partial(_band, alpha=0.2),
    "95% of new rows": partial(_band, alpha=0.1),
    "95% for the line": partial(_band, alpha=0.3),
    "data": partial(Axes.plot, color=GREY, marker=".", linestyle="", markersize=4, alpha=0.6),
    "links": partial(Axes.plot, color="#bbbbbb", linewidth=0.7, label=""),
    "raw": partial(Axes.plot, color=GREY, marker="x", linestyle="", markersize=5, label=""),
    "observed": partial(Axes.bar, color="#cccccc"),
    "observed value": partial(Axes.axvline, color="black", label="observed"),
    "simulated": partial(Axes.bar, color=BLUE, alpha=0.4),
    "simulated, 95% range": partial(Axes.errorbar, fmt="o", color=BLUE, markersize=4),
    "histogram": partial(_band, step="mid", color="#dddddd"),
    "neighbours": partial(Axes.plot, color=GREY, linewidth=0.6),
    "kernel": partial(Axes.plot, color="black", linewidth=1.2),
    "posterior predictive": partial(Axes.plot, color=BLUE),
    "divergences": _rug,
}
for name, style in STYLES.items():
    _MARKS[f"{name} line"] = partial(Axes.plot, **style | {"marker": ""})
    _MARKS[f"{name} dot"] = partial(Axes.plot, **style | {"linestyle": ""}, markersize=5)
    _MARKS[f"{name} pin"] = partial(Axes.plot, **style, linewidth=1.2, markevery=[1], clip_on=False)
    _MARKS[f"{name} range"] = partial(Axes.hlines, color=style["color"], linewidth=1.3, label="")


def draw(axes: Axes, name: str, arrays: tuple) -> None:
    _MARKS[name](axes, *arrays, label=getattr(_MARKS[name], "keywords", {}).get("label", name))


def literal(text: object, most: int) -> str:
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
