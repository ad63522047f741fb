"""Pictures of the parameters."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from bayescoin.analysis.decisions import smoothed
from bayescoin.analysis.evidence import prior_alone
from bayescoin.analysis.result import Result
from bayescoin.analysis.sensitivity import path
from bayescoin.batch.repeats import ESTIMATORS, learning_curve
from bayescoin.charts.chart import Panel, thinned
from bayescoin.compile.target import Target
from bayescoin.errors import InputError
from bayescoin.optimise.density import Density
from bayescoin.optimise.newton import climb

AXIS_RANGE = 15  # rows share an axis while the largest is at most this many times the smallest
POINTS = ESTIMATORS[:2]
REACH = 1.0  # an axis goes at most so many widths of the 95% interval beyond it
MOST_EFFECTS = 6  # whose shrinkage is drawn
MOST_PROFILED = 200_000  # values that a hierarchy reads: past it, its profiles take minutes
FINE = 81  # points of a profile that need no spline between them


def _posterior(fit: Result, i: int, peak: bool) -> dict[str, tuple]:
    if fit.posterior is None or not fit.table["sd"].iloc[i] > 0:
        return {}
    if marginal := fit.marginal(i):
        y = marginal.pdf(x := np.linspace(marginal.ppf(1e-4), marginal.isf(1e-4), 400))
        if np.isinf(marginal.pdf(marginal.support())).any():  # a spike would flatten the rest
            y = np.minimum(y, y[2:-2].max())
    else:
        x, y = smoothed(fit.posterior.linear[:, i])
    return dict.fromkeys(("posterior", "outline"), (x, y / y.max() if peak else y))


@np.errstate(all="ignore")
def _prior(target: Target, j: int, grid: np.ndarray) -> np.ndarray:
    """The prior, profiled over the unbounded parameters: for normal ones, that is the marginal."""
    density = Density(prior_alone(target), likelihood=0.0)
    points = np.tile(density.inside(target.centre), (len(grid) + 1, 1))
    points[1:, j] = density.unconstrain(grid[:, None])[:, j]
    inside = np.isfinite(points[:, j])
    # The others follow along a line; two maximisations find it.
    ends = np.flatnonzero(inside)[[min(1, inside.sum() - 1), -1]]
    others = np.flatnonzero(density.free & ~density.log_scale & (np.arange(density.size) != j))
    if len(others) and not density.log_scale[j] and np.ptp(points[ends, j]):
        first, last = (climb(density, points[k], others, steps=6).u for k in ends)
        points = first + np.outer((points[:, j] - first[j]) / (last[j] - first[j]), last - first)
    values = np.where(inside, density.values(np.nan_to_num(points)), -np.inf)
    return np.exp(values[1:] - values.max())


def _likelihood(fit: Result, i: int, x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A profile is dear, and its log is nearly a parabola: a few points and a spline draw it."""
    from scipy.interpolate import CubicSpline

    y = np.exp(-np.maximum(fit.problem.profile(fit.maxima[0.0], i, x), 0))
    if len(x) == FINE or (kept := y > 1e-12).sum() < 4:
        return x, y
    fine = np.linspace(x[kept][0], x[kept][-1], 200)
    return fine, np.minimum(np.exp(CubicSpline(x[kept], np.log(y[kept]))(fine)), 1)


def _profile_points(fit: Result, j: int) -> int:
    """Each point is a maximisation: a slow one with latents, behind a transform, or on a ridge."""
    slow = [j < 0, bool(fit.problem.roles.latent), fit.mle.status not in ("ok", "boundary")]
    if sum(slow) > 1 or (slow[1] and fit.problem.target.cost > MOST_PROFILED):
        return 0
    count = len(fit.problem.own_labels)
    return FINE if count == 1 and j >= 0 else 13 if any(slow) or count >= 30 else 41


def _overview(fit: Result, i: int) -> Panel:
    row, problem, series = fit.table.iloc[i], fit.maxima.at_hand, dict[str, tuple]()
    ends = [row[k] + z * np.nan_to_num(row[f"{k}_se"]) for k in POINTS for z in (-3.2, 3.2)]
    if fit.posterior and np.isfinite(row["sd"]):
        reach = REACH * (row["upper"] - row["lower"])  # a ratio's tails would hide its middle
        tails = np.quantile(fit.posterior.linear[:, i], [0.002, 0.998])
        ends += list(tails.clip(row["lower"] - reach, row["upper"] + reach))
    finite = [end for end in ends if np.isfinite(end)] or [0.0]
    margin = 0.08 * np.ptp(finite) or 0.5 * abs(finite[0]) or 1.0
    low, high = min(finite) - margin, max(finite) + margin
    if problem and not problem.obstacle:
        if (j := problem.target.own_coordinate(i)) >= 0:
            lower, upper = problem.target.natural[:, j]
            whole = high - low > 0.4 * (upper - lower)
            low, high = (lower, upper) if whole else (max(low, lower), min(high, upper))
            if np.ptp(problem.target.support[:, j]):
                fine = np.linspace(low, high, 202)[1:-1]
                series["prior"] = fine, _prior(problem.target, j, fine)
        if points := _profile_points(fit, j):
            series["likelihood"] = _likelihood(fit, i, np.linspace(low, high, points))
    pins = {f"{k} pin": ([row[k]] * 2, [0, 1.2 - 0.07 * at]) for at, k in enumerate(ESTIMATORS)}
    series |= _posterior(fit, i, peak=True) | pins
    series = {k: (x, y) for k, (x, y) in series.items() if np.isfinite(np.add(x, y)).any()}
    return Panel(fit.labels[i], series, {"xlim": (low, high), "ylim": (0, 1.26)})


def overview(fit: Result, chosen: list[int]) -> list[Panel]:
    return [_overview(fit, i) for i in chosen]


def approximation(fit: Result, chosen: list[int]) -> list[Panel]:
    found, z = [], np.linspace(-4, 4, 200)
    bell = np.exp(-(z**2) / 2) / np.sqrt(2 * np.pi)
    for i in chosen:
        series, (mode, se) = _posterior(fit, i, peak=False), fit.table[["map", "map_se"]].iloc[i]
        if fit.draws and se > 0:
            series["normal at the MAP"] = mode + se * z, bell / se
        elif np.isfinite(mode):
            series["MAP (no curvature)"] = (mode,)
        found.append(Panel(fit.labels[i], series, {"ylim": (0, None)}))
    return found


def labelled_rows(labels: Sequence[str], margin: float) -> dict[str, Any]:
    """A labelled row for each, from the top down."""
    limits = len(labels) - 1 + margin, -margin
    return {"yticks": range(len(labels)), "yticklabels": labels, "ylim": limits}


def forest(fit: Result, chosen: list[int], together: bool = False) -> list[Panel]:
    """The estimates where they lie. A slope of 0.008 and an intercept of 150 get a panel each."""
    table = fit.table.iloc[chosen].replace([np.inf, -np.inf], np.nan)
    halves = {name: np.outer([0, -1.96, 1.96], table[f"{name}_se"].fillna(0)) for name in POINTS}
    ends = {name: table[name].to_numpy() + half for name, half in halves.items()}
    ends["mean"] = table[["mean", "lower", "upper"]].to_numpy().T
    sizes = np.abs(np.nan_to_num(np.vstack(list(ends.values())))).max(axis=0)
    groups, left, found = [], np.arange(len(sizes)), []
    while len(left):
        near = (sizes[left] * AXIS_RANGE >= sizes[left].max()) | (sizes[left] == 0) | together
        groups.append(left[near])
        left = left[~near]
    for rows in sorted(groups, key=min):
        series, places = dict[str, tuple](zero=(0,)), np.arange(len(rows))
        for shift, name in zip((-0.25, 0, 0.25), ESTIMATORS, strict=True):
            at, *limits = ends[name][:, rows]
            series[f"{name} range"] = places + shift, *limits
            series[f"{name} dot"] = at, places + shift
        ticks = labelled_rows(table.index[rows], margin=0.6)
        found.append(Panel("", series, ticks))
    found[-1].axes["xlabel"] = "estimate, with 95% intervals"
    return found


def _chains(fit: Result, chosen: list[int]) -> list[Panel]:
    chains = fit.draws.linear.reshape(fit.draws.values.shape)
    return [Panel(fit.labels[i], {"chains": (chains[..., i],)}, {}) for i in chosen]


def trace(fit: Result, chosen: list[int]) -> list[Panel]:
    diverged = {"divergences": (np.nonzero(fit.draws.stats["diverging"])[1],)}
    return [x._replace(series=x.series | diverged) for x in _chains(fit, chosen)]


def rank(fit: Result, chosen: list[int]) -> list[Panel]:
    return _chains(fit, [i for i in chosen if fit.table["sd"].iloc[i] > 0] or chosen)


def sensitivity(fit: Result, chosen: list[int]) -> list[Panel]:
    """The mode against the prior's power."""
    table = path(fit).iloc[:, chosen].replace([np.inf, -np.inf], np.nan)
    axes = {"xlabel": "power of the prior"}
    return [
        Panel(label, {"mode": (x.index, x), "mle dot": (0, x[0.0]), "map dot": (1, x[1.0])}, axes)
        for label, x in table.items()
    ]


def learning(fit: Result, chosen: list[int]) -> list[Panel]:
    table, found = learning_curve(fit.problem, None, fit.settings.seed), []
    for label in fit.labels[chosen]:
        rows = table.xs(label, level="parameter").replace([np.inf, -np.inf], np.nan)
        series = dict[str, tuple]({"95% interval": (rows.index, rows["lower"], rows["upper"])})
        series |= {f"{name} line": (rows.index, rows[name]) for name in reversed(ESTIMATORS)}
        scale = {"xscale": "log"} if rows.index[-1] > 30 else {}
        found.append(Panel(label, series, {"xlabel": "rows"} | scale))
    return found


def shrinkage(fit: Result, chosen: list[int]) -> list[Panel]:
    if (raw := fit.details.get("raw")) is None:
        raise InputError("The shrinkage plot is for the pooled models, and for group terms.")
    blocks = fit.problem.latent_blocks[:MOST_EFFECTS]
    return [_shrunk(fit, raw[x.labels].dropna().sort_values(), x.name) for x in blocks]


def _shrunk(fit: Result, raw: pd.Series, name: str) -> Panel:
    raw = raw.iloc[thinned(len(raw), 100)]
    levels = np.array([raw, *fit.table.loc[raw.index, ["mle", "mean"]].to_numpy().T])
    series = dict[str, tuple](links=(levels, [0, 1, 2]))
    series |= {x: (levels[k], [k] * len(raw)) for k, x in enumerate(["raw", "mle dot", "mean dot"])}
    axes = labelled_rows(["raw", "empirical Bayes", "full Bayes"], margin=0.3)
    return Panel("", series, axes | {"xlabel": f"{name} of each group"})
