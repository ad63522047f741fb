"""Built-in models on data and priors at the edges of what they can take."""

import numpy as np
import pandas as pd
import pymc as pm
import pytest
from helpers import codes, coin, digits, regression_data

import bayescoin as bc

NAN = np.nan
TWO_PEAKS = np.random.default_rng(1).normal(np.repeat([0.0, 5.0], [40, 30]))


@pytest.mark.parametrize(
    "counts", [[4, 2, 0], [0, 3], [4, 0, 5], [0, 3, 5], [1, 2, 1, 1, 2, 0], [3, 0, 0, 9]]
)
def test_an_unseen_face_under_jeffreys_prior_is_unbounded(counts):
    mode = bc.Dice(priors={"p": "Dirichlet(0.5)"}).find_MAP(dict(enumerate(counts)))
    limit = np.where(
        counts, NAN if np.count_nonzero(counts) > 1 else 1, 0
    )  # the rest depend on the path
    assert (mode.status, list(mode.values)) == ("unbounded", digits(list(limit)))


def test_a_tally_from_pandas_is_counts():
    assert bc.Dice().find_MLE(pd.Series(list("aabbbc")).value_counts()).values["p[b]"] == digits(
        0.5
    )
    assert bc.Dice(faces=np.int64(3)).find_MLE("1123").values["p[1]"] == digits(0.5)


def test_a_spike_away_from_the_data_s_mode_is_found():
    mode = bc.GaussianMean(sigma=1, priors={"mu": "Gamma(0.5, 1)"}).find_MAP([2, 3, 4])
    assert (mode.status, mode.values["mu"]) == ("unbounded", 0)


def test_a_kink_with_one_level_side_has_no_standard_error():
    mode = bc.Univariate("Laplace").find_MAP([1, 2, 4, 9])
    assert (mode.status, mode.values["mu"], np.isnan(mode.se["mu"])) == ("ok", 2, True)


def test_waits_of_zero_have_no_finite_rate():
    mle = bc.Univariate("Exponential").find_MLE([0, 0, 0])
    assert (mle.status, mle.values["lam"]) == ("unbounded", np.inf)
    equal = bc.Univariate("Gamma").find_MLE([3, 3, 3])  # its shape runs past log-gamma's digits
    assert equal.status == "failed" and "rounding error" in equal.reason


@pytest.mark.parametrize("unit", [1e-7, 1e7])
@pytest.mark.slow
def test_a_mixture_in_any_unit(unit):
    plain, scaled = (bc.GaussianMixture().fit(TWO_PEAKS * k, seed=1) for k in (1, unit))
    assert list(scaled.map.values[2:] / unit) == digits(list(plain.map.values[2:]), 7)
    assert list(scaled.map.se[2:] / unit) == digits(list(plain.map.se[2:]), 5)


@pytest.mark.slow
def test_a_bound_on_ordered_means_is_never_passed_off_as_a_maximum():
    assert (
        bc.GaussianMixture(priors={"mu": "Uniform(-10, 4)"}).find_MAP(TWO_PEAKS).status == "failed"
    )
    mode = bc.GaussianMixture(priors={"mu": "Uniform(1, 10)"}).find_MAP(TWO_PEAKS)
    assert (mode.status, mode.values["mu[0]"]) == ("boundary", digits(1))


def test_data_that_a_point_prior_forbids_have_no_posterior():
    with pytest.warns(bc.BayescoinWarning, match="impossible"):
        fit = bc.Coin(priors={"theta": "DiracDelta(0)"}).fit(coin(3, 10))
    assert fit.idata is None and "not_sampled" in codes(fit)


def test_complete_pooling_can_be_asked_for():
    model = bc.PooledMeans("y", se="se", priors={"mu": "Flat", "tau": "DiracDelta(0)"})
    assert list(model.find_MAP({"y": [1, 4], "se": [1, 1]}).values) == digits([2.5, 0, 2.5, 2.5])


def test_rows_of_no_group_are_not_given_another_s():
    data = pd.DataFrame({"h": [1, 5, 9], "n": [10] * 3})
    fit = bc.PooledCoins("h", trials="n").fit(data, seed=1)
    assert fit.predict(data).equals(fit.predict())
    with pytest.raises(bc.InputError, match="belong to none"):
        fit.predict(data.iloc[[2]])


def test_a_point_prior_is_a_constant_to_pymc():
    data, model = regression_data(), bc.LinearRegression("y ~ x", priors={"sigma": "DiracDelta(2)"})
    options = {"return_inferencedata": True, "jitter": False, "progressbar": False}
    theirs = pm.find_MAP(
        model=model.to_pymc(data), compile_kwargs={"mode": "FAST_COMPILE"}, tol=1e-12, **options
    )
    assert list(theirs["posterior"]["beta"].to_numpy().ravel()) == digits(
        list(model.find_MAP(data).values[:2]), 5
    )


def test_predictions_are_given_wherever_the_mle_determines_them():
    groups = {"g": list("aabbccc"), "y": [0, 0, 1, 1, 1, 1, 0]}
    assert list(
        bc.LogisticRegression("y ~ g").fit(groups, seed=1).predict({"g": list("abc")})["mle"]
    ) == digits([0, 1, 2 / 3], 6)
    data = regression_data().assign(twice=lambda table: 2 * table.x)
    table = (
        bc.LinearRegression("y ~ x + twice")
        .fit(data, seed=1)
        .predict({"x": [1, 1], "twice": [2, 3]})
    )
    assert list(table["mle"]) == digits([np.polyfit(data.x, data.y, 1).sum(), NAN])


def test_one_far_row_does_not_lose_the_others():
    fit = bc.PoissonRegression("y ~ t").fit(
        {"t": [1, 2, 3, 4, 5, 6], "y": [2, 3, 9, 15, 33, 60]}, seed=1
    )
    assert list(fit.predict({"t": [7, 90]})["pred_sd"].isna()) == [False, True]


def test_counts_past_32_bits():
    assert bc.PoissonRegression("y ~ 1").find_MLE(
        {"y": [3 * 10**9, 5 * 10**9]}
    ).values.item() == digits(np.log(4e9))


def test_fitted_transforms_survive_saving(tmp_path):
    data = regression_data()
    fit = bc.LinearRegression(
        "y ~ poly(x, 2) + bs(z, df=4) + cr(years, df=3) + scale(count) - 1"
    ).fit(data, seed=1)
    fit.save(tmp_path / "fit.nc")
    assert bc.load(tmp_path / "fit.nc").predict(data[:3]).equals(fit.predict(data[:3]))


def test_models_of_different_kinds_are_not_compared():
    counts = [3, 1, 4, 1, 5]
    with pytest.raises(bc.InputError, match="density"):
        bc.compare_models(
            {name: bc.Univariate(name).fit(counts, seed=1) for name in ("Poisson", "Exponential")}
        )
    fits = {
        text: bc.Coin(priors={"theta": text}).fit("HTHHTHHH", seed=1)
        for text in ("Flat", "DiracDelta(0.5)")
    }
    assert bc.compare_models(fits).loc["DiracDelta(0.5)", "elpd_loo"] == digits(8 * np.log(0.5))
