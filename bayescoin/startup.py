"""Most of a short script's time is imports, so each library is loaded when it is first needed."""

import functools
import gc
import sys
from importlib import import_module, machinery, util
from typing import Any

# The module of each public name.
MODELS = {
    "Coin": "models.coin",
    "Dice": "models.dice",
    "GaussianMean": "models.gaussian_mean",
    "GaussianMixture": "models.gaussian_mixture",
    "LinearRegression": "models.linear_regression",
    "LogisticRegression": "models.logistic_regression",
    "PoissonRegression": "models.poisson_regression",
    "PooledCoins": "models.pooled_coins",
    "PooledMeans": "models.pooled_means",
    "Regression": "models.regression",
    "Univariate": "models.univariate",
}
HOMES = MODELS | {
    "Model": "model",
    "from_pymc": "model",
    "Fit": "fit",
    "compare_models": "fit",
    "load": "loading",
    "Estimate": "analysis.result",
    "Finding": "analysis.pipeline",
    "bayes_rule": "analysis.bayes_rule",
    "density": "analysis.nonparametric",
    "InputError": "errors",
    "BayescoinWarning": "errors",
}


def public(name: str) -> Any:
    if name not in HOMES:
        raise AttributeError(f"module 'bayescoin' has no attribute {name!r}")
    return getattr(library(f"bayescoin.{HOMES[name]}"), name)


@functools.cache
def library(name: str) -> Any:
    """A module, imported with the garbage collector paused: it would find nothing to collect."""
    enabled = gc.isenabled()
    gc.disable()
    try:
        return import_module(name)
    finally:
        if enabled:
            _count_as_old()
            gc.enable()


def _count_as_old() -> None:
    """The collector would look at the new objects three times before it left them alone."""
    if not gc.get_freeze_count():  # or this would undo the user's own freeze
        gc.freeze()
        gc.unfreeze()  # which puts them in the oldest generation


def array_stats() -> Any:
    """ArviZ's statistics on plain arrays."""
    library("arviz_base")  # first, because its import inspects the whole stack of imports above it
    return library("arviz_stats.base").array_stats


@functools.cache
def nuts() -> Any:
    """nutpie's compiled module alone. Its package would import ArviZ's plots and Matplotlib."""
    if "nutpie" in sys.modules:
        return import_module("nutpie._lib")
    package: Any = util.find_spec("nutpie")
    spec: Any = machinery.PathFinder.find_spec("nutpie._lib", package.submodule_search_locations)
    module = util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module
