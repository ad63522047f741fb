"""Many coins whose chances come from one Beta distribution."""

from collections.abc import Callable

import numpy as np
import pymc as pm
from bayescoin.models.pooled import Pooled, totals

from bayescoin.data.readers import Groups
from bayescoin.data.rows import distinct, log_choose
from bayescoin.model import Arrays, AskPrior, Encoding, Exact, Parameter, Priors, Rows


class PooledCoins(Pooled):
    """`alpha`, `beta` and `theta[group]`. The MLE is empirical Bayes; the posterior, full Bayes."""

    def declare(self, prior: AskPrior, data: Arrays) -> None:
        theta = pm.Beta("theta", prior("alpha"), prior("beta"), dims="group")
        pm.Binomial("y", n=data["trials"], p=theta[data["index"]], observed=data["y"])

    def marginal(self, prior: AskPrior, data: Arrays) -> None:
        alpha, beta = prior("alpha"), prior("beta")
        pm.BetaBinomial("y", alpha=alpha, beta=beta, n=data["trials"], observed=data["y"])

    def conditional(self, arrays: Arrays, groups: int) -> Callable[[Arrays], Exact]:
        heads, flips = totals(arrays, groups)
        return lambda given: Exact("beta", given["alpha"] + heads, given["beta"] + (flips - heads))

    def parameters(self, rows: Rows, encoding: Encoding) -> list[Parameter]:
        rate = (rows.weights @ rows["y"] + 0.5) / (rows.weights @ rows["trials"] + 1)
        shares = {"alpha": rate / min(rate, 1 - rate), "beta": (1 - rate) / min(rate, 1 - rate)}
        return [
            Parameter(name, f"HalfCauchy({10 * share})", start=3 * share, lower=0, scaled=True)
            for name, share in shares.items()
        ]

    def __init__(
        self, column: str, *, trials: str, group: str | None = None, priors: Priors = None
    ) -> None:
        super().__init__(column, priors=priors)
        self.reader = Groups(column, group, trials, se=None)

    def compress(self, rows: Rows) -> Rows:
        """Each different pair of a group's heads and flips."""
        heads, flips = (total.astype(np.int64) for total in totals(rows.arrays))
        constant = log_choose(rows["trials"], rows["y"]).sum() - log_choose(flips, heads).sum()
        return distinct(Rows({"trials": flips, "y": heads}, np.ones(len(heads)), constant))
