"""The problem that a Model subclass and a table make: checked columns, then weighted rows."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from bayescoin import declaration
from bayescoin.analysis.conjugate import Exact
from bayescoin.engine import forward
from bayescoin.engine.estimate import Verdict
from bayescoin.engine.target import Block, Target
from bayescoin.errors import InputError, listed
from bayescoin.inputs import tables
from bayescoin.inputs.encoding import Encoding
from bayescoin.inputs.parameters import Parameter, describe, resolve
from bayescoin.inputs.priors import Prior
from bayescoin.inputs.rows import Rows
from bayescoin.problem import Cut, Heading, Problem

CHUNK = 50_000  # rows turned into a design at a time


def complete(table: pd.DataFrame) -> tuple[pd.DataFrame, int]:
    """The rows with no missing value, and how many others there were."""
    gaps = tables.missing(table)
    return (table[~gaps] if gaps.any() else table), int(gaps.sum())


def require_rows(used: int, dropped: int) -> None:
    if not used:
        raise InputError(
            f"All {dropped:,} rows have a missing value, so none is left. Fill or drop the empty"
            " column."
            if dropped
            else "The data are empty. Give at least one row."
        )


def arrays_of(model: Any, table: pd.DataFrame, encoding: Encoding) -> dict[str, np.ndarray]:
    return model.inputs(table, encoding) | {"y": model.response(table, encoding)}


def compressed(model: Any, rows: Rows) -> Rows:
    return model.compress(rows) if model.compress else rows


def rows_of(model: Any, table: pd.DataFrame, encoding: Encoding) -> Rows:
    step = CHUNK if model.piecewise else len(table)
    pieces = [
        compressed(model, Rows.of(arrays_of(model, table.iloc[at : at + step], encoding)))
        for at in range(0, len(table), step)
    ]
    return pieces[0] if len(pieces) == 1 else compressed(model, Rows.stacked(pieces))


@dataclass(frozen=True, eq=False)
class Declared(Problem):
    model: Any
    table: pd.DataFrame | None  # None where the rows were read piece by piece
    encoding: Encoding
    rows: Rows
    used: int
    dropped: int = 0
    held: Sequence[Parameter] = ()  # an earlier fit's priors

    @classmethod
    def of(cls, model: Any, table: pd.DataFrame, before: "Declared | None" = None) -> "Declared":
        table, dropped = complete(table)
        require_rows(len(table), dropped)
        encoding = model.encode(table)
        if before is None:
            return cls(model, table, encoding, rows_of(model, table, encoding), len(table), dropped)
        encoding = before.encoding.extended(encoding)
        rows = rows_of(model, table, encoding)
        return cls(
            model, table, encoding, rows, len(table), dropped + before.dropped, before.parameters
        )

    @cached_property
    def parameters(self) -> list[Parameter]:
        for name, values in (self.rows.arrays | self.model.constants()).items():
            tables.require_size({"y": "the response", "X": "a term"}.get(name, name), values)
        return resolve(
            self.model.parameters(self.rows, self.encoding), self.model.priors, self.held
        )

    @cached_property
    def _latent(self) -> Block | None:
        return self.model.latent(self.encoding) if self.model.marginal else None

    @cached_property
    def blocks(self) -> list[Block]:  # type: ignore[override]
        return [x.block for x in self.parameters] + ([self._latent] if self._latent else [])

    @cached_property
    def heading(self) -> Heading:  # type: ignore[override]
        words = self.model.describe(self.rows, self.encoding)
        words = words or f"{self.used:,} row{'s' * (self.used != 1)}"
        return Heading(self.model.title, describe(self.parameters), self.used, self.dropped, words)

    @cached_property
    def _priors(self) -> dict[str, Prior]:
        return dict(pair for x in self.parameters for pair in zip(x.labels, x.prior, strict=True))

    @property
    def default_priors(self) -> list[str]:
        return [label for label, prior in self._priors.items() if prior.origin != "given"]

    @property
    def scaled_priors(self) -> list[str]:
        return [label for label, prior in self._priors.items() if prior.origin == "scaled"]

    @cached_property
    def no_evidence(self) -> str:  # type: ignore[override]
        if names := [label for label, prior in self._priors.items() if not prior.proper]:
            return f"the prior on {listed(names)} is improper"
        if names := self.scaled_priors:
            return (
                f"the default prior on {listed(names)} is scaled to the data, which counts them"
                " twice"
            )
        return ""

    @cached_property
    def target(self) -> Target:  # type: ignore[override]
        hidden = None
        if self._latent:
            labels = [label for x in self.parameters for label in x.labels]
            given = self.model.conditional(self.arrays(), len(self._latent.labels))
            hidden = self._latent, lambda x: given(dict(zip(labels, x.T[:, :, None], strict=True)))
        return declaration.target_of(self.model, self.parameters, self.rows, hidden=hidden)

    @property
    def key(self) -> Any:
        return self if self._latent else (self.rows.key, repr(self.encoding))

    def original(self) -> pd.DataFrame:
        if self.table is None:
            raise InputError(
                "This needs the original rows, and the fit does not hold them: they were read "
                "piece by piece. Fit a table that is in memory, such as a sample of the rows."
            )
        return self.table

    def arrays(self) -> dict[str, np.ndarray]:
        return arrays_of(self.model, self.original(), self.encoding)

    def on(self, arrays: dict[str, np.ndarray], flat: bool = False) -> Any:
        parameters = (
            [declaration.flattened(x) for x in self.parameters] if flat else self.parameters
        )
        coords = dict(self._latent.coords) if self._latent else {}
        return declaration.pymc_model(
            self.model.declare, parameters, arrays | self.model.constants(), coords
        )

    def pymc(self, flat: bool = False) -> Any:
        return self.on(self.arrays(), flat)

    def observed(self) -> dict[str, dict[Block, np.ndarray]]:
        if self.table is None:
            return {}
        y = self.model.response(self.table, self.encoding)
        dims = {f"y_dim_{axis}": range(length) for axis, length in enumerate(y.shape)}
        groups = {"observed_data": {Block("y", dims): y}}
        if (trials := self.model.trials_in(self.table)) is not None:
            groups["constant_data"] = {Block("trials", dims): trials}
        return groups

    def extended(self, more: Any) -> "Declared":
        table = self.model.read(more)
        if self.table is None:
            table, dropped = complete(table)
            require_rows(len(table), dropped)
            rows = self.model.compress(
                Rows.stacked([self.rows, rows_of(self.model, table, self.encoding)])
            )
            used, dropped = self.used + len(table), self.dropped + dropped
            return replace(self, rows=rows, used=used, dropped=dropped, held=self.parameters)
        require_rows(len(table), 0)
        both = tables.joined(self.table, table.set_axis(self.table.columns, axis=1))
        return Declared.of(self.model, both, self)

    def first(self, count: int) -> "Declared":
        table = self.original().iloc[:count]
        rows = rows_of(self.model, table, self.encoding)
        return replace(self, table=table, rows=rows, used=count, dropped=0, held=self.parameters)

    def at(self, new: Any, chunk: int) -> tuple[Any, np.ndarray, Iterator[Any]]:
        table = self.original() if new is None else self.model.read_new(new)
        whole = ~tables.missing(table)
        columns = table[whole] if new is not None else self.model.read_new(table)
        place = np.full(len(table), -1)
        if self._latent:
            place[whole], columns = np.arange(whole.sum()), self.model.placed(columns, self.table)
        elif columns.shape[1]:
            # Rows that repeat, as a coin's all do, are predicted once.
            place[whole] = columns.groupby(list(columns), sort=False, observed=True).ngroup()
            columns = columns.iloc[np.unique(place[whole], return_index=True)[1]]
        else:
            place[whole], columns = 0, columns.iloc[:1]

        def models() -> Iterator[Any]:
            for at in range(0, len(columns), chunk):
                part = columns.iloc[at : at + chunk]
                y = np.zeros(len(part), dtype=self.rows["y"].dtype)
                yield self.on(self.model.inputs(part, self.encoding) | {"y": y}), slice(None)

        return table.index, place, models()

    def replicas(self, truth: np.ndarray, repeats: int, seed: int) -> Iterator["Declared"]:
        arrays, model = self.arrays(), self.pymc()
        batch = max(1, 2_000_000 // arrays["y"].size)
        for at in range(0, repeats, batch):
            values = self.variables(np.tile(truth, (min(batch, repeats - at), 1)))
            for y in forward.simulated(model, values, [seed, at])["y"]:
                yield Sliced.like(self.model, self.encoding, arrays | {"y": y})

    def variables(self, values: np.ndarray) -> dict[str, np.ndarray]:
        named = super().variables(values)
        split = [x for x in self.parameters if len(x.pieces) > 1]
        return named | {name: named[x.name][:, at] for x in split for name, at in x.pieces}

    def log_prior(self, values: np.ndarray) -> dict[str, np.ndarray]:
        few = self.rows.arrays if not self._latent else self.arrays()
        terms = forward.log_prior(self.on(few), self.variables(values))
        for x in self.parameters:
            if len(x.pieces) > 1:
                whole = np.zeros((len(values), len(x.labels)))
                for name, at in x.pieces:
                    term = terms.pop(name, np.zeros(len(values)))
                    whole[:, at] = term if term.ndim == 2 else term[:, None] / len(at)
                terms[x.name] = whole
        return terms

    def within_range(self, draws: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
        kept = np.ones(len(draws[self.parameters[0].name]), dtype=bool)
        for x in self.parameters:
            values = draws[x.name].reshape(len(kept), -1)
            kept &= ((values >= x.lower) & (values <= x.upper)).all(axis=1)
            if x.kind == "ordered":
                kept &= (np.diff(values) > 0).all(axis=1)
        return {name: values[kept] for name, values in draws.items()}

    def sample(self, most: int) -> Any:
        table = self.original()
        if self.model.piecewise and len(table) > most:
            table = table.sample(most, random_state=0)
        return self.on(arrays_of(self.model, table, self.encoding))

    def lines(self) -> list[Cut]:
        return self.model.lines(self.original(), self.encoding)

    def univariate(self) -> np.ndarray | None:
        plain = list(self.rows.arrays) == ["y"] and self.rows["y"].dtype.kind == "f"
        return self.arrays()["y"] if plain else None

    def exact(self, mode: Verdict) -> Exact | None:
        priors = {x.name: x.prior for x in self.parameters}
        return self.model.conjugate(self.rows, priors, mode) if mode.status != "failed" else None

    def tests(self, mle: Verdict, label: int, null: float) -> dict[str, float]:
        return self.model.tests(self.rows, mle, label, null)

    def details(self, values: np.ndarray) -> dict[str, Any]:
        return self.model.details(self, {k: x[0] for k, x in self.variables(values[None]).items()})


@dataclass(frozen=True, eq=False)
class Sliced(Declared):
    """A problem made from arrays that are already checked, as repeated work makes thousands of."""

    whole: dict[str, np.ndarray] | None = None

    @classmethod
    def like(cls, model: Any, encoding: Encoding, arrays: dict[str, np.ndarray]) -> "Sliced":
        rows, whole = compressed(model, Rows.of(arrays)), arrays if model.marginal else None
        return cls(model, None, encoding, rows, len(arrays["y"]), whole=whole)

    def arrays(self) -> dict[str, np.ndarray]:
        return self.whole or super().arrays()
