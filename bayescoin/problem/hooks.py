"""What a model says about itself. `Model` adds the verbs."""

import inspect
from annotationlib import Format
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from typing import Any, Literal, Self

import numpy as np
import pandas as pd

from bayescoin.data import kinds, tables
from bayescoin.data.encoding import Encoding
from bayescoin.data.readers import Reader
from bayescoin.data.rows import Rows
from bayescoin.errors import InputError
from bayescoin.optimise.maximum import Maximum
from bayescoin.problem.closed_forms import ByName, Exact
from bayescoin.problem.parameters import Block, Parameter
from bayescoin.problem.priors import Priors, parse

Arrays = dict[str, np.ndarray]
AskPrior = Callable[[str], Any]  # declares the parameter of this name, and gives its variable


def _signature(cls: Any) -> inspect.Signature:
    """A subclass's annotations may name what only a type checker imports."""
    return inspect.signature(cls.__init__, annotation_format=Format.FORWARDREF)


class Declaration:
    """`parameters` and `declare` are needed. docs/own-models.md describes the other hooks."""

    extra_starts = 3
    compress: Any = None  # (rows) -> Rows
    marginal: Any = None  # like `declare`, with `latent` integrated out
    conditional: Any = None  # (arrays, count) -> a function from the parameters to an Exact
    details: Any = None  # (table, encoding, mode) -> further tables for Fit.details
    exact_test: Literal["binomial", "t"] | None = None
    linear = False  # whether the expected response is linear in the arrays of a row
    compared: str | None = None  # the variable that is each group's expected response
    column: str | None = None
    arguments: dict[str, Any]

    def __new__(cls, *args: Any, **options: Any) -> Self:
        model = super().__new__(cls)
        bound = _signature(cls).bind_partial(model, *args, **options)
        _, *given = bound.arguments.items()
        model.arguments = {name: kinds.owned(x) for name, x in given if name != "priors"}
        return model

    def __init__(self, column: str | None = None, *, priors: Priors = None) -> None:
        if not isinstance(column, str | None):
            remedy = "Data go to .fit(data)."
            raise InputError(f"The first argument names a column, not {column!r:.40}. {remedy}")
        if not isinstance(priors, Mapping | None):
            raise InputError("priors maps a parameter to its prior, as in {'theta': 'Beta(2, 2)'}.")
        self.column = column
        self.priors = {name: parse(name, prior) for name, prior in (priors or {}).items()}

    def __repr__(self) -> str:
        known, given = _signature(type(self)).parameters, []
        for name, x in self.arguments.items():
            bare = isinstance(x, str) and known[name].kind == known[name].POSITIONAL_OR_KEYWORD
            given += [] if x is None else [repr(x) if bare else f"{name}={x!r}"]
        return f"{type(self).__name__}({', '.join(given)})"

    def parameters(self, rows: Rows, encoding: Encoding) -> list[Parameter]:
        """Each parameter with its default prior, a starting value and its natural range."""
        raise NotImplementedError(f"{type(self).__name__} must define parameters(rows, encoding).")

    def declare(self, prior: AskPrior, data: Arrays) -> None:
        """The PyMC model, in which "y" is observed at `data["y"]`."""
        raise NotImplementedError(f"{type(self).__name__} must define declare(prior, data).")

    def constants(self) -> Arrays:
        return {}

    def starts(self, rows: Rows) -> list[dict[str, Any]]:
        """Starting points, each as changes to the parameters' own starts."""
        return [{}]

    def unimodal(self, rows: Rows, parameters: Sequence[Parameter]) -> bool:
        return False

    def conjugate(self, rows: Rows, priors: ByName, mode: Maximum) -> Exact | None:
        return None

    def latent(self, encoding: Encoding) -> Block | None:
        return None

    def instead(self, code: str, column: str) -> str | None:
        """The call to try next, after a misfit of this kind along this predictor, if any."""
        return None

    # From the user's table to arrays. A built-in model picks a reader; a subclass may override.

    @cached_property
    def reader(self) -> Reader:
        return Reader(self.column)

    def read(self, data: Any) -> pd.DataFrame:
        """The columns that the model uses, the response first. Missing values stay."""
        return self.reader.read(data)

    def encode(self, table: pd.DataFrame) -> Encoding:
        return self.reader.encode(table)

    def inputs(self, table: pd.DataFrame, encoding: Encoding) -> Arrays:
        """The arrays that `declare` reads besides the response, a row for each row."""
        return self.reader.inputs(table, encoding)

    def response(self, table: pd.DataFrame, encoding: Encoding) -> np.ndarray:
        return self.reader.response(table, encoding)

    def settled(self, data: Any) -> Self:
        """The model to use on these data."""
        return self


def needed_columns(model: Declaration, available: Sequence[str]) -> list[str]:
    named = model.reader.column and type(model).read is Declaration.read
    chosen = model.reader.named if named else available
    return list(tables.select(pd.DataFrame(columns=available), chosen))


def is_piecewise(model: Declaration) -> bool:
    """Whether pieces of a table can be compressed apart and merged."""
    return model.compress is not None and model.marginal is None
