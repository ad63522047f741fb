"""One tool doing one job, in this process: `python jobs.py TOOL WORK.npz [REFITS]`.

The job is the MLE, the MAP, 4 × 1,000 NUTS draws and the summary table. Every tool gets the same
data and priors. The last line printed is JSON for `run.py`.
"""

import json
import resource
import sys
import time
from pathlib import Path

import numpy as np

# Wide enough to leave posteriordb's regressions as correlated as they are.
SLOPE, NOISE = 100.0, 10.0
QUIET = {"progressbar": False, "jitter": False, "return_inferencedata": True}

# Bambi's name for each family, and its parameters beside the coefficients.
FAMILIES = {
    "normal": ("gaussian", "sigma"),
    "student_t": ("t", "sigma", "nu"),
    "binomial": ("bernoulli",),
    "poisson": ("poisson",),
    "negative_binomial": ("negativebinomial", "alpha"),
    "zero_inflated_poisson": ("zero_inflated_poisson", "psi"),
    "zero_inflated_negative_binomial": ("zero_inflated_negativebinomial", "psi", "alpha"),
    "gamma": ("gamma", "alpha"),
    "lognormal": ("lognormal", "sigma"),
    "hurdle_lognormal": ("hurdle_lognormal", "sigma", "psi"),
    "weibull": ("weibull", "alpha"),
    "beta": ("beta", "nu"),
    "ordinal": ("cumulative",),
}


def regression(family, X, y, real, scale):
    import pymc as pm

    exp, sigmoid = pm.math.exp, pm.math.sigmoid
    if family == "ordinal":
        eta, order = X @ real("beta", shape=X.shape[1]), pm.distributions.transforms.ordered
        cuts = real("cutpoint", shape=4, transform=order, initval=np.arange(4.0))
        return pm.OrderedLogistic("y", eta, cuts, observed=y, compute_p=False)
    eta = real("Intercept") + X @ real("beta", shape=X.shape[1])
    _, *names = FAMILIES.get(family, [None])
    a, b, *_ = *(pm.Beta(x, 1, 1) if x == "psi" else scale(x) for x in names), None, None
    distribution, arguments = {
        "normal": lambda: (pm.Normal, {"mu": eta, "sigma": a}),
        "student_t": lambda: (pm.StudentT, {"mu": eta, "sigma": a, "nu": b}),
        "binomial": lambda: (pm.Bernoulli, {"logit_p": eta}),
        "probit": lambda: (pm.Bernoulli, {"p": pm.math.invprobit(eta)}),
        "poisson": lambda: (pm.Poisson, {"mu": exp(eta)}),
        "negative_binomial": lambda: (pm.NegativeBinomial, {"mu": exp(eta), "alpha": a}),
        "zero_inflated_poisson": lambda: (pm.ZeroInflatedPoisson, {"psi": a, "mu": exp(eta)}),
        "zero_inflated_negative_binomial": lambda: (
            pm.ZeroInflatedNegativeBinomial,
            {"psi": a, "mu": exp(eta), "alpha": b},
        ),
        "gamma": lambda: (pm.Gamma, {"alpha": a, "beta": a * exp(-eta)}),
        "lognormal": lambda: (pm.LogNormal, {"mu": eta, "sigma": a}),
        "hurdle_lognormal": lambda: (pm.HurdleLogNormal, {"psi": b, "mu": eta, "sigma": a}),
        "weibull": lambda: (pm.Weibull, {"alpha": a, "beta": exp(eta)}),
        "beta": lambda: (pm.Beta, {"mu": sigmoid(eta), "nu": a}),
    }[family]()
    return distribution("y", **arguments, observed=y)


def declare(data, flat=False):
    import pymc as pm

    kind = str(data["kind"]).removeprefix("own ")

    def real(name, **options):
        return pm.Flat(name, **options) if flat else pm.Normal(name, 0, SLOPE, **options)

    def scale(name):
        return pm.HalfFlat(name) if flat else pm.HalfNormal(name, NOISE)

    with pm.Model() as model:
        y = pm.Data("y_data", data["y"]) if data.get("swappable") else data["y"]
        if kind == "coin":
            theta = pm.Beta("theta", *((1, 1) if flat else (2, 2)))
            pm.Binomial("y", len(y), theta, observed=y.sum())
        elif kind == "mean":
            pm.Normal("y", real("mu"), scale("sigma"), observed=y)
        elif kind == "dice":
            p = pm.Dirichlet("p", np.full(6, 1.0 if flat else 2.0))
            pm.Multinomial("y", len(y), p, observed=np.bincount(y))
        elif kind == "gamma alone":
            pm.Gamma("y", scale("alpha"), scale("beta"), observed=y)
        elif kind == "mixture":
            order = {"transform": pm.distributions.transforms.ordered, "initval": [0.0, 4.0]}
            w = pm.Dirichlet("w", np.ones(2))
            pm.NormalMixture("y", w, real("mu", shape=2, **order), scale("sigma"), observed=y)
        elif kind == "pooled coins":
            theta = pm.Beta("theta", scale("alpha"), scale("beta"), shape=len(y))
            pm.Binomial("y", data["extra"], theta, observed=y)
        elif kind in ("pooled means", "schools"):
            theta = real("mu") + scale("tau") * pm.Normal("z", shape=len(y))
            pm.Normal("y", pm.Deterministic("theta", theta), data["extra"], observed=y)
        elif kind == "crossed":
            eta = real("Intercept") + data["X"] @ real("beta", shape=data["X"].shape[1])
            for name, at in zip("ab", data["extra"].T, strict=True):
                eta += scale(f"sd_{name}") * pm.Normal(f"z_{name}", shape=int(at.max()) + 1)[at]
            pm.Normal("y", eta, scale("sigma"), observed=y)
        else:
            X = pm.Data("X", data["X"]) if data.get("swappable") else data["X"]
            regression(kind, X, y, real, scale)
    return model


def frame(data):
    import pandas as pd

    table = pd.DataFrame(data.get("X", np.empty((len(data["y"]), 0))), copy=False).add_prefix("x")
    formula = "y ~ " + " + ".join(table.columns)
    return table.assign(**{name: data[name] for name in ("y", "extra") if name in data}), formula


def our_model(kind, formula):
    import bayescoin as bc

    real, scale = f"Normal(0, {SLOPE})", f"HalfNormal({NOISE})"
    shapes = {"alpha": scale, "beta": scale}
    if kind in FAMILIES:
        priors = {x: "Beta(1, 1)" if x == "psi" else scale for x in FAMILIES[kind][1:]}
        priors |= dict.fromkeys(["cutpoint" if kind == "ordinal" else "Intercept", "beta"], real)
        return bc.Regression(formula, family=kind, priors=priors)
    return {
        "coin": lambda: bc.Coin("y", priors={"theta": "Beta(2, 2)"}),
        "mean": lambda: bc.GaussianMean("y", priors={"mu": real, "sigma": scale}),
        "dice": lambda: bc.Dice("y", priors={"p": "Dirichlet(2)"}),
        "gamma alone": lambda: bc.Univariate("Gamma", "y", priors=shapes),
        "mixture": lambda: bc.GaussianMixture(
            "y", shared_sigma=True, priors={"mu": real, "sigma": scale}
        ),
        "pooled coins": lambda: bc.PooledCoins("y", trials="extra", priors=shapes),
        "pooled means": lambda: bc.PooledMeans("y", se="extra", priors={"mu": real, "tau": scale}),
    }[kind]()


# Each tool is a generator: it does the job, yields the table, and does it again on demand.


def bayescoin(data):
    if (kind := str(data["kind"])).startswith("own "):
        import bayescoin as bc

        table, model = data, bc.from_pymc(declare)
    else:
        table, formula = frame(data)
        model = our_model(kind, formula)
    fit = model.fit(table, seed=0)
    for seed in range(1, 10**6):
        yield fit.compare()
        fit = fit.refit(table, seed=seed)


def script(data):
    import arviz as az
    import pymc as pm

    while True:
        model = declare(data)
        pm.find_MAP(model=declare(data, flat=True), **QUIET)
        pm.find_MAP(model=model, **QUIET)
        idata = pm.sample(model=model, chains=4, nuts_sampler="nutpie", quiet=True, random_seed=0)
        yield az.summary(idata, [rv.name for rv in model.free_RVs], round_to="none")


def expert(data):
    """Everything compiled once, the data swapped in, and nutpie's low-rank adaptation."""
    import arviz as az
    import nutpie
    import pymc as pm
    from pymc.pytensorf import join_nonshared_inputs
    from pytensor import grad
    from scipy.optimize import minimize

    model = declare(data | {"swappable": True})
    sampler, start = nutpie.compile_pymc_model(model), model.initial_point()
    terms, x = join_nonshared_inputs(
        start, [model.datalogp, model.logp(jacobian=False)], model.value_vars
    )
    losses = [pm.compile([x], [-term, grad(-term, x)]) for term in terms]
    swapped = {"X": data["X"], "y_data": data["y"]}
    for seed in range(10**6):
        pm.set_data(swapped, model=model)
        for loss in losses:
            minimize(
                loss,
                np.concatenate([np.ravel(v) for v in start.values()]),
                jac=True,
                method="L-BFGS-B",
            )
        options = {
            "chains": 4,
            "adaptation": "low_rank",
            "progress_bar": False,
            "save_warmup": False,
        }
        idata = nutpie.sample(sampler.with_data(**swapped), seed=seed, **options)
        yield az.summary(idata, [rv.name for rv in model.free_RVs], round_to="none")


def bambi(data):
    """It only samples."""
    import arviz as az
    import bambi as bmb

    (table, formula), kind = frame(data), str(data["kind"])
    real = bmb.Prior("Normal", mu=0, sigma=SLOPE)
    priors = {"Intercept": real, "common": real, "sigma": bmb.Prior("HalfNormal", sigma=NOISE)}
    options = {"center_predictors": False, "auto_scale": False}
    if kind == "coin":
        priors = {"Intercept": bmb.Prior("Beta", alpha=2, beta=2)}
        options |= {"family": "bernoulli", "link": "identity"}
    elif kind in FAMILIES and kind != "normal":  # with its own priors for the other parameters
        options |= {"family": FAMILIES[kind][0]} | ({"link": "log"} if kind == "gamma" else {})
        priors = {} if kind == "ordinal" else {"Intercept": real, "common": real}
        table["y"] = table["y"].astype("category").cat.as_ordered() if not priors else table["y"]
    model = bmb.Model(formula if "X" in data else "y ~ 1", table, priors=priors, **options)
    idata = model.fit(chains=4, inference_method="nutpie", progressbar=False, random_seed=0)
    summary = az.summary(idata, round_to="none")
    first = "x0" if kind == "ordinal" else "Intercept"
    yield summary.loc[sorted(summary.index, key=lambda name: name != first)]


def numpyro(data):
    """It only samples."""
    import numpyro as pyro

    pyro.set_host_device_count(4)
    pyro.enable_x64()
    import jax
    import numpyro.distributions as dist
    import pandas as pd

    kind = str(data["kind"])

    def model(X, y):
        if kind == "coin":
            pyro.sample("y", dist.Binomial(len(y), pyro.sample("a", dist.Beta(2, 2))), obs=y.sum())
            return
        mean = pyro.sample("a", dist.Normal(0, SLOPE))
        if X is not None:
            mean = mean + X @ pyro.sample("b", dist.Normal(0, SLOPE).expand([X.shape[1]]))
        pyro.sample("y", dist.Normal(mean, pyro.sample("s", dist.HalfNormal(NOISE))), obs=y)

    mcmc = pyro.infer.MCMC(
        pyro.infer.NUTS(model), num_warmup=400, num_samples=1000, num_chains=4, progress_bar=False
    )
    mcmc.run(jax.random.key(0), data.get("X"), data["y"])
    parts = pyro.diagnostics.summary(mcmc.get_samples(group_by_chain=True)).values()
    columns = {"mean": "mean", "sd": "std", "ess_bulk": "n_eff"}
    yield pd.DataFrame(
        {
            ours: np.concatenate([np.ravel(x[theirs]) for x in parts])
            for ours, theirs in columns.items()
        }
    )


STAN = f"""
data {{ int N; int K; matrix[N, K] X; vector[N] y; int prior; }}
parameters {{ real a; vector[K] b; real<lower=0> s; }}
model {{
  if (prior) {{ a ~ normal(0, {SLOPE}); b ~ normal(0, {SLOPE}); s ~ normal(0, {NOISE}); }}
  y ~ normal_id_glm(X, a, b, s);
}}
"""


def cmdstan(data):
    from cmdstanpy import CmdStanModel

    source = Path(sys.argv[2]).with_name("linear.stan")
    if not source.exists():
        source.write_text(STAN)
    model = CmdStanModel(stan_file=source)
    given = {"N": len(data["y"]), "K": data["X"].shape[1], "X": data["X"], "y": data["y"]}
    for seed in range(10**6):
        for prior in (0, 1):
            model.optimize(given | {"prior": prior}, seed=seed, require_converged=False)
        draws = model.sample(
            given | {"prior": 1}, chains=4, iter_warmup=400, seed=seed, show_progress=False
        )
        yield (
            draws.summary()
            .iloc[1:]
            .rename(columns={"Mean": "mean", "StdDev": "sd", "ESS_bulk": "ess_bulk"})
        )


def peak_megabytes():
    """This process's own: the count from getrusage can start at its parent's."""
    status = Path("/proc/self/status")
    if status.exists():
        return int(status.read_text().split("VmHWM:")[1].split()[0]) / 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20


if __name__ == "__main__":
    runs, refits = globals()[sys.argv[1]](dict(np.load(sys.argv[2]))), []
    tables = [next(runs)]
    for _ in range(int(sys.argv[3]) if sys.argv[3:] else 0):
        begun = time.perf_counter()
        tables.append(next(runs))
        refits.append(time.perf_counter() - begun)
    result = {name: float(tables[-1][name].iloc[0]) for name in ("mean", "sd")}
    result |= {
        "ess": float(np.median([x["ess_bulk"].min() for x in tables])),
        "megabytes": peak_megabytes(),
    }
    print(json.dumps(result | {"refit": float(np.median(refits)) if refits else None}))
