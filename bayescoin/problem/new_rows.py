"""A user's own model on rows that it was not fitted to.

The model is a black box: it may need a response that new rows lack, and it may standardise or
number its columns by the rows that it is given. Trial runs show both, so neither misleads.
"""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np
import pytensor
import pytensor.tensor as pt
from pymc.distributions.shape_utils import change_dist_size

from bayescoin.compile import forward, graphs
from bayescoin.errors import InputError, first_line, listed
from bayescoin.problem.hooks import Arrays

MOST_JOINED = 20_000  # old rows that a prediction may carry along


def _stand_in(old: np.ndarray, count: int, last: bool) -> np.ndarray:
    """A value of an old column, repeated; with `last`, a different one if there is any."""
    different = np.flatnonzero((old != old[:1]).reshape(len(old), -1).any(axis=1))
    return np.repeat(old[different[-1:] if last and len(different) else [0]], count, axis=0)


def model_on(build: Callable, probe: Arrays, old: Arrays, new: Arrays) -> tuple[Any, slice]:
    """A model that holds the new rows, and where they are in it.

    `build` makes the model from columns. Rows are compared at the parameters' values `probe`.
    """
    count, rows = len(next(iter(new.values()))), len(next(iter(old.values())))

    def filled(last: bool) -> Arrays:
        return {k: new[k] if k in new else _stand_in(x, count, last) for k, x in old.items()}

    def joined(columns: Arrays) -> Any:
        return build({name: np.concatenate([old[name], x]) for name, x in columns.items()})

    def same(one: np.ndarray, other: np.ndarray) -> bool:
        return one.shape == other.shape and np.allclose(one, other, 1e-12, 0, equal_nan=True)

    try:
        before, both = forward.by_row(build(dict(old)), probe, rows), joined(filled(False))
        together = forward.by_row(both, probe, rows + count)
        otherwise = forward.by_row(joined(filled(True)), probe, rows + count)
    except InputError:
        raise
    except Exception as error:
        raise InputError(
            f"The model cannot take these rows ({type(error).__name__}: {first_line(error)}). Is"
            " there a new level, or a size that is fixed in the model?"
        ) from error
    if not same(together[:rows], before):
        raise InputError(
            "The model changes with the rows that it is given, as when it standardises a column by "
            "that column's own mean. Transform the data beforehand, or use fixed numbers."
        )
    if not same(together, otherwise):
        absent = listed(name for name in old if name not in new)
        raise InputError(f"The new rows must hold every predictor, and they lack {absent}.")
    with suppress(Exception):  # alone they may number a factor's levels differently
        if same(forward.by_row(alone := build(filled(False)), probe, count), together[rows:]):
            return alone, slice(None)
    if rows > MOST_JOINED:
        raise InputError("The model numbers its levels by the rows it is given. Fix their order.")
    return both, slice(rows, None)


class Resized:
    """A ready model's one observed variable on other values of its data. The model is untouched."""

    def __init__(self, model: Any, columns: Arrays) -> None:
        (old,), rows = model.observed_RVs, len(next(iter(columns.values())))
        new = {model[name]: pytensor.shared(np.asarray(x.tolist())) for name, x in columns.items()}
        with graphs.building():
            rv = change_dist_size(old, (pytensor.shared(rows),))
            (rv,) = graphs.rebuild([rv], new | {free: free for free in model.free_RVs})
        rv.name, self._model = old.name, model
        self.observed_RVs, self.rvs_to_values = [rv], {rv: pt.zeros(rows, rv.dtype)}

    def __getitem__(self, name: str) -> Any:
        return self._model[name]
