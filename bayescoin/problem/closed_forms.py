"""What algebra gives: conjugate posteriors, and proofs that a posterior has one mode."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from bayescoin.data.rows import Rows, each_group, tally
from bayescoin.optimise.maximum import Maximum
from bayescoin.problem.parameters import Parameter
from bayescoin.problem.priors import Prior

ByName = dict[str, list[Prior]]


class Exact(NamedTuple):
    """The marginals of a conjugate posterior: SciPy's name, and two arguments for each label."""

    family: str  # "beta" (a, b), "gamma" (shape, scale) or "norm" (mean, sd)
    first: np.ndarray
    second: np.ndarray
    weight: float = np.nan  # the MAP's weight on the MLE, where it is a weighted mean
    prior: Exact | None = None  # the prior's marginals, where they are not a coordinate's

    @property
    def support(self) -> np.ndarray:
        return np.array({"beta": (0, 1), "gamma": (0, np.inf)}.get(self.family, (-np.inf, np.inf)))

    def mode(self) -> np.ndarray:
        if self.family == "beta":
            return beta_mode(self.first, self.second)[0]
        return np.maximum(self.first - 1, 0) * self.second if self.family == "gamma" else self.first

    def marginal(self, at: Any = slice(None)) -> Any:
        from scipy import stats

        if self.family == "gamma":
            return stats.gamma(self.first[at], scale=self.second[at])
        return getattr(stats, self.family)(self.first[at], self.second[at])


@np.errstate(all="ignore")
def beta_mode(a: np.ndarray, b: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The mode of each Beta(a, b), with the standard error and status that the engine gives."""
    above, below, least = np.maximum(a - 1, 0), np.maximum(b - 1, 0), np.minimum(a, b)
    mode = np.where((a < 1) ^ (b < 1), b < 1, above / (above + below))
    cases = {"unbounded": least < 1, "not_identified": (a == 1) & (b == 1), "boundary": least == 1}
    se = np.where(least > 1, np.sqrt(mode * (1 - mode) / (above + below)), np.nan)
    return mode, se, np.select(list(cases.values()), list(cases), "ok")


def beta_binomial(rows: Rows, priors: ByName, mode: Maximum) -> Exact | None:
    if not all(shapes := [prior.beta_shapes for prior in priors["theta"]]):
        return None
    before, count = np.array(shapes).T, rows.count
    alone = len(shapes) == 1 and before.min() >= 1 and count
    a, b = before + np.transpose([tally(x) for x in each_group(rows)])
    weight = count / (count + before.sum() - 2) if alone else np.nan
    return Exact("beta", a, b, weight, Exact("beta", before[0], before[1]))


def dirichlet_multinomial(rows: Rows, priors: ByName, mode: Maximum) -> Exact:
    before = np.array(priors["p"][0].numbers[0])
    after = before + np.bincount(rows["y"], rows.weights, len(before))
    prior = Exact("beta", before, before.sum() - before)
    return Exact("beta", after, after.sum() - after, prior=prior)


def gamma_rate(prior: Prior, events: float, time: float) -> Exact | None:
    """The rate of so many events in so much time."""
    known = {"Gamma": prior.numbers, "Exponential": (1, *prior.numbers), "HalfFlat": (1, np.inf)}
    if prior.family not in known:
        return None
    shape, rate = known[prior.family][0] + events, time + 1 / known[prior.family][1]
    return Exact("gamma", np.array([shape]), np.array([1 / rate])) if rate else None


def gaussian(rows: Rows, priors: ByName, mode: Maximum) -> Exact | None:
    """Under a known sigma and Normal or flat priors, the posterior is the normal at the MAP."""
    first, *others = each = [prior for x in priors.values() for prior in x]
    if "sigma" in priors or mode.status != "ok" or {x.family for x in each} - {"Normal", "Flat"}:
        return None
    alone = first.proper and not others
    weight = round(1 - (mode.se[0] / first.numbers[1]) ** 2, 9) if alone else np.nan
    return Exact("norm", mode.values[: len(each)], mode.se[: len(each)], weight)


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


def log_concave(rows: Rows, parameters: Sequence[Parameter]) -> bool:
    """Whether every prior is. Times a log-concave likelihood, that has one mode."""
    return all(_is_log_concave(prior) for x in parameters for prior in x.prior)


def normal_model(rows: Rows, parameters: Sequence[Parameter]) -> bool:
    """For a normal linear model whose coefficients start at least squares, then perhaps sigma.

    Under Normal priors, the best coefficients at a variance v leave the sum of squares S(v), and
    the modes solve S(v) = v (n - 1 + g), where g ≥ 0 rises with v for a falling prior on sigma.
    The slope of S is at most 8/27 of the squared distance of least squares from the prior's mean,
    in the prior's sds. While that is less than n - 1, the two sides cross once.
    """
    if len(parameters) == 1:
        return log_concave(rows, parameters)
    beta, sigma = parameters
    if sigma.prior[0].family == "DiracDelta":
        return log_concave(rows, [beta])
    if sigma.prior[0].family not in _FALLING or any(x.dist is not None for x in beta.prior):
        return False
    if any(prior.family not in ("Normal", "Flat") for prior in beta.prior):
        return False
    pairs = zip(beta.prior, beta.under_prior(np.ravel(beta.start)).tolist(), strict=True)
    distances = [(x - prior.numbers[0]) / prior.numbers[1] for prior, x in pairs if prior.proper]
    return bool(np.hypot.reduce([0.0, *distances]) < np.sqrt(27 / 8 * max(rows.count - 1, 0)))


def normal_groups(rows: Rows, parameters: Sequence[Parameter]) -> bool:
    """For a mean, then perhaps a sigma, of each group."""
    return all(
        normal_model(own, [replace(x, prior=[x.prior[k]], start=x.start[k]) for x in parameters])
        for k, own in enumerate(each_group(rows))
    )
