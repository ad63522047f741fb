"""The families of a regression. Each is a PyMC distribution of the linear predictor, `eta`."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from bayescoin.models.ratings import Rating
from scipy.special import logit

from bayescoin.data import responses
from bayescoin.data.responses import COUNTS, FROM_ZERO, OUTCOMES, POSITIVE, RATINGS, REAL, SHARES


class Rough(NamedTuple):
    """A first look at the response, from which default priors and starts are taken."""

    mean: float  # as it is given
    zeros: float  # their share
    scale: float  # on the linear predictor's scale: its sd,
    rest: float  # and that of what least squares leaves


class Other(NamedTuple):
    """A parameter beside the coefficients."""

    prior: str
    start: float
    scaled: bool = True  # to the data
    upper: float = np.inf


def sigma(y: Rough) -> Other:
    return Other(f"HalfNormal({2.5 * y.scale})", y.rest)


def psi(y: Rough) -> Other:
    return Other("Beta(1, 1)", np.clip(1 - y.zeros, 0.05, 0.9), scaled=False, upper=1)


def dispersion(y: Rough) -> Other:
    """Where alpha is the mean, the variance is twice Poisson's."""
    return Other(f"LogNormal({np.log1p(y.mean)}, 2)", 2.0)


def shape(guess: float) -> Other:
    return Other(f"HalfNormal({10 * guess})", guess)


@dataclass(frozen=True)
class Family:
    distribution: Callable[..., Any]  # of eta and the other parameters
    response: responses.Numbers
    link: str
    others: Mapping[str, Callable[[Rough], Other]] = field(default_factory=dict)
    linearised: Callable[[np.ndarray], np.ndarray] | None = None  # the response on eta's scale
    options: str = "censored"  # those that it takes, beside weights
    extra_starts: int = 0  # more than none where the likelihood may have several maxima
    instead: Mapping[str, str] = field(default_factory=dict)  # the family to try, by misfit

    def __reduce__(self) -> str:
        return self.distribution.__name__  # it is pickled as that name in this module


FAMILIES: dict[str, Family] = {}


def family(*about: Any, **more: Any) -> Callable[[Callable], Family]:
    return lambda declared: FAMILIES.setdefault(declared.__name__, Family(declared, *about, **more))


@family(REAL, "identity", {"sigma": sigma}, np.asarray, instead={"outliers": "student_t"})
def normal(eta: Any, sigma: Any) -> Any:
    return pm.Normal.dist(eta, sigma)


@family(
    REAL,
    "identity",
    {"sigma": sigma, "nu": lambda y: Other("Gamma(2, 0.1)", 5.0, False)},
    np.asarray,
    extra_starts=2,
)
def student_t(eta: Any, sigma: Any, nu: Any) -> Any:
    return pm.StudentT.dist(nu, mu=eta, sigma=sigma)


@family(OUTCOMES, "logit", options="trials")
def binomial(eta: Any, trials: Any = None) -> Any:
    return (
        pm.Bernoulli.dist(logit_p=eta) if trials is None else pm.Binomial.dist(trials, logit_p=eta)
    )


WIDER = dict.fromkeys(["overdispersion", "outliers"], "negative_binomial")


@family(
    COUNTS,
    "log",
    options="exposure censored",
    instead=WIDER | {"excess_zeros": "zero_inflated_poisson"},
)
def poisson(eta: Any) -> Any:
    return pm.Poisson.dist(pt.exp(eta))


@family(
    COUNTS,
    "log",
    {"alpha": dispersion},
    options="exposure censored",
    instead={"excess_zeros": "zero_inflated_negative_binomial"},
)
def negative_binomial(eta: Any, alpha: Any) -> Any:
    return pm.NegativeBinomial.dist(n=alpha, p=pt.sigmoid(pt.log(alpha) - eta))


@family(
    COUNTS,
    "log",
    {"psi": psi},
    options="exposure",
    extra_starts=1,
    instead=dict.fromkeys(WIDER, "zero_inflated_negative_binomial"),
)
def zero_inflated_poisson(eta: Any, psi: Any) -> Any:
    return pm.ZeroInflatedPoisson.dist(psi, pt.exp(eta))


@family(COUNTS, "log", {"psi": psi, "alpha": dispersion}, options="exposure", extra_starts=1)
def zero_inflated_negative_binomial(eta: Any, psi: Any, alpha: Any) -> Any:
    return pm.ZeroInflatedNegativeBinomial.dist(psi, n=alpha, p=pt.sigmoid(pt.log(alpha) - eta))


@family(
    POSITIVE,
    "log",
    {"alpha": lambda y: shape(y.rest**-2 + 1 / y.rest / 2)},
    np.log,
    instead={"outliers": "lognormal"},
)
def gamma(eta: Any, alpha: Any) -> Any:
    return pm.Gamma.dist(alpha, alpha * pt.exp(-eta))


@family(POSITIVE, "identity", {"sigma": sigma}, np.log)
def lognormal(eta: Any, sigma: Any) -> Any:
    return pm.LogNormal.dist(eta, sigma)


@family(FROM_ZERO, "identity", {"sigma": sigma, "psi": psi}, np.log, options="")
def hurdle_lognormal(eta: Any, sigma: Any, psi: Any) -> Any:
    return pm.HurdleLogNormal.dist(psi, eta, sigma)


# The log of a Weibull value has an sd of 1.28 over its shape.
@family(
    POSITIVE,
    "log",
    {"alpha": lambda y: shape(1.28 / y.rest)},
    np.log,
    instead={"outliers": "lognormal"},
)
def weibull(eta: Any, alpha: Any) -> Any:
    return pm.Weibull.dist(alpha, pt.exp(eta))


@family(
    SHARES, "logit", {"nu": lambda y: shape(1 + 1 / (y.rest**2 * y.mean * (1 - y.mean)))}, logit
)
def beta(eta: Any, nu: Any) -> Any:
    return pm.Beta.dist(nu * pt.sigmoid(eta), nu * pt.sigmoid(-eta))


@family(RATINGS, "logit", options="")
def ordinal(eta: Any, cutpoint: Any, scores: Any) -> Any:
    return Rating.dist(eta, cutpoint, scores)
