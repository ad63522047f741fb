"""Models that use every distribution of PyMC's, and its common structures."""

import numpy as np
import pymc as pm
import pymc.dims as pmd
import pytensor
import pytensor.sparse
import pytensor.tensor as pt
from pymc.pytensorf import collect_default_updates
from scipy import sparse

COV, X = np.array([[1, 0.3], [0.3, 1]]), np.linspace(-1, 1, 6)
Y, COUNTS, GROUP = np.array([-0.9, -0.2, 0.4, 0.1, 1.3, 0.8]), [1, 3, 2, 1, 4, 2], np.arange(6) % 3
CHAIN = np.eye(3, k=1) + np.eye(3, k=-1)
ABSTRACT = {"Continuous", "Discrete", "Distribution", "SymbolicRandomVariable"}
ABSTRACT |= {"WishartBartlett"}  # a function that declares other variables


def normal(*args, **options):
    return pm.Normal.dist(*args, **options)


def shifted(mu, size):
    return mu + normal(size=size)


# Each distribution's arguments, as a function of a number between 0 and 1.
ARGUMENTS = {
    "AR": lambda a: dict(rho=[a], init_dist=normal(), steps=3),
    "AsymmetricLaplace": lambda a: dict(kappa=1.5, mu=0, b=1 + a),
    "Bernoulli": lambda a: dict(p=a),
    "Beta": lambda a: dict(alpha=2 + a, beta=3),
    "BetaBinomial": lambda a: dict(alpha=1 + a, beta=2, n=6),
    "Binomial": lambda a: dict(n=6, p=a),
    "CAR": lambda a: dict(mu=np.zeros(3), W=CHAIN, alpha=a, tau=2),
    "Categorical": lambda a: dict(p=pt.stack([a / 2, a / 2, 1 - a])),
    "Cauchy": lambda a: dict(alpha=a, beta=1),
    "Censored": lambda a: dict(dist=normal(a), lower=None, upper=1),
    "ChiSquared": lambda a: dict(nu=3 + a),
    "CustomDist": lambda a: dict(args=[a], dist=shifted),
    "DensityDist": lambda a: dict(args=[a], dist=shifted),
    "DiracDelta": lambda a: dict(c=0.5),
    "Dirichlet": lambda a: dict(a=a + np.array([2, 3, 4])),
    "DirichletMultinomial": lambda a: dict(n=5, a=a + np.array([1, 2, 3])),
    "DiscreteUniform": lambda a: dict(lower=0, upper=4),
    "DiscreteWeibull": lambda a: dict(q=0.3 + a / 2, beta=1.5),
    "EulerMaruyama": lambda a: dict(
        dt=0.5, sde_fn=lambda x, k: (-k * x, 1), sde_pars=[a], init_dist=normal(), steps=3
    ),
    "ExGaussian": lambda a: dict(mu=a, sigma=1, nu=1),
    "Exponential": lambda a: dict(lam=1 + a),
    "Flat": lambda a: {},
    "GARCH11": lambda a: dict(omega=0.5, alpha_1=a / 2, beta_1=0.3, initial_vol=1, steps=3),
    "Gamma": lambda a: dict(alpha=3, beta=1 + a),
    "GaussianRandomWalk": lambda a: dict(mu=a, init_dist=normal(), steps=3),
    "Geometric": lambda a: dict(p=a),
    "Gumbel": lambda a: dict(mu=a, beta=1),
    "HalfCauchy": lambda a: dict(beta=1 + a),
    "HalfFlat": lambda a: {},
    "HalfNormal": lambda a: dict(sigma=1 + a),
    "HalfStudentT": lambda a: dict(nu=4, sigma=1 + a),
    "HurdleGamma": lambda a: dict(psi=a, alpha=2, beta=1),
    "HurdleLogNormal": lambda a: dict(psi=a, mu=0, sigma=0.5),
    "HurdleNegativeBinomial": lambda a: dict(psi=a, mu=2, alpha=3),
    "HurdlePoisson": lambda a: dict(psi=a, mu=2),
    "HyperGeometric": lambda a: dict(N=10, k=4, n=5),
    "ICAR": lambda a: dict(W=CHAIN.astype(int), sigma=1 + a, zero_sum_stdev=0.1),
    "Interpolated": lambda a: dict(x_points=np.arange(5.0), pdf_points=np.array([0, 1, 2, 1, 0.0])),
    "InverseGamma": lambda a: dict(alpha=4, beta=2 + a),
    "KroneckerNormal": lambda a: dict(mu=a * np.ones(4), covs=[COV, COV], sigma=0.5),
    "Kumaraswamy": lambda a: dict(a=2 + a, b=3),
    "LKJCholeskyCov": lambda a: dict(
        n=2, eta=3, sd_dist=pm.Gamma.dist(4, 3 + a), compute_corr=False
    ),
    "LKJCorr": lambda a: dict(n=3, eta=3),
    "Laplace": lambda a: dict(mu=0, b=1 + a),
    "LogNormal": lambda a: dict(mu=a, sigma=0.5),
    "Logistic": lambda a: dict(mu=a, s=1),
    "LogitNormal": lambda a: dict(mu=a, sigma=1),
    "Lognormal": lambda a: dict(mu=a, sigma=0.5),
    "MatrixNormal": lambda a: dict(mu=a * np.ones((2, 2)), rowcov=COV, colcov=COV),
    "Mixture": lambda a: dict(w=pt.stack([a, 1 - a]), comp_dists=[normal(), pm.Laplace.dist(1, 1)]),
    "Moyal": lambda a: dict(mu=a, sigma=1),
    "Multinomial": lambda a: dict(n=5, p=pt.stack([a / 2, a / 2, 1 - a])),
    "MvGaussianRandomWalk": lambda a: dict(
        mu=a * np.ones(2), cov=COV, init_dist=pm.MvNormal.dist([0, 0], COV), steps=2
    ),
    "MvNormal": lambda a: dict(mu=a * np.ones(2), cov=COV),
    "MvStudentT": lambda a: dict(nu=5, mu=a * np.ones(2), scale=COV),
    "MvStudentTRandomWalk": lambda a: dict(
        nu=5, mu=a * np.ones(2), scale=COV, init_dist=pm.MvNormal.dist([0, 0], COV), steps=2
    ),
    "NegativeBinomial": lambda a: dict(mu=1 + a, alpha=3),
    "Normal": lambda a: dict(mu=a, sigma=2),
    "NormalMixture": lambda a: dict(w=pt.stack([a, 1 - a]), mu=[0, 1], sigma=1),
    "OrderedLogistic": lambda a: dict(eta=a, cutpoints=[-1, 1.0]),
    "OrderedMultinomial": lambda a: dict(eta=a, cutpoints=[-1, 1.0], n=5),
    "OrderedProbit": lambda a: dict(eta=a, cutpoints=[-1, 1.0]),
    "Pareto": lambda a: dict(alpha=3 + a, m=1),
    "Poisson": lambda a: dict(mu=1 + a),
    "PolyaGamma": lambda a: dict(h=1 + a, z=0),
    "RandomWalk": lambda a: dict(init_dist=normal(), innovation_dist=pm.Logistic.dist(a), steps=3),
    "Rice": lambda a: dict(nu=1 + a, sigma=1),
    "Simulator": lambda a: dict(args=[lambda rng, mu, size: rng.normal(mu, 1, size), a], epsilon=3),
    "SkewNormal": lambda a: dict(alpha=2, mu=a, sigma=1),
    "SkewStudentT": lambda a: dict(a=3, b=4, mu=a, sigma=1),
    "StickBreakingWeights": lambda a: dict(alpha=1.5 + a, K=2),
    "StudentT": lambda a: dict(nu=4, mu=a, sigma=1),
    "Triangular": lambda a: dict(lower=0, upper=2, c=0.5 + a),
    "Truncated": lambda a: dict(dist=pm.Poisson.dist(1 + a), lower=1),
    "TruncatedNormal": lambda a: dict(mu=a, sigma=1, lower=0),
    "Uniform": lambda a: dict(lower=-1, upper=2),
    "VonMises": lambda a: dict(mu=a, kappa=2),
    "Wald": lambda a: dict(mu=1 + a, lam=3),
    "Weibull": lambda a: dict(alpha=2, beta=1 + a),
    "Wishart": lambda a: dict(nu=5, V=COV * (0.5 + a)),
    "ZeroInflatedBinomial": lambda a: dict(psi=a, n=5, p=0.5),
    "ZeroInflatedNegativeBinomial": lambda a: dict(psi=a, mu=2, alpha=3),
    "ZeroInflatedPoisson": lambda a: dict(psi=a, mu=2),
    "ZeroSumNormal": lambda a: dict(sigma=1 + a, support_shape=[3]),
}
UNDRAWN = {"Flat": Y, "HalfFlat": np.abs(Y), "ICAR": [0.5, -0.2, -0.3], "PolyaGamma": np.abs(Y)}


def variable(family, name, a, **more):
    options = ARGUMENTS[family](a)
    return getattr(pm, family)(name, *options.pop("args", ()), **options, **more)


def as_likelihood(family):
    with pm.Model(model=None):
        one = variable(family, "y", pt.constant(0.5, dtype="float64"))
    y = UNDRAWN[family] if family in UNDRAWN else pm.draw(one, 1 if one.ndim else 6, random_seed=1)
    variable(family, "y", pm.Beta("a", 3, 3), observed=y)


def as_prior(family):
    x = variable(family, "x", pt.constant(0.5, dtype="float64"))
    pm.Normal("y", x.ravel(), 2, observed=np.ones(x.shape.eval().prod()))


def line():
    return pm.Normal("a", 0, 1) + pm.Normal("b", 0, 1) * X


def non_centred():
    pm.Normal(
        "y", (pm.HalfNormal("tau") * pm.Normal("z", shape=3))[GROUP], 1, observed=3 * GROUP / 2
    )


def correlated_effects():
    chol, _, _ = pm.LKJCholeskyCov("L", n=2, eta=3, sd_dist=pm.Gamma.dist(4, 4))
    effects = pm.Normal("z", shape=(3, 2)) @ chol.T
    pm.Normal("y", effects[GROUP, 0] + effects[GROUP, 1] * X, 1.5, observed=2 * Y)


def covariance():
    chol, _, _ = pm.LKJCholeskyCov("L", n=2, eta=2, sd_dist=pm.Gamma.dist(4, 4))
    pm.MvNormal("y", np.zeros(2), chol=chol, observed=np.column_stack([X, Y]))


def kernel():
    return pm.HalfNormal("eta") ** 2 * pm.gp.cov.Matern52(1, pm.Gamma("ls", 4, 4))


def latent_gp():
    pm.Poisson(
        "y", pm.math.exp(pm.gp.Latent(cov_func=kernel()).prior("f", X[:, None])), observed=COUNTS
    )


def hsgp():
    pm.Normal(
        "y", pm.gp.HSGP(m=[4], L=[2.5], cov_func=kernel()).prior("f", X[:, None]), 1, observed=2 * Y
    )


def marginal_gp():
    pm.gp.Marginal(cov_func=kernel()).marginal_likelihood("y", X[:, None], Y, sigma=0.7)


def scanned_series():
    def series(rho, size):
        def step(last, rho):
            return (x := normal(rho * last)), collect_default_updates([x])

        return pytensor.scan(step, outputs_info=[pt.zeros(())], non_sequences=[rho], n_steps=6)[0]

    pm.CustomDist("y", pm.Uniform("rho", -1, 1), dist=series, observed=Y)


def scanned_mean():
    rate, start = pm.Beta("rate", 2, 2), [pt.ones((), "float64")]
    path = pytensor.scan(
        lambda x, k: k * x,
        outputs_info=start,
        non_sequences=[rate],
        n_steps=6,
        return_updates=False,
    )
    pm.Normal("y", path, 1, observed=Y)


def labelled():
    pm.modelcontext(None).add_coords({"row": list("uvwxyz"), "term": ["one", "x"]})
    design = pmd.Data("X", np.column_stack([X**0, X]), dims=("row", "term"))
    mean = (design * pmd.Normal("beta", 0, 1, dims="term")).sum("term")
    pmd.Normal("y", mean, pmd.HalfNormal("sigma", 1), observed=pmd.as_xtensor(Y, dims=("row",)))


def labelled_vectors():
    pm.modelcontext(None).add_coords({"k": list("ab"), "j": list("uvw")})
    shares = pmd.Dirichlet("p", pmd.as_xtensor([2.0, 3], dims=("k",)), core_dims="k")
    cells = pmd.Normal("m", pmd.as_xtensor(np.eye(2, 3), dims=("k", "j")), 1, dims=("j", "k"))
    mean = shares + cells + pmd.ZeroSumNormal("z", core_dims="j") + pmd.Uniform("u", -1, 1)
    pmd.Normal("y", mean, 2, observed=pmd.as_xtensor(Y.reshape(3, 2), dims=("j", "k")))


def repeated_labels():
    pm.modelcontext(None).add_coord("g", ["a", "b", "a"])
    pm.Normal("y", pm.Normal("m", dims="g")[GROUP], 1, observed=Y)


def sparse_car():
    phi = pm.CAR("phi", np.zeros(3), sparse.csr_matrix(CHAIN), 0.5, 2, shape=3)
    pm.Normal("y", phi[GROUP], 1, observed=Y)


def sparse_design():
    design = pytensor.sparse.shared(sparse.csr_matrix(np.eye(3)[GROUP]))
    mean = pytensor.sparse.structured_dot(design, pm.Normal("beta", shape=3)[:, None])
    pm.Normal("y", mean[:, 0], 1, observed=Y)


def no_gradient():
    cube = pytensor.wrap_py(itypes=[pt.dscalar], otypes=[pt.dscalar])(lambda x: np.asarray(x**3))
    pm.Normal("y", cube(pm.Normal("m")), 1, observed=Y)


def switch_point():
    early = np.arange(6) < pm.DiscreteUniform("at", 0, 6)
    rates = pm.Gamma("rate", 2, 1, shape=2)
    pm.Poisson("y", pm.math.switch(early, rates[0], rates[1]), observed=[4, 5, 3, 1, 0, 1])


def ordered_mixture():
    mu = pm.Normal("mu", [-1, 1], 1, transform=pm.distributions.transforms.ordered)
    pm.NormalMixture("y", [0.5, 0.5], mu, 1, observed=2 * Y)


def two_responses():
    pm.Poisson("count", pm.math.exp(mean := line()), observed=COUNTS)
    pm.Normal("y", mean, 1, observed=Y)


def missing_predictor():
    x = pm.Normal("x", pm.Normal("m"), 1, observed=np.where(X > 0.9, np.nan, X))
    pm.Normal("y", pm.Normal("b") * x, 1, observed=Y)


GAPS = np.where(GROUP == 1, np.nan, COUNTS)
STRUCTURES = {
    "censored": lambda: pm.Censored("y", normal(line()), -0.5, 1, observed=Y.clip(-0.5, 1)),
    "truncated": lambda: pm.Truncated(
        "y", pm.Gamma.dist(2, pm.math.exp(line())), upper=5, observed=np.exp(Y)
    ),
    "missing": lambda: pm.Poisson("y", pm.math.exp(line()), observed=GAPS),
    "missing_compound": lambda: pm.ZeroInflatedPoisson(
        "y", 0.8, pm.math.exp(line()), observed=GAPS
    ),
    "missing_entries": lambda: pm.MvNormal(
        "y", pm.Normal("m", shape=2), COV, observed=np.reshape(GAPS, (3, 2)) / 3
    ),
    "density_alone": lambda: pm.CustomDist(
        "y", line(), logp=lambda y, mu: -((y - mu) ** 2) / 2, observed=Y
    ),
    "centred": lambda: pm.Normal(
        "y", pm.Normal("m", pm.Normal("mu"), pm.Gamma("tau", 4, 4), shape=3)[GROUP], 1, observed=Y
    ),
    "random_walk": lambda: pm.Normal(
        "y", pm.HalfNormal("s") * pm.Normal("z", shape=6).cumsum(), 1.5, observed=2 * Y
    ),
    "angles": lambda: pm.VonMises(
        "y", pm.VonMises("mu", 0, 0.1), 2, observed=[3.0, -3.1, 2.8, -2.7]
    ),
}
STRUCTURES |= {
    declare.__name__: declare
    for declare in (
        *(non_centred, correlated_effects, covariance, latent_gp, hsgp, marginal_gp),
        *(scanned_series, scanned_mean, labelled, labelled_vectors, repeated_labels, sparse_car),
        *(
            sparse_design,
            no_gradient,
            switch_point,
            ordered_mixture,
            two_responses,
            missing_predictor,
        ),
    )
}
