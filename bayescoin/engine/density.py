"""likelihood + a·prior + b·Jacobian of a target, on unconstrained coordinates u."""

import numpy as np

from bayescoin.engine import native
from bayescoin.engine.target import Target


class Density:
    """(prior 0) gives the MLE, (prior 1) the MAP, and with the Jacobian, what NUTS samples."""

    def __init__(
        self, target: Target, prior: float = 1.0, jacobian: bool = False, likelihood: float = 1.0
    ) -> None:
        self.target, self.prior, self.jacobian = target, prior, jacobian
        bounds = np.ascontiguousarray(target.support if prior else target.natural, dtype=float)
        self.lower, self.upper = bounds
        self.size = len(self.lower)
        self.free = self.lower < self.upper
        self.bounded = self.free & np.isfinite(bounds).any(axis=0)
        self.bent = self.bounded | target.curved  # coordinates on something like a log scale
        self.constant = likelihood * target.constant
        self.weights = np.array([likelihood, prior, jacobian, *np.zeros(1 + self.size)])
        self.stretched = (self.bounded & (target.latent | jacobian)).astype(float)
        arrays = (self.weights, self.lower, self.upper, self.stretched)
        self.context = np.array(
            [*target.machine[:2], self.size, *(x.ctypes.data for x in arrays)], dtype=np.int64
        )
        self._address = self.context.ctypes.data

    def _run(self, name: str, points: np.ndarray, width: int) -> tuple[np.ndarray, np.ndarray]:
        count, cells = len(points), points.size
        memory = np.empty(2 * cells + count * width)
        memory[:cells] = points.ravel()
        at = memory.ctypes.data
        native.shared(name).ctypes(self._address, count, at, at + 16 * cells, at + 8 * cells)
        self.raise_errors()
        return memory[2 * cells :], memory[cells : 2 * cells].reshape(points.shape)

    def raise_errors(self) -> None:
        """The kernel can only say that it raised. If that was no numerical failure, raise it."""
        if self.weights[native.RAISED]:
            self.weights[native.RAISED] = 0
            self.target.replay(self.weights[native.RAISED + 1 :].copy())

    def __call__(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The value and the gradient at each row. A value that is not finite becomes -inf."""
        return self._run("points", points, 1)

    def values(self, points: np.ndarray) -> np.ndarray:
        return self(points)[0]

    def focus(self, u: np.ndarray) -> None:
        """Told before each Newton step; a density that differences its values adapts here."""

    def modes(self, points: np.ndarray) -> np.ndarray:
        """The points with whatever this density integrates out filled in."""
        return points

    def spread(self, u: np.ndarray) -> np.ndarray:
        """Each label's sd with the coordinates of the search held: zero but for a latent."""
        return np.zeros(len(self.target.order))

    def constrain(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The kernel's inputs for each row, and their derivatives."""
        inputs, slopes = self._run("bounded", points, self.size)
        return inputs.reshape(points.shape), slopes

    def declared(self, points: np.ndarray) -> np.ndarray:
        return self.target.declared(self.constrain(points)[0])

    def unconstrain(self, inputs: np.ndarray) -> np.ndarray:
        """The inverse of `constrain`: infinite on a bound and NaN beyond it."""
        with np.errstate(all="ignore"):
            above = np.where(self.lower > -np.inf, np.log(inputs - self.lower), 0.0)
            below = np.where(self.upper < np.inf, np.log(self.upper - inputs), 0.0)
            return np.where(self.bounded, above - below, np.where(self.free, inputs, 0.0))

    def located(self, inputs: np.ndarray) -> np.ndarray:
        """The coordinates of draws, finite even for one that has rounded onto a bound."""
        return np.nan_to_num(self.unconstrain(inputs), posinf=36.0, neginf=-700.0)

    @property
    def searched(self) -> np.ndarray:
        """The coordinates that a point estimate moves: neither pinned nor latent."""
        return np.flatnonzero(self.free & ~self.target.latent)

    @property
    def unimodal(self) -> bool:
        """Whether it is known to have no second maximum."""
        if not len(self.searched):
            return True
        if not self.prior:
            return not self.target.extra_starts
        return self.target.unimodal and self.prior <= 1

    @property
    def origin(self) -> np.ndarray:
        """The target's first start, from which a climb's travel is measured."""
        return self.inside(self.target.starts[0])

    def inside(self, inputs: np.ndarray) -> np.ndarray:
        """A start at these inputs, or at the prior's middle for any that are out of bounds."""
        u = self.unconstrain(inputs)
        if not np.isfinite(u).all():
            u = np.where(np.isfinite(u), u, self.unconstrain(self.target.centre))
        return np.where(np.isfinite(u), u, 0.0)

    def grain(self, u: np.ndarray) -> np.ndarray:
        """The least change in each coordinate that floating point lets the model see."""
        inputs, slopes = self.constrain(u[None])
        return np.maximum(
            np.spacing(np.abs(u)), np.spacing(np.abs(inputs[0])) / (slopes[0] + 1e-300)
        )
