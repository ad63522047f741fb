"""Pictures of the parameters."""

from typing import Any

import numpy as np
from matplotlib.figure import Figure

from bayescoin.analysis import curves
from bayescoin.analysis.decisions import smoothed
from bayescoin.errors import InputError
from bayescoin.output.canvas import (
    GREY,
    MLE,
    POSTERIOR,
    STYLES,
    blank,
    distinct_labels,
    dot,
    explained,
    line,
    panels,
    styled,
    thinned,
)
from bayescoin.output.view import View

AXIS_RANGE = 15  # rows share an axis while the largest is at most this many times the smallest


def _posterior(view: View, axes: Any, i: int, peak: bool) -> float:
    """Draw one marginal, and return its height."""
    if view.posterior is None or not np.ptp(draws := view.posterior.flat[:, i]):
        return 1.0
    if view.exact:
        marginal = view.exact.marginal(i)
        x = np.linspace(marginal.ppf(1e-4), marginal.isf(1e-4), 400)
        y = marginal.pdf(x)
        if np.isinf(marginal.pdf(marginal.support())).any():  # a spike would flatten the rest
            y = np.minimum(y, y[2:-2].max())
    else:
        x, y = smoothed(draws)
    y = y / y.max() if peak else y
    axes.fill_between(x, y, color=POSTERIOR, alpha=0.25, linewidth=0, label="posterior")
    axes.plot(x, y, color=POSTERIOR, linewidth=1)
    return float(y.max())


def _range(view: View, i: int) -> tuple[float, float]:
    row = view.table.iloc[i]
    ends = [
        row[name] + side * 3.2 * np.nan_to_num(row[f"{name}_se"])
        for name in ("mle", "map")
        for side in (-1, 1)
    ]
    if view.posterior:
        ends += list(np.quantile(view.posterior.flat[:, i], [0.002, 0.998]))
    finite = [end for end in ends if np.isfinite(end)] or [0.0]
    margin = 0.08 * np.ptp(finite) or 0.5 * abs(finite[0]) or 1.0
    low, high = min(finite) - margin, max(finite) + margin
    if (
        view.problem
        and not view.problem.obstacle
        and (j := view.problem.target.own_coordinate(i)) >= 0
    ):
        lower, upper = view.problem.target.natural[:, j]
        whole = high - low > 0.4 * (upper - lower)
        low, high = (lower, upper) if whole else (max(low, lower), min(high, upper))
    return low, high


def overview(view: View, chosen: list[int], ax: Any) -> Figure:
    all_axes = panels(view.table.index[chosen], ax, heights_shown=False)
    for axes, i in zip(all_axes, chosen, strict=True):
        low, high = _range(view, i)
        if view.problem and not view.problem.obstacle:
            fine = np.linspace(low, high, 202)[1:-1]
            quick = view.problem.target.own_coordinate(i) >= 0 and len(view.table) < 30
            points = 81 if len(view.table) == 1 else 41 if quick else 15
            rough = np.linspace(low, high, points)
            for x, y, style in (
                (
                    fine,
                    curves.prior(view.problem.target, i, fine),
                    {"color": GREY, "linestyle": ":", "label": "prior"},
                ),
                (
                    *_smooth(rough, curves.likelihood(view.verdict(0.0), i, rough)),
                    {"color": MLE, "label": "likelihood"},
                ),
            ):
                if np.isfinite(y).any():
                    axes.plot(x, y, linewidth=1.8, **style)
        _posterior(view, axes, i, peak=True)
        for height, name in zip((1.2, 1.13, 1.06), STYLES, strict=True):
            if np.isfinite(value := view.table[name].iloc[i]):
                axes.plot(
                    [value] * 2,
                    [0, height],
                    linewidth=1.2,
                    markevery=[1],
                    clip_on=False,
                    **STYLES[name],
                )
        axes.set(xlim=(low, high), ylim=(0, 1.26))
    return explained(all_axes)


def _smooth(x: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A profile is dear, and its log is nearly a parabola: a few points and a spline draw it."""
    from scipy.interpolate import CubicSpline

    if len(x) > 50 or (kept := y > 1e-12).sum() < 4:
        return x, y
    fine = np.linspace(x[kept][0], x[kept][-1], 200)
    return fine, np.minimum(np.exp(CubicSpline(x[kept], np.log(y[kept]))(fine)), 1)


def approximation(view: View, chosen: list[int], ax: Any) -> Figure:
    view.need_draws()
    all_axes = panels(view.table.index[chosen], ax, heights_shown=False)
    for axes, i in zip(all_axes, chosen, strict=True):
        _posterior(view, axes, i, peak=False)
        mode, se = view.table[["map", "map_se"]].iloc[i]
        if se > 0:
            z = np.linspace(-4, 4, 200)
            axes.plot(
                mode + se * z,
                np.exp(-(z**2) / 2) / se / np.sqrt(2 * np.pi),
                **line("map") | {"label": "normal at the MAP"},
            )
        elif np.isfinite(mode):
            axes.axvline(mode, **line("map") | {"label": "MAP (no curvature)", "linestyle": ":"})
        axes.set_ylim(bottom=0)
    return explained(all_axes)


def _ends(table: Any) -> dict[str, np.ndarray]:
    """Each estimator's value and its 95% limits, for each row."""
    ends = {}
    for name in ("mle", "map"):
        half = 1.96 * table[f"{name}_se"]
        ends[name] = np.array([table[name], table[name] - half, table[name] + half])
    ends["mean"] = table[["mean", "lower", "upper"]].to_numpy().T
    return {name: np.where(np.isfinite(x), x, np.nan) for name, x in ends.items()}


def _by_size(sizes: np.ndarray) -> list[np.ndarray]:
    """Rows that can share an axis, in the order of their first members."""
    groups, left = [], np.arange(len(sizes))
    while len(left):
        near = (sizes[left] * AXIS_RANGE >= sizes[left].max()) | (sizes[left] == 0)
        groups.append(left[near])
        left = left[~near]
    return sorted(groups, key=min)


def forest(view: View, chosen: list[int], ax: Any) -> Figure:
    """The estimates where they lie. A slope of 0.008 and an intercept of 150 get an axis each."""
    ends, labels = _ends(view.table.iloc[chosen]), distinct_labels(view.table.index[chosen], 34)
    sizes = np.abs(np.nan_to_num(np.vstack(list(ends.values())))).max(axis=0)
    if ax is None:
        groups = _by_size(sizes)
        figure = blank(0.3 + 0.3 * len(chosen) + 0.4 * len(groups))
        heights = [len(rows) + 0.2 for rows in groups]
        all_axes = list(figure.subplots(len(groups), height_ratios=heights, squeeze=False).flat)
    else:
        groups, all_axes = [np.arange(len(chosen))], [ax]
    for axes, rows in zip(all_axes, groups, strict=True):
        places = np.arange(len(rows))
        styled(axes).axvline(0, color=GREY, linewidth=0.8)
        for shift, name in zip((-0.25, 0, 0.25), STYLES, strict=True):
            at, low, high = ends[name][:, rows]
            axes.hlines(places + shift, low, high, color=STYLES[name]["color"], linewidth=1.3)
            axes.plot(at, places + shift, markersize=4.5, **dot(name))
        axes.set_yticks(places, [labels[k] for k in rows])
        axes.set_ylim(len(rows) - 0.4, -0.6)
    all_axes[-1].set_xlabel("estimate, with 95% intervals")
    return explained(all_axes)


def paths(table: Any, view: View, chosen: list[int], ax: Any) -> Figure:
    """The mode against the prior's power."""
    all_axes = panels(view.table.index[chosen], ax)
    for axes, i in zip(all_axes, chosen, strict=True):
        values = table.iloc[:, i].replace([np.inf, -np.inf], np.nan)
        axes.plot(values.index, values, color=GREY, label="mode")
        for power, name in ((0.0, "mle"), (1.0, "map")):
            axes.plot(power, values[power], **dot(name))
        axes.set_xlabel("power of the prior")
    return explained(all_axes)


def learning(table: Any, view: View, chosen: list[int], ax: Any) -> Figure:
    all_axes = panels(labels := view.table.index[chosen], ax)
    for axes, label in zip(all_axes, labels, strict=True):
        rows = table.xs(label, level="parameter").replace([np.inf, -np.inf], np.nan)
        axes.fill_between(
            rows.index,
            rows["lower"],
            rows["upper"],
            color=POSTERIOR,
            alpha=0.2,
            linewidth=0,
            label="95% interval",
        )
        for name in reversed(STYLES):
            axes.plot(rows.index, rows[name], **line(name))
        axes.set_xlabel("rows")
        if rows.index[-1] > 30:
            axes.set_xscale("log")
    return explained(all_axes)


def shrinkage(view: View, chosen: list[int], ax: Any) -> Figure:
    raw = view.need_model().details(view.map.values.to_numpy()).get("raw")
    if raw is None:
        raise InputError(
            "The shrinkage plot is for PooledCoins and PooledMeans, which have groups."
        )
    raw = raw.dropna().sort_values()
    raw = raw.iloc[thinned(len(raw), 100)]
    levels = np.array([raw, view.table.loc[raw.index, "mle"], view.table.loc[raw.index, "mean"]])
    (axes,) = all_axes = panels([""], ax, 2.4)
    axes.plot(levels, [0, 1, 2], color="#bbbbbb", linewidth=0.7)
    for height, (values, style) in enumerate(
        zip(
            levels,
            ({"color": GREY, "marker": "x", "linestyle": ""}, dot("mle"), dot("mean")),
            strict=True,
        )
    ):
        axes.plot(values, np.full(len(values), height), markersize=5, **style)
    axes.set_yticks([0, 1, 2], ["raw", "empirical Bayes\n(MLE)", "full Bayes\n(posterior mean)"])
    axes.set(ylim=(2.3, -0.3), xlabel="theta of each group")
    return explained(all_axes)
