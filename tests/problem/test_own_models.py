"""PyMC's less ordinary parts in a user's own model."""

import numpy as np
import pymc as pm
import pytest
from helpers import digits, own
from scipy import stats

import bayescoin as bc

Y = np.array([0.4, 1.1, 2.0, 2.0, 0.7, 1.6, 0.2, 0.9])


@pytest.mark.parametrize(
    ("declare", "logp"),
    [
        (
            lambda mu: pm.Censored("y", pm.Normal.dist(mu, 1), None, 2.0, observed=Y),
            lambda mu: np.where(Y < 2, stats.norm.logpdf(Y, mu), stats.norm.logsf(2, mu)),
        ),
        (
            lambda mu: pm.CustomDist(
                "y",
                mu,
                dist=lambda mu, size: pm.math.exp(pm.Normal.dist(mu, 1, size=size)),
                observed=Y,
            ),
            lambda mu: stats.lognorm.logpdf(Y, 1, 0, np.exp(mu)),
        ),
        (
            lambda mu: pm.Truncated("y", pm.LogNormal.dist(mu, 1), upper=3, observed=Y),
            lambda mu: (
                stats.lognorm.logpdf(Y, 1, 0, np.exp(mu))
                - stats.lognorm.logcdf(3, 1, 0, np.exp(mu))
            ),
        ),
    ],
)
def test_derived_distributions_are_evaluated_at_the_draws(declare, logp):
    fit = own(lambda: declare(pm.Normal("mu", 0, 1))).fit(seed=1, draws=500)
    tree = fit.to_arviz("log_likelihood", "log_prior")
    for draw in (0, 9):
        mu = tree["posterior"]["mu"][0, draw].item()
        assert list(tree["log_likelihood"]["y"][0, draw].to_numpy()) == digits(list(logp(mu)))
        assert tree["log_prior"]["mu"][0, draw].item() == digits(stats.norm.logpdf(mu))
    assert fit.predict()[["mle", "map", "mean", "pred_sd"]].notna().all().all()


def test_a_ready_model_predicts_between_the_integers_of_its_data():
    x = np.arange(8)
    with pm.Model(coords={"row": x}) as model:
        pm.Normal("y", pm.Flat("b") * pm.Data("x", x, dims="row"), 1, observed=Y, dims="row")
    table = bc.from_pymc(model).fit(seed=1).predict({"x": [0.5, np.nan, 1.9]})
    assert list(table["mle"]) == digits(list(np.array([0.5, np.nan, 1.9]) * (x @ Y) / (x @ x)))


def test_a_forecast_does_not_move_the_estimates():
    def declare():
        mu, sigma = pm.Flat("mu"), pm.HalfFlat("sigma")
        pm.Normal("y", mu, sigma, observed=Y)
        pm.Normal("next", mu, sigma, shape=10)

    assert list(own(declare).find_MAP().values[:3]) == digits([Y.mean(), Y.std(), Y.mean()], 7)


@pytest.mark.slow
def test_missing_counts_of_a_compound_distribution_are_left_out():
    def model(y):
        with pm.Model() as declared:
            pm.ZeroInflatedPoisson(
                "y", pm.Beta("psi", 1, 1), pm.Gamma("mu", 2, 1), observed=np.array(y)
            )
        return declared

    y = [0, 0, 3, 4, 0, 2, 5]
    assert list(bc.from_pymc(model).find_MLE([*y, np.nan]).values) == digits(
        list(bc.from_pymc(model).find_MLE(y).values)
    )


def test_latents_behind_a_transform_have_their_conditional_sd():
    y = np.array([-6.0, 1, 2, 3])
    mle = own(
        lambda: pm.Normal("y", pm.ZeroSumNormal("a", pm.HalfNormal("tau"), shape=4), 1, observed=y)
    ).find_MLE()
    shrunk = 1 - 3 / (y @ y)
    assert list(mle.values[1:]) == digits(list(shrunk * y), 7)
    assert mle.se["a[1]"] ** 2 == digits(
        0.75 * shrunk + (2 * mle.values["tau"] * (1 - shrunk) ** 2 * mle.se["tau"]) ** 2, 4
    )


def test_a_latent_whose_mode_is_on_an_edge_has_no_standard_error():
    def declare():
        pm.Poisson("y", pm.Gamma("rate", 0.5, pm.HalfNormal("b"), shape=4), observed=[0, 3, 9, 1])

    mle = own(declare).find_MLE()
    assert (mle.values["rate[0]"], np.isnan(mle.se["rate[0]"])) == (0, True)
    assert mle.values["rate[1]"] == digits(2.5 / (1 + mle.values["b"]), 7)


def test_what_cannot_be_done_says_why(tmp_path):
    def shifting(y):
        with pm.Model() as model:
            pm.CustomDist(
                "y",
                pm.Normal("mu", np.mean(y), 0.1),
                logp=lambda y, mu: -((y - mu) ** 2) / 2,
                observed=y,
            )
        return model

    fit = bc.from_pymc(shifting).fit(Y, seed=1)
    with pytest.raises(bc.InputError, match="priors change"):
        fit.update(Y + 10)
    with pytest.raises(bc.InputError, match="cannot simulate"):
        fit.predict()
    fit.report(tmp_path / "fit.html")
    assert "cannot simulate" in (tmp_path / "fit.html").read_text()
