"""Densities with several peaks: the highest is found, and the draws cover them or say so."""

import numpy as np
import pymc as pm
import pytest
from helpers import assert_moments, codes, digits, near, own
from scipy import stats

import bayescoin as bc
from bayescoin.optimise import search

FIVE = [1.2, 0.3, 2.1, 0.9, 1.5]
CONFLICT = bc.GaussianMean(priors={"mu": "Normal(0, 1)", "sigma": "HalfNormal(2.5)"})
THIRTY = np.tile([29.0, 31.0], 50)


def test_a_conflicting_prior_has_a_mode_of_its_own():
    fit = CONFLICT.fit(THIRTY, seed=1)
    assert [*fit.map.values, fit.map.log_density] == near([6.672437, 18.697883, -514.994345])
    assert list(CONFLICT.find_MAP(THIRTY).values) == digits(list(fit.map.values))
    assert_moments(fit, "mu", 6.664, 1.075)
    assert {x.code: x.parameter for x in fit.findings}["prior_conflict"] == "mu"


def test_groups_get_that_mode_too():
    table = {"y": np.tile(THIRTY, 2), "g": np.repeat(["a", "b"], 100)}
    assert list(CONFLICT.fit_groups(table, "g", draws=0)["map"]) == near([6.672437, 18.697883] * 2)


@pytest.mark.parametrize("seed", range(8))
def test_a_regression_s_map_is_the_top_of_its_profile_in_sigma(seed):
    rng = np.random.default_rng(seed)
    n, p = 80, int(rng.integers(2, 12))
    X = rng.normal(size=(n, p)) + rng.normal(size=(n, 1))
    y = X @ (rng.normal(size=p) * rng.choice([1, 30], p)) + rng.normal(size=n)
    widths = 10 ** rng.uniform(-0.3, 1, p)
    priors = {f"x{j}": f"Normal(0, {w})" for j, w in enumerate(widths)} | {"sigma": "HalfNormal(9)"}

    def height(beta, sigma):
        terms = (stats.norm.logpdf(y, X @ beta, sigma), stats.norm.logpdf(beta, 0, widths))
        return sum(x.sum() for x in terms) + stats.halfnorm.logpdf(sigma, 0, 9)

    ridge = (
        height(np.linalg.solve(X.T @ X + np.diag(s**2 / widths**2), X.T @ y), s)
        for s in np.geomspace(0.3, 300, 200)
    )
    data = {f"x{j}": X[:, j] for j in range(p)} | {"y": y}
    assert bc.LinearRegression("y ~ 0 + .", priors=priors).find_MAP(data).log_density >= max(ridge)


def test_the_map_is_no_lower_than_the_posterior_at_the_mle():
    z = np.random.default_rng(0).standard_t(3, 200)
    z[:75] += 30
    priors = {"nu": "Gamma(2, 0.1)", "mu": "Normal(0, 60)", "sigma": "HalfNormal(30)"}
    fit = bc.Univariate("StudentT", priors=priors).fit(z, seed=1)
    nu, mu, sigma = fit.mle.values
    prior = stats.gamma.logpdf(nu, 2, scale=10) + stats.norm.logpdf(mu, 0, 60)
    prior += stats.halfnorm.logpdf(sigma, 0, 30)
    assert fit.map.log_density >= stats.t.logpdf(z, nu, mu, sigma).sum() + prior
    assert nu < 1 and bc.Univariate("StudentT").find_MAP(z).values["nu"] < 1


def spike_and_slab():
    pm.Normal("y", pm.NormalMixture("b", [0.5, 0.5], [0, 0], [0.01, 3]), 1, observed=6)


def test_a_spike_at_the_prior_s_centre_is_not_the_map():
    fit = own(spike_and_slab).fit(seed=1)
    assert fit.map.values["b"] == digits(5.4) and "draws_ok" in codes(fit)


def test_draws_that_beat_the_optimum_correct_it(monkeypatch):
    monkeypatch.setattr(search, "explore", lambda *_: ([], True))
    assert own(spike_and_slab).find_MAP().values["b"] < 0.001
    assert own(spike_and_slab).fit(seed=1).map.values["b"] == digits(5.4)


def two_modes():
    pm.Normal("y", pm.NormalMixture("b", [0.7, 0.3], [-5, 5], 0.3), 10, observed=FIVE)


def test_the_draws_the_evidence_and_a_bayes_factor_count_both_modes(tmp_path):
    with pytest.warns(bc.BayescoinWarning, match="cover each in its share"):
        fit = own(two_modes).fit(seed=1)
    assert codes(fit) & {"several_optima", "local_maximum", "draws_ok"} == {"several_optima"}
    assert_moments(fit, "b", -0.61, 4.95, their_error=0.005)
    covariance = 100 * np.eye(5) + 0.09
    each = [stats.multivariate_normal.pdf(FIVE, np.full(5, m), covariance) for m in (-5, 5)]
    total, evidence = np.log(np.dot([0.7, 0.3], each)), fit.evidence()
    assert abs(evidence.log - total) < 4 * evidence.se < 0.02
    at_null = stats.norm.logpdf(FIVE, 5, 10).sum()
    assert fit.test("b", 5)["bf01"] == digits(np.exp(at_null - total), 6)
    fit.save(tmp_path / "fit.nc")
    assert bc.load(tmp_path / "fit.nc", model=own(two_modes)).evidence() == evidence


def test_too_many_modes_are_warned_of_and_have_no_evidence():
    model = own(lambda: pm.Normal("y", pm.Normal("b", 0, 2, shape=5) ** 2, 0.2, observed=FIVE))
    with pytest.warns(bc.BayescoinWarning, match="may miss a mode"):
        fit = model.fit(seed=1)
    assert "draws_ok" not in codes(fit)
    with pytest.raises(bc.InputError, match="several modes"):
        fit.evidence()


def test_a_zero_inflated_count_has_no_component_to_collapse():
    def declare():
        psi, mu = pm.Beta("psi", 2, 2), pm.Gamma("mu", 2, 0.5)
        pm.ZeroInflatedPoisson("y", psi, mu, observed=[0, 0, 0, 0, 3, 5, 4, 2, 6, 0])

    assert not codes(own(declare).fit(seed=1)) & {"local_maximum", "several_optima"}


@pytest.mark.slow
@pytest.mark.parametrize("seed", [1, 9, 37])
def test_small_far_components_are_found(seed):
    from sklearn.mixture import GaussianMixture

    rng = np.random.default_rng(seed)
    member = rng.choice(5, 5000, p=rng.permutation([0.88, 0.06, 0.03, 0.025, 0.005]))
    y = rng.normal(np.cumsum(rng.uniform(6, 15, 5))[member], rng.uniform(0.5, 1.5, 5)[member])
    theirs = GaussianMixture(5, n_init=12, tol=1e-5, random_state=0).fit(y[:, None])
    assert bc.GaussianMixture(k=5).find_MLE(y).log_density >= 5000 * theirs.score(y[:, None])
