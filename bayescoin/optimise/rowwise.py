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
        self.weights = np.ones(1 + native.RAISED)
        self._arrays = table, self.weights, point, self._slopes
        self._run, self._addresses = function.ctypes, [x.ctypes.data for x in self._arrays]

    def __call__(self, *inputs: Any) -> float:
        """At these values of its first inputs. The others stay as they were."""
        for own, x in zip(self.inputs, inputs, strict=False):
            own[...] = x
        self._slopes[:] = 0.0
        return self._run(*self._addresses)


class _Linear:
    """The predictor, and its change for each of these moves of the latents."""

    def __init__(self, cut: Cut, target: Target, rows: int, moves: np.ndarray) -> None:
        self.shape, program = (len(moves), rows), target.program
        each = zip(program.free, target.shapes, strict=True)
        shapes = [shape for rv, shape in each if rv in program.latent]
        declared = np.zeros((len(moves), target.latent.sum()))
        declared[:, target.latent.cumsum()[target.eliminated] - 1] = moves
        calls = [slice(None)] if cut.batched else range(len(moves))
        self._calls = [(at, split(declared[at], shapes)) for at in calls]
        pulls, moved = self.shape if cut.batched else (rows,), self._calls[0][1]
        self._bound = _Bound(cut.linear, target, (rows,), pulls, *(x.shape for x in moved))

    def __call__(
        self, inputs: np.ndarray, pull: Any = 0.0, pulls: Any = 0.0
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """eta, A @ moves, and the inputs' slopes of pull × eta + pulls × (A @ moves)."""
        bound, pulls = self._bound, np.broadcast_to(pulls, self.shape)
        slopes, eta, changes = np.zeros(len(inputs)), np.zeros(self.shape[1]), np.empty(self.shape)
        for k, (at, moves) in enumerate(self._calls):
            bound.weights[0] = k == 0  # eta is wanted once
            failed = 0 * bound(inputs, pull, pulls[at], *moves)
            slopes, eta = slopes + bound.slopes[0], eta + bound.slopes[1] + failed
            changes[at] = bound.slopes[2] + failed
        return eta, changes, slopes


class Rowwise:
    """`inputs` are the target's, throughout. Latents are in the order of their elimination."""

    def __init__(self, target: Target, cut: Cut) -> None:
        self.target, self.cut, self.inner = target, cut, target.eliminated
        if "rows" not in target.memo:
            given = *split(target.centre, target.shapes), *target.machine.arrays
            target.memo["rows"] = int(cut.length(*given)[0])
        self.count = target.memo["rows"]
        self._rows = _Bound(cut.rowwise, target, *[(self.count,)] * 3)

    def changes(self, inputs: np.ndarray, moves: np.ndarray) -> np.ndarray:
        """Of eta, for each move of the latents."""
        return _Linear(self.cut, self.target, self.count, moves)(inputs)[1]

    def independent(self, inputs: np.ndarray) -> bool:
        """Whether each row's slope keeps still when other rows' predictors move."""
        still, rng = np.zeros((1, len(self.inner))), np.random.default_rng(0)
        eta, *_ = _Linear(self.cut, self.target, self.count, still)(inputs)
        slopes, moved = [], rng.permutation(self.count) < self.count / 2
        for shift in (0.0, moved * rng.random(self.count)):
            self._rows(inputs, eta + shift, 0.0, 0.0)
            slopes.append(self._rows.slopes[2][~moved])
        return np.allclose(slopes[0], slopes[1], rtol=tol.SAME, atol=0)

    def adopt(self, pattern: Pattern) -> None:
        """Which entries A has."""
        self._linear = _Linear(self.cut, self.target, self.count, pattern.moves)
        self._places = pattern.places
        self.A: Compressed = pattern.filled(np.empty(0))

    def fix(self, inputs: np.ndarray) -> None:
        """Work out b and A, for as long as only the latents move."""
        self._inputs, (self._eta, changes, _) = inputs, self._linear(inputs)
        self.A = self.A._replace(values=changes.ravel()[self._places])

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
        A, pulls = self.A, np.zeros(self._linear.shape)
        self._rows(inputs, self.eta, A.dot(move))
        direct, pull, slopes, bends = self._rows.slopes
        rows = self._places % self.count
        pulls.ravel()[self._places] = bends[rows] * spread + slopes[rows] * move[A.indices]
        return direct + self._linear(inputs, pull, pulls)[2]
