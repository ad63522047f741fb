"""A compiled program bound to one set of numbers."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal, NamedTuple

import numpy as np

from bayescoin.compile import kernel
from bayescoin.compile.centring import Switched
from bayescoin.compile.pace import Pace, cores
from bayescoin.compile.program import Program, Values

MOST_LANDMARKS = 1000  # of each column


def split(flat: np.ndarray, shapes: Sequence[tuple[int, ...]]) -> list[np.ndarray]:
    """Cut the last axis into arrays of the given shapes."""
    ends = np.cumsum([math.prod(shape) for shape in shapes])
    pieces = np.split(flat, ends[:-1], axis=-1)
    return [x.reshape((*flat.shape[:-1], *shape)) for x, shape in zip(pieces, shapes, strict=True)]


class Machine(NamedTuple):
    """The kernel, its table of addresses, and the arrays that those point into."""

    kernel: Any
    table: np.ndarray
    arrays: list[np.ndarray]


@dataclass(frozen=True)
class Target:
    """What the optimiser and the sampler work on. Its vectors have an entry for each coordinate."""

    program: Program
    values: Values
    shapes: list[tuple[int, ...]]  # of what the kernel takes for each free variable
    sizes: list[int]  # of each free variable as declared
    labels: list[str]
    order: np.ndarray  # for each label, its place among those declared values
    natural: np.ndarray  # lower and upper bounds of the MLE
    support: np.ndarray  # the same within the prior's support; equal under a point prior
    starts: list[np.ndarray]
    centre: np.ndarray  # the middle of the prior
    latent: np.ndarray  # which coordinates the point estimates integrate out
    constant: float  # log-likelihood that compression dropped
    proper: bool  # whether the prior is known to be a distribution
    extra_starts: int  # climbs that an exploration may always make; 0: the MLE needs none
    unimodal: bool  # proved of the posterior
    spikes: Literal["", "mixture", "tails"]  # see optimise/spikes.py
    bounded_by_prior: bool  # the prior's support is the only range known

    @cached_property
    def machine(self) -> Machine:
        function, arrays = self.program.bind(self.values)
        return Machine(function, kernel.table(self.shapes, arrays), arrays)

    @cached_property
    def pace(self) -> Pace:
        return Pace(cores() if kernel.is_plain(self.machine.kernel) else 1)

    @cached_property
    def cost(self) -> int:
        """The values that one evaluation reads."""
        return len(self.centre) + sum(x.size for x in self.machine.arrays)

    @property
    def columns(self) -> list[np.ndarray]:
        """The vectors of real numbers that the kernel reads, unless they are constant."""
        arrays = [x for x in self.machine.arrays if x.ndim == 1 and x.dtype.kind == "f"]
        return [x for x in arrays if x.size and x.max() > x.min()]

    @cached_property
    def landmarks(self) -> np.ndarray:
        """Some of the data's own values."""
        values = np.concatenate([[0], *(x[:: len(x) // MOST_LANDMARKS + 1] for x in self.columns)])
        return values[np.isfinite(values)]

    @cached_property
    def prior_draws(self) -> np.ndarray:
        """Of the inputs that are not latent, each variable drawn with the others at the middle."""
        middle = self.program.declared(self.values, split(self.centre[None], self.shapes))
        return self.program.drawn(self.values, [x[0] for x in middle], self.shapes)

    def declared(self, points: np.ndarray) -> np.ndarray:
        """The labelled values, a row for each row of the kernel's inputs."""
        if self.program.transforms:
            parts = self.program.declared(self.values, split(points, self.shapes))
            points = np.hstack([part.reshape(len(points), -1) for part in parts])
        return points.take(self.order, axis=1)  # which keeps them by row, as saved draws are

    def inputs(self, declared: np.ndarray) -> np.ndarray:
        """The inverse of `declared`."""
        like = self.program.declared(self.values, split(self.centre[None], self.shapes))
        each = split(declared[:, np.argsort(self.order)], [x.shape[1:] for x in like])
        rows = (self.program.inputs(self.values, list(x)) for x in zip(*each, strict=True))
        return np.array([np.concatenate(row, axis=None) for row in rows])

    @property
    def switched(self) -> dict[str, np.ndarray]:
        """The coordinates of each latent that can be centred, by the name of its switch."""
        each = self.program.transforms.items()
        return {
            x.centred.name: self._places[rv].ravel() for rv, x in each if isinstance(x, Switched)
        }

    def centred(self, switches: list[str]) -> Target:
        values = Values({**self.values.named, **dict.fromkeys(switches, np.array(1.0))})
        values.update({x: own for x, own in self.values.items() if x.name not in switches})
        other = replace(self, values=values)
        middle, *starts = other.inputs(self.declared(np.array([self.centre, *self.starts])))
        return replace(other, centre=middle, starts=starts)

    @cached_property
    def _places(self) -> dict[Any, np.ndarray]:
        places = split(np.arange(len(self.centre)), self.shapes)
        return dict(zip(self.program.free, places, strict=True))

    def over_sources(self, values: np.ndarray) -> np.ndarray:
        """For each label, the greatest of these over the coordinates that make it."""
        each = zip(self._places.values(), self.sizes, strict=True)
        found = [
            np.full(size, values[at].max()) if self.transformed[at].any() else values[at].ravel()
            for at, size in each
        ]
        return np.concatenate(found)[self.order]

    def _behind(self, name: str) -> np.ndarray:
        mask = np.zeros(len(self.centre), dtype=bool)
        for rv, transform in self.program.transforms.items():
            mask[self._places[rv]] = not name or getattr(transform, "name", "") == name
        return mask

    @cached_property
    def transformed(self) -> np.ndarray:
        """The coordinates behind one of PyMC's transforms, such as the simplex's."""
        return self._behind("") & ~self.circular

    @cached_property
    def circular(self) -> np.ndarray:
        """The coordinates that are angles. The density repeats with each turn of one."""
        return self._behind("circular")

    @cached_property
    def coordinate(self) -> np.ndarray:
        """For each label, the coordinate that is that parameter, or -1 behind a transform."""
        if not self.program.transforms:
            return self.order
        return self.over_sources(np.where(self.transformed, -1, np.arange(len(self.centre))))

    @cached_property
    def latent_labels(self) -> np.ndarray:
        return self.over_sources(self.latent)

    def is_latent(self, label: int) -> bool:
        """Labels past the target's own are latents that the program has integrated out."""
        return label >= len(self.labels) or bool(self.latent_labels[label])

    def own_coordinate(self, label: int) -> int:
        """The coordinate that is this parameter; -1 for a latent or one behind a transform."""
        return -1 if self.is_latent(label) else int(self.coordinate[label])

    @cached_property
    def eliminated(self) -> np.ndarray:
        """The latent coordinates, the largest variable's first: those are the least coupled."""
        each = sorted(
            (self._places[rv].ravel() for rv in self.program.latent), key=len, reverse=True
        )
        order = np.concatenate(each)
        return order[self.support[0, order] < self.support[1, order]]

    @cached_property
    def memo(self) -> dict[str, Any]:
        """What its several densities have found out and can share."""
        return {}

    @cached_property
    def curved(self) -> np.ndarray:
        """The coordinates that a transform bends, which the first of an ordered vector is not."""
        curved = self.transformed & ~self._behind(Switched.name)
        if len(tried := np.flatnonzero(curved & ~self.latent)):
            anywhere, steps = self.centre + 0.37, tried[:, None] == np.arange(len(curved))
            own = ~self.latent_labels
            middle, ahead, back = (self.declared(anywhere + x * steps)[:, own] for x in (0, 1, -1))
            bend, rise = np.abs(ahead + back - 2 * middle), np.abs(ahead - back)
            curved[tried] = ~(bend.max(axis=1) < 1e-3 * rise.max(axis=1))
        return curved

    @property
    def simplexes(self) -> list[np.ndarray]:
        """The coordinates of each vector of shares."""
        transforms = self.program.transforms
        blocks = [self._places[rv] for rv, t in transforms.items() if t and t.name == "simplex"]
        return [row for at in blocks for row in at.reshape(-1, at.shape[-1])]
