"""Predictions for new rows, a bounded number of rows at a time."""

from typing import Any

import numpy as np
import pandas as pd
from joblib import Parallel, delayed

from bayescoin.engine import forward

COLUMNS = ["mle", "map", "mean", "lower", "upper", "pred_sd", "pred_lower", "pred_upper"]
CELLS = 4_000_000  # rows × draws in memory at once, in each thread
MANY_ROWS, FEWEST_DRAWS = 20_000, 1000  # past so many distinct rows, the draws are thinned to this


def predict(
    problem: Any, new: Any, points: np.ndarray, draws: np.ndarray, prob: float, seed: int
) -> pd.DataFrame:
    index, place, models = problem.at(new, CELLS // len(draws))
    if place.max(initial=0) > MANY_ROWS and len(draws) >= 2 * FEWEST_DRAWS:
        draws = draws[:: len(draws) // FEWEST_DRAWS]
        index, place, models = problem.at(new, CELLS // len(draws))
    # One infinite coefficient has a limit where its predictor is zero; two may cancel.
    alone = np.isinf(points) & (np.isinf(points).sum(axis=1, keepdims=True) == 1)
    points = problem.variables(np.where(alone, np.copysign(1e150, points), points))
    named = problem.variables(draws)
    work = (
        delayed(_summarise)(model, rows, points, named, prob, [seed, k])
        for k, (model, rows) in enumerate(models)
    )
    parts = Parallel(-1 if len(place) > MANY_ROWS else 1, prefer="threads", pre_dispatch="n_jobs")(
        work
    )
    table = np.vstack(
        [*parts, np.full((1, len(COLUMNS)), np.nan)]
    )  # the last row serves incomplete ones
    return pd.DataFrame(table[place], index, COLUMNS, copy=False)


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
def _summarise(
    model: Any, rows: slice, points: dict, draws: dict, prob: float, seed: Any
) -> np.ndarray:
    fresh = _by_row(forward.simulated(model, draws, seed), rows)
    spread = [fresh.std(axis=1, ddof=1), _ends(fresh, prob, "int" in model.observed_RVs[0].dtype)]
    if (means := forward.expected(model, draws)) and (at_points := forward.expected(model, points)):
        each = _by_row(means, rows)
        return np.column_stack(
            [_by_row(at_points, rows), each.mean(axis=1), _ends(each, prob), *spread]
        )
    # PyMC knows no mean of this distribution: average simulated values, and give no interval.
    centres = np.full((len(fresh), 5), np.nan)
    centres[:, 2] = fresh.mean(axis=1)
    for k in (0, 1):
        repeated = {
            name: np.repeat(x[k : k + 1], fresh.shape[1], axis=0) for name, x in points.items()
        }
        if all(np.isfinite(x[0]).all() for x in repeated.values()):
            centres[:, k] = _by_row(forward.simulated(model, repeated, seed), rows).mean(axis=1)
    return np.column_stack([centres, *spread])
