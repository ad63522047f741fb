"""A problem's labels: its parameters, its latents, and the quantities derived from them."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping
from functools import cached_property
from types import MappingProxyType
from typing import Any, Self

import numpy as np

from bayescoin.compile import forward
from bayescoin.compile.program import Values
from bayescoin.compile.target import split
from bayescoin.errors import InputError, unknown
from bayescoin.problem import builder, derived, implied
from bayescoin.problem.closed_forms import Exact
from bayescoin.problem.derived import Definition, Derived, Scope, Variables
from bayescoin.problem.hooks import Arrays
from bayescoin.problem.parameters import Block, Parameter
from bayescoin.problem.roles import Roles


class Labels(ABC):
    roles: Roles
    values: Values
    coords: dict[str, Any]
    parameters: list[Parameter]  # those that take their priors as text
    integrated: Block | None = None  # latents that the target has integrated out exactly
    asked: Mapping[str, Definition] = MappingProxyType({})  # what the user has derived
    saved_labels: Collection[str] | None = None  # a loaded fit implies no others

    @abstractmethod
    def deterministic(self, name: str) -> Derived:
        """One of the model's own."""

    @abstractmethod
    def lengths(self) -> set[int]:
        """How many rows of data each observed variable has."""

    def conditional(self, values: np.ndarray) -> Exact:
        """The distribution of `integrated`, given rows of the other labels' values."""
        raise NotImplementedError

    def with_modes(self, values: np.ndarray) -> np.ndarray:
        """Rows of the target's labels, followed by the mode of what it has integrated out."""
        return np.hstack([values, self.conditional(values).mode()]) if self.integrated else values

    @cached_property
    def read(self) -> dict[str, builder.Free]:
        """The variables that are known from the graph alone."""
        return builder.from_graph(self.roles, self.values, self.coords)

    @cached_property
    def blocks(self) -> list[Block]:
        own = [x.block for x in self.parameters] + [x.block for x in self.read.values()]
        return [*own, self.integrated] if self.integrated else own

    @cached_property
    def own_labels(self) -> list[str]:
        return [label for block in self.blocks for label in block.labels]

    @cached_property
    def labels(self) -> list[str]:
        return self.own_labels + [label for x in self.derived for label in x.block.labels]

    @property
    def latent_blocks(self) -> list[Block]:
        names = {rv.name for rv in self.roles.latent}
        return [x for x in self.blocks if x.name in names or x is self.integrated]

    @cached_property
    def latent_labels(self) -> set[str]:
        """With the quantities that depend on one."""
        return self.moved_by({label for block in self.latent_blocks for label in block.labels})

    @property
    def order(self) -> list[int]:
        """As printed: parameters, then what is derived, then latents. Empty if it is their own."""
        last = self.latent_blocks
        others = sorted(
            (x.block for x in self.derived if not x.replaces), key=lambda x: len(x.labels) > 1
        )
        blocks = list[Block]()
        for x in [*(x for x in self.blocks if x not in last), *others, *last]:
            blocks += [y.block for y in self.derived if y.replaces == x.name] or [x]
        place = {label: i for i, label in enumerate(self.labels)}
        order = [place[label] for x in blocks for label in x.labels]
        return [] if order == list(range(len(place))) else order

    def variables(self, values: np.ndarray) -> Arrays:
        """Rows of labelled values as the PyMC model's variables."""
        parts = split(values[:, : len(self.own_labels)], [block.shape for block in self.blocks])
        named = {block.name: part for block, part in zip(self.blocks, parts, strict=True)}
        pieced = [x for x in self.parameters if len(x.pieces) > 1]
        return named | {name: named[x.name][:, at] for x in pieced for name, at in x.pieces}

    @cached_property
    def start(self) -> np.ndarray:
        """One row of values that the model allows."""
        parts = [np.broadcast_to(np.ravel(x.start), len(x.labels)) for x in self.parameters]
        parts += [x.points[-1] for x in self.read.values()]
        return self.with_modes(np.concatenate(parts, axis=None, dtype=float)[None])

    # What is derived.

    @cached_property
    def deterministics(self) -> list[str]:
        model, own = self.roles.model, {x.name for x in self.blocks}
        if not (declared := [x.name for x in model.deterministics if x.name not in own]):
            return []
        return [x for x in forward.settled(model, self.variables(self.start)) if x in declared]

    @cached_property
    def implied(self) -> list[Derived]:
        found = list(
            implied.of_covariances(self.roles.model, [x.block for x in self.read.values()])
        )
        # PyMC adds some by itself: those just found, and the chances of an ordered response.
        others = {x.block.name for x in found} | {
            f"{x.name}_probs" for x in self.roles.model.basic_RVs
        }
        names = [x for x in self.deterministics if x not in others]
        model, own = self.roles.model, map(self.deterministic, names)
        return found + [x for x in own if implied.is_a_summary(model, x.block, self.lengths())]

    @cached_property
    def derived(self) -> list[Derived]:
        found = [x for x in self.implied if x.block.name not in self.asked]
        if self.saved_labels is not None:
            found = [x for x in found if x.block.labels[0] in self.saved_labels]
        for name, definition in self.asked.items():
            found.append(self._defined(name, definition, found))
        return found

    def _defined(self, name: str, definition: Definition, earlier: list[Derived]) -> Derived:
        scope = Scope([*self.blocks, *(x.block for x in earlier)])
        if isinstance(definition, str):
            return derived.of_text(name, definition, scope)
        if isinstance(definition, Block):
            return derived.lost(definition)
        if definition is not None:
            sample = Variables(self.variables(self.start), earlier)
            return derived.of_function(name, definition, scope, sample)
        if name not in self.deterministics:
            error = unknown("Deterministic", name, self.deterministics)
            raise InputError(f"{error} A new quantity takes a name, as in derive(gap='a - b').")
        return self.deterministic(name)

    @property
    def texts(self) -> list[tuple[str, str]]:
        """What the user has defined, with its text unless it is a function."""
        return [
            (k, x if isinstance(x, str) else "") for k, x in self.asked.items() if x is not None
        ]

    def deriving(self, asked: Mapping[str, Definition]) -> Self:
        """The same problem with these quantities. Nothing is compiled again."""
        new, stale = object.__new__(type(self)), ("labels", "latent_labels", "derived", "heading")
        vars(new).update({k: x for k, x in vars(self).items() if k not in stale}, asked=dict(asked))
        return new

    def derive(self, values: np.ndarray, first: int = 0) -> np.ndarray:
        """The derived labels, from rows of the others. `first` leaves out so many quantities."""
        variables = Variables(self.variables(values), self.derived)
        return np.hstack(
            [values[:, :0], *(variables.flat(x.block.name) for x in self.derived[first:])]
        )

    def quantity(self, label: str) -> Any:
        """One derived label, as a function of rows of the target's labels."""
        scope = Scope([x.block for x in self.derived])
        return lambda rows: scope.rows(
            Variables(self.variables(self.with_modes(rows)), self.derived), label
        )

    def moved_by(self, labels: set[str]) -> set[str]:
        """These labels, and the derived ones that change with them."""
        if not (labels and self.derived):
            return labels
        # Uneven moves, off any zero or symmetry of the start.
        uneven = np.cos(1.0 + np.arange(self.start.size)) * np.where(self.start, self.start, 1.0)
        chosen = np.isin(self.own_labels, list(labels))
        rows = self.start + uneven / 100 + np.outer([0, 0.5, -0.5], chosen) * uneven
        moved = ~(np.ptp(self.derive(rows), axis=0) == 0)
        return labels.union(np.array(self.labels[len(chosen) :])[moved].tolist())
