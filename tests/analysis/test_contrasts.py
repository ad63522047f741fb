"""Contrasts on the response's own scale, and tests of whole terms."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from helpers import codes, digits, near, regression_data, seeds
from scipy import special, stats

import bayescoin as bc

DATA = regression_data(150)
pytestmark = pytest.mark.filterwarnings("ignore:The design matrix is rank")  # statsmodels' own
COLUMNS = "expected mle mle_se map mean lower upper lift lift_lower lift_upper prob_better"


@pytest.fixture(scope="module")
def fit():
    return bc.LogisticRegression("hit ~ x * g + z").fit(DATA, seed=1)


def draws_of(fit):
    return fit.idata["posterior"]["beta"].stack(s=("chain", "draw")).to_pandas()


def test_penguins_of_the_same_size(reference):
    model = bc.LinearRegression("body_mass_g ~ flipper_length_mm * species + sex")
    fit = model.fit(reference("classic/penguins.csv"), seed=1)
    table = fit.contrast("species", at={"flipper_length_mm": 200})
    assert list(table) == [*COLUMNS.split(), "prob_best", "expected_loss"]
    assert list(table["mle"]) == near([0, -100.029043, 725.004490])
    assert list(table["mle_se"]) == near([0, 60.163934, 97.029343], 5)


def test_one_more_point_of_iq(reference):
    fit = bc.LogisticRegression("mom_hs ~ mom_iq").fit(reference("classic/kidiq.csv"), seed=1)
    assert fit.contrast("mom_iq").loc["+1", "mle"] == near(0.00858408, 8)


@pytest.mark.parametrize("seed", seeds(2, 30))
def test_errors_match_get_margeff(seed, tolerant):
    data = regression_data(100 + 17 * seed, seed).assign(b=lambda x: (x.g == "b") * 1.0)
    data["k"] = np.random.default_rng(seed).integers(0, 5, len(data))
    formula = ["hit", "count"][seed % 2] + " ~ x + b + k"
    theirs = [smf.logit, smf.poisson][seed % 2](formula, data).fit(disp=0, tol=1e-12)
    fit = [bc.LogisticRegression, bc.PoissonRegression][seed % 2](formula).fit(data, seed=1)
    effects, slopes = theirs.get_margeff(dummy=True), theirs.get_margeff()
    row = fit.contrast("b", baseline="0").loc[1]
    assert [row.mle, row.mle_se] == digits([effects.margeff[1], effects.margeff_se[1]], 6)
    row = fit.contrast("x", levels=["-0.0005", "+0.0005"]).loc["+0.0005"] * 1000
    assert [row.mle, row.mle_se] == digits([slopes.margeff[0], slopes.margeff_se[0]], 5)


def test_every_column_is_that_of_the_draws(fit):
    b, groups = draws_of(fit), []
    for g in "abc":
        shift, tilt = (0, 0) if g == "a" else (b.loc[f"g[T.{g}]"], b.loc[f"x:g[T.{g}]"])
        eta = (
            np.outer(DATA.x, b.loc["x"] + tilt)
            + (b.loc["Intercept"] + shift + 2 * b.loc["z"]).values
        )
        groups.append(special.expit(eta).mean(axis=0))
    x = np.array(groups)
    table = fit.contrast("g", at={"z": 2}, baseline="c", best="low", prob=0.8)
    expected = {
        "expected": x.mean(axis=1),
        "mean": (x - x[2]).mean(axis=1),
        "lower": np.quantile(x - x[2], 0.1, axis=1),
        "lift": np.median(x / x[2] - 1, axis=1),
        "lift_upper": np.quantile(x / x[2] - 1, 0.9, axis=1),
        "prob_better": (x < x[2]).mean(axis=1),
        "prob_best": (x == x.min(axis=0)).mean(axis=1),
        "expected_loss": (x - x.min(axis=0)).mean(axis=1),
    }
    for name, values in expected.items():
        assert list(table[name]) == digits(list(values)), name
    assert fit.plot("contrast", "g", baseline="c").axes[0].get_title() == "g, against c"


def test_by_averages_over_each_group_s_own_rows(fit):
    table = fit.contrast("x", by="g")
    assert list(table.index.names) == ["g", "x"] and len(table) == 6
    gain = fit.predict(DATA.assign(x=DATA.x + 1)) - fit.predict(DATA)
    for name in ("mle", "map", "mean"):
        assert list(table[name].xs("+1", level="x")) == digits(
            list(gain[name].groupby(DATA.g).mean())
        )


@pytest.mark.parametrize(
    ("model", "per"),
    [
        (bc.LogisticRegression("wins ~ x + g", trials="trials"), "trials"),
        (bc.PoissonRegression("count ~ x + g", exposure="years"), "years"),
        (bc.PoissonRegression("count ~ g + log(years)", exposure="years"), "years"),
    ],
    ids=repr,
)
def test_rows_count_by_their_trials_or_exposure(model, per, tolerant):
    fit = model.fit(DATA, seed=1)
    rates = [fit.predict(DATA.assign(g=g))["mean"].sum() / DATA[per].sum() for g in "abc"]
    assert list(fit.contrast("g")["expected"]) == digits(rates)


def test_many_rows_give_nearly_the_draws_of_all_of_them():
    data = regression_data(9000)
    data["g"] = data.g.mask(data.index < 12, "rare")
    fit = bc.PoissonRegression("count ~ x + g", exposure="years").fit(data, seed=1)
    b, table = draws_of(fit), fit.contrast("g")
    base = data.years.values @ np.exp(np.outer(data.x, b.loc["x"]) + b.loc["Intercept"].values)
    gaps = base / data.years.sum() * np.expm1(b.iloc[2:].values)
    errors = table[["lower", "upper"]][1:].T - np.quantile(gaps, [0.025, 0.975], axis=1)
    assert (errors.abs() < 0.02 * gaps.std(axis=1)).all(axis=None)


def test_levels_of_every_kind():
    data = DATA.assign(
        flag=DATA.z > 3,
        dose=DATA.trials % 3 * 10,
        day=pd.Timestamp("2024-01-01") + pd.to_timedelta(DATA.trials, "D"),
        size=pd.Categorical(DATA.g, ["c", "a", "b", "unused"]),
    )
    fit = bc.LinearRegression("y ~ flag + C(dose) + day + size + poly(x, 2)").fit(data, seed=1)
    values = fit.mle.values
    assert fit.contrast("flag").loc[True, "mle"] == digits(values["flag"])
    assert list(fit.contrast("dose", baseline="20").index) == [0, 10, 20]
    assert fit.contrast("dose", levels=[20.0], baseline=0).loc[20, "mle"] == digits(
        values["C(dose)[T.20]"]
    )
    assert fit.contrast("day").loc["+1", "mle"] == digits(values["day"], 6)
    week = fit.contrast("day", levels=["2024-01-01", "2024-01-08"], at={"flag": True})
    assert week["mle"].iloc[1] == digits(7 * values["day"], 6)
    assert list(fit.contrast("size", by=["flag", "dose"]).index[:3]) == [
        (False, 0, k) for k in "cab"
    ]
    slope, gap = fit.contrast("x", at={"x": 2}), fit.contrast("x", levels=np.array([2, 3]))
    assert slope.to_numpy() == digits(gap.to_numpy())


def test_a_level_that_the_mle_leaves_open_or_sends_to_zero(tolerant):
    data = {"g": list("aabbcc"), "y": [0, 0, 2, 4, 0, 0]}
    table = bc.PoissonRegression("y ~ g").fit(data, seed=1).contrast()
    assert list(table["mle"]) == near([0, 3, 0])
    cells = DATA[(DATA.g != "c") | (DATA.hit == 0)]
    table = bc.LinearRegression("y ~ g * hit").fit(cells, seed=1).contrast("g", by="hit")
    assert list(table["mle"].isna()) == [False] * 5 + [True] and table["map"].notna().all()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "Name the predictor to contrast: x, g and z"),
        ({"column": "hit"}, "Unknown predictor 'hit'"),
        ({"column": "g", "baseline": "d"}, "Unknown level 'd'"),
        ({"column": "g", "levels": ["a"]}, "two levels or more"),
        ({"column": "g", "levels": "ab"}, "a list of single values"),
        ({"column": "g", "levels": ["a", "a"]}, "twice"),
        ({"column": "g", "at": {"g": "a"}}, "both vary and be held"),
        ({"column": "g", "at": {"x": [1, 2]}}, "one value at a time"),
        ({"column": "g", "at": {"x": "high"}}, "not a number"),
        ({"column": "g", "at": {"x": np.inf}}, "infinite"),
        ({"column": "g", "at": ["x"]}, "at maps each column"),
        ({"column": "g", "by": "years"}, "Unknown predictor 'years'"),
        ({"column": "g", "best": "max"}, "Choose from: high and low"),
        ({"column": "g", "prob": 95}, "between 0 and 1"),
        ({"column": "x", "levels": range(100), "by": "z"}, "past the limit"),
    ],
    ids=str,
)
def test_bad_contrasts_are_named(fit, options, message):
    with pytest.raises(bc.InputError, match=message):
        fit.contrast(**options)


def test_other_models_point_to_derive():
    with pytest.raises(bc.InputError, match="derive"):
        bc.Dice().fit("aabbc", seed=1).contrast()


@pytest.mark.parametrize(
    ("formula", "term", "without"),
    [
        ("x + g", "g", "x"),
        ("x * g", "g:x", "x + g"),
        ("x * g + z", "g", "x + z"),
        ("C(trials % 4) + x", "trials", "x"),
        ("C(g) + x", "C(g)", "x"),
        ("g + x + I(x**2)", "I(x**2)", "g + x"),
        ("g + x + I(x**2)", "x", "g"),
        ("g + x + I(2 * x)", "g", "x"),
        ("C(g) + I(1.0 * (g == 'b')) + x", "C(g)", "I(1.0 * (g == 'b')) + x"),
        ("g + x", "g[T.c]", "I(1.0 * (g == 'b')) + x"),
    ],
)
def test_a_whole_term_s_test_is_that_of_the_two_nested_models(formula, term, without):
    ours = bc.LinearRegression(f"y ~ {formula}").fit(DATA, seed=1).test(term)
    full, small = (smf.ols(f"y ~ {x}", DATA).fit() for x in (formula, without))
    assert list(ours[["statistic", "p_value", "df"]]) == digits(list(full.compare_f_test(small)), 6)
    ours = bc.PoissonRegression(f"count ~ {formula}").fit(DATA, seed=1).test(term)
    poisson = sm.families.Poisson()
    full, small = (smf.glm(f"count ~ {x}", DATA, family=poisson).fit() for x in (formula, without))
    ratio, df = 2 * (full.llf - small.llf), full.df_model - small.df_model
    assert list(ours) == digits([ratio, df, stats.chi2.sf(ratio, df)], 6)


def test_a_term_is_tested_under_separation_and_refused_where_it_cannot_be(fit, tolerant):
    zeros = bc.PoissonRegression("y ~ g").fit({"g": list("aabb"), "y": [0, 0, 2, 4]}, seed=1)
    assert "infinite" in codes(zeros) and zeros.test("g")["statistic"] == digits(12 * np.log(2), 6)
    twice = bc.LinearRegression("y ~ x + I(2 * x)").fit(DATA, seed=1)
    for tested, term, message in (
        (fit, "gg", "Unknown term 'gg'"),
        (fit, "z:g", "Unknown term"),
        (twice, "I(2 * x)", "adds nothing"),
        (twice, ["x"], "one parameter or term"),
        (twice, "sigma", "Give the value"),
        (bc.Coin().fit("HT", seed=1), "theta", "Give the value"),
    ):
        with pytest.raises(bc.InputError, match=message):
            tested.test(term)


def test_models_are_ranked_with_aic_and_a_verdict():
    formulas = {"small": "y ~ z", "right": "y ~ x + z + g", "twice": "y ~ x + z + g + I(2 * x)"}
    fits = {name: bc.LinearRegression(x).fit(DATA, seed=1) for name, x in formulas.items()}
    table = bc.compare_models(fits)
    for name, formula in formulas.items():  # statsmodels does not count sigma
        assert table.loc[name, "aic"] == digits(smf.ols(formula, DATA).fit().aic + 2)
    assert table.iloc[:, :5].notna().all(axis=None) and table["log_evidence"].isna().all()
    assert repr(table).startswith("The data do not clearly favour")
    del fits["twice"]
    assert "favour 'right' over 'small'" in bc.compare_models(fits).attrs["verdict"]
