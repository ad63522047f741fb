"""Users' models as they are really written: hierarchies, gaps, angles and discrete parameters."""

import contextlib
import re
import subprocess
import sys

import arviz as az
import catalogue
import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt
import pytest
from catalogue import COV, GROUP, X, Y
from helpers import assert_moments, codes, digits, near, own
from scipy import optimize, stats
from scipy.special import gammaln, softmax

import bayescoin as bc
from bayescoin.problem import wording
from bayescoin.problem.posing import posed
from bayescoin.sample import steppers

EFFECTS, ERRORS = [28, 8, -3, 7, -1, 1, 18, 12.0], [15, 10, 16, 11, 9, 11, 10, 18.0]
DESIGN = np.column_stack([X**0, X, X**2])


def schools():
    z = pm.Normal("z", shape=8)
    pm.Normal("y", pm.Normal("mu", 0, 5) + pm.HalfCauchy("tau", 5) * z, ERRORS, observed=EFFECTS)


def test_the_non_centred_eight_schools():
    fit = own(schools).fit(seed=1)
    assert (fit.mle.status, list(fit.mle.values[["mu", "tau"]])) == (
        "boundary",
        near([7.685617, 0]),
    )
    assert "Taken as latent: z." in str(fit) and "latent" in codes(fit)
    assert str(fit).index("\ntau ") < str(fit).index("\nz[0] ")
    joint = own(schools, latent=[]).find_MAP()
    with own(schools).to_pymc():
        theirs = pm.find_MAP(jitter=False, return_inferencedata=True, progressbar=False, tol=1e-13)
    expected = [theirs["posterior"][name].item() for name in ("mu", "tau")]
    assert list(joint.values[["mu", "tau"]]) == near(expected, 3)


def z(size=3, **options):
    return pm.Normal("z", shape=size, **options)


def tau(name="tau", **options):
    return pm.HalfNormal(name, **options)


def lkj():
    return pm.LKJCholeskyCov("L", n=2, eta=2, sd_dist=pm.Exponential.dist(1))[0]


def both_ways():
    values = z()
    return (tau() * values + values)[GROUP]


def imputed():
    return pm.Normal("x", observed=np.where(DESIGN > 0.9, np.nan, DESIGN)) @ z()


@pytest.mark.parametrize(
    ("mean", "latent"),
    [
        (lambda: z()[GROUP] * tau(), ["z"]),
        (lambda: (z(sigma=2.5) * tau())[GROUP], ["z"]),
        (lambda: (z() / pm.math.sqrt(tau("precision")))[GROUP], ["z"]),
        (lambda: pm.math.exp(pm.Normal("log_tau")) * X * z()[GROUP], ["z"]),
        (lambda: np.eye(3)[GROUP] @ z() * tau(), ["z"]),
        (lambda: pm.Deterministic("d", pm.StudentT("z", 4, shape=3) * tau())[GROUP], ["z"]),
        (lambda: (z((3, 2)) @ lkj().T).ravel(), ["z"]),
        (lambda: pt.dot(lkj(), z((2, 3))).T.reshape((6,)), ["z"]),
        (lambda: (pm.ZeroSumNormal("z", shape=3) * tau())[GROUP], ["z"]),
        (lambda: pt.concatenate([[0.0], z(5).cumsum()]) * tau(), ["z"]),
        (lambda: pt.zeros(6)[1:].set(z(5)) * tau(), ["z"]),
        (lambda: DESIGN @ (z() * tau() * tau("local", shape=3)), ["z"]),
        (lambda: (z() * tau())[GROUP] + pm.Normal("w", shape=6) * tau("s"), ["z", "w"]),
        (lambda: pm.gp.Latent(cov_func=catalogue.kernel()).prior("f", X[:, None]), ["f_rotated_"]),
        (
            lambda: pm.gp.HSGP([3], [2], cov_func=catalogue.kernel()).prior("f", X[:, None]),
            ["f_hsgp_coeffs"],
        ),
        (lambda: DESIGN @ z(), []),
        (lambda: DESIGN @ z() + pm.Normal("a"), []),
        (lambda: tau() * pm.math.exp(DESIGN @ z()), []),
        (lambda: tau() * (1 + DESIGN @ z()), []),
        (lambda: (tau() * z(mu=1))[GROUP], []),
        (lambda: (tau() * pm.Flat("z", shape=3))[GROUP], []),
        (lambda: tau() * z(1) * X, []),
        (lambda: (tau() / z())[GROUP], []),
        (lambda: pm.math.exp(-X[:, None] * tau("k", shape=2)) @ z(2), []),
        (lambda: pm.math.tanh(DESIGN @ pm.Normal("w", shape=(3, 2))) @ z(2), []),
        (lambda: (z() * pm.Normal("w", shape=3))[GROUP], []),
        (lambda: z()[GROUP] * pm.math.exp(-tau("k") * X), []),
        (lambda: DESIGN @ (z() * pm.Bernoulli("included", 0.5, shape=3)), []),
        (both_ways, []),
        (imputed, ["x_unobserved"]),
    ],
)
@pytest.mark.filterwarnings("ignore::pymc.exceptions.ImputationWarning")
def test_what_is_taken_as_latent(mean, latent):
    problem = posed(own(lambda: pm.Normal("y", mean(), 1, observed=Y)), None)
    assert [rv.name for rv in problem.roles.latent] == latent


@pytest.mark.slow
def test_a_latent_gp_s_mle_is_the_marginal_gp_s():
    x = np.linspace(0, 6, 12)[:, None]
    y = 2 * np.sin(x[:, 0]) + np.random.default_rng(0).normal(0, 0.5, 12)
    latent = own(
        lambda: pm.Normal(
            "y", pm.gp.Latent(cov_func=catalogue.kernel()).prior("f", x), 0.5, observed=y
        )
    )
    marginal = own(
        lambda: pm.gp.Marginal(cov_func=catalogue.kernel()).marginal_likelihood("y", x, y, 0.5)
    )
    assert list(latent.find_MLE().values[:2]) == digits(list(marginal.find_MLE().values), 6)
    with pytest.raises(bc.InputError, match="depend on one another"):
        marginal.fit(seed=1).predict()


@pytest.mark.slow
def test_a_correlation_factor_prints_as_its_correlation():
    rows = np.random.default_rng(0).multivariate_normal([0, 0], [[1, 0.6], [0.6, 1]], 30)
    model = own(lambda: pm.MvNormal("y", 0, chol=pm.LKJCorr("C", n=2, eta=2), observed=rows))
    best = optimize.minimize_scalar(
        lambda r: -stats.multivariate_normal(cov=[[1, r], [r, 1]]).logpdf(rows).sum(),
        bounds=(0, 0.99),
        options={"xatol": 1e-9},
    )
    fit = model.fit(seed=1)
    assert fit.mle.values["C_corr[0, 1]"] == digits(best.x, 6)
    assert "C_corr[0, 1]" in str(fit) and "C[1, 1]" not in str(fit)


@pytest.mark.slow
def test_correlated_effects_are_lme4_s_and_print_as_sds_and_a_correlation(reference):
    data = reference("regression/sleepstudy.csv")
    who, days = pd.factorize(data.Subject)[0], data.Days.to_numpy()

    def declare():
        chol, _, _ = pm.LKJCholeskyCov("L", n=2, eta=2, sd_dist=pm.HalfNormal.dist(50))
        own = (pm.Normal("beta", [250, 0], 100) + z((18, 2)) @ chol.T)[who]
        pm.Normal("y", own[:, 0] + own[:, 1] * days, tau("sigma", sigma=50), observed=data.Reaction)

    with pytest.warns(bc.BayescoinWarning, match="row 56"):
        fit, shown = own(declare).fit(seed=1), ["L_stds[0]", "L_stds[1]", "L_corr[0, 1]"]
    assert list(fit.mle.values[shown]) == pytest.approx([23.7806, 5.7168, 0.0813], abs=1e-3)
    assert "\nL_corr[0, 1] " in str(fit) and "L[0]" not in str(fit)
    theirs = fit.idata["posterior"]["L_corr"][..., 0, 1]
    assert fit.prob("L_corr[0, 1]", above=0.2) == (theirs > 0.2).mean()


@pytest.mark.slow
def test_a_switch_point_has_its_exact_posterior(tmp_path):
    with pytest.warns(bc.BayescoinWarning, match="at is discrete"):
        fit = own(catalogue.switch_point).fit(seed=1)
    before = np.cumsum([0, 4, 5, 3, 1, 0, 1])
    shapes, rates = 2 + np.array([before, 14 - before]), 1 + np.array([range(7), range(6, -1, -1)])
    chances = softmax((gammaln(shapes) - shapes * np.log(rates)).sum(axis=0))
    assert_moments(fit, "at", chances @ np.arange(7))
    assert_moments(fit, "rate[0]", chances @ (shapes / rates)[0])
    assert (fit.mle.status, fit.map.status) == ("failed", "failed") and "Metropolis" in str(fit)
    assert fit.decide("at", "zero_one") == chances.argmax()
    assert fit.idata["posterior"]["at"].dtype == "int64"
    assert fit.predict()[["mle", "map"]].isna().all(axis=None)
    assert fit.test("at", 2.5)["prob_greater"] == fit.prob("at", above=2.5)
    for verb in (fit.evidence, fit.sensitivity):
        with pytest.raises(bc.InputError, match="at is discrete"):
            verb()


def line(data, family=pm.Poisson):
    with pm.Model() as model:
        mean = pm.Normal("a", 0, 5) + pm.Normal("b", 0, 5) * np.asarray(data["x"], float)
        if family is pm.Normal:
            pm.Normal("y", mean, 1, observed=data["y"])
        else:
            family("y", pm.math.exp(mean), observed=data["y"])
    return model


@pytest.mark.parametrize("gap", [0, 1, 4])
@pytest.mark.filterwarnings("ignore::pymc.exceptions.ImputationWarning")
def test_rows_keep_their_labels_beside_a_missing_response(gap):
    data = pd.DataFrame({"x": [1.0, 2, 3, 4, 5], "y": [1.0, 2, 3, 4, 5]}, list("vwxyz"))
    data.iloc[gap, 1] = np.nan
    with pm.Model(coords={"row": data.index}) as ready:
        mean = pm.Flat("a") + pm.Flat("b") * pm.Data("x", data.x)
        pm.Normal("y", mean, 1, observed=data.y, dims="row")
    for fit in (bc.from_pymc(lambda d: line(d, pm.Normal)).fit(data), bc.from_pymc(ready).fit()):
        assert fit.predict()["mle"].to_dict() == digits(data.x.to_dict())
        assert list(fit.predict({"x": [6, 7]})["mle"]) == digits([6, 7])


def test_new_rows_of_a_latent_process_are_refused_with_the_cause():
    def walk(data):
        with pm.Model() as model:
            pm.Normal(
                "y", data["x"].to_numpy() + tau() * z(len(data)).cumsum(), 1, observed=data["y"]
            )
        return model

    fit = bc.from_pymc(walk).fit(pd.DataFrame({"x": X, "y": 3 * Y}), seed=1)
    with pytest.raises(bc.InputError, match="z has an entry for each fitted row"):
        fit.predict({"x": [2.0]})


@pytest.mark.skipif(sys.platform != "linux", reason="it reads the peak memory from /proc")
@pytest.mark.slow
def test_a_truncated_count_is_predicted_in_little_memory():
    code = """
import re, pymc as pm, bayescoin as bc
with pm.Model() as model:
    pm.Truncated("y", pm.Poisson.dist(pm.Gamma("mu", 2, 1)), lower=1, observed=[1, 2, 1, 4] * 5)
mean = bc.from_pymc(model).fit(seed=1).predict()["mle"].mean()
print(mean, re.search("VmHWM:(.*)kB", open("/proc/self/status").read())[1])
"""
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True)
    mean, kilobytes = map(float, done.stdout.split())
    assert (done.stderr, mean) == ("", pytest.approx(2, abs=0.02))
    assert kilobytes < 800_000


@pytest.mark.parametrize(
    "y", [[0.9, 1.9, 2.9], pd.Series([1, np.nan, 2.5]), np.array([1, 2, 3 + 1e-9])]
)
def test_a_fraction_is_no_count(y):
    patched = pm.Model.make_obs_var
    with pytest.raises(bc.InputError, match=r"'y' holds [0-9.]+ \(row \d\), which is not a count"):
        bc.from_pymc(line).find_MLE({"x": [1, 2, 3], "y": y})
    assert pm.Model.make_obs_var is patched
    assert bc.from_pymc(line).find_MLE({"x": [0, 1], "y": [1.0, 2.0]}).values["b"] == digits(
        np.log(2)
    )


def test_loo_counts_every_observed_variable_in_any_order():
    y, counts = np.random.default_rng(0).normal(size=30), np.random.default_rng(1).poisson(1, 20)

    def declare(order, width):
        mu = pm.Normal("mu", 0, width)
        parts = {"y": lambda: pm.Normal("y", mu, 1, observed=y)}
        parts["n"] = lambda: pm.Poisson("n", pm.math.exp(mu), observed=counts)
        return [parts[name]() for name in order]

    fits = {
        x: own(lambda x=x, k=k: declare(x, k)).fit(seed=1) for x, k in (("yn", 1), ("ny", 1.01))
    }
    table, tree = bc.compare_models(fits), fits["yn"].to_arviz("log_likelihood")
    assert table.loc["yn", "elpd_loo"] == near(sum(az.loo(tree, var_name=x).elpd for x in "yn"), 2)
    assert table["diff_se"].max() < 0.2 and list(table["note"]) == ["", ""]


def test_a_likelihood_potential_is_never_left_out_in_silence():
    def declare():
        pm.Normal("y", mu := pm.Normal("mu"), 1, observed=Y)
        pm.Potential("late", pm.logcdf(pm.Normal.dist(-mu), -np.ones(4)))

    fit = own(declare, potentials={"late": "likelihood"}).fit(seed=1)
    table, tree = bc.compare_models({"a": fit, "b": fit}), fit.to_arviz("log_likelihood")
    assert table["elpd_loo"].isna().all() and "Potential late" in table.loc["a", "note"]
    mu = tree["posterior"]["mu"][0, 0].item()
    assert tree["log_likelihood"]["late"][0, 0].sum() == digits(4 * stats.norm.logsf(1, mu))


@pytest.mark.parametrize("turn", [0.0, np.pi - 0.02, np.pi, -3.08])
def test_an_angle_is_summarised_on_the_circle(turn, tmp_path):
    angles = np.angle(np.exp(1j * (turn + np.linspace(-0.6, 0.6, 21))))
    fit = own(lambda: pm.VonMises("y", pm.VonMises("mu", 0, 1e-6), 8, observed=angles)).fit(seed=1)
    row, kappa = fit.compare().loc["mu"], 8 * np.cos(angles - turn).sum()
    offsets = np.angle(np.exp(1j * (row[["mle", "mean"]].to_numpy(float) - turn)))
    assert abs(offsets[0]) < 1e-8 and abs(offsets[1]) < 4 * row["mcse_mean"] < 0.01
    assert row["mle_se"] == digits(kappa**-0.5, 6) and row["sd"] == pytest.approx(
        kappa**-0.5, rel=0.08
    )
    assert row["lower"] < row["mean"] < row["upper"] and {"map_fair", "draws_ok"} <= codes(fit)
    half = optimize.brentq(lambda x: kappa * (1 - np.cos(x)) - 1.959964**2 / 2, 0, 1)
    assert list(fit.mle.interval().loc["mu"] - row["mle"]) == digits([-half, half], 6)
    assert fit.summary()["sd"].item() == pytest.approx(row["sd"], rel=0.02)
    assert np.abs(fit.idata["posterior"]["mu"]).max() <= np.pi
    assert np.cos(fit.predict()["mean"] - turn).min() > 0.999
    fit.save(tmp_path / "fit.nc")
    assert bc.load(tmp_path / "fit.nc").compare().equals(fit.compare())


@pytest.mark.parametrize(
    "text",
    [
        "Gamma(25, 4)",
        "HalfNormal(2)",
        "Exponential(0.5)",
        "StudentT(3, 0, sigma=2.5)",
        "Normal(a, s)",
        "Gamma(s, s)",
        "Normal(a + (s * 2), 1)",
        "Dirichlet([1, 1, 1])",
        "TruncatedNormal(0, 1, lower=0)",
        "Triangular(0, 3, 1)",
        "Truncated(Gamma(2, 3), 1)",
        "Truncated(Laplace(a, 1), upper=2)",
        "MvNormal([1, 2], [[1, 0], [0, 2]])",
    ],
)
def test_a_prior_is_printed_as_it_was_written(text):
    with pm.Model() as model:
        scope = {"pm": pm, "a": pm.Normal("a"), "s": tau("s")}
        code = re.sub(r"(?<=\()([A-Z]\w+)\(", r"pm.\1.dist(", text)
        rv = eval("pm." + code.replace("(", "('x', ", 1), scope)
    assert wording.distribution(rv, model) == text


@pytest.mark.parametrize(
    "family",
    [
        "Wald",
        "Rice",
        "Pareto",
        "SkewNormal",
        "AsymmetricLaplace",
        "BetaBinomial",
        "HyperGeometric",
        "Weibull",
        "InverseGamma",
        "NegativeBinomial",
        "ExGaussian",
        "MvStudentT",
    ],
)
def test_a_printed_prior_is_the_same_distribution(family):
    with pm.Model() as model:
        rv = catalogue.variable(family, "x", 0.5)
    text = wording.distribution(rv, model).replace(str(COV.tolist()).replace("1.0", "1"), "COV")
    again, value = eval("pm." + text.replace("(", ".dist(", 1)), pm.draw(rv, mode="FAST_COMPILE")
    ours, theirs = (pm.logp(x, value).eval(mode="FAST_COMPILE") for x in (again, rv))
    assert ours == digits(theirs, 5)


def test_a_model_that_sorts_its_rows_never_mislabels_them():
    data = pd.DataFrame({"x": [3.0, 1, 2], "y": [3.1, 0.9, 2.2]}, list("cab"))
    fit = bc.from_pymc(lambda rows: line(rows.sort_values("x"), pm.Normal)).fit(data, seed=1)
    assert list(fit.predict().index) == [0, 1, 2]
    with pytest.raises(bc.InputError, match="sorts its rows"):
        fit.predict({"x": [7.0, 6]})


def test_an_interrupt_stops_pymc_s_steppers(monkeypatch):
    calls = []

    def interrupting(done):
        calls.append(done)
        if done == 30:
            raise KeyboardInterrupt

    monkeypatch.setattr(steppers, "progress_bar", lambda *_: contextlib.nullcontext(interrupting))
    for chains in (1, 3):
        with pytest.raises(KeyboardInterrupt):
            own(catalogue.switch_point).fit(chains=chains)
    assert max(calls) == 30
