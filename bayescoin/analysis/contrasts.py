"""What a predictor does on the response's own scale: by the MLE, the MAP and the posterior."""

from typing import Any

import numpy as np
import pandas as pd

from bayescoin.analysis.arms import Arms, Comparison
from bayescoin.analysis.levels import compared
from bayescoin.analysis.result import Result
from bayescoin.errors import InputError, check_known, check_probability
from bayescoin.optimise.delta import Function
from bayescoin.problem.from_table import FromTable

OPTIONS = ["levels", "baseline", "at", "by", "best", "prob"]
COLUMNS = ["expected", "mle", "mle_se", "map", "mean", "lower", "upper"]
COLUMNS += ["lift", "lift_lower", "lift_upper", "prob_better", "prob_best", "expected_loss"]


@np.errstate(all="ignore")
def contrast(
    fit: Result,
    column: str | None = None,
    *,
    levels: Any = None,
    baseline: Any = None,
    at: Any = None,
    by: Any = None,
    best: str = "high",
    prob: float = 0.95,
) -> pd.DataFrame:
    check_probability(prob)
    problem, flat = fit.problem, fit.draws.flat
    if arms := Arms.of(problem):
        arms.require_own(column, at, by)
        places, base = arms.chosen(levels, baseline)

        def expected(values: np.ndarray) -> np.ndarray:
            return values[:, arms.first + places]

        return _table(fit, expected, expected(flat), arms.index(places), base, best, prob)
    if not (isinstance(problem, FromTable) and hasattr(problem.model.reader, "formula")):
        raise InputError(
            "contrast is for a regression, a pooled model, or a coin or a mean with group=. In any"
            " other model, write the difference yourself, as in derive(gap='a - b')."
        )
    from bayescoin.analysis.averages import Averages  # only a regression pays for formulaic

    averages = Averages(problem, column, levels, baseline, at, by)
    draws = averages.at_draws(flat)
    return _table(fit, averages, draws, averages.index, averages.baseline, best, prob)


def _table(
    fit: Result, expected: Function, draws: np.ndarray, index: pd.Index, base: int, *how: Any
) -> pd.DataFrame:
    """The last axis of `draws`, and of what `expected` gives, is the levels."""

    def differences(values: np.ndarray) -> np.ndarray:
        found = expected(values)
        return (found - found[..., [base]]).reshape(len(values), -1)

    columns = {name: x.ravel() for name, x in compared(draws, base, *how).items()}
    for name, maximum in (("mle", fit.maxima[0.0]), ("map", fit.maxima[1.0])):
        if maximum.peak:
            found = fit.problem.linearised(maximum, differences)
            columns[name], columns[f"{name}_se"] = found.values, found.se
            found.se[base :: draws.shape[-1]] = found.values[base :: draws.shape[-1]] = 0.0
    table = pd.DataFrame(columns, index).reindex(columns=COLUMNS)
    table.attrs["baseline"] = index.get_level_values(-1).tolist()[base]
    return table


def asked(fit: Result, given: Any) -> tuple[Comparison | None, pd.DataFrame | None]:
    """What a page leads with, and its contrast: from a column, or `contrast`'s arguments."""
    options = {"column": given} if isinstance(given, str) else dict(given or {})
    check_known("option of a contrast", options, ["column", *OPTIONS[:-1]])
    if not options:
        return fit.comparison, contrast(fit) if fit.comparison else None
    table, arms = contrast(fit, **options), Arms.of(fit.problem)
    own = {k: x for k, x in options.items() if k in ("levels", "baseline", "best")}
    return arms.comparison(fit.draws, **own) if arms else None, table
