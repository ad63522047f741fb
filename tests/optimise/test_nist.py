"""Certified values from NIST's Statistical Reference Datasets."""

import numpy as np
import pymc as pm
import pytest
import statsmodels.api as sm
from helpers import seeds
from scipy import optimize

import bayescoin as bc


def correct_digits(values, certified):
    with np.errstate(divide="ignore"):
        return min(14.0, -np.log10(np.max(np.abs(np.asarray(values) / np.asarray(certified) - 1))))


def linear_design(data, truth):
    if "predictors" in truth:
        return truth["predictors"], data[truth["predictors"]].to_numpy(float)
    powers = range(1, truth["degree"] + 1)
    return [f"I(x**{k})" for k in powers], np.column_stack(
        [data.x.astype(float) ** k for k in powers]
    )


@pytest.mark.parametrize(
    "name", ["Norris", "Pontius", "NoInt1", "Longley", "Filip", "Wampler1", "Wampler3"]
)
def test_linear(reference, name):
    truth, data = reference("nist/certified.json")[name], reference(f"nist/{name}.csv")
    terms, X = linear_design(data, truth)
    mle = bc.LinearRegression(f"y ~ {int(truth['intercept'])} + {' + '.join(terms)}").find_MLE(data)
    ours, count = correct_digits(mle.values[:-1], truth["coefficients"]), len(truth["coefficients"])
    theirs = (
        np.linalg.pinv(sm.add_constant(X) if truth["intercept"] else X) @ data.y
    )  # as statsmodels' OLS does
    assert ours >= max(correct_digits(theirs, truth["coefficients"]) - 0.5, 7)
    assert mle.status == ("ok" if truth["residual_sd"] else "unbounded")
    if truth["residual_sd"]:
        unbiased = (truth["n"] / (truth["n"] - count)) ** 0.5
        assert correct_digits(mle.se[:-1] * unbiased, truth["standard_errors"]) >= 6
        assert correct_digits(mle.values["sigma"] * unbiased, truth["residual_sd"]) >= 7


@pytest.mark.parametrize("name", ["Michelso", "NumAcc1", "NumAcc3"])
def test_univariate(reference, name):
    truth, y = reference("nist/certified.json")[name], reference(f"nist/{name}.csv").y.to_numpy()
    mu, sigma = bc.GaussianMean().find_MLE(y).values
    assert correct_digits(mu, truth["mean"]) >= correct_digits(y.mean(), truth["mean"]) - 0.5
    assert (
        correct_digits(sigma * (len(y) / (len(y) - 1)) ** 0.5, truth["sd"])
        >= correct_digits(y.std(ddof=1), truth["sd"]) - 0.5
    )


CURVES = {
    "Misra1a": lambda x, b: b[0] * (1 - np.exp(-b[1] * x)),
    "DanWood": lambda x, b: b[0] * x ** b[1],
    "Rat42": lambda x, b: b[0] / (1 + np.exp(b[1] - b[2] * x)),
    "Thurber": lambda x, b: (
        (b[0] + b[1] * x + b[2] * x**2 + b[3] * x**3) / (1 + b[4] * x + b[5] * x**2 + b[6] * x**3)
    ),
    "MGH17": lambda x, b: b[0] + b[1] * np.exp(-b[3] * x) + b[2] * np.exp(-b[4] * x),
}


def curve_model(name, data, start):
    with pm.Model() as model:
        b = [pm.Flat(f"b{j + 1}", initval=float(value)) for j, value in enumerate(start)]
        pm.Normal("y", CURVES[name](data.x.to_numpy(), b), pm.HalfFlat("sigma"), observed=data.y)
    return bc.from_pymc(model)


@pytest.mark.parametrize("start", ["start1", "start2"])
@pytest.mark.parametrize("name", ["Misra1a", "DanWood", "Rat42", "Thurber"])
def test_nonlinear(reference, name, start):
    truth, data = reference("nist/certified.json")[name], reference(f"nist/{name}.csv")
    mle = curve_model(name, data, truth[start]).find_MLE()
    assert mle.status == "ok"
    assert correct_digits(mle.values[:-1], truth["coefficients"]) >= 7


def test_a_start_that_goes_wrong_does_not_lose_the_fit(reference):
    mle = curve_model("MGH17", reference("nist/MGH17.csv"), [50, 150, -100, 1, 2]).find_MLE()
    b = mle.values.to_numpy()[:-1]
    certified = [0.37541005211, 1.9358469127, -1.4646871366, 0.012867534640, 0.022122699662]
    assert max(correct_digits(x, certified) for x in (b, b[[0, 2, 1, 4, 3]])) >= 7


@pytest.mark.parametrize("seed", seeds(10, 1000))
def test_a_random_start_gives_a_maximum_or_says_why_not(reference, seed):
    rng, name = np.random.default_rng(seed), list(CURVES)[seed % len(CURVES)]
    known = reference("nist/certified.json").get(name, {"coefficients": [0.4, 2, -1.5, 0.01, 0.02]})
    start = np.array(known["coefficients"]) * 10 ** rng.uniform(-2, 2, len(known["coefficients"]))
    data = reference(f"nist/{name}.csv")
    mle = curve_model(name, data, start * rng.choice([1, 1, 1, -1], len(start))).find_MLE()
    if mle.status == "ok":  # then least squares cannot improve on it from there
        b, sigma = mle.values.to_numpy()[:-1], mle.values["sigma"]
        with np.errstate(all="ignore"):
            best = optimize.least_squares(
                lambda b: CURVES[name](data.x.to_numpy(), b) - data.y, b, x_scale=mle.se[:-1]
            )
        assert np.sqrt(np.mean(best.fun**2)) == pytest.approx(sigma, rel=1e-6)
    else:
        assert not np.isfinite(mle.se).all()
