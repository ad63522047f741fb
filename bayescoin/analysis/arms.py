"""The arms of an A/B test: the groups of a coin, a mean or a pooled model, and classical tests."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import chdtrc, fdtrc, xlogy

from bayescoin.analysis.levels import compared, place_of, with_baseline
from bayescoin.data.rows import each_group
from bayescoin.errors import InputError
from bayescoin.problem.base import Problem
from bayescoin.problem.from_table import FromTable
from bayescoin.sample.posterior import PROB, Posterior

FEWEST_EXPECTED = 5  # Cochran's rule: with fewer in a cell, chi-squared gives way to Fisher's test


class Comparison(NamedTuple):
    """What a fit with groups leads with."""

    table: pd.DataFrame  # a contrast's posterior columns, with each arm's own data and test
    baseline: Any
    best: str
    rates: bool  # or means
    overall: float  # the p-value that all arms are alike


class Arms:
    def __init__(self, problem: FromTable) -> None:
        self.problem, self.name = problem, problem.model.reader.group or "group"
        (self.block,) = (x for x in problem.blocks if x.name == problem.model.compared)
        self.levels, self.first = (
            self.block.coords["group"],
            problem.labels.index(self.block.labels[0]),
        )
        self.rates = problem.rows["y"].dtype.kind == "i"

    @classmethod
    def of(cls, problem: Problem | None) -> Arms | None:
        grouped = isinstance(problem, FromTable) and problem.model.compared and problem.coords
        return cls(problem) if grouped else None  # type: ignore[arg-type]

    def chosen(self, levels: Any, baseline: Any) -> tuple[np.ndarray, int]:
        """The places of these levels among all, and that of the baseline among these."""
        if pd.api.types.is_list_like(levels):
            levels = [place_of(x, self.levels) for x in levels]
        baseline = None if baseline is None else place_of(baseline, self.levels)
        places, at = with_baseline(range(len(self.levels)) if levels is None else levels, baseline)
        return np.array(places), at

    def index(self, places: np.ndarray) -> pd.Index:
        return pd.Index([self.levels[k] for k in places], name=self.name)

    def data(self) -> np.ndarray:
        """For each arm: its trials or values, their mean, and the variance of that mean."""
        problem = self.problem
        if problem.integrated:
            arrays = problem.arrays()
            count = np.bincount(arrays["index"], arrays.get("trials"), len(self.levels))
            raw = problem.model.details(problem.original(), problem.encoding, {})["raw"]
            return np.column_stack([count, raw, np.full(len(raw), np.nan)])
        count, mean, sd = np.transpose(
            [(x.count, *x.moments(x["y"])) for x in each_group(problem.rows)]
        )
        known = problem.model.constants().get("sigma")
        with np.errstate(all="ignore"):
            return np.column_stack(
                [count, mean, known**2 / count if known else sd**2 / (count - 1)]
            )

    @np.errstate(all="ignore")
    def test(self, data: np.ndarray) -> dict[str, float]:
        """That these arms are alike: by the likelihood ratio, or for means by Welch's F."""
        (count, mean, variance), df = data.T, len(data) - 1
        if self.rates:
            cells = _cells(data)
            statistic = max(2 * xlogy(cells, np.where(cells, cells / _expected(cells), 1)).sum(), 0)
            return {"statistic": statistic, "df": df, "p_value": chdtrc(df, statistic)}
        shares = 1 / variance / (1 / variance).sum()
        statistic = ((mean - shares @ mean) ** 2 / variance).sum()
        if self.problem.model.constants():  # sigma is known
            return {"statistic": statistic, "df": df, "p_value": chdtrc(df, statistic)}
        rest = df * (df + 2) / (3 * ((1 - shares) ** 2 / (count - 1)).sum())
        statistic /= df + 2 * df * (df - 1) / (3 * rest)
        return {
            "statistic": statistic,
            "df": df,
            "p_value": fdtrc(df, rest, statistic),
            "df_resid": rest,
        }

    def _pair(self, data: np.ndarray) -> tuple[float, str]:
        """The usual test of two arms, and its name."""
        from scipy.stats import fisher_exact

        if not self.rates:
            name = "the z test" if self.problem.model.constants() else "Welch's t test"
            return self.test(data)["p_value"], name
        if (expected := _expected(cells := _cells(data))).min() < FEWEST_EXPECTED:
            return fisher_exact(cells.astype(np.int64)).pvalue, "Fisher's exact test"
        return chdtrc(1, ((cells - expected) ** 2 / expected).sum()), "the two-proportion z test"

    def comparison(
        self, posterior: Posterior, levels: Any = None, baseline: Any = None, best: str = "high"
    ) -> Comparison:
        places, at = self.chosen(levels, baseline)
        draws, data = posterior.flat[:, self.first + places], self.data()[places]
        table = pd.DataFrame(compared(draws, at, best, PROB), self.index(places))
        table[["low", "high"]] = np.quantile(draws, [(1 - PROB) / 2, (1 + PROB) / 2], axis=0).T
        table["count"], table["observed"] = data[:, 0], data[:, 1]
        if not (draws[:, at] > 0).all():  # a ratio to what may be zero or negative says nothing
            table[["lift", "lift_lower", "lift_upper"]] = np.nan
        overall, tests = np.nan, [(np.nan, "")] * len(data)
        if not self.problem.integrated:
            overall = self.test(data)["p_value"]
            tests = [x if k == at else self._pair(data[[at, k]]) for k, x in enumerate(tests)]
        table["p_value"], table["test"] = zip(*tests, strict=True)
        return Comparison(table, table.index[at], best, self.rates, overall)

    def require_own(self, column: Any, at: Any, by: Any) -> None:
        if column not in (None, self.name, self.block.name) or at or by:
            raise InputError(
                f"This model compares the levels of {self.name!r} and has no other predictor, so"
                " contrast() takes no other column, at= or by=."
            )


def _cells(data: np.ndarray) -> np.ndarray:
    """Each arm's successes and failures."""
    return (data[:, :1] * np.column_stack([data[:, 1], 1 - data[:, 1]])).round()


def _expected(cells: np.ndarray) -> np.ndarray:
    return np.outer(cells.sum(axis=1), cells.sum(axis=0)) / cells.sum()
