"""Many coins whose chances come from one Beta distribution."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import pandas as pd
import pymc as pm
from bayescoin.models.pooled import Pooled

from bayescoin.analysis.conjugate import Exact
from bayescoin.inputs import tables
from bayescoin.inputs.priors import half_cauchy
from bayescoin.inputs.rows import distinct, log_choose
from bayescoin.model import Parameter, Rows


class PooledCoins(Pooled):
    """`alpha`, `beta` and `theta[group]`. The MLE is empirical Bayes; the posterior, full Bayes."""

    def __init__(
        self,
        column: str,
        *,
        trials: str,
        group: str | None = None,
        priors: Mapping[str, Any] | None = None,
    ) -> None:
        super().__init__(column, trials, group, priors)
        self.trials = trials

    def declare(self, prior: Any, data: dict[str, Any]) -> None:
        theta = pm.Beta("theta", prior("alpha"), prior("beta"), dims="group")
        pm.Binomial("y", n=data["trials"], p=theta[data["index"]], observed=data["y"])

    def marginal(self, prior: Any, data: dict[str, Any]) -> None:
        pm.BetaBinomial(
            "y", alpha=prior("alpha"), beta=prior("beta"), n=data["trials"], observed=data["y"]
        )

    def conditional(self, arrays: dict[str, np.ndarray], groups: int) -> Callable:
        heads, flips = self.totals(arrays, groups)
        return lambda given: Exact("beta", given["alpha"] + heads, given["beta"] + (flips - heads))

    def parameters(self, rows: Rows, encoding: Any) -> list[Parameter]:
        rate = (rows.weights @ rows["y"] + 0.5) / (rows.weights @ rows["trials"] + 1)
        shares = {"alpha": rate / min(rate, 1 - rate), "beta": (1 - rate) / min(rate, 1 - rate)}
        return [
            Parameter(name, half_cauchy(10 * share), 3 * share, lower=0)
            for name, share in shares.items()
        ]

    def totals(self, arrays: dict[str, np.ndarray], groups: int = 0) -> tuple[np.ndarray, ...]:
        return tuple(np.bincount(arrays["index"], arrays[name], groups) for name in ("y", "trials"))

    def compress(self, rows: Rows) -> Rows:
        """Each different pair of a group's heads and flips."""
        heads, flips = (total.astype(np.int64) for total in self.totals(rows.arrays))
        constant = log_choose(rows["trials"], rows["y"]).sum() - log_choose(flips, heads).sum()
        return distinct(Rows({"trials": flips, "y": heads}, np.ones(len(heads)), constant))

    def inputs(self, table: pd.DataFrame, encoding: Any) -> dict[str, np.ndarray]:
        return super().inputs(table, encoding) | {"trials": self.trials_in(table)}

    def trials_in(self, table: pd.DataFrame) -> np.ndarray:
        return tables.counts(table[self.trials]).to_numpy(dtype=np.int64)

    def response(self, table: pd.DataFrame, encoding: Any) -> np.ndarray:
        return (
            tables.successes(table, str(self.column), self.trials)
            .iloc[:, 0]
            .to_numpy(dtype=np.int64)
        )
