"""Regressions as people write them have PyMC's own density and gradient, on wide loops."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from helpers import digits, own, slow_but

from bayescoin.optimise.density import Density
from bayescoin.problem.posing import posed

RNG, N = np.random.default_rng(0), 203
X, GROUP, REAL = RNG.normal(size=(N, 3)), RNG.integers(5, size=N), RNG.normal(size=N)
U, COUNT, HIT, POSITIVE = X[:, 0], RNG.poisson(2, N), REAL > 0, np.exp(REAL)
exp, sigmoid = pm.math.exp, pm.math.sigmoid


def normal(mean, sd=1.0, y=REAL):
    return pm.Normal("y", mean, sd, observed=y)


def mixed(weights, parts):
    return pm.Mixture("y", weights, parts, observed=REAL)


def limited(dist, lower, upper, y):
    return pm.Censored("y", dist, lower, upper, observed=np.clip(y, lower, upper))


# Each takes a scalar, a vector of three, and a 5 × 2 matrix.
MODELS = {
    "single": lambda a, b, c: normal(a + X.astype("float32") @ b, exp(a * U.astype("float32"))),
    "dummies": lambda a, b, c: pm.Poisson(
        "y", exp((X > 0) @ b + X.astype(int) @ b), observed=COUNT
    ),
    "bytes": lambda a, b, c: normal(c[:, 0][GROUP.astype("uint8")] + a * (U > 0), exp(a)),
    "cells": lambda a, b, c: normal(c[GROUP, 0] + c[GROUP, 1] * U + c[GROUP, HIT * 1]),
    "backwards": lambda a, b, c: normal(b[::-1][GROUP % 3 - 3] + X[::-1] @ b, exp(b[-2])),
    "column": lambda a, b, c: normal(X @ b[:, None] + a, y=REAL[:, None]),
    "table": lambda a, b, c: normal(a + X * b, exp(b), X[::-1]),
    "nonlinear": lambda a, b, c: normal(exp(a) * POSITIVE ** b[0] / (exp(b[1]) + POSITIVE)),
    "hinge": lambda a, b, c: normal(pt.where(a > U, b[0] * U, b[1]) + pt.clip(U, a, 1) * b[2]),
    "season": lambda a, b, c: normal(pt.sin(U + a) * b[0] + pt.cos(np.arange(N) / 7) * b[1]),
    "centred": lambda a, b, c: normal((X @ b - (X @ b).mean()) / (X @ b).std() * a),
    "weighted": lambda a, b, c: normal(X @ b, exp(a) / np.sqrt(POSITIVE)),
    "gaps": lambda a, b, c: normal(a + X @ b, y=np.ma.masked_greater(REAL, 1)),
    "probit": lambda a, b, c: pm.Bernoulli("y", pm.math.invprobit(a + X @ b), observed=HIT),
    "trials": lambda a, b, c: pm.Binomial("y", COUNT + 2, sigmoid(X @ b), observed=COUNT),
    "wide": lambda a, b, c: pm.NegativeBinomial(
        "y", mu=exp(X @ b), alpha=exp(a * U), observed=COUNT
    ),
    "tails": lambda a, b, c: pm.StudentT("y", 1 + exp(a * U), mu=X @ b, observed=REAL),
    "shapes": lambda a, b, c: pm.Gamma("y", mu=exp(X @ b), sigma=exp(a), observed=POSITIVE),
    "both": lambda a, b, c: pm.BetaBinomial("y", 12, exp(X @ b), exp(a), observed=COUNT),
    "cut": lambda a, b, c: pm.TruncatedNormal("y", X @ b, exp(a), lower=0, observed=POSITIVE),
    "quantile": lambda a, b, c: pm.AsymmetricLaplace("y", mu=X @ b, b=1, q=0.8, observed=REAL),
    "spare": lambda a, b, c: pm.ZeroInflatedPoisson(
        "y", sigmoid(a * U), exp(X @ b), observed=COUNT
    ),
    "tobit": lambda a, b, c: limited(pm.Normal.dist(X @ b, exp(a)), -1, 0.5, REAL),
    "unreached": lambda a, b, c: limited(pm.Weibull.dist(exp(a), exp(X @ b)), 0, 99, POSITIVE),
    "mixture": lambda a, b, c: mixed(pm.math.softmax(b), pm.Normal.dist(c[:3, 0], exp(a))),
    "experts": lambda a, b, c: mixed(pm.math.softmax(X * b, axis=1), pm.Normal.dist(X * c[:3, 0])),
    "outliers": lambda a, b, c: mixed(
        pt.stack([sigmoid(a), sigmoid(-a)]), [pm.Normal.dist(X @ b), pm.Cauchy.dist(0, 5)]
    ),
}


@pytest.mark.filterwarnings("ignore::pymc.exceptions.ImputationWarning")
@pytest.mark.parametrize("name", slow_but(MODELS, "single backwards hinge wide tobit"))
def test_the_density_is_pymc_s(name):
    def declare():
        MODELS[name](pm.Normal("a"), pm.Normal("b", shape=3), pm.Normal("c", shape=(5, 2)))

    problem = posed(own(declare, latent=[]), None)
    model, u = problem.pymc(), np.random.default_rng(1).normal(0, 0.4, 14)
    terms, free = [*model.observed_RVs, *model.free_RVs[:3]], model.free_RVs[:3]
    graphs = [model.logp(terms), pt.grad(model.logp(terms), [model.rvs_to_values[x] for x in free])]
    theirs = model.compile_fn(
        [graphs[0], *graphs[1]],
        inputs=model.value_vars,
        on_unused_input="ignore",
        mode="FAST_COMPILE",
    )
    point = model.initial_point() | {"a": u[0], "b": u[1:4], "c": u[4:].reshape(5, 2)}
    (value,), (gradient,) = Density(problem.target)(u[None])
    with np.errstate(all="ignore"):
        expected, *slopes = theirs(point)
    assert value == digits(expected, 10)
    assert gradient == pytest.approx(np.concatenate(slopes, axis=None), rel=1e-8, abs=1e-8)
