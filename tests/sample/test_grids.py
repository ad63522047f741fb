"""Posteriors of one and two parameters that may have several modes, against a grid."""

import numpy as np
import pymc as pm
import pytest
from helpers import codes, seeds
from scipy import stats

import bayescoin as bc

pytestmark = pytest.mark.usefixtures("tolerant")


def axis(*places):
    """A grid that is fine near each (centre, width), and reaches far."""
    t = np.sinh(np.linspace(-9, 9, 1200 // len(places) + 150))
    return np.unique(np.concatenate([centre + width * t for centre, width in places]))


def scales(low, high):
    return np.geomspace(low, high, 500)


def location_prior(rng, centre, width):
    """Its text, its log density, and where that has features."""
    kind = rng.choice(["Normal", "Cauchy", "Laplace", "mixture"])
    if kind != "mixture":
        dist = {"Normal": stats.norm, "Cauchy": stats.cauchy, "Laplace": stats.laplace}[kind]
        return f"{kind}({centre}, {width})", dist(centre, width).logpdf, [(centre, width / 5)]
    w = rng.dirichlet([1, 1, 1])
    means = centre + width * rng.choice([1, 10]) * rng.normal(size=3)
    sds = width * 10 ** rng.uniform(-2.5, 0.5, 3)

    def logp(x):
        return np.logaddexp.reduce(np.log(w) + stats.norm.logpdf(x[..., None], means, sds), axis=-1)

    text = f"NormalMixture({w.tolist()}, {means.tolist()}, {sds.tolist()})"
    return text, logp, list(zip(means, sds, strict=True))


def normal_terms(x, y):
    """The log-likelihood of y ~ Normal(b x, sigma), with b's least squares and its error."""
    best = x @ y / (x @ x)
    rest = ((y - best * x) ** 2).sum()

    def loglik(b, sigma):
        squares = rest + x @ x * (b - best) ** 2
        return -len(y) * np.log(sigma * np.sqrt(2 * np.pi)) - squares / (2 * sigma**2)

    return loglik, best, np.sqrt(rest / len(y) / (x @ x))


def a_mean_or_slope(rng, slope):
    n, unit = int(10 ** rng.uniform(0.6, 2.5)), 10 ** rng.uniform(-3, 3)
    x = rng.normal(1, 1, n) if slope else np.ones(n)
    y = unit * (rng.normal(0, 3 * np.sqrt(n)) * x + rng.normal(size=n))
    text, prior, places = location_prior(rng, 0.0, unit * 10 ** rng.uniform(-0.5, 1))
    noise = unit * 10 ** rng.uniform(0, 1.5)
    loglik, best, se = normal_terms(x, y)
    priors = {"x" if slope else "mu": text, "sigma": f"HalfNormal({noise})"}
    model = (
        bc.LinearRegression("y ~ 0 + x", priors=priors)
        if slope
        else bc.GaussianMean("y", priors=priors)
    )
    grid = [np.union1d(axis((best, se), *places), np.linspace(0, best, 400))]
    grid.append(scales(unit / 100, 5 * noise + 10 * np.abs(y).max()))
    return model, {"x": x, "y": y}, loglik, lambda b, s: prior(b) - (s / noise) ** 2 / 2, grid


def a_known_sigma(rng):
    y = rng.normal(rng.normal(0, 6), 3, rng.integers(1, 12))
    text, prior, places = location_prior(rng, 0.0, 10 ** rng.uniform(-1, 0.7))
    loglik, best, _ = normal_terms(np.ones(len(y)), y)
    grid = [np.union1d(axis((best, 1), *places), np.linspace(-40, 40, 20_001))]
    model = bc.GaussianMean(sigma=3, priors={"mu": text})
    return model, y, lambda mu: loglik(mu, 3), prior, grid


def a_line_under_heavy_tails(rng):
    x = rng.normal(rng.uniform(0, 2), 1, rng.integers(3, 12))
    y = rng.normal(0, 3) + rng.normal(0, 3) * x + rng.normal(size=len(x))
    widths = 10 ** rng.uniform(-2, -0.3, 2)
    priors = {"Intercept": f"Cauchy(0, {widths[0]})", "x": f"Cauchy(0, {widths[1]})"}

    def loglik(a, b):
        return sum(
            -((v - a - b * u) ** 2 + np.log(2 * np.pi)) / 2 for u, v in zip(x, y, strict=True)
        )

    def prior(a, b):
        return -np.log1p((a / widths[0]) ** 2) - np.log1p((b / widths[1]) ** 2)

    near = np.sinh(np.linspace(-6, 6, 120))
    grid = [np.union1d(width * near, np.linspace(-25, 25, 600)) for width in widths]
    return (
        bc.LinearRegression("y ~ x", sigma=1, priors=priors),
        {"x": x, "y": y},
        loglik,
        prior,
        grid,
    )


def clusters(rng, with_scale):
    k, nu = rng.integers(2, 5), rng.choice([1.0, 1.0, 2.0, 4.0])
    centres = rng.normal(0, 10 ** rng.uniform(0.5, 2), k)
    y = np.repeat(centres, rng.integers(2, 9, k))
    y = y + rng.standard_t(nu, len(y)) * rng.choice([0.3, 1])
    centre, width, noise = rng.normal(0, 20), 10 ** rng.uniform(0.5, 2.5), 10 ** rng.uniform(-1, 1)

    def declare(data):
        with pm.Model() as model:
            numbers = pm.Data("numbers", np.array([centre, width, noise, nu]))
            mu = pm.Normal("mu", numbers[0], numbers[1])
            sigma = pm.Gamma("sigma", 2, 2 / numbers[2]) if with_scale else numbers[2]
            pm.StudentT("y", nu=numbers[3], mu=mu, sigma=sigma, observed=pm.Data("seen", data))
        return model

    def loglik(mu, sigma=noise):
        terms = sum(np.log1p(((value - mu) / sigma) ** 2 / nu) for value in y)
        return len(y) * (stats.t.logpdf(0, nu) - np.log(sigma)) - (nu + 1) / 2 * terms

    def prior(mu, sigma=noise):
        return -(((mu - centre) / width) ** 2) / 2 + np.log(sigma) - 2 * sigma / noise

    between = np.linspace(min(y.min(), centre), max(y.max(), centre), 500 if with_scale else 50_000)
    grid = [np.union1d(axis(*((x, 0.3) for x in centres)), between)]
    grid += [scales(0.003, 3000)] * with_scale
    return bc.from_pymc(declare), y, loglik, prior, grid


KINDS = [
    lambda rng: a_mean_or_slope(rng, slope=False),
    lambda rng: a_mean_or_slope(rng, slope=True),
    a_known_sigma,
    a_line_under_heavy_tails,
    lambda rng: clusters(rng, with_scale=False),
    lambda rng: clusters(rng, with_scale=True),
]


@pytest.mark.parametrize("seed", seeds(48, 1000))
def test_no_wrong_ok_and_no_trusted_draws_with_a_wrong_mean(seed):
    model, data, loglik, prior, grid = KINDS[seed % len(KINDS)](np.random.default_rng(seed))
    fit, mesh = model.fit(data, seed=seed), np.meshgrid(*grid, indexing="ij", sparse=True)
    assert (fit.mle.status, fit.map.status) == ("ok", "ok")
    likelihood, mle, mode = loglik(*mesh), fit.mle.values.to_numpy(), fit.map.values.to_numpy()
    posterior = likelihood + prior(*mesh)
    assert loglik(*mle) >= likelihood.max() - 1e-6
    assert loglik(*mode) + prior(*mode) >= posterior.max() - 1e-6

    mass = np.exp(posterior - posterior.max())
    for cells in np.meshgrid(*map(np.gradient, grid), indexing="ij", sparse=True):
        mass *= cells
    means = np.array([(mass * x).sum() for x in mesh]) / mass.sum()
    warned = codes(fit) & {"missed_mode", "divergences", "r_hat", "low_ess"}
    if not warned:  # 4.5 errors are passed by chance in one sweep of these in a hundred
        table = fit.compare()
        assert (np.abs(table["mean"] - means) < 4.5 * table["mcse_mean"]).all()
    assert not (warned and "draws_ok" in codes(fit))
