"""Results pickle, copy and own their data, and the user's process stays as it was."""

import ast
import copy
import pickle
import re
import subprocess
import sys
import threading
import tomllib
import warnings
from importlib.metadata import packages_distributions
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
import pymc as pm
import pytest
from helpers import LINE, digits, regression_data

import bayescoin as bc
from bayescoin.errors import hushed

ROOT = Path(__file__).parents[1]


def line(data):
    with pm.Model() as model:
        mean = pm.Normal("a", 0, 10) + pm.Normal("b", 0, 10) * np.asarray(data["x"], float)
        pm.Normal("y", mean, 1, observed=np.asarray(data["y"], float))
    return model


@pytest.mark.parametrize("copied", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
@pytest.mark.parametrize(
    "make",
    [
        lambda: bc.LinearRegression("y ~ center(x) + I(x > 2)", sigma=1).fit(LINE, seed=1),
        lambda: bc.LinearRegression(
            "y ~ x", sigma=1, priors={"x": pm.NormalMixture.dist([0.5, 0.5], [0, 1], 1)}
        ).fit(LINE, seed=1),
        lambda: bc.from_pymc(lambda data: line(data)).fit(LINE, seed=1),
        lambda: bc.from_pymc(line(LINE)).fit(seed=1),
        lambda: bc.PooledCoins("x", trials="n").fit(LINE | {"n": [5, 20, 5, 30, 6]}, seed=1),
    ],
)
def test_a_copy_does_all_that_the_original_does(make, copied):
    fit = make()
    other, estimate = copied(fit), copied(fit.mle)
    assert str(other) == str(fit) and other.idata.equals(fit.idata)
    assert other.predict().to_numpy() == pytest.approx(fit.predict().to_numpy(), rel=1e-7)
    assert estimate.interval().to_numpy() == pytest.approx(fit.mle.interval().to_numpy(), rel=1e-6)


def test_a_fit_comes_back_from_another_process():
    (fit,) = joblib.Parallel(2)([joblib.delayed(bc.Coin().fit)("HHT", seed=1)])
    assert fit.update("T").mle.values["theta"] == digits(0.5)


def test_many_predictions_under_another_joblib_backend():
    fit, rows = bc.LinearRegression("y ~ x").fit(LINE, seed=1, draws=500), np.linspace(0, 1, 30_000)
    with joblib.parallel_config(backend="loky"):
        assert fit.predict({"x": rows})["mle"].iloc[-1] == digits(2.8)


@pytest.mark.parametrize("model", [bc.from_pymc(line), bc.LinearRegression("y ~ x", sigma=1)])
@pytest.mark.parametrize("holder", [dict, lambda columns: pd.DataFrame(columns, copy=False)])
def test_changing_the_data_afterwards_changes_nothing(model, holder):
    columns = {name: np.array(x, float) for name, x in LINE.items()}
    fit, more = model.fit(holder(columns), seed=1), {"x": [6.0], "y": [7.0]}
    before = fit.predict(), fit.update(more).map.values, fit.mle.interval()
    for values in columns.values():
        values *= 3
    after = fit.predict(), fit.update(more).map.values, fit.mle.interval()
    assert all(old.equals(new) for old, new in zip(before, after, strict=True))


def test_a_label_cannot_steer_the_terminal():
    data = regression_data().replace({"g": {"b": "z\x1b[2J"}}).assign(w=lambda t: t.g.str.len())
    assert "\x1b" not in repr(bc.LinearRegression("y ~ g + w").find_MLE(data))


def test_a_fit_leaves_the_process_as_importing_pymc_does():
    code = """
import gc, sys, warnings, pymc, pytensor.link.numba.dispatch
from pytensor.compile.mode import optdb
def state():
    collector = gc.isenabled(), gc.get_freeze_count(), gc.get_threshold()
    return collector, set(optdb._names), str(pytensor.config)
before, filters = state(), list(warnings.filters)
import bayescoin as bc
bc.GaussianMixture().fit([1, 2, 3, 2, 8, 9, 7, 8.5] * 4, seed=1).predict()
import arviz, nutpie
whole = bool(arviz.__file__ and nutpie.sample)
print(state() == before, all(x in warnings.filters for x in filters), whole)
"""
    done = subprocess.run(
        [sys.executable, "-W", "ignore", "-c", code], capture_output=True, text=True
    )
    assert done.stdout == "True True True\n", done.stderr


def test_silencing_a_library_loses_no_filter_and_no_other_thread_s_warning():
    with warnings.catch_warnings(record=True, action="always") as caught:
        before = list(warnings.filters)
        with hushed():
            warnings.filterwarnings("ignore", "added meanwhile")
            warnings.warn("ours", stacklevel=1)
            (thread := threading.Thread(target=warnings.warn, args=["theirs"])).start()
            thread.join()
        assert warnings.filters[1:] == before
    assert [str(x.message) for x in caught] == ["theirs"]


def test_the_imports_and_the_dependencies_are_the_same():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    declared = {re.match(r"[\w-]+", x)[0] for x in project["dependencies"]}
    imported = {"nutpie", "arviz_base"}  # which startup.py loads by their names
    for path in [*ROOT.glob("bayescoin/**/*.py"), *ROOT.glob("models/*.py")]:
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Import | ast.ImportFrom):
                names = [node.module] if hasattr(node, "module") else [x.name for x in node.names]
                imported |= {name.split(".")[0] for name in names}
    homes, others = packages_distributions(), {*sys.stdlib_module_names, "bayescoin", "dask"}
    assert {homes[name][0].lower().replace("_", "-") for name in imported - others} == declared


def test_a_pickled_family_is_the_same_one():
    model = bc.Regression("count ~ x", family="negative_binomial")
    copied = pickle.loads(pickle.dumps(model))
    assert copied.family is model.family and copied.reader.kind is model.reader.kind


def test_a_model_with_a_spline_pickles():
    model = bc.LinearRegression("y ~ 0 + cr(x, df=3)")
    assert (
        pickle.loads(pickle.dumps(model)).find_MLE(LINE).values.equals(model.find_MLE(LINE).values)
    )
