"""Prediction and LOO in pieces give what closed forms and ArviZ give on the whole."""

import arviz as az
import numpy as np
import pandas as pd
import pytest
from helpers import digits, regression_data, slow_but
from scipy import special, stats

import bayescoin as bc
from bayescoin.analysis import loo, prediction

NEW = pd.DataFrame({"x": np.linspace(-30, 30, prediction.MANY_ROWS + 1000)})
LIMIT_ERROR = 0.09  # of a 2.5% quantile of 1,000 draws in groups of eight, in sd


def test_many_predictions_are_those_of_the_normal_posterior():
    model = bc.LinearRegression("y ~ x", sigma=2, priors={"Intercept": "Flat", "beta": "Flat"})
    fit = model.fit(regression_data(), seed=1)
    table, X = fit.predict(NEW), np.column_stack([np.ones(len(NEW)), NEW.x])
    mean, sd = X @ fit.mle.values.to_numpy(), np.sqrt(((X @ fit.mle.cov.to_numpy()) * X).sum(1))
    assert table["mle"].to_numpy() == pytest.approx(mean, abs=1e-8)
    assert np.abs((table["mean"] - mean) / sd).max() < 4 / 1000**0.5
    for prefix, spread in (("", sd), ("pred_", np.hypot(sd, 2))):
        for name, way in (("lower", -1.96), ("upper", 1.96)):
            errors = (table[prefix + name] - mean) / spread - way
            assert np.abs(errors).max() < stats.norm.isf(1e-3 / len(NEW)) * LIMIT_ERROR
            assert errors.std() < 2 * LIMIT_ERROR
    assert (table["pred_sd"] / np.hypot(sd, 2)).mean() == pytest.approx(1, abs=4 / 2000**0.5)


CDFS = {
    "student_t": lambda y, eta, p: stats.t.cdf(y, p["nu"], eta, p["sigma"]),
    "lognormal": lambda y, eta, p: stats.norm.cdf(np.log(y), eta, p["sigma"]),
    "gamma": lambda y, eta, p: stats.gamma.cdf(y, p["alpha"], scale=np.exp(eta) / p["alpha"]),
    "weibull": lambda y, eta, p: stats.weibull_min.cdf(y, p["alpha"], scale=np.exp(eta)),
}


@pytest.mark.parametrize("family", slow_but(CDFS, "gamma"))
@pytest.mark.parametrize("prob", [0.8, 0.95])
def test_many_limits_cut_off_their_share_of_the_predictive_distribution(family, prob, tolerant):
    data = regression_data().assign(y=lambda d: np.random.default_rng(0).gamma(5, np.exp(d.x / 9)))
    fit = bc.Regression("y ~ x", family=family).fit(data, seed=1)
    table = fit.predict(NEW / 30, prob)[::53]
    draws = {k: x.values.reshape(4000, -1) for k, x in fit.idata["posterior"].items()}
    eta = draws["beta"][:, :1] + draws["beta"][:, 1:] * NEW.x[::53].to_numpy() / 30
    error = ((1 - prob**2) / 4 / 1000 / 200) ** 0.5  # over some 200 independent columns of noise
    for name, level in (("pred_lower", (1 - prob) / 2), ("pred_upper", (1 + prob) / 2)):
        share = CDFS[family](table[name].to_numpy(), eta, draws).mean()
        assert share == pytest.approx(level, abs=4 * error + 0.002)  # a quantile's own bias is 1/n


def test_many_outcomes_have_their_own_spread_and_whole_limits():
    fit = bc.LogisticRegression("hit ~ x").fit(regression_data(), seed=1)
    table = fit.predict(NEW)
    chance = special.expit(fit.mle.values["Intercept"] + fit.mle.values["x"] * NEW.x)
    assert table["mle"].to_numpy() == digits(chance.to_numpy(), 7)
    assert set(table["pred_lower"]) | set(table["pred_upper"]) == {0, 1}
    variance = table["mean"] * (1 - table["mean"])
    assert (table["pred_sd"] ** 2).mean() == pytest.approx(variance.mean(), rel=0.02)


@pytest.mark.parametrize(("many", "decimals"), [(5000, 9), (10, 2)], ids=["smoothed", "some not"])
def test_loo_in_pieces_is_arviz_s(many, decimals, monkeypatch):
    for name, value in (("HELD", 150_000), ("AT_ONCE", 70_000), ("MANY_ROWS", many)):
        monkeypatch.setattr(loo, name, value)
    data = regression_data()
    fits = {x: bc.LinearRegression(f"y ~ {x}").fit(data, seed=1) for x in ("x + z + g", "x + g")}
    theirs = az.compare({k: x.to_arviz("log_likelihood") for k, x in fits.items()}, round_to="none")
    ours = bc.compare_models(fits).loc[
        theirs.index, ["elpd_loo", "elpd_se", "elpd_diff", "diff_se"]
    ]
    expected = theirs[["elpd", "se", "elpd_diff", "dse"]].to_numpy(float)
    assert ours.to_numpy() == pytest.approx(expected, abs=10.0**-decimals)
