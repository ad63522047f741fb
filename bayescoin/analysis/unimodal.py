"""Proofs that a posterior has one mode, which spare the search for others."""

from collections.abc import Sequence

import numpy as np

from bayescoin.inputs.parameters import Parameter
from bayescoin.inputs.priors import Prior

_LOG_CONCAVE = {"Flat", "HalfFlat", "DiracDelta", "Uniform", "Normal", "HalfNormal", "Exponential"}
_LOG_CONCAVE |= {"TruncatedNormal", "Laplace", "Logistic"}
# These are log-concave where so many of their first numbers, the shapes, are at least one.
_SHAPES = {"Gamma": 1, "Beta": 2, "Dirichlet": 1}
# Priors on a scale that fall from zero on, ever more steeply on the log scale.
_FALLING = {"HalfFlat", "HalfNormal", "HalfCauchy", "Exponential"}


def _is_log_concave(prior: Prior) -> bool:
    if prior.family in _SHAPES and prior.dist is None:
        return bool(np.min(prior.numbers[: _SHAPES[prior.family]]) >= 1)
    return prior.family in _LOG_CONCAVE and prior.dist is None


def log_concave(parameters: Sequence[Parameter]) -> bool:
    """Whether every prior is. Times a log-concave likelihood, that has one mode."""
    return all(_is_log_concave(prior) for x in parameters for prior in x.prior)


def normal_model(rows: float, parameters: Sequence[Parameter]) -> bool:
    """For a normal linear model whose coefficients start at least squares, then perhaps sigma.

    Under Normal priors, the best coefficients at a variance v leave the sum of squares S(v), and
    the modes solve S(v) = v (n - 1 + g), where g ≥ 0 rises with v for a falling prior on sigma.
    The slope of S is at most 8/27 of the squared distance of least squares from the prior's mean,
    in the prior's sds. While that is less than n - 1, the two sides cross once.
    """
    if len(parameters) == 1:
        return log_concave(parameters)
    beta, sigma = parameters
    if sigma.prior[0].family == "DiracDelta":
        return log_concave([beta])
    if sigma.prior[0].family not in _FALLING or any(x.dist is not None for x in beta.prior):
        return False
    if any(prior.family not in ("Normal", "Flat") for prior in beta.prior):
        return False
    pairs = zip(beta.prior, beta.under_prior(np.ravel(beta.start)).tolist(), strict=True)
    distances = [(x - prior.numbers[0]) / prior.numbers[1] for prior, x in pairs if prior.proper]
    return bool(np.hypot.reduce([0.0, *distances]) < np.sqrt(27 / 8 * max(rows - 1, 0)))
