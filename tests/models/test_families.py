"""The families of a regression, with weights, offsets, censoring and further formulas."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from bayescoin.models.families import FAMILIES
from helpers import codes, digits, near, regression_data, seeds, slow_but
from scipy import optimize, stats
from worlds import WORLDS, at, log_density, truth, world

import bayescoin as bc

REFERENCES = "quine insurance trees menarche gasoline wine biochemists lung tobin"
CENSORED = [name for name, x in FAMILIES.items() if "censored" in x.options]


def assert_is_the_maximum(mle, log_likelihood):
    """Its height is the given function's, whose slope is zero there."""
    values, se = mle.values.to_numpy(), mle.se.to_numpy()
    assert (mle.status, mle.log_density) == ("ok", digits(log_likelihood(values), 10))
    steps = 1e-4 * np.diag(se)
    slopes = [(log_likelihood(values + x) - log_likelihood(values - x)) / 2e-4 for x in steps]
    assert slopes == pytest.approx([0] * len(values), abs=1e-5)


@pytest.mark.parametrize("name", REFERENCES.split())
def test_r_s_fits(name, reference, tolerant):
    theirs = reference("regression/expected.json")[name]
    data = reference(f"regression/{theirs['file']}")
    fit = bc.Regression(theirs["formula"], **theirs["options"]).fit(data, seed=1)
    assert fit.mle.values.to_dict() == digits(theirs["mle"], 6)
    assert fit.mle.se[list(theirs.get("se", {}))].to_dict() == digits(theirs.get("se", {}), 4)
    assert fit.mle.log_density == near(theirs["log_likelihood"], 5) and "draws_ok" in codes(fit)
    assert len(data) <= 50 or fit.compare()["prior_pull"].abs().max() < 0.3


@pytest.mark.parametrize("family", slow_but(WORLDS, "normal student_t poisson beta ordinal"))
def test_every_verb_on_every_family(family, tmp_path):
    data, model = world(family, 300), bc.Regression("y ~ x + g", family=family)
    fit = model.fit(data, seed=1, draws=500)
    assert_is_the_maximum(fit.mle, lambda v: log_density(at(family, data, v), data.y.values).sum())
    means = [at(family, data.assign(g=g), fit.mle.values).mean() for g in "ab"]
    assert list(fit.predict(data[:9].assign(g="a"))["mle"]) == digits(list(means[0][:9]))
    assert fit.contrast("g").loc["b", "mle"] == digits(np.mean(means[1] - means[0]))
    assert fit.test("g")["p_value"] == digits(
        fit.test("g[T.b]", 0)["p_value" if model.exact_test else "p_likelihood_ratio"], 5
    )
    mode, shares = at(family, data, fit.map.values), stats.norm.cdf(fit.residuals())
    step = int(data.y.dtype.kind == "i")
    lower = np.where(data.y == 0, 0, mode.cdf(data.y.values - step))
    assert ((lower - 1e-9 < shares) & (shares < mode.cdf(data.y.values) + 1e-9)).all()
    inside = data.y.between(*fit.predict(prob=0.8)[["pred_lower", "pred_upper"]].to_numpy().T)
    assert inside.mean() > 0.72

    pieces = model.find_MLE(dd.from_pandas(data, 3))
    assert list(pieces.values) == digits(list(fit.mle.values), 7)
    halves = model.fit_groups(data.assign(half=data.index // 150), "half", draws=0)
    assert list(halves.loc[1, "map"]) == digits(list(model.find_MAP(data[150:]).values), 6)
    fit.save(tmp_path / "fit.nc")
    loaded = bc.load(tmp_path / "fit.nc")
    assert str(loaded) == str(fit) and loaded.residuals().equals(fit.residuals())
    assert loaded.update(data[:20]).compare().equals(fit.update(data[:20]).compare())


@pytest.mark.slow
@pytest.mark.parametrize("family", WORLDS)
def test_every_family_reports_simulates_and_is_a_pymc_model(family, tmp_path):
    data, model = world(family, 200, 1), bc.Regression("y ~ x + g", family=family)
    fit = model.fit(data, seed=1)
    fit.report(tmp_path / "fit.html")
    assert "A plot is missing" not in (tmp_path / "fit.html").read_text() and fit.plot("prior").axes
    tree = fit.to_arviz("log_likelihood", "log_prior", "prior", "posterior_predictive")
    theirs = log_density(at(family, data, fit._result.posterior.flat[0]), data.y.values)
    assert list(tree["log_likelihood"]["y"][0, 0]) == digits(list(theirs), 7)
    true = dict(zip(fit.map.values.index, truth(family), strict=True))
    assert model.simulate(true, data, repeats=20, seed=1).loc["x", "coverage"].min() > 0.7
    assert np.isfinite(list(model.to_pymc(data, flat=True).point_logps().values())).all()


@pytest.mark.parametrize("link", ["probit", "cloglog"])
def test_the_other_links_are_statsmodels(link):
    data = regression_data()
    theirs = {"probit": sm.families.links.Probit, "cloglog": sm.families.links.CLogLog}[link]()
    theirs = smf.glm("hit ~ x + z", data, family=sm.families.Binomial(theirs)).fit(tol=1e-14)
    mle = bc.LogisticRegression("hit ~ x + z", link=link).find_MLE(data)
    assert [*mle.values, mle.log_density] == digits([*theirs.params, theirs.llf], 7)
    separated = {"x": [-200, -1, 1, 300], "hit": [0, 0, 1, 1]}
    assert bc.LogisticRegression("hit ~ 0 + x", link=link).find_MLE(separated).status == "infinite"


@pytest.mark.slow
@pytest.mark.parametrize("family", CENSORED)
def test_censored_rows_give_their_tails(family):
    data = world(family, 200, 2)
    low, high = np.quantile(data.y, [0.2, 0.7], method="nearest")
    side = 1 * (data.y >= high) - (data.y <= low)
    data = data.assign(y=data.y.clip(low, high), c=side.map({1: "Right", -1: "left", 0: None}))

    def log_likelihood(values):
        dist, y = at(family, data, values), data.y.to_numpy()
        tails = dist.logsf(y - (y.dtype.kind == "i")), dist.logcdf(y)
        return np.select([side > 0, side < 0], tails, log_density(dist, y)).sum()

    fit = bc.Regression("y ~ x + g", family=family, censored="c").fit(data, seed=1)
    assert_is_the_maximum(fit.mle, log_likelihood)
    assert list(fit.predict(data[["x", "g"]])["map"]) == digits(
        list(at(family, data, fit.map.values).mean())
    )
    assert stats.kstest(fit.residuals(), "norm").pvalue > 0.01 and fit.plot("ppc").axes


@pytest.mark.parametrize(
    ("family", "name"),
    [("normal", "sigma"), ("negative_binomial", "alpha"), ("hurdle_lognormal", "psi")],
)
@pytest.mark.slow
def test_a_formula_of_groups_gives_each_its_own_fit(family, name):
    data = world(family, 400, 3)
    others = [f"{x} ~ g" for x in FAMILIES[family].others]
    fit = bc.Regression(["y ~ g", *others], family=family).fit(data, seed=1)
    alone = [bc.Regression("y ~ 1", family=family).find_MLE(x) for _, x in data.groupby("g")]
    assert fit.mle.log_density == digits(sum(x.log_density for x in alone))
    a, b = (np.log(x / (1 - x) if name == "psi" else x) for x in (x.values[name] for x in alone))
    assert list(fit.mle.values[[f"{name}_Intercept", f"{name}_g[T.b]"]]) == digits([a, b - a], 6)
    assert fit.contrast().loc["b", "mle"] == digits(np.diff(fit.predict(data[:2])["mle"]).item())
    ratio = fit.test(f"{name}_g[T.b]", 0)["p_likelihood_ratio"]
    assert fit.test(f"{name}_g")["p_value"] == digits(ratio, 6)


def test_offsets_are_statsmodels():
    data = regression_data()
    for family, formula, theirs in (
        ("normal", "y ~ x", sm.families.Gaussian()),
        ("binomial", "hit ~ x", sm.families.Binomial()),
        ("gamma", "years ~ x", sm.families.Gamma(sm.families.links.Log())),
    ):
        theirs = smf.glm(formula, data, family=theirs, offset=data.z / 9 + data.x).fit(tol=1e-14)
        fit = bc.Regression(f"{formula} + offset(z / 9) + offset(x)", family=family).fit(
            data, seed=1
        )
        assert list(fit.mle.values[:2]) == digits(list(theirs.params), 6)
        assert list(fit.predict()["mle"]) == digits(list(theirs.fittedvalues), 6)


@pytest.mark.parametrize("family", slow_but(["normal", "negative_binomial", "ordinal"], "normal"))
def test_weighted_rows_give_what_repeated_rows_give(family, tmp_path, tolerant):
    data = world(family, 60).assign(w=np.arange(60) % 4, half=np.arange(60) // 30)
    data.loc[0, "g"] = "only in a row of no weight"
    long, formula = data.loc[data.index.repeat(data.w)], "y ~ scale(x) + g"
    models = [bc.Regression(formula, family=family, weights=w) for w in ("w", None)]
    weighted, repeated = fits = [
        m.fit(x, seed=1) for m, x in zip(models, (data, long), strict=True)
    ]
    points, true = ["mle", "mle_se", "map", "map_se"], repeated.map.values
    for verb in (
        lambda m, x, fit: fit.compare()[points],
        lambda m, x, fit: fit.mle.interval(),
        lambda m, x, fit: fit.predict(data[1:9])[points[::2]],
        lambda m, x, fit: fit.contrast("x")[points[:3]],
        lambda m, x, fit: fit.test("g"),
        lambda m, x, fit: fit.update(x[x.half == 0]).compare()[points],
        lambda m, x, fit: fit.idata["observed_data"]["y"],
        lambda m, x, fit: m.learning_curve(x, sizes=[50, 90], seed=1)[points],
        lambda m, x, fit: m.fit_groups(x, "half", draws=0)[["n", *points]],
        lambda m, x, fit: m.find_MAP(dd.from_pandas(x, 2)).values,
        lambda m, x, fit: m.simulate(true, x, repeats=3, seed=1).xs("mle", level=1),
        lambda m, x, fit: list(m.to_pymc(x).point_logps().values()),
    ):
        ours, theirs = (np.ravel(verb(*x)) for x in zip(models, (data, long), fits, strict=True))
        assert list(ours) == pytest.approx(list(theirs), rel=1e-5, abs=1e-9, nan_ok=True)
    table = bc.compare_models({"weighted": weighted, "repeated": repeated})
    assert np.ptp(table["aic"]) < 1e-8 and np.ptp(table["elpd_loo"]) < 0.5
    assert str(weighted).split(" on ")[1].split()[:2] == str(repeated).split(" on ")[1].split()[:2]
    assert weighted.residuals().index.equals(data.index[data.w > 0])


def test_a_billion_visitors_are_never_spelled_out(tmp_path):
    data = {"y": [0, 1, 0, 1], "g": list("aabb"), "w": [9e8, 1e8, 8e8, 2e8]}
    fit = bc.LogisticRegression("y ~ g", weights="w").fit(data, seed=1)
    assert fit.contrast().loc["b", "mle"] == digits(0.1)
    fit.report(tmp_path / "fit.html")
    with pytest.raises(bc.InputError, match="as often as its weight"):
        fit.to_arviz("log_likelihood")


@pytest.mark.parametrize("seed", seeds(2, 40))
def test_limits_are_statuses(seed):
    rng = np.random.default_rng(seed)
    data = pd.DataFrame({"x": rng.normal(size=(rows := int(rng.integers(40, 400))))})
    narrow = data.assign(y=rng.binomial(6, 1 / (1 + np.exp(-1 - data.x / 2))))
    poisson = bc.PoissonRegression("y ~ x").find_MLE(narrow)
    light = data.assign(y=10.0 ** rng.integers(-4, 5) * (data.x + rng.random(rows)))
    normal = bc.LinearRegression("y ~ x").find_MLE(light)
    for family, table, limit, status, ends in (
        ("negative_binomial", narrow, poisson, "infinite", [np.inf]),
        ("zero_inflated_poisson", narrow[narrow.y > 0], None, "boundary", [1]),
        ("zero_inflated_negative_binomial", narrow[narrow.y > 0], None, "infinite", [1, np.inf]),
        ("student_t", light, normal, "infinite", [np.inf]),
    ):
        limit = limit or bc.PoissonRegression("y ~ x").find_MLE(table)
        mle = bc.Regression("y ~ x", family=family).find_MLE(table)
        assert (mle.status, list(mle.values)) == (status, digits([*limit.values, *ends], 6)), family
        assert mle.log_density == near(limit.log_density) and mle.se["x"] == digits(
            limit.se["x"], 4
        )


def test_a_limit_still_predicts_and_has_an_interval():
    data = {"y": [2, 3, 3, 4, 3, 2, 4, 3, 3, 3]}
    fit = bc.Regression("y ~ 1", family="negative_binomial").fit(data, seed=1)

    def fall(alpha):
        own = stats.nbinom(alpha, alpha / (alpha + 3)).logpmf(data["y"]).sum()
        return fit.mle.log_density - own - stats.chi2.ppf(0.95, 1) / 2

    assert list(fit.mle.interval().loc["alpha"]) == digits(
        [optimize.brentq(fall, 0.1, 99), np.inf], 6
    )
    assert fit.predict()["mle"][0] == digits(3, 6)


@pytest.mark.parametrize(
    ("ratings", "status", "shares"),
    [
        ([1] * 4 + [2] * 6 + [4] * 10, "boundary", [0.2, 0.5, 0.5]),
        ([10] * 4 + [20] * 6 + [30] * 10, "ok", [0.2, 0.5]),
        ([-1] * 5 + [0] * 5 + [99] * 10, "ok", [0.25, 0.5]),
        (pd.Categorical(list("bbbbaaaaaa" * 2), list("cbad"), True), "infinite", [0, 0.4, 1]),
    ],
    ids=["a gap", "tens", "no scale", "empty ends"],
)
def test_an_empty_rating_is_a_limit(ratings, status, shares, tolerant):
    fit = bc.Regression("y ~ 1", family="ordinal").fit({"y": ratings}, seed=1)
    assert (fit.mle.status, list(stats.logistic.cdf(fit.mle.values))) == (status, near(shares))
    assert fit.predict()["mle"][0] == digits(np.mean(getattr(ratings, "codes", ratings)), 5)


@pytest.mark.slow
def test_an_ordinal_s_priors_do_not_depend_on_a_predictor_s_zero():
    data, model = world("ordinal", 40), bc.Regression("y ~ 0 + x * g", family="ordinal")
    near_zero, far = (model.fit(data.assign(x=data.x + shift), seed=1) for shift in (0, 2000))
    assert list(far.predict()["map"]) == digits(list(near_zero.predict()["map"]), 6)


def test_a_group_that_is_all_censored_has_no_finite_effect(tolerant):
    data = world("weibull", 60).assign(c=lambda x: x.g == "b")
    mle = bc.Regression("y ~ g", family="weibull", censored="c").find_MLE(data)
    alone = bc.Regression("y ~ 1", family="weibull").find_MLE(data[~data.c]).values
    assert (mle.status, list(mle.values)) == (
        "infinite",
        digits([alone.iloc[0], np.inf, alone.iloc[1]], 6),
    )


@pytest.mark.parametrize(
    ("options", "y", "message"),
    [
        ({"family": "gamma"}, [1.5, 0, 2], r"0 \(row 1\).*'hurdle_lognormal'"),
        ({"family": "poisson"}, [1, 2.5, 2], r"2.5 \(row 1\).*'gamma'"),
        ({"family": "lognormal"}, [1, 2, -1], r"-1 \(row 2\).*'normal'"),
        ({"family": "beta"}, [0.5, 0.2, 1], r"1 \(row 2\).*'gamma'"),
        ({"family": "binomial"}, [0.5, 0.2, 0.1], r"0.5 \(row 0\).*'beta'"),
        ({"family": "binomial"}, [0, 3, 1], r"3 \(row 1\).*trials=.*'poisson'"),
        ({"family": "ordinal"}, [1, 2.5, 3], r"2.5 \(row 1\)"),
        ({"family": "ordinal"}, ["low", "high", "mid"], "have no order"),
        ({"family": "ordinal"}, [2, 2, 2], "2 to 100 ratings"),
        ({"family": "negbin"}, [], "Unknown family 'negbin'"),
        ({"family": "gamma", "link": "inverse"}, [], "Choose from: log"),
        ({"family": "beta", "trials": "x"}, [], "takes no trials="),
        ({"family": "ordinal", "censored": "x"}, [], "takes no censored="),
        ({"weights": [1, 2, 3]}, [], "weights names a column"),
        ({"weights": "w"}, [1, 2, 3], r"0.5 \(row 1\), which is not a frequency"),
        ({"censored": "x"}, [1, 2, 3], r"2 \(row 1\), which does not say how"),
        ({"formula": ["y ~ x", "psi ~ x"]}, [], "Choose from: sigma"),
        ({"formula": ["y ~ x", "sigma ~ x", "sigma ~ w"]}, [], "two formulas for sigma"),
        ({"formula": "y ~ x:offset(w)"}, [], "cannot be in an interaction"),
        ({"formula": "y ~ log(offset(w))"}, [], "a term of its own"),
        ({"formula": []}, [], "needs a response and predictors"),
    ],
    ids=str,
)
def test_bad_input_is_named(options, y, message):
    with pytest.raises(bc.InputError, match=message):
        data = {"y": y, "x": [1, 2, 4], "w": [1, 0.5, 1]}
        bc.Regression(**{"formula": "y ~ x"} | options).find_MLE(data)
