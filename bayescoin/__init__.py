"""Declare a model once in PyMC; get its MLE, MAP and posterior side by side."""

from typing import Any

from bayescoin.startup import library

__version__ = "0.2.0"

# Each public name is imported on first use, so that `import bayescoin` costs nothing.
_HOMES = {
    "Coin": "models.coin",
    "Dice": "models.dice",
    "GaussianMean": "models.gaussian_mean",
    "GaussianMixture": "models.gaussian_mixture",
    "LinearRegression": "models.linear_regression",
    "LogisticRegression": "models.logistic_regression",
    "PoissonRegression": "models.poisson_regression",
    "PooledCoins": "models.pooled_coins",
    "PooledMeans": "models.pooled_means",
    "Univariate": "models.univariate",
    "Model": "model",
    "from_pymc": "own",
    "Fit": "fit",
    "load": "fit",
    "compare_models": "fit",
    "Estimate": "engine.estimate",
    "Finding": "analysis.finding",
    "bayes_rule": "analysis.bayes_rule",
    "density": "analysis.nonparametric",
    "InputError": "errors",
    "BayescoinWarning": "errors",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'bayescoin' has no attribute {name!r}")
    return getattr(library(f"bayescoin.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return sorted(__all__)
