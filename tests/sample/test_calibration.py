"""Simulation-based calibration: a truth drawn from the prior has a uniform rank among the draws."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from worlds import world as of_family

import bayescoin as bc

X = np.linspace(-1, 3, 15)


def a_coin(rng):
    theta = stats.truncnorm(-0.3 / 0.4, 0.7 / 0.4, 0.3, 0.4).rvs(random_state=rng)
    return [theta], {"heads": rng.binomial(12, theta), "flips": 12}


def a_mean(rng):
    mu, sigma = rng.normal(1, 2), rng.gamma(3, 1 / 2)
    return [mu, sigma], rng.normal(mu, sigma, 8)


def a_line(rng):
    a, b, sigma = rng.normal(0, 2), rng.laplace(0, 1), rng.gamma(3, 1 / 2)
    return [a, b, sigma], {"x": X, "y": rng.normal(a + b * X, sigma)}


def some_slopes(rng):
    beta, sigma, sds = rng.normal(0, 2, 2), rng.gamma(3, 1 / 2), np.abs(rng.normal(0, 1.5, 2))
    cor, g, x = 2 * rng.beta(2, 2) - 1, np.repeat(range(6), 5), np.tile(X[::3], 6)
    effects = rng.multivariate_normal([0, 0], np.outer(sds, sds) * [[1, cor], [cor, 1]], 6)
    y = rng.normal((beta + effects)[g, 0] + (beta + effects)[g, 1] * x, sigma)
    return [*beta, sigma, *sds, cor, *effects.T.ravel()], {"x": x, "g": g, "y": y}


SLOPES = dict.fromkeys(["Intercept", "x"], "Normal(0, 2)")
SLOPES |= {"sigma": "Gamma(3, 2)", "sd": "HalfNormal(1.5)", "cor": "LKJ(2)"}


def a_family(family, priors, others):
    """Its model, and its world: the priors' draws, and 30 rows at each."""

    def draw(rng):
        truth = [*rng.normal(0, 0.7, 3 - (family == "ordinal")), *others(rng)]
        data = of_family(family, 30, rng, truth)
        ratings = pd.Categorical(data.y, [1, 2, 3, 4], True) if family == "ordinal" else data.y
        return truth, data.assign(y=ratings)

    terms = ["beta", *["Intercept"] * (family != "ordinal")]
    priors = dict.fromkeys(terms, "Normal(0, 0.7)") | priors
    return bc.Regression("y ~ x + g", family=family, priors=priors), draw


@pytest.mark.slow
@pytest.mark.parametrize(
    ("model", "world"),
    [
        (bc.Coin(priors={"theta": "Normal(0.3, 0.4)"}), a_coin),
        (bc.GaussianMean(priors={"mu": "Normal(1, 2)", "sigma": "Gamma(3, 2)"}), a_mean),
        (
            bc.LinearRegression(
                "y ~ x",
                priors={"Intercept": "Normal(0, 2)", "x": "Laplace(0, 1)", "sigma": "Gamma(3, 2)"},
            ),
            a_line,
        ),
        (bc.LinearRegression("y ~ x + (1 + x | g)", priors=SLOPES), some_slopes),
        a_family("negative_binomial", {"alpha": "Gamma(3, 1)"}, lambda rng: [rng.gamma(3)]),
        a_family("weibull", {"alpha": "Gamma(6, 3)"}, lambda rng: [rng.gamma(6) / 3]),
        a_family(
            "ordinal", {"cutpoint": "Normal(0, 1.5)"}, lambda rng: np.sort(rng.normal(0, 1.5, 3))
        ),
    ],
)
def test_ranks_are_uniform(model, world, tolerant):
    rng, ranks = np.random.default_rng(0), []
    for seed in range(1000):
        truth, data = world(rng)
        draws = model.fit(data, seed=seed)._result.posterior.flat
        ranks.append((draws[::40][:99] < truth).sum(axis=0))
    for column in np.transpose(ranks):
        assert stats.chisquare(np.bincount(column // 5, minlength=20)).pvalue > 0.001
