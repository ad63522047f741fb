"""The rows' share of a joint density, as functions of their linear predictor, eta = b + A u."""

import math
from typing import Any

import numpy as np

from bayescoin.compile import kernel, native
from bayescoin.compile.cholesky import Compressed
from bayescoin.compile.predictor import Cut
from bayescoin.compile.sparsity import Pattern
from bayescoin.compile.target import Target, split
from bayescoin.optimise import tolerances as tol


class _Bound:
    """A kernel with arrays of its own for the target's inputs, for further ones, and for slopes."""

    def __init__(self, function: Any, target: Target, *shapes: tuple[int, ...]) -> None:
        table = kernel.table([*target.shapes, *shapes], target.machine.arrays)
        every = [target.centre.shape, *shapes]
        point, self._slopes = np.zeros((2, sum(map(math.prod, every))))
        self.inputs, self.slopes = split(point, every), split(self._slopes, every)
        self._arrays = table, np.ones(1 + native.RAISED), point, self._slopes
        self._run, self._addresses = function.ctypes, [x.ctypes.data for x in self._arrays]

    def __call__(self, *inputs: Any) -> float:
        """At these values of its first inputs. The others stay as they were."""
        for own, x in zip(self.inputs, inputs, strict=False):
            own[...] = x
        self._slopes[:] = 0.0
        return self._run(*self._addresses)


class Rowwise:
    """`inputs` are the target's, throughout. Latents are in the order of their elimination."""

    def __init__(self, target: Target, cut: Cut) -> None:
        self.target, self.cut, self.inner = target, cut, target.eliminated
        if "rows" not in target.memo:
            given = *split(target.centre, target.shapes), *target.machine.arrays
            target.memo["rows"] = int(cut.length(*given)[0])
        self.count = target.memo["rows"]
        self._rows = _Bound(cut.rowwise, target, *[(self.count,)] * 3)

    def _linear_for(self, moves: np.ndarray) -> _Bound:
        latent, shape = self.target.latent, (len(moves), self.count)
        bound = _Bound(self.cut.linear, self.target, shape[1:], shape, (len(moves), latent.sum()))
        bound.inputs[-1][:, latent.cumsum()[self.inner] - 1] = moves
        return bound

    def changes(self, inputs: np.ndarray, moves: np.ndarray) -> np.ndarray:
        """Of eta, for each move of the latents."""
        bound = self._linear_for(moves)
        return bound.slopes[2] + 0 * bound(inputs)

    def independent(self, inputs: np.ndarray) -> bool:
        """Whether each row's slope keeps still when other rows' predictors move."""
        bound, rng = self._linear_for(np.zeros((1, len(self.inner)))), np.random.default_rng(0)
        bound(inputs)
        slopes, moved = [], rng.permutation(self.count) < self.count / 2
        for shift in (0.0, moved * rng.random(self.count)):
            self._rows(inputs, bound.slopes[1] + shift, 0.0, 0.0)
            slopes.append(self._rows.slopes[2][~moved])
        return np.allclose(slopes[0], slopes[1], rtol=tol.SAME, atol=0)

    def adopt(self, pattern: Pattern) -> None:
        """Which entries A has."""
        self._linear, self._places = self._linear_for(pattern.moves), pattern.places
        self.A: Compressed = pattern.filled(np.empty(0))

    def fix(self, inputs: np.ndarray) -> None:
        """Work out b and A, for as long as only the latents move."""
        failed = 0 * self._linear(inputs)
        _, eta, changes, _ = self._linear.slopes
        self.A = self.A._replace(values=changes.ravel()[self._places])
        self._inputs, self._eta = inputs, eta + failed

    def __call__(self, latents: np.ndarray) -> tuple[float, np.ndarray, np.ndarray]:
        """The value, its slopes in the latents, and W."""
        self.eta = self._eta + self.A.dot(latents - self._inputs[self.inner])
        value = self._rows(self._inputs, self.eta, 0.0, 0.0)
        *_, slopes, bends = self._rows.slopes
        return value, self.A.transposed_dot(slopes, len(latents)), -bends

    def pull(self, variances: np.ndarray) -> np.ndarray:
        """The latents' slopes of f + variances × f'' / 2, at the eta of the last call."""
        self._rows(self._inputs, self.eta, 0.0, variances / 2)
        return self.A.transposed_dot(self._rows.slopes[1], len(self.inner))

    def adjoint(self, inputs: np.ndarray, spread: np.ndarray, move: np.ndarray) -> np.ndarray:
        """After `pull`: the other inputs' slopes of the same sum, and of f' × (A @ move).

        `spread` is A times the latents' covariance, which is held while A changes.
        """
        A, pulls = self.A, np.zeros(self._linear.inputs[2].shape)
        self._rows(inputs, self.eta, A.dot(move))
        direct, pull, slopes, bends = self._rows.slopes
        rows = self._places % self.count
        pulls.ravel()[self._places] = bends[rows] * spread + slopes[rows] * move[A.indices]
        self._linear(inputs, pull, pulls)
        for array in self._linear.inputs[1:3]:
            array[...] = 0.0
        return direct + self._linear.slopes[0]
