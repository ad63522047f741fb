"""A user's own linear regression is compressed, however its mean is spelled."""

import numpy as np
import pymc as pm
import pytest
import statsmodels.api as sm
from helpers import digits, own, slow_but

from bayescoin.problem.posing import posed

RNG = np.random.default_rng(0)
X = RNG.normal(size=(3000, 2)) + np.array([1e6, 0])
U, V = X.T
Y = 3 + 2 * U - V + RNG.normal(size=len(X))
MEANS = {
    "product": lambda a, b: a + X @ b,
    "dot": lambda a, b: pm.math.dot(X, b) + a,
    "columns": lambda a, b: a + b[0] * U + V * b[1],
    "sum": lambda a, b: (X * b).sum(axis=1) + a,
    "transposed": lambda a, b: a + b @ X.T,
    "data": lambda a, b: pm.Deterministic("mu", a + pm.Data("X", X) @ b),
    "slices": lambda a, b: a + b[0] * (both := pm.Data("X", X))[:, 0] + b[1] * both[:, 1],
    "ones": lambda a, b: sm.add_constant(X) @ pm.math.concatenate([[a], b]),
    "brackets": lambda a, b: 2 * (a / 2 - (-b[0] * U - V) / 2) + (b[1] - 1) * V,
    "mixed": lambda a, b: a + X[:, :1] @ b[:1] + (b[1] / (2 + np.sin(V))) * V * (2 + np.sin(V)),
}


def model(mean, y=Y):
    def declare():
        mu = mean(pm.Flat("a"), pm.Flat("b", shape=2))
        pm.Normal("y", mu, pm.HalfFlat("sigma"), observed=y)

    return own(declare)


@pytest.mark.parametrize("name", slow_but(MEANS, "product slices brackets"))
def test_the_few_rows_give_least_squares(name):
    ours, theirs = model(MEANS[name]), sm.OLS(Y - 2e6, sm.add_constant(X - [1e6, 0])).fit()
    mle = ours.find_MLE()
    assert posed(ours, None).target.cost < 100
    assert list(mle.values)[1:] == digits([*theirs.params[1:], (theirs.ssr / len(Y)) ** 0.5], 7)
    assert mle.log_density == digits(theirs.llf)


def test_a_mean_of_another_form_keeps_its_rows():
    ours = model(lambda a, b: a + (b[0] + V) * (b[1] + V))
    assert posed(ours, None).target.cost > len(Y)


def test_more_columns_than_rows_give_ridge_regression():
    rng = np.random.default_rng(1)
    wide, y = rng.normal(size=(5, 40)), rng.normal(size=5)
    ours = own(lambda: pm.Normal("y", wide @ pm.Normal("b", shape=40), 1, observed=y))
    expected = np.linalg.solve(wide.T @ wide + np.eye(40), wide.T @ y)
    assert list(ours.find_MAP().values) == digits(expected, 7)
    assert posed(ours, None).target.cost < 3 * wide.size
