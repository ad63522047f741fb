"""likelihood + a·prior + b·Jacobian of a target, on unconstrained coordinates u."""

from collections.abc import Callable
from typing import Any

import numpy as np

from bayescoin.compile import native
from bayescoin.compile.target import Target, split
from bayescoin.data.angles import wrapped
from bayescoin.optimise import tolerances as tol


class Density:
    """(prior 0) gives the MLE, (prior 1) the MAP, and with the Jacobian, what NUTS samples."""

    def __init__(
        self, target: Target, prior: float = 1.0, jacobian: bool = False, likelihood: float = 1.0
    ) -> None:
        self.target, self.prior, self.likelihood = target, prior, likelihood
        bounds = np.ascontiguousarray(target.support if prior else target.natural, dtype=float)
        self.lower, self.upper = bounds
        self.size, self.free = len(self.lower), self.lower < self.upper
        self.searched = np.flatnonzero(self.free & ~target.latent)  # what a point estimate moves
        self.bounded = self.free & np.isfinite(bounds).any(axis=0)
        self.log_scale = self.bounded | target.curved
        self.constant = likelihood * target.constant
        self.weights = np.array([likelihood, prior, jacobian, *np.zeros(1 + self.size)])
        self.jacobians = (self.bounded & (target.latent | jacobian)).astype(float)
        kernel, table, _ = target.machine
        addresses = [x.ctypes.data for x in (self.weights, self.lower, self.upper, self.jacobians)]
        code = native.shared("point").address, kernel.address
        self.context = np.array([*code, table.ctypes.data, self.size, *addresses, False])
        self._address = self.context.ctypes.data

    def of_kernel(self, kernel: Any) -> Density:
        """The same weights and bounds, around another kernel of the target's inputs."""
        other = Density(self.target, self.prior)
        other.weights[:], other.jacobians[:] = self.weights, self.jacobians
        other.context[native.KERNEL] = kernel.address
        return other

    def _run(self, name: str, points: np.ndarray, width: int) -> tuple[np.ndarray, np.ndarray]:
        count, cells = len(points), points.size
        memory = np.empty(2 * cells + count * width)  # the points, their slopes and their values
        memory[:cells] = points.ravel()
        at, size, function = memory.ctypes.data, memory.itemsize, native.shared(name).ctypes

        def some(first: int, number: int) -> None:
            given, values = at + size * first * self.size, at + size * (2 * cells + first * width)
            function(self._address, number, given, values, given + size * cells)

        if name == "points":
            self.target.pace.share(some, count)
        else:
            some(0, count)
        self.raise_errors()
        return memory[2 * cells :], memory[cells : 2 * cells].reshape(points.shape)

    def raise_errors(self) -> None:
        """The kernel can only say that it raised. If that was no numerical failure, raise it."""
        if self.weights[native.RAISED]:
            self.weights[native.RAISED] = 0
            target, inputs = self.target, self.weights[native.RAISED + 1 :].copy()
            target.program.replay(target.values, split(inputs, target.shapes))

    def __call__(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The value and the gradient at each row. A value that is not finite becomes -inf."""
        return self._run("points", points, 1)

    def values(self, points: np.ndarray) -> np.ndarray:
        return self(points)[0]

    def value(self, u: np.ndarray) -> float:
        return self.values(u[None])[0]

    def focus(self, u: np.ndarray) -> None:
        """Told before each Newton step; a density that differences its values adapts here."""

    def modes(self, points: np.ndarray) -> np.ndarray:
        """The points with whatever this density integrates out filled in."""
        return points

    def latent_sd(self, u: np.ndarray, function: Callable = np.asarray) -> Any:
        """The sd of a function of rows of labelled values, with the searched coordinates held."""
        return 0.0

    def constrain(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The kernel's inputs for a point or for rows of them, and their derivatives."""
        inputs, slopes = self._run("bounded", points.reshape(-1, self.size), self.size)
        return inputs.reshape(points.shape), slopes.reshape(points.shape)

    def declared(self, points: np.ndarray) -> np.ndarray:
        return self.target.declared(self.constrain(points)[0])

    @np.errstate(all="ignore")
    def unconstrain(self, inputs: np.ndarray) -> np.ndarray:
        """The inverse of `constrain`: infinite on a bound and NaN beyond it."""
        above = np.where(self.lower > -np.inf, np.log(inputs - self.lower), 0.0)
        below = np.where(self.upper < np.inf, np.log(self.upper - inputs), 0.0)
        return np.where(self.bounded, above - below, np.where(self.free, inputs, 0.0))

    def located(self, inputs: np.ndarray) -> np.ndarray:
        """The coordinates of draws, finite even for one that has rounded onto a bound."""
        low, high = tol.LOG_RANGE
        return np.nan_to_num(self.unconstrain(inputs), posinf=high, neginf=low)

    def inside(self, inputs: np.ndarray) -> np.ndarray:
        """A start at these inputs, or at the prior's middle for any that are out of bounds."""
        u = self.unconstrain(inputs)
        if not np.isfinite(u).all():
            u = np.where(np.isfinite(u), u, self.unconstrain(self.target.centre))
        return np.where(np.isfinite(u), u, 0.0)

    @property
    def origin(self) -> np.ndarray:
        """The target's first start, from which a climb's travel is measured."""
        return self.inside(self.target.starts[0])

    @property
    def unimodal(self) -> bool:
        """Whether it is known to have no second maximum."""
        if not self.prior:
            return not (len(self.searched) and self.target.extra_starts)
        return not len(self.searched) or (self.target.unimodal and self.prior <= 1)

    @property
    def converged(self) -> float:
        """How near to the top a climb must come, in sd."""
        small, large = tol.INTEGRAL_CONVERGED
        if not self.target.latent.any():
            return tol.CONVERGED
        return large if self.target.cost > tol.SMALL_COST else small

    def ulp(self, u: np.ndarray) -> np.ndarray:
        """The least change in each coordinate that floating point lets the model see."""
        inputs, slopes = self.constrain(u)
        return np.maximum(np.spacing(np.abs(u)), np.spacing(np.abs(inputs)) / (slopes + tol.TINY))

    def shortest(self, moves: np.ndarray) -> np.ndarray:
        """The moves without their whole turns of an angle."""
        return np.where(self.target.circular & ~self.bounded, wrapped(moves), moves)

    def axes(self, coordinates: np.ndarray) -> np.ndarray:
        """A unit column along each of these coordinates."""
        return (np.arange(self.size)[:, None] == coordinates).astype(float)
