"""Pictures that check the model: its residuals, and data that it simulates beside the real ones."""

from typing import Any

import numpy as np
from scipy.special import betaincinv, ndtri

from bayescoin.analysis.result import Result
from bayescoin.analysis.trees import from_the_prior
from bayescoin.charts.chart import Panel, thinned
from bayescoin.charts.data import MOST_POINTS, some_draws
from bayescoin.compile import forward, graphs
from bayescoin.errors import InputError
from bayescoin.problem.from_table import FromTable
from bayescoin.problem.hooks import Arrays

REPLICATES, MOST_SIMULATED, MOST_VARIABLES, MOST_RESIDUALS = 400, 4_000_000, 4, 20_000
FEW_ROWS = 25  # a histogram of fewer is mostly gaps, so each row is shown by itself
MOST_BARS = 30
LONG_TAIL = 20  # the range over that of the middle half, past which the axis is logarithmic
RANGE = [0.025, 0.5, 0.975]


def residuals(fit: Result, chosen: list[int]) -> list[Panel]:
    """Against the normal's quantiles, and against the fitted mean."""
    found, observed = [], fit.observations(MOST_RESIDUALS)[: MOST_VARIABLES // 2]
    for seen in observed:
        z, title = seen.residuals, seen.name * (len(observed) > 1)
        ranks = np.union1d(thinned(len(z), MOST_POINTS), np.r_[:20, -20:0] % len(z))
        low, x, high = ndtri(betaincinv(ranks + 1, len(z) - ranks, np.c_[RANGE]))
        series = {"95% if the model holds": (x, low, high), "rows": (x, np.sort(z)[ranks])}
        found.append(Panel(title, series, {"xlabel": "normal quantile", "ylabel": "residual"}))
        x, name = (
            (seen.mean, "fitted mean")
            if np.ptp(seen.mean) > 0
            else (np.arange(len(z)), "row, in order")
        )
        shown = np.argsort(z)[ranks]
        parts = np.array_split(np.argsort(x, kind="stable"), int(np.clip(len(z) // 15, 1, 10)))
        series = {"level": (0,), "rows": (x[shown], z[shown])}
        middles = [np.median(x[at]) for at in parts]
        series["quartiles"] = middles, [np.quantile(z[at], [0.25, 0.5, 0.75]) for at in parts]
        found.append(Panel(title, series, {"xlabel": name}))
    return found


def predictive(fit: Result, chosen: list[int]) -> list[Panel]:
    return _beside_the_data(fit, fit.problem.variables(some_draws(fit, REPLICATES)), prior=False)


def prior(fit: Result, chosen: list[int]) -> list[Panel]:
    model = fit.problem.thinned(None)
    return _beside_the_data(fit, from_the_prior(fit.problem, model, fit.settings.seed), prior=True)


def _beside_the_data(fit: Result, draws: Arrays, prior: bool) -> list[Panel]:
    problem, sides = fit.problem, None
    if isinstance(problem, FromTable):
        arrays = problem.arrays_at(problem.some(MOST_POINTS))
        sides, model = arrays.pop("censored", None), problem.on(arrays)
    else:
        model = problem.pymc()
    if not (observed := model.observed_RVs[:MOST_VARIABLES]):
        raise InputError("The model has no observed variable to simulate.")
    seen = graphs.evaluate([model.rvs_to_values[rv] for rv in observed])
    count = np.clip(MOST_SIMULATED // sum(x.size for x in seen), 20, REPLICATES)
    some = {name: x[thinned(len(x), count)] for name, x in draws.items()}
    fakes, found = forward.simulated(model, some, fit.settings.seed), []
    for rv, y in zip(observed, seen, strict=True):
        own, note = fakes[rv.name].reshape(-1, y.size), ""
        if sides is not None and not prior:
            y, note = _filled(y, sides, own), "Censored values are filled in from the fit"
        found.append(_panel(y, own)._replace(title=rv.name * (len(seen) > 1), note=note))
    return found


def _filled(y: np.ndarray, sides: np.ndarray, fakes: np.ndarray) -> np.ndarray:
    """Each censored value replaced by its row's first simulated one that lies beyond it."""
    beyond = sides * (fakes - y) >= 0
    first = fakes[beyond.argmax(axis=0), np.arange(len(y))]
    return np.where((sides != 0) & beyond.any(axis=0), first, y)


def _ranges(places: np.ndarray, simulated: Any) -> tuple:
    below, middle, above = np.nanquantile(simulated, RANGE, axis=0, method="nearest")
    return places, middle, [middle - below, above - middle]


def _panel(y: np.ndarray, fakes: np.ndarray) -> Panel:
    whole, pooled = y.dtype.kind != "f", fakes[np.isfinite(fakes)]
    if not pooled.size:
        raise InputError("The simulated values are past the range of floating point.")
    low, first, third, high = np.quantile(pooled, [0.005, 0.25, 0.75, 0.995], method="nearest")
    low, high = min(low, y.min()), max(high, y.max())
    middle = min(third - first, np.ptp(np.quantile(y * 1.0, [0.25, 0.75])) or np.inf)
    long = high - low > max(LONG_TAIL * middle, whole * MOST_BARS)
    # On this axis values are evenly spaced near zero, and by their logs further out.
    knee = 1.0 if whole else np.quantile(np.abs(y[y != 0]), 0.1) if y.any() else 1.0
    scale: dict[str, Any] = {"scale": ("symlog", knee)} if long else {}
    if whole and y.ndim == 2 and len(y) == 1:  # one row of counts, as a die's
        places = np.arange(y.size)
        series = {"observed": (places, y[0], 0.9), "simulated, 95% range": _ranges(places, fakes)}
        return Panel("", series, {"xlabel": "outcome, in order", "ylabel": "count"})
    if 1 < y.size < FEW_ROWS and not (whole and high - low < y.size):
        places = 1 + np.arange(y.size)
        series = {"simulated, 95% range": _ranges(places, np.sort(fakes, axis=1))}
        series["observed values"] = places, np.sort(y, axis=None)
        axes = {"xlabel": "rows, from least to greatest", "ylabel": "response"}
        return Panel("", series, axes | {f"y{k}": x for k, x in scale.items()})
    bars = MOST_BARS if whole or y.size == 1 else int(np.clip(2 * np.sqrt(y.size), 8, MOST_BARS))
    edges = np.linspace(low, high + (low == high), bars + 1)
    if long:
        edges = knee * np.sinh(
            np.linspace(np.arcsinh(low / knee), np.arcsinh(high / knee), bars + 1)
        )
        edges = np.unique(np.r_[low, edges.round(), high + 1]) - 0.5 if whole else edges
    elif whole:
        edges = np.arange(low - 0.5, high + (step := np.ceil((high - low + 1) / bars)), step)
    middles, widths = (edges[1:] + edges[:-1]) / 2, 0.9 * np.diff(edges)
    axes = {"xlabel": "response"} | {f"x{k}": x for k, x in scale.items()}
    if y.size == 1:
        series = {"simulated": (middles, np.histogram(pooled, edges)[0] / len(pooled), widths)}
        return Panel(
            "", series | {"observed value": (y.item(),)}, axes | {"ylabel": "share of simulations"}
        )
    heights, *others = (np.histogram(x.clip(edges[0], edges[-1]), edges)[0] for x in (y, *fakes))
    series = {
        "observed": (middles, heights, widths),
        "simulated, 95% range": _ranges(middles, others),
    }
    ticks = {"xticks": middles} if whole and len(middles) <= 10 and not long else {}
    return Panel("", series, axes | ticks | {"ylabel": "count", "yscale": ("root", None)})
