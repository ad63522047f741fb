"""Every verb on every model. One that cannot apply says why."""

import arviz as az
import numpy as np
import pandas as pd
import pymc as pm
import pytest
from helpers import digits, regression_data

import bayescoin as bc
from bayescoin.charts.kinds import KINDS
from bayescoin.model import Parameter

DATA = regression_data(80).assign(site=np.arange(80) % 8, half=np.arange(80) // 40)
DATA["level"] = DATA.y + 2.0 * np.sin(DATA.site)
DATA["peaks"] = DATA.y + 8.0 * DATA.hit
DATA["won"] = np.random.default_rng(0).binomial(DATA.trials, 0.1 + DATA.site / 10)


def own(data):
    with pm.Model() as model:
        beta = pm.Normal("beta", 0, 3, shape=2)
        pm.Deterministic("ratio", beta[0] / beta[1])
        pm.Normal(
            "y",
            beta[0] + beta[1] * data["x"].to_numpy(),
            pm.HalfNormal("sigma", 2),
            observed=data["y"],
        )
    return model


class Weibull(bc.Model):
    def parameters(self, rows, encoding):
        return [Parameter(name, "LogNormal(0, 2)", 1.0, lower=0) for name in ("alpha", "beta")]

    def declare(self, prior, data):
        pm.Weibull("y", prior("alpha"), prior("beta"), observed=data["y"])


SCALED = {"evidence", "shrinkage"}
# Each model, and the verbs and plots that it declines.
MODELS = [
    (bc.Coin("hit"), {"line", "density", "shrinkage"}),
    (bc.GaussianMean("y"), SCALED | {"line"}),
    (bc.Coin("hit", group="g"), {"line", "density", "shrinkage"}),
    (bc.GaussianMean("y", group="g"), SCALED | {"line", "density"}),
    (bc.LinearRegression("y ~ x + g"), SCALED | {"density"}),
    (bc.LogisticRegression("wins ~ x + z", trials="trials"), SCALED | {"density"}),
    (bc.PoissonRegression("count ~ x", exposure="years"), SCALED | {"density"}),
    (bc.Dice("g", faces="abc"), {"predict", "line", "density", "shrinkage"}),
    (bc.Univariate("Gamma", "years"), SCALED | {"line"}),
    (bc.PooledCoins("won", trials="trials", group="site"), {"evidence", "line", "density"}),
    (bc.PooledMeans("level", group="site"), {"evidence", "line", "density"}),
    (bc.GaussianMixture("peaks"), SCALED | {"line"}),
    (bc.from_pymc(own), {"line", "density", "shrinkage"}),
    (Weibull("years"), {"line", "shrinkage"}),
]


@pytest.mark.filterwarnings("ignore:DataTree.ds is deprecated")  # within ArviZ's psense
@pytest.mark.parametrize(
    ("model", "declined"), MODELS, ids=[type(model).__name__ for model, _ in MODELS]
)
def test_every_verb(model, declined, tmp_path):
    before = DATA.copy(deep=True)
    fit = model.fit(DATA, seed=1, draws=500)
    table, label = fit.compare(), fit.map.values.index[0]
    assert (fit.mle.status, fit.map.status) == ("ok", "ok")
    assert list(model.find_MLE(DATA).values) == list(table["mle"]) and list(
        model.find_MAP(DATA).values
    ) == list(table["map"])
    assert max(len(line) for line in str(fit).splitlines()) <= 80 and "<table>" in fit._repr_html_()
    assert list(fit.summary(round_to="none")["ess_bulk"][: len(table)]) == digits(
        list(table["ess_bulk"]), 6
    )
    assert fit.compare().equals(model.fit(DATA, seed=1, draws=500).compare())

    interval = fit.mle.interval()
    assert ((interval["lower"] < table["mle"]) & (table["mle"] < interval["upper"])).all()
    assert list(fit.refit(DATA).mle.values) == digits(list(table["mle"]), 7)
    assert list(model.fit(DATA[:60], seed=1).update(DATA[60:]).mle.values) == digits(
        list(table["mle"]), 7
    )
    assert table.loc[label, "lower"] < fit.decide(label, "zero_one") < table.loc[label, "upper"]
    assert fit.prob(label, above=fit.decide(label, "absolute")) == pytest.approx(0.5, abs=1e-3)
    assert fit.test(label, interval.loc[label, "upper"])["p_likelihood_ratio"] == pytest.approx(
        0.05, rel=1e-3
    )
    assert (
        fit.sensitivity().loc[[0.0, 1.0], label].tolist()
        == table.loc[label, ["mle", "map"]].tolist()
    )
    assert model.learning_curve(DATA, sizes=[40, 80]).loc[(80, label), "map"] == digits(
        table.loc[label, "map"], 7
    )
    assert model.fit_groups(DATA, "half", draws=0).loc[(0, label), "mle"] == digits(
        model.find_MLE(DATA[:40]).values[label], 7
    )
    sized = isinstance(
        model, bc.Coin | bc.GaussianMean | bc.Dice | bc.Univariate | bc.GaussianMixture | Weibull
    )
    sized = sized and not model.reader.group
    scores = model.simulate(table["map"], 80 if sized else DATA, repeats=3, seed=1).xs(
        "map", level=1
    )
    assert (scores["undefined"] == 0).all() and (scores["rmse"] < 5 * table["sd"]).all()

    tree = fit.to_arviz("log_likelihood", "log_prior", "prior", "posterior_predictive")
    assert "log_likelihood" not in fit.idata and tree["posterior_predictive"]["y"].shape == (
        4,
        500,
        80,
    )
    flat = isinstance(model, bc.Coin | bc.Dice)  # ArviZ warns of a prior that never varies
    assert all(
        np.isfinite(x).all()
        for x in az.psense(tree, group="likelihood" if flat else "prior").data_vars.values()
    )
    declared = {x.name for x in model.to_pymc(DATA, flat=True).unobserved_RVs}
    assert declared >= set(tree["prior"].data_vars)

    verbs = {
        "evidence": lambda: fit.evidence().log,
        "predict": lambda: fit.predict(DATA[:3]).sum().sum(),
    }
    verbs |= {
        kind: lambda kind=kind: all(axes.has_data() for axes in fit.plot(kind).axes)
        for kind in KINDS
        if kind != "learning_curve" or label == "theta"
    }
    for name, verb in verbs.items():
        if name in declined:
            with pytest.raises(bc.InputError):
                verb()
        else:
            assert np.isfinite(found := verb()) and found != 0, name

    fit.save(tmp_path / "fit.nc")
    code = {"model": model, "data": DATA} if type(model).__name__ in ("OwnModel", "Weibull") else {}
    loaded = bc.load(tmp_path / "fit.nc", **code)
    assert loaded.compare().equals(table) and str(loaded) == str(fit)
    assert loaded.update(DATA[:9]).compare().equals(fit.update(DATA[:9]).compare())
    assert "predict" in declined or loaded.predict().equals(fit.predict())
    pd.testing.assert_frame_equal(DATA, before)


@pytest.mark.parametrize(
    "model",
    [
        bc.Coin("hit", priors={"theta": "Normal(0, 0.3)"}),
        bc.from_pymc(own),
    ],
    ids=repr,
)
def test_the_pymc_models_give_pymc_the_same_optima(model):
    for flat, ours in ((True, model.find_MLE(DATA)), (False, model.find_MAP(DATA))):
        options = {
            "return_inferencedata": True,
            "jitter": False,
            "progressbar": False,
            "compile_kwargs": {"mode": "FAST_COMPILE"},
        }
        theirs = pm.find_MAP(model=model.to_pymc(DATA, flat=flat), tol=1e-12, **options)[
            "posterior"
        ]
        values = np.concatenate(
            [
                theirs[name].to_numpy().ravel()
                for name in ("theta", "beta", "sigma")
                if name in theirs
            ]
        )
        assert list(values) == digits(list(ours.values.drop("ratio", errors="ignore")), 4)


def test_pointwise_log_likelihoods_use_the_original_rows():
    from scipy import stats

    tree = bc.LinearRegression("y ~ x").fit(DATA, seed=1).to_arviz("log_likelihood")
    (a, b), sigma = (
        tree["posterior"]["beta"][0, 0].to_numpy(),
        tree["posterior"]["sigma"][0, 0].item(),
    )
    assert list(tree["log_likelihood"]["y"][0, 0].to_numpy()) == digits(
        list(stats.norm.logpdf(DATA.y, a + b * DATA.x, sigma))
    )
    assert az.loo(tree).p == pytest.approx(3, abs=1)
