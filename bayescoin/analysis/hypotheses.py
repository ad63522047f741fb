"""Tests of one parameter against a value."""

import numpy as np
import pandas as pd
from scipy.special import chdtr, chdtrc, ndtr, stdtr

from bayescoin.analysis.decisions import probability
from bayescoin.analysis.evidence import log_marginal, prior_alone
from bayescoin.analysis.result import Result
from bayescoin.data.angles import wrapped
from bayescoin.data.rows import Rows, each_group, tally
from bayescoin.errors import InputError
from bayescoin.optimise.maximum import Maximum
from bayescoin.problem.from_table import FromTable


@np.errstate(all="ignore")
def test(fit: Result, name: str, null: float) -> pd.Series:
    label, greater = fit.place(name), probability(fit, name, null, None)
    problem, mle = fit.problem, fit.maxima[0.0]
    j = -1 if problem.obstacle else problem.target.own_coordinate(label)
    lower, upper = problem.target.natural[:, j] if j >= 0 else (-np.inf, np.inf)
    if not (lower <= (null := float(null)) <= upper and np.isfinite(null)):
        raise InputError(
            f"The null {null:g} is outside the range of {name!r}, {lower:g} to {upper:g}."
        )
    distance = mle.values[label] - null
    classical = {
        "z": (wrapped(distance) if label in fit.draws.angles else distance) / mle.se[label]
    }
    if isinstance(problem, FromTable) and problem.model.exact_test == "binomial" and j >= 0:
        classical = _binomial(each_group(problem.rows)[label], null)
    elif isinstance(problem, FromTable) and problem.model.exact_test:
        classical |= _normal(problem, mle, label, null)
    ratio = chdtrc(1, 2 * np.maximum(problem.profile(mle, label, np.array([null]))[0], 0))
    results = {
        "z": classical["z"],
        "p_value": 2 * ndtr(-abs(classical["z"])),
        # On an edge, half of the estimates would sit on the null itself.
        "p_likelihood_ratio": ratio / 2 if null in (lower, upper) and ratio < 0.9999 else ratio,
        "prob_greater": greater,
        "bf01": np.nan if problem.scaled else np.exp(_log_bayes_factor(fit, label, j, null)),
    }
    return pd.Series(results | classical, name=f"{name} = {null:g}", dtype=float)


def _binomial(rows: Rows, null: float) -> dict[str, float]:
    from scipy.stats import binomtest

    heads, n = int(tally(rows)[0]), int(rows.count)
    z = (heads - n * null) / np.sqrt(n * null * (1 - null))
    return {"z": z, "p_exact": binomtest(heads, n, null).pvalue if n else np.nan}


def _normal(problem: FromTable, mle: Maximum, label: int, null: float) -> dict[str, float]:
    """The exact test in a normal linear model: t for the coefficients; chi-squared for a sigma."""
    sigmas = [label for x in problem.blocks if x.name == "sigma" for label in x.labels]
    groups, own = each_group(problem.rows), label < len(problem.own_labels)
    if not (sigmas and (own or len(groups) == 1)):
        return {}
    rows, df = groups[label % len(groups)].count, np.nan
    if mle.peak and mle.status in ("ok", "not_identified"):
        df = round(rows) - (len(mle.peak.free) // len(groups) - 1)  # less those off a ridge
    if problem.labels[label] in sigmas:
        squares = rows * (mle.values[label] / null) ** 2
        return {"p_value": 2 * min(chdtr(df, squares), chdtrc(df, squares)), "df": df}
    if problem.labels[label] in problem.moved_by(set(sigmas)):
        return {}
    t = (mle.values[label] - null) / mle.se[label] * np.sqrt(df / rows)
    return {"p_value": 2 * stdtr(df, -abs(t)), "t": t, "df": df}


def _log_bayes_factor(fit: Result, label: int, j: int, null: float) -> float:
    """Savage and Dickey's ratio: the posterior's density at the null over the prior's."""
    if (exact := fit.exact) and exact.prior and fit.marginal(label):
        return exact.marginal(label).logpdf(null) - exact.prior.marginal(label).logpdf(null)
    if j < 0 or label in fit.draws.angles:
        return np.nan
    target = fit.problem.target
    lower, upper = target.support[:, j]
    if not lower <= null <= upper or lower == upper:
        return np.nan
    if not np.isfinite(before := log_marginal(prior_alone(target), j, null, None, fit.settings)):
        return np.nan
    if exact:
        return exact.marginal(label).logpdf(null) - before
    return log_marginal(target, j, null, fit.draws, fit.settings) - before
