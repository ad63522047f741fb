"""The coin, the mean and the line against closed forms, quadrature and published fits."""

import numpy as np
import pandas as pd
import pymc as pm
import pytest
from helpers import FLAT, LINE, assert_moments, codes, coin, digits, near, own

import bayescoin as bc

FIVE = [4.1, 5.2, 6.3, 4.8, 5.6]


@pytest.mark.parametrize(
    ("data", "prior", "mode", "mean", "sd"),
    [
        ("THHHHTHHHT", "Normal(0.5, 0.1)", 0.5576914710, 0.557899, 0.084052),
        (coin(700, 1000), "Normal(0.5, 0.1)", 0.6958549100, 0.695481, 0.014434),
        (coin(7, 10), "Beta(2, 2)", 2 / 3, 9 / 14, 0.123718),
    ],
)
def test_a_coin_with_a_prior(data, prior, mode, mean, sd):
    fit = bc.Coin(priors={"theta": prior}).fit(data, seed=1)
    assert fit.mle.values["theta"] == digits(0.7)
    assert fit.map.values["theta"] == digits(mode)
    assert_moments(fit, "theta", mean, sd)


@pytest.mark.parametrize(
    ("data", "prior", "mode"),
    [
        (coin(7, 10), "Normal(mu=0.5, tau=10)", 0.6634963437),
        (coin(7, 10), pm.Normal.dist(0.5, 0.1**0.5), 0.6634963437),
        (coin(6, 9), "Beta(1, 1)", 2 / 3),
        (coin(111, 11618), "Beta(100, 100)", 210 / 11816),
        (coin(111, 11618), pm.Beta.dist(100, 100), 210 / 11816),
        (coin(3, 10**9), "Flat", 3e-9),
        (coin(3 * 10**10, 10**11), "Flat", 0.3),
    ],
)
def test_the_map_has_no_jacobian_and_no_overflow(data, prior, mode):
    assert bc.Coin(priors={"theta": prior}).find_MAP(data).values["theta"] == digits(mode)


def test_the_standard_error_is_on_the_declared_scale():
    assert bc.Coin().find_MLE(coin(6, 9)).se["theta"] == digits((2 / 81) ** 0.5, 7)


def test_the_interval_of_a_beta_posterior():
    fit = bc.Coin(priors={"theta": "Beta(2, 2)"}).fit(coin(7, 10), seed=2)
    row, exact = fit.compare().loc["theta"], fit.exact["theta"]
    assert exact.interval(0.95) == near((0.385738, 0.861421))
    error = 4 * np.sqrt(0.025 * 0.975 / row["ess_tail"])
    assert exact.cdf([row["lower"], row["upper"]]) == pytest.approx([0.025, 0.975], abs=error)


@pytest.mark.parametrize(
    "data",
    [
        "HHT",
        "h, h, t",
        [1, 1, 0],
        [True, True, False],
        np.array([[1], [1], [0]]),
        pd.Series(["yes", "Yes", "no", None]),
        {"flip": ["T", "T", "F"]},
        pd.DataFrame({"heads": [1, 1], "flips": [1, 2]}),
    ],
)
def test_flips_in_any_form(data):
    assert bc.Coin().find_MLE(data).values["theta"] == digits(2 / 3)


def test_sigma_divides_by_n():
    assert list(bc.GaussianMean().find_MLE(FIVE).values) == digits([5.2, 0.740270221])


def test_a_conjugate_mean_is_a_weighted_mean():
    fit = bc.GaussianMean(sigma=1, priors={"mu": "Normal(0, 2)"}).fit(FIVE, seed=1)
    assert fit.map.values.to_dict() == digits({"mu": 4.952380952})
    assert_moments(fit, "mu", 4.952380952, 0.436436)
    assert any("95.2% the MLE" in x.message for x in fit.findings if x.code == "prior_weight")


@pytest.mark.parametrize("y", [LINE["y"], np.array(LINE["y"])[:, None]])
def test_the_line(y):
    mle = bc.LinearRegression("y ~ x").find_MLE(LINE | {"y": y})
    assert list(mle.values) == digits([2.2, 0.6, 0.48**0.5])
    assert list(mle.se[:2]) == near([0.726636, 0.219089])
    assert mle.cov.loc["Intercept", "x"] == digits(-0.144, 6)


@pytest.mark.parametrize(
    ("priors", "mode"),
    [
        ({"x": "Normal(0, 0.5)"}, [19 / 7, 3 / 7]),
        ({"Intercept": "Normal(0, 1)"}, [22 / 21, 32 / 35]),
    ],
)
def test_a_prior_applies_to_the_parameter_as_named(priors, mode):
    assert list(
        bc.LinearRegression("y ~ x", sigma=1, priors=FLAT | priors).find_MAP(LINE).values
    ) == digits(mode)


def test_default_priors_do_not_depend_on_a_column_s_unit_or_origin():
    model = bc.LinearRegression("y ~ x")
    plain, moved = (
        model.find_MAP(LINE),
        model.find_MAP(LINE | {"x": 1e4 + 1e3 * np.array(LINE["x"])}),
    )
    assert moved.values["x"] * 1e3 == digits(plain.values["x"])
    assert moved.values["sigma"] == digits(plain.values["sigma"])


def test_an_own_model_whose_prior_depends_on_a_parameter(tolerant):
    def declare():
        s = pm.InverseGamma("s", 2, 3)
        pm.Normal("y", pm.Normal("m", 0, s**0.5), s**0.5, observed=[1.5, 2])

    fit = own(declare).fit(seed=1)
    assert list(fit.mle.values) == digits([0.0625, 1.75])
    assert list(fit.map.values) == digits([49 / 54, 7 / 6])
    assert_moments(fit, "s", 49 / 24)


def test_an_own_bounded_mean():
    model = own(lambda: pm.Normal("y", pm.Uniform("mean", 9, 12), 1, observed=10))
    assert model.find_MAP().values["mean"] == digits(10)


def test_small_integers_in_an_own_model_do_not_overflow():
    model = own(lambda: pm.Binomial("y", 11618, pm.Beta("p", 100, 100), observed=111))
    assert model.find_MAP().values["p"] == digits(210 / 11816)


@pytest.mark.parametrize(
    "name",
    [
        "kidiq-kidscore_momhsiq",
        "earnings-logearn_interaction",
        "kilpisjarvi_mod-kilpisjarvi",
        "mesquite-mesquite",
        "nes2000-nes",
        "sblrc-blr",
    ],
)
def test_posteriordb_regressions(reference, name, tolerant):
    truth = reference("posteriordb/reference.json")[name]
    priors = {label: text.capitalize() for label, text in truth["priors"].items()}
    fit = bc.LinearRegression(truth["formula"], priors=priors).fit(
        reference(f"posteriordb/{name}.csv"), seed=1
    )
    assert not codes(fit) & {"divergences", "resampled"}
    for label, x in truth["parameters"].items():
        assert_moments(fit, label, x["mean"], x["sd"], x["mcse_mean"])


@pytest.mark.parametrize(
    ("name", "rows", "tolerance"), [("kidiq_ols", 434, 1e-4), ("penguins_ols", 342, 5e-4)]
)
def test_published_regressions(reference, name, rows, tolerance):
    published = reference("classic/published.json")[name]
    formula, figures = published["model"].split(",")[0], published["estimates"]
    mle = bc.LinearRegression(formula).find_MLE(reference(f"classic/{published['file']}"))
    unbiased = (rows / (rows - len(figures["coefficients"]))) ** 0.5
    assert list(mle.values[:-1]) == pytest.approx(
        list(figures["coefficients"].values()), rel=tolerance
    )
    assert list(mle.se[:-1] * unbiased) == pytest.approx(
        list(figures["standard_errors"].values()), rel=tolerance
    )
