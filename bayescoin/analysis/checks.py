"""Checks of the model against its rows: the residuals, and findings on what they show."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from bayescoin.analysis.misfits import MEAN, Misfit, misfits
from bayescoin.analysis.pipeline import Finding, Solution
from bayescoin.errors import InputError, listed
from bayescoin.problem.base import Problem
from bayescoin.problem.observations import Observations
from bayescoin.sample.posterior import Posterior

MOST_ROWS = 20_000  # that are checked, where the fit itself works on fewer
MOST_NAMED, DRAWS = 3, 3
# For a model that names no call of its own.
REMEDIES = {
    "overdispersion": "Try a distribution with a spread of its own in bc.from_pymc, such as"
    " pm.NegativeBinomial, pm.BetaBinomial, or pm.Normal with sigma unknown.",
    "excess_zeros": "Try one of PyMC's ZeroInflated or Hurdle distributions in bc.from_pymc.",
    "outliers": "Check such rows, and refit() without any that is a slip; or try heavier tails in"
    " bc.from_pymc, such as pm.StudentT.",
    "unequal_variance": "Let the spread depend on it, in bc.from_pymc.",
    "curvature": "Try a square, an interaction or a transformed response.",
}


def points_for(problem: Problem, estimates: list, posterior: Posterior | None) -> np.ndarray:
    """The first of these that is a proper point; or else a few draws.

    With latents it is always draws, since their modes are closer to the rows than the truth is.
    """
    own = len(problem.own_labels)
    for x in [] if problem.latent_labels and posterior else estimates:
        values = np.asarray(x.values)[:own]
        if x.status in ("ok", "boundary") and np.isfinite(values).all():
            return values[None]
    return (
        posterior.flat[:: -len(posterior.flat) // DRAWS, :own] if posterior else np.empty((0, own))
    )


def residuals(problem: Problem, points: np.ndarray, most: int | None = None) -> list[Observations]:
    if not len(points):
        raise InputError("Residuals need a MAP or draws, and the fit has neither.")
    if not (found := problem.observations(points[0], most)[0]):
        raise InputError(
            "Residuals need observed rows that are independent given the parameters, with a CDF or"
            " a way to simulate them. Use to_arviz('posterior_predictive')."
        )
    return found


def as_series(found: list[Observations]) -> pd.Series:
    each = {x.name: pd.Series(x.residuals, x.index, name="residual") for x in found}
    return pd.concat(each, names=["variable"]) if len(each) > 1 else each[found[0].name]


def findings(fit: Solution) -> list[Finding]:
    """At the MLE, so that a prior's doing is not put down to the likelihood. Draws must agree."""
    points = points_for(fit.problem, [fit.mle, fit.mode], fit.posterior)
    found = dict(_at(fit.problem, points[0])) if len(points) else {}
    for point in points[1:]:
        if found:
            again = dict(_at(fit.problem, point))
            found = {key: x for key, x in found.items() if key in again}
    return list(found.values())


def _at(problem: Problem, point: np.ndarray) -> Iterator[tuple[tuple[str, str], Finding]]:
    try:
        found, sampled = problem.observations(point, MOST_ROWS)
    except InputError:  # it holds no rows, or they cannot be simulated
        return
    fitted = len(set(problem.own_labels) - problem.latent_labels)
    for seen in found:
        rows, whose = sampled or len(seen.y), f"In {seen.name}: " * (len(found) > 1)
        own = list(misfits(seen, round(fitted * rows / max(problem.heading.rows, rows)), rows))
        for x in own:
            call = problem.model.instead(x.code, x.column)
            remedy = f"Try {call}." if call else REMEDIES[x.code]
            if x.code == "excess_zeros" and own[0].code == "overdispersion":
                remedy += " Either fault can cause the other: compare_models tells which fits."
            yield (
                (seen.name, x.code),
                Finding(x.code, None, f"{whose}{_described(x, seen, rows)} {remedy}"),
            )


def _described(x: Misfit, seen: Observations, rows: int) -> str:
    column = (
        "a predictor"
        if x.column.startswith("#")
        else "the fitted mean"
        if x.column == MEAN
        else x.column
    )
    if x.code == "overdispersion":
        return (
            f"The data vary about {x.size:,.1f} times as much as the model allows, so its intervals"
            f" should be about {np.sqrt(x.size):,.1f} times as wide. Its p-values are too small."
        )
    if x.code == "excess_zeros":
        return (
            f"{len(x.rows) / rows:.0%} of the rows are zero, where the model expects {x.size:.1%}."
            " Its intervals are too narrow, and its predictions miss the zeros."
        )
    if x.code == "outliers":
        place, at = seen.index.name or "row", list(x.rows)
        names = dict.fromkeys(
            f"{place} {k} ({y:.6g})" for k, y in zip(seen.index[at], seen.y[at], strict=True)
        )
        return (
            f"Far from what the model expects: {listed(names, MOST_NAMED + 1)}, by"
            f" {'up to ' * (len(names) > 1)}{x.size:,.0f} sd of the other rows. That pulls the"
            " estimates and distorts the intervals."
        )
    if x.code == "unequal_variance":
        return (
            f"The spread changes with {column}, by a factor of {x.size:,.1f} more than the model"
            " allows, so intervals are too narrow where it is wide, and too wide elsewhere."
        )
    return (
        f"The response curves along {column}: that is {min(x.size, 0.99):.0%} of the variance that"
        " the model leaves, so its predictions are biased and its intervals miss."
    )
