"""A user's own PyMC model behind the same interface."""

import copy
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd
import pymc as pm
import pytensor

from bayescoin import new_rows, repeats
from bayescoin.engine import forward, graphs, variants
from bayescoin.engine.density import Density
from bayescoin.engine.target import Block, Target
from bayescoin.errors import InputError, hushed, listed, unknown
from bayescoin.inputs import tables
from bayescoin.model import Model
from bayescoin.problem import Heading, Problem


def from_pymc(
    model: Any, *, latent: Sequence[str] | None = None, potentials: Mapping[str, str] | None = None
) -> Model:
    """Give a `pm.Model`, or a function `data -> pm.Model`, the verbs of the built-in models.

    `latent` names variables to integrate out where the graph cannot tell. `potentials` marks
    each `pm.Potential` as "prior" or "likelihood".
    """
    return FromPyMC(
        model, [latent] if isinstance(latent, str) else list(latent or []), dict(potentials or {})
    )


def _is_model(x: Any) -> bool:
    return hasattr(x, "free_RVs")


class FromPyMC(Model):
    def __new__(cls, *args: Any) -> "FromPyMC":
        return super().__new__(cls)  # its arguments are code, which is never copied or saved

    def __init__(self, source: Any, latent: list[str], potentials: dict[str, str]) -> None:
        if not (_is_model(source) or callable(source)):
            raise InputError(
                f"from_pymc takes a pm.Model or a function that returns one, not {source!r:.40}."
            )
        for role in potentials.values():
            if role not in ("prior", "likelihood"):
                raise unknown("role of a Potential", role, ["prior", "likelihood"])
        self.source, self.latent, self.potentials = source, latent, potentials
        self.ready = _is_model(source)

    @property
    def title(self) -> str:
        name = self.source.name if self.ready else getattr(self.source, "__name__", "")
        return f"from_pymc({name or 'model'})"

    def columns(self, available: list[str]) -> list[str]:
        return available

    def build(self, data: Any) -> Any:
        if self.ready:
            if data is not None:
                raise InputError(
                    "A ready pm.Model holds its own data. To fit other data, give from_pymc a "
                    "function that takes the data and returns the model."
                )
            return self.source
        if tables.is_lazy(data):
            raise InputError(
                "Your own model needs all rows at once. Load the table first, as with .compute()."
            )
        imputing = hushed(pm.exceptions.ImputationWarning)
        with graphs.building(), imputing, np.errstate(invalid="ignore"):
            try:
                model = self.source(data)
            except KeyError as error:
                if not tables.is_table(data):
                    raise
                raise unknown("column", error.args[0], tables.as_frame(data).columns) from error
        if not _is_model(model):
            raise InputError(f"The function must return its pm.Model, and returned {model!r:.40}.")
        return model

    def _problem(self, data: Any) -> "Own":
        data = data if tables.is_lazy(data) else tables.owned(data)
        return Own(self, self.build(data), data)

    def _template(self, n: Any) -> "Own":
        if self.ready:
            problem = self._problem(None)
            if n is not None and repeats.size(n) != problem.heading.rows:
                raise InputError(
                    f"A ready pm.Model has its own size, {problem.heading.rows:,}. Leave n out."
                )
            return problem
        if not isinstance(n, Integral):
            return self._problem(n)
        try:
            return self._problem(np.ones(repeats.size(n)))
        except (IndexError, KeyError, AttributeError, TypeError) as error:
            raise InputError(
                "For this model, n is data like those it takes, whose responses get replaced."
            ) from error


class Own(Problem):
    def __init__(self, model: FromPyMC, declared: Any, data: Any) -> None:
        self.model, self.declared, self.data = model, declared, data
        with graphs.building():
            self.roles = roles = variants.Roles(declared, model.latent, model.potentials)
            self.blocks = variants.blocks_of(roles)
            names = [rv.name for rv in declared.observed_RVs]
            values = graphs.evaluate([declared.rvs_to_values[rv] for rv in declared.observed_RVs])
            self.responses = dict(zip(names, map(np.array, values), strict=True))
            self._data = {
                x.name: x.get_value() for x in declared.data_vars if hasattr(x, "get_value")
            }
        for name, value in self.responses.items():
            if not np.isfinite(value).all():
                raise InputError(
                    f"The data of {name!r} hold {value[~np.isfinite(value)][0]}. Remove that row."
                )
            tables.require_size(repr(name), value.ravel())
        if roles.discrete:
            self.obstacle = (
                f"{listed(roles.discrete)} is discrete, and neither the optimiser nor NUTS can move"
                " it. Sum it out of the model, or fit each of its values in turn."
            )
        if roles.flat:
            self.no_evidence = f"the prior on {listed(roles.flat)} is improper"
        elif roles.unmarked:
            self.no_evidence = (
                f"the Potential {listed(roles.unmarked)} is not marked as prior or likelihood"
            )

    @cached_property
    def heading(self) -> Heading:  # type: ignore[override]
        with graphs.building():
            texts = [
                (rv.name, pm.printing.str_for_dist(rv).split("~", 1)[-1].strip())
                for rv in self.roles.free
            ]
            dropped = sum(
                x.size
                for x in graphs.evaluate(
                    [pm.distributions.distribution.support_point(rv) for rv in self.roles.missing]
                )
            )
        latent = {rv.name for rv in self.roles.latent}
        priors = [(name, text + " (latent)" * (name in latent)) for name, text in texts]
        priors += [
            (name, "Potential") for name, role in self.model.potentials.items() if role == "prior"
        ]
        rows = sum(len(np.atleast_1d(x)) for x in self.responses.values())
        return Heading(
            self.model.title, priors, rows, dropped, f"{rows:,} observation{'s' * (rows != 1)}"
        )

    @cached_property
    def target(self) -> Target:  # type: ignore[override]
        with graphs.building():
            target = variants.target_of(self.roles, self.blocks)
        for column in target.columns:
            tables.require_size("a column of the model's data", column)
        return target

    def _copy(self) -> Any:
        """The model with the data that it was fitted on."""
        with graphs.building():
            model = variants.without_initvals(self.declared)
        for name, value in self._data.items():
            model[name].set_value(value)
        return model

    def pymc(self, flat: bool = False) -> Any:
        with graphs.building():
            if flat:
                return variants.flat_variant(self.roles)
        same = all(
            np.array_equal(self.declared[name].get_value(), x) for name, x in self._data.items()
        )
        return self.declared if same else self._copy()

    def observed(self) -> dict[str, dict[Block, np.ndarray]]:
        model = self.declared
        found = {
            variants.block(model, model[name], x.shape): x for name, x in self.responses.items()
        }
        return {"observed_data": found} if found else {}

    def extended(self, more: Any) -> "Own":
        both = self.model._problem(more if self.model.ready else tables.joined(self.data, more))
        same = self.heading.priors == both.heading.priors
        if same and self.labels == both.labels and not self.obstacle:
            same = np.allclose(self._prior_probe(), both._prior_probe(), rtol=1e-12)
        if not same:
            raise InputError(
                "The model's priors change with its data, so update cannot hold them fixed. Give "
                "them fixed numbers, or refit on all the rows."
            )
        return both

    def _prior_probe(self) -> np.ndarray:
        """The prior's log density at a few fixed points, which tells one prior from another."""
        density = Density(self.target, 1.0, likelihood=0.0)
        points = np.outer([0.1, -0.7, 2.3], np.ones(density.size))
        return density.values(points)

    def first(self, count: int) -> "Own":
        data = self.data
        if isinstance(data, tuple):
            return self.model._problem(tuple(x[:count] if np.ndim(x) else x for x in data))
        if isinstance(data, Mapping):
            return self.model._problem({k: x[:count] if np.ndim(x) else x for k, x in data.items()})
        return self.model._problem(count if self.model.ready else data[:count])

    def at(self, new: Any, chunk: int) -> tuple[Any, np.ndarray, Iterator[Any]]:
        if len(self.responses) != 1:
            raise InputError(
                f"predict needs one observed variable, and the model has {len(self.responses)}. "
                "Use to_arviz('posterior_predictive')."
            )
        (response,) = self.responses.values()
        if response.ndim > 1:
            raise InputError(
                "predict needs one number for each row. Use to_arviz('posterior_predictive')."
            )
        if new is None:
            return (
                pd.RangeIndex(response.size),
                np.arange(response.size),
                iter([(self.pymc(), slice(None))]),
            )
        data = self._data if self.model.ready else self.data
        data = (
            tables.as_frame(data)
            if tables.is_table(data) and not isinstance(data, Mapping)
            else data
        )
        old = new_rows.columns_of(
            data, len(data) if isinstance(data, pd.DataFrame) else response.size
        )
        new = new if isinstance(new, Mapping) else tables.as_frame(new)
        count = max((len(x) for _, x in new.items() if np.ndim(x)), default=0)
        given = {name: x for name, x in new_rows.columns_of(new, count).items() if name in old}
        if not given:
            raise InputError(
                "The new rows hold none of the model's columns"
                f" ({listed(old) or 'it has no pm.Data or table'}). For its own rows, call"
                " predict()."
            )
        whole = ~np.any([pd.isna(x).reshape(count, -1).any(axis=1) for x in given.values()], axis=0)
        probe = self.variables(self.target.declared(self.target.centre[None] + 0.1))

        fitted = self.pymc()

        def build(columns: dict[str, np.ndarray]) -> Any:
            if self.model.ready:
                return new_rows.Resized(fitted, columns)
            if isinstance(data, Mapping):
                return self.model.build(dict(data) | columns)
            types = {k: x for k, x in data.dtypes.items() if isinstance(x, pd.CategoricalDtype)}
            return self.model.build(pd.DataFrame(columns).astype(types))

        def trial(model: Any, rows: int) -> np.ndarray:
            return forward.by_row(model, probe, rows)

        models = (
            new_rows.model_on(
                build, trial, old, {name: x[whole][at : at + chunk] for name, x in given.items()}
            )
            for at in range(0, whole.sum(), chunk)
        )
        index = new.index if isinstance(new, pd.DataFrame) else pd.RangeIndex(count)
        return index, np.where(whole, whole.cumsum() - 1, -1), models

    def replicas(self, truth: np.ndarray, repeats: int, seed: int) -> Iterator["Problem"]:
        if self.roles.unmarked or "likelihood" in self.model.potentials.values():
            raise InputError(
                "A Potential holds data that cannot be simulated. Declare them as observed."
            )
        holders = {
            name: pytensor.shared(x, f"{name}_simulated") for name, x in self.responses.items()
        }
        order = [rv.name for rv in self.declared.free_RVs]
        with graphs.building():
            model = pm.observe(self._copy(), holders)
        model.free_RVs.sort(key=lambda rv: order.index(rv.name))  # copying reorders them
        base = Own(self.model, model, None)
        held = {x.name: x for x in base.target.values}
        for at in range(0, repeats, 100):
            values = self.variables(np.tile(truth, (min(100, repeats - at), 1)))
            drawn = forward.simulated(self.pymc(), values, [seed, at])
            for row in zip(*drawn.values(), strict=True):
                new = {
                    held[f"{name}_simulated"]: np.array(x)
                    for name, x in zip(drawn, row, strict=True)
                }
                replica = copy.copy(base)
                replica.target = replace(
                    base.target,
                    values={**base.target.values, **new},
                    starts=self.target.starts,
                )
                yield replica

    def log_prior(self, values: np.ndarray) -> dict[str, np.ndarray]:
        model = self.pymc()
        marked = [model[name] for name, role in self.model.potentials.items() if role == "prior"]
        return forward.log_prior(model, self.variables(values), marked)

    def derived(self, values: np.ndarray) -> dict[Block, np.ndarray]:
        model = self.declared
        found = forward.deterministics(model, self.variables(values))
        return {variants.block(model, model[name], x.shape[1:]): x for name, x in found.items()}
