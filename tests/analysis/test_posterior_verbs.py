"""Updating, prediction, evidence, decisions, tests, sensitivity and simulation."""

import numpy as np
import pandas as pd
import pymc as pm
import pytest
from helpers import FLAT, LINE, assert_moments, codes, coin, digits, near, own, regression_data
from scipy import integrate, special, stats

import bayescoin as bc

KNOWN = bc.LinearRegression("y ~ x", sigma=1, priors=FLAT)
BENT = bc.Coin(priors={"theta": "Normal(0.7, 0.3)"})
PROPER = {"Intercept": "Normal(0, 3)", "x": "Normal(0, 1)", "sigma": "HalfCauchy(1)"}


def bent_evidence(heads, flips):
    prior = stats.truncnorm(-0.7 / 0.3, 1, 0.7, 0.3)
    return np.log(
        integrate.quad(lambda p: stats.binom.pmf(heads, flips, p) * prior.pdf(p), 0, 1)[0]
    )


def line_evidence(data, slope_sd=1.0):
    X, y = np.column_stack([np.ones(len(data["y"])), data["x"]]), data["y"]
    spread, sigmas = X @ np.diag([9, slope_sd**2]) @ X.T, np.geomspace(0.02, 50, 600)
    logs = [stats.multivariate_normal(cov=spread + s**2 * np.eye(len(y))).logpdf(y) for s in sigmas]
    return special.logsumexp(
        logs + stats.halfcauchy.logpdf(sigmas) + np.log(sigmas * np.log(sigmas[1] / sigmas[0]))
    )


def test_predicting_the_line():
    table = KNOWN.fit(LINE, seed=1).predict({"x": [6, 7, None, 6]})
    assert list(table["map"]) == digits([5.8, 6.4, np.nan, 5.8])
    assert list(table["mle"]) == digits([5.8, 6.4, np.nan, 5.8])
    assert list(table["pred_sd"][:2]) == pytest.approx([1.449138, 1.673320], rel=4 / 6000**0.5)
    assert table["upper"][0] == pytest.approx(
        5.8 + 1.959964 * 1.1**0.5, abs=4 * 2.7 * 1.05 / 2500**0.5
    )


def test_predictions_keep_the_training_levels_and_transforms():
    fit = bc.LinearRegression("y ~ g", sigma=1, priors=FLAT).fit(
        {"g": list("aabb"), "y": [1, 3, 5, 7]}, seed=1
    )
    assert fit.predict({"g": ["b"]})["map"].item() == digits(6)
    with pytest.raises(bc.InputError, match="'g' holds 'c'"):
        fit.predict({"g": ["c"]})
    data = regression_data()
    fit = bc.LinearRegression("y ~ scale(x) + poly(z, 2) + bs(years, df=4) + C(hit)").fit(
        data, seed=1
    )
    assert list(fit.predict(data.iloc[[7]])["mle"]) == digits(list(fit.predict()["mle"].iloc[[7]]))
    assert fit.predict(data.iloc[:0]).shape == (0, 8)


def line(data):
    with pm.Model() as model:
        mean = pm.Flat("a") + pm.Flat("b") * np.asarray(data["x"], float)
        pm.Normal("y", mean, 1, observed=np.asarray(data["y"], float))
    return model


def test_an_own_model_predicts_and_updates():
    fit = bc.from_pymc(line).fit(LINE, seed=1)
    assert list(fit.predict({"x": [6, 7]})["map"]) == digits([5.8, 6.4])
    with pytest.raises(bc.InputError, match="every predictor"):
        fit.predict({"y": [6, 7]})
    assert list(fit.update({"x": [6, 7], "y": [7, 8]}).map.values) == digits([11 / 7, 6 / 7])
    with pm.Model() as ready:
        x = pm.Data("x", np.array(LINE["x"], float))
        pm.Normal("y", pm.Flat("a") + pm.Flat("b") * x, 1, observed=LINE["y"], shape=x.shape)
    assert list(bc.from_pymc(ready).fit(seed=1).predict({"x": [6, 7]})["map"]) == digits([5.8, 6.4])
    assert list(x.get_value()) == LINE["x"]


def test_an_own_model_that_reads_its_rows_never_predicts_wrongly():
    def grouped(data, scaled=False):
        at, levels = pd.factorize(data["g"])
        x = (data["x"] - data["x"].mean() * scaled).to_numpy()
        with pm.Model() as model:
            pm.Normal(
                "y", pm.Flat("a", shape=len(levels))[at] + pm.Flat("b") * x, 1, observed=data["y"]
            )
        return model

    data, new = regression_data(), pd.DataFrame({"g": ["a", "c"], "x": [1.0, 2.0]})
    truth = bc.LinearRegression("y ~ g + x").fit(data, seed=1).predict(new)["mle"]
    fit = bc.from_pymc(grouped).fit(data, seed=1)
    assert list(fit.predict(new)["mle"]) == digits(list(truth))
    with pytest.raises(bc.InputError, match="new level"):
        fit.predict(new.assign(g="d"))
    with pytest.raises(bc.InputError, match="standardises"):
        bc.from_pymc(lambda data: grouped(data, True)).fit(data, seed=1).predict(new)


def test_updating_keeps_correlations():
    assert list(KNOWN.fit(LINE, seed=1).update({"x": [6, 7], "y": [7, 8]}).map.values) == digits(
        [11 / 7, 6 / 7]
    )
    assert bc.Coin().fit("HHT", seed=1).update(coin(4, 7)).map.values["theta"] == digits(0.6)


def test_update_holds_default_priors_and_refit_rescales_them():
    data = regression_data()
    first = bc.LinearRegression("y ~ center(x) + g").fit(data[data.g != "a"], seed=1)
    later = first.update(data[data.g == "a"])
    assert set(first._result.heading.priors) < set(later._result.heading.priors)
    assert list(later.map.values.index) == ["Intercept", "center(x)", "g[T.c]", "g[T.a]", "sigma"]
    assert not set(first._result.heading.priors) & set(
        first.refit(data.assign(y=10 * data.y))._result.heading.priors
    )


def test_the_learning_curve_ends_at_the_fit():
    curve = (
        bc.Coin(priors={"theta": "Beta(2, 2)"})
        .learning_curve("THHHHTHHHT")
        .xs("theta", level="parameter")
    )
    heads = np.cumsum([0, 1, 1, 1, 1, 0, 1, 1, 1, 0])
    assert list(curve["mle"]) == digits(list(heads / curve.index))
    assert list(curve["mean"]) == digits(list((heads + 2) / (curve.index + 4)))


def test_nuts_agrees_with_the_conjugate_regression():
    fit = bc.LinearRegression(
        "y ~ x", sigma=2, priors={"Intercept": "Normal(1, 3)", "x": "Normal(0, 1)"}
    ).fit(LINE, seed=1)
    X = np.column_stack([np.ones(5), LINE["x"]])
    cov = np.linalg.inv(X.T @ X / 4 + np.diag([1 / 9, 1]))
    mean = cov @ (X.T @ LINE["y"] / 4 + [1 / 9, 0])
    assert (fit.exact["x"].mean(), fit.exact["x"].std()) == digits((mean[1], cov[1, 1] ** 0.5))
    assert_moments(fit, "x", mean[1], cov[1, 1] ** 0.5)
    marginal = stats.multivariate_normal(X[:, 0], X @ np.diag([9, 1]) @ X.T + 4 * np.eye(5))
    assert fit.evidence() == (digits(marginal.logpdf(LINE["y"])), 0)
    assert BENT.fit("HT", seed=1).exact is None


def test_the_evidence_is_of_the_data_as_given():
    assert bc.Coin().fit("THHHHTHHHT", seed=1).evidence().log == near(-7.185387)
    assert bc.Coin().fit(coin(7, 10), seed=1).evidence().log == near(-2.397895)


@pytest.mark.parametrize(
    ("model", "data", "truth"),
    [
        (BENT, coin(7, 10), lambda data: bent_evidence(7, 10)),
        (bc.LinearRegression("y ~ x", priors=PROPER), regression_data(30), line_evidence),
    ],
)
def test_bridge_sampling_matches_quadrature_with_an_honest_error(model, data, truth):
    fit = model.fit(data, seed=0)
    logs, errors = np.array([fit.refit(data, seed=seed).evidence() for seed in range(50)]).T
    misses = logs - truth(data)
    assert np.abs(misses).max() < 0.02
    assert stats.binomtest(int((np.abs(misses) < 1.96 * errors).sum()), 50, 0.95).pvalue > 0.01
    assert 0.65 < np.std(misses / errors) < 1.35


@pytest.mark.parametrize(
    ("priors", "why"), [(None, "scaled to the data"), (PROPER | {"x": "Flat"}, "improper")]
)
def test_the_evidence_is_refused_where_it_means_nothing(priors, why):
    with pytest.raises(bc.InputError, match=why):
        bc.LinearRegression("y ~ x", priors=priors).fit(regression_data(), seed=1).evidence()


def test_an_ordered_prior_is_normalised():
    def declare():
        mu = pm.Normal(
            "mu", 0, 1, shape=2, transform=pm.distributions.transforms.ordered, initval=[-1, 1]
        )
        pm.Normal("y", mu, 1, observed=[1.0, 4.0])

    found = own(declare).fit(seed=1).evidence()
    assert (
        abs(found.log - np.log(2 * stats.norm.pdf([1, 4], 0, 2**0.5).prod() * stats.norm.cdf(1.5)))
        < 4 * found.se
    )


def test_comparing_models():
    data = regression_data(40)
    fits = {
        "slope": bc.LinearRegression("y ~ x", priors=PROPER).fit(data, seed=1),
        "none": (
            bc.LinearRegression("y ~ x", priors=PROPER | {"x": "DiracDelta(0)"}).fit(data, seed=1)
        ),
    }
    table, log_ratio = bc.compare_models(fits), line_evidence(data, 0) - line_evidence(data)
    assert list(table.index) == ["slope", "none"] and table.loc["none", "elpd_diff"] < 0
    assert table.loc["none", "bayes_factor"] == pytest.approx(np.exp(log_ratio), rel=0.03)
    assert fits["slope"].test("x", 0)["bf01"] == pytest.approx(np.exp(log_ratio), rel=0.03)
    with pytest.raises(bc.InputError, match="different data"):
        bc.compare_models(fits | {"fewer": fits["slope"].refit(data[1:])})
    with pytest.raises(bc.InputError, match="different data"):
        bc.compare_models({n: bc.Coin().fit(coin(7, n), seed=1) for n in (10, 20)})


def test_tests_of_a_coin():
    assert bc.Coin().fit(coin(7, 10), seed=1).test("theta", 0.5)["bf01"] == digits(1.2890625)
    result = bc.Coin().fit(coin(61, 100), seed=1).test("theta", 0.5)
    assert list(result[["z", "p_value", "p_exact", "prob_greater", "bf01"]]) == near(
        [2.2, 0.027807, 0.0352, 0.985955, 0.718184]
    )
    assert result["p_likelihood_ratio"] == digits(
        stats.chi2.sf(2 * (61 * np.log(1.22) + 39 * np.log(0.78)), 1)
    )


def test_bayes_factors_stay_right_far_in_the_tail():
    assert bc.Coin().fit(coin(700, 1000), seed=1).test("theta", 0.5)["bf01"] == digits(
        stats.beta(701, 301).pdf(0.5)
    )
    bf01 = BENT.fit(coin(700, 1000), seed=1).test("theta", 0.5)["bf01"]
    assert bf01 == digits(stats.binom.pmf(700, 1000, 0.5) / np.exp(bent_evidence(700, 1000)), 6)
    assert np.isnan(KNOWN.fit(LINE, seed=1).test("x", 0)["bf01"])


def test_decisions():
    fit = bc.Coin(priors={"theta": "Beta(2, 2)"}).fit(coin(7, 10), seed=1)
    assert [fit.decide("theta", loss) for loss in ("squared", "absolute", "zero_one")] == near(
        [0.642857, 0.649837, 2 / 3]
    )
    assert fit.decide("theta", lambda e, t: 3 * (t - e) if e < t else e - t) == near(0.733239, 4)
    assert fit.prob("theta", above=0.5, below=0.8) == digits(
        np.diff(stats.beta(9, 5).cdf([0.5, 0.8]))[0]
    )
    with pytest.raises(bc.InputError, match="no least"):
        fit.decide("theta", lambda e, t: e - t)


def test_the_zero_one_decision_is_the_marginal_mode_not_the_joint_one():
    data = regression_data(14)
    fit = bc.LinearRegression(
        "y ~ x + z + years + trials + count", priors=FLAT | {"sigma": "Flat"}
    ).fit(data, seed=1)
    assert fit.decide("sigma", "zero_one") == pytest.approx(
        fit.map.values["sigma"] * (14 / 8) ** 0.5, rel=0.1
    )


def test_the_path_from_mle_to_map():
    fit = bc.Coin(priors={"theta": "Beta(30, 30)"}).fit(coin(45, 50), seed=1)
    path = fit.sensitivity()
    assert list(path["theta"]) == digits(list((45 + 29 * path.index) / (50 + 58 * path.index)))
    assert "conflict" in path.attrs["psense"]["theta"]["diagnosis"] and "prior_conflict" in codes(
        fit
    )
    assert "prior_conflict" not in codes(fit.refit(coin(30, 50)))


@pytest.mark.parametrize(("theta", "mle", "mode"), [(0.5, 0.025, 0.003189), (0.9, 0.009, 0.067270)])
def test_a_good_prior_wins_and_a_bad_one_loses(theta, mle, mode):
    table = bc.Coin(priors={"theta": "Beta(10, 10)"}).simulate(
        {"theta": theta}, 10, repeats=2000, seed=1
    )
    heads = np.arange(11)
    for name, estimates, mse in (("mle", heads / 10, mle), ("map", (heads + 9) / 28, mode)):
        error = np.sqrt(
            stats.binom.pmf(heads, 10, theta) @ ((estimates - theta) ** 2 - mse) ** 2 / 2000
        )
        assert abs(table.loc[("theta", name), "rmse"] ** 2 - mse) < 4 * error


def test_simulated_intervals_cover():
    for model, n in ((KNOWN, {"x": LINE["x"]}), (bc.from_pymc(line), LINE)):
        labels = model.find_MLE(LINE).values.index
        table = model.simulate(dict(zip(labels, [1, 2], strict=True)), n, repeats=150, seed=1)
        assert (abs(table["coverage"] - 0.95) < 4 * (0.95 * 0.05 / 150) ** 0.5).all()
        assert table.loc[(labels[1], "mle"), "rmse"] == pytest.approx(0.1**0.5, rel=4 / 300**0.5)


def test_bayes_rule():
    prior, alarm = {"break-in": 0.001, "none": 0.999}, {"break-in": 0.95, "none": 0.02}
    update = bc.bayes_rule(prior, alarm)
    assert (update.posterior["break-in"], update.total) == near((0.045389, 0.02093))
    many = bc.bayes_rule(pd.Series(prior), [{"break-in": 1e-9, "none": 1e-9}] * 999 + [alarm])
    assert (many.posterior["break-in"], many.log_total) == (
        near(0.045389),
        digits(999 * np.log(1e-9) + np.log(0.02093)),
    )
    with pytest.raises(bc.InputError, match="impossible"):
        bc.bayes_rule(prior, {"break-in": 0, "none": 0})


def test_densities_without_a_model():
    y, x = np.random.default_rng(0).normal(size=20_000), np.linspace(-2, 2, 9)
    kernel = bc.density(y, "kernel", bandwidth=0.2)
    assert kernel(x) == pytest.approx(stats.gaussian_kde(y, 0.2 / y.std(ddof=1))(x), rel=1e-4)
    assert bc.density(y, "neighbours", k=50)(x) == digits(
        50 / (40_000 * np.sort(np.abs(y - x[:, None]))[:, 49])
    )
    assert list(bc.density([0, 1, 1, 4, None], "histogram", bins=2)([-1, 1, 4])) == [
        0,
        0.375,
        0.125,
    ]
