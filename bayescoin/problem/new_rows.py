"""A user's own model on rows that it was not fitted to.

The model is a black box: it may need a response that new rows lack, and it may standardise or
number its columns by the rows that it is given. Trial runs show both, so neither misleads.
"""

from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd
import pytensor
import pytensor.tensor as pt
from pymc.distributions.distribution import PartialObservedRV
from pymc.distributions.shape_utils import change_dist_size
from pytensor.graph.traversal import ancestors
from pytensor.tensor.subtensor import AdvancedSubtensor

from bayescoin.compile import forward, graphs
from bayescoin.data import kinds, tables
from bayescoin.errors import InputError, first_line, listed
from bayescoin.problem.base import Predicting
from bayescoin.problem.hooks import Arrays

INSTEAD = "Use to_arviz('posterior_predictive')."
MOST_JOINED = 20_000  # old rows that a prediction may carry along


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


def _stand_in(old: np.ndarray, count: int, last: bool) -> np.ndarray:
    """A value of an old column, repeated; with `last`, a different one if there is any."""
    different = np.flatnonzero((old != old[:1]).reshape(len(old), -1).any(axis=1))
    return np.repeat(old[different[-1:] if last and len(different) else [0]], count, axis=0)


def _same(one: np.ndarray, other: np.ndarray) -> bool:
    return one.shape == other.shape and np.allclose(one, other, 1e-12, 0, equal_nan=True)


def _has_rows(x: Any, count: int) -> bool:
    return np.shape(x)[:1] == (count,)


class Trials:
    """`build` makes the `fitted` response from columns like those of `data`.

    Rows are compared at the parameters' values `probe`. `per_row` names the variables that have
    as many entries as there are fitted rows.
    """

    def __init__(
        self,
        fitted: Response,
        rows: int,
        data: Any,
        build: Callable,
        probe: Arrays,
        per_row: list[str],
    ) -> None:
        self.rows, self.build, self.probe, self.per_row = rows, build, probe, per_row
        self.before = forward.by_row(fitted, probe, rows)
        self.data: Any = kinds.named(data) if tables.is_table(data) else {}
        if isinstance(self.data, pd.DataFrame) and len(self.data) != rows:
            raise InputError(
                f"The model has {rows:,} rows and its data {len(self.data):,}, so new rows cannot"
                " be matched to predictions. Select or combine the rows beforehand."
            )
        self.old = {k: kinds.as_array(k, x) for k, x in self.data.items() if _has_rows(x, rows)}
        if isinstance(data, pd.DataFrame):
            index = data.index.to_numpy(object)
            if not self._unchanged({kinds.INDEX: index[::-1]}):
                self.old[kinds.INDEX] = index

    def _unchanged(self, changes: Arrays) -> bool:
        with suppress(Exception):  # whatever the user's code makes of them
            return _same(self._by_row(self.build(self.old | changes), self.rows), self.before)
        return False

    def _by_row(self, response: Response, count: int) -> np.ndarray:
        return forward.by_row(response, self.probe, count)

    def _is_read(self, name: Any) -> bool:
        """Whether the response's distribution depends on a column. Of a constant one, it may."""
        column = self.old[name]
        constant = len(pd.unique(column.ravel())) == 1
        return constant or not self._unchanged({name: np.roll(column, 1, axis=0)})

    def on(self, new: Any) -> Predicting:
        """Models that hold the complete new rows."""
        given = self._columns(new := kinds.named(new))
        count = len(next(iter(given.values())))
        gaps = {name: pd.isna(x).any(axis=tuple(range(1, x.ndim))) for name, x in given.items()}
        unread = [name for name, gap in gaps.items() if gap.any() and not self._is_read(name)]
        whole = ~np.any([np.zeros(count), *(x for k, x in gaps.items() if k not in unread)], axis=0)
        kept = np.flatnonzero(whole)

        def models(chunk: int) -> Iterator[tuple[Response, slice]]:
            for at in (kept[k : k + chunk] for k in range(0, len(kept), chunk)):
                yield self._model({k: x[at] for k, x in given.items() if k not in unread}, len(at))

        index = new.index if isinstance(new, pd.DataFrame) else pd.RangeIndex(count)
        return index, np.where(whole, whole.cumsum() - 1, -1), models

    def _columns(self, new: Any) -> Arrays:
        """What the new rows hold of the old columns. One value serves for all rows."""
        given = {name: kinds.as_array(name, x) for name, x in new.items() if name in self.data}
        for name in given.keys() - self.old.keys():
            if not np.array_equal(given.pop(name), self.data[name]):
                raise InputError(
                    f"{name!r} does not have an entry for each of the {self.rows:,} fitted rows"
                    " along its first axis, so it is part of the model, which new rows leave alone."
                )
        indexed = kinds.INDEX in self.old and isinstance(new, pd.DataFrame)
        if indexed and new.index.inferred_type == self.data.index.inferred_type:
            given[kinds.INDEX] = new.index.to_numpy(object)
        if not given:
            known = listed(self.old) or "it has no pm.Data or table"
            remedy = "For its own rows, call predict()."
            raise InputError(f"The new rows hold none of the model's columns ({known}). {remedy}")
        count = tables.common_length({name: x for name, x in given.items() if x.ndim})
        return {name: x if x.ndim else x.repeat(count) for name, x in given.items()}

    def _model(self, new: Arrays, count: int) -> tuple[Response, slice]:
        """A model that holds the new rows, and where they are in it."""
        old, rows = self.old, self.rows

        def filled(last: bool) -> Arrays:
            return {k: new[k] if k in new else _stand_in(x, count, last) for k, x in old.items()}

        def joined(columns: Arrays) -> Response:
            return self.build({name: kinds.joined(old[name], x) for name, x in columns.items()})

        try:
            together = self._by_row(both := joined(filled(False)), rows + count)
            otherwise = self._by_row(joined(filled(True)), rows + count)
        except InputError:
            raise
        except Exception as error:
            raise self._cannot_take(error) from error
        if not _same(together[:rows], self.before):
            raise InputError(
                "The model changes with the rows that it is given, as when it standardises a column"
                " by that column's own mean. Transform the data beforehand, or use fixed numbers."
            )
        if not _same(together, otherwise):
            absent = listed(name for name in old if name not in new)
            raise InputError(f"The new rows must hold every predictor, and they lack {absent}.")
        if count > 1:
            turned = joined({name: x[::-1] for name, x in filled(False).items()})
            if not _same(self._by_row(turned, rows + count)[rows:], together[rows:][::-1]):
                raise InputError(
                    "The model sorts its rows, or takes each one's value from its place among the"
                    " others, so it cannot predict each new row by itself. Prepare the data"
                    " beforehand."
                )
        with suppress(Exception):  # alone they may number a factor's levels differently
            if _same(self._by_row(alone := self.build(filled(False)), count), together[rows:]):
                return alone, slice(None)
        if rows > MOST_JOINED:
            raise InputError(
                "The model numbers its levels by the rows it is given. Fix their order."
            )
        return both, slice(rows, None)

    def _cannot_take(self, error: Exception) -> InputError:
        if self.per_row:
            return InputError(
                f"{listed(self.per_row)} has an entry for each fitted row, as a latent Gaussian"
                " process or random walk has, so new rows have none. Condition on the draws in"
                " PyMC, as with gp.conditional. predict() gives the fitted rows."
            )
        return InputError(
            f"The model cannot take these rows ({type(error).__name__}: {first_line(error)}). Is"
            " there a new level, or a size that is fixed in the model?"
        )
