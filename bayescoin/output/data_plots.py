"""Pictures of the model against the data."""

import textwrap
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from bayescoin.analysis import prediction
from bayescoin.analysis.nonparametric import density as estimated
from bayescoin.engine import forward, graphs
from bayescoin.errors import InputError
from bayescoin.output.canvas import (
    GREY,
    POSTERIOR,
    STYLES,
    explained,
    line,
    literal,
    panels,
    thinned,
)
from bayescoin.output.view import View

MOST_POINTS, REPLICATES = 2000, 400


def _some_draws(view: View, count: int) -> np.ndarray:
    draws = view.need_draws().flat
    return draws[thinned(len(draws), count)]


def fitted_line(view: View, chosen: list[int], ax: Any) -> Figure:
    problem, draws = view.need_model(), _some_draws(view, 2000)
    cuts = problem.lines()
    if not cuts:
        raise InputError(
            "The fitted line is for a regression with a numeric predictor. Try kind='forest'."
        )
    all_axes = panels([cut.title for cut in cuts], ax, 2.5)
    points = [view.verdict(0.0), view.verdict(1.0)]
    for axes, cut in zip(all_axes, cuts, strict=True):
        x, some = cut.grid[cut.x.name].to_numpy(), thinned(len(cut.x), MOST_POINTS)
        band = prediction.predict(problem, cut.grid, points, draws, 0.95, view.settings.seed)
        if cut.scatter:
            axes.fill_between(
                x,
                band["pred_lower"],
                band["pred_upper"],
                color=POSTERIOR,
                alpha=0.1,
                linewidth=0,
                label="95% of new rows",
            )
        axes.fill_between(
            x,
            band["lower"],
            band["upper"],
            color=POSTERIOR,
            alpha=0.3,
            linewidth=0,
            label="95% for the line",
        )
        axes.plot(
            cut.x.iloc[some],
            cut.y.iloc[some],
            ".",
            color=GREY,
            markersize=4,
            alpha=0.6,
            label="data",
        )
        for name in reversed(STYLES):
            axes.plot(x, band[name], **line(name))
        axes.set(xlabel=literal(cut.x.name), ylabel=literal(cut.y.name, 26))
    for axes in all_axes[1:]:  # so that the panels' slopes and heights can be compared
        axes.sharex(all_axes[0])
        axes.sharey(all_axes[0])
    all_axes[0].autoscale()
    if held := cuts[0].held:
        note = textwrap.fill(literal(f"Held at {held}", 200), 75)
        (all_axes[0].figure.suptitle if len(cuts) > 1 else all_axes[0].set_title)(note, fontsize=9)
    return explained(all_axes)


def predictive(view: View, chosen: list[int], ax: Any) -> Figure:
    """The data's histogram, and the range of the same histogram in data that the fit simulates."""
    problem = view.need_model()
    model = problem.sample(MOST_POINTS)
    observed = model.observed_RVs[:4]
    if not observed:
        raise InputError("The model has no observed variable to simulate.")
    seen = graphs.evaluate([model.rvs_to_values[rv] for rv in observed])
    count = int(np.clip(4_000_000 // sum(x.size for x in seen), 20, REPLICATES))
    replicas = forward.simulated(
        model, problem.variables(_some_draws(view, count)), view.settings.seed
    )
    all_axes = panels([rv.name if len(observed) > 1 else "" for rv in observed], ax)
    for axes, rv, y in zip(all_axes, observed, seen, strict=True):
        fake, whole = replicas[rv.name].reshape(-1, y.size), y.dtype.kind != "f"
        pooled = fake[np.isfinite(fake)]
        low, high = np.quantile(pooled, [0.005, 0.995], method="nearest")
        low, high = min(low, y.min()), max(high, y.max())
        bins = int(np.clip(2 * np.sqrt(y.size), 8, 30)) if y.size > 1 else 30
        step = (
            np.ceil((high - low + 1) / max(bins, 20))
            if whole
            else (high - low or abs(low) or 1) / bins
        )
        edges = (
            np.arange(low - 0.5, high + step, step)
            if whole
            else np.linspace(low, low + bins * step, bins + 1)
        )
        middles = (edges[1:] + edges[:-1]) / 2
        if y.size == 1:
            axes.bar(
                middles,
                np.histogram(pooled, edges)[0] / len(pooled),
                0.9 * step,
                color=POSTERIOR,
                alpha=0.4,
                label="simulated",
            )
            axes.axvline(y.item(), color="black", label="observed")
            axes.set(xlabel="response", ylabel="share of simulations")
            continue
        if tallies := whole and y.shape[0] == 1:  # one row of counts, as a die's
            middles, heights, others, step = np.arange(float(y.size)), y.ravel(), fake, 1
        else:
            heights, others = (
                np.histogram(y, edges)[0],
                np.array([np.histogram(x, edges)[0] for x in fake]),
            )
        below, middle, above = np.quantile(others, [0.025, 0.5, 0.975], axis=0)
        axes.bar(middles, heights, 0.9 * step, color="#cccccc", label="observed")
        axes.errorbar(
            middles,
            middle,
            [middle - below, above - middle],
            fmt="o",
            color=POSTERIOR,
            markersize=4,
            label="simulated, 95% range",
        )
        axes.set(xlabel="outcome, in order" if tallies else "response", ylabel="count")
        if whole and len(middles) <= 10 and step == 1:
            axes.set_xticks(middles)
    return explained(all_axes)


def density(view: View, chosen: list[int], ax: Any) -> Figure:
    """The fitted density under estimates that assume no family."""
    problem = view.need_model()
    values = problem.univariate()
    if values is None:
        raise InputError(
            "The density plot is for one column of continuous values with no predictors. Try"
            " kind='ppc'."
        )
    (axes,) = all_axes = panels([""], ax, 2.4)
    bars, kernel, near = (
        estimated(values, method) for method in ("histogram", "kernel", "neighbours")
    )
    x = np.linspace(values.min(), values.max(), 400)
    axes.fill_between(bars.x, bars.y, step="mid", color="#dddddd", linewidth=0, label="histogram")
    axes.plot(x, near(x), color=GREY, linewidth=0.6, label="neighbours")
    axes.plot(kernel.x, kernel.y, color="black", linewidth=1.2, label="kernel")
    model = problem.on({"y": x})
    sets = {name: view.table[name].to_numpy()[None] for name in ("mle", "map")}
    for name, draws in (
        sets | ({"mean": _some_draws(view, 200)} if view.posterior else {})
    ).items():
        heights = np.exp(forward.log_likelihood(model, problem.variables(draws))["y"]).mean(axis=0)
        axes.plot(
            x, heights, **line(name) | ({"label": "posterior predictive"} if name == "mean" else {})
        )
    axes.set(ylim=(0, 1.35 * max(bars.y.max(), kernel.y.max())), xlabel="value", ylabel="density")
    return explained(all_axes)
