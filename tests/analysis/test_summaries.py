"""Exact tests in normal models, and one set of diagnostics."""

import arviz as az
import numpy as np
import pymc as pm
import pytest
import statsmodels.formula.api as smf
from helpers import codes, digits, near, own, regression_data
from scipy import stats

import bayescoin as bc
from bayescoin.sample.posterior import faults_of

SLEEP = [1.2, 2.4, 1.3, 1.3, 0, 1, 1.8, 0.8, 4.6, 1.4]


def test_student_s_own_t_test():
    fit = bc.GaussianMean().fit(SLEEP, seed=1)
    result = fit.test("mu", 0)
    assert [result["t"], result["df"]] == near([4.062128, 9])
    assert result["p_value"] == near(0.00283289, 8)
    assert np.isnan(result["bf01"])  # the priors were scaled to these data
    squares = 10 * np.var(SLEEP) / 2**2
    assert fit.test("sigma", 2)["p_value"] == digits(2 * stats.chi2.cdf(squares, 9), 7)
    assert "t" not in bc.GaussianMean(sigma=1).fit(SLEEP, seed=1).test("mu", 0)


@pytest.mark.filterwarnings("ignore:The design matrix is rank-deficient")
@pytest.mark.parametrize("formula", ["y ~ x * g", "y ~ 0 + x", "y ~ x + z + I(2 * z)"])
def test_a_regression_s_t_test_is_statsmodels(formula):
    data = regression_data(20)
    theirs = smf.ols(formula, data).fit().t_test("x = 0.5")
    ours = bc.LinearRegression(formula).fit(data, seed=1).test("x", 0.5)
    expected = [theirs.tvalue.item(), theirs.df_denom, theirs.pvalue.item()]
    assert list(ours[["t", "df", "p_value"]]) == digits(expected, 6)


def test_compare_and_summary_agree_whatever_arviz_s_settings():
    fit = bc.Coin(priors={"theta": "Normal(0.5, 0.1)"}).fit("THHHHTHHHT", seed=1)
    with az.rc_context({"stats.ci_prob": 0.5, "stats.ci_kind": "hdi"}):
        theirs = fit.summary(round_to="none").rename(
            columns={"eti95_lb": "lower", "eti95_ub": "upper"}
        )
    shared = ["mean", "lower", "upper", "ess_bulk", "ess_tail", "r_hat", "mcse_mean"]
    assert list(fit.compare().loc["theta", shared]) == digits(list(theirs.loc["theta", shared]))
    assert "Pareto" not in str(fit)


@pytest.mark.filterwarnings("ignore:DataTree.ds is deprecated")  # inside ArviZ
def test_draws_at_the_largest_tree_depth_are_seen(tolerant):
    def ring():
        radius = (pm.Normal("a") ** 2 + pm.Normal("b") ** 2) ** 0.5
        pm.Normal("y", radius, 1e-4, observed=1)

    fit = own(ring).fit(seed=1, draws=100, chains=2)
    seen = az.diagnose(fit.idata, show_diagnostics=False, return_diagnostics=True)[1]
    assert seen["treedepth"]["n_max"] > 0
    assert codes(fit) & {"max_treedepth", "draws_ok"} == {"max_treedepth"}


def test_a_cut_prior_s_mass_is_right_for_a_spike_and_in_any_unit():
    model = bc.Coin(priors={"theta": "Gamma(0.001, 0.001)"})
    prior, found = stats.gamma(0.001, scale=1000), model.fit("HHTHT", seed=1).evidence()
    total = prior.expect(lambda x: x**3 * (1 - x) ** 2, lb=0, ub=1) / prior.cdf(1)
    assert abs(found.log - np.log(total)) < 4 * found.se
    (narrow,) = bc.GaussianMean(priors={"sigma": "Normal(0, 1e-19)"}).priors["sigma"]
    assert narrow.log_mass(0, np.inf) == digits(np.log(0.5))


def test_a_density_keeps_its_detail_beside_an_outlier_and_at_any_width():
    assert bc.density([-1e18, 0, 1, 2, 3, 4.0], bandwidth=1)(20) < 1e-50
    assert bc.density(np.linspace(0, 1, 6000), bandwidth=500)(0.5) == digits(
        stats.norm.pdf(0) / 500, 5
    )
    values = [*stats.norm.ppf(np.linspace(0.001, 0.999, 1000)), 999]
    assert bc.density(values, "histogram")(0) == pytest.approx(0.4, abs=0.05)


@pytest.mark.parametrize(
    ("labels", "high", "faults"),
    [
        (999, [1.011], ["r_hat"]),
        (30_000, [1.012] * 6, []),
        (30_000, [1.012] * 31, ["r_hat"]),
        (30_000, [1.03], ["r_hat"]),
    ],
)
def test_a_few_r_hats_among_thousands_may_be_a_little_high(labels, high, faults):
    diagnostics = np.tile([4000, 2000, 1.001, 0.01], (labels, 1))
    diagnostics[: len(high), 2] = high
    assert faults_of({"diverging": np.zeros((4, 1000), bool)}, diagnostics) == faults
