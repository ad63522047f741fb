"""Predictions for new rows, a bounded number of rows and of draws at a time."""

import itertools
import threading
from collections.abc import Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from pytensor.tensor.random.basic import VonMisesRV
from threadpoolctl import threadpool_limits

from bayescoin.analysis.result import Result
from bayescoin.compile import cache, densities, forward, simulating
from bayescoin.data.angles import unwrapped
from bayescoin.problem.hooks import Arrays

COLUMNS = ["mle", "map", "mean", "lower", "upper", "pred_sd", "pred_lower", "pred_upper"]
CELLS = 6_000_000  # values that each thread keeps for each limit
MANY_ROWS, FEWEST_DRAWS = 20_000, 1000  # past so many distinct rows, the draws are thinned to this
# There, a limit is read from the extremes of small groups of draws, which is far less to sort. A
# group may reach past the limit with this chance, at which the Monte Carlo error grows by 5%.
REACHING, FEWEST_GROUPS = 0.2, 100
AT_ONCE = 50_000  # values, which stay in the processor's cache
_TURN = threading.Lock()


class Summary(NamedTuple):
    mean: np.ndarray
    sd: np.ndarray
    limits: np.ndarray


class Plan(NamedTuple):
    points: Arrays  # two witnesses of the MLE, and two of the MAP
    draws: Arrays
    prob: float
    group: int  # of draws; 1 unless there are many rows


def predict(fit: Result, new: Any, prob: float, draws: np.ndarray) -> pd.DataFrame:
    problem, seed, group = fit.problem, fit.settings.seed, 1
    index, place, models = problem.at(new, problem.variables(draws[:: len(draws) // 2]))
    if many := place.max(initial=0) > MANY_ROWS:
        draws = draws[:: max(1, len(draws) // FEWEST_DRAWS)]
        group = max(1, min(round(REACHING / ((1 - prob) / 2)), len(draws) // FEWEST_GROUPS))
        # Neighbouring draws are correlated, and those of a group must not be.
        draws = np.random.default_rng(seed).permutation(draws)[len(draws) % group :]
    named = problem.variables(draws)
    witnesses = np.vstack([problem.witnesses(fit.maxima[x]) for x in (0.0, 1.0)])
    # A draw stands in for an estimate that failed, whose NaN could not serve as an index.
    failed = np.isnan(witnesses).all(axis=1)
    points = problem.variables(np.where(failed[:, None], draws[0, : witnesses.shape[1]], witnesses))
    if new is not None:
        named = problem.with_new_group(named, [seed, 0, 1])
        points = problem.with_new_group(points, None)
    summarise = delayed(partial(_summarise, Plan(points, named, prob, group)))
    work = (summarise(*x, [seed, k]) for k, x in enumerate(models(CELLS * group // len(draws))))
    parts = _on_all_cores(work) if many else Parallel(1)(work)
    incomplete = np.full((1, len(COLUMNS)), np.nan)
    table = np.vstack([*parts, incomplete])[place]
    table[:, np.flatnonzero(failed[::2])] = np.nan
    return pd.DataFrame(table, index, COLUMNS, copy=False)


def _on_all_cores(work: Iterator) -> list[np.ndarray]:
    """BLAS's own threads would fight ours. Its setting is the process's, so callers take turns."""
    with _TURN, threadpool_limits(1):
        return Parallel(-1, require="sharedmem", pre_dispatch="n_jobs")(work)


@np.errstate(all="ignore")
def _summarise(plan: Plan, model: Any, rows: slice, seed: Any) -> np.ndarray:
    (rv,), count = model.observed_RVs, len(next(iter(plan.draws.values())))

    def summary(function: forward.Batched, draws: Arrays, whole: bool = False) -> Summary:
        batches = _batches(function, draws, rows, plan.group)
        if isinstance(rv.owner.op, VonMisesRV):
            batches = _about_their_mean(batches)
        return _summary(batches, plan, whole)

    way = simulating.recycled if plan.group > 1 else simulating.drawn
    simulate = forward.simulator(model, plan.draws, seed, way)
    fresh = summary(simulate, plan.draws, "int" in rv.dtype)
    try:
        expect = forward.expectation(model, plan.draws)
    except densities.NO_MEAN:  # so it is simulated at each estimate too
        centres = np.full((len(fresh.mean), 2), np.nan)
        for k in range(2):
            pairs = {name: x[2 * k : 2 * k + 2] for name, x in plan.points.items()}
            if all(np.array_equal(*x) for x in pairs.values()):
                copies = {name: x[:1].repeat(count, 0) for name, x in pairs.items()}
                centres[:, k] = summary(simulate, copies).mean
        mean = fresh._replace(limits=np.full_like(centres, np.nan))
    else:
        (witnessed,) = expect(plan.points)
        centres = _agreed(witnessed.reshape(len(witnessed), -1)[:, rows].T)
        mean = summary(expect, plan.draws)
    return np.column_stack([centres, mean.mean, mean.limits, fresh.sd, fresh.limits])


def _agreed(pairs: np.ndarray) -> np.ndarray:
    """What each estimate's two witnesses agree on, or NaN."""
    one, other = pairs[:, ::2], pairs[:, 1::2]
    # A response that an estimate sends to zero shrinks from one witness to the next.
    one = np.where(np.abs(one) < np.minimum(0.1 * np.abs(other), 1e-9), 0.0, one)
    return np.where(np.isclose(one, other, rtol=1e-5, atol=1e-6 * (one == 0)), one, np.nan)


def _batches(
    function: forward.Batched, draws: Arrays, rows: slice, group: int
) -> Iterator[np.ndarray]:
    """Its values for a few whole groups of draws at a time: draw, row."""
    at, step, count = 0, group, len(next(iter(draws.values())))
    while at < count:
        (values,) = function({name: x[at : at + step] for name, x in draws.items()})
        at, step = at + step, group * max(1, AT_ONCE // (group * values[0].size))
        yield np.require(values.reshape(len(values), -1)[:, rows], float, ["C", "W"])


def _about_their_mean(batches: Iterator[np.ndarray]) -> Iterator[np.ndarray]:
    yield unwrapped(np.vstack(list(batches)), axis=0)


def _summary(batches: Iterator[np.ndarray], plan: Plan, whole: bool) -> Summary:
    """Of each row. Counts keep `whole` limits."""
    count, done, first = len(next(iter(plan.draws.values()))), 0, next(batches)
    origin = np.where(np.isfinite(first[0]), first[0], 0.0)  # sums about it keep their digits
    total, squares = sums = np.zeros((2, len(origin)))
    lows, highs = np.empty((2, count // plan.group, len(origin)))
    for values in itertools.chain([first], batches):
        groups = values.reshape(-1, plan.group, len(origin))
        _fold(groups, origin, sums, lows[done:], highs[done:])
        done += len(groups)
    # The highest of a group stays below the upper limit only if all its draws do.
    level = ((1 + plan.prob) / 2) ** plan.group
    limits = np.column_stack([_quantile(lows, 1 - level, whole), _quantile(highs, level, whole)])
    limits[np.isnan(total)] = np.nan
    variance = np.maximum(squares - total**2 / count, 0) / (count - 1)
    return Summary(origin + total / count, np.sqrt(variance), limits)


@cache.routine
def _fold(
    groups: np.ndarray, origin: np.ndarray, sums: np.ndarray, lows: np.ndarray, highs: np.ndarray
) -> None:
    """Add to each row's two sums, and keep its extremes in each group. NumPy takes five passes."""
    total, squares = sums[0], sums[1]
    for k in range(len(groups)):
        low, high = lows[k], highs[k]
        for i in range(len(origin)):
            low[i], high[i] = np.inf, -np.inf
        for j in range(groups.shape[1]):
            values = groups[k, j]
            for i in range(len(origin)):
                x, move = values[i], values[i] - origin[i]
                total[i], squares[i] = total[i] + move, squares[i] + move * move
                low[i], high[i] = min(low[i], x), max(high[i], x)


def _quantile(values: np.ndarray, level: float, whole: bool) -> np.ndarray:
    """Of each column. `np.quantile` takes several times as long."""
    k, share = divmod(level * (len(values) - 1), 1)
    ends = np.empty((values.shape[1], 2))
    for at in range(0, len(ends), step := AT_ONCE // len(values) + 1):
        ordered = values[:, at : at + step].T.copy()
        ordered.sort()
        ends[at : at + step] = ordered[:, [int(k), int(k) + (share > 0)]]
    below, above = ends.T
    return (below if share < 0.5 else above) if whole else below + share * (above - below)
