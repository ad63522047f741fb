"""A user's own PyMC model behind the same interface."""

import warnings
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import pymc as pm
import pytensor

from bayescoin import repeats
from bayescoin.engine import forward, graphs, variants
from bayescoin.engine.target import Block, Target
from bayescoin.errors import InputError, listed, unknown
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
        with graphs.BUILDING, warnings.catch_warnings():
            warnings.simplefilter("ignore", pm.exceptions.ImputationWarning)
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
        data = (
            data.copy() if isinstance(data, pd.DataFrame | pd.Series | np.ndarray | list) else data
        )
        return Own(self, self.build(data), data)

    def _template(self, n: Any) -> "Own":
        if self.ready:
            problem = self._problem(None)
            if n is not None and repeats.size(n) != problem.heading.rows:
                raise InputError(
                    f"A ready pm.Model has its own size, {problem.heading.rows:,}. Leave n out."
                )
            return problem
        return self._problem(n if tables.is_table(n) or np.ndim(n) else np.ones(repeats.size(n)))


class Own(Problem):
    def __init__(self, model: FromPyMC, declared: Any, data: Any) -> None:
        self.model, self.declared, self.data = model, declared, data
        with graphs.BUILDING:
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
        with graphs.BUILDING:
            texts = [
                (rv.name, pm.printing.str_for_dist(rv).split("~", 1)[-1].strip())
                for rv in self.roles.free
            ]
            dropped = sum(
                x.size
                for x in graphs.evaluate(
                    [pm.distributions.distribution.support_point(rv) for rv in self.roles.ignored]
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
        with graphs.BUILDING:
            return variants.target_of(
                self.roles, self.blocks, sum(x.size for x in self.responses.values())
            )

    def _copy(self, changes: Mapping[str, Any]) -> Any:
        """The model with the data that it was fitted on, but for the changes."""
        with graphs.BUILDING:
            copy = variants.without_initvals(self.declared)
        for name, value in (self._data | dict(changes)).items():
            copy[name].set_value(np.asarray(value, dtype=copy[name].dtype))
        return copy

    def pymc(self, flat: bool = False) -> Any:
        with graphs.BUILDING:
            if flat:
                return variants.flat_variant(self.roles)
        same = all(
            np.array_equal(self.declared[name].get_value(), x) for name, x in self._data.items()
        )
        return self.declared if same else self._copy({})

    def observed(self) -> dict[str, dict[Block, np.ndarray]]:
        model = self.declared
        found = {
            variants.block(model, model[name], x.shape): x for name, x in self.responses.items()
        }
        return {"observed_data": found} if found else {}

    def extended(self, more: Any) -> "Own":
        return self.model._problem(more if self.model.ready else tables.joined(self.data, more))

    def first(self, count: int) -> "Own":
        data = self.data
        if isinstance(data, Mapping):
            return self.model._problem({k: x[:count] if np.ndim(x) else x for k, x in data.items()})
        return self.model._problem(count if self.model.ready else data[:count])

    def at(self, new: Any, chunk: int) -> tuple[Any, np.ndarray, Iterator[Any]]:
        if len(self.responses) != 1:
            raise InputError(
                f"predict needs one observed variable, and the model has {len(self.responses)}. "
                "Use to_arviz('posterior_predictive')."
            )
        (rows,) = (x.size for x in self.responses.values())
        if new is None:
            return pd.RangeIndex(rows), np.arange(rows), iter([self.pymc()])
        frame = tables.as_frame(new)
        count, models = (
            len(frame),
            (self._on(frame.iloc[at : at + chunk], new) for at in range(0, len(frame), chunk)),
        )
        return frame.index, np.arange(count), models

    def _on(self, frame: pd.DataFrame, new: Any) -> Any:
        """The model on new rows. Columns that they lack, such as the response, get stand-ins."""
        (fitted,) = self.responses.values()
        old = self._data if self.model.ready else self.data
        if not tables.is_table(old):
            return self.model.build(np.resize(fitted, len(frame)))
        old = old if isinstance(old, Mapping) else tables.as_frame(old)
        columns = {name: frame[name].to_numpy() for name in frame if name in old}
        for name in old:
            if (name not in columns and np.shape(old[name])[:1] == fitted.shape[:1]) or (
                name not in columns and not self.model.ready and np.ndim(old[name])
            ):
                columns[name] = np.resize(
                    np.asarray(old[name]), (len(frame), *np.shape(old[name])[1:])
                )
        model, other = (self._with(columns), self._with(self._shuffled(columns, frame, old)))
        probe = self.variables(self.target.declared(self.target.centre[None] + 0.1))
        one, two = (next(iter(forward.simulated(m, probe, 0).values())) for m in (model, other))
        if (
            one.size != len(frame)
            or not np.array_equal(one, two, equal_nan=True)
            or not set(frame) & set(old)
        ):
            raise InputError(
                f"The new rows must hold every predictor of the model. They have {listed(frame)}, "
                f"and the model's data are {listed(old) or 'not pm.Data'}."
            )
        return model

    def _shuffled(self, columns: dict[str, Any], frame: pd.DataFrame, old: Any) -> dict[str, Any]:
        """Other stand-ins, to show whether a prediction depends on them."""
        return {
            name: (
                x
                if name in frame
                else np.resize(
                    (
                        np.unique(np.asarray(old[name]), axis=0 if x.ndim > 1 else None)[::-1]
                        if x.dtype != object
                        else x[::-1]
                    ),
                    x.shape,
                )
            )
            for name, x in columns.items()
        }

    def _with(self, columns: dict[str, Any]) -> Any:
        if self.model.ready:
            return self._copy(columns)
        return self.model.build(
            dict(self.data) | columns if isinstance(self.data, Mapping) else pd.DataFrame(columns)
        )

    def replicas(self, truth: np.ndarray, repeats: int, seed: int) -> Iterator["Problem"]:
        holders = {
            name: pytensor.shared(x, f"{name}_simulated") for name, x in self.responses.items()
        }
        order = [rv.name for rv in self.declared.free_RVs]
        with graphs.BUILDING:
            copy = pm.observe(self._copy({}), holders)
        copy.free_RVs.sort(key=lambda rv: order.index(rv.name))  # copying reorders them
        base = Own(self.model, copy, None)
        held = {x.name: x for x in base.target.values}
        for at in range(0, repeats, 100):
            values = self.variables(np.tile(truth, (min(100, repeats - at), 1)))
            drawn = forward.simulated(self.pymc(), values, [seed, at])
            for row in zip(*drawn.values(), strict=True):
                new = {
                    held[f"{name}_simulated"]: np.array(x)
                    for name, x in zip(drawn, row, strict=True)
                }
                replica = object.__new__(Own)
                replica.__dict__ = base.__dict__ | {
                    "target": replace(
                        base.target,
                        values=dict(base.target.values) | new,
                        extra_starts=0,
                        starts=self.target.starts,
                    )
                }
                yield replica

    def log_prior(self, values: np.ndarray) -> dict[str, np.ndarray]:
        model = self.pymc()
        marked = [model[name] for name, role in self.model.potentials.items() if role == "prior"]
        return forward.log_prior(model, self.variables(values), marked)

    def derived(self, values: np.ndarray) -> dict[Block, np.ndarray]:
        model = self.declared
        found = forward.deterministics(model, self.variables(values))
        return {variants.block(model, model[name], x.shape[1:]): x for name, x in found.items()}
