"""A result as plain numbers and JSON, and back. Nothing in a file is ever run."""

import copy
import io
import math
import os
import re
from contextlib import suppress
from dataclasses import asdict, replace
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd
from pymc.printing import str_for_dist

from bayescoin.analysis.pipeline import Finding
from bayescoin.analysis.result import Estimate, Maxima, Result, labelled
from bayescoin.data.encoding import Encoding
from bayescoin.data.rows import Rows
from bayescoin.errors import InputError, warn
from bayescoin.problem import priors
from bayescoin.problem.base import Heading, Problem
from bayescoin.problem.from_pymc import LATENT, FromPyMC, Source
from bayescoin.problem.from_table import FromTable
from bayescoin.problem.hooks import Arrays, Declaration
from bayescoin.problem.parameters import Block, Parameter
from bayescoin.problem.posing import posed
from bayescoin.problem.priors import Prior
from bayescoin.sample.nuts import Settings
from bayescoin.sample.posterior import Posterior
from bayescoin.storage import netcdf

if TYPE_CHECKING:  # only a regression should pay for importing formulaic
    from bayescoin.data.formulas import Formula

Record = dict[str, Any]
MISMATCH = (
    "That model and data differ from those of the saved fit, in their parameters, priors,"
    " predictors or responses."
)
SAME_DENSITY = 1e-6  # relative; another machine rounds otherwise
OF_THE_PROBLEM = "table", "weights", "rows_", "anchor_"  # how its arrays' names begin
OF_THE_DRAWS = "retried", "sampler", "angles", "multimodal"
ABOUT, TABLES = ("log_density", "status", "reason"), ("values", "se", "cov")  # of an estimate


class Stored(NamedTuple):
    """A declared model's problem."""

    record: Record
    arrays: Arrays


def save(path: str | os.PathLike, fit: Result, idata: Any, kept: Stored | None) -> None:
    settings = {name: x for name, x in asdict(fit.settings).items() if name != "cores"}
    record: Record = {"heading": asdict(fit.heading), "settings": settings}
    record |= {"versions": fit.versions, "labels": list(fit.labels), "findings": fit.findings}
    arrays: Arrays = {}
    for name, x in (("mle", fit.mle), ("map", fit.map)):
        record[name] = {part: getattr(x, part) for part in ABOUT} | {"cov": list(x.cov.index)}
        arrays |= {f"{name}_{part}": getattr(x, part).to_numpy() for part in TABLES}
    if drawn := fit.posterior:
        record |= {name: getattr(drawn, name) for name in OF_THE_DRAWS}
        arrays |= {"draws": drawn.values, "inputs": drawn.inputs, "diagnostics": drawn.diagnostics}
    if kept := _stored(own) if isinstance(own := fit.maxima.at_hand, FromTable) else kept:
        record["problem"], arrays = kept.record, arrays | kept.arrays
    record["derived"] = _definitions(own) if own else fit.definitions
    if isinstance(own, FromPyMC):
        record["log_likelihood"] = _log_likelihood(fit, own)
    netcdf.write(path, idata, record, arrays)


def _definitions(problem: Problem) -> list[Record]:
    """Text as text; of a function, only the labels of its results."""
    blocks, found = {x.block.name: x.block for x in problem.derived}, list[Record]()
    for name, x in problem.asked.items():
        coords = {dim: list(map(str, labels)) for dim, labels in blocks[name].coords.items()}
        found.append(
            {"name": name} | ({"text": x} if isinstance(x, str | None) else {"coords": coords})
        )
    return found


def as_derived(problem: Problem, fit: Result) -> Problem:
    """The problem with the derived labels that were saved."""
    problem.saved_labels, saved = set(fit.labels), fit.definitions
    return problem.deriving(
        {x["name"]: Block(x["name"], x["coords"]) if "coords" in x else x["text"] for x in saved}
    )


def _log_likelihood(fit: Result, problem: FromPyMC) -> float:
    """At one saved point. It tells whether a model that is given later has the same predictors."""
    point = fit.posterior.flat[0] if fit.posterior else fit.map.values.to_numpy()
    return problem.log_likelihood(point) if np.isfinite(point).all() else np.nan


def result_of(record: Record, arrays: Arrays, idata: Any) -> Result:
    """Without its problem."""
    heading = Heading(**record["heading"])
    priors, texts = ([(name, text) for name, text in x] for x in (heading.priors, heading.derived))
    heading = replace(heading, priors=priors, derived=texts)
    posterior, findings = None, [Finding(*x) for x in record["findings"]]
    if idata is not None:
        stats = {name: x.to_numpy() for name, x in idata["sample_stats"].data_vars.items()}
        drawn = arrays["draws"], arrays["inputs"], stats, arrays["diagnostics"]
        record.setdefault("multimodal", any(x.code == "several_optima" for x in findings))
        posterior = Posterior(*drawn, **{k: record[k] for k in OF_THE_DRAWS if k in record})
    maxima = Maxima(None, {}, posterior.seen if posterior else ())
    settings = Settings(**record["settings"])

    def estimate(name: str, prior: float) -> Estimate:
        numbers = (arrays[f"{name}_{part}"] for part in TABLES)
        tables = labelled(record["labels"], record[name]["cov"], *numbers)
        log_density, status, reason = (record[name][part] for part in ABOUT)
        return Estimate(*tables, log_density, status, reason, maxima, prior)

    mle, mode = estimate("mle", 0.0), estimate("map", 1.0)
    saved = record["versions"], record.get("derived", [])
    return Result(heading, mle, mode, findings, settings, posterior, maxima, *saved)


def _prior_record(prior: Prior) -> Record:
    return asdict(replace(prior, dist=None)) | {"dist": prior.dist is not None}


def _prior(record: Record) -> Prior:
    if record["dist"]:
        return priors.parse("a saved parameter", record["text"])[0]
    if record["family"] not in [*priors.families(), "LKJ"]:
        raise ValueError(f"unknown prior {record['family']!r}")
    return replace(Prior(**record), numbers=tuple(record["numbers"]), dist=None)


def _stored(problem: FromTable) -> Stored:
    model, rows, defaults = problem.model, problem.rows, []
    record: Record = {"class": None, "arguments": {}, "given": {}}
    # A subclass is code, and so is a prior that was given as a compound PyMC object.
    compound = any(x.text.endswith("(...)") for each in model.priors.values() for x in each)
    if type(model).__module__.startswith("bayescoin.models.") and not compound:
        given = {name: list(map(_prior_record, each)) for name, each in model.priors.items()}
        record = {"class": type(model).__name__, "arguments": model.arguments, "given": given}
    arrays = {f"rows_{name}": x for name, x in rows.arrays.items()} | {"weights": rows.weights}
    for x in problem.parameters:
        own = [None if prior.origin == "given" else _prior_record(prior) for prior in x.prior]
        defaults.append({"name": x.name, "coords": x.coords, "kind": x.kind, "priors": own})
        arrays |= {} if x.anchor is None else {f"anchor_{x.name}": x.anchor}
    if (table := problem.table) is not None:  # Parquet takes no column of mixed types
        mixed = [name for name, x in table.items() if "mixed" in pd.api.types.infer_dtype(x)]
        index = False if "mixed" in pd.api.types.infer_dtype(table.index) else None
        content = table.astype(dict.fromkeys(mixed, "str")).to_parquet(index=index)
        arrays["table"] = np.frombuffer(content, np.uint8)
    record |= {"defaults": defaults, "encoding": asdict(problem.encoding)}
    return Stored(record | {"constant": rows.constant, "arrays": list(rows.arrays)}, arrays)


def stored(record: Record, arrays: Arrays) -> Stored | None:
    own = {name: x for name, x in arrays.items() if name.startswith(OF_THE_PROBLEM)}
    return Stored(record["problem"], own) if "problem" in record else None


def given_priors(kept: Stored) -> dict[str, list[Prior]]:
    return {name: list(map(_prior, each)) for name, each in kept.record["given"].items()}


def problem_of(kept: Stored, model: Declaration, heading: Heading) -> FromTable:
    from pyarrow.parquet import ParquetFile

    (record, arrays), held, table = kept, [], None
    for x in record["defaults"]:
        own = [prior and _prior(prior) for prior in x["priors"]]
        shaped = Parameter(x["name"], own, None, coords=x["coords"], kind=x["kind"])
        held.append(replace(shaped, anchor=arrays.get(f"anchor_{x['name']}")))
    if "table" in arrays:  # Arrow's threads may outlive a short script, and abort it on its way out
        file = ParquetFile(io.BytesIO(arrays["table"].tobytes()), pre_buffer=False)
        table = file.read(use_threads=False).to_pandas(use_threads=False)
    columns = {name: arrays[f"rows_{name}"] for name in record["arrays"]}
    rows = Rows(columns, arrays["weights"], record["constant"])
    encoding = Encoding(**record["encoding"])
    problem = FromTable(model, table, encoding, rows, heading.rows, heading.dropped, held)
    if record.get("version") == 1 and (formula := getattr(model.reader, "formula", None)):
        _reread(problem, formula)
    return problem


def _reread(problem: FromTable, formula: Formula) -> None:
    """Version 1 kept a transform's state under another name, or lost it, and misread some terms."""
    state = problem.encoding.state
    calls = [call for x in (formula.outcome, *formula.factors) for call in x.calls]
    for call in calls:
        old = re.sub("`(.*?)`", lambda name: re.sub(r"\W|^(?=\d)", "_", name[1]), call.text)
        if old in state:
            state[call.text] = state[old]
    if problem.table is not None and calls:
        with suppress(InputError):
            state.update(formula.encode(problem.table).state | state)
            now, then = Rows.of(problem.arrays()), problem.rows
            new, saved = (x["X"].T @ (x.weights[:, None] * x["X"]) for x in (now, then))
            if np.abs(new - saved).max() <= 1e-8 * np.abs(saved).max():
                return
        warn(
            "The version that saved this fit misread a term of its formula, so its results do not"
            " suit predictions or updates. Fit the data again."
        )


def posed_again(fit: Result, model: Declaration, data: Any) -> Problem:
    """The problem of the user's own code, with the latents and the labels that were saved."""
    if isinstance(model, Source):
        model = copy.copy(model)
        model.latents = [name for name, text in fit.heading.priors if text.endswith(LATENT)]
    return posed(model, data)


def require_match(fit: Result, record: Record, idata: Any) -> None:
    """That the problem which the user supplied is the one that was fitted."""
    problem, saved = fit.problem, idata.get("observed_data", {}) if idata else None
    with suppress(ValueError, LookupError):  # the saved rows are not of this model's shape
        observed = problem.observed().get("observed_data", {}) if saved is not None else {}
        same = all(np.array_equal(saved[block.name], y) for block, y in observed.items())  # type: ignore[index]
        same = same and problem.labels == list(fit.labels)
        then = record.get("log_likelihood", np.nan)
        if same and isinstance(problem, FromPyMC) and np.isfinite(then):
            same = math.isclose(_log_likelihood(fit, problem), then, rel_tol=SAME_DENSITY)
        priors = dict(fit.heading.priors)
        if same and (priors == dict(problem.heading.priors) or priors == _as_in_version_2(problem)):
            return
    raise InputError(MISMATCH)


def _as_in_version_2(problem: Problem) -> dict[str, str]:
    """It wrote a user's own priors in PyMC's words."""
    priors, roles = dict(problem.heading.priors), problem.roles
    for rv in roles.free if isinstance(problem.model, Source) else ():
        priors[rv.name] = str_for_dist(rv).split("~", 1)[-1].strip() + LATENT * (rv in roles.latent)
    return priors
