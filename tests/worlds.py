"""Each family in SciPy's terms: the independent truth for its density, its mean and its data."""

import numpy as np
import pandas as pd
from scipy import special, stats

CUTS = np.array([-0.5, 0.6, 1.7])


class Spare:
    """With the chance 1 - psi of a zero."""

    def __init__(self, psi, base):
        self.psi, self.base, self.counts = psi, base, hasattr(base.dist, "pmf")

    def logpdf(self, y):
        own = self.base.pmf(y) if self.counts else self.base.pdf(y)
        return np.log(self.psi * own + (1 - self.psi) * (y == 0))

    def cdf(self, y):
        return 1 - self.psi + self.psi * self.base.cdf(y)

    def mean(self):
        return self.psi * self.base.mean()

    def rvs(self, random_state):
        values = self.base.rvs(random_state=random_state)
        return values * (random_state.random(len(values)) < self.psi)


class Ratings:
    """From 1 upwards."""

    def __init__(self, eta, cuts):
        self.below = special.expit(np.r_[-np.inf, cuts, np.inf] - eta[:, None])

    def cdf(self, y):
        return self.below[np.arange(len(y)), y]

    def logpdf(self, y):
        return np.log(self.cdf(y) - self.cdf(y - 1))

    def mean(self):
        return (1 - self.below).sum(axis=1)

    def rvs(self, random_state):
        return (random_state.random((len(self.below), 1)) > self.below).sum(axis=1)


def negative_binomial(eta, alpha):
    return stats.nbinom(alpha, alpha / (alpha + np.exp(eta)))


# The distribution, and true values of its other parameters in the order of their labels.
WORLDS = {
    "normal": (stats.norm, [1.3]),
    "student_t": (lambda eta, sigma, nu: stats.t(nu, eta, sigma), [0.8, 3.0]),
    "binomial": (lambda eta: stats.bernoulli(special.expit(eta)), []),
    "poisson": (lambda eta: stats.poisson(np.exp(eta)), []),
    "negative_binomial": (negative_binomial, [1.5]),
    "zero_inflated_poisson": (lambda eta, psi: Spare(psi, stats.poisson(np.exp(eta))), [0.7]),
    "zero_inflated_negative_binomial": (
        lambda eta, psi, alpha: Spare(psi, negative_binomial(eta, alpha)),
        [0.7, 3.0],
    ),
    "gamma": (lambda eta, alpha: stats.gamma(alpha, scale=np.exp(eta) / alpha), [2.5]),
    "lognormal": (lambda eta, sigma: stats.lognorm(sigma, scale=np.exp(eta)), [0.6]),
    "hurdle_lognormal": (
        lambda eta, sigma, psi: Spare(psi, stats.lognorm(sigma, scale=np.exp(eta))),
        [0.6, 0.6],
    ),
    "weibull": (lambda eta, alpha: stats.weibull_min(alpha, scale=np.exp(eta)), [1.6]),
    "beta": (lambda eta, nu: stats.beta(nu * special.expit(eta), nu * special.expit(-eta)), [12.0]),
    "ordinal": (lambda eta, *cuts: Ratings(eta, cuts), list(CUTS)),
}


def log_density(dist, y):
    return dist.logpmf(y) if hasattr(getattr(dist, "dist", None), "pmf") else dist.logpdf(y)


def at(family, table, values):
    """The rows' distribution under `y ~ x + g`, at values in the order of the labels."""
    values = list(values) if family != "ordinal" else [0.0, *values]
    eta = values[0] + values[1] * table.x.to_numpy() + values[2] * (table.g == "b").to_numpy()
    return WORLDS[family][0](eta, *values[3:])


def truth(family):
    return [*[1.0] * (family != "ordinal"), 0.5, -0.4, *WORLDS[family][1]]


def world(family, rows, seed=0, values=None):
    rng = np.random.default_rng(seed)
    table = pd.DataFrame({"x": rng.normal(size=rows), "g": np.resize(["a", "b"], rows)})
    dist = at(family, table, truth(family) if values is None else values)
    return table.assign(y=dist.rvs(random_state=rng))
