"""The problem that a declaration and a table make: checked columns, then weighted rows."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd

from bayescoin.compile import forward
from bayescoin.compile.program import Values
from bayescoin.compile.target import Target
from bayescoin.data import kinds, tables
from bayescoin.data.encoding import Encoding
from bayescoin.data.readers import MOST_SIMULATED, repeated
from bayescoin.data.rows import Rows
from bayescoin.errors import InputError, counted
from bayescoin.optimise.maximum import Maximum
from bayescoin.problem import builder, implied, to_pymc
from bayescoin.problem.base import Heading, Predicting, Problem
from bayescoin.problem.closed_forms import Exact
from bayescoin.problem.derived import Derived
from bayescoin.problem.hooks import Arrays, Declaration, is_piecewise
from bayescoin.problem.observations import Observations, observations
from bayescoin.problem.parameters import Block, Parameter, describe, resolve
from bayescoin.problem.roles import Roles

CHUNK = 50_000  # rows turned into a design at a time
EXTREMES = 10  # the least and the greatest responses that a sample of the rows always holds


def arrays_of(model: Declaration, table: pd.DataFrame, encoding: Encoding) -> Arrays:
    arrays = model.inputs(table, encoding) | model.reader.qualifiers(table)
    return arrays | {"y": model.response(table, encoding)}


def compressed(model: Declaration, rows: Rows) -> Rows:
    return model.compress(rows) if model.compress else rows


def rows_of(model: Declaration, table: pd.DataFrame, encoding: Encoding) -> Rows:
    levels = sum(map(len, encoding.levels.values()))  # which each piece has to look through
    step = CHUNK + 10 * levels if is_piecewise(model) else len(table)
    parts = (table.iloc[at : at + step] for at in range(0, len(table), step))
    pieces = [compressed(model, Rows.of(arrays_of(model, x, encoding))) for x in parts]
    return pieces[0] if len(pieces) == 1 else compressed(model, Rows.stacked(pieces))


@dataclass(eq=False)
class FromTable(Problem):
    model: Declaration
    table: pd.DataFrame | None  # None where the rows were read piece by piece
    encoding: Encoding
    rows: Rows
    used: int
    dropped: int = 0
    held: Sequence[Parameter] = ()  # an earlier fit's priors
    whole: Arrays | None = None  # the rows before compression, where they stand in for the table
    sample: pd.DataFrame | None = (
        None  # of rows that were read piece by piece, to check the model on
    )

    @classmethod
    def of(cls, model: Declaration, table: pd.DataFrame, old: Encoding | None = None) -> Self:
        table, dropped = tables.complete(table)
        tables.require_rows(len(table), dropped)
        encoding = old.extended(model.encode(table)) if old else model.encode(table)
        return cls(
            model,
            table,
            encoding,
            rows_of(model, table, encoding),
            model.reader.count(table),
            dropped,
        )

    @classmethod
    def of_arrays(cls, model: Declaration, encoding: Encoding, arrays: Arrays) -> FromTable:
        """From arrays that are already checked, as repeated work makes thousands."""
        rows, whole = compressed(model, Rows.of(arrays)), arrays if model.marginal else None
        return cls(model, None, encoding, rows, len(arrays["y"]), whole=whole)

    @cached_property
    def parameters(self) -> list[Parameter]:
        for name, values in (self.rows.arrays | self.model.constants()).items():
            tables.require_size({"y": "the response", "X": "a term"}.get(name, name), values)
        defaults = self.model.parameters(self.rows, self.encoding)
        return resolve(defaults, self.model.priors, self.held)

    @cached_property
    def constants(self) -> Arrays:
        return self.model.constants() | self.model.reader.constants(self.encoding)

    @cached_property
    def integrated(self) -> Block | None:
        return self.model.latent(self.encoding) if self.model.marginal else None

    @cached_property
    def coords(self) -> dict[str, Any]:
        blocks = [*(x.block for x in self.parameters), self.model.latent(self.encoding)]
        own = {dim: labels for x in blocks if x for dim, labels in x.coords.items()}
        return own | self.model.reader.coords(self.encoding)

    def described(self) -> Heading:
        words = self.model.reader.describe(self.rows, self.encoding) or counted(self.used, "row")
        return Heading(repr(self.model), describe(self.parameters), self.used, self.dropped, words)

    @cached_property
    def roles(self) -> Roles:
        return to_pymc.general(
            self.model, self.parameters, self.rows.arrays | self.constants, self.coords
        )

    @cached_property
    def values(self) -> Values:
        named = to_pymc.numbers(self.parameters, self.rows.arrays | self.constants, self.coords)
        return Values(named | {"weights": self.rows.weights})

    @cached_property
    def target(self) -> Target:
        model, starts = self.model, self.model.starts(self.rows)
        variables = {k: v for x in self.parameters for k, v in builder.from_parameter(x, starts)}
        return builder.build(
            self.roles,
            self.values,
            variables | self.read,
            constant=self.rows.constant,
            proper=self.proper,
            extra_starts=model.extra_starts,
            unimodal=model.unimodal(self.rows, self.parameters),
            bounded_by_prior=False,
        )

    @property
    def key(self) -> Any:
        return None if self.model.marginal else (self.rows.key, repr(self.encoding))

    def deterministic(self, name: str) -> Derived:
        model = self.pymc() if name in self.asked else self.thinned(None)
        return implied.deterministic(model, name, self.variables(self.start), {}, self.coords)

    def lengths(self) -> set[int]:
        return {len(self.rows.weights)}

    def original(self) -> pd.DataFrame:
        if self.table is None:
            raise InputError(
                "This needs the original rows, and the fit does not hold them: they were read "
                "piece by piece. Fit a table that is in memory, such as a sample of the rows."
            )
        return self.table

    def arrays(self) -> Arrays:
        return self.whole or self.arrays_at(None)

    def arrays_at(self, places: np.ndarray | None) -> Arrays:
        """Of some or all of the rows, where one with a weight stands as often as it counts."""
        arrays = arrays_of(
            self.model, repeated(self.model.reader, self.original(), places), self.encoding
        )
        return Rows.of(arrays).arrays

    def some(self, most: int) -> np.ndarray | None:
        """The places of a sample of the rows, if there are more than so many."""
        if not is_piecewise(self.model) or self.used <= most:
            return None
        return np.sort(np.random.default_rng(0).choice(self.used, most, replace=False))

    def on(self, arrays: Arrays) -> Any:
        """The ordinary PyMC model on these rows."""
        return to_pymc.ordinary(self.model, self.parameters, arrays | self.constants, self.coords)

    def pymc(self) -> Any:
        return self.on(self.arrays())

    def flat_variant(self) -> Any:
        """Its parameters have natural ranges, which only the prior "Flat" leaves whole."""
        widest = [x.flattened() for x in self.parameters]
        model = to_pymc.ordinary(self.model, widest, self.arrays() | self.constants, self.coords)
        return to_pymc.roles_of(model, widest).flat_variant()

    def thinned(self, most: int | None) -> Any:
        if most is None:
            return self.pymc() if self.integrated else self.on(self.rows.arrays)
        return self.on(self.arrays_at(self.some(most)))

    def generative(self) -> Any:
        return self.on({name: x for name, x in self.arrays().items() if name != "censored"})

    def observed(self) -> dict[str, dict[Block, np.ndarray]]:
        if self.table is None or (self.model.reader.weights and self.used > MOST_SIMULATED):
            return {}
        y = self.model.response(table := repeated(self.model.reader, self.table), self.encoding)
        groups = {"observed_data": {(block := Block.numbered("y", y.shape)): y}}
        if (trials := self.model.reader.trials_in(table)) is not None:
            groups["constant_data"] = {Block("trials", block.coords): trials}
        return groups

    def observations(
        self, point: np.ndarray, most: int | None
    ) -> tuple[list[Observations], int | None]:
        reader, sampled = self.model.reader, None
        table = self.sample if most and self.sample is not None else self.original()
        if (
            most
            and self.table is not None
            and (some := self.some(max(most, len(self.rows.weights)))) is not None
        ):
            y, sampled = self.model.response(table, self.encoding), len(some)
            ends = np.argpartition(
                y.reshape(len(y), -1)[:, 0], [EXTREMES % len(y), -EXTREMES % len(y)]
            )
            table, ends = (
                repeated(reader, table, some),
                table.iloc[np.r_[ends[:EXTREMES], ends[-EXTREMES:]]],
            )
            table = pd.concat([table, ends[~ends.index.isin(table.index)]])
        elif most:
            table = repeated(reader, table)
        arrays = Rows.of(arrays_of(self.model, table, self.encoding)).arrays | self.constants
        roles = to_pymc.general(self.model, self.parameters, arrays, self.coords, whole=True)
        values = Values(to_pymc.numbers(self.parameters, arrays, self.coords))
        found = observations(roles, values, self.variables(point[None]), lambda: self.on(arrays))
        named = reader.as_numbers(table, self.encoding)
        return [
            x._replace(index=table.index, predictors=x.predictors if named is None else named)
            for x in found
            if len(x.y) == len(table)
        ], sampled

    def extended(self, more: Any) -> FromTable:
        model, table = self.model, self.model.read(more)
        if self.table is None:
            table, dropped = tables.complete(table)
            tables.require_rows(len(table), dropped)
            rows = model.compress(Rows.stacked([self.rows, rows_of(model, table, self.encoding)]))
            both = replace(
                self, rows=rows, used=self.used + model.reader.count(table), dropped=dropped
            )
        else:
            tables.require_rows(len(table), 0)
            table = kinds.joined(self.table, table.set_axis(self.table.columns, axis=1))
            table = table.reset_index(drop=True)
            both = FromTable.of(model, table, self.encoding)
        return replace(both, dropped=self.dropped + both.dropped, held=self.parameters)

    def first(self, count: int) -> FromTable:
        table = repeated(self.model.reader, self.original(), np.arange(count))
        rows = rows_of(self.model, table, self.encoding)
        return replace(self, table=table, rows=rows, used=count, dropped=0, held=self.parameters)

    def at(self, new: Any, probe: Arrays) -> Predicting:
        table = self._predictors(new)
        whole, place = ~tables.missing(table), np.full(len(table), -1)
        rows = table[whole]
        # Rows that repeat, as a coin's all do, are predicted once.
        columns, place[whole] = [x for _, x in rows.items()], np.arange(len(rows))
        if not any(x.is_unique for x in columns):
            same = rows.groupby(columns or np.zeros(len(rows)), sort=False, observed=True)
            place[whole] = same.ngroup()
            rows = rows.iloc[np.unique(place[whole], return_index=True)[1]]

        def on(part: pd.DataFrame) -> tuple[Any, slice]:
            y = np.zeros(len(part), dtype=self.rows["y"].dtype)
            return self.on(self.model.inputs(part, self.encoding) | {"y": y}), slice(None)

        def models(chunk: int) -> Iterator[tuple[Any, slice]]:
            return (on(rows.iloc[at : at + chunk]) for at in range(0, len(rows), chunk))

        return table.index, place, models

    def with_new_group(self, variables: Arrays, seed: Any) -> Arrays:
        if not (one := {dim: [0] for dim in self.model.reader.coords(self.encoding)}):
            return variables
        names = [x.name for x in self.blocks if one.keys() & x.coords]
        arrays = (self.arrays() if self.integrated else self.rows.arrays) | self.constants
        model = to_pymc.ordinary(self.model, self.parameters, arrays, self.coords | one)
        others = {name: x for name, x in variables.items() if name not in names}
        new = zip(names, forward.completed(model, others, names, seed), strict=True)
        return variables | {name: np.hstack([variables[name], x]) for name, x in new}

    def _predictors(self, new: Any) -> pd.DataFrame:
        model = self.model
        if type(model).inputs is Declaration.inputs:
            return model.reader.predictors(self.original() if new is None else new, self.table)
        table = self.original()  # a subclass reads for itself, and may need a response to do so
        response = {model.column or table.columns[0]: table.iloc[0, 0]}
        return (table if new is None else model.read(tables.as_frame(new).assign(**response))).iloc[
            :, 1:
        ]

    def with_responses(self, responses: Iterator[Arrays]) -> Iterator[FromTable]:
        arrays = self.arrays()
        return (FromTable.of_arrays(self.model, self.encoding, arrays | y) for y in responses)

    def exact(self, mode: Maximum) -> Exact | None:
        priors = {x.name: x.prior for x in self.parameters}
        return self.model.conjugate(self.rows, priors, mode) if mode.peak else None

    def conditional(self, values: np.ndarray) -> Exact:
        return self._conditional(dict(zip(self.priors, values.T[:, :, None], strict=True)))

    @cached_property
    def _conditional(self) -> Any:
        return self.model.conditional(self.arrays(), len(self.blocks[-1].labels))
