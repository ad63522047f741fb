"""Predictions for new rows, a bounded number of rows at a time."""

from typing import Any

import numpy as np
import pandas as pd
from joblib import Parallel, delayed

from bayescoin.analysis.result import Result
from bayescoin.compile import forward

COLUMNS = ["mle", "map", "mean", "lower", "upper", "pred_sd", "pred_lower", "pred_upper"]
CELLS = 4_000_000  # rows × draws in memory at once, in each thread
MANY_ROWS, FEWEST_DRAWS = 20_000, 1000  # past so many distinct rows, the draws are thinned to this


def predict(fit: Result, new: Any, prob: float, draws: np.ndarray) -> pd.DataFrame:
    problem, seed = fit.problem, fit.settings.seed
    index, place, models = problem.at(new, CELLS // len(draws))
    if place.max(initial=0) > MANY_ROWS and len(draws) >= 2 * FEWEST_DRAWS:
        draws = draws[:: len(draws) // FEWEST_DRAWS]
        index, place, models = problem.at(new, CELLS // len(draws))
    named = problem.variables(draws)
    points = problem.variables(np.vstack([problem.witnesses(fit.maxima[x]) for x in (0.0, 1.0)]))
    work = (delayed(_summarise)(*x, points, named, prob, [seed, k]) for k, x in enumerate(models))
    cores = -1 if len(place) > MANY_ROWS else 1
    threads = Parallel(cores, require="sharedmem", pre_dispatch="n_jobs")
    incomplete = np.full((1, len(COLUMNS)), np.nan)
    return pd.DataFrame(np.vstack([*threads(work), incomplete])[place], index, COLUMNS, copy=False)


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
    fresh = _by_row(forward.simulated(model, draws, seed), rows)
    spread = [fresh.std(axis=1, ddof=1), _ends(fresh, prob, "int" in model.observed_RVs[0].dtype)]
    if (means := forward.expected(model, draws)) and (at_points := forward.expected(model, points)):
        each, pairs = _by_row(means, rows), _by_row(at_points, rows)
        one, other = pairs[:, ::2], pairs[:, 1::2]
        # A response that an estimate sends to zero shrinks from one witness to the next.
        one = np.where(np.abs(one) < np.minimum(0.1 * np.abs(other), 1e-9), 0.0, one)
        agreed = np.where(np.isclose(one, other, rtol=1e-5, atol=1e-6 * (one == 0)), one, np.nan)
        return np.column_stack([agreed, each.mean(axis=1), _ends(each, prob), *spread])
    # PyMC knows no mean of this distribution: average simulated values, and give no interval.
    centres = np.full((len(fresh), 5), np.nan)
    centres[:, 2] = fresh.mean(axis=1)
    for k in (0, 1):
        if all(np.array_equal(x[2 * k], x[2 * k + 1]) for x in points.values()):
            repeated = {name: x[[2 * k] * fresh.shape[1]] for name, x in points.items()}
            centres[:, k] = _by_row(forward.simulated(model, repeated, seed), rows).mean(axis=1)
    return np.column_stack([centres, *spread])
