"""Each of PyMC's distributions and structures is right, or is refused with its true cause."""

import importlib.util
import logging
import warnings
from functools import partial

import arviz as az
import catalogue
import numpy as np
import pymc as pm
import pytest
from helpers import codes, digits
from pymc.model.transform.conditioning import remove_value_transforms
from scipy.special import softmax

import bayescoin as bc

FAMILIES = sorted(set(pm.distributions.__all__) - catalogue.ABSTRACT)
ENTRIES = {f"y_{name}": partial(catalogue.as_likelihood, name) for name in FAMILIES}
ENTRIES |= {f"x_{name}": partial(catalogue.as_prior, name) for name in FAMILIES}
ENTRIES |= catalogue.STRUCTURES
QUICK = {"x_Poisson", "labelled", "missing"}

BY_SAMPLING = {"ordered_mixture", "missing_predictor", "missing_entries", "sparse_car"}
JOINT = "AR CAR Dirichlet DirichletMultinomial EulerMaruyama GARCH11 GaussianRandomWalk ICAR"
JOINT += " KroneckerNormal LKJCholeskyCov Multinomial MvNormal MvStudentT OrderedMultinomial"
JOINT += " RandomWalk StickBreakingWeights ZeroSumNormal"
TABLES = "LKJCorr MatrixNormal MvGaussianRandomWalk MvStudentTRandomWalk Wishart"
# For each verb, the causes that it gives and the entries that have them.
REFUSED = {
    "predict": {
        "depend on one another": [
            *(f"y_{x}" for x in JOINT.split()),
            "marginal_gp",
            "scanned_series",
            "missing_entries",
        ],
        "one number for each row": [
            *(f"y_{x}" for x in TABLES.split()),
            "covariance",
            "labelled_vectors",
        ],
        "one observed variable": ["two_responses"],
        "cannot simulate": ["y_Flat", "y_HalfFlat", "density_alone"],
    },
    "posterior_predictive": {
        "cannot simulate": ["y_Flat", "y_HalfFlat", "y_ICAR", "density_alone"]
    },
    "prior": {"has no draws": ["x_Flat", "x_HalfFlat", "x_ICAR"]},
}


def test_no_distribution_of_pymc_s_is_left_out():
    assert sorted(catalogue.ARGUMENTS) == FAMILIES


class Oracle:
    """PyMC's own answers about a model."""

    def __init__(self, model, names):
        self.model, self.names, plain = model, names, remove_value_transforms(model)
        terms = [
            plain[x.name] for x in plain.basic_RVs if x.name in names or x in plain.observed_RVs
        ]
        options = {"inputs": plain.value_vars, "on_unused_input": "ignore", "mode": "FAST_COMPILE"}
        self.terms = plain.compile_fn([plain.logp(terms), plain.observedlogp], **options)
        self.inputs = {rv.name: plain.rvs_to_values[rv] for rv in plain.free_RVs}
        self.start = plain.initial_point()

    def logps(self, point):
        """The joint density and the likelihood."""
        point = self.start | point
        values = {x.name: np.asarray(point[name], x.dtype) for name, x in self.inputs.items()}
        return list(map(float, self.terms(values)))

    def draws(self, by_sampling):
        """Draws of the posterior, their weights and their effective number."""
        if by_sampling:
            drawn = pm.sample(model=self.model, chains=2, cores=1, random_seed=1, quiet=True)[
                "posterior"
            ]
            draws = {name: np.concatenate(drawn[name].values) for name in self.names}
            return (
                draws,
                np.full(2000, 1 / 2000),
                np.nanmin(az.summary(drawn, self.names)["ess_bulk"]),
            )
        drawn = pm.draw([self.model[name] for name in self.names], 3000, random_seed=1)
        rows = (dict(zip(self.names, row, strict=True)) for row in zip(*drawn, strict=True))
        weights = softmax([self.logps(row)[1] for row in rows])
        return dict(zip(self.names, drawn, strict=True)), weights, 1 / (weights @ weights)


def quietly(work, *args):
    with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
        return work(*args)


@pytest.mark.parametrize(
    "entry", [x if x in QUICK else pytest.param(x, marks=pytest.mark.slow) for x in ENTRIES]
)
def test_an_entry(entry, tmp_path, capfd, caplog, tolerant):
    with pm.Model() as model:
        quietly(ENTRIES[entry])
    capfd.readouterr(), caplog.clear()
    if entry in ("x_Censored", "x_HurdleGamma", "x_HurdleLogNormal"):
        with pytest.raises(bc.InputError, match="mass on single values"):
            bc.from_pymc(model).fit()
        return
    fit = bc.from_pymc(model).fit(seed=1, draws=500)
    if entry.endswith("PolyaGamma") and not importlib.util.find_spec("polyagamma"):
        assert (
            fit.idata is None and "polyagamma package is not installed" in fit.findings[-1].message
        )
        return
    verbs = {"predict": fit.predict}
    verbs |= {
        x: partial(fit.to_arviz, x)
        for x in ("log_likelihood", "log_prior", "prior", "posterior_predictive")
    }
    found = {}
    for verb, work in verbs.items():
        if causes := [cause for cause, names in REFUSED.get(verb, {}).items() if entry in names]:
            with pytest.raises(bc.InputError, match=causes[0]):
                work()
        else:
            found[verb] = work()
    fit.report(tmp_path / "fit.html")
    fit.save(tmp_path / "fit.nc")
    assert str(bc.load(tmp_path / "fit.nc", model=model)) == str(fit)
    assert capfd.readouterr() == ("", "")
    assert [x.getMessage() for x in caplog.records if x.levelno >= logging.WARNING] == []
    assert "<" not in str(fit) and "RV" not in str(fit)
    if "predict" in found:
        assert np.isfinite(found["predict"][["mean", "pred_lower", "pred_upper"]]).all(axis=None)
    assert (fit.map.status == "failed") == ("other_sampler" in codes(fit))

    if entry.endswith("Simulator"):  # its density is random, so nothing can be held to it
        return
    ours = {
        x.name: fit.idata["posterior"][x.name]
        for x in model.free_RVs
        if x.name in fit.idata["posterior"]
    }
    dims = model.named_vars_to_dims
    ours = {k: x.transpose("chain", "draw", *dims.get(k, [...])) for k, x in ours.items()}
    oracle = quietly(Oracle, model, list(ours))
    joint, likelihood = quietly(oracle.logps, {name: x[0, 7] for name, x in ours.items()})
    own = [
        sum(x[0, 7].sum() for x in found[k][k].data_vars.values())
        for k in ("log_likelihood", "log_prior")
    ]
    assert [sum(own), own[0]] == pytest.approx([joint, likelihood], abs=1e-8)
    if fit.map.status == "ok" and not codes(fit) & {"latent", "laplace_approximation"}:
        point = fit._result.problem.variables(fit.map.values.to_numpy()[None])
        point = {k: fit.idata["posterior"][k][0, :1].copy(data=x) for k, x in point.items()}
        point = {k: x.transpose("draw", *dims.get(k, [...])) for k, x in point.items()}
        assert fit.map.log_density == digits(
            quietly(oracle.logps, {k: x[0] for k, x in point.items()})[0]
        )

    theirs, weights, count = quietly(
        oracle.draws,
        "prior" not in found or entry in BY_SAMPLING,
    )
    error = np.sqrt(0.25 / count + 0.25 / np.nanmin([2000, *fit.compare()["ess_bulk"]]))
    for name, x in ours.items():
        middle = x.median(("chain", "draw")).values + 1e-9
        shares = np.tensordot(weights, theirs[name] <= middle, 1)
        assert np.abs(shares - (x <= middle).mean(("chain", "draw"))).max() < 4.5 * error
    assert error < 0.1
