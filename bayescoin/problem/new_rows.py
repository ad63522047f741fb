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
from pymc.distributions.distribution import PartialObservedRV
from pymc.distributions.shape_utils import change_dist_size
from pytensor.graph.traversal import ancestors
from pytensor.tensor.subtensor import AdvancedSubtensor

from bayescoin.compile import forward, graphs
from bayescoin.errors import InputError, first_line, listed
from bayescoin.problem.hooks import Arrays

INSTEAD = "Use to_arviz('posterior_predictive')."
MOST_JOINED = 20_000  # old rows that a prediction may carry along


def _stand_in(old: np.ndarray, count: int, last: bool) -> np.ndarray:
    """A value of an old column, repeated; with `last`, a different one if there is any."""
    different = np.flatnonzero((old != old[:1]).reshape(len(old), -1).any(axis=1))
    return np.repeat(old[different[-1:] if last and len(different) else [0]], count, axis=0)


def model_on(build: Callable, probe: Arrays, old: Arrays, new: Arrays, per_row: list[str]) -> tuple:
    """A model that holds the new rows, and where they are in it.

    `build` makes the model from columns. Rows are compared at the parameters' values `probe`.
    `per_row` names the variables that have as many entries as there are old rows.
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
        if per_row:
            raise InputError(
                f"{listed(per_row)} has an entry for each fitted row, as a latent Gaussian process"
                " or random walk has, so new rows have none. Condition on the draws in PyMC, as"
                " with gp.conditional. predict() gives the fitted rows."
            ) from error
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
    if count > 1:
        turned = joined({name: x[::-1] for name, x in filled(False).items()})
        if not same(forward.by_row(turned, probe, rows + count)[rows:], together[rows:][::-1]):
            raise InputError(
                "The model sorts its rows, or takes each one's value from its place among the"
                " others, so it cannot predict each new row by itself. Prepare the data beforehand."
            )
    with suppress(Exception):  # alone they may number a factor's levels differently
        if same(forward.by_row(alone := build(filled(False)), probe, count), together[rows:]):
            return alone, slice(None)
    if rows > MOST_JOINED:
        raise InputError("The model numbers its levels by the rows it is given. Fix their order.")
    return both, slice(rows, None)


class Response:
    """A model's response alone, on all its rows, missing or not. The model is untouched.

    Other observed variables keep their data. `columns` replace a ready model's `pm.Data`.
    """

    @graphs.building()
    def __init__(self, model: Any, rows: int | None = None, columns: Arrays | None = None) -> None:
        above = set(ancestors([x for rv in model.observed_RVs for x in rv.owner.inputs]))
        if len(last := [rv for rv in model.observed_RVs if rv not in above]) != 1:
            raise InputError(
                f"predict needs one observed variable, and the model has {len(last)}. {INSTEAD}"
            )
        (rv,), self._model = last, model
        self.observed, self.name = rv, rv.name.removesuffix("_observed")
        self.gaps = [x for x in model.free_RVs if x.name == f"{self.name}_unobserved"]
        if rv.ndim > 1:
            raise InputError(f"predict needs one number for each row. {INSTEAD}")
        rv = _unsplit(rv) if self.gaps else rv
        self._joint = bool(rv.owner.op.ndim_supp)
        if rows is not None and rv.ndim and not self._joint and (self.gaps or columns):
            rv = change_dist_size(rv, (pytensor.shared(rows),))
        held = {x: model.rvs_to_values[x] for x in model.observed_RVs if x is not self.observed}
        held |= {
            model[k]: pytensor.shared(np.asarray(x.tolist())) for k, x in (columns or {}).items()
        }
        (rv,) = graphs.rebuild([rv], held | {free: free for free in model.free_RVs})
        rv.name = rv.name or self.name
        self.observed_RVs, self.rvs_to_values = (
            [rv],
            {rv: pt.zeros((rows or 0,) * rv.ndim, rv.dtype)},
        )

    def __getitem__(self, name: str) -> Any:
        return self._model[name]

    def require_independent(self, probe: Arrays, y: np.ndarray) -> None:
        """Of a joint distribution, each row's own says nothing of what the others tell."""
        if self._joint or forward.rows_depend(self, probe, y):
            raise InputError(
                f"The rows of {self.name!r} depend on one another, as in a Gaussian process or a"
                " time series, so a prediction must be conditional on the data. Make it in PyMC, as"
                f" with gp.conditional. For whole new sets of data: {INSTEAD}"
            )


def _unsplit(observed: Any) -> Any:
    """The variable as it was declared, before PyMC split off its missing rows."""
    node = observed.owner
    if isinstance(node.op, PartialObservedRV):
        return node.inputs[0]
    rng, _, *given = node.inputs
    lifted = (x.owner.inputs[0] if isinstance(x.owner_op, AdvancedSubtensor) else x for x in given)
    return node.op.make_node(rng, None, *lifted).default_output()
