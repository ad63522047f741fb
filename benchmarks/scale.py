"""Groups, files larger than memory, and start-up: `python benchmarks/scale.py`."""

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
    report("refits", __file__, "refits", folder, repeats=1)


if __name__ == "__main__":
    if sys.argv[1:]:
        found = globals()[sys.argv[1]](*sys.argv[2:-1])
        print(json.dumps((found or {}) | {"peak MB": round(peak_megabytes())}))
    else:
        with tempfile.TemporaryDirectory() as scratch:
            main(Path(scratch))
