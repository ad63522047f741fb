"""Group terms give lme4's answer, and the full posterior."""

import numpy as np
import pandas as pd
import pymc as pm
import pytest
from helpers import assert_moments, codes, digits, own, seeds, slow_but
from scipy import linalg, optimize, special, stats
from worlds import WORLDS

import bayescoin as bc
from bayescoin.problem.correlations import lkj

FITS = [
    "sleepstudy",
    "dyestuff2",
    "penicillin",
    "pastes",
    "scotssec",
    "cbpp",
    "grouseticks",
    "verbagg",
    "insteval",
]


def published(reference, name):
    case = reference("regression/expected.json")[name]
    model = bc.Regression(case["formula"], **case["options"])
    return model, reference(f"regression/{case['file']}"), case


@pytest.mark.parametrize("name", slow_but(FITS, "sleepstudy dyestuff2 pastes scotssec cbpp"))
def test_r_s_fits(reference, name):
    model, data, case = published(reference, name)
    mle = model.find_MLE(data)
    assert mle.status == ("boundary" if name == "dyestuff2" else "ok")
    assert -1e-7 < mle.log_density - case["log_likelihood"] < 1e-5
    for label, value in case["mle"].items():
        assert mle.values[label] == digits(value, 3 if "|" in label else 4)
    assert dict(mle.se[list(case["se"])]) == pytest.approx(case["se"], rel=0.03)


@pytest.mark.parametrize("name", slow_but(FITS, "sleepstudy dyestuff2 cbpp"))
def test_their_draws_need_no_tuning(reference, name, tolerant):
    model, data, _ = published(reference, name)
    fit = model.fit(data, seed=1)
    assert not codes(fit) & {"divergences", "r_hat", "low_ess", "default_prior"}
    assert fit.compare()[["ess_bulk", "ess_tail"]].min(axis=None) >= 400


def grouped(groups=12, each=6, seed=0, sd=(1.0, 0.5)):
    rng = np.random.default_rng(seed)
    g = np.repeat(np.arange(groups), each)
    x, effects = rng.normal(size=len(g)), rng.normal(size=(2, groups)) * np.c_[list(sd)]
    y = 1 + x + effects[0, g] + effects[1, g] * x + rng.normal(size=len(g))
    return pd.DataFrame({"y": y, "x": x, "g": g, "h": rng.integers(0, 4, len(g))})


# Each formula, with the columns and the grouping of each set of correlated effects.
DESIGNS = {
    "(1 | g)": ["1 g"],
    "(1 + x | g)": ["1x g"],
    "(x || g)": ["1 g", "x g"],
    "(1 | g) + (1 | h)": ["1 g", "1 h"],
    "(1 | g/h)": ["1 g", "1 gh"],
    "(0 + x | g) + (1 | h)": ["x g", "1 h"],
    "(x | g) + (1 | h)": ["1x g", "1 h"],
    "(x + z | g)": ["1xz g"],
}


def random_design(seed):
    rng, terms = np.random.default_rng(seed), list(DESIGNS)[seed % len(DESIGNS)]
    groups = rng.integers(4, 16)
    g = np.repeat(np.arange(groups), rng.integers(1, 12, groups) + 8 * (np.arange(groups) < 3))
    data = pd.DataFrame({"g": g, "h": rng.permutation(len(g)) % rng.integers(3, 7), "1": 1.0})
    data["x"] = rng.normal(size=len(g)) + rng.choice([0, 2]) * rng.normal(size=groups)[g]
    data["z"], data["gh"] = rng.normal(rng.choice([0, 3]), 1, len(g)), 10 * data.g + data.h
    y, parts = 2 + data.x.to_numpy() + rng.normal(size=len(g)), []
    for columns, group in map(str.split, DESIGNS[terms]):
        Z, index = data[list(columns)].to_numpy(), pd.factorize(data[group])[0]
        effects = rng.normal(size=(index.max() + 1, len(columns)))
        y += (Z * (effects * rng.choice([0, 0.2, 1, 5], len(columns)))[index]).sum(axis=1)
        parts.append((Z, index[:, None] == index))
    return f"y ~ x + {terms}", data.assign(y=y * 10.0 ** rng.integers(-3, 4)), parts


def dense_maximum(data, parts, rng):
    """Over Cholesky factors of any sign, where a singular fit is an ordinary point."""
    X, y, n = data[["1", "x"]].to_numpy(), data.y.to_numpy(), len(data)
    counts = [Z.shape[1] * (Z.shape[1] + 1) // 2 for Z, _ in parts]

    def deviance(theta):
        V, factors = np.eye(n), []
        for (Z, same), entries in zip(parts, np.split(theta, np.cumsum(counts)), strict=False):
            factors.append(L := np.zeros((Z.shape[1],) * 2))
            L[np.tril_indices(len(L))] = entries
            V += same * (Z @ L @ L.T @ Z.T)
        inverse = linalg.inv(V)
        left = y - X @ np.linalg.solve(X.T @ inverse @ X, X.T @ inverse @ y)
        variance = left @ inverse @ left / n
        pull = inverse - np.outer(inverse @ left, inverse @ left) / variance
        slopes = [
            (2 * Z.T @ (pull * same) @ Z @ L)[np.tril_indices(len(L))]
            for (Z, same), L in zip(parts, factors, strict=True)
        ]
        value = n * np.log(2 * np.pi * np.e * variance) + np.linalg.slogdet(V)[1]
        return value, np.concatenate(slopes)

    starts = rng.normal(size=(8, sum(counts))) * np.exp(rng.uniform(-3, 2, (8, sum(counts))))
    return -min(optimize.minimize(deviance, x, jac=True, tol=1e-7).fun for x in starts) / 2


@pytest.mark.parametrize("seed", [*seeds(2, 304)])
def test_the_mle_is_that_of_the_dense_marginal(seed):
    formula, data, parts = random_design(seed)
    mle = bc.LinearRegression(formula).find_MLE(data)
    assert mle.status in ("ok", "boundary")
    truth = dense_maximum(data, parts, np.random.default_rng(seed))
    assert mle.log_density == pytest.approx(truth, abs=1e-5)


DATA, SLOPES = grouped(20, 8), "y ~ x + (1 + x | g)"


@pytest.fixture(scope="module")
def fit():
    return bc.LinearRegression(SLOPES).fit(DATA, seed=1)


def log_marginal(data, beta, sigma, cov):
    Z, same = np.c_[np.ones(len(data)), data.x], np.equal.outer(*[data.g.to_numpy()] * 2)
    V = sigma**2 * np.eye(len(data)) + same * (Z @ cov @ Z.T)
    return stats.multivariate_normal(Z @ beta, V).logpdf(data.y)


def test_labels_come_parameters_first_and_the_printed_fit_is_short(fit):
    first = ["Intercept", "x", "sigma", "sd(Intercept|g)", "sd(x|g)", "cor(Intercept,x|g)"]
    effects = [f"{name}|g[{k}]" for name in ("Intercept", "x") for k in range(20)]
    assert list(fit.compare().index) == first + effects
    assert "in 20 groups of g" in str(fit) and "and 34 more parameters" in str(fit)
    assert fit.idata["posterior"]["x|g"].shape == (4, 1000, 20)


def test_effects_are_the_best_linear_predictions_with_their_errors(fit):
    v, rows = fit.mle.values, DATA[DATA.g == 3]
    sds, cor = v[["sd(Intercept|g)", "sd(x|g)"]].to_numpy(), v["cor(Intercept,x|g)"]
    Z, cov = np.c_[np.ones(8), rows.x], np.outer(sds, sds) * [[1, cor], [cor, 1]]
    given = linalg.inv(linalg.inv(cov) + Z.T @ Z / v["sigma"] ** 2)
    labels, left = ["Intercept|g[3]", "x|g[3]"], rows.y - Z @ v[:2]
    assert list(v[labels]) == digits(list(given @ Z.T @ left / v["sigma"] ** 2), 7)
    assert (fit.mle.se[labels] / np.sqrt(given.diagonal()) > 1).all()
    raw = fit.details["raw"]["Intercept|g[3]"]
    at = fit.map.values
    assert raw == digits((rows.y - Z @ at[:2] - rows.x * at["x|g[3]"]).mean(), 6)


def test_the_profile_interval_of_an_intraclass_correlation_and_of_an_sd():
    fit = bc.LinearRegression("y ~ x + (1 | g)").fit(data := grouped(8, 4, sd=(3, 0)), seed=1)
    fit = fit.derive(icc="sd(Intercept|g)**2 / (sd(Intercept|g)**2 + sigma**2)")
    for label, limits in fit.mle.interval().loc[["sd(Intercept|g)", "icc"]].iterrows():
        for x in limits:

            def cost(p, x=x, icc=label == "icc"):
                variance = p[2] ** 2 * x / (1 - x) if icc else x**2
                return -log_marginal(data, p[:2], p[2], np.diag([variance, 0]))

            fall = fit.mle.log_density + optimize.minimize(cost, np.ones(3)).fun
            assert fall == pytest.approx(stats.chi2(1).ppf(0.95) / 2, abs=1e-4)


@pytest.mark.parametrize(("groups", "each", "sd"), [(3, 40, 5), (12, 2, 0), (6, 100, 30)])
def test_the_posterior_of_an_sd_is_its_quadrature(groups, each, sd):
    data = grouped(groups, each, sd=(sd, 0)).assign(y=lambda x: x.y - x.x)
    priors = {"Intercept": "Normal(0, 10)", "sd": "HalfNormal(20)"}
    fit = bc.LinearRegression("y ~ (1 | g)", sigma=1, priors=priors).fit(data, seed=1)
    grid, means = np.linspace(0, 120, 6001)[1:] - 0.01, data.groupby("g").y.mean()
    covs = (100 + (x**2 + 1 / each) * np.eye(groups) for x in grid)
    logs = [-np.linalg.slogdet(x)[1] - means @ np.linalg.solve(x, means) for x in covs]
    weights = special.softmax((logs - (grid / 20) ** 2) / 2)
    mean = weights @ grid
    assert_moments(fit, "sd(Intercept|g)", mean, np.sqrt(weights @ (grid - mean) ** 2))


def test_strong_correlated_slopes_need_no_tuning():
    fit = bc.LinearRegression(SLOPES).fit(grouped(6, 300, sd=(20, 10)), seed=1)
    assert "draws_ok" in codes(fit) and fit.compare()["ess_bulk"].min() > 1000


def test_a_singular_fit_is_an_exact_boundary_and_is_explained(tolerant):
    fit = bc.LinearRegression(SLOPES).fit(grouped(), seed=1)
    assert (fit.mle.status, fit.mle.values["cor(Intercept,x|g)"]) == ("boundary", 1)
    assert "perfect_correlation" in codes(fit)
    same = pd.concat([grouped(1, 10).assign(g=k) for k in range(5)])
    fit = bc.LinearRegression(SLOPES).fit(same, seed=1)
    assert fit.mle.status == "boundary" and np.isnan(fit.mle.values["cor(Intercept,x|g)"])
    assert not fit.mle.values.filter(regex=r"sd\(|\[").any() and "zero_variance" in codes(fit)
    assert fit.mle.values["x"] == digits(np.polyfit(same.x, same.y, 1)[0])


def test_groups_that_never_vary_defeat_laplace_and_that_is_said():
    with pytest.warns(bc.BayescoinWarning, match="approximation is poor"):
        bc.LogisticRegression("I(g % 2) ~ x + (1 | g)").fit(grouped(), seed=1)


def test_a_slope_far_from_zero_is_fitted_and_a_centred_one_is_advised(fit, tolerant):
    years = bc.LinearRegression(SLOPES).fit(DATA.assign(x=DATA.x + 2000), draws=50, seed=1)
    assert years.mle.log_density == pytest.approx(fit.mle.log_density, abs=1e-5)
    assert "uncentred" in codes(years) - codes(fit)


def test_an_unseen_group_gets_effects_from_the_population(fit):
    table = fit.predict({"x": [2.0] * 3, "g": [3, 99, "new"]})
    v, draws = (
        fit.mle.values,
        pd.DataFrame(fit._result.posterior.flat, columns=fit.mle.values.index),
    )
    fixed = v["Intercept"] + 2 * v["x"]
    assert list(table["mle"]) == digits(
        [fixed + v["Intercept|g[3]"] + 2 * v["x|g[3]"], fixed, fixed]
    )
    a, b, r = (draws[x] for x in ("sd(Intercept|g)", "sd(x|g)", "cor(Intercept,x|g)"))
    within = (a**2 + 4 * r * a * b + 4 * b**2 + draws["sigma"] ** 2).mean()
    sd = np.sqrt(within + (draws["Intercept"] + 2 * draws["x"]).var())
    assert list(table["pred_sd"][1:]) == pytest.approx([sd, sd], rel=4 / np.sqrt(2 * 4000))
    assert table["pred_sd"][0] < table["pred_sd"][1]


def test_new_rows_without_their_group_are_told_how_to_ask_for_the_population(fit):
    with pytest.raises(bc.InputError, match="need the column 'g'.*new label"):
        fit.predict({"x": [1.0]})


def test_so_does_one_of_a_pooled_model():
    fit = bc.PooledMeans("y", group="g").fit(DATA, seed=1)
    row, draws = fit.predict({"g": ["new"]}).iloc[0], fit.idata["posterior"]
    sd = float((draws["tau"] ** 2 + draws["sigma"] ** 2).mean() + draws["mu"].var()) ** 0.5
    assert row["mle"] == digits(fit.mle.values["mu"])
    assert row["pred_sd"] == pytest.approx(sd, rel=4 / np.sqrt(2 * 4000))


def test_update_saving_and_a_contrast(fit, tmp_path, tolerant):
    fit.save(tmp_path / "fit.nc")
    loaded, more = bc.load(tmp_path / "fit.nc"), grouped(4, 8, seed=1).assign(g=lambda x: x.g + 18)
    assert str(loaded) == str(fit)
    assert loaded.predict(more).to_numpy() == pytest.approx(fit.predict(more).to_numpy(), abs=1e-8)
    both, whole = loaded.update(more, seed=1), fit.model.find_MLE(pd.concat([DATA, more]))
    assert dict(both.mle.values) == pytest.approx(dict(whole.values), abs=1e-6)
    slope = fit.mle.values["x"] + fit.mle.values.filter(regex=r"^x\|").mean()
    assert fit.contrast("x").loc["+1", "mle"] == digits(slope)


def test_to_pymc_is_the_textbook_s_model(fit):
    model = bc.LinearRegression(SLOPES).to_pymc(DATA)
    point = model.initial_point() | {"x|g_noncentred__": np.linspace(-1, 1, 20)}
    sd, effects = model.compile_fn(
        model.replace_rvs_by_values([model["sd"], model["x|g"]]),
        inputs=model.value_vars,
        on_unused_input="ignore",
        mode="FAST_COMPILE",
    )(point)
    assert effects == digits(sd[1] * np.linspace(-1, 1, 20))


@pytest.mark.parametrize("size", [2, 3, 4])
def test_the_lkj_prior_is_normalised_and_its_draws_have_its_spread(size):
    count = size * (size - 1) // 2
    with pm.Model() as model:
        rv = lkj("r", np.full(count, 2.0), count, None)
    draws = pm.draw(rv, 4000, random_seed=1, mode="FAST_COMPILE")
    assert draws.var(axis=0) == pytest.approx(1 / (size + 3), rel=0.1)
    logp, z = model.compile_logp(mode="FAST_COMPILE"), stats.logistic(scale=0.3 + 0.3 * (size == 2))
    points = z.rvs((1000, count), random_state=1)
    ratios = np.exp([logp({model.value_vars[0].name: x}) - z.logpdf(x).sum() for x in points])
    assert abs(ratios.mean() - 1) < 4 * stats.sem(ratios)


def test_simulate_draws_the_effects_anew():
    truth = {"Intercept": 1, "x": 1, "sigma": 1, "sd(Intercept|g)": 2}
    table = bc.LinearRegression("y ~ x + (1 | g)").simulate(truth, DATA, repeats=12, seed=1)
    assert list(table.index.unique("parameter")) == list(truth)
    assert 0.2 < table.loc[("Intercept", "mle"), "rmse"] < 0.9  # about 2 / √20


@pytest.mark.slow
def test_the_same_model_by_hand_has_the_same_mle():
    data = grouped(400, 8).assign(h=lambda x: np.arange(len(x)) % 37)

    def declare():
        g = pm.Normal("g", pm.Flat("a"), pm.HalfNormal("sd_g"), shape=400)[data.g.to_numpy()]
        h = pm.HalfNormal("sd_h") * pm.Normal("z", shape=37)[data.h.to_numpy()]
        pm.Poisson("y", pm.math.exp(g + h), observed=data.y.round().abs())

    ours = bc.PoissonRegression("I(abs(floor(y + 0.5))) ~ (1 | g) + (1 | h)").find_MLE(data)
    assert own(declare).find_MLE().log_density == pytest.approx(ours.log_density, abs=1e-7)


@pytest.mark.slow
@pytest.mark.parametrize("family", WORLDS)
def test_every_family_s_mle_is_near_that_of_quadrature(family, tolerant):
    rng, (distribution, others) = np.random.default_rng(0), WORLDS[family]
    g, h, x = np.arange(3000) % 60, rng.integers(0, 2, 3000), rng.normal(size=3000)
    y = distribution(0.5 * x + rng.normal(0, 0.5, 60)[g], *others).rvs(random_state=rng)
    fit = bc.Regression("y ~ x + (1 | g)", family=family).fit(dict(y=y, x=x, g=g, h=h), seed=1)
    v = fit.mle.values[[x for x in fit.mle.values.index if not x.startswith("Intercept|")]]
    rest, nodes = v.drop(["Intercept", "x"], errors="ignore").to_numpy(), np.linspace(-5, 5, 201)
    each = (
        distribution(v.get("Intercept", 0) + v["x"] * x + rest[-1] * z, *rest[:-1]) for z in nodes
    )
    logs = [np.bincount(g, (getattr(d, "logpmf", None) or d.logpdf)(y)) for d in each]
    exact = special.logsumexp(logs, 0, 0.05 * stats.norm.pdf(nodes)[:, None]).sum()
    assert fit.mle.status == "ok" and fit.mle.log_density == pytest.approx(exact, abs=0.5)
    assert not codes(fit) & {"divergences", "low_ess"}


@pytest.mark.slow
def test_forty_independent_effects_have_the_dense_marginal_s_density():
    rng, g = np.random.default_rng(0), np.arange(2000) % 20
    X = pd.DataFrame(rng.normal(size=(2000, 40))).add_prefix("x")
    y = rng.normal((X * rng.normal(size=(20, 40))[g]).sum(axis=1))
    model = bc.LinearRegression(f"y ~ 1 + (0 + {' + '.join(X)} || g)")
    mle = model.find_MLE(X.assign(y=y, g=g))
    sds, (middle, sigma) = mle.values.filter(like="sd("), mle.values[["Intercept", "sigma"]]
    scaled = (X.to_numpy()[g == k] * sds.to_numpy() for k in range(20))
    each = (stats.multivariate_normal(cov=Z @ Z.T + sigma**2 * np.eye(100)) for Z in scaled)
    height = sum(x.logpdf(y[g == k] - middle) for k, x in enumerate(each))
    assert (mle.status, mle.log_density) == ("ok", digits(height, 9))


def test_groupings_that_cross_too_much_are_refused():
    rng = np.random.default_rng(0)
    data = {"y": rng.normal(size=60_000), "g": np.arange(60_000) % 9000}
    mle = bc.LinearRegression("y ~ (1 | g) + (1 | h)").find_MLE(
        data | {"h": rng.permutation(data["g"])}
    )
    assert mle.status == "failed" and "coupled" in mle.reason


@pytest.mark.parametrize(
    ("written", "plain"),
    [
        ("(1|g)+x", "x + (1 | g)"),
        (". + (1 | C(g)) - h", "x + (1 | g)"),
        ("x + (1 | `g`) + (0 + x | g)", "x + (x || g)"),
        ("x + (1 | g/h)", "x + (1 | g) + (1 | h:g)"),
    ],
)
def test_two_spellings_are_one_model(written, plain):
    one, other = (bc.LinearRegression(f"y ~ {x}").find_MLE(DATA) for x in (written, plain))
    assert one.log_density == pytest.approx(other.log_density, abs=1e-8)


@pytest.mark.parametrize(
    ("terms", "priors", "words"),
    [
        ("x + 1 | g", {}, "in brackets"),
        ("x * (1 | g)", {}, "only be added"),
        ("(1 | log(g))", {}, "columns after it"),
        ("(0 | g)", {}, "effects before"),
        ("(1 | g) + (x | g)", {}, "Two group terms"),
        ("(1 | one)", {}, "only one level"),
        ("(1 | row)", {}, "its own level"),
        ("(1 | x)", {}, "measurement"),
        ("(C(g) | h)", {}, "limit of 8"),
        ("(x | g)", {"sd": "LKJ(2)"}, "for the correlations"),
        ("(x + h | g)", {"cor(x,h|g)": "Uniform(0, 1)"}, "one prior together"),
    ],
)
def test_refusals_name_the_cause(terms, priors, words):
    with pytest.raises(bc.InputError, match=words):
        bc.LinearRegression(f"y ~ {terms}", priors=priors).find_MLE(
            DATA.assign(one=1, row=DATA.index)
        )
