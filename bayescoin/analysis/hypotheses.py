"""Tests of one parameter against a value."""

from typing import Any

import numpy as np
import pandas as pd
from scipy.special import chdtr, chdtrc, ndtr, stdtr

from bayescoin.analysis.conjugate import Exact
from bayescoin.analysis.evidence import log_marginal, prior_alone
from bayescoin.engine.estimate import Verdict
from bayescoin.engine.posterior import Posterior
from bayescoin.engine.profile import profile_at
from bayescoin.engine.sampler import Settings
from bayescoin.engine.target import Target
from bayescoin.errors import InputError


@np.errstate(all="ignore")
def test(
    problem: Any,
    label: int,
    null: float,
    mle: Verdict,
    posterior: Posterior,
    exact: Exact | None,
    prob_greater: float,
    settings: Settings,
) -> pd.Series:
    target, name = problem.target, problem.labels[label]
    j = target.own_coordinate(label)
    lower, upper = target.natural[:, j] if j >= 0 else (-np.inf, np.inf)
    if not (lower <= null <= upper and np.isfinite(null)):
        raise InputError(
            f"The null {null:g} is outside the range of {name!r}, {lower:g} to {upper:g}."
        )
    classical = {"z": (mle.values[label] - null) / mle.se[label]} | problem.tests(mle, label, null)
    ratio = chdtrc(1, 2 * np.maximum(profile_at(mle, label, np.array([null]))[0], 0))
    results = {
        "z": classical["z"],
        "p_value": 2 * ndtr(-abs(classical["z"])),
        # On an edge, half of the estimates would sit on the null itself.
        "p_likelihood_ratio": ratio / 2 if null in (lower, upper) and ratio < 0.9999 else ratio,
        "prob_greater": prob_greater,
        "bf01": np.nan,
    }
    if not problem.scaled_priors:
        log_factor = _log_bayes_factor(target, label, j, null, posterior, exact, settings)
        results["bf01"] = np.exp(log_factor)
    return pd.Series(results | classical, name=f"{name} = {null:g}", dtype=float)


def normal_tests(rows: float, mle: Verdict, label: int, null: float) -> dict[str, float]:
    """The exact test in a normal linear model: t for a coefficient; chi-squared for sigma, last."""
    df = np.nan
    if mle.found and mle.status in ("ok", "not_identified"):
        rank = len(mle.found.best.peak.free) - 1  # the coefficients that stay free off a ridge
        df = round(rows) - rank
    if label == len(mle.values) - 1:
        squares = rows * (mle.values[label] / null) ** 2
        return {"p_value": 2 * min(chdtr(df, squares), chdtrc(df, squares)), "df": df}
    t = (mle.values[label] - null) / mle.se[label] * np.sqrt(df / rows)
    return {"p_value": 2 * stdtr(df, -abs(t)), "t": t, "df": df}


def _log_bayes_factor(
    target: Target,
    label: int,
    j: int,
    null: float,
    posterior: Posterior,
    exact: Exact | None,
    settings: Settings,
) -> float:
    """Savage and Dickey's ratio: the posterior's density at the null over the prior's."""
    if exact and exact.prior:
        return exact.marginal(label).logpdf(null) - exact.prior.marginal(label).logpdf(null)
    if j < 0:
        return np.nan
    lower, upper = target.support[:, j]
    if not lower <= null <= upper or lower == upper:
        return np.nan
    before = log_marginal(prior_alone(target), j, null, 0.0, None, settings)
    if not np.isfinite(before):
        return np.nan
    if exact:
        return exact.marginal(label).logpdf(null) - before
    return log_marginal(target, j, null, 1.0, posterior.inputs, settings) - before
