"""Poisson regression."""

from bayescoin.models.regression import Regression


class PoissonRegression(Regression):
    """The log of the rate of counts, per unit of `exposure` if that column is named."""

    only = "poisson"
