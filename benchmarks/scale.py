"""Groups, files larger than memory, start-up and the other verbs: `python benchmarks/scale.py`."""

import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
from jobs import our_model, peak_megabytes
from pyarrow.parquet import ParquetWriter

FORMULA = "y ~ x0 + x1 + x2"


def table(n, p=3, seed=0):
    rng = np.random.default_rng(seed)
    data = pd.DataFrame(rng.normal(size=(n, p))).add_prefix("x")
    return data.assign(y=1 + data.sum(axis=1) + rng.normal(size=n))


def seconds(work):
    begun = time.perf_counter()
    work()
    return time.perf_counter() - begun


def coin():
    our_model("coin", "").fit({"y": [1, 0, 1]}, seed=0)


def coins():
    import bayescoin as bc

    rng = np.random.default_rng(0)
    flips = rng.integers(10, 1000, 100_000)
    data = {
        "id": np.arange(len(flips)),
        "flips": flips,
        "heads": rng.binomial(flips, rng.beta(2, 2, len(flips))),
    }
    bc.Coin(priors={"theta": "Beta(2, 2)"}).fit_groups(data, "id")


def regressions(draws):
    data = table(200_000).assign(id=np.arange(200_000) // 200)
    our_model("normal", FORMULA).fit_groups(data, "id", draws=int(draws), seed=0)


def statsmodels():
    from statsmodels.formula.api import ols

    for _, group in table(200_000).groupby(np.arange(200_000) // 200):
        ols(FORMULA, group).fit().bse  # noqa: B018


def parquet(path):
    from bayescoin.cli.options import app

    app(["regression", path, "--formula", FORMULA, "--seed", "0"], standalone_mode=False)


def verbs(kind, rows):
    """Seconds for each verb, on a fit that is already made."""
    data, folder = table(int(rows), 20), Path(tempfile.mkdtemp(dir=sys.argv[-1]))
    data = data.assign(y=data.y > 0) if kind == "coin" else data
    model = our_model(kind, "y ~ " + " + ".join(data.columns[:-1]))
    fit = model.fit(data, seed=0)
    label, times = (
        fit.map.values.index[0],
        {"fit, from the first import": time.perf_counter() - BEGUN},
    )
    work = {
        "evidence": fit.evidence,
        "sensitivity": fit.sensitivity,
        "test": lambda: fit.test(label, 0.5),
        "interval": fit.mle.interval,
        "update": lambda: fit.update(data[:10]),
        "predict": lambda: fit.predict(data[:1000]),
        "report": lambda: fit.report(folder / "fit.html"),
        "save": lambda: fit.save(folder / "fit.nc"),
    }
    if kind == "coin":
        work["simulate 2,000"] = lambda: model.simulate({"theta": 0.7}, 100, repeats=2000, seed=0)
    return times | {name: seconds(verb) for name, verb in work.items()}


def questions(kind, rows):
    """Seconds to derive and to contrast, beside statsmodels' MLE alone."""
    import statsmodels.formula.api as smf

    data = table(int(rows), 6)
    data["g"] = np.random.default_rng(1).choice(list("abcd"), len(data))
    data["y"] = data.y if kind == "normal" else 1 * (data.y + 4 * table(len(data), seed=1).x0 > 0)
    formula = "y ~ x0 + x1 + x2 + x3 + x4 + x5 + g"
    fit = our_model(kind, formula).fit(data, seed=0)
    work = {
        "derive": lambda: fit.derive(ratio="x0 / x1"),
        "derive a function": lambda: fit.derive(ratio=lambda p: p["x0"] / p["x1"]),
        "contrast of 4 levels": lambda: fit.contrast("g"),
        "contrast of a number": lambda: fit.contrast("x0"),
        "test of a factor": lambda: fit.test("g"),
    }
    if kind == "binomial":
        theirs = smf.logit(formula, data).fit(disp=0)
        work["get_margeff"] = lambda: theirs.get_margeff(dummy=True)
    return {name: seconds(verb) for name, verb in work.items()}


def refits():
    fit, sizes = our_model("normal", FORMULA).fit(table(500), seed=0), []
    for seed in range(1100):
        fit.refit(table(500, seed=seed))
        sizes.append(peak_megabytes())
    return {"MB gained over 1,000 refits": sizes[-1] - sizes[99]}


def report(title, *arguments, repeats=3):
    runs = []
    for _ in range(repeats):
        begun = time.perf_counter()
        out = subprocess.run(
            [sys.executable, *map(str, arguments)], capture_output=True, text=True, check=True
        ).stdout
        runs.append(time.perf_counter() - begun)
    more = json.loads(out.splitlines()[-1]) if arguments[0] == __file__ else {}
    print(
        f"| {title} | {np.median(runs):.3g} |"
        f" {', '.join(f'{k} {x:.3g}' for k, x in more.items())} |",
        flush=True,
    )


def main(folder):
    print("| Work, in a new process | Seconds | Detail |\n|---|--:|---|")
    report("import pandas", "-c", "import pandas")
    report("import bayescoin", "-c", "import bayescoin")
    report("bayescoin --help", "-m", "bayescoin", "--help")
    report("one coin", __file__, "coin", folder)
    report("100,000 coins", __file__, "coins", folder)
    report("1,000 regressions, draws=0", __file__, "regressions", 0, folder)
    report("1,000 regressions, statsmodels", __file__, "statsmodels", folder)
    report("1,000 regressions, NUTS", __file__, "regressions", 1000, folder, repeats=1)
    for pieces in (5, 50):
        with ParquetWriter(folder / "rows.parquet", pa.Schema.from_pandas(table(1))) as writer:
            for seed in range(pieces):
                writer.write_table(pa.Table.from_pandas(table(1_000_000, seed=seed)))
        report(
            f"{pieces},000,000 rows of Parquet",
            __file__,
            "parquet",
            folder / "rows.parquet",
            folder,
        )
    for kind, rows in (("coin", 100), ("mean", 500), ("normal", 100_000)):
        report(f"verbs, {kind} {rows:,}", __file__, "verbs", kind, rows, folder, repeats=2)
    for kind, rows in (("normal", 200), ("binomial", 200), ("normal", 10**5), ("binomial", 10**5)):
        report(f"questions, {kind} {rows:,}", __file__, "questions", kind, rows, folder, repeats=1)
    report("refits", __file__, "refits", folder, repeats=1)


if __name__ == "__main__":
    BEGUN = time.perf_counter()
    if sys.argv[1:]:
        found = globals()[sys.argv[1]](*sys.argv[2:-1])
        print(json.dumps((found or {}) | {"peak MB": round(peak_megabytes())}))
    else:
        with tempfile.TemporaryDirectory() as scratch:
            main(Path(scratch))
