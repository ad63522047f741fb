"""The whole job for bayescoin and its peers, interleaved, as Markdown tables.

    python benchmarks/run.py [SECTION ...] [--repeats N] [--python TOOL=INTERPRETER]

A peer that is not installed is left out. `--python` runs one from another environment.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from jobs import FAMILIES

HERE = Path(__file__).resolve().parent
POSTERIORDB = HERE.parents[1] / "shared" / "reference" / "posteriordb"
NEEDS = {
    "bambi": "import bambi",
    "numpyro": "import numpyro",
    "cmdstan": "import cmdstanpy as c; c.cmdstan_path()",
}
LARGE, WARMING = 10_000, 1000  # rows: more than the first are run once, after a run on the second
SAMPLERS = ("script", "bambi", "numpyro")
MODELS = {"dice": 10**6, "gamma alone": 50_000, "mixture": 10_000}
MODELS |= {"pooled coins": 5000, "pooled means": 5000}
ROWS = [("poisson", 120_000), ("binomial", 120_000), ("own normal", 150_000), ("own crossed", 8000)]
ROWS += [(f"own {family}", 100_000) for family in ("poisson", "negative_binomial", "probit")]
# Each work: a kind, its rows, its predictors, the peers, and how it is timed.
SECTIONS = {
    "small": [
        ("coin", 100, 0, SAMPLERS, "warm"),
        ("mean", 500, 0, SAMPLERS, "warm"),
        ("normal", 500, 3, (*SAMPLERS, "cmdstan"), "warm"),
        ("own schools", 8, 0, ("script",), "warm"),
    ],
    "cold": [
        (kind, n, p, ("script",), "cold")
        for kind, n, p in (("coin", 100, 0), ("mean", 500, 0), ("normal", 500, 3))
    ],
    "refit": [
        ("normal", 500, 3, ("expert", "cmdstan"), "refit"),
        ("normal", 200, 3, ("expert",), "refit"),
        ("kilpisjarvi_mod-kilpisjarvi", 0, 0, ("expert",), "refit"),
        ("earnings-logearn_interaction", 0, 0, ("expert",), "refit"),
    ],
    "models": [
        (kind, n, 0, ("script",), "warm") for kind, most in MODELS.items() for n in (100, most)
    ],
    "rows": [(kind, n, 7, ("script",), "warm") for kind, n in ROWS],
    "families": [(family, 200, 5, ("bambi",), "warm") for family in FAMILIES],
    "large-families": [(family, 100_000, 5, ("script",), "warm") for family in FAMILIES],
    "large": [("normal", n, 20, (*SAMPLERS, "expert"), "warm") for n in (100_000, 1_000_000)],
}


def make(kind, n, p):
    rng = np.random.default_rng(0)
    if "-" in kind:
        table = np.loadtxt(POSTERIORDB / f"{kind}.csv", delimiter=",", skiprows=1)
        return {"kind": "normal", "y": table[:, 0], "X": table[:, 1:]}
    X, noise, trials = rng.normal(size=(n, p)), rng.normal(size=n), rng.integers(10, 100, n)
    eta = 0.3 + X @ rng.normal(size=p) / max(p, 1) ** 0.5
    data = {
        "coin": lambda: {"y": rng.binomial(1, 0.7, n)},
        "mean": lambda: {"y": 5 + noise},
        "dice": lambda: {"y": rng.integers(0, 6, n)},
        "gamma alone": lambda: {"y": rng.gamma(3, 2, n)},
        "mixture": lambda: {"y": noise + 4 * (rng.random(n) < 0.3)},
        "pooled coins": lambda: {"y": rng.binomial(trials, rng.beta(2, 6, n)), "extra": trials},
        "pooled means": lambda: {"y": 3 + noise * np.hypot(1, trials / 50), "extra": trials / 50},
        "schools": lambda: {
            "y": np.array([28.0, 8, -3, 7, -1, 1, 18, 12]),
            "extra": np.array([15.0, 10, 16, 11, 9, 11, 10, 18]),
        },
        "crossed": lambda: crossed(rng, X, eta + noise),
    }
    bare = kind.removeprefix("own ")
    return {"kind": kind} | (data[bare]() if bare in data else {"X": X, "y": drawn(bare, eta, rng)})


def crossed(rng, X, y):
    levels = 200, 40
    at = rng.integers(levels, size=(len(y), 2))
    effects = (sd * rng.normal(size=k)[i] for sd, k, i in zip((1, 0.5), levels, at.T, strict=True))
    return {"X": X, "y": y + sum(effects), "extra": at}


def drawn(family, eta, rng):
    mean, kept, noise = np.exp(eta), rng.random(len(eta)) < 0.7, rng.normal(size=len(eta))
    shares = rng.beta(20 * mean / (1 + mean), 20 / (1 + mean))
    return {
        "normal": eta + noise,
        "student_t": eta + rng.standard_t(4, len(eta)),
        "binomial": 1 * (rng.logistic(eta) > 0),
        "probit": 1 * (eta + noise > 0),
        "poisson": (counts := rng.poisson(mean)),
        "negative_binomial": (wide := rng.negative_binomial(2, 2 / (2 + mean))),
        "zero_inflated_poisson": kept * counts,
        "zero_inflated_negative_binomial": kept * wide,
        "gamma": rng.gamma(3, mean / 3),
        "lognormal": np.exp(eta + noise / 2),
        "hurdle_lognormal": kept * np.exp(eta + noise / 2),
        "weibull": mean * rng.weibull(1.5, len(eta)),
        "beta": shares.clip(1e-12, 1 - 1e-12),
        "ordinal": np.digitize(rng.logistic(eta), [-1.2, -0.2, 0.8, 1.8]),
    }[family]


def once(python, tool, path, how, limit=None):
    """The result of one run with its seconds, or why there is none."""
    with tempfile.TemporaryDirectory() as empty:
        env = os.environ | ({"PYTENSOR_FLAGS": f"base_compiledir={empty}"} if how == "cold" else {})
        command = [python, HERE / "jobs.py", tool, path, "7" if how == "refit" else "0"]
        begun = time.perf_counter()
        try:
            done = subprocess.run(command, env=env, capture_output=True, text=True, timeout=limit)
        except subprocess.TimeoutExpired:
            return f"stopped at {limit:.0f} s"
        seconds = time.perf_counter() - begun
    if done.returncode:
        return (
            "failed: " + [f"status {done.returncode}", *done.stderr.strip().splitlines()][-1][:60]
        )
    result = json.loads(done.stdout.splitlines()[-1])
    return result | {"seconds": result["refit"] or seconds}


def rows(title, results):
    ours = results["bayescoin"][0]
    our_time = np.median([x["seconds"] for x in results["bayescoin"]])
    for tool, runs in results.items():
        if failure := next((x for x in runs if isinstance(x, str)), None):
            yield f"| {title} | {tool} | {failure} | | | | |"
            continue
        seconds, megabytes, ess = (
            np.median([x[name] for x in runs]) for name in ("seconds", "megabytes", "ess")
        )
        error = ours["sd"] * np.sqrt(1 / ours["ess"] + 1 / ess)
        agrees = "yes" if abs(runs[0]["mean"] - ours["mean"]) < 4 * error else "NO"
        yield (
            f"| {title} | {tool} | {seconds:.3g} | {seconds / our_time:.1f} | {megabytes:,.0f} |"
            f" {ess / seconds:,.0f} | {agrees} |"
        )
        title = ""


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sections", nargs="*", choices=[*SECTIONS, []])
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument(
        "--limit", type=float, default=20, help="a peer is stopped at so many times our time"
    )
    parser.add_argument("--python", action="append", default=[], metavar="TOOL=INTERPRETER")
    options = parser.parse_args()
    pythons = dict.fromkeys(("bayescoin", "script", "expert", *NEEDS), sys.executable) | dict(
        x.split("=") for x in options.python
    )
    absent = [
        tool
        for tool, code in NEEDS.items()
        if subprocess.run([pythons[tool], "-c", code], capture_output=True).returncode
    ]
    print(f"{os.cpu_count()} cores. Not installed: {', '.join(absent) or 'none'}.")
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "work.npz"
        for section in options.sections or SECTIONS:
            print(
                f"\n{section}\n\n| Work | Tool | Seconds | Times ours | Peak MB | ESS/s | Agrees"
                " |\n|---|---|--:|--:|--:|--:|---|"
            )
            for kind, n, p, peers, how in SECTIONS[section]:
                if "-" in kind and not POSTERIORDB.exists():
                    continue
                tools = [tool for tool in ("bayescoin", *peers) if tool not in absent]
                if how == "warm":  # large data take too long to run twice; a slice fills the cache
                    np.savez(path, **make(kind, WARMING if n > LARGE else n, p))
                    for tool in tools:
                        once(pythons[tool], tool, path, how)
                np.savez(path, **make(kind, n, p))
                results = {tool: [] for tool in tools}
                for _ in range(options.repeats):
                    for tool, runs in results.items():
                        if not runs or (isinstance(runs[0], dict) and runs[0]["seconds"] < 20):
                            ours = how != "refit" and results["bayescoin"]
                            limit = options.limit * ours[0]["seconds"] if ours else None
                            runs.append(once(pythons[tool], tool, path, how, limit))
                title = kind.split("-")[0] + (f" {n:,}" if n else "") + (f" × {p}" if p else "")
                print("\n".join(rows(title, results)), flush=True)


if __name__ == "__main__":
    main()
