"""Seconds for every verb and subcommand: `python benchmarks/verbs.py [verbs] [commands]`.

The verbs run in one process, each for the second time on the small data, so nothing is compiled.
"""

import subprocess
import sys
import tempfile
import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd

import bayescoin as bc

FORMULA = "y ~ x + z + kind"
OWN = """
import pymc as pm

def model(data):
    with pm.Model() as declared:
        mean = pm.Normal("a", 0, 5) * pm.math.exp(pm.Normal("x", 0, 1) * data["x"].to_numpy())
        pm.Normal("y", mean, pm.HalfNormal("sigma", 5), observed=data["y"].to_numpy())
    return declared
"""
COMMANDS = {
    "coin": "--column hit --group kind",
    "mean": "--column y",
    "regression": f"--formula {FORMULA.replace(' ', '')}",
    "logistic": "--formula hit~x+z+kind",
    "poisson": "--formula count~x+z+kind",
    "dice": "--column kind",
    "univariate": "--family Laplace --column y",
    "pooled-coins": "--column hit --trials one --group shop",
    "pooled-means": "--column y --group shop",
    "mixture": "--column split",
}


def table(n):
    rng = np.random.default_rng(n)
    x, z, noise = rng.normal(size=(3, n))
    kind, shop = rng.integers(4, size=n), rng.integers(round(n**0.5), size=n)
    eta = 0.4 * x - 0.2 * z + 0.1 * kind + 0.5 * rng.normal(size=n)[shop]
    responses = {"y": 1 + eta + noise, "hit": 1 * (rng.logistic(eta) > 0)}
    responses |= {"count": rng.poisson(np.exp(eta)), "split": noise + 5 * (z > 0.5), "one": 1}
    return pd.DataFrame(
        {"x": x, "z": z, "kind": np.array(list("abcd"))[kind], "shop": shop}
    ).assign(**responses)


def models():
    exec(OWN, scope := {})
    priors = {"Intercept": "Normal(0, 5)", "beta": "Normal(0, 5)"}
    scales = priors | {"sigma": "HalfNormal(5)"}
    return {
        "A/B test": bc.Coin("hit", group="kind"),
        "Linear": bc.LinearRegression(FORMULA, priors=scales),
        "Logistic": bc.LogisticRegression("hit ~ x + z + kind", priors=priors),
        "Mixed": bc.LinearRegression(
            f"{FORMULA} + (1 | shop)", priors=scales | {"sd": "HalfNormal(5)"}
        ),
        "Own curve": bc.from_pymc(scope["model"]),
    }


def seconds(work):
    """NaN if the model has no such verb."""
    begun = time.perf_counter()
    try:
        work()
    except bc.InputError:
        return np.nan
    return time.perf_counter() - begun


def verbs(model, data, folder):
    fits = []
    times = {"fit": seconds(lambda: fits.append(model.fit(data, seed=0)))}
    (fit,), label = fits, fits[0].map.values.index[1]
    other = model.fit(data, seed=1, draws=200)
    work = {
        "find_MLE": lambda: model.find_MLE(data),
        "find_MAP": lambda: model.find_MAP(data),
        "interval": fit.mle.interval,
        "refit": lambda: fit.refit(data),
        "update": lambda: fit.update(data[:10]),
        "compare, summary, table": lambda: (fit.compare(), fit.summary(), fit.table()),
        "decide, prob": lambda: (fit.decide(label, "zero_one"), fit.prob(label, above=0)),
        "derive": lambda: fit.derive(twice=f"2 * `{label}`"),
        "contrast": lambda: fit.contrast("kind"),
        "test of a value": lambda: fit.test(label, 0.5),
        "test of a term": lambda: fit.test("kind"),
        "predict": fit.predict,
        "residuals": fit.residuals,
        "evidence": fit.evidence,
        "compare_models": lambda: bc.compare_models({"one": fit, "other": other}),
        "sensitivity": fit.sensitivity,
        "learning_curve": lambda: model.learning_curve(data, seed=0),
        "simulate, 10 repeats": lambda: model.simulate(truth, data, repeats=10, seed=0),
        "fit_groups, 2": lambda: model.fit_groups(data.assign(half=data.index % 2), "half", seed=0),
        "plot": fit.plot,
        "report": lambda: fit.report(folder / "fit.html"),
        "save": lambda: fit.save(folder / "fit.nc"),
        "load": lambda: bc.load(folder / "fit.nc"),
    }
    truth = {name: x for name, x in fit.map.values.items() if "|shop[" not in name}
    return times | {name: seconds(verb) for name, verb in work.items()}


def commands(data, folder):
    data.to_csv(path := folder / "rows.csv", index=False)
    (folder / "own.py").write_text(OWN)
    calls = {name: [path, *options.split()] for name, options in COMMANDS.items()}
    calls["pymc"] = [folder / "own.py", path]
    calls = {name: [*x, "--seed", "0"] for name, x in calls.items()}
    calls["regression"] += ["--save", folder / "fit.nc"]
    calls["report"] = [folder / "fit.nc"]

    def run(name):
        command = [sys.executable, "-m", "bayescoin", name, *calls[name]]
        return lambda: subprocess.run(command, check=True, capture_output=True, cwd=folder)

    return {name: seconds(run(name)) for name in calls}


def show(title, columns):
    print(f"\n| {title} | {' | '.join(columns)} |\n|---|{'--:|' * len(columns)}")
    for name in next(iter(columns.values()))[0]:
        cells = (", ".join(f"{x[name]:.2f}" for x in each) for each in columns.values())
        print(f"| {name} | {' | '.join('' if 'nan' in x else x for x in cells)} |", flush=True)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    small, large, asked = table(300), table(50_000), sys.argv[1:] or ["verbs", "commands"]
    with tempfile.TemporaryDirectory() as scratch:
        if "verbs" in asked:
            each = {
                name: [verbs(model, x, Path(scratch)) for x in (small, small, large)][1:]
                for name, model in models().items()
            }
            show("300, 50,000 rows", each)
        if "commands" in asked:
            times = [commands(x, Path(scratch)) for x in (small, small, large)][1:]
            show("Subcommand", {"300, 50,000 rows": times})
