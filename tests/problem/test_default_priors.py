"""Default priors depend on no predictor's zero or unit, and say when they matter."""

from pathlib import Path

import numpy as np
import pandas as pd
import pymc as pm
import pytest
from helpers import assert_moments, codes, digits, near, regression_data, seeds

import bayescoin as bc

X, G = np.tile(np.arange(2001, 2013), 2), np.repeat(["a", "b"], 12)
NOISE = np.tile([0.3, -0.2, 0.1, -0.4, 0.2, 0], 4)
YEARS = pd.DataFrame({"x": X, "g": G, "y": (X - 2000) * np.where(G == "a", 1, 3) + NOISE})


def test_an_interaction_with_a_year_survives():
    raw, centred = (
        bc.LinearRegression(f"y ~ {x} * g").fit(YEARS, seed=1) for x in ("x", "center(x)")
    )
    assert raw.mle.values["x:g[T.b]"] == digits(2)
    assert raw.map.values["x:g[T.b]"] == digits(centred.map.values["center(x):g[T.b]"])
    assert_moments(raw, "x:g[T.b]", 2)
    assert "x ~ Normal(0, 7.3) on average over higher-order terms (default)" in str(raw)


PARTS = [
    "x * z", "x * g", "g / x", "x * z * g", "x + I(x**2)", "x + square(x) + I(x**3)", "z + x * h",
    "(x + I(x * x)) * g", "poly(x, 3, raw=True)", "poly(z, 2, raw=True) * g", "x + z + I(x * z)",
    "(x + z + g)**2", "g * h + x * g", "x * z + I(x**2) + I(x**2):z",
    "x + np.power(x, 2) + x:I(x**2)", "x + I((x - 3)**2 / 2)", "g:h + x:g", "poly(x, 2) * z",
    "bs(z, df=4)",
]  # fmt: skip


@pytest.mark.parametrize("seed", seeds(45, 300))
def test_no_shift_or_unit_changes_a_map_prediction(seed):
    rng = np.random.default_rng(seed)
    n = int(rng.integers(60, 200))
    data = pd.DataFrame({name: rng.gamma(6, 0.4, n) for name in "xz"})
    data = data.assign(g=rng.choice(list("abc"), n), h=rng.choice(list("uv"), n))
    eta = 0.3 * data.x * (data.g == "b") - 0.05 * data.z**2 + 0.1 * data.x * data.z
    kind, y = [
        (bc.LinearRegression, eta + rng.normal(size=n)),
        (bc.LogisticRegression, rng.binomial(1, 1 / (1 + np.exp(-eta)))),
        (bc.PoissonRegression, rng.poisson(np.exp(eta))),
    ][seed % 3]
    terms = " + ".join(rng.choice(PARTS, rng.integers(1, 3), replace=False))
    model = kind(f"y ~ {rng.choice(['', '', '0 + g + '])}{terms}")
    moved = {k: (data[k] + rng.normal(0, 30)) * 10 ** rng.uniform(-4, 4) for k in "xz"}

    def predictor(table):
        mode = model.find_MAP(table)
        assert mode.status == "ok"
        design = model.to_pymc(table)["X_data"].get_value()
        return list(design @ mode.values[: design.shape[1]])

    assert predictor(data.assign(y=y, **moved)) == near(predictor(data.assign(y=y)), 5)


def test_collinear_and_empty_columns_keep_proper_priors():
    data = pd.concat([YEARS, pd.DataFrame({"x": [2005], "g": ["c"], "y": [4]})]).assign(one=7)
    fit = bc.LinearRegression("y ~ x * g + I(2 * x) + one").fit(data, seed=1)
    assert (fit.mle.status, fit.map.status) == ("not_identified", "ok") and "draws_ok" in codes(fit)
    assert not any("no estimate" in x.message or "no other" in x.message for x in fit.findings)


def test_pymc_s_model_has_the_same_prior_and_can_draw_from_it():
    model = bc.LinearRegression("y ~ x * g", sigma=1)
    fit, declared = model.fit(YEARS, seed=1), model.to_pymc(YEARS)
    beta = fit.map.values.to_numpy()
    point = {"beta_0": beta[3:], "beta_1": beta[:3]}
    assert declared.compile_logp(mode="FAST_COMPILE")(point) == digits(fit.map.log_density)
    tree = fit.to_arviz("prior", "log_prior")
    middles = tree["prior"]["beta"][0].to_numpy() @ declared["X_data"].get_value().mean(axis=0)
    scale = 2.5 * np.hypot(YEARS.y.std(ddof=0), 1)
    assert abs(middles.mean() - YEARS.y.mean()) < 4 * scale / 1000**0.5
    assert middles.std() == pytest.approx(scale, rel=4 / 2000**0.5)
    first = fit.idata["posterior"]["beta"][0, 0].to_numpy()
    terms = (pm.logp(declared[k], x, warn_rvs=False) for k, x in (("beta_0", first[3:]),))
    assert tree["log_prior"]["beta"][0, 0, 3].item() == digits(
        next(terms).eval(mode="FAST_COMPILE").item()
    )


def test_saving_and_updating_keep_the_priors(tmp_path):
    fit = bc.LinearRegression("y ~ x * g").fit(YEARS, seed=1)
    fit.save(tmp_path / "fit.nc")
    more = YEARS[:12].assign(g="c", y=lambda table: -table.y)
    later, loaded = fit.update(more), bc.load(tmp_path / "fit.nc").update(more)
    assert later.map.values.equals(loaded.map.values)
    assert later.map.values["x:g[T.c]"] == pytest.approx(later.mle.values["x:g[T.c]"], rel=1e-3)
    assert set(fit._result.heading.priors) < set(later._result.heading.priors)


def test_a_fit_saved_under_other_defaults_keeps_its_own(tolerant):
    fit = bc.load(Path(__file__).parents[1] / "fixtures" / "format-1-interaction.nc")
    assert abs(fit.map.values["x:g[T.b]"]) < 0.01
    assert list(fit.sensitivity().loc[1.0]) == digits(list(fit.map.values), 6)
    assert abs(fit.refit(YEARS).map.values["x:g[T.b]"] - 2) < 0.01


def test_a_default_that_moves_a_well_determined_estimate_warns():
    rng = np.random.default_rng(0)
    before = rng.normal(100, 10, 50)
    after = before + rng.normal(0, 0.05, 50)
    data = {"before": before, "after": after, "y": after - before + rng.normal(0, 0.02, 50)}
    with pytest.warns(bc.BayescoinWarning, match="default prior is too narrow"):
        bc.LinearRegression("y ~ before + after").fit(data, seed=1)
    fit = bc.LinearRegression("y ~ before + after", priors={"beta": "Normal(0, 10)"}).fit(
        data, seed=1
    )
    assert "default_prior" not in codes(fit)


def test_what_the_user_s_own_prior_does_is_not_blamed_on_a_default():
    fit = bc.LinearRegression("y ~ x", priors={"x": "Normal(0, 0.1)"}).fit(YEARS[:12], seed=1)
    assert abs(fit.compare().loc["sigma", "prior_pull"]) > 1 and "default_prior" not in codes(fit)


def test_one_compiled_model_serves_any_number_of_flat_priors():
    data = regression_data().assign(g=lambda x: x.g.mask(x.g == "c", "b"))
    for table in (data, regression_data()):
        fit = bc.LinearRegression("y ~ g", priors={"beta": "Flat"}).fit(table, seed=1)
        means = table.groupby("g").y.mean().to_numpy()
        assert list(fit.mle.values[1:-1]) == digits(list(means[1:] - means[0]))
