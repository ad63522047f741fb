"""A coin: heads in so many flips."""

import numpy as np
import pymc as pm

from bayescoin.data.grouped import by_row, filled_groups, grouped
from bayescoin.data.readers import Flips
from bayescoin.data.rows import by_group, heads_and_tails, tally
from bayescoin.model import Arrays, AskPrior, Encoding, Model, Parameter, Priors, Rows
from bayescoin.problem.closed_forms import beta_binomial, log_concave


class Coin(Model):
    """The chance of heads, `theta`, from outcomes ("HTTH", 0/1) or counts of heads and flips.

    With `group`, each level has its own, as the arms of an A/B test do.
    """

    def declare(self, prior: AskPrior, data: Arrays) -> None:
        theta = by_row(prior("theta"), data)
        pm.Binomial("y", n=data["flips"], p=theta, observed=data["y"])

    def parameters(self, rows: Rows, encoding: Encoding) -> list[Parameter]:
        counts = np.array([tally(x) for x in filled_groups(rows, encoding)])
        heads, tails = counts.T + ~counts.all(axis=1)  # start off the edge
        return [Parameter("theta", "Beta(1, 1)", heads / (heads + tails), 0, 1, encoding.levels)]

    def __init__(
        self,
        column: str | None = None,
        *,
        trials: str | None = None,
        group: str | None = None,
        priors: Priors = None,
    ) -> None:
        super().__init__(column, priors=priors)
        self.reader = grouped(Flips(column, trials), group)

    def compress(self, rows: Rows) -> Rows:
        return by_group(heads_and_tails, rows)

    def instead(self, code: str, column: str) -> str | None:
        """Rows whose own chances differ are what a pooled model is for."""
        return (
            f"bc.PooledCoins({self.column or 'heads'!r}, trials={self.reader.trials or 'flips'!r})"
        )

    conjugate = staticmethod(beta_binomial)
    unimodal = staticmethod(log_concave)
    extra_starts, exact_test, compared = 0, "binomial", "theta"
