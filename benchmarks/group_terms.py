"""Group terms beside lme4, glmmTMB, GPBoost and Bambi, in a running process.

python benchmarks/group_terms.py REFERENCE [mle growth draws] [--peers INTERPRETER] [--r RSCRIPT]

REFERENCE is the folder of expected.json and its data. A peer that is not installed is left out.
"""

import argparse
import json
import re
import shutil
import subprocess
import sys
import timeit
import warnings
from pathlib import Path

import numpy as np
import pandas as pd

SETS = ["sleepstudy", "penicillin", "pastes", "scotssec", "cbpp", "verbagg", "insteval"]
INTERCEPT = re.compile(r" \+ \(1 \| (\w+)\)")
IN_R = """suppressMessages(library({package})); d <- read.csv("{path}", stringsAsFactors=TRUE)
f <- function() {call}; invisible(f()); k <- if (nrow(d) < 5000) 10 else 1
cat(min(replicate(3, system.time(for (i in 1:k) f())[3])) / k)"""


def least(work, repeats=3):
    """Seconds, after one run that fills the caches."""
    work()
    return min(timeit.repeat(work, number=1, repeat=repeats))


def design(case, data):
    """The response, the fixed columns and each grouping's codes; or None unless all are (1 | g)."""
    response, _, terms = INTERCEPT.sub("", case["formula"]).partition(" ~ ")
    if "|" in terms or "trials" in case["options"]:
        return None
    fixed = data[[x for x in terms.split(" + ") if x != "1"]].assign(one=1.0)
    y = data[response]
    y = y if pd.api.types.is_numeric_dtype(y) else y == y.max()
    groups = [pd.factorize(data[x])[0] for x in INTERCEPT.findall(case["formula"])]
    return y.to_numpy(float), pd.get_dummies(fixed, drop_first=True).to_numpy(float), groups


def formula(case, data):
    import bayescoin as bc

    return bc.Regression(case["formula"], **case["options"]), data


def by_hand(case, data):
    import pymc as pm

    import bayescoin as bc

    y, X, groups = design(case, data)
    with pm.Model() as model:
        eta = X @ pm.Normal("beta", 0, 10, shape=X.shape[1])
        for k, g in enumerate(groups):
            eta += pm.Normal(f"u{k}", 0, pm.HalfNormal(f"sd{k}", 3), shape=int(g.max()) + 1)[g]
        if case["options"]["family"] == "binomial":
            pm.Bernoulli("y", logit_p=eta, observed=y)
        else:
            pm.Normal("y", eta, pm.HalfNormal("sigma", 3), observed=y)
    return bc.from_pymc(model), None


def mle(model, data):
    return least(lambda: model.find_MLE(data), 5)


def draws(model, data):
    """The whole job's lowest effective draws a second."""
    model.fit(data, draws=10, tune=10, seed=0)
    begun = timeit.default_timer()
    return model.fit(data, seed=1).compare()["ess_bulk"].min() / (timeit.default_timer() - begun)


def gpboost(case, data):
    """The quicker of its two methods, without standard errors."""
    import gpboost as gpb

    y, X, groups = design(case, data)
    likelihood = "bernoulli_logit" if case["options"]["family"] == "binomial" else "gaussian"
    given = {"group_data": np.column_stack(groups), "likelihood": likelihood}
    return min(
        least(lambda x=x: gpb.GPModel(**given, matrix_inversion_method=x).fit(y=y, X=X), 2)
        for x in ("cholesky", "iterative")
    )


def bambi(case, data):
    """By the sampler's own clock, so without its compile or any diagnostics."""
    import arviz as az
    import bambi as bmb

    family = "bernoulli" if case["options"]["family"] == "binomial" else "gaussian"
    model = bmb.Model(case["formula"], data, family=family)
    tree = model.fit(chains=4, inference_method="nutpie", progressbar=False, random_seed=1)
    ess = min(float(x.min()) for x in az.ess(tree["posterior"].dataset).data_vars.values())
    return ess / tree["posterior"].attrs["sampling_time"]


def ran(*command):
    done = shutil.which(command[0]) and subprocess.run(command, capture_output=True, text=True)
    return float(done.stdout.split()[-1]) if done and not done.returncode else np.nan


def in_r(rscript, package, case, path):
    text = case["formula"].replace("C(", "factor(")
    if trials := case["options"].get("trials"):
        text = re.sub(r"^(\w+)", rf"cbind(\1, {trials} - \1)", text)
    call = f"lmer({text}, d, REML=FALSE)" if package == "lme4" else None
    if case["options"]["family"] == "binomial":
        call = f"{'glmer' if package == 'lme4' else package}({text}, d, family=binomial)"
    return ran(rscript, "-e", IN_R.format(**locals()).replace("\n", "; ")) if call else np.nan


def growth():
    import bayescoin as bc

    rng = np.random.default_rng(0)
    for groups in (10_000, 100_000):
        g, x = np.repeat(range(groups), 10), rng.normal(size=10 * groups)
        data = pd.DataFrame({"g": g, "x": x, "y": rng.normal(x + rng.normal(size=groups)[g])})
        row(f"{len(g):,} rows", mle(bc.LinearRegression("y ~ x + (1 | g)"), data))


def row(name, *numbers):
    print(
        "|", " | ".join([name, *(f"{x:.3g}".replace("nan", "") for x in numbers)]), "|", flush=True
    )


def loaded(folder, name):
    case = json.loads(Path(folder, "expected.json").read_text())[name]
    return case, pd.read_csv(Path(folder, case["file"]))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder")
    parser.add_argument("parts", nargs="*", default=["mle", "growth", "draws"])
    parser.add_argument("--peers", default=sys.executable)
    parser.add_argument("--r", default="Rscript")
    options = parser.parse_args()

    def peer(tool, name):
        return ran(options.peers, __file__, "--job", tool, options.folder, name)

    print("find_MLE, seconds: formula, by hand, lme4, glmmTMB, GPBoost")
    for name in SETS if "mle" in options.parts else ():
        case, data = given = loaded(options.folder, name)
        ours = mle(*formula(*given)), mle(*by_hand(*given)) if design(*given) else np.nan
        path = Path(options.folder, case["file"])
        theirs = [in_r(options.r, x, case, path) for x in ("lme4", "glmmTMB")]
        row(name, *ours, *theirs, peer("gpboost", name) if len(data) > 1000 else np.nan)
    if "growth" in options.parts:
        growth()
    print("Lowest effective draws a second: formula, by hand, Bambi")
    for name in ["scotssec", "verbagg"] if "draws" in options.parts else ():
        given = loaded(options.folder, name)
        row(name, draws(*formula(*given)), draws(*by_hand(*given)), peer("bambi", name))


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    if sys.argv[1:2] == ["--job"]:
        print(globals()[sys.argv[2]](*loaded(*sys.argv[3:])))
    else:
        main()
