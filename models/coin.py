"""A coin: heads in so many flips."""

import pymc as pm

from bayescoin.data.readers import Flips
from bayescoin.data.rows import heads_and_tails, tally
from bayescoin.model import Arrays, AskPrior, Encoding, Model, Parameter, Priors, Rows
from bayescoin.problem.closed_forms import beta_binomial, log_concave


class Coin(Model):
    """The chance of heads, `theta`, from outcomes ("HTTH", 0/1) or counts of heads and flips."""

    def declare(self, prior: AskPrior, data: Arrays) -> None:
        theta = prior("theta")
        pm.Binomial("y", n=data["flips"], p=theta, observed=data["y"])

    def parameters(self, rows: Rows, encoding: Encoding) -> list[Parameter]:
        counts = tally(rows)
        heads, tails = counts if counts.all() else counts + 1  # start off the edge
        return [Parameter("theta", "Beta(1, 1)", start=heads / (heads + tails), lower=0, upper=1)]

    def __init__(
        self, column: str | None = None, *, trials: str | None = None, priors: Priors = None
    ) -> None:
        super().__init__(column, priors=priors)
        self.reader = Flips(column, trials)

    compress = staticmethod(heads_and_tails)
    conjugate = staticmethod(beta_binomial)
    unimodal = staticmethod(log_concave)
    extra_starts, exact_test = 0, "binomial"
