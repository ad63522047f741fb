"""Inputs on which a plain optimiser reports success at a wrong point."""

import numpy as np
import pymc as pm
import pytest
from helpers import FLAT, LINE, assert_moments, check, codes, coin, digits, near, own
from scipy import optimize

import bayescoin as bc

Z = np.array([-1.2, 0.3, 0.8, -0.4, 1.5])
NAN, INF = np.nan, np.inf
YEARS = {
    "x": np.arange(2015, 2025),
    "y": [10.1, 10.4, 11.2, 11.4, 12.1, 12.4, 13.2, 13.4, 14.1, 14.4],
}
HOUSES = {
    "x": [1100, 1400, 1600, 1850, 2100, 2400, 2800, 3200],
    "y": 1e3 * np.array([310, 365, 440, 455, 540, 570, 690, 745]),
}


def line_model(data):
    with pm.Model() as model:
        a, b = pm.Normal("Intercept", 0, 10), pm.Normal("x", 0, 10)
        mean = a + b * np.array(data["x"], float)
        pm.Normal("y", mean, pm.HalfNormal("sigma", 5), observed=np.array(data["y"], float))
    return model


def mean_model(data):
    with pm.Model() as model:
        pm.Normal(
            "y", pm.Normal("mu", 0, 10), pm.HalfNormal("sigma", 5), observed=np.array(data, float)
        )
    return model


either_line = pytest.mark.parametrize(
    "model", [bc.LinearRegression("y ~ x"), bc.from_pymc(line_model)], ids=repr
)
either_mean = pytest.mark.parametrize(
    "model", [bc.GaussianMean(), bc.from_pymc(mean_model)], ids=repr
)


@either_line
def test_predictors_on_any_scale(model):
    check(model.find_MLE(YEARS), "ok", [-982.792727, 0.492727273, 0.123140718])
    check(model.find_MLE(HOUSES), "ok", [80796.7153, 210.858740, 15309.6408])
    seconds = 1.7e9 + 3600.0 * YEARS["x"]
    assert model.find_MLE(YEARS | {"x": seconds}).values["x"] == digits(0.492727273 / 3600)


@either_mean
def test_values_on_any_scale(model):
    high = model.find_MLE(1e9 + 1e-3 * Z)
    assert (high.status, high.values["mu"] - 1e9) == ("ok", pytest.approx(2e-4, abs=3e-7))
    assert high.values["sigma"] == digits(((1e9 + 1e-3 * Z) - 1e9).std(), 6)
    check(model.find_MLE(1e-8 * (1 + 0.1 * Z)), "ok", [1.02e-8, 1e-9 * Z.std()])


def test_all_heads_is_an_exact_edge():
    model = bc.Coin(priors={"theta": "Beta(2, 2)"})
    mle = model.find_MLE("HHHHH")
    assert (mle.status, mle.values["theta"], np.isnan(mle.se["theta"])) == ("boundary", 1.0, True)
    assert list(mle.interval().loc["theta"]) == near([0.681032, 1])
    check(model.find_MAP("HHHHH"), "ok", [6 / 7])


@pytest.mark.parametrize("heads", [0, 10])
def test_a_spike_in_the_prior_is_unbounded(heads):
    fit = bc.Coin(priors={"theta": "Beta(0.5, 0.5)"}).fit(coin(heads, 10), seed=1)
    check(fit.mle, "boundary", [heads / 10])
    check(fit.map, "unbounded", [heads / 10])
    assert sorted(abs(fit.mle.interval().loc["theta"] - heads / 10)) == near([0, 0.174753])
    assert_moments(fit, "theta", (heads + 0.5) / 11)


def test_a_profile_interval():
    assert list(bc.Coin().find_MLE(coin(6, 9)).interval().loc["theta"]) == near(
        [0.345412, 0.904550]
    )


def test_the_mle_ignores_the_prior_s_support():
    model = bc.Coin(priors={"theta": "Uniform(0.4, 0.6)"})
    check(model.find_MLE(coin(9, 10)), "ok", [0.9])
    check(model.find_MAP(coin(9, 10)), "boundary", [0.6], 16)


def test_a_point_prior_pins_all_but_the_mle():
    fit = bc.Coin(priors={"theta": "DiracDelta(0.5)"}).fit(coin(7, 10), seed=1)
    assert list(fit.compare().loc["theta", ["mle", "map", "mean", "sd"]]) == digits(
        [0.7, 0.5, 0.5, 0]
    )
    assert "point_prior" in codes(fit)


def test_a_point_prior_on_one_of_several_parameters():
    fit = bc.LinearRegression("y ~ x", sigma=1, priors=FLAT | {"x": "DiracDelta(1)"}).fit(
        LINE, seed=1
    )
    assert list(fit.map.values) == digits([1, 1])
    assert_moments(fit, "Intercept", 1, 0.2**0.5)


@pytest.mark.parametrize("data", ["", [], coin(0, 0)])
def test_with_no_flips_the_posterior_is_the_prior(data):
    fit = bc.Coin(priors={"theta": "Beta(2, 2)"}).fit(data, seed=1)
    check(fit.mle, "not_identified", [NAN])
    check(fit.map, "ok", [0.5])
    assert_moments(fit, "theta", 0.5, 0.05**0.5)


@either_mean
@pytest.mark.parametrize("values", [[2] * 5, [3.7], [0, 0, 0], [1e9 + 0.1] * 3])
def test_equal_values_are_unbounded(model, values):
    check(model.find_MLE(values), "unbounded", [values[0], 0], 15)


@either_line
def test_an_exact_line_is_unbounded(model):
    x = np.array(LINE["x"])
    check(model.find_MLE({"x": x, "y": 1 + 2 * x}), "unbounded", [1, 2, 0], 15)
    check(model.find_MLE({"x": x / 7, "y": 0.1 + 0.3 * x / 7}), "unbounded", [0.1, 0.3, 0], 12)


@pytest.mark.parametrize(
    ("model", "data"),
    [
        (bc.GaussianMean(), [2] * 5),
        (bc.GaussianMean(), [2, 2]),
        (bc.GaussianMean(priors={"mu": "Flat", "sigma": "Flat"}), [1, 2]),
        (bc.LinearRegression("y ~ x"), {"x": [1, 2, 3, 4], "y": [3, 5, 7, 9]}),
        (bc.LinearRegression("y ~ x + I(2*x)", priors=FLAT), LINE),
        (
            bc.LogisticRegression("y ~ 0 + x", priors={"x": "Flat"}),
            {"x": [-2, -1, 1, 2], "y": [0, 0, 1, 1]},
        ),
        (
            bc.PooledCoins("y", trials="n", priors={"alpha": "Flat", "beta": "Flat"}),
            {"y": [1, 9, 4, 15], "n": [20] * 4},
        ),
    ],
)
def test_an_improper_posterior_is_none(model, data):
    with pytest.warns(bc.BayescoinWarning, match="improper"):
        fit = model.fit(data, seed=1)
    assert fit.idata is None and "improper_posterior" in codes(fit)
    assert fit.compare()["mean"].isna().all()
    with pytest.raises(bc.InputError, match="improper"):
        fit.summary()


def test_one_value_has_a_posterior_under_proper_priors(tolerant):
    fit = bc.GaussianMean(priors={"mu": "Normal(0, 1)", "sigma": "HalfNormal(1)"}).fit(
        [0.0], seed=1
    )
    assert (fit.mle.status, fit.map.status, fit.idata is None) == ("unbounded", "unbounded", False)


def test_a_missing_value_is_dropped_and_reported():
    fit = bc.GaussianMean().fit([1, 2, NAN, 4, 5], seed=1)
    check(fit.mle, "ok", [3, 2.5**0.5])
    assert "1 row with a missing value was dropped" in str(fit)


def test_missing_responses_in_an_own_model_are_left_out():
    fit = bc.from_pymc(mean_model).fit([1, 2, NAN, 4, 5], seed=1)
    check(fit.mle, "ok", [3, 2.5**0.5])
    assert "rows_dropped" in codes(fit)


def test_collinear_slopes_are_named_and_the_intercept_is_kept():
    model, data = bc.LinearRegression("y ~ x + twice"), LINE | {"twice": [2, 4, 6, 8, 10]}
    mle = model.find_MLE(data)
    check(mle, "not_identified", [2.2, NAN, NAN, 0.48**0.5])
    assert "x and twice" in mle.reason and mle.se["Intercept"] == near(0.726636)
    assert model.find_MAP(data).status == "ok"


def test_more_predictors_than_rows():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(3, 4)), rng.normal(size=3)
    data, formula = dict(zip("abcd", X.T, strict=True), y=y), "y ~ 0 + a + b + c + d"
    check(bc.LinearRegression(formula).find_MLE(data), "unbounded", [NAN] * 4 + [0])
    fit = bc.LinearRegression(formula, sigma=1, priors={"beta": "Normal(0, 1)"}).fit(data, seed=1)
    check(fit.mle, "not_identified", [NAN] * 4)
    check(fit.map, "ok", list(ridge := np.linalg.solve(X.T @ X + np.eye(4), X.T @ y)))
    assert_moments(fit, "a", ridge[0])


def test_lasso_zeros_are_exact():
    data = dict(zip("abc", np.eye(3), strict=True), y=[3, 0.5, -0.2])
    mode = bc.LinearRegression(
        "y ~ 0 + a + b + c", sigma=1, priors={"beta": "Laplace(0, 1)"}
    ).find_MAP(data)
    check(mode, "ok", [2, 0, 0])
    assert list(mode.se) == digits([1, NAN, NAN], 6)


@pytest.mark.parametrize("seed", range(6))
def test_the_lasso_agrees_with_scikit_learn(seed):
    from sklearn.linear_model import Lasso

    rng = np.random.default_rng(seed)
    n, p, b = 40, 5 + 9 * seed, 0.15
    X = rng.normal(size=(n, p)) + rng.normal(size=(n, 1)) + 3
    y = X[:, :3] @ [2, -1, 0.5] + rng.normal(size=n)
    lasso = Lasso(1 / b / n, tol=1e-14, max_iter=10**6).fit(X, y)
    model = bc.LinearRegression(
        "y ~ .", sigma=1, priors={"Intercept": "Flat", "beta": f"Laplace(0, {b})"}
    )
    check(
        model.find_MAP({f"x{i}": x for i, x in enumerate(X.T)} | {"y": y}),
        "ok",
        [lasso.intercept_, *lasso.coef_],
        7,
    )


def test_separation_is_infinite_and_a_prior_cures_it():
    data = {"x": [-2, -1, 1, 2], "y": [0, 0, 1, 1]}

    def declare():
        pm.Bernoulli("y", logit_p=pm.Normal("x", 0, 2.5) * np.array(data["x"]), observed=data["y"])

    built_in = bc.LogisticRegression("y ~ 0 + x", priors={"x": "Normal(0, 2.5)"})
    for model, given in ((built_in, data), (own(declare), None)):
        check(model.find_MLE(given), "infinite", [INF])
        check(model.find_MAP(given), "ok", [1.981276940])
    low, high = built_in.find_MLE(data).interval().loc["x"]
    assert (2 * (np.log1p(np.exp(-low)) + np.log1p(np.exp(-2 * low))), high) == digits(
        (1.920729410, INF)
    )


def test_separation_away_from_the_origin():
    model = bc.LogisticRegression("y ~ x")
    check(
        model.find_MLE({"x": [1, 2, 3, 4, 5, 6], "y": [0, 0, 0, 1, 1, 1]}), "infinite", [-INF, INF]
    )
    check(
        model.find_MLE({"x": [1, 2, 3, 3, 4, 5], "y": [0, 0, 0, 1, 1, 1]}), "infinite", [-INF, INF]
    )
    check(
        model.find_MLE({"x": [0, 0, 0, 1, 1], "y": [0, 0, 1, 1, 1]}), "infinite", [np.log(0.5), INF]
    )


@pytest.mark.parametrize("x", [[-2, -1, 1, 2], [-3, -1, 1, 2], [-3, -1, 2, 7]])
def test_separation_leaves_open_an_intercept_of_either_sign(x):
    mle = bc.LogisticRegression("y ~ x").find_MLE({"x": x, "y": [0, 0, 1, 1]})
    check(mle, "infinite", [np.nan, INF])
    assert mle.se.isna().all() and "Intercept" in mle.reason


def test_an_all_zero_group_is_infinite():
    mle = bc.PoissonRegression("y ~ g").find_MLE({"g": list("aaabbb"), "y": [2, 3, 4, 0, 0, 0]})
    check(mle, "infinite", [np.log(3), -INF])
    assert mle.se["Intercept"] == digits(1 / 3, 6)
    check(
        bc.PoissonRegression("y ~ g").find_MLE({"g": list("bbbaaa"), "y": [2, 3, 4, 0, 0, 0]}),
        "infinite",
        [-INF, INF],
    )


def test_a_saddle_and_two_optima():
    model = own(lambda: pm.Normal("y", pm.Normal("w") * pm.Normal("z"), 0.1, observed=1.0))
    with pytest.warns(bc.BayescoinWarning, match="several optima"):
        fit = model.fit(seed=1)
    assert list(fit.map.values.abs()) == digits([0.99**0.5] * 2) and fit.map.values.prod() > 0
    check(fit.mle, "not_identified", [NAN, NAN])


def test_the_better_of_two_modes_is_found_when_the_prior_has_its_own():
    y = 10 + Z
    mode = bc.GaussianMean(priors={"mu": "Normal(0, 1)", "sigma": "Flat"}).find_MAP(y)
    grid = np.linspace(-1, 11, 1_200_001)
    best = grid[np.argmax(-2.5 * np.log(y.var() + (grid - y.mean()) ** 2) - grid**2 / 2)]
    assert mode.values["mu"] == near(best, 5)


def test_a_wall():
    fit = own(lambda: pm.Uniform("y", 0, pm.HalfNormal("t", 10), observed=[1, 2, 3])).fit(seed=1)
    check(fit.mle, "boundary", [3], 16)
    check(fit.map, "boundary", [3], 16)
    assert list(fit.mle.interval().loc["t"]) == digits([3, 3 * np.exp(1.920729410 / 3)], 7)
    t = np.linspace(3, 80, 400_001)
    assert_moments(fit, "t", np.average(t, weights=t**-3 * np.exp(-(t**2) / 200)))


def test_a_wall_with_a_smooth_parameter():
    y = np.array([2.7182818, 3.5, 4.25, 9.0, 3.1])
    model = own(
        lambda: pm.Pareto("y", pm.HalfNormal("alpha", 5), pm.HalfNormal("m", 5), observed=y)
    )
    check(model.find_MLE(), "boundary", [5 / np.log(y / y[0]).sum(), y[0]])


def test_a_bound_that_the_prior_s_support_sets_is_said_to_be():
    mle = own(lambda: pm.Normal("y", pm.HalfNormal("m", 1), 1, observed=[-1, -2, -3])).find_MLE()
    check(mle, "boundary", [0])
    assert "prior's support" in mle.reason


def test_a_median_is_a_kink_or_a_ridge():
    model = bc.Univariate("Laplace")
    check(model.find_MLE([1, 2, 4.5, 7, 20]), "ok", [4.5, 4.8])
    check(model.find_MLE([1, 2, 7, 20]), "not_identified", [NAN, 6])


def test_least_absolute_deviations_match_a_linear_program():
    rng = np.random.default_rng(3)
    X = np.column_stack([np.ones(31), rng.normal(size=(31, 2))])
    y = X @ [1, 2, -1] + rng.laplace(size=31)
    model = own(
        lambda: pm.Laplace(
            "y", X @ pm.Normal("beta", 0, 10, shape=3), pm.HalfNormal("b"), observed=y
        )
    )
    bounds = [(None, None)] * 3 + [(0, None)] * 62
    best = optimize.linprog(
        [0] * 3 + [1] * 62, A_eq=np.hstack([X, np.eye(31), -np.eye(31)]), b_eq=y, bounds=bounds
    )
    check(model.find_MLE(), "ok", [*best.x[:3], best.fun / 31], 7)


@pytest.mark.slow
def test_a_discrete_parameter_fails_by_name():
    model = own(
        lambda: pm.Binomial(
            "y", pm.DiscreteUniform("N", 1, 100), pm.Beta("p", 1, 1), observed=[4, 5, 6, 5, 7]
        )
    )
    with pytest.warns(bc.BayescoinWarning, match="N is discrete"):
        fit = model.fit(seed=1)
    check(fit.mle, "failed", [NAN, NAN])
    check(fit.map, "failed", [NAN, NAN])


def test_light_tails_send_nu_to_infinity():
    y = np.linspace(-1, 1, 40)
    check(bc.Univariate("StudentT").find_MLE(y + 5), "infinite", [INF, 5, y.std()], 5)


def test_a_funnel_is_retried_and_then_warned_of():
    def declare():
        theta = pm.Normal("theta", 0, pm.HalfCauchy("tau", 5), shape=8)
        pm.Normal("y", theta, 30, observed=np.linspace(-1, 1, 8))

    with pytest.warns(bc.BayescoinWarning) as caught:
        fit = own(declare, latent=[]).fit(seed=1)
    assert len(caught) == 1 and caught[0].filename == __file__
    assert "resampled" in codes(fit) and codes(fit) & {"divergences", "r_hat", "low_ess"}
