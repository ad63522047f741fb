"""A status is true of each parameter, at limits, level tops and extreme sizes too."""

import numpy as np
import pymc as pm
import pytest
from helpers import codes, digits, near, own, seeds
from scipy import stats

import bayescoin as bc

NAN, INF = np.nan, np.inf


@pytest.mark.parametrize("scale_first", [True, False])
def test_a_vanishing_scale_takes_no_normal_coordinate_to_infinity(scale_first):
    y, se = [28.0, 8, -3, 7, -1, 1, 18, 12], [15.0, 10, 16, 11, 9, 11, 10, 18]

    def declare():
        mu, z = pm.Normal("mu", 0, 10), None if scale_first else pm.Normal("z", shape=8)
        tau = pm.HalfCauchy("tau", 5)
        pm.Normal("y", mu + tau * (pm.Normal("z", shape=8) if scale_first else z), se, observed=y)

    mode = own(declare, latent=[]).find_MAP()
    assert (mode.status, mode.values["mu"]) == ("boundary", near(6.592539))
    assert (mode.values.drop("mu") == 0).all()
    assert list(mode.se.filter(like="z")) == digits([1] * 8, 5)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("counts", "cutpoints"),
    [([0, 10, 15, 25], [-INF, np.log(0.25), 0]), ([0, 25, 25, 0], [-INF, 0, INF])],
)
def test_a_cutpoint_that_happens_to_be_zero_is_on_no_edge(counts, cutpoints):
    def declare():
        order = {"transform": pm.distributions.transforms.ordered, "initval": [-1, 0, 1]}
        cuts = pm.Normal("c", 0, 5, shape=3, **order)
        pm.OrderedLogistic("y", 0, cuts, observed=np.repeat(range(4), counts))

    mle = own(declare).find_MLE()
    assert (mle.status, list(mle.values)) == ("infinite", near(cutpoints))
    assert mle.se.iloc[cutpoints.index(0)] == digits(0.08**0.5, 5) and "edge" not in mle.reason


def own_laplace(y):
    with pm.Model() as model:
        pm.Laplace("y", pm.Normal("mu", 0, 10), pm.HalfNormal("b", 5), observed=pm.Data("seen", y))
    return model


@pytest.mark.parametrize("seed", seeds(40, 400))
def test_an_even_laplace_sample_has_a_level_top(seed):
    rng = np.random.default_rng(seed)
    y = rng.laplace(size=2 * int(10 ** rng.uniform(0, 3.5))) * 10 ** rng.uniform(-2, 3)
    y += rng.choice([0, 1, 1e3, 1e6])
    mle = (bc.Univariate("Laplace") if seed % 3 else bc.from_pymc(own_laplace)).find_MLE(y)
    spread = np.abs(y - np.median(y)).mean()
    assert (mle.status, list(mle.values)) == ("not_identified", digits([NAN, spread], 6))


@pytest.mark.parametrize("seed", range(20))
def test_every_unseen_face_vanishes_under_jeffreys_prior(seed):
    rng = np.random.default_rng(seed)
    counts = rng.permutation([0, 1, *rng.poisson(rng.choice([1, 3, 50]), rng.integers(1, 8))])
    mode = bc.Dice(priors={"p": "Dirichlet(0.5)"}).find_MAP(dict(enumerate(counts)))
    assert mode.status == "unbounded" and list(mode.values == 0) == list(counts == 0)


@pytest.mark.parametrize("size", [1e-160, 1e-300])
def test_values_too_small_to_square_are_refused(size):
    y = size * np.array([1.0, 2, 4, 3])
    for model, data in (
        (bc.GaussianMean(), y),
        (bc.GaussianMean(sigma=size), y / size),
        (bc.LinearRegression("y ~ x"), {"x": y, "y": [1, 3, 2, 5]}),
        (bc.Univariate("Gamma"), y),
        (bc.GaussianMixture(), y),
        (bc.from_pymc(own_laplace), y),
    ):
        with pytest.raises(bc.InputError, match="limit of 1e-100"):
            model.find_MLE(data)


@pytest.mark.parametrize(("x_unit", "y_unit"), [(1, 1e-99), (1e-99, 1), (1e-99, 1e-99)])
def test_standard_errors_are_right_down_to_that_limit(x_unit, y_unit):
    data = {"x": x_unit * np.arange(1, 6), "y": y_unit * np.array([2, 4, 5, 4, 5])}
    mle = bc.LinearRegression("y ~ x").find_MLE(data)
    assert list(mle.se[:2] / [y_unit, y_unit / x_unit]) == near([0.726636, 0.219089])


def test_a_model_of_many_separate_variables_compiles():
    X = np.random.default_rng(0).normal(size=(16, 40))

    def declare():
        pm.Normal("y", sum(pm.Flat(f"b{j}") * x for j, x in enumerate(X)), 1, observed=X[0] + X[15])

    assert list(own(declare).find_MLE().values) == near([1, *[0] * 14, 1])


def test_a_student_t_of_rounded_values_keeps_its_usual_maximum():
    y = (1.5 * np.random.default_rng(1).standard_t(3, 40)).round()
    fit = bc.Univariate("StudentT").fit(y, seed=1)
    assert (fit.mle.status, fit.map.status) == ("ok", "ok") and "local_maximum" in codes(fit)
    assert list(fit.mle.values) == near(stats.t.fit(y, 3, loc=0, scale=1), 3)


def test_units_too_far_apart_are_refused():
    with pytest.raises(bc.InputError, match="limit"):
        bc.LinearRegression("y ~ x").find_MLE({"x": [1e-99, 2e-99, 4e-99], "y": [1e98, 3e98, 2e98]})
    tiny = 1e-160 * np.arange(1, 6)
    with pytest.raises(bc.InputError, match="limit"):
        own(lambda: pm.Normal("y", pm.Flat("b") * tiny, 1, observed=np.arange(5.0))).find_MLE()
