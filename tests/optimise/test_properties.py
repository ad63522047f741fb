"""Random problems of every scale against independent solvers."""

import mpmath
import numpy as np
import pymc as pm
import pytest
import statsmodels.api as sm
from helpers import seeds
from scipy import optimize, stats

import bayescoin as bc


def exact_least_squares(X, y):
    with mpmath.workdps(80):
        A, b = mpmath.matrix(X.tolist()), mpmath.matrix(y.tolist())
        inverse = (A.T * A) ** -1
        beta = inverse * (A.T * b)
        sigma = mpmath.norm(b - A * beta) / mpmath.sqrt(len(y))
        se = [sigma * mpmath.sqrt(inverse[i, i]) for i in range(X.shape[1])]
        return np.array(list(beta), float), np.array(se, float), float(sigma)


def own_regression(data):
    X = np.column_stack([np.ones(len(data["y"])), *(x for name, x in data.items() if name != "y")])
    with pm.Model(coords={"term": range(X.shape[1])}) as model:
        beta = pm.Normal("beta", 0, 1, dims="term")
        pm.Normal(
            "y", pm.Data("X", X) @ beta, pm.HalfNormal("sigma"), observed=pm.Data("seen", data["y"])
        )
    return model


@pytest.mark.parametrize("seed", seeds(60, 1500))
def test_regressions_of_any_size_scale_offset_order_and_rank(seed):
    rng = np.random.default_rng(seed)
    p = int(rng.integers(1, 7))
    n = p + 3 + int(10 ** rng.uniform(0, 2.2))
    z = rng.normal(size=(n, p)) + rng.choice([0, 1, 100]) * rng.normal(size=(n, 1))
    X = (z + rng.choice([0, 1], p) * 10 ** rng.uniform(0, 5, p)) * 10 ** rng.uniform(-8, 9, p)
    y = (
        z @ rng.normal(size=p)
        + rng.normal(size=n) * 10 ** rng.uniform(-3, 1)
        + 10 ** rng.uniform(0, 5)
    ) * 10 ** rng.uniform(-8, 9)
    beta, se, sigma = exact_least_squares(np.column_stack([np.ones(n), X]), y)
    columns, truth, errors = {f"x{j}": X[:, j] for j in range(p)}, beta.copy(), se
    if singular := rng.random() < 0.3:
        columns["copy"] = X[:, 0] * rng.choice([2, -0.37, 1e5])
        truth, errors = np.append(beta, np.nan), np.append(se, np.nan)
        truth[1] = errors[1] = np.nan
    order = rng.permutation(len(columns))
    data = {name: columns[name] for name in np.array(list(columns))[order]} | {"y": y}
    truth, errors = truth[[0, *(order + 1)]], errors[[0, *(order + 1)]]
    mle = (
        bc.from_pymc(own_regression) if seed % 4 == 3 else bc.LinearRegression("y ~ .")
    ).find_MLE(data)
    assert mle.status == ("not_identified" if singular else "ok"), mle.reason
    assert (np.isnan(mle.values[:-1]) == np.isnan(truth)).all()
    assert np.nanmax(np.abs(mle.values[:-1] - truth) / errors) < 1e-5
    assert np.nanmax(np.abs(mle.se[:-1] / errors - 1)) < 1e-4
    assert mle.values["sigma"] == pytest.approx(sigma, rel=1e-6)


def separable(signed, j=0, limits=(None, None)):
    """The most rows that a line can put strictly on their own side, with none on the other."""
    n, p = signed.shape
    bounds = [limits if k == j else (None, None) for k in range(p)] + [(0, 1)] * n
    costs, margins = np.repeat([0, -1], [p, n]), np.hstack([-signed, np.eye(n)])
    best = optimize.linprog(costs, A_ub=margins, b_ub=np.zeros(n), bounds=bounds)
    return round(-best.fun) if best.success else 0


@pytest.mark.parametrize("seed", seeds(30, 300))
def test_logistic_regressions_are_infinite_exactly_when_separated(seed):
    rng = np.random.default_rng(seed)
    p, n = int(rng.integers(1, 5)), int(rng.integers(8, 40))
    z = rng.normal(size=(n, p)) if seed % 2 else rng.integers(0, 3, (n, p)).astype(float)
    y = (rng.random(n) < stats.logistic.cdf((z - z.mean()) @ rng.normal(0, 2, p))).astype(int)
    scale, design = 10 ** rng.uniform(-5, 5, p), sm.add_constant(z, has_constant="add")
    if np.linalg.matrix_rank(design) <= p:
        pytest.skip("the design happens to be singular")
    signed = design * (2 * y - 1)[:, None]
    separated = separable(signed)
    mle = bc.LogisticRegression("y ~ .").find_MLE(
        {f"x{j}": z[:, j] * scale[j] for j in range(p)} | {"y": y}
    )
    assert mle.status == ("infinite" if separated else "ok"), mle.reason
    for j, value in enumerate(mle.values if separated else ()):
        # Which ways it may go, with as many rows separated as can be.
        up, down = (separable(signed, j, way) == separated for way in ((1, None), (None, -1)))
        if up and down:
            assert np.isnan(value) and np.isnan(mle.se.iloc[j])
        elif up or down:
            assert value == (np.inf if up else -np.inf)
        else:
            assert np.isfinite(value) and mle.se.iloc[j] > 0
    if not separated:
        theirs = sm.Logit(y, design).fit(disp=False, tol=1e-12, maxiter=200)
        assert list(mle.values * [1, *scale]) == pytest.approx(
            list(theirs.params), rel=1e-7, abs=1e-9
        )


@pytest.mark.parametrize("seed", seeds(20, 200))
def test_coins_with_beta_priors(seed):
    rng = np.random.default_rng(seed)
    flips = int(10 ** rng.uniform(0, 10))
    heads = int(
        rng.choice(
            [0, flips, rng.binomial(flips, 10 ** rng.uniform(-8, 0)), rng.integers(flips + 1)]
        )
    )
    a, b = (float(rng.choice([0.5, 1, 10 ** rng.uniform(0, 4)])) for _ in "ab")
    model = bc.Coin(priors={"theta": f"Beta({a}, {b})"})
    data, above, below = {"heads": heads, "flips": flips}, heads + a - 1, flips - heads + b - 1
    mle, mode = model.find_MLE(data), model.find_MAP(data)
    assert (mle.status, mle.values["theta"]) == (
        "ok" if 0 < heads < flips else "boundary",
        pytest.approx(heads / flips, rel=1e-9),
    )
    status = "unbounded" if min(above, below) < 0 else "ok" if min(above, below) > 0 else "boundary"
    assert (mode.status, mode.values["theta"]) == (
        status,
        pytest.approx(max(above, 0) / (max(above, 0) + max(below, 0)), rel=1e-9),
    )
