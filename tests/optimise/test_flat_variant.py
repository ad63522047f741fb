"""The MLE of an own model: what its flat-prior variant keeps, and what it leaves out."""

import numpy as np
import pymc as pm
import pytest
from helpers import check, coin, digits, own
from scipy import optimize, stats

import bayescoin as bc

NAN, INF = np.nan, np.inf


@pytest.mark.parametrize(
    ("counts", "status"),
    [
        ([0, 3, 7], "boundary"),
        pytest.param([2, 3, 5], "ok", marks=pytest.mark.slow),
        pytest.param([4, 6, 0], "boundary", marks=pytest.mark.slow),
    ],
)
def test_the_flat_variant_of_a_simplex(counts, status):
    mle = own(
        lambda: pm.Multinomial("y", 10, pm.Dirichlet("p", [5, 5, 5]), observed=counts)
    ).find_MLE()
    p = np.array(counts) / 10
    check(mle, status, list(p))
    assert list(mle.se) == digits(list(np.where(p > 0, np.sqrt(p * (1 - p) / 10), NAN)), 6)
    assert list(mle.interval().iloc[1]) == digits(
        list(bc.Coin().find_MLE(coin(counts[1], 10)).interval().iloc[0]), 5
    )


@pytest.mark.parametrize(
    ("y", "status", "values"), [([1.0, 4.0], "ok", [1, 4]), ([4.0, 1.0], "boundary", [2.5, 2.5])]
)
def test_the_flat_variant_of_an_ordered_vector_with_initval(y, status, values):
    def declare():
        mu = pm.Normal(
            "mu", 0, 1, shape=2, transform=pm.distributions.transforms.ordered, initval=[-1, 1]
        )
        pm.Normal("y", mu, 1, observed=y)

    check(own(declare).find_MLE(), status, values)


@pytest.mark.slow
def test_the_flat_variant_of_a_covariance():
    y = np.random.default_rng(0).multivariate_normal([0, 0], [[2, 0.8], [0.8, 1]], 30)

    def declare():
        chol, _, _ = pm.LKJCholeskyCov("L", n=2, eta=4, sd_dist=pm.Exponential.dist(1))
        pm.MvNormal("y", np.zeros(2), chol=chol, observed=y)

    cov = y.T @ y / 30
    sds, packed = np.sqrt(cov.diagonal()), np.linalg.cholesky(cov)[np.tril_indices(2)]
    check(own(declare).find_MLE(), "ok", [*packed, *sds, cov[0, 1] / sds.prod()])


def test_the_flat_variant_of_censored_and_truncated_data():
    y = np.array([0.4, 1.1, 2.0, 2.0, 0.7])
    censored = own(
        lambda: pm.Censored("y", pm.Exponential.dist(pm.Gamma("rate", 9, 1)), None, 2.0, observed=y)
    )
    check(censored.find_MLE(), "ok", [3 / y.sum()])
    cut = own(lambda: pm.TruncatedNormal("y", pm.Normal("m", 3, 0.1), 1, lower=0, observed=y))
    check(
        cut.find_MLE(),
        "ok",
        [optimize.brentq(lambda m: m + stats.norm.pdf(m) / stats.norm.cdf(m) - y.mean(), -5, 5)],
    )


def test_a_potential_must_be_marked():
    def declare():
        m = pm.Flat("m")
        pm.Potential("pull", -(m**2) / 2)
        pm.Normal("y", m, 1, observed=[1, 2, 3])

    marked, unmarked = own(declare, potentials={"pull": "prior"}), own(declare)
    check(marked.find_MLE(), "ok", [2])
    check(marked.find_MAP(), "ok", [1.5])
    check(own(declare, potentials={"pull": "likelihood"}).find_MLE(), "ok", [1.5])
    check(unmarked.find_MAP(), "ok", [1.5])
    check(unmarked.find_MLE(), "failed", [NAN])
    assert "potentials={'pull': 'prior'}" in unmarked.find_MLE().reason
