"""Linear regression with normal errors."""

from bayescoin.models.regression import Regression


class LinearRegression(Regression):
    """The formula's terms, and `sigma` unless known. Normal priors are ridge; Laplace, lasso."""

    only = "normal"
