"""A regression's expected response, averaged over its rows with one column set to each level."""

import re
from collections.abc import Mapping
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from bayescoin.analysis.levels import place_of, with_baseline
from bayescoin.compile import forward
from bayescoin.data import tables
from bayescoin.data.designs import Design
from bayescoin.data.encoding import labels
from bayescoin.errors import InputError, check_known, listed
from bayescoin.problem.from_table import FromTable
from bayescoin.problem.hooks import Arrays

Some = np.ndarray | slice

CELLS = 500_000  # rows × points at once, so that they stay in the processor's cache
MOST_ROWS = 10_000  # of a contrast's table
# With many rows, most draws are averaged over a sample of them, and corrected from the other draws.
SAMPLED, CHECKED = 1000, 60  # the first sample's rows; exact draws beyond two for each parameter
WORTHWHILE = 4  # a sample must be so many times smaller than the whole
NEGLIGIBLE = 0.005  # in posterior sd: a third of the Monte Carlo error of 4,000 draws
SHIFT = re.compile(r"[+-](\d+\.?\d*|\.\d+)([eE][+-]?\d+)?")


class Averages:
    """For each value of `by` and each level, per trial or unit of exposure."""

    def __init__(
        self, problem: FromTable, column: Any, levels: Any, baseline: Any, at: Any, by: Any
    ) -> None:
        reader = problem.model.reader
        assert isinstance(reader, Design)
        self.problem, self.per, predictors = problem, reader.per, reader.predictor_names
        self.known = reader.levels_of_columns(problem.original(), problem.encoding)
        if column is None and len(predictors) != 1:
            raise InputError(f"Name the predictor to contrast: {listed(predictors, 40) or 'none'}.")
        self.column = column = predictors[0] if column is None else column
        if not isinstance(at, Mapping | None):
            raise InputError(f"at maps each column to one value, as in {{'x': 2}}, not {at!r:.40}.")
        at, by = dict(at or {}), list(by) if pd.api.types.is_list_like(by) else [by] * bool(by)
        check_known("predictor", [str(column), *map(str, at), *by], predictors)
        self.levels, self.baseline = self._levels(levels, baseline)
        shifted = column not in self.known and any(map(_is_shift, self.levels))
        if both := listed(set(at) & {*by, *[column] * (not shifted)}):
            raise InputError(f"{both} cannot both vary and be held by at=.")
        table = reader.predictors(problem.original(), None)
        grouped = table.groupby(
            [labels(table[x]) for x in by] or np.zeros(len(table)), observed=True
        )
        keys, group = grouped.size().index, grouped.ngroup().to_numpy()
        if (count := len(keys) * len(self.levels)) > MOST_ROWS:
            raise InputError(f"The contrast has {count:,} rows, past the limit of {MOST_ROWS:,}.")
        inner = pd.Index(self.levels * len(keys), name=column)
        outer = [keys.get_level_values(k).repeat(len(self.levels)) for k in range(len(by))]
        self.index = pd.MultiIndex.from_arrays([*outer, inner]) if by else inner
        table = table.assign(**{name: self._value(name, x) for name, x in at.items()})
        kept = [x for name, x in table.items() if name != column or shifted]
        alike = table.groupby([group, *kept], sort=False, observed=True).ngroup().to_numpy()
        first = np.unique(alike, return_index=True)[1]
        self.counts = np.bincount(alike, reader.qualifiers(problem.original()).get("weights"))
        self.table, self.group, self.groups = table.iloc[first], group[first], len(keys)
        self.linear = problem.model.linear
        self._model = problem.on(self._arrays(self.table.iloc[:1]))
        self._expected = forward.expectation(self._model, problem.variables(problem.start))

    def _value(self, name: str, value: Any) -> Any:
        """A user's value as the column holds it."""
        if not pd.api.types.is_scalar(value) or pd.isna(value):
            raise InputError(f"{name!r} takes one value at a time, not {value!r:.40}.")
        if name in self.known:
            return self.known[name][place_of(value, self.known[name])]
        if tables.is_dates(self.problem.original()[name]) and isinstance(value, str):
            value = pd.to_datetime(value, errors="coerce") if re.match(r"\d{4}-", value) else value
        (number,) = tables.numbers(
            pd.Series([value], pd.Index(["given"], name="as"), name=name), ""
        )
        return number if isinstance(value, str) else value

    def _levels(self, levels: Any, baseline: Any) -> tuple[list[Any], int]:
        def own(level: Any) -> Any:
            numeric = self.column not in self.known
            return level if numeric and _is_shift(level) else self._value(self.column, level)

        if (
            levels is None
            and self.column not in self.known
            and not (baseline is None or _is_shift(baseline))
        ):
            levels = (
                labels(self.problem.original()[self.column])
                .drop_duplicates()
                .sort_values()
                .tolist()
            )
            if len(levels) > 2:
                raise InputError(
                    f"Give the levels= of {self.column!r} to compare with {baseline!r}."
                )
        levels = self.known.get(self.column, ["+0", "+1"]) if levels is None else levels
        levels = list(map(own, levels)) if pd.api.types.is_list_like(levels) else levels
        return with_baseline(levels, None if baseline is None else own(baseline))

    def _set(self, table: pd.DataFrame, level: Any) -> pd.DataFrame:
        if self.column not in self.known and _is_shift(level):
            if tables.is_dates(values := table[self.column]):
                level = pd.to_datetime(values) + pd.Timedelta(days=float(level))
            else:
                level = tables.numbers(values) + float(level)
        return table.assign(**{self.column: level})

    def _arrays(self, table: pd.DataFrame) -> Arrays:
        y = np.zeros(len(table), self.problem.rows["y"].dtype)
        return self.problem.model.inputs(table, self.problem.encoding) | {"y": y}

    def _weighted(self, level: Any, some: Some) -> tuple[Arrays, sparse.csr_array]:
        """Some of the rows at one level, and the weight of each in each group's average."""
        table, counts, group = self.table.iloc[some], self.counts[some], self.group[some]
        try:
            arrays = self._arrays(table := self._set(table, level))
        except InputError as error:
            remedy = f"{self.column!r} cannot be {level!r} in every row; give other levels=."
            raise InputError(f"{remedy} {error}") from None
        per = tables.numbers(table[self.per[0]]).to_numpy() if self.per else 1.0
        weights = counts / np.bincount(group, counts * per)[group]
        return arrays, sparse.csr_array((weights, (np.arange(len(group)), group)))

    @cached_property
    def _mean_rows(self) -> list[tuple[Arrays, sparse.csr_array]]:
        """Where the expected response is linear in a row, each group's mean row stands for all."""
        each, alone = (
            (self._weighted(x, np.s_[:]) for x in self.levels),
            sparse.eye_array(self.groups).tocsr(),
        )
        return [({k: weights.T @ x for k, x in arrays.items()}, alone) for arrays, weights in each]

    def __call__(self, values: np.ndarray, some: Some = np.s_[:]) -> np.ndarray:
        """At each row of labelled values: an array of groups × levels."""
        variables, step = self.problem.variables(values), max(1, CELLS // len(values))
        found = np.zeros((len(values), self.groups, len(self.levels)))
        each = self._mean_rows if self.linear else (self._weighted(x, some) for x in self.levels)
        for k, (arrays, weights) in enumerate(each):
            for at in range(0, weights.shape[0], step):
                for name, x in arrays.items():
                    self._model[f"{name}_data"].set_value(x[at : at + step], borrow=True)
                found[..., k] += self._expected(variables)[0] @ weights[at : at + step]
        return found

    def at_draws(self, draws: np.ndarray) -> np.ndarray:
        """The average over a sample of rows differs from the whole one by a nearly linear function
        of the parameters. That is fitted on a few draws, and the sample grows until it fits.
        """
        own, rng = draws[:, : len(self.problem.own_labels)], np.random.default_rng(0)
        size, count = SAMPLED, 2 * own.shape[1] + CHECKED
        if self.linear or min(len(self.table) / size, len(own) / count) < WORTHWHILE:
            return self(own)
        exact = self(own[some := rng.choice(len(own), count, replace=False)])
        moves = (own - own.mean(axis=0)) / np.where(np.ptp(own, axis=0), own.std(axis=0), np.inf)
        design = np.column_stack([np.ones(len(own)), moves])
        # Each row's turn within its group, so that no group is left out of a sample.
        turn = pd.Series(rng.random(len(self.table))).groupby(self.group).rank().to_numpy()
        while WORTHWHILE * size <= len(self.table):
            found = self(own, turn <= np.ceil(size / self.groups))
            misses = np.nan_to_num(exact - found[some]).reshape(count, -1)
            found += (design @ np.linalg.lstsq(design[some], misses)[0]).reshape(found.shape)
            # Least squares fits away a part of the error, which its degrees of freedom put back.
            error = (exact - found[some]) * np.sqrt(count / (count - design.shape[1]))
            if (self._spreads(error) <= NEGLIGIBLE * self._spreads(exact)).all():
                return found
            size *= WORTHWHILE
        return self(own)

    def _spreads(self, draws: np.ndarray) -> np.ndarray:
        """Of the averages, and of their differences from the baseline's."""
        return np.array([draws, draws - draws[..., [self.baseline]]]).std(axis=1)


def _is_shift(level: Any) -> bool:
    return isinstance(level, str) and bool(SHIFT.fullmatch(level))
