"""The problem that a user's own PyMC model makes."""

import copy
import operator
from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import cached_property
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
import pandas as pd
import pymc as pm
import pytensor
from pymc.distributions.simulator import SimulatorRV

from bayescoin.compile import forward, graphs
from bayescoin.compile.program import Values
from bayescoin.compile.target import Target
from bayescoin.data import kinds, tables
from bayescoin.errors import InputError, check_known, counted, hushed, unknown
from bayescoin.optimise.density import Density
from bayescoin.problem import builder, implied, new_rows, plain, wording
from bayescoin.problem.base import Heading, Predicting, Problem
from bayescoin.problem.derived import Derived
from bayescoin.problem.hooks import Arrays, Declaration
from bayescoin.problem.observations import Observations, as_in, observations
from bayescoin.problem.parameters import Block
from bayescoin.problem.roles import Roles, in_order_of, without_initvals

LATENT = " (latent)"  # after a variable's prior
_READ = WeakKeyDictionary[Declaration, tuple[list, Roles]]()


def is_model(x: Any) -> bool:
    return hasattr(x, "free_RVs")


class Source(Declaration):
    """A `pm.Model`, or a function from data to one, with what its graph cannot tell."""

    def __new__(cls, *args: Any) -> Source:
        return super().__new__(cls)  # its arguments are code, which is never copied or saved

    def __init__(self, source: Any, latents: list[str] | None, potentials: dict[str, str]) -> None:
        super().__init__()
        if not (is_model(source) or callable(source)):
            wanted = "a pm.Model or a function that returns one"
            raise InputError(f"from_pymc takes {wanted}, not {source!r:.40}.")
        check_known("role of a Potential", potentials.values(), ["prior", "likelihood"])
        self.source, self.latents, self.potentials = source, latents, potentials
        self.ready = is_model(source)

    def __repr__(self) -> str:
        name = self.source.name if self.ready else getattr(self.source, "__name__", "")
        return f"from_pymc({name or 'model'})"

    def build(self, data: Any) -> Any:
        if self.ready and data is not None:
            raise InputError(
                "A ready pm.Model holds its own data. To fit other data, give from_pymc a "
                "function that takes the data and returns the model."
            )
        imputing = hushed(pm.exceptions.ImputationWarning)
        with plain.counts_checked(), imputing, np.errstate(invalid="ignore"):
            try:
                model = self.source if self.ready else self.source(data)
            except KeyError as error:
                if not tables.is_table(data):
                    raise
                raise unknown("column", error.args[0], tables.as_frame(data).columns) from error
        if not is_model(model):
            raise InputError(f"The function must return its pm.Model, and returned {model!r:.40}.")
        return model


class FromPyMC(Problem):
    model: Source

    def __init__(self, model: Source, data: Any, declared: Any = None) -> None:
        self.model, self.data, self.parameters = model, kinds.owned(data), []
        self.given = declared or model.build(self.data)
        self.declared = declared = plain.without_dims(self.given)
        plain.require_all_rows(declared)
        self.coords, observed = dict[Any, Any](declared.coords), declared.observed_RVs
        self.held = {x.name: x.get_value() for x in declared.data_vars if hasattr(x, "get_value")}
        self.blocks  # noqa: B018 (a model that cannot be read fails here)
        with graphs.building():
            values = graphs.evaluate([declared.rvs_to_values[rv] for rv in observed])
        self.responses = {rv.name: np.array(x) for rv, x in zip(observed, values, strict=True)}
        for name, y in self.responses.items():
            if len(bad := y[~np.isfinite(y)]):
                raise InputError(f"The data of {name!r} hold {bad[0]}. Remove that row.")
            tables.require_size(repr(name), y.ravel())

    @cached_property
    def roles(self) -> Roles:
        model, source = self.declared, self.model
        parts = [*model.named_vars.values(), *model.rvs_to_initial_values.values()]
        parts += [*model.rvs_to_transforms.values(), source.latents, source.potentials]
        read, roles = _READ.get(source, ((), None))
        if not (
            roles and len(read) == len(parts) and all(map(operator.is_, read, parts, strict=True))
        ):
            roles = Roles(model, source.latents, source.potentials)
        if source.ready:  # so that it is read again only if the user has added to it
            _READ[source] = parts, roles
        return roles

    @cached_property
    def values(self) -> Values:
        return Values(self.held)

    @cached_property
    def target(self) -> Target:
        known = {"constant": 0.0, "extra_starts": 1, "unimodal": False, "bounded_by_prior": True}
        return builder.build(self.roles, self.values, self.read, proper=self.proper, **known)

    def described(self) -> Heading:
        roles = self.roles
        with graphs.building():
            texts = [wording.distribution(rv, self.declared) for rv in roles.free]
        marks = [LATENT * (rv in roles.latent) for rv in roles.free]
        priors = [(rv.name, x + mark) for rv, x, mark in zip(roles.free, texts, marks, strict=True)]
        priors += [(x.name, "Potential") for x in roles.prior_terms]
        rows = sum(len(np.atleast_1d(x)) for x in self.responses.values())
        words, dropped = counted(rows, "observation"), self._missing(roles.missing)
        return Heading(repr(self.model), priors, rows, dropped, words)

    def _missing(self, rvs: list) -> int:
        """How many values these variables stand in for."""
        with graphs.building():
            middles = graphs.initial_points(self.declared, {}) if rvs else {}
            points = graphs.evaluate([middles[self.declared[rv.name]] for rv in rvs])
        return sum(x.size for x in points)

    def deterministic(self, name: str) -> Derived:
        sample = self.variables(self.start)
        return implied.deterministic(self.declared, name, sample, self.held, self.coords)

    def lengths(self) -> set[int]:
        ys = [y for y in self.responses.values() if y.ndim]
        gaps = self._missing(self.roles.missing)
        return {count for y in ys for count in (len(y), y.size, len(y) + gaps)}

    def as_given(self) -> Any:
        return self.pymc() if self.given is self.declared else self.given

    def _copy(self) -> Any:
        """The model with the data that it was fitted on."""
        model = without_initvals(self.declared)
        for name, value in self.held.items():
            model[name].set_value(value)
        return model

    def pymc(self) -> Any:
        same = (np.array_equal(self.declared[name].get_value(), x) for name, x in self.held.items())
        return self.declared if all(same) else self._copy()

    def block(self, name: str, shape: tuple[int, ...]) -> Block:
        return builder.block_of(self.declared, name, shape, self.coords)

    def observed(self) -> dict[str, dict[Block, np.ndarray]]:
        found = {self.block(name, x.shape): x for name, x in self.responses.items()}
        return {"observed_data": found} if found else {}

    def observations(self, point: np.ndarray, most: int | None) -> tuple[list[Observations], None]:
        found, table = [], kinds.named(self.data) if tables.is_table(self.data) else {}
        for x in observations(self.roles, self.values, self.variables(point[None]), self.pymc):
            if self.responses[x.name].ndim == 1:
                x = x._replace(
                    index=self._index(_complete(self.data, len(x.y)), x.name, len(x.y), x.y)
                )
            found.append(x._replace(predictors=as_in(table, x.predictors)))
        return found, None

    def log_likelihood(self, values: np.ndarray) -> float:
        """With every Potential. NaN where it is simulated, and so never the same twice."""
        model = self.pymc()
        if any(isinstance(rv.owner.op, SimulatorRV) for rv in model.observed_RVs):
            return np.nan
        terms = [*model.observed_RVs, *model.potentials]
        found = forward.log_densities(model, self.variables(values[None]), terms)
        return float(sum(x.sum() for x in found.values()))

    def extended(self, more: Any) -> FromPyMC:
        both = FromPyMC(self.model, more if self.model.ready else kinds.joined(self.data, more))
        same = self.heading.priors == both.heading.priors
        if same and self.own_labels == both.own_labels and not self.obstacle:
            # The prior's log density at a few fixed points tells one prior from another.
            points = np.outer([0.1, -0.7, 2.3], np.ones(len(self.target.centre)))
            old, new = (Density(x.target, likelihood=0.0).values(points) for x in (self, both))
            same = np.allclose(old, new, rtol=1e-12)
        if not same:
            raise InputError(
                "The model's priors change with its data, so update cannot hold them fixed. Give "
                "them fixed numbers, or refit on all the rows."
            )
        return both

    def first(self, count: int) -> FromPyMC:
        def head(x: Any) -> Any:
            return x[:count] if np.ndim(x) else x

        if isinstance(data := self.data, Mapping):
            return FromPyMC(self.model, {name: head(x) for name, x in data.items()})
        if isinstance(data, tuple):
            return FromPyMC(self.model, tuple(map(head, data)))
        return FromPyMC(self.model, count if self.model.ready else data[:count])

    def at(self, new: Any, probe: Arrays) -> Predicting:
        fitted = self.pymc()
        response = new_rows.Response(fitted)
        y = np.atleast_1d(self.responses[response.observed.name])
        response = new_rows.Response(fitted, rows := len(y) + self._missing(response.gaps))
        response.require_independent(probe, y)
        data = self.held if self.model.ready else _complete(self.data, rows)
        if new is None:
            index = self._index(data, response.name, rows, y)
            return index, np.arange(rows), lambda chunk: iter([(response, slice(None))])

        def build(columns: Arrays) -> new_rows.Response:
            size, table = len(next(iter(columns.values()))), kinds.with_columns(data, columns)
            if self.model.ready:
                return new_rows.Response(fitted, size, {name: table[name] for name in columns})
            return new_rows.Response(plain.without_dims(self.model.build(table)), size)

        per_row = [x.name for x in self.blocks if rows in x.shape]
        return new_rows.Trials(response, rows, data, build, probe, per_row).on(new)

    def _index(self, data: Any, name: str, rows: int, y: np.ndarray) -> pd.Index:
        """The fitted rows' labels: the data's own, or else the response's coordinates."""
        if isinstance(data, pd.DataFrame | pd.Series) and len(data) == rows:
            columns = [x.dropna().to_numpy() for _, x in pd.DataFrame(data).items()]
            numbers = [x for x in columns if x.dtype.kind in "biuf"]
            alike = [x for x in numbers if np.array_equal(np.sort(x), np.sort(y))]
            if not alike or any(np.array_equal(x, y) for x in alike):  # else the model sorted them
                return data.index
        (dim,) = self.declared.named_vars_to_dims.get(name) or [None]
        labels = self.coords.get(dim) or ()
        index = pd.Index(list(labels)) if len(labels) == rows else pd.RangeIndex(rows)
        return index.rename(dim) if len(labels) == rows and index.nlevels == 1 else index

    def with_responses(self, responses: Iterator[Arrays]) -> Iterator[FromPyMC]:
        if len(self.declared.potentials) > len(self.roles.prior_terms):
            raise InputError("A Potential's data cannot be simulated. Declare them as observed.")
        holders = {name: pytensor.shared(x, f"{name}_new") for name, x in self.responses.items()}
        with graphs.building():
            model = in_order_of(self.declared, pm.observe(self._copy(), holders))
        base = FromPyMC(self.model, None, model)
        for new in responses:
            named = {f"{name}_new": np.array(x) for name, x in new.items()}
            replica = copy.copy(base)
            values = Values(self.held | named)
            replica.roles, replica.derived = base.roles, self.derived
            replica.target = replace(base.target, values=values, starts=self.target.starts)
            yield replica


def _complete(data: Any, rows: int) -> Any:
    """The rows without a gap, if the model kept just as many."""
    complete = data.dropna() if isinstance(data, pd.DataFrame | pd.Series) else None
    return complete if complete is not None and len(complete) == rows else data
