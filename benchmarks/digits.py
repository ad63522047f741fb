"""Correct digits on NIST's reference data: `python benchmarks/digits.py FOLDER`.

The folder holds a CSV for each data set and their certified values in `certified.json`.
"""

import json
import sys
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import pymc as pm
import statsmodels.api as sm

import bayescoin as bc


def digits(values, certified):
    error = np.max(np.abs(np.asarray(values) / np.asarray(certified) - 1))
    return f"{np.clip(-np.log10(error + 1e-15), 0, 15):.1f}"


def plain(model, names):
    found = pm.find_MAP(model=model, jitter=False, progressbar=False, return_inferencedata=True)
    return np.concatenate([found["posterior"][name].to_numpy().ravel() for name in names])


def linear(data, truth):
    terms = truth.get("predictors") or [f"I(x**{k})" for k in range(1, truth["degree"] + 1)]
    X = (
        data[terms]
        if "predictors" in truth
        else np.vander(data.x.astype(float), truth["degree"] + 1, True)[:, 1:]
    )
    X = np.asarray(sm.add_constant(X) if truth["intercept"] else X, float)
    model = bc.LinearRegression(f"y ~ {int(truth['intercept'])} + {' + '.join(terms)}")
    return (
        model.find_MLE(data),
        plain(model.to_pymc(data, flat=True), ["beta"]),
        sm.OLS(data.y, X).fit().params,
    )


CURVES = {
    "Misra1a": lambda x, b: b[0] * (1 - pm.math.exp(-b[1] * x)),
    "DanWood": lambda x, b: b[0] * x ** b[1],
    "Rat42": lambda x, b: b[0] / (1 + pm.math.exp(b[1] - b[2] * x)),
    "Thurber": lambda x, b: (
        np.vander(x, 4, True) @ b[:4] / (1 + np.vander(x, 4, True)[:, 1:] @ b[4:])
    ),
}


def nonlinear(name, data, truth):
    with pm.Model() as model:
        b = pm.Flat("b", shape=len(truth["start1"]), initval=np.array(truth["start1"]))
        pm.Normal("y", CURVES[name](data.x.to_numpy(), b), pm.HalfFlat("sigma"), observed=data.y)
    return bc.from_pymc(model).find_MLE(), plain(model, ["b"]), None


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    folder = Path(sys.argv[1])
    print(
        "| Data | bayescoin | its standard errors | `pm.find_MAP` | statsmodels"
        " |\n|---|--:|--:|--:|--:|"
    )
    for name, truth in json.loads((folder / "certified.json").read_text()).items():
        if truth["kind"] != "univariate":
            data, certified = pd.read_csv(folder / f"{name}.csv"), truth["coefficients"]
            ours, *peers = (
                linear(data, truth) if truth["kind"] == "linear" else nonlinear(name, data, truth)
            )
            se = ours.se[:-1] * (truth["n"] / (truth["n"] - len(certified))) ** 0.5
            errors = (
                digits(se, truth["standard_errors"])
                if truth["kind"] == "linear" and truth["residual_sd"]
                else ""
            )
            cells = [
                digits(ours.values[:-1], certified),
                errors,
                *("" if x is None else digits(x, certified) for x in peers),
            ]
            print(f"| {name} | {' | '.join(cells)} |")
