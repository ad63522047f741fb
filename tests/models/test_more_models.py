"""Counts, classes, hierarchies and mixtures against other libraries and the literature."""

import tracemalloc
import warnings

import numpy as np
import pandas as pd
import pymc as pm
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from helpers import assert_moments, codes, digits, near, regression_data
from scipy import optimize, stats
from sklearn import linear_model

import bayescoin as bc
from bayescoin.problem.posing import posed

DATA = regression_data(400)
GROUPS = pd.DataFrame({"g": np.repeat([0, 1, 2], 3), "y": [1.0, 2, 3, 3, 4, 5, 6, 7, 8]})
SCHOOLS = {"mu": "Normal(0, 5)", "tau": "HalfCauchy(5)"}


@pytest.mark.parametrize(
    ("model", "formula", "options"),
    [
        (bc.LogisticRegression("hit ~ g + x * z"), "hit", {"family": sm.families.Binomial()}),
        (
            bc.LogisticRegression("wins ~ g + x * z", trials="trials"),
            "wins + I(trials - wins)",
            {"family": sm.families.Binomial()},
        ),
        (
            bc.PoissonRegression("count ~ g + x * z", exposure="years"),
            "count",
            {"family": sm.families.Poisson(), "exposure": DATA.years},
        ),
    ],
)
def test_generalised_linear_models_match_statsmodels(model, formula, options):
    ours, theirs = (
        model.find_MLE(DATA),
        smf.glm(f"{formula} ~ g + x * z", DATA, **options).fit(tol=1e-13),
    )
    assert ours.values.to_dict() == digits(theirs.params.to_dict())
    assert ours.se.to_dict() == digits(theirs.bse.to_dict(), 6)
    assert ours.log_density == digits(theirs.llf)


def test_penalised_maps_match_scikit_learn():
    priors, X = {"Intercept": "Flat", "beta": "Normal(0, 0.2)"}, DATA[["x", "z"]]
    options = {"solver": "newton-cholesky", "tol": 1e-12}
    for model, theirs in (
        (
            bc.LogisticRegression("hit ~ x + z", priors=priors),
            linear_model.LogisticRegression(alpha=25, **options).fit(X, DATA.hit),
        ),
        (
            bc.PoissonRegression("count ~ x + z", priors=priors),
            linear_model.PoissonRegressor(alpha=25 / 400, **options).fit(X, DATA["count"]),
        ),
    ):
        assert list(model.find_MAP(DATA).values) == digits(
            list(np.append(theirs.intercept_, theirs.coef_)), 7
        )


def test_warpbreaks(reference):
    published = reference("classic/published.json")["warpbreaks_poisson"]["estimates"]
    mle = bc.PoissonRegression("breaks ~ wool + C(tension, levels=['L', 'M', 'H'])").find_MLE(
        reference("classic/warpbreaks.csv")
    )
    assert list(mle.values) == near(list(published["coefficients"].values()), 5)
    assert list(mle.se) == near(list(published["standard_errors"].values()), 5)


def test_dice():
    fit = bc.Dice(faces="abcd", priors={"p": "Dirichlet(2)"}).fit({"a": 2, "b": 3, "c": 5}, seed=1)
    assert (fit.mle.status, fit.mle.values.to_dict()) == (
        "boundary",
        digits({"p[a]": 0.2, "p[b]": 0.3, "p[c]": 0.5, "p[d]": 0}),
    )
    assert list(fit.map.values) == digits(list(np.array([3, 4, 6, 1]) / 14))
    assert_moments(fit, "p[c]", 7 / 18, stats.beta(7, 11).std())
    assert fit.evidence().log == digits(
        stats.dirichlet_multinomial([2] * 4, 10).logpmf([2, 3, 5, 0])
    )
    assert list(bc.Dice().find_MLE(list("abbcc")).values) == digits([0.2, 0.4, 0.4])


POSITIVE = np.random.default_rng(0).gamma(3, 2e-4, 201)


@pytest.mark.parametrize(
    ("family", "y", "truth"),
    [
        ("Exponential", POSITIVE, lambda y: ([1 / y.mean()], stats.expon(0, y.mean()).logpdf)),
        ("Poisson", DATA["count"], lambda y: ([y.mean()], stats.poisson(y.mean()).logpmf)),
        ("Laplace", POSITIVE, lambda y: (x := stats.laplace.fit(y), stats.laplace(*x).logpdf)),
        (
            "LogNormal",
            POSITIVE,
            lambda y: (
                [(x := np.log(y)).mean(), x.std()],
                stats.lognorm(x.std(), 0, np.exp(x.mean())).logpdf,
            ),
        ),
        (
            "Gamma",
            POSITIVE,
            lambda y: ([(x := stats.gamma.fit(y, floc=0))[0], 1 / x[2]], stats.gamma(*x).logpdf),
        ),
    ],
)
def test_univariate_families_match_scipy(family, y, truth):
    mle, (values, logp) = bc.Univariate(family).find_MLE(y), truth(y)
    assert (mle.status, list(mle.values), mle.log_density) == (
        "ok",
        digits(list(values)),
        digits(logp(y).sum()),
    )


def test_student_t_is_at_least_as_high_as_scipy_s():
    y = stats.t(3, 50, 2).rvs(300, random_state=0)
    mle, theirs = bc.Univariate("StudentT").find_MLE(y), stats.t.fit(y, 3, loc=50, scale=2)
    assert list(mle.values) == digits(list(theirs), 3)
    assert mle.log_density >= stats.t(*theirs).logpdf(y).sum()


def test_a_conjugate_rate():
    fit = bc.Univariate("Poisson", priors={"mu": "Gamma(2, 0.5)"}).fit([3, 1, 4], seed=1)
    assert fit.exact["mu"].mean() == digits(10 / 3.5)
    assert_moments(fit, "mu", 10 / 3.5, 10**0.5 / 3.5)
    assert bc.Univariate("Poisson").find_MLE([0, 0]).status == "boundary"


def test_empirical_bayes_shrinks_means():
    mle = bc.PooledMeans("y", se="se").find_MLE({"y": [-3, -1, 1, 3], "se": [1] * 4})
    assert list(mle.values) == near([0, 2, -2.4, -0.8, 0.8, 2.4], 8)


def intercepts(centred):
    def model(data):
        with pm.Model() as declared:
            mu, tau, sigma = (
                pm.Normal("mu", 0, 10),
                pm.HalfNormal("tau", 5),
                pm.HalfNormal("sigma", 5),
            )
            count = data.g.nunique()
            theta = (
                pm.Normal("theta", mu, tau, shape=count)
                if centred
                else mu + tau * pm.Normal("z", shape=count)
            )
            pm.Normal("y", theta[data.g.to_numpy()], sigma, observed=data.y)
        return declared

    return bc.from_pymc(model, latent=None if centred else ["z"])


@pytest.mark.parametrize(
    "model", [bc.PooledMeans("y", group="g"), intercepts(True), intercepts(False)]
)
def test_random_intercepts(model):
    mle = model.find_MLE(GROUPS)
    assert (mle.status, list(mle.values[:3])) == ("ok", digits([13 / 3, (35 / 9) ** 0.5, 1], 7))
    rng = np.random.default_rng(1)
    data = pd.DataFrame({"g": np.append(np.arange(30), rng.integers(0, 30, 170))})
    data["y"] = 4 + 1.5 * rng.normal(size=30)[data.g] + rng.normal(size=200)
    theirs = smf.mixedlm("y ~ 1", data, groups=data.g).fit(reml=False, gtol=1e-9, method="bfgs")
    mle = model.find_MLE(data)
    assert list(mle.values[:3]) == digits(
        [theirs.params.iloc[0], theirs.cov_re.iloc[0, 0] ** 0.5, theirs.scale**0.5], 5
    )
    assert mle.log_density == digits(theirs.llf)


def schools(centred):
    def model(data):
        with pm.Model() as declared:
            mu, tau = pm.Normal("mu", 0, 5), pm.HalfCauchy("tau", 5)
            theta = (
                pm.Normal("theta", mu, tau, shape=8)
                if centred
                else pm.Deterministic("theta", mu + tau * pm.Normal("z", shape=8))
            )
            pm.Normal("y", theta, data["sigma"].to_numpy(float), observed=data.y)
        return declared

    return bc.from_pymc(model, latent=None if centred else ["z"])


@pytest.mark.parametrize(
    "model", [bc.PooledMeans("y", se="sigma", priors=SCHOOLS), schools(True), schools(False)]
)
def test_eight_schools_pool_completely(reference, model):
    data = reference("classic/eight_schools.csv")
    for estimate, mu in ((model.find_MLE(data), 7.685617), (model.find_MAP(data), 4.620923)):
        assert (estimate.status, estimate.values["mu"], estimate.values["tau"]) == (
            "boundary",
            near(mu),
            0,
        )
        assert list(estimate.values.filter(like="theta")) in ([], near([mu] * 8))


@pytest.mark.parametrize("model", [bc.PooledMeans("y", se="sigma", priors=SCHOOLS), schools(False)])
def test_the_posterior_of_eight_schools(reference, model):
    name = "eight_schools-eight_schools_noncentered"
    truth = reference("posteriordb/reference.json")[name]["parameters"]
    fit = model.fit(reference(f"posteriordb/{name}.csv"), seed=1)
    for label in ("mu", "tau"):
        assert_moments(
            fit, label, truth[label]["mean"], truth[label]["sd"], truth[label]["mcse_mean"]
        )
    first = next(x for label, x in truth.items() if label.startswith("theta"))
    assert fit.idata["posterior"]["theta"][..., 0].mean() == pytest.approx(
        first["mean"], abs=4 * first["sd"] / 1500**0.5
    )


def test_laplace_s_approximation_is_flagged_and_close():
    rng = np.random.default_rng(0)
    y = rng.poisson(np.exp(rng.normal(3, 0.5, 25)))
    with pm.Model() as model:
        pm.Poisson(
            "y",
            pm.math.exp(pm.Normal("eta", pm.Normal("mu", 0, 10), pm.HalfNormal("tau"), shape=25)),
            observed=y,
        )
    fit, z = bc.from_pymc(model).fit(seed=1), np.linspace(-6, 6, 1201)

    def minus(x):
        return -np.log(
            stats.poisson.pmf(y[:, None], np.exp(x[0] + x[1] * z)) @ stats.norm.pdf(z)
        ).sum()

    assert "laplace_approximation" in codes(fit)
    assert list(fit.mle.values[:2]) == digits(
        list(optimize.minimize(minus, [3, 0.5], method="Nelder-Mead").x), 2
    )


def test_rat_tumours_and_baseball(reference):
    rats = bc.PooledCoins("tumours", trials="rats").find_MLE(reference("classic/rat_tumours.csv"))
    assert [*rats.values[:2], rats.log_density] == digits([2.341614, 14.11480, -156.568930], 6)
    data = reference("classic/baseball.csv")
    fit = bc.PooledCoins("hits", trials="at_bats", group="player").fit(data, seed=1)
    assert [*fit.mle.values[:2], fit.mle.log_density] == digits([210.55, 582.69, -45.343896], 4)
    later, pooled = (
        data.rest_hits / data.rest_at_bats,
        fit.mle.values[[f"theta[{name}]" for name in data.player]].to_numpy(),
    )
    assert ((data.hits / 45 - later) ** 2).sum() / ((pooled - later) ** 2).sum() == near(3.13, 2)


def test_coins_that_do_not_differ_pool_completely():
    mle = bc.PooledCoins("y", trials="n").find_MLE({"y": [5, 6, 5, 4, 5], "n": [20] * 5})
    assert (mle.status, list(mle.values)) == ("infinite", digits([np.inf] * 2 + [0.25] * 5, 5))


@pytest.mark.parametrize(
    ("model", "data"),
    [
        (
            bc.PooledCoins("y", trials="n", group="g"),
            {"y": [1, 7, 3, 12], "n": [9, 10, 12, 15], "g": list("abac")},
        ),
        (
            bc.PooledMeans("y", se="se", group="g"),
            {"y": [1.0, 7, 3, 12], "se": [1, 2, 0.5, 1], "g": list("abac")},
        ),
    ],
)
def test_the_marginal_is_the_declared_hierarchy_integrated(model, data):
    """Joint over conditional is the marginal, at any value of the latents."""
    problem = posed(model, data)
    mle, hyper = model.find_MLE(data), problem.blocks[:2]
    given = problem.conditional(mle.values.to_numpy()[None, :2]).marginal()
    theta = given.ppf(0.3)[0]
    point = {x.name: mle.values[x.name] for x in hyper}
    latent, stretch = (
        ({"z": (theta - point["mu"]) / point["tau"]}, 3 * np.log(point["tau"]))
        if "mu" in point
        else ({"theta": theta}, 0)
    )
    flat = pm.model.transform.conditioning.remove_value_transforms(model.to_pymc(data, flat=True))
    joint = flat.compile_logp(mode="FAST_COMPILE")(point | latent) - stretch
    assert joint - given.logpdf(theta).sum() == digits(mle.log_density)


def test_thousands_of_groups_need_no_dense_matrix():
    rng = np.random.default_rng(0)
    n = rng.integers(5, 30, 5000)
    data, model = (
        {"y": rng.binomial(n, rng.beta(2, 6, 5000)), "n": n},
        bc.PooledCoins("y", trials="n"),
    )
    model.find_MLE({"y": [1, 8], "n": [9, 9]})
    tracemalloc.start()
    mle = model.find_MLE(data)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 5000**2 and len(mle.values) == 5002 and mle.cov.shape == (2, 2)
    assert (abs(mle.values[:2] - [2, 6]) < 4 * mle.se[:2]).all()


def test_dyestuff(reference):
    x = reference("classic/published.json")["dyestuff_ml"]["estimates"]
    mle = bc.PooledMeans("Yield", group="Batch").find_MLE(reference("classic/dyestuff.csv"))
    ours = [*mle.values[:3], mle.se["mu"] ** 2, -2 * mle.log_density]
    assert ours == digits(
        [
            x[name]
            for name in ("intercept", "batch_sd", "residual_sd", "intercept_variance", "deviance")
        ],
        6,
    )


@pytest.mark.slow
def test_old_faithful(reference):
    x = reference("classic/published.json")["old_faithful_mixture"]["estimates"]
    fit = bc.GaussianMixture("waiting", shared_sigma=True).fit(
        reference("classic/old_faithful.csv"), seed=1
    )
    assert [*fit.mle.values, fit.mle.log_density] == digits(
        [*x["weights"], *x["means"], x["sd"], x["loglik"]], 5
    )
    assert "local_maximum" in codes(fit)
    assert fit.details["em"].is_monotonic_increasing and fit.details["em"].iloc[-1] == near(
        x["loglik"], 3
    )
    assert fit.details["membership"].mean().tolist() == near(x["weights"], 3)


def test_two_small_clusters():
    mle = bc.GaussianMixture().find_MLE([-2.4, -2.1, -1.9, -1.5, 1.4, 1.8, 2.2, 2.7])
    assert (mle.status, list(mle.values[:4])) == ("ok", digits([0.5, 0.5, -1.975, 2.025]))


def test_a_mixture_s_posterior(reference):
    name = "low_dim_gauss_mix-low_dim_gauss_mix"
    truth = reference("posteriordb/reference.json")[name]["parameters"]
    priors = {"w": "Dirichlet(5, 5)", "mu": "Normal(0, 2)", "sigma": "HalfNormal(2)"}
    fit = bc.GaussianMixture(priors=priors).fit(reference(f"posteriordb/{name}.csv"), seed=1)
    for label, x in zip(
        ["mu[0]", "mu[1]", "sigma[0]", "sigma[1]", "w[0]"], truth.values(), strict=True
    ):
        assert_moments(fit, label, x["mean"], x["sd"], x["mcse_mean"])


@pytest.mark.slow
def test_three_components_match_scikit_learn():
    from sklearn.mixture import GaussianMixture

    rng = np.random.default_rng(2)
    y = np.concatenate([rng.normal(0, 1, 3000), rng.normal(4, 0.5, 1000), rng.normal(9, 2, 500)])
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        theirs = GaussianMixture(3, tol=1e-12, reg_covar=0, max_iter=2000, random_state=0).fit(
            y[:, None]
        )
    assert list(bc.GaussianMixture(k=3).find_MLE(y).values[3:6]) == near(
        sorted(theirs.means_.ravel()), 4
    )
