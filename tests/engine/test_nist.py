"""Certified values from NIST's Statistical Reference Datasets."""

import numpy as np
import pymc as pm
import pytest
import statsmodels.api as sm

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
    "Misra1a": lambda x, b: b[0] * (1 - pm.math.exp(-b[1] * x)),
    "DanWood": lambda x, b: b[0] * x ** b[1],
    "Rat42": lambda x, b: b[0] / (1 + pm.math.exp(b[1] - b[2] * x)),
    "Thurber": lambda x, b: (
        (b[0] + b[1] * x + b[2] * x**2 + b[3] * x**3) / (1 + b[4] * x + b[5] * x**2 + b[6] * x**3)
    ),
}


@pytest.mark.parametrize("start", ["start1", "start2"])
@pytest.mark.parametrize("name", CURVES)
def test_nonlinear(reference, name, start):
    truth, data = reference("nist/certified.json")[name], reference(f"nist/{name}.csv")
    with pm.Model() as model:
        b = [
            pm.Flat(label, initval=value)
            for label, value in zip(truth["parameters"], truth[start], strict=True)
        ]
        pm.Normal("y", CURVES[name](data.x.to_numpy(), b), pm.HalfFlat("sigma"), observed=data.y)
    mle = bc.from_pymc(model).find_MLE()
    assert mle.status == "ok"
    assert correct_digits(mle.values[:-1], truth["coefficients"]) >= 7
