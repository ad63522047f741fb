"""Panels as Matplotlib figures, which leave its global state alone."""

import io
import math
import textwrap
from typing import Any

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from bayescoin.charts.chart import Panel
from bayescoin.display.marks import CHAINS, distinct_labels, draw, literal
from bayescoin.errors import InputError, hushed

STEPS, BELOW = [1, 2, 5, 10], "outside lower center"
HEIGHTS = {
    "line": 2.5,
    "residuals": 2.8,
    "density": 2.4,
    "shrinkage": 2.4,
    "trace": 1.7,
    "rank": 1.7,
}  # in inches
ROWS = {"forest": 1, "contrast": 3}  # plots of labelled rows, and the rows' worth of room to add
_TRACE = {"trace": {"linewidth": 0.4, "alpha": 0.8}, "divergence": False, "ticklabels": False}
BY_ARVIZ: dict = {"trace": ("draw", _TRACE, {}), "rank": ("fractional rank", {}, {"thin": True})}


class Picture(Figure):
    def png(self, dpi: int = 120) -> bytes:
        buffer = io.BytesIO()
        with hushed(pattern="Glyph|Matplotlib currently does not support"):
            self.savefig(buffer, format="png", dpi=dpi, pil_kwargs={"compress_level": 3})
        return buffer.getvalue()

    _repr_png_ = png


def figure(kind: str, panels: list[Panel], ax: Any = None) -> Any:
    if not isinstance(ax, Axes | None):
        raise InputError(f"ax takes one Matplotlib Axes, not {type(ax).__name__}.")
    if ax and len(panels) > 1:
        remedy = "Name one parameter, or leave ax out."
        raise InputError(f"ax= takes a plot of one panel, and this one has {len(panels)}. {remedy}")
    narrow, grid = len(panels) > 1 and kind != "forest", [ax] if ax else _grid(kind, panels)
    titles = distinct_labels([x.title for x in panels], 32 if narrow else 64)
    for axes, title in zip(grid, titles, strict=True):
        axes.set_title(title or axes.get_title(), fontsize=11, y=1.0)
        axes.spines[["top", "right"]].set_visible(False)
        axes.xaxis.set_major_locator(MaxNLocator(4 if narrow else 6, steps=STEPS, min_n_ticks=3))
        axes.yaxis.set_major_locator(MaxNLocator(5, steps=STEPS))
        if kind in ("overview", "approximation"):  # their heights mean nothing
            axes.spines["left"].set_visible(False)
            axes.set_yticks([])
    if kind in BY_ARVIZ:
        _by_arviz(kind, [x.series.pop("chains")[0] for x in panels], grid)
    named = [label for panel in panels for label in panel.axes.get("yticklabels", ())]
    rows = iter(distinct_labels(named, 34))
    for axes, panel in zip(grid, panels, strict=True):
        for name, arrays in panel.series.items():
            draw(axes, name, arrays)
        texts = {k: literal(x, 30) for k, x in panel.axes.items() if k.endswith("label")}
        ticks = [next(rows) for _ in panel.axes.get("yticklabels", ())]
        own = {k: x for k, x in panel.axes.items() if not isinstance(x, tuple) or "scale" not in k}
        for key in panel.axes.keys() - own.keys():
            _scale(axes, key, *panel.axes[key])
        axes.set(**own | texts | ({"yticklabels": ticks} if ticks else {}))
    if note := textwrap.fill(literal(panels[0].note, 200), 75):
        (grid[0].figure.suptitle if narrow else grid[0].set_title)(note, fontsize=9)
    return _with_legend(grid)


def _scale(axes: Any, key: str, name: str, knee: float) -> None:
    """A root scale shows small counts beside large ones; a symlog one, a long tail."""
    if name == "symlog":
        getattr(axes, f"set_{key}")(name, linthresh=10 ** math.ceil(math.log10(knee)))
        getattr(axes, f"{key[0]}axis").get_major_locator().set_params(numticks=7)
    else:
        getattr(axes, f"set_{key}")(
            "function",
            functions=(lambda x: np.sign(x) * np.sqrt(np.abs(x)), lambda x: x * np.abs(x)),
        )


def _grid(kind: str, panels: list[Panel]) -> list[Any]:
    """Two panels to a row; a forest's one above another, each as high as its rows need."""
    heights = [len(x.axes["yticks"]) + 0.2 for x in panels] if kind in ROWS else None
    columns = 1 if heights else min(len(panels), 2)
    rows, each = math.ceil(len(panels) / columns), HEIGHTS.get(kind, 2.1)
    height = rows * each * (1.15 if columns == 1 else 0.95)
    height = 0.3 * (sum(heights) + rows + ROWS[kind]) if heights else height
    picture = Picture((6.2, 0.6 + height), layout="constrained")
    picture.get_layout_engine().set(wspace=0.06, h_pad=0.08)
    FigureCanvasAgg(picture)
    cells, grid = picture.add_gridspec(rows, columns, height_ratios=heights), list[Any]()
    for k in range(len(panels)):
        shared = grid[0] if grid and kind == "line" else None  # so that the lines can be compared
        grid.append(picture.add_subplot(cells[k], sharex=shared, sharey=shared))
    return grid


def _with_legend(grid: list[Any]) -> Any:
    """The figure, with one legend. In a user's figure that stays in its panel."""
    whole, entries = grid[0].get_figure(root=True), dict[str, Any]()
    for axes in grid:
        for handle, label in zip(*axes.get_legend_handles_labels(), strict=True):
            entries.setdefault(label, handle)
    if entries and not isinstance(whole, Picture):
        grid[0].legend(entries.values(), entries, frameon=False, fontsize="small")
    elif entries:
        columns = len(entries) if len(entries) < 5 else math.ceil(len(entries) / 2)
        whole.legend(entries.values(), entries, loc=BELOW, ncols=columns, frameon=False)
    return whole


def _by_arviz(kind: str, chains: list[np.ndarray], grid: list[Any]) -> None:
    """ArviZ's own plot, on our axes. The labels are the user's text, so it sees only stand-ins."""
    import arviz_plots

    coords = dict(zip(("chain", "draw"), map(np.arange, chains[0].shape), strict=True))
    data = xr.Dataset({f"v{k}": (tuple(coords), x) for k, x in enumerate(chains)}, coords)
    boxed = xr.Dataset({f"v{k}": np.array(axes, dtype=object) for k, axes in enumerate(grid)})
    whole = xr.Dataset({"figure": np.array(grid[0].figure, dtype=object)})
    layout = xr.DataTree.from_dict({"/": whole, "plot": boxed})
    colours = {"aes": {"color": ["chain"]}, "color": np.resize(CHAINS, len(chains[0])).tolist()}
    collection = arviz_plots.PlotCollection(data, layout, backend="matplotlib", **colours)
    (caption, visuals, options), tree = BY_ARVIZ[kind], xr.DataTree.from_dict({"posterior": data})
    options = options | {"visuals": visuals | {"title": False, "xlabel": False}}
    plot = getattr(arviz_plots, f"plot_{kind}")
    with hushed(), np.errstate(all="ignore"):
        plot(tree, plot_collection=collection, backend="matplotlib", **options)
    (grid[0].figure.supxlabel if len(grid) > 1 else grid[0].set_xlabel)(caption, fontsize=10)
