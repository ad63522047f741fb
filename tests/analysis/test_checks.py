"""Checks of the model: they speak of real misfits, name a cure, and seldom cry wolf."""

import re

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pymc as pm
import pytest
import statsmodels.api as sm
from helpers import codes, digits, own
from scipy import stats
from worlds import WORLDS, world

import bayescoin as bc
from bayescoin.analysis import checks
from bayescoin.analysis.pipeline import solve
from bayescoin.problem.posing import posed

MISFITS = set(checks.REMEDIES)


def first_misfit(model, data):
    with pytest.warns(bc.BayescoinWarning):
        fit = model.fit(data, seed=1)
    return fit, fit.findings[0]


def cure(finding):
    return eval(re.search(r"Try (bc\..*\))\.", finding.message)[1])


@pytest.mark.parametrize(
    ("file", "formula"),
    [
        ("regression/quine.csv", "Days ~ Eth + Sex + Age + Lrn"),
        ("classic/warpbreaks.csv", "breaks ~ wool + tension"),
        ("regression/biochemists.csv", "art ~ fem + mar + kid5 + phd + ment"),
    ],
)
def test_real_counts_are_overdispersed_and_a_negative_binomial_is_not(reference, file, formula):
    _, finding = first_misfit(bc.PoissonRegression(formula), data := reference(file))
    assert finding.code == "overdispersion" and "negative_binomial" in finding.message
    assert not codes(cure(finding).fit(data, seed=1)) & MISFITS


def test_a_planted_score_is_named(reference, tmp_path):
    data, model = reference("classic/kidiq.csv"), bc.LinearRegression("kid_score ~ mom_iq")
    assert not codes(model.fit(data, seed=1)) & MISFITS
    data.loc[17, "kid_score"] = 999
    fit, finding = first_misfit(model, data)
    assert codes(fit) & MISFITS == {"outliers"} and "row 17 (999)" in finding.message
    fit.report(tmp_path / "fit.html")
    assert "does not fit, as the data have outliers.</h1>" in (tmp_path / "fit.html").read_text()
    assert not codes(cure(finding).fit(data, seed=1)) & MISFITS


def test_engel_s_spread_grows_with_income():
    data = sm.datasets.engel.load_pandas().data
    _, finding = first_misfit(bc.LinearRegression("foodexp ~ income"), data)
    assert finding.code == "unequal_variance" and "'sigma ~ income'" in finding.message


def planted(kind, rows, seed=0):
    rng = np.random.default_rng(seed)
    x, noise, g = rng.uniform(-2, 2, rows), rng.normal(size=rows), np.resize(list("abc"), rows)
    mean, slip = np.exp(1 + x / 2), np.arange(rows) == rows // 2
    y = {
        "square": lambda: x**2 + noise / 10,
        "U of chances": lambda: 1 * (rng.logistic(size=rows) < 2 * x**2 - 2),
        "one wide group": lambda: x + noise * (1 + 3 * (g == "b")),
        "slip": lambda: x + noise + 999 * slip,
        "slip in counts": lambda: rng.poisson(mean) + 999 * slip,
        "slip in times": lambda: rng.gamma(9, mean) * (1 + 999 * slip),
        "spare zeros": lambda: rng.poisson(4 * mean) * (rng.random(rows) < 0.9),
        "noisier than said": lambda: x + 2 * noise,
    }[kind]()
    return pd.DataFrame({"x": x, "g": g, "y": y})


@pytest.mark.parametrize(
    ("kind", "rows", "options", "code"),
    [
        ("square", 20, {}, "curvature"),
        ("square", 50_000, {}, "curvature"),
        ("U of chances", 400, {"family": "binomial"}, "curvature"),
        ("one wide group", 120, {}, "unequal_variance"),
        ("slip", 15, {}, "outliers"),
        ("slip", 100_000, {}, "outliers"),
        ("slip in counts", 300, {"family": "poisson"}, "outliers"),
        ("slip in times", 300, {"family": "gamma"}, "outliers"),
        ("spare zeros", 300, {"family": "poisson"}, "excess_zeros"),
        ("noisier than said", 40, {"sigma": 1}, "overdispersion"),
    ],
    ids=str,
)
def test_a_planted_misfit_is_found_and_its_cure_runs(kind, rows, options, code, tolerant):
    data = planted(kind, rows)
    found = {x.code: x for x in bc.Regression("y ~ x + g", **options).fit(data, seed=1).findings}
    assert code != "outliers" or f"row {rows // 2} " in found[code].message
    assert options or found.keys() & MISFITS == {code}
    if code != "outliers":
        assert code not in codes(cure(found[code]).fit(data, seed=1))


def test_every_kind_of_model_is_checked():
    slip, rng = planted("slip", 90), np.random.default_rng(0)
    batches = {"k": rng.binomial(200, rng.beta(2, 5, 30)), "n": [200] * 30}

    def skewed():  # PyMC has no CDF for it
        pm.SkewNormal("y", mu=pm.Normal("m", 0, 9), sigma=1, alpha=2, observed=3 * slip.x)

    def counts(data):
        with pm.Model() as model:
            effect = pm.Normal("effect", 0, pm.HalfNormal("tau"), shape=3)[np.arange(90) % 3]
            pm.Normal(
                "y", effect + pm.Normal("b") * data.x.values, pm.HalfNormal("s"), observed=data.y
            )
        return model

    for model, data, code, words in (
        (bc.Coin("k", trials="n"), batches, "overdispersion", "PooledCoins('k', trials='n')"),
        (bc.GaussianMean("y", group="g"), slip, "outliers", "student_t"),
        (bc.Univariate("Poisson", "k"), batches, "overdispersion", "'k ~ 1'"),
        (bc.LinearRegression("y ~ x"), dd.from_pandas(slip, 3), "outliers", "row 45"),
        (own(skewed), None, "overdispersion", "times as wide"),
        (bc.from_pymc(counts), planted("square", 90), "curvature", "curves along x"),
    ):
        finding = first_misfit(model, data)[1]
        assert finding.code == code and words in finding.message


def test_a_misfit_too_small_to_matter_is_passed_over():
    data = world("normal", 200_000).assign(y=lambda x: x.y + 0.05 * x.x**2)
    assert not codes(bc.LinearRegression("y ~ x + g").fit(data, seed=1)) & MISFITS


def test_residuals_keep_the_data_s_index():
    data = world("normal", 30).set_axis(pd.Index([f"id{k}" for k in range(30)], name="id"))
    data.loc["id3", "x"] = np.nan
    fit = bc.LinearRegression("y ~ x").fit(data, seed=1)
    expected = ((data.y - fit.predict()["map"]) / fit.map.values["sigma"]).dropna()
    assert fit.residuals().to_dict() == digits(expected.to_dict(), 9)
    walk = own(
        lambda: pm.AR("y", pm.Normal("rho", shape=1), init_dist=pm.Normal.dist(), observed=data.y)
    )
    with pytest.raises(bc.InputError, match="independent given the parameters"):
        walk.fit(seed=1).residuals()


def false_alarms(family, sizes, repeats):
    model = bc.Regression("y ~ x + g", family=family)
    tables = (world(family, rows, [rows, seed]) for rows in sizes for seed in range(repeats))
    return [bool(checks.findings(solve(posed(model, table), None))) for table in tables]


def test_data_from_the_model_itself_seldom_raise_an_alarm():
    found = [x for name in ("normal", "poisson") for x in false_alarms(name, [20, 200], 100)]
    assert stats.binomtest(sum(found), len(found), 0.02, "greater").pvalue > 0.5


@pytest.mark.slow
@pytest.mark.parametrize("family", WORLDS)
def test_no_family_cries_wolf(family):
    found = false_alarms(family, [20, 50, 200, 1000], 60) + false_alarms(family, [100_000], 1)
    print(f"{family}: {sum(found)} false alarms in {len(found)} fits")
    assert np.mean(found) <= 0.02
