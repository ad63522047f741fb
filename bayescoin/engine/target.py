"""A compiled program bound to one set of numbers, and the names of what it estimates."""

import itertools
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from bayescoin.engine import kernel
from bayescoin.engine.program import Program, Values


@dataclass(frozen=True, eq=False)
class Block:
    """One variable of the posterior: its name, and the labels along each of its dimensions."""

    name: str
    coords: Mapping[str, Sequence[Any]] = field(default_factory=dict)
    bare: bool = False  # label by the coordinate alone, as a regression's terms are

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(len(labels) for labels in self.coords.values())

    @property
    def labels(self) -> list[str]:
        if not self.coords:
            return [self.name]
        cells = (", ".join(map(str, cell)) for cell in itertools.product(*self.coords.values()))
        return [cell if self.bare else f"{self.name}[{cell}]" for cell in cells]


def split(flat: np.ndarray, shapes: Sequence[tuple[int, ...]]) -> list[np.ndarray]:
    """Cut the last axis into arrays of the given shapes."""
    ends = np.cumsum([math.prod(shape) for shape in shapes])
    pieces = np.split(flat, ends[:-1], axis=-1)
    return [x.reshape((*flat.shape[:-1], *shape)) for x, shape in zip(pieces, shapes, strict=True)]


@dataclass(frozen=True)
class Target:
    """What the optimiser and the sampler work on.

    Its vectors have one entry for each coordinate that the kernel takes.
    """

    program: Program
    values: Values
    shapes: list[tuple[int, ...]]
    blocks: list[Block]
    order: np.ndarray  # for each label, its place among the program's declared values
    natural: np.ndarray  # lower and upper bounds of the MLE
    support: np.ndarray  # the same within the prior's support; equal under a point prior
    starts: list[np.ndarray]
    centre: np.ndarray  # the middle of the prior
    latent: np.ndarray  # which coordinates the point estimates integrate out
    constant: float = 0.0  # log-likelihood that compression dropped
    proper: bool = True  # whether the prior is known to be a distribution
    log_mass: Callable[[], float] | None = None  # of the prior within its bounds, where known
    extra_starts: int = 0  # climbs that an exploration may always make; 0: the MLE needs none
    unimodal: bool = False  # proved of the posterior
    # Unbounded peaks that are not the answer: a "mixture"'s component on one value, or a Student t
    # on one value with the rest in its "tails".
    spikes: str = ""
    bounded_by_prior: bool = False  # the prior's support is the only range known
    no_mle: str = ""  # why the flat-prior variant cannot be derived
    # Latents that the program has integrated out exactly: their block, and their closed
    # form given rows of the other parameters.
    hidden: tuple[Block, Callable[[np.ndarray], Any]] | None = None

    @property
    def all_blocks(self) -> list[Block]:
        return [*self.blocks, self.hidden[0]] if self.hidden else self.blocks

    @cached_property
    def labels(self) -> list[str]:
        return [label for block in self.all_blocks for label in block.labels]

    @cached_property
    def machine(self) -> tuple[int, int, Any]:
        """Addresses of the kernel and of its table, and what must outlive them."""
        function, arrays = self.program.bind(self.values)
        table = kernel.table(self.shapes, arrays)
        return function.address, table.ctypes.data, (function, table, arrays)

    @cached_property
    def cost(self) -> int:
        """The values that one evaluation reads."""
        return len(self.centre) + sum(x.size for x in self.machine[2][2])

    @property
    def columns(self) -> list[np.ndarray]:
        """The vectors of real numbers that the kernel reads, unless they are constant."""
        arrays = [x for x in self.machine[2][2] if x.ndim == 1 and x.dtype.kind == "f"]
        return [x for x in arrays if x.size and x.max() > x.min()]

    @cached_property
    def landmarks(self) -> np.ndarray:
        """Some of the data's own values."""
        values = np.concatenate([[0.0], *(x[:: len(x) // 1000 + 1] for x in self.columns)])
        return values[np.isfinite(values)]

    @cached_property
    def prior_draws(self) -> np.ndarray:
        """Rows of inputs, each variable drawn with the others at the middle. NaN if it has none."""
        middle = self.program.declared(self.values, split(self.centre[None], self.shapes))
        return self.program.drawn(self.values, [x[0] for x in middle], self.shapes)

    def replay(self, inputs: np.ndarray) -> None:
        self.program.replay(self.values, split(inputs, self.shapes))

    def is_latent(self, label: int) -> bool:
        return label >= len(self.sources) or bool(self.latent[self.sources[label]].any())

    def own_coordinate(self, label: int) -> int:
        """The coordinate that is this parameter; -1 for a latent or one behind a transform."""
        return -1 if self.is_latent(label) else int(self.coordinate[label])

    def declared(self, points: np.ndarray) -> np.ndarray:
        """The labelled values, a row for each row of the kernel's inputs."""
        if self.program.transforms:
            parts = self.program.declared(self.values, split(points, self.shapes))
            points = np.hstack([part.reshape(len(points), -1) for part in parts])
        return points[:, self.order]

    @cached_property
    def sources(self) -> list[np.ndarray]:
        """For each label, the coordinates that make it."""
        return [self._spans[0][i] for i in self.order]

    @cached_property
    def coordinate(self) -> np.ndarray:
        """For each label, the coordinate that is that parameter, or -1 behind a transform."""
        return self._spans[1][self.order]

    @cached_property
    def tangled(self) -> np.ndarray:
        """The coordinates behind a transform such as the simplex's."""
        mask = np.ones(len(self.centre), dtype=bool)
        mask[self.coordinate[self.coordinate >= 0]] = False
        return mask

    @cached_property
    def curved(self) -> np.ndarray:
        """Those of them that it bends, which the first of an ordered vector is not."""
        curved = self.tangled.copy()
        if curved.any():
            steps = np.eye(len(curved))[curved]
            middle, ahead, back = (
                self.declared(self.centre + 0.37 + side * steps) for side in (0, 1, -1)
            )
            size = np.abs(ahead - back).max(axis=1)
            curved[self.tangled] = ~(np.abs(ahead + back - 2 * middle).max(axis=1) < 1e-3 * size)
        return curved

    @cached_property
    def simplexes(self) -> list[np.ndarray]:
        """The coordinates of each vector of shares."""
        own = split(np.arange(len(self.centre)), self.shapes)
        names = [getattr(self.program.transforms.get(rv), "name", "") for rv in self.program.free]
        blocks = [at for at, name in zip(own, names, strict=True) if name == "simplex"]
        return [row for at in blocks for row in at.reshape(-1, at.shape[-1])]

    @cached_property
    def _spans(self) -> tuple[list[np.ndarray], np.ndarray]:
        own = np.arange(len(self.centre))
        if not self.program.transforms:
            return list(own[:, None]), own
        sizes = self.program.declared(self.values, split(self.centre[None], self.shapes))
        sources: list[np.ndarray] = []
        direct: list[int] = []
        for rv, at, x in zip(self.program.free, split(own, self.shapes), sizes, strict=True):
            hidden = rv in self.program.transforms
            sources += [at.ravel()] * x.size if hidden else list(at.reshape(-1, 1))
            direct += [-1] * x.size if hidden else at.ravel().tolist()
        return sources, np.array(direct)
