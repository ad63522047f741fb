"""Predictions for new rows, a bounded number of rows at a time."""

from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from pytensor.tensor.random.basic import VonMisesRV

from bayescoin.analysis.result import Result
from bayescoin.compile import forward
from bayescoin.data.angles import unwrapped

COLUMNS = ["mle", "map", "mean", "lower", "upper", "pred_sd", "pred_lower", "pred_upper"]
CELLS = 4_000_000  # rows × draws in memory at once, in each thread
MANY_ROWS, FEWEST_DRAWS = 20_000, 1000  # past so many distinct rows, the draws are thinned to this


def predict(fit: Result, new: Any, prob: float, draws: np.ndarray) -> pd.DataFrame:
    problem, seed = fit.problem, fit.settings.seed
    probe = problem.variables(draws[:: len(draws) // 2])
    index, place, models = problem.at(new, CELLS // len(draws), probe)
    if place.max(initial=0) > MANY_ROWS and len(draws) >= 2 * FEWEST_DRAWS:
        draws = draws[:: len(draws) // FEWEST_DRAWS]
        index, place, models = problem.at(new, CELLS // len(draws), probe)
    named = problem.variables(draws)
    witnesses = np.vstack([problem.witnesses(fit.maxima[x]) for x in (0.0, 1.0)])
    # A draw stands in for an estimate that failed, whose NaN could not serve as an index.
    failed = np.isnan(witnesses).all(axis=1)
    points = problem.variables(np.where(failed[:, None], draws[0, : witnesses.shape[1]], witnesses))
    if new is not None:
        named = problem.with_new_group(named, [seed, 0, 1])
        points = problem.with_new_group(points, None)
    work = (delayed(_summarise)(*x, points, named, prob, [seed, k]) for k, x in enumerate(models))
    cores = -1 if len(place) > MANY_ROWS else 1
    threads = Parallel(cores, require="sharedmem", pre_dispatch="n_jobs")
    incomplete = np.full((1, len(COLUMNS)), np.nan)
    table = np.vstack([*threads(work), incomplete])[place]
    table[:, np.flatnonzero(failed[::2])] = np.nan
    return pd.DataFrame(table, index, COLUMNS, copy=False)


def _by_row(named: dict[str, np.ndarray], rows: slice) -> np.ndarray:
    (values,) = named.values()
    return np.array(values.reshape(len(values), -1).T[rows], order="C", dtype=float)


def _ends(values: np.ndarray, prob: float, whole: bool = False) -> np.ndarray:
    """Central limits of each row, which is sorted in place. Counts keep whole limits."""
    values.sort(axis=1)
    at = np.array([1 - prob, 1 + prob]) / 2 * (values.shape[1] - 1)
    below, above = values[:, np.floor(at).astype(int)], values[:, np.ceil(at).astype(int)]
    return np.where(at % 1 < 0.5, below, above) if whole else below + at % 1 * (above - below)


@np.errstate(all="ignore")
def _summarise(model: Any, rows: slice, points: dict, draws: dict, prob: float, seed: Any) -> Any:
    (rv,), count = model.observed_RVs, len(next(iter(draws.values())))
    means, at_points = (forward.expected(model, x) for x in (draws, points))
    if not (means and at_points):  # PyMC knows no mean: simulate at each estimate too
        draws = {
            k: np.concatenate([x, points[k][[0, 2]].repeat(count, 0)]) for k, x in draws.items()
        }
    fresh, *others = np.hsplit(
        _by_row(forward.simulated(model, draws, seed), rows), 1 if means else 3
    )
    linear = partial(unwrapped, axis=1) if isinstance(rv.owner.op, VonMisesRV) else np.asarray
    fresh = linear(fresh)
    spread = [fresh.std(axis=1, ddof=1), _ends(fresh, prob, "int" in rv.dtype)]
    if means and at_points:
        each, pairs = linear(_by_row(means, rows)), _by_row(at_points, rows)
        one, other = pairs[:, ::2], pairs[:, 1::2]
        # A response that an estimate sends to zero shrinks from one witness to the next.
        one = np.where(np.abs(one) < np.minimum(0.1 * np.abs(other), 1e-9), 0.0, one)
        agreed = np.where(np.isclose(one, other, rtol=1e-5, atol=1e-6 * (one == 0)), one, np.nan)
        return np.column_stack([agreed, each.mean(axis=1), _ends(each, prob), *spread])
    settled = [all(np.array_equal(x[k], x[k + 1]) for x in points.values()) for k in (0, 2)]
    centres = np.where(settled, np.transpose([x.mean(axis=1) for x in others]), np.nan)
    return np.column_stack([centres, fresh.mean(axis=1), np.full((len(fresh), 2), np.nan), *spread])
