"""The fitted rows, each with its quantile residual: standard normal if the model holds."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from pytensor.tensor.random.op import RandomVariable
from scipy.special import ndtri_exp

from bayescoin.compile import forward
from bayescoin.compile.program import Values
from bayescoin.compile.tails import Rowwise
from bayescoin.problem.hooks import Arrays
from bayescoin.problem.roles import Roles

LAST_QUANTILE = 8.3  # of a normal, that a CDF's digits can tell from 1
SIMULATED, FEWEST_COPIES, MOST_COPIES = 5_000_000, 50, 1000  # where there is no CDF
STREAM = (0x5EED, 1)  # no seed that a user would have simulated the data with


class Observations(NamedTuple):
    """Of one observed variable."""

    name: str
    index: pd.Index
    y: np.ndarray
    residuals: np.ndarray
    mean: np.ndarray  # NaN where PyMC knows none
    zero: np.ndarray  # the chance of a zero; NaN unless it is a count
    predictors: dict[str, np.ndarray]  # whole numbers are a factor's codes


def observations(
    roles: Roles, values: Values, point: Arrays, model: Callable[[], Any]
) -> Iterator[Observations]:
    """Of each variable whose rows are independent. `model` gives one that can be simulated."""
    rng = np.random.default_rng(STREAM)
    for rv, tails in roles.tails(
        [name for name in point if name in roles.model.named_vars]
    ).items():
        rows, columns = tails(values, {name: x[0] for name, x in point.items()})
        if np.isnan(rows.at).all():
            if not isinstance(rv.owner.op, RandomVariable):
                continue
            rows = _by_simulation(rows, model(), rv.name, point)
        residuals, index = _residuals(rows, rng.random(len(rows.y))), pd.RangeIndex(len(rows.y))
        yield Observations(rv.name, index, rows.y, residuals, rows.mean, rows.zero, _named(columns))


@np.errstate(all="ignore")
def _residuals(rows: Rowwise, shares: np.ndarray) -> np.ndarray:
    """Dunn and Smyth's: a value that has a chance of its own takes a random share of it."""
    below, above = (np.nan_to_num(x, nan=-np.inf, neginf=-np.inf) for x in (rows.below, rows.above))
    if np.isfinite(rows.at).any():
        below = np.logaddexp(below, rows.at + np.log(shares))
        above = np.logaddexp(above, rows.at + np.log1p(-shares))
    z = np.where(below < above, 1, -1) * ndtri_exp(np.minimum(below, above))
    furthest = np.abs(z[np.isfinite(z)]).max(initial=LAST_QUANTILE)
    return z.clip(-furthest, furthest)


@np.errstate(divide="ignore")
def _by_simulation(rows: Rowwise, model: Any, name: str, point: Arrays) -> Rowwise:
    """The value's rank among simulated ones, as DHARMa takes it."""
    copies = int(np.clip(SIMULATED // len(rows.y), FEWEST_COPIES, MOST_COPIES))
    draws = {k: x.repeat(copies, axis=0) for k, x in point.items() if k in model.named_vars}
    fakes = forward.simulated(model, draws, STREAM)[name].reshape(copies, -1)
    counts = [
        (fakes < rows.y).sum(axis=0),
        1 + (fakes == rows.y).sum(axis=0),
        (fakes > rows.y).sum(axis=0),
    ]
    below, at, above = np.log(np.array(counts) / (copies + 1))
    return rows._replace(below=below, at=at, above=above)


def _named(columns: list[tuple[str, np.ndarray]]) -> dict[str, np.ndarray]:
    found = {}
    for k, (name, values) in enumerate(columns):
        for j, column in enumerate(values.reshape(len(values), -1).T):
            found[f"{name or f'#{k}'}{f'[:, {j}]' * (values.ndim == 2)}"] = column
    return found


def as_in(table: Mapping[Any, Any], predictors: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    """Under the names of the user's columns that they equal."""
    found = {}
    for name, values in predictors.items():
        same = (
            k for k, x in table.items() if np.shape(x) == values.shape and np.array_equal(x, values)
        )
        found[str(next(same, name))] = values
    return found
