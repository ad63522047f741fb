"""Group terms give lme4's answer, and the full posterior."""

import numpy as np
import pandas as pd
import pytest
from helpers import codes, digits, seeds
from scipy import linalg, optimize

import bayescoin as bc

FITS = [
    "sleepstudy",
    "dyestuff2",
    "penicillin",
    "pastes",
    "scotssec",
    "cbpp",
    "grouseticks",
    "verbagg",
    "insteval",
]


def cases(quick):
    return [x if x in quick.split() else pytest.param(x, marks=pytest.mark.slow) for x in FITS]


def published(reference, name):
    case = reference("regression/expected.json")[name]
    model = bc.Regression(case["formula"], **case["options"])
    return model, reference(f"regression/{case['file']}"), case


@pytest.mark.parametrize("name", cases("sleepstudy dyestuff2 pastes scotssec cbpp insteval"))
def test_r_s_fits(reference, name):
    model, data, case = published(reference, name)
    mle = model.find_MLE(data)
    assert mle.status == ("boundary" if name == "dyestuff2" else "ok")
    assert -1e-7 < mle.log_density - case["log_likelihood"] < 1e-5
    for label, value in case["mle"].items():
        assert mle.values[label] == digits(value, 3 if "|" in label else 4)
    assert dict(mle.se[list(case["se"])]) == pytest.approx(case["se"], rel=0.03)


@pytest.mark.parametrize("name", cases("sleepstudy dyestuff2 cbpp"))
def test_their_draws_need_no_tuning(reference, name, tolerant):
    model, data, _ = published(reference, name)
    fit = model.fit(data, seed=1)
    assert not codes(fit) & {"divergences", "r_hat", "low_ess", "default_prior"}
    assert fit.compare()[["ess_bulk", "ess_tail"]].min(axis=None) >= 400


def grouped(groups=12, each=6, seed=0, sd=(1.0, 0.5)):
    rng = np.random.default_rng(seed)
    g = np.repeat(np.arange(groups), each)
    x, effects = rng.normal(size=len(g)), rng.normal(size=(2, groups)) * np.c_[list(sd)]
    y = 1 + x + effects[0, g] + effects[1, g] * x + rng.normal(size=len(g))
    return pd.DataFrame({"y": y, "x": x, "g": g, "h": rng.integers(0, 4, len(g))})


# Each formula, with the columns and the grouping of each set of correlated effects.
DESIGNS = {
    "(1 | g)": ["1 g"],
    "(1 + x | g)": ["1x g"],
    "(x || g)": ["1 g", "x g"],
    "(1 | g) + (1 | h)": ["1 g", "1 h"],
    "(1 | g/h)": ["1 g", "1 gh"],
    "(0 + x | g) + (1 | h)": ["x g", "1 h"],
    "(x | g) + (1 | h)": ["1x g", "1 h"],
    "(x + z | g)": ["1xz g"],
}


def random_design(seed):
    rng, terms = np.random.default_rng(seed), list(DESIGNS)[seed % len(DESIGNS)]
    groups = rng.integers(4, 16)
    g = np.repeat(np.arange(groups), rng.integers(1, 12, groups) + 8 * (np.arange(groups) < 3))
    data = pd.DataFrame({"g": g, "h": rng.permutation(len(g)) % rng.integers(3, 7), "1": 1.0})
    data["x"] = rng.normal(size=len(g)) + rng.choice([0, 2]) * rng.normal(size=groups)[g]
    data["z"], data["gh"] = rng.normal(rng.choice([0, 3]), 1, len(g)), 10 * data.g + data.h
    y, parts = 2 + data.x.to_numpy() + rng.normal(size=len(g)), []
    for columns, group in map(str.split, DESIGNS[terms]):
        Z, index = data[list(columns)].to_numpy(), pd.factorize(data[group])[0]
        effects = rng.normal(size=(index.max() + 1, len(columns)))
        y += (Z * (effects * rng.choice([0, 0.2, 1, 5], len(columns)))[index]).sum(axis=1)
        parts.append((Z, index[:, None] == index))
    return f"y ~ x + {terms}", data.assign(y=y * 10.0 ** rng.integers(-3, 4)), parts


def dense_maximum(data, parts, rng):
    """Over Cholesky factors of any sign, where a singular fit is an ordinary point."""
    X, y, n = data[["1", "x"]].to_numpy(), data.y.to_numpy(), len(data)
    counts = [Z.shape[1] * (Z.shape[1] + 1) // 2 for Z, _ in parts]

    def deviance(theta):
        V, factors = np.eye(n), []
        for (Z, same), own in zip(parts, np.split(theta, np.cumsum(counts)), strict=False):
            factors.append(L := np.zeros((Z.shape[1],) * 2))
            L[np.tril_indices(len(L))] = own
            V += same * (Z @ L @ L.T @ Z.T)
        inverse = linalg.inv(V)
        left = y - X @ np.linalg.solve(X.T @ inverse @ X, X.T @ inverse @ y)
        variance = left @ inverse @ left / n
        pull = inverse - np.outer(inverse @ left, inverse @ left) / variance
        slopes = [
            (2 * Z.T @ (pull * same) @ Z @ L)[np.tril_indices(len(L))]
            for (Z, same), L in zip(parts, factors, strict=True)
        ]
        value = n * np.log(2 * np.pi * np.e * variance) + np.linalg.slogdet(V)[1]
        return value, np.concatenate(slopes)

    starts = rng.normal(size=(8, sum(counts))) * np.exp(rng.uniform(-3, 2, (8, sum(counts))))
    return -min(optimize.minimize(deviance, x, jac=True, tol=1e-7).fun for x in starts) / 2


@pytest.mark.parametrize("seed", [*seeds(2, 304)])
def test_the_mle_is_that_of_the_dense_marginal(seed):
    formula, data, parts = random_design(seed)
    mle = bc.LinearRegression(formula).find_MLE(data)
    assert mle.status in ("ok", "boundary")
    truth = dense_maximum(data, parts, np.random.default_rng(seed))
    assert mle.log_density == pytest.approx(truth, abs=1e-5)
