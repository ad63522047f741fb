"""Each stated limit, and a tenth of it: `python benchmarks/limits.py [WORK ...]`.

Each work is a function of its size. It prepares the data, and returns the call to time.
"""

import json
import subprocess
import sys
import time
import warnings

import numpy as np
import pandas as pd
from jobs import peak_megabytes
from scale import table

import bayescoin as bc

MOST_SECONDS = 1800
RNG, LIMITS = np.random.default_rng(0), {}


def limit(size):
    return lambda work: LIMITS.setdefault(work.__name__, (work, size))


def fitting(model, data, **options):
    return lambda: model.fit(data, seed=0, **options)


def grouped(rows, **levels):
    data = table(rows, 1)
    for name, count in levels.items():
        data[name] = RNG.permutation(rows) % count
        data["y"] += RNG.normal(size=count)[data[name]]
    return data


@limit(500)
def linear_columns(size):
    return fitting(bc.LinearRegression("y ~ ."), table(5000, size - 1))


@limit(500)
def logistic_columns(size):
    data = table(5000, size - 1)
    data["y"] = RNG.logistic(data.y / size**0.5) > 0
    return fitting(bc.LogisticRegression("y ~ ."), data)


@limit(500)
def faces(size):
    return fitting(bc.Dice(), RNG.integers(size, size=100 * size))


@limit(500)
def coin_groups(size):
    data = grouped(100 * size, g=size)
    return fitting(bc.Coin("y", group="g"), data.assign(y=data.y > 1))


@limit(500)
def mean_groups(size):
    return fitting(bc.GaussianMean("y", group="g"), grouped(100 * size, g=size))


@limit(100)
def spline_degree(size):
    return fitting(bc.LinearRegression(f"y ~ bs(x0, df={size})"), table(5000, 1))


@limit(100)
def ratings(size):
    data = table(5000, 3)
    data["y"] = pd.qcut(data.y, size, labels=False)
    return fitting(bc.Regression("y ~ .", family="ordinal"), data)


@limit(20)
def components(size):
    return fitting(bc.GaussianMixture(k=size), RNG.normal(8 * RNG.integers(size, size=2000)))


@limit(50_000)
def pooled_groups(size):
    counts = {"flips": np.full(size, 50), "heads": RNG.binomial(50, RNG.beta(2, 6, size))}
    return fitting(bc.PooledCoins("heads", trials="flips"), counts)


@limit(10_000)
def contrast_rows(size):
    fit = bc.LinearRegression("y ~ x0 * x1").fit(table(1000, 2), seed=0)
    return lambda: fit.contrast("x0", levels=np.linspace(-2, 2, size))


@limit(1000)
def own_parameters(size):
    import pymc as pm

    X = RNG.normal(size=(5000, size - 1))
    with pm.Model() as model:
        mean = X @ pm.Normal("beta", shape=size - 1)
        pm.Normal("y", mean, pm.HalfNormal("sigma"), observed=RNG.normal(X[:, 0]))
    return fitting(bc.from_pymc(model), None)


@limit(1_000_000)
def latents(size):
    data = grouped(3 * size, g=size)
    return lambda: bc.Regression("y ~ x0 + (1 | g)").find_MLE(data)


@limit(30_000)  # with 4,000 draws, a quarter of the stored values
def drawn_latents(size):
    return fitting(bc.Regression("y ~ x0 + (1 | g)"), grouped(5 * size, g=size))


@limit(5000)
def coupled_latents(size):
    data = grouped(40 * size, g=2 * size, h=size - 1)
    return lambda: bc.Regression("y ~ x0 + (1 | g) + (1 | h)").find_MLE(data)


def effects(count, bar):
    data = table(10_000, count).assign(g=np.arange(10_000) % 100)
    slopes = RNG.normal(size=(100, count))[data.g]
    data["y"] += (slopes * data.filter(like="x")).sum(axis=1)
    terms = " + ".join(data.filter(like="x"))
    return lambda: bc.Regression(f"y ~ {terms} + (0 + {terms} {bar} g)").find_MLE(data)


@limit(8)
def correlated_effects(size):
    return effects(size, "|")


@limit(40)
def independent_effects(size):
    return effects(size, "||")


@limit(1_200_000)  # of 4 chains and 101 parameters with the statistics: nearly 500,000,000 values
def draws(size):
    return fitting(bc.LinearRegression("y ~ ."), table(1000, 94), draws=size)


@limit(125_000)
def pointwise_rows(size):
    fit = bc.LinearRegression("y ~ .").fit(table(size), seed=0)
    return lambda: fit.to_arviz("log_likelihood")


@limit(200_000)
def loo_rows(size):
    data = table(size)
    fits = {x: bc.LinearRegression(f"y ~ {x}").fit(data, seed=0) for x in ("x0", "x0 + x1")}
    return lambda: bc.compare_models(fits)


@limit(1_000_000)
def predicted_rows(size):
    fit, new = bc.LinearRegression("y ~ .").fit(table(2000, 5), seed=0), table(size, 5)
    return lambda: fit.predict(new)


@limit(200_000_000)
def uncompressed_values(size):
    data = table(size // 21, 18)
    data["y"] = RNG.logistic(data.y / 4) > 0
    return lambda: bc.LogisticRegression("y ~ .").find_MLE(data)


@limit(10_000_000)
def simulated_rows(size):
    return lambda: bc.GaussianMean().simulate({"mu": 0, "sigma": 1}, size, repeats=10, seed=0)


def measured(name, size):
    warnings.simplefilter("ignore")
    call = LIMITS[name][0](size)
    before, begun = peak_megabytes(), time.perf_counter()
    result = call()
    about = {"seconds": time.perf_counter() - begun, "before": before, "peak": peak_megabytes()}
    return about | {"status": getattr(getattr(result, "mle", result), "status", "")}


def cell(name, size):
    command = [sys.executable, __file__, "--run", name, str(size)]
    try:
        done = subprocess.run(command, capture_output=True, text=True, timeout=MOST_SECONDS)
    except subprocess.TimeoutExpired:
        return f"{size:,} | stopped at {MOST_SECONDS} s | |"
    if done.returncode:
        return f"{size:,} | failed: {done.stderr.strip().splitlines()[-1:]} | |"
    x = json.loads(done.stdout.splitlines()[-1])
    return f"{size:,} | {x['seconds']:.3g} {x['status']} | {x['before']:,.0f}, {x['peak']:,.0f} |"


if __name__ == "__main__":
    if sys.argv[1:2] == ["--run"]:
        print(json.dumps(measured(sys.argv[2], int(sys.argv[3]))))
    else:
        print(
            "| Work |" + " Size | Seconds | MB before, at the peak |" * 2 + "\n|---|" + "--:|" * 6
        )
        for name in sys.argv[1:] or LIMITS:
            size = LIMITS[name][1]
            print(f"| {name} |", cell(name, max(size // 10, 2)), cell(name, size), flush=True)
