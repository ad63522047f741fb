"""ArviZ's trace and rank plots, drawn on figures of our own."""

from typing import Any

import numpy as np
import xarray as xr
from matplotlib.figure import Figure

from bayescoin.errors import hushed
from bayescoin.output.canvas import caption, panels
from bayescoin.output.view import View

# Chains are not estimators, so they keep clear of the estimators' colours.
CHAINS = ["#332288", "#88CCEE", "#882255", "#999933", "#CC6677", "#44AA99", "#AA4499", "#777777"]


def drawn_by_arviz(name: str, view: View, chosen: list[int], ax: Any, **options: Any) -> list[Any]:
    import arviz_plots

    values = view.need_draws().values
    axes = panels(view.table.index[chosen], ax, 1.7)
    # The labels are the user's text, so ArviZ sees only stand-ins.
    names = [f"v{i}" for i in chosen]
    coords = {"chain": np.arange(len(values)), "draw": np.arange(values.shape[1])}
    data = xr.Dataset(
        {key: (("chain", "draw"), values[..., i]) for key, i in zip(names, chosen, strict=True)},
        coords,
    )
    boxed = {key: np.array(x, dtype=object) for key, x in zip(names, axes, strict=True)}
    whole = xr.Dataset({"figure": np.array(axes[0].figure, dtype=object)})
    layout = xr.DataTree.from_dict({"/": whole, "plot": xr.Dataset(boxed)})
    colours = np.resize(CHAINS, len(values)).tolist()
    collection = arviz_plots.PlotCollection(
        data, layout, aes={"color": ["chain"]}, color=colours, backend="matplotlib"
    )
    with hushed(), np.errstate(all="ignore"):
        getattr(arviz_plots, name)(
            xr.DataTree.from_dict({"posterior": data}),
            plot_collection=collection,
            backend="matplotlib",
            **options,
        )
    return axes


def trace(view: View, chosen: list[int], ax: Any) -> Figure:
    visuals = {
        "title": False,
        "trace": {"linewidth": 0.4, "alpha": 0.8},
        "divergence": False,
        "xlabel": False,
        "ticklabels": False,
    }
    all_axes = drawn_by_arviz("plot_trace", view, chosen, ax, visuals=visuals)
    diverged = np.nonzero(view.need_draws().stats["diverging"])[1]
    for axes in all_axes:
        axes.plot(
            diverged,
            np.zeros(len(diverged)),
            "k|",
            transform=axes.get_xaxis_transform(),
            markersize=12,
        )
    caption(all_axes, "draw")
    return all_axes[0].get_figure(root=True)


def rank(view: View, chosen: list[int], ax: Any) -> Figure:
    moving = [i for i in chosen if view.table["sd"].iloc[i] > 0] or chosen
    all_axes = drawn_by_arviz(
        "plot_rank", view, moving, ax, thin=True, visuals={"title": False, "xlabel": False}
    )
    caption(all_axes, "fractional rank")
    return all_axes[0].get_figure(root=True)
