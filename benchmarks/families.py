"""Each family's whole job beside Bambi's sampling alone, in new processes with warm caches.

python benchmarks/families.py [FAMILY ...] [--rows N ...] [--bambi INTERPRETER]
"""

import argparse
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd

FORMULA = "y ~ x0 + x1 + x2 + x3 + x4"
# Bambi's name for each.
THEIRS = {
    "normal": "gaussian",
    "student_t": "t",
    "binomial": "bernoulli",
    "poisson": "poisson",
    "negative_binomial": "negativebinomial",
    "zero_inflated_poisson": "zero_inflated_poisson",
    "zero_inflated_negative_binomial": "zero_inflated_negativebinomial",
    "gamma": "gamma",
    "lognormal": "lognormal",
    "hurdle_lognormal": "hurdle_lognormal",
    "weibull": "weibull",
    "beta": "beta",
    "ordinal": "cumulative",
}


def table(family, rows):
    rng = np.random.default_rng(0)
    data = pd.DataFrame(rng.normal(size=(rows, 5))).add_prefix("x")
    eta = 1 + data.to_numpy() @ [0.4, -0.3, 0.2, 0.1, 0]
    mean, kept, noise = np.exp(eta), rng.random(rows) < 0.7, rng.normal(size=rows)
    y = {
        "normal": eta + noise,
        "student_t": eta + rng.standard_t(4, rows),
        "binomial": 1 * (rng.logistic(eta) > 0),
        "poisson": (counts := rng.poisson(mean)),
        "negative_binomial": (wide := rng.negative_binomial(2, 2 / (2 + mean))),
        "zero_inflated_poisson": kept * counts,
        "zero_inflated_negative_binomial": kept * wide,
        "gamma": rng.gamma(3, mean / 3),
        "lognormal": np.exp(eta + noise / 2),
        "hurdle_lognormal": kept * np.exp(eta + noise / 2),
        "weibull": mean * rng.weibull(1.5, rows),
        "beta": rng.beta(20 * mean / (1 + mean), 20 / (1 + mean)),
        "ordinal": np.digitize(rng.logistic(eta), [-0.5, 0.5, 1.5, 2.5]),
    }
    return data.assign(y=y[family])


def bayescoin(family, data):
    import bayescoin as bc

    return bc.Regression(FORMULA, family=family).fit(data, seed=0).compare()["ess_bulk"].min()


def bambi(family, data):
    import bambi as bmb

    if family == "ordinal":
        data["y"] = pd.Categorical(data["y"], ordered=True)
    link = {"link": "log"} if family == "gamma" else {}
    model = bmb.Model(FORMULA, data, family=THEIRS[family], **link)
    model.fit(chains=4, inference_method="nutpie", progressbar=False, random_seed=0)


def seconds(python, tool, family, path):
    begun = time.perf_counter()
    subprocess.run([python, __file__, "--job", tool, family, path], check=True, capture_output=True)
    return time.perf_counter() - begun


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("families", nargs="*", default=list(THEIRS))
    parser.add_argument("--rows", type=int, nargs="+", default=[200, 20_000])
    parser.add_argument("--bambi", default=sys.executable, help="'' leaves it out")
    options = parser.parse_args()
    tools = {"bayescoin": sys.executable} | ({"bambi": options.bambi} if options.bambi else {})
    print("| Family | Rows | Seconds: ours, Bambi | Ratio |\n|---|--:|--:|--:|")
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "rows.csv"
        for family in options.families:
            for k, rows in enumerate([200, *options.rows]):  # the first run fills the caches
                table(family, rows).to_csv(path, index=False)
                times = [seconds(python, tool, family, path) for tool, python in tools.items()]
                if k:
                    both = ", ".join(f"{x:.3g}" for x in times)
                    print(
                        f"| {family} | {rows:,} | {both} | {times[-1] / times[0]:.1f} |", flush=True
                    )


if __name__ == "__main__":
    if sys.argv[1:2] == ["--job"]:
        globals()[sys.argv[2]](sys.argv[3], pd.read_csv(sys.argv[4]))
    else:
        main()
