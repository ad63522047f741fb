"""Derived quantities: their MLE, MAP, errors, profiles and draws."""

import math
import pickle

import numpy as np
import pandas as pd
import pymc as pm
import pytest
import statsmodels.formula.api as smf
from helpers import LINE, codes, digits, near, own, regression_data, seeds
from scipy import optimize, stats

import bayescoin as bc
from bayescoin.model import Parameter

DATA = regression_data(120)
CUT = stats.chi2.ppf(0.95, 1) / 2


@pytest.fixture(scope="module")
def line():
    return bc.LinearRegression("y ~ x + z + g").fit(DATA, seed=1)


def arms(wins, trials):
    counts = {"v": list("ABCD")[: len(wins)], "k": wins, "n": trials}
    return bc.Coin("k", trials="n", group="v").fit(counts, seed=1)


def test_the_median_age_of_menarche(reference):
    model = bc.LogisticRegression("Menarche ~ Age", trials="Total")
    fit = model.fit(reference("regression/menarche.csv"), seed=1).derive(age="-Intercept / Age")
    assert list(fit.compare().loc["age", ["mle", "mle_se"]]) == near([13.00662168, 0.03866584], 8)
    assert list(fit.mle.interval().loc["age"]) == near([12.930707, 13.082377])


def test_a_sum_along_a_ridge_is_determined_and_another_is_not():
    fit = bc.LinearRegression("y ~ x + x2").fit(LINE | {"x2": [2, 4, 6, 8, 10]}, seed=1)
    fit = fit.derive(slope="x + 2 * x2", zero="x + 2 * x2 - 0.6", other="x + x2", sign="x > 1e9")
    assert list(fit.mle.values[["x", "slope", "zero", "other", "sign"]]) == near(
        [np.nan, 0.6, 0, np.nan, np.nan], 9
    )
    assert list(fit.mle.se[["slope", "zero"]]) == near([0.219089] * 2)
    alone = bc.LinearRegression("y ~ x").find_MLE(LINE).interval().loc["x"]
    assert list(fit.mle.interval().loc["slope"]) == digits(list(alone), 6)


@pytest.mark.parametrize("seed", seeds(3, 40))
def test_errors_match_statsmodels_on_random_designs(seed, tolerant):
    rng = np.random.default_rng(seed)
    data = regression_data(int(rng.integers(60, 400)), seed)
    data["x"] = (data.x + rng.choice([0, 20])) * 10.0 ** rng.integers(-3, 4)
    formula = ["y ~ x + z + g", "hit ~ x + z + g", "count ~ x + z + g"][seed % 3]
    model = [bc.LinearRegression, bc.LogisticRegression, bc.PoissonRegression][seed % 3](formula)
    theirs = [smf.ols, smf.logit, smf.poisson][seed % 3](formula, data).fit(disp=0, tol=1e-12)
    weights = rng.normal(size=5)
    text = " + ".join(f"{w} * {x}" for w, x in zip(weights, theirs.params.index, strict=True))
    fit = model.fit(data, seed=seed, draws=500).derive(sum=text)
    test, ours = theirs.t_test(weights), fit.test("sum", 0)
    scale = np.sqrt(theirs.df_resid / len(data)) if seed % 3 == 0 else 1
    assert fit.mle.values["sum"] == digits(test.effect.item(), 7)
    assert fit.mle.se["sum"] == digits(test.sd.item() * scale, 6)
    assert ours["p_value"] == digits(test.pvalue.item(), 3)


MONOTONE = {
    "exp({})": np.exp,
    "exp(-12 * {})": lambda x: np.exp(-12 * x),
    "{} ** 3": lambda x: x**3,
    "1e-9 * {} + 1": lambda x: 1e-9 * x + 1,
    "tanh({})": np.tanh,
}


@pytest.mark.parametrize("text", MONOTONE)
@pytest.mark.parametrize("label", ["x", "sigma"])
def test_a_monotone_function_s_interval_is_that_function_of_the_parameter_s(text, label, tolerant):
    fit = bc.LinearRegression("y ~ x").fit(LINE, seed=1).derive(q=text.format(label))
    for estimate in (fit.mle, fit.map):
        limits = estimate.interval(0.9)
        expected = sorted(MONOTONE[text](limits.loc[label]))
        assert list(limits.loc["q"]) == digits(expected, 6)


def test_functions_at_an_edge_take_their_limits(tolerant):
    fit = arms([0, 5, 0, 9], [100, 100, 50, 9]).derive(
        up="theta[B] / theta[A]",
        down="theta[A] / theta[B]",
        neither="theta[C] / theta[A]",
        gap="theta[C] - theta[A]",
        log="log(theta[A])",
        odds="theta[D] / (1 - theta[D])",
    )
    names = ["up", "down", "neither", "gap", "log", "odds"]
    assert list(fit.mle.values[names]) == digits([np.inf, 0, np.nan, 0, -np.inf, np.inf])
    assert fit.mle.se[names].isna().all()
    limits = fit.mle.interval()
    a, c, d = (limits.loc[f"theta[{k}]"] for k in "ACD")
    assert list(limits.loc["gap"]) == digits([-a.upper, c.upper], 6)
    assert list(limits.loc["log"]) == digits([-np.inf, np.log(a.upper)], 6)
    assert list(limits.loc["odds"]) == digits([d.lower / (1 - d.lower), np.inf], 6)

    def fall(ratio):
        def loss(b):
            return -stats.binom.logpmf([0, 5], 100, [ratio * b, b]).sum()

        best = optimize.minimize_scalar(loss, bounds=(0, 0.5), options={"xatol": 1e-12})
        return best.fun + stats.binom.logpmf(5, 100, 0.05)

    top = optimize.brentq(lambda x: fall(x) - CUT, 0.01, 1.9)
    assert list(limits.loc["down"]) == digits([0, top], 6)
    assert list(limits.loc["up"]) == digits([1 / top, np.inf], 6)


@pytest.mark.parametrize("seed", seeds(4, 60))
def test_a_ratio_s_interval_is_fieller_s(seed, tolerant):
    a, b = np.random.default_rng(seed).normal([2, 2.5], 1.5)
    model = bc.GaussianMean("y", sigma=1, group="g")
    fit = model.fit({"y": [a, b], "g": ["a", "b"]}, seed=1, draws=200).derive(r="mu[a] / mu[b]")
    roots = np.roots([b**2 - 2 * CUT, -2 * a * b, a**2 - 2 * CUT])
    expected = sorted(roots) if b**2 > 2 * CUT else [-np.inf, np.inf]
    assert list(fit.mle.interval().loc["r"]) == digits(expected, 5)


def test_a_square_reaches_its_least_value(line):
    limits = line.derive(square="g[T.c] ** 2").mle.interval()
    assert limits.loc["g[T.c]"].prod() < 0
    assert list(limits.loc["square"]) == digits([0, (limits.loc["g[T.c]"] ** 2).max()], 6)


def test_separation_leaves_a_group_s_own_rate(tolerant):
    data = {"g": list("aaabbb"), "y": [0, 0, 0, 2, 3, 4]}
    fit = (
        bc.PoissonRegression("y ~ g")
        .fit(data, seed=1)
        .derive(a="exp(Intercept)", b="exp(Intercept + g[T.b])", ratio="exp(g[T.b])")
    )
    assert list(fit.mle.values[["a", "b", "ratio"]]) == digits([0, 3, np.inf], 6)
    assert fit.mle.se["b"] == digits(1, 4)


def test_large_values_keep_their_errors():
    fit = bc.GaussianMean().fit(1e9 + 1e-3 * DATA.x, seed=1).derive(rest="mu - 1e9")
    assert fit.mle.se["rest"] == digits(fit.mle.se["mu"], 2)


def test_a_function_of_latents_has_their_own_uncertainty():
    data = pd.DataFrame({"y": [-3.0, -1, 1, 3], "se": 1.0})

    def declare():
        theta = pm.Normal("theta", pm.Normal("mu", 0, 5), pm.HalfNormal("tau", 5), shape=4)
        pm.Normal("y", theta, 1, observed=data.y)

    for model, given in ((bc.PooledMeans("y", se="se"), data), (own(declare), None)):
        with pytest.warns(bc.BayescoinWarning) if given is None else np.errstate():
            fit = model.fit(given, seed=1, draws=20 if given is None else 1000)
            fit = fit.derive(same="theta[0]", gap="theta[3] - theta[0]", variance="tau ** 2")
        # The gap is 6 τ² / (1 + τ²), and each effect has a variance of 0.8 given τ.
        se = np.sqrt(1.6 + (6 * 4 / 25 * fit.mle.se["tau"]) ** 2)
        assert [fit.mle.values["gap"], fit.mle.se["gap"]] == digits([4.8, se], 5)
        assert fit.mle.se["same"] == digits(fit.mle.se["theta[0]"], 5)
        limits = fit.mle.interval()
        assert list(limits.loc["variance"]) == digits(list(limits.loc["tau"] ** 2), 5)


def test_every_verb_takes_it(line, tmp_path):
    fit = line.derive(ratio="x / sigma", twice=lambda p: 2 * p["beta"][1]).derive(
        sum="ratio + twice"
    )
    assert list(fit.compare().index[-3:]) == ["ratio", "twice", "sum"] and len(line.compare()) == 6
    assert fit.compare().iloc[:6].equals(line.compare()) and "ratio" not in line.idata["posterior"]
    x = fit.idata["posterior"]["beta"].sel(term="x")
    ratio = (x / fit.idata["posterior"]["sigma"]).to_numpy()
    assert np.array_equal(fit.idata["posterior"]["ratio"], ratio)
    assert fit.prob("ratio", above=0.8) == (ratio > 0.8).mean()
    assert fit.decide("ratio", "absolute") == np.median(ratio)
    assert fit.decide("twice", "zero_one") == digits(2 * fit.decide("x", "zero_one"))
    assert list(fit.test("twice", 1.4)) == digits(list(fit.test("x", 0.7)), 5)
    assert "t" not in fit.test("ratio", 1) and fit.mle.cov.loc["twice", "x"] == digits(
        2 * fit.mle.se["x"] ** 2
    )
    assert list(fit.sensitivity()["twice"]) == digits(list(2 * fit.sensitivity()["x"]))
    assert "sum" in fit.summary().index and "ratio = x / sigma" in str(fit)
    assert fit.predict().equals(line.predict())
    for kind in ("overview", "forest", "trace", "approximation", "sensitivity"):
        assert fit.plot(kind, ["sum"]).axes[0].has_data()
    for other in (fit.refit(DATA[:80]), fit.update(DATA[:9])):
        values = other.map.values
        assert values["sum"] == digits(values["x"] / values["sigma"] + 2 * values["x"])
    assert pickle.loads(pickle.dumps(fit)).mle.interval().equals(fit.mle.interval())
    fit.report(tmp_path / "fit.html")
    assert "ratio = x / sigma" in (tmp_path / "fit.html").read_text()


def test_a_closed_form_stays_that_of_the_parameters():
    before = bc.Coin().fit("HHTHHHT", seed=1)
    fit = before.derive(odds="theta / (1 - theta)")
    assert list(fit.exact) == ["theta"] and fit.evidence() == before.evidence()
    assert fit.prob("odds", above=1) == pytest.approx(fit.prob("theta", above=0.5), abs=0.04)
    assert np.isnan(fit.test("odds", 1)["bf01"]) and fit.plot("learning_curve", "odds").axes
    ratios = (fit.test(*null)["p_likelihood_ratio"] for null in (("odds", 1), ("theta", 0.5)))
    assert next(ratios) == digits(next(ratios), 5)


def test_text_is_saved_as_text_and_a_function_s_results_are_saved(line, tmp_path):
    def both(p):
        return pd.Series({"low": p["x"] - p["sigma"], "high": p["x"] + p["sigma"]})

    line.derive(ratio="x / z").save(path := tmp_path / "fit.nc")
    assert "ratio" in bc.load(path).update(DATA[:5]).compare().index
    (fit := line.derive(ends=both).derive(width="ends[high] - ends[low]")).save(path)
    bc.load(path).save(path)
    loaded = bc.load(path)
    assert loaded.compare().equals(fit.compare()) and str(loaded) == str(fit)
    assert loaded.prob("width", above=2) == fit.prob("width", above=2)
    assert loaded.derive(more="2 * x").compare().iloc[:-1].equals(fit.compare())
    loaded.report(tmp_path / "fit.html")
    for verb in (lambda: loaded.refit(DATA), lambda: loaded.derive(more="2 * width")):
        with pytest.raises(bc.InputError, match="needs the function for ends"):
            verb()
    with pytest.raises(bc.InputError, match="not the function"):
        loaded.derive(ends=lambda p: 2 * both(p))
    again = loaded.derive(ends=both)
    assert again.refit(DATA).mle.values["width"] == digits(2 * line.mle.values["sigma"])


def decay(data):
    with pm.Model(coords={"part": ["fast", "slow"]}) as model:
        t, rate = pm.Data("t", data["t"]), pm.HalfNormal("lambda", 1)
        pm.Deterministic("half_life", np.log(2) / rate)
        pm.Deterministic("times", np.array([1, 3]) / rate, dims="part")
        pm.Deterministic("total", (mean := pm.Deterministic("mean", pm.math.exp(-rate * t))).sum())
        pm.Normal("y", mean, 0.03, observed=data["y"])
    return model


DECAY = {"t": np.arange(5.0), "y": np.array([0.98, 0.63, 0.35, 0.24, 0.13])}


def test_deterministics_are_labels_unless_they_have_an_entry_for_each_row(tmp_path):
    fit = (model := bc.from_pymc(decay)).fit(DECAY, seed=1)
    labels = ["lambda", "half_life", "times[fast]", "times[slow]", "total"]
    assert list(fit.compare().index) == list(model.find_MLE(DECAY).values.index) == labels
    limits = fit.mle.interval()
    assert list(limits.loc["half_life"]) == digits(list(np.log(2) / limits.loc["lambda"])[::-1], 6)
    with pytest.raises(bc.InputError, match=r"derive\('mean'\)"):
        fit.prob("mean[1]", above=0)
    more = fit.derive("mean", "half_life", life="1 / lambda")
    assert list(more.compare().index[5:]) == [*(f"mean[{k}]" for k in range(5)), "life"]
    assert list(more.mle.values[5:10]) == digits(list(fit.predict()["mle"]))
    assert "mean[9]" in more.update(DECAY).compare().index
    more.save(path := tmp_path / "fit.nc")
    bc.load(path).save(path)
    assert bc.load(path, model=model, data=DECAY).mle.interval().equals(more.mle.interval())
    scores = model.simulate({"lambda": 0.5}, DECAY, repeats=10, seed=1)["coverage"]
    assert scores["half_life", "mle"] == scores["lambda", "mle"]


def test_a_deterministic_keeps_the_data_that_were_fitted():
    fit = bc.from_pymc(model := decay(DECAY)).fit(seed=1)
    before = fit.mle.interval()
    pm.set_data({"t": 2 * DECAY["t"]}, model)
    assert fit.mle.interval().equals(before) and fit.derive("mean").mle.values["mean[1]"] > 0.55


def test_a_subclass_s_deterministic_is_a_label():
    class Waits(bc.Model):
        def parameters(self, rows, encoding):
            return [Parameter("rate", "Gamma(2, 1)", 1.0, lower=0)]

        def declare(self, prior, data):
            wait = pm.Deterministic("wait", 1 / prior("rate"))
            pm.Exponential("y", scale=wait, observed=data["y"])

    assert Waits().fit(DATA.years, seed=1).mle.values["wait"] == digits(DATA.years.mean())


@pytest.mark.parametrize(
    "text",
    [
        "theta[New York] - theta[a, b]",
        "`theta[New York]` - theta['a, b']",
        ' theta["New York"]\n - theta[a,b] ',
        "np.abs(theta[New York]) + -1e0 * (theta[a, b] > 0) * theta[a, b]",
    ],
)
def test_a_label_may_be_written_as_it_prints(text):
    counts = {"v": ["New York", "a, b"], "k": [30, 20], "n": [100, 100]}
    fit = bc.Coin("k", trials="n", group="v").fit(counts, seed=1)
    assert fit.derive(gap=text).mle.values["gap"] == digits(0.1)


def test_odd_terms_and_whole_variables():
    data = DATA.rename(columns={"x": "µ.g", "z": "my z"})
    fit = bc.LinearRegression("y ~ µ.g * g + `my z` + log(years)").fit(data, seed=1)
    fit = fit.derive(a="µ.g + `µ.g:g[T.b]`", b="`my z` * `log(years)`", c="exp(beta)", d="my z")
    values = fit.mle.values
    assert values["a"] == digits(values["µ.g"] + values["µ.g:g[T.b]"])
    assert values["b"] == digits(values["d"] * np.log(values["c[log(years)]"]))


@pytest.mark.parametrize(
    ("quantities", "message"),
    [
        ({"q": "x / sigmaa"}, "Did you mean 'sigma'"),
        ({"q": "g[T.d]"}, r"Unknown label 'g\[T.d]'"),
        ({"x": "2 * x"}, "'x' is taken"),
        ({"beta": "2 * x"}, "is taken"),
        ({"term": "2 * x"}, "is taken"),
        ({"draw": "2 * x"}, "is taken"),
        ({"a/b": "2 * x"}, "cannot name"),
        ({"q": "x +"}, "cannot be read"),
        ({"q": ""}, "cannot be read"),
        ({"q": "x) + (z"}, "cannot be read"),
        ({"q": "x ^ 2"}, "not allowed"),
        ({"q": "2 + 2"}, "uses no label"),
        ({"q": "scale(x)"}, "Unknown quantity function"),
        ({"q": "__import__('os').getcwd()"}, "Unknown quantity function"),
        ({"q": "x.__class__"}, "Unknown label"),
        ({"q": "x * 9**9**9"}, "not a finite number"),
        ({"q": "-" * 5000 + "x"}, "nested too deeply"),
        ({"q": 3}, "text or a function"),
        ({"q": lambda p: p["slope"]}, "Unknown variable 'slope'"),
        ({"q": lambda p: p["beta"][:, 0]}, "one value of each variable"),
        ({"q": lambda p: "a"}, "must return numbers"),
        ({}, "Name each quantity"),
    ],
    ids=lambda x: str(x)[:30],
)
def test_bad_quantities_are_named(line, quantities, message):
    with pytest.raises(bc.InputError, match=message):
        line.derive(**quantities)


@pytest.mark.parametrize("quantity", ["log(g[T.c])", lambda p: math.log(p["g[T.c]"])])
def test_a_quantity_that_is_not_always_finite_says_so(line, quantity, tmp_path):
    with pytest.warns(bc.BayescoinWarning, match="q is not a finite number in"):
        fit = line.derive(q=quantity)
    assert np.isnan(fit.compare().loc["q", "mean"]) and "not_finite" in codes(fit)
    with pytest.raises(bc.InputError, match="not a number in"):
        fit.prob("q", above=0)
    fit.report(tmp_path / "fit.html")


def test_a_ratio_s_wild_mean_is_pointed_out(line):
    assert "heavy_tails" in codes(line.derive(q="x / g[T.c]"))
    assert "heavy_tails" not in codes(line.derive(q="z / x", rare="x > 1.05"))


def test_a_sum_of_shares_is_one(tmp_path):
    fit = bc.Dice().fit("aabbbc", seed=1).derive(total=lambda p: p["p"].sum())
    assert list(fit.compare().loc["total", ["mle", "mle_se", "sd"]]) == digits([1, np.nan, 0])
    fit.report(tmp_path / "fit.html")
