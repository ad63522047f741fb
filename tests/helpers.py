import numpy as np
import pandas as pd
import pymc as pm
import pytest

import bayescoin as bc

LINE = {"x": [1, 2, 3, 4, 5], "y": [2, 4, 5, 4, 5]}
FLAT = {"Intercept": "Flat", "beta": "Flat"}


def digits(expected, count=8):
    return pytest.approx(expected, rel=10.0**-count, abs=1e-300, nan_ok=True)


def near(expected, decimals=6):
    """Equal to a figure that is published to so many decimals."""
    return pytest.approx(expected, abs=0.51 * 10.0**-decimals, nan_ok=True)


def check(estimate, status, values, count=8):
    assert (estimate.status, list(estimate.values)) == (status, digits(values, count)), (
        estimate.reason
    )


def seeds(quick, slow):
    return [
        *range(quick),
        *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(quick, slow)),
    ]


def slow_but(cases, quick):
    return [x if x in quick.split() else pytest.param(x, marks=pytest.mark.slow) for x in cases]


def codes(fit):
    return {finding.code for finding in fit.findings}


def coin(heads, flips):
    return {"heads": heads, "flips": flips}


def own(declare, **options):
    """A model from a function that declares its variables."""
    with pm.Model() as model:
        declare()
    return bc.from_pymc(model, **options)


def assert_moments(fit, label, mean, sd=None, their_error=0.0):
    """Within four Monte Carlo errors."""
    from arviz_stats.base import array_stats

    row = fit.compare().loc[label]
    assert abs(row["mean"] - mean) < 4 * np.hypot(row["mcse_mean"], their_error)
    if sd is not None:
        draws = fit._result.posterior.values[..., fit.map.values.index.get_loc(label)]
        assert abs(row["sd"] - sd) < 4 * np.hypot(array_stats.mcse(draws, method="sd"), their_error)


def regression_data(n=200, seed=0):
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(
        {"x": rng.normal(size=n), "z": rng.normal(3, 2, n), "g": rng.choice(list("abc"), n)}
    )
    signal = 0.3 + 0.8 * table.x - 0.2 * table.z + 0.5 * (table.g == "b")
    table["y"] = signal + rng.normal(size=n)
    table["hit"] = (rng.random(n) < 1 / (1 + np.exp(-signal))).astype(int)
    table["years"] = rng.uniform(0.5, 3, n)
    table["count"] = rng.poisson(table.years * np.exp(signal))
    table["trials"] = rng.integers(1, 20, n)
    table["wins"] = rng.binomial(table.trials, 1 / (1 + np.exp(-signal)))
    return table
