"""A coin: heads in so many flips."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
import pymc as pm

from bayescoin.analysis.conjugate import Exact
from bayescoin.analysis.unimodal import log_concave
from bayescoin.errors import check_count
from bayescoin.inputs import flips
from bayescoin.inputs.priors import beta
from bayescoin.inputs.rows import log_choose
from bayescoin.model import Model, Parameter, Rows


class Coin(Model):
    """The chance of heads, `theta`, from outcomes ("HTTH", 0/1) or counts of heads and flips."""

    extra_starts = 0

    def __init__(
        self,
        column: str | None = None,
        *,
        trials: str | None = None,
        priors: Mapping[str, Any] | None = None,
    ) -> None:
        super().__init__(column, priors=priors)
        self.trials = trials

    def declare(self, prior: Any, data: dict[str, Any]) -> None:
        theta = prior("theta")
        pm.Binomial("y", n=data["flips"], p=theta, observed=data["y"])

    def parameters(self, rows: Rows, encoding: Any) -> list[Parameter]:
        heads, tails = _tally(rows)
        start = heads / (heads + tails) if heads and tails else (heads + 1) / (heads + tails + 2)
        return [Parameter("theta", beta(1, 1), start, lower=0, upper=1)]

    def compress(self, rows: Rows) -> Rows:
        """One head and one tail, each weighted by its count."""
        counts = np.array(_tally(rows))
        constant = rows.constant + rows.weights @ log_choose(rows["flips"], rows["y"])
        both = {"flips": np.array([1, 1]), "y": np.array([1, 0])}
        return Rows(both, counts, constant).take(counts > 0)

    def unimodal(self, rows: Rows, parameters: Any) -> bool:
        return log_concave(parameters)

    def conjugate(self, rows: Rows, priors: Any, mode: Any) -> Exact | None:
        if not (shapes := priors["theta"][0].beta_shapes):
            return None
        (a, b), (heads, tails) = shapes, _tally(rows)
        weight = rows.count / (rows.count + a + b - 2) if min(a, b) >= 1 and rows.count else np.nan
        before = Exact("beta", np.array([a]), np.array([b]))
        return Exact("beta", np.array([a + heads]), np.array([b + tails]), weight, before)

    def beta_counts(self, arrays: dict[str, np.ndarray]) -> np.ndarray:
        return np.column_stack([arrays["y"], arrays["flips"] - arrays["y"]])

    def tests(self, rows: Rows, mle: Any, label: int, null: float) -> dict[str, float]:
        from scipy.stats import binomtest

        heads, n = int(_tally(rows)[0]), int(rows.count)
        z = (heads - n * null) / np.sqrt(n * null * (1 - null))
        return {"z": z, "p_exact": binomtest(heads, n, null).pvalue if n else np.nan}

    def describe(self, rows: Rows, encoding: Any) -> str:
        return f"{_tally(rows)[0]:,.0f} heads in {rows.count:,.0f} flips"

    def read(self, data: Any) -> pd.DataFrame:
        return flips.read(data, self.column, self.trials)

    def read_new(self, data: Any) -> pd.DataFrame:
        return flips.planned(data, self.trials)

    def blank(self, n: Any) -> pd.DataFrame:
        check_count("n", n, 0)
        return flips.counted(0, n)

    def inputs(self, table: pd.DataFrame, encoding: Any) -> dict[str, np.ndarray]:
        return {"flips": self.trials_in(table)}

    def response(self, table: pd.DataFrame, encoding: Any) -> np.ndarray:
        return table["heads"].to_numpy(dtype=np.int64)

    def trials_in(self, table: pd.DataFrame) -> np.ndarray:
        return table["flips"].to_numpy(dtype=np.int64)


def _tally(rows: Rows) -> tuple[float, float]:
    return float(rows.weights @ rows["y"]), float(rows.weights @ (rows["flips"] - rows["y"]))
