"""A model is its PyMC declaration, and every declaration goes the same way."""

import arviz as az
import numpy as np
import pandas as pd
import pymc as pm
import pytensor
import pytest
from helpers import assert_moments, codes, digits, regression_data
from scipy import stats

import bayescoin as bc
from bayescoin.compile.program import Values
from bayescoin.data.rows import distinct
from bayescoin.model import Block, Encoding, Exact, Parameter
from bayescoin.optimise.search import maximise
from bayescoin.problem import builder
from bayescoin.problem.roles import Roles

DATA = regression_data(60).assign(site=np.arange(60) % 6)
DATA["level"] = DATA.y + 3 * np.sin(DATA.site)
CORE = [bc.Coin("hit"), bc.GaussianMean("y"), bc.LinearRegression("y ~ x + g")]
PLAINLY = {"progressbar": False, "compile_kwargs": {"mode": "FAST_COMPILE"}}


def by_label(tree, fit):
    """PyMC's draws in the order of our table."""
    names = fit.idata["posterior"].data_vars
    return np.dstack([np.atleast_3d(tree["posterior"][name]) for name in names])


@pytest.mark.parametrize("model", CORE, ids=repr)
@pytest.mark.slow
def test_pymc_s_own_find_map_and_sample_agree_with_us(model):
    fit = model.fit(DATA, seed=1)
    for flat, ours in ((True, fit.mle), (False, fit.map)):
        with model.to_pymc(DATA, flat=flat):
            theirs = pm.find_MAP(tol=1e-12, return_inferencedata=True, jitter=False, **PLAINLY)
        assert by_label(theirs, fit).ravel() == digits(ours.values.to_numpy(), 4)
    with model.to_pymc(DATA):
        drawn = pm.sample(chains=2, cores=1, random_seed=1, quiet=True)
    for label, x in zip(fit.map.values.index, by_label(drawn, fit).T, strict=True):
        error = max(az.mcse(x.T, method=method) for method in ("mean", "sd"))
        assert_moments(fit, label, x.mean(), x.std(), error)


def log_joint(model, data, flat=False):
    declared = pm.model.transform.conditioning.remove_value_transforms(
        model.to_pymc(data, flat=flat)
    )
    return declared.compile_logp(mode="FAST_COMPILE")


@pytest.mark.parametrize(
    "model",
    [
        bc.Coin("wins", trials="trials", priors={"theta": "Beta(2, 5)"}),
        bc.GaussianMean("y", sigma=2),
        bc.LinearRegression("y ~ 0 + x", sigma=2, priors={"x": "Normal(1, 0.2)"}),
        bc.Univariate("Poisson", "count", priors={"mu": "Gamma(3, 2)"}),
        bc.Univariate("Exponential", "years", priors={"lam": "Exponential(4)"}),
        bc.Dice("hit", priors={"p": "Dirichlet(2, 7)"}),
    ],
    ids=repr,
)
def test_a_closed_form_is_the_declaration_up_to_a_constant(model, tolerant):
    fit, joint = model.fit(DATA, seed=1), log_joint(model, DATA)
    ((name, draws),), exact = (
        fit.idata["posterior"].data_vars.items(),
        next(iter(fit.exact.values())),
    )
    points = draws.to_numpy()[0, :5]
    gaps = [joint({name: x}) - exact.logpdf(np.ravel(x)[0]) for x in points]
    assert gaps == digits([gaps[0]] * 5, 10)


@pytest.mark.parametrize(
    "model",
    [
        *CORE[:2],
        bc.Dice("g"),
        *(bc.Univariate(x, "years") for x in ("Exponential", "Gamma", "LogNormal")),
    ],
    ids=repr,
)
def test_compressed_rows_have_the_declared_likelihood(model):
    mle, variables = model.find_MLE(DATA), model.to_pymc(DATA).free_RVs
    point = {rv.name: mle.values.filter(regex=rf"^{rv.name}\b").squeeze() for rv in variables}
    point = {name: np.asarray(x) for name, x in point.items()}
    assert log_joint(model, DATA, flat=True)(point) == digits(mle.log_density, 10)


class Sites(bc.Model):
    """Random intercepts, with a latent variable that the subclass simply declares."""

    def read(self, data):
        return pd.DataFrame({"level": data["level"], "place": data["site"]})

    def encode(self, table):
        return Encoding({"site": sorted(set(table["place"]))})

    def inputs(self, table, encoding):
        return {"index": np.searchsorted(encoding.levels["site"], table["place"])}

    def latent(self, encoding):
        return Block("z", encoding.levels)

    def parameters(self, rows, encoding):
        scales = [Parameter(name, "HalfNormal(5)", 1.0, lower=0) for name in ("tau", "sigma")]
        return [Parameter("mu", "Normal(0, 10)", 0.0), *scales]

    def declare(self, prior, data):
        theta = prior("mu") + prior("tau") * pm.Normal("z", dims="site")
        pm.Normal("y", theta[data["index"]], prior("sigma"), observed=data["y"])


@pytest.mark.parametrize("sites", [6, 4])
def test_a_subclass_can_have_latents(sites, tolerant):
    data = DATA[DATA.site >= 6 - sites]
    fit, exact = Sites().fit(data, seed=1), bc.PooledMeans("level", group="site").fit(data, seed=1)
    assert list(fit.mle.values[:3]) == digits(list(exact.mle.values[:3]), 6)
    assert list(fit.mle.values.index[3:]) == [f"z[{k}]" for k in range(6 - sites, 6)]
    assert "latent" in codes(fit)
    new = {"site": [5, 2]}
    assert list(fit.predict(new)["mle"]) == digits(list(exact.predict(new)["mle"]), 6)


def test_a_hand_written_model_can_be_compressed():
    values, counts = np.array([0, 1, 4]), np.array([5.0, 2, 3])
    with pm.Model() as model:
        pm.Poisson("y", pm.Exponential("rate", 1), observed=values)
    roles, numbers = Roles(model, (), {}, weights=pytensor.shared(counts)), Values({})
    known = {"proper": True, "extra_starts": 0, "unimodal": False, "bounded_by_prior": True}
    target = builder.build(
        roles, numbers, builder.from_graph(roles, numbers, {}), constant=0, **known
    )
    assert maximise(target, 0.0, quick=True).values == digits([1.4])


def test_a_subclass_may_be_annotated_with_a_type_that_is_not_imported():
    class Timed(Waits):
        def __init__(self, unit: Seconds = 1.0):  # noqa: F821
            super().__init__(unit=unit)

    assert repr(Timed(unit=60)) == "Timed(unit=60)"


class Waits(bc.Model):
    """Every documented hook that needs no hierarchy."""

    extra_starts = 0

    def __init__(self, column=None, unit=1.0, priors=None):
        super().__init__(column, priors=priors)
        self.unit = unit

    def constants(self):
        return {"unit": np.array(self.unit)}

    def response(self, table, encoding):
        return np.ceil(table.iloc[:, 0].to_numpy())

    def parameters(self, rows, encoding):
        return [Parameter("rate", "Gamma(2, 1)", 1.0, lower=0)]

    def declare(self, prior, data):
        pm.Exponential("y", prior("rate") / data["unit"], observed=data["y"])

    def compress(self, rows):
        return distinct(rows)

    def starts(self, rows):
        return [{"rate": 0.1}, {}]

    def unimodal(self, rows, parameters):
        return not super().unimodal(rows, parameters)

    def conjugate(self, rows, priors, mode):
        total = rows.weights @ rows["y"] / self.unit
        return Exact("gamma", np.array([2 + rows.count]), np.array([1 / (1 + total)]))


@pytest.mark.parametrize("unit", [1.0, 7.0])
def test_a_subclass_s_hooks_are_all_used(unit):
    fit, total = Waits("years", unit).fit(DATA, seed=1), np.ceil(DATA.years).sum() / unit
    assert [fit.mle.values.item(), fit.map.values.item()] == digits([60 / total, 61 / (1 + total)])
    assert fit.decide("rate", "absolute") == digits(stats.gamma.median(62, scale=1 / (1 + total)))
    assert repr(fit.model) == f"Waits('years', unit={unit})"


def test_a_subclass_s_prior_from_the_data_gives_no_evidence_and_an_unused_one_is_named():
    class Scaled(Waits):
        def parameters(self, rows, encoding):
            return [
                Parameter("rate", f"Exponential({rows['y'].max() / 7})", 1, lower=0, scaled=True)
            ]

    class Unused(Waits):
        def parameters(self, rows, encoding):
            return [*super().parameters(rows, encoding), Parameter("spare", "Normal(0, 1)", 0)]

    fit = Scaled("years").fit(DATA, seed=1)
    assert "rate ~ Exponential(0.429) (default)" in str(fit)
    with pytest.raises(bc.InputError, match="scaled to the data"):
        fit.evidence()
    with pytest.raises(bc.InputError, match="never asks for the prior of 'spare'"):
        Unused("years").find_MAP(DATA)
