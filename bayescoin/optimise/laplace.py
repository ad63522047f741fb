"""A density with its latent variables integrated out by Laplace's approximation."""

import copy
from collections.abc import Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy import linalg
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from bayescoin.compile.target import Target
from bayescoin.optimise import tolerances as tol
from bayescoin.optimise.density import Density


class Integral(NamedTuple):
    """For each of some points."""

    values: np.ndarray
    points: np.ndarray  # with the latents at their modes
    roots: np.ndarray  # for each block, R such that R R' is the latents' covariance


class Marginal(Density):
    """It takes whole points and ignores their latent coordinates.

    Latents that share no term fall into separate blocks of the Hessian, so one pair of gradients
    gives a column of every block, and all points of a batch take their Newton steps together.
    """

    def __init__(self, target: Target, prior: float, jacobian: bool = False) -> None:
        super().__init__(target, prior, jacobian)
        self.joint, self.inner = Density(target, prior, jacobian), np.flatnonzero(target.latent)
        self.slots, self.mode = self._blocks(), self.origin[self.inner]
        self.real, self.step = self.slots >= 0, tol.CURVATURE_STEP
        self.root: Any = None  # that of the last Newton step, which serves the points near it

    @property
    def obstacle(self) -> str:
        """Why the integral is out of reach."""
        width = self.slots.shape[1]
        dear = width > tol.FEW_COUPLED and width * self.target.cost > tol.MOST_COUPLED_READS
        if width <= tol.MOST_COUPLED and not dear:
            return ""
        limit = f"{tol.MOST_COUPLED}" if width > tol.MOST_COUPLED else "this size of data"
        return f"{width:,} latent variables are coupled to one another, past the limit of {limit}"

    def _blocks(self) -> np.ndarray:
        """A row of latent indices for each block, padded with -1."""
        count, links = len(self.inner), []
        u = self.origin + self.free * np.random.default_rng(0).normal(size=self.size) / tol.MARGIN
        base = self.joint(u[None])[1][0, self.inner]
        for i, j in enumerate(self.inner):
            moved = u + (np.arange(self.size) == j) / np.e  # by no round number
            change = np.abs(self.joint(moved[None])[1][0, self.inner] - base)
            links += [(i, k) for k in (i, *np.flatnonzero(change > tol.ROUNDING * np.abs(base)))]
        graph = coo_array((np.ones(len(links)), tuple(np.array(links).T)), shape=(count, count))
        blocks, block = connected_components(graph, directed=False)
        slots = np.full((blocks, np.bincount(block).max()), -1)
        order = np.argsort(block, kind="stable")
        slots[block[order], np.arange(count) - np.searchsorted(block[order], block[order])] = order
        return slots

    def _in_blocks(self, vectors: np.ndarray) -> np.ndarray:
        """The latent entries of each row, by block."""
        return vectors[..., self.inner[self.slots]] * self.real

    def _from_blocks(self, blocks: np.ndarray) -> np.ndarray:
        vectors = np.zeros((*blocks.shape[:-2], self.size))
        vectors[..., self.inner[self.slots[self.real]]] = blocks[..., self.real]
        return vectors

    def sd(self, roots: np.ndarray) -> np.ndarray:
        """Each coordinate's, which is zero but for a latent."""
        widest = np.where(self.log_scale, tol.WIDEST_LATENT, np.inf)
        return np.minimum(self._from_blocks(np.linalg.norm(roots, axis=-1)), widest)

    def _either_way(self, points: np.ndarray, moves: np.ndarray) -> np.ndarray:
        """The joint's gradient after each of a point's moves, and after its reverse."""
        both = points[:, None] + np.array([moves, -moves])
        return self.joint(both.reshape(-1, self.size))[1].reshape(both.shape)

    def _roots(self, points: np.ndarray, sd: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For each point: its blocks' roots, and the log determinant of their Hessians."""
        step = (points + np.maximum(tol.LATENT_STEP * sd, 4 * np.spacing(np.abs(points)))) - points
        step, eye = self._in_blocks(step), np.eye(self.slots.shape[1])
        ahead, back = self._either_way(points, self._from_blocks(step[:, None] * eye[:, None]))
        hessians = np.moveaxis(self._in_blocks(back - ahead) / 2, 1, -1) / step[:, :, None]
        hessians = np.where(self.real[:, :, None] & self.real[:, None], hessians, eye)
        hessians = np.nan_to_num(hessians + hessians.swapaxes(-1, -2), posinf=0, neginf=0) / 2
        # NumPy's and the kernel's libraries each keep threads, which fight over a wide block.
        eigh = partial(linalg.eigh, driver="evd") if len(eye) > tol.THREADED else np.linalg.eigh
        bends, axes = eigh(hessians) if len(eye) > 1 else (hessians[..., 0], eye)
        bends = bends + tol.TINY
        return axes / np.sqrt(np.abs(bends))[..., None, :], np.log(bends).sum(axis=(1, 2))

    def _solved(self, roots: np.ndarray, slopes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Newton's move in the latents, and its decrement."""
        whitened = self._in_blocks(slopes)[..., None, :] @ roots
        decrement = (whitened**2).clip(max=tol.HUGE**2).sum(axis=(1, 2, 3))
        return self._from_blocks((roots @ whitened.swapaxes(-1, -2))[..., 0]), decrement

    def _approach(self, points: np.ndarray, roots: np.ndarray) -> np.ndarray:
        """Steps under an old Hessian, while they gain. Each costs one gradient, a new one many."""
        todo, last = np.arange(len(points)), np.full(len(points), np.inf)
        for _ in range(min(self.slots.shape[1] - 1, tol.MOST_ITERATIONS)):
            values, slopes = self.joint(now := points[todo])
            moves, decrement = self._solved(roots[todo], slopes)
            going = (decrement < last) & (decrement > tol.LATENT_CONVERGED / tol.MARGIN)
            if not len(todo := todo[going]):
                break
            points[todo], last = (
                self._uphill(now[going], values[going], moves[going]),
                decrement[going],
            )
        return points

    @np.errstate(all="ignore")
    def integrate(self, points: np.ndarray) -> Integral:
        points, todo = points.copy(), np.arange(len(points))
        points[:, self.inner], out = self.mode, np.full(len(points), -np.inf)
        eye = np.broadcast_to(np.eye(self.slots.shape[1]), (*self.slots.shape, self.slots.shape[1]))
        roots = np.repeat([eye if self.root is None else self.root], len(points), axis=0)
        points = points if self.root is None else self._approach(points, roots)
        for _ in range(tol.MOST_ITERATIONS):
            now, used = points[todo], self.sd(roots[todo])
            (values, slopes), (roots[todo], log_det) = self.joint(now), self._roots(now, used)
            (moves, decrement), sd = self._solved(roots[todo], slopes), self.sd(roots[todo])
            floor = ((4 * np.spacing(np.abs(now)) / sd)[:, self.inner] ** 2).sum(axis=1)
            settled = (np.abs(used / sd - 1)[:, self.inner] < tol.LATENT_SETTLED).all(axis=1)
            done = settled & (decrement < tol.LATENT_CONVERGED + floor)
            volume = len(self.inner) * np.log(2 * np.pi) - log_det
            out[todo[done]] = (values + (volume + decrement) / 2)[done]
            going = ~done & np.isfinite(values + decrement)
            if not len(todo := todo[going]):
                break
            now = self._uphill(now[going], values[going], moves[going])
            points[todo] = self._approach(now, roots[todo])
        return Integral(np.where(np.isfinite(out), out, -np.inf), points, roots)

    def _uphill(self, points: np.ndarray, values: np.ndarray, moves: np.ndarray) -> np.ndarray:
        """Each point after as much of its move as loses no height."""
        lowest = values - tol.SAME * (1 + np.abs(values))
        moves = np.where(self.log_scale, np.clip(moves, -tol.REACH, tol.REACH), moves)
        for _ in range(tol.MOST_ITERATIONS // 2):
            if not (worse := ~(self.joint.values(points + moves) >= lowest)).any():
                break
            moves[worse] /= 4
        return points + moves

    def _in_batches(self, points: np.ndarray) -> list[np.ndarray]:
        cells = len(points) * self.size * self.slots.shape[1]
        return np.array_split(points, min(1 + cells // tol.VALUES_READ, len(points)))

    def values(self, points: np.ndarray) -> np.ndarray:
        batches = self._in_batches(points) if len(points) else []
        return np.concatenate([[], *(self.integrate(batch).values for batch in batches)])

    def __call__(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        found = [self.integrate(batch) for batch in self._in_batches(points)]
        return np.concatenate([x.values for x in found]), np.vstack(list(map(self._slopes, found)))

    @np.errstate(all="ignore")
    def _slopes(self, at: Integral) -> np.ndarray:
        """The gradient by the adjoint method, whose cost does not grow with the parameters.

        Half the log determinant changes as the joint's curvature does along the roots' columns,
        both directly and through the move of the latents' mode.
        """
        slopes, step = self.joint(at.points)[1], self.step
        columns = self._from_blocks(np.moveaxis(at.roots, -1, 1))
        shorter = np.abs(columns[..., self.log_scale]).max(axis=-1, initial=1.0)[..., None]
        bends = (
            self._either_way(at.points, step * columns / shorter).sum(axis=0) - 2 * slopes[:, None]
        )
        volume = (bends * shorter**2).sum(axis=1) / (2 * step**2)
        moves, size = self._solved(at.roots, volume + slopes)
        length = (tol.LATENT_STEP / np.maximum(np.sqrt(size), tol.TINY))[:, None]
        ahead, back = self._either_way(at.points, (length * moves)[:, None])[:, :, 0]
        return np.where(self.target.latent, 0.0, slopes + volume + (ahead - back) / (2 * length))

    @np.errstate(all="ignore")
    def focus(self, u: np.ndarray) -> None:
        (value,), (point,), (root,) = self.integrate(u[None])
        if np.isfinite(value):
            self.mode, self.root = point[self.inner], root
            # Long differences have less rounding, and are exact as far as the density is quadratic.
            skew = abs(np.diff(self._along_latents(point, root), 3)[0]) + tol.TINY
            self.step = np.fmin(np.fmax(np.sqrt(tol.TRUNCATION / skew), tol.CURVATURE_STEP), 1.0)

    def _along_latents(self, point: np.ndarray, root: np.ndarray) -> np.ndarray:
        """The joint at four places, an sd apart."""
        move = self.sd(root) * np.cos(1.0 + np.arange(self.size))
        return self.joint.values(point + np.outer([-1, 0, 1, 2], move))

    def modes(self, points: np.ndarray) -> np.ndarray:
        """The points with each latent at its mode on the declared scale, which has no Jacobian."""
        plain = copy.copy(self)
        if self.bounded[self.inner].any():
            plain.joint = Density(self.target, self.prior)
            plain.joint.jacobians[:] = 0
        return plain.integrate(points).points

    def latent_sd(self, u: np.ndarray) -> np.ndarray:
        target, (_, (point,), (root,)) = self.target, self.integrate(u[None])
        if not target.transformed[self.inner].any():
            own = self.sd(root) * self.constrain(point)[1]
            return own[target.coordinate] * (target.coordinate >= 0)
        changes = (np.subtract(*np.split(rows, 2)) for rows in self.latent_steps(u))
        return np.sqrt(sum((x**2).sum(axis=0) for x in changes)) / (2 * tol.STEP)

    def latent_steps(self, u: np.ndarray) -> Iterator[np.ndarray]:
        _, (point,), (root,) = self.integrate(u[None])
        for some in self._in_batches(np.arange(len(root))):
            # Each column of each block alone, since a function may mix the blocks.
            chosen = some[:, None] == np.arange(len(root))
            alone = chosen[:, None, :, None] * np.moveaxis(root, -1, 0)
            moves = tol.STEP * self._from_blocks(alone).reshape(-1, self.size)
            yield self.declared(point + np.vstack([moves, -moves]))

    def exact(self, u: np.ndarray) -> bool:
        """Whether the density is quadratic in the latents, which makes the approximation exact."""
        _, (point,), (root,) = self.integrate(u[None])
        values = self._along_latents(point, root + tol.SLIGHT * np.eye(root.shape[-1]))
        return bool(abs(np.diff(values, 3)[0]) < tol.SAME * np.abs(values).max())
