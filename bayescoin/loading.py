"""`load`, which stands above the built-in models because it constructs them."""

import os
from typing import Any

from bayescoin.errors import InputError
from bayescoin.fit import Fit
from bayescoin.model import Model, from_pymc
from bayescoin.startup import MODELS, public
from bayescoin.storage import netcdf, saving


def load(path: str | os.PathLike, *, model: Any = None, data: Any = None) -> Fit:
    """A fit from `Fit.save`. Pass your own `model` and its `data` for the verbs that need them."""
    idata, record, arrays = netcdf.read(path)
    given = model if isinstance(model, Model | None) else from_pymc(model)
    model, stored = given, saving.stored(record, arrays)
    try:
        result = saving.result_of(record, arrays, idata)
        if stored and not model and (name := stored.record["class"]) in MODELS:
            model = public(name)(**stored.record["arguments"])
            model.priors = saving.given_priors(stored)
        if stored and model:
            problem, stored = saving.problem_of(stored, model, result.heading), None
            result.maxima.at_hand = saving.as_derived(problem, result)
    except (KeyError, TypeError, ValueError) as error:
        raise InputError(f"{os.fspath(path)} is damaged, or was edited: {error}") from None
    if given:
        if not result.maxima.at_hand:
            result.maxima.at_hand = saving.as_derived(
                saving.posed_again(result, given, data), result
            )
        saving.require_match(result, record, idata)
    return Fit(result.mle, result.map, idata, result.findings, result, stored)
