"""The picture of a contrast."""

from typing import Any

import numpy as np
import pandas as pd
from scipy.special import ndtri

from bayescoin.analysis.arms import Arms
from bayescoin.analysis.contrasts import contrast
from bayescoin.analysis.result import Result
from bayescoin.charts.chart import Panel
from bayescoin.charts.parameters import labelled_rows

MOST_LEVELS = 30


def of_options(fit: Result, column: Any, options: dict[str, Any]) -> list[Panel]:
    return of_table(fit, contrast(fit, column, **options), options.get("prob", 0.95))


def of_table(fit: Result, table: pd.DataFrame, prob: float = 0.95) -> list[Panel]:
    """Each level's difference from the baseline; of very many, the best."""
    baseline, arms = table.attrs["baseline"], Arms.of(fit.problem)
    rows = table[table.index.get_level_values(-1) != baseline]
    note = f"The {MOST_LEVELS} best of {len(rows):,}" * (len(rows) > MOST_LEVELS)
    rows = rows[rows["expected_loss"].rank(method="first") <= MOST_LEVELS]
    unit, points = (100, "percentage points") if arms and arms.rates else (1, "difference")
    x, places = unit * rows.replace([np.inf, -np.inf], np.nan), np.arange(len(rows))
    half = ndtri((1 + prob) / 2) * x["mle_se"]
    series = dict[str, tuple](zero=(0,))
    series["mle range"] = places - 0.25, x["mle"] - half, x["mle"] + half
    series["mean range"] = places + 0.25, x["lower"], x["upper"]
    for shift, name in zip((-0.25, 0, 0.25), ("mle", "map", "mean"), strict=True):
        series[f"{name} dot"] = x[name], places + shift
    names = [", ".join(map(str, key)) if isinstance(key, tuple) else str(key) for key in rows.index]
    axes = labelled_rows(names, margin=0.6) | {"xlabel": points}
    return [Panel(f"{table.index.names[-1]}, against {baseline}", series, axes, note)]
