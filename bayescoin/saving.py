"""A Fit as plain numbers and JSON, and back. Nothing in a file is ever run."""

import io
import os
import re
from contextlib import suppress
from dataclasses import asdict, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

import bayescoin
from bayescoin.analysis.finding import Finding
from bayescoin.declared import Declared
from bayescoin.engine.estimate import Estimate
from bayescoin.engine.posterior import Posterior
from bayescoin.engine.sampler import Settings
from bayescoin.errors import InputError, warn
from bayescoin.inputs import priors, tables
from bayescoin.inputs.encoding import Encoding
from bayescoin.inputs.parameters import Parameter
from bayescoin.inputs.priors import Prior
from bayescoin.inputs.rows import Rows
from bayescoin.maxima import Maxima
from bayescoin.output import store
from bayescoin.output.view import View
from bayescoin.problem import Heading, Problem

PROBLEM_ARRAYS = ("table", "weights", "rows_", "anchor_")


def _built_in(name: str) -> Any:
    return (
        getattr(bayescoin, name) if bayescoin._HOMES.get(name, "").startswith("models.") else None
    )


def _prior_record(prior: Prior) -> dict[str, Any]:
    return asdict(replace(prior, dist=None)) | {"dist": prior.dist is not None}


def _prior(record: dict[str, Any]) -> Prior:
    if record["family"] not in priors.families() and not record["dist"]:
        raise ValueError(f"unknown prior {record['family']!r}")
    if record["dist"]:
        return priors.parse("a saved parameter", record["text"])[0]
    return replace(Prior(**record), numbers=tuple(record["numbers"]), dist=None)


def _problem_record(problem: Declared) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    model = problem.model
    given = [prior for entries in model.priors.values() for prior in entries]
    # A subclass is code, and so is a prior that was given as a compound PyMC object.
    whole = _built_in(type(model).__name__) is type(model) and not any(
        x.text.endswith("(...)") for x in given
    )
    record = {
        "class": type(model).__name__ if whole else None,
        "arguments": model.arguments if whole else {},
        "given": (
            {name: [_prior_record(x) for x in entries] for name, entries in model.priors.items()}
            if whole
            else {}
        ),
        "defaults": [
            {
                "name": x.name,
                "coords": x.coords,
                "kind": x.kind,
                "priors": [
                    None if prior.origin == "given" else _prior_record(prior) for prior in x.prior
                ],
            }
            for x in problem.parameters
        ],
        "encoding": asdict(problem.encoding),
        "constant": problem.rows.constant,
        "arrays": list(problem.rows.arrays),
    }
    arrays = {f"rows_{name}": x for name, x in problem.rows.arrays.items()} | {
        "weights": problem.rows.weights
    }
    arrays |= {f"anchor_{x.name}": x.anchor for x in problem.parameters if x.anchor is not None}
    if problem.table is not None:
        mixed = [
            name
            for name, x in problem.table.items()
            if tables.is_text(x) and "mixed" in pd.api.types.infer_dtype(x)
        ]
        table = problem.table.astype(dict.fromkeys(mixed, "str"))
        plain_index = "mixed" not in pd.api.types.infer_dtype(table.index)
        arrays["table"] = np.frombuffer(
            table.to_parquet(index=None if plain_index else False), np.uint8
        )
    return record, arrays


def save(path: str | os.PathLike, fit: View, idata: Any, stored: Any) -> None:
    record: dict[str, Any] = {
        "heading": asdict(fit.heading),
        "settings": asdict(fit.settings),
        "versions": fit.made_with(),
        "labels": list(fit.map.values.index),
        "findings": fit.findings,
    }
    arrays: dict[str, np.ndarray] = {}
    for name, x in (("mle", fit.mle), ("map", fit.map)):
        record[name] = {
            "log_density": x.log_density,
            "status": x.status,
            "reason": x.reason,
            "cov": list(x.cov.index),
        }
        arrays |= {
            f"{name}_{part}": getattr(x, part).to_numpy() for part in ("values", "se", "cov")
        }
    if posterior := fit.posterior:
        record["retried"] = posterior.retried
        arrays |= {
            "draws": posterior.values,
            "inputs": posterior.inputs,
            "diagnostics": posterior.diagnostics,
        }
    if isinstance(fit.problem, Declared):
        record["problem"], more = _problem_record(fit.problem)
        arrays |= more
    elif stored:
        record["problem"], more = stored
        arrays |= more
    store.write(path, idata, record, arrays)


def _declared(
    record: dict[str, Any], arrays: dict[str, np.ndarray], heading: Heading, model: Any
) -> Declared | None:
    from pyarrow.parquet import ParquetFile

    if model is None and (kind := _built_in(record["class"] or "")):
        model = kind(**record["arguments"])
        model.priors = {
            name: [_prior(x) for x in entries] for name, entries in record["given"].items()
        }
    if model is None:
        return None
    held = [
        Parameter(
            x["name"],
            [prior and _prior(prior) for prior in x["priors"]],
            None,
            coords=x["coords"],
            kind=x["kind"],
            anchor=arrays.get(f"anchor_{x['name']}"),
        )
        for x in record["defaults"]
    ]
    table = None
    if "table" in arrays:  # Arrow's threads may outlive a short script, and abort it on its way out
        file = ParquetFile(io.BytesIO(arrays["table"].tobytes()), pre_buffer=False)
        table = file.read(use_threads=False).to_pandas(use_threads=False)
    rows = Rows(
        {name: arrays[f"rows_{name}"] for name in record["arrays"]},
        arrays["weights"],
        record["constant"],
    )
    encoding = Encoding(**record["encoding"])
    problem = Declared(model, table, encoding, rows, heading.rows, heading.dropped, held)
    return _reread(problem) if record.get("version") == 1 and hasattr(model, "formula") else problem


def _reread(problem: Declared) -> Declared:
    """Version 1 kept a transform's state under another name, or lost it, and misread some terms."""
    formula, state = problem.model.formula, problem.encoding.state
    calls = [call for x in (formula.outcome, *formula.factors) for call in x.calls]
    for call in calls:
        old = re.sub("`(.*?)`", lambda name: re.sub(r"\W|^(?=\d)", "_", name[1]), call.text)
        if old in state:
            state[call.text] = state[old]
    if problem.table is not None and calls:
        with suppress(InputError):
            state.update(problem.model.encode(problem.table).state | state)
            now, then = Rows.of(problem.arrays()), problem.rows
            new, saved = (x["X"].T @ (x.weights[:, None] * x["X"]) for x in (now, then))
            if np.abs(new - saved).max() <= 1e-8 * np.abs(saved).max():
                return problem
        warn(
            "The version that saved this fit misread a term of its formula, so its results do not"
            " suit predictions or updates. Fit the data again."
        )
    return problem


def _check_match(problem: Problem, heading: Heading, labels: list[str], idata: Any) -> None:
    try:
        same = problem.labels == labels and problem.heading.priors == heading.priors
        observed = problem.observed().get("observed_data", {})
    except (ValueError, LookupError):  # the saved rows are not of this model's shape
        same, observed = False, {}
    for block, values in observed.items() if idata else ():
        saved = idata["observed_data"].data_vars if "observed_data" in idata else {}
        same = same and block.name in saved and np.array_equal(saved[block.name], values)
    if not same:
        raise InputError(
            "That model and data differ from those of the saved fit, in their parameters, priors or"
            " responses."
        )


def restored(path: str | os.PathLike, model: Any, data: Any) -> tuple:
    """The fields of the Fit."""
    idata, record, arrays = store.read(path)
    if model is not None and not isinstance(model, bayescoin.Model):
        model = bayescoin.from_pymc(model)
    try:
        heading = Heading(
            **record["heading"] | {"priors": [tuple(x) for x in record["heading"]["priors"]]}
        )
        problem: Problem | None = None
        if "problem" in record:
            problem = _declared(record["problem"], arrays, heading, model)
        posterior = None
        if idata is not None:
            stats = {name: x.to_numpy() for name, x in idata["sample_stats"].data_vars.items()}
            posterior = Posterior(
                arrays["draws"], arrays["inputs"], stats, arrays["diagnostics"], record["retried"]
            )

        maxima = Maxima(None, {}, posterior.seen if posterior else ())

        def estimate(name: str, prior: float) -> Estimate:
            index, kept = (
                pd.Index(x, name="parameter") for x in (record["labels"], record[name]["cov"])
            )
            return Estimate(
                pd.Series(arrays[f"{name}_values"], index, name="value"),
                pd.Series(arrays[f"{name}_se"], index, name="se"),
                pd.DataFrame(arrays[f"{name}_cov"], kept, kept),
                record[name]["log_density"],
                record[name]["status"],
                record[name]["reason"],
                partial(maxima.intervals, prior),
            )

        parts = (
            estimate("mle", 0.0),
            estimate("map", 1.0),
            idata,
            [Finding(*x) for x in record["findings"]],
        )
        settings = Settings(**record["settings"])
    except (KeyError, TypeError, ValueError) as error:
        raise InputError(f"{os.fspath(path)} is damaged, or was edited: {error}") from None
    if model is not None:
        problem = problem or model._problem(data)
        _check_match(problem, heading, record["labels"], idata)
    stored = None
    if problem is None and "problem" in record:  # keep the data, should this fit be saved again
        stored = (
            record["problem"],
            {k: x for k, x in arrays.items() if k.startswith(PROBLEM_ARRAYS)},
        )
    maxima.problem = problem
    return *parts, heading, settings, posterior, maxima, record["versions"], stored
