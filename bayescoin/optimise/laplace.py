"""A density with its latent variables integrated out by Laplace's approximation."""

import copy

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from bayescoin.compile.target import Target
from bayescoin.optimise import tolerances as tol
from bayescoin.optimise.curvature import scales
from bayescoin.optimise.density import Density


class Marginal(Density):
    """It takes whole points and ignores their latent coordinates.

    Latents that share no term fall into separate blocks of the Hessian, so one pair of gradients
    gives a column of every block, and all points of a batch take their Newton steps together.
    """

    def __init__(self, target: Target, prior: float, jacobian: bool = False) -> None:
        super().__init__(target, prior, jacobian)
        self.joint, self.inner = Density(target, prior, jacobian), np.flatnonzero(target.latent)
        self.mode, self.sd = self.origin[self.inner], np.ones(len(self.inner))
        self.slots, self.steps = self._blocks(), tol.STEP * self.axes(self.searched).T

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

    def _curvatures(self, points: np.ndarray, sd: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The eigenvalues and eigenvectors of each block's Hessian at each point."""
        real, at, columns = self.slots >= 0, points[:, self.inner], []
        step = (at + np.maximum(tol.LATENT_STEP * sd, 4 * np.spacing(np.abs(at)))) - at
        for column in self.slots.T:
            moved, column = np.zeros_like(points), column[column >= 0]
            moved[:, self.inner[column]] = step[:, column]
            slopes = self.joint(np.concatenate([points - moved, points + moved]))[1][:, self.inner]
            columns.append((slopes[: len(points)] - slopes[len(points) :])[:, self.slots])
        hessians = np.stack(columns, axis=-1) / (2 * step[:, self.slots][:, :, None, :])
        hessians = np.where(real[:, :, None] & real[:, None, :], hessians, np.eye(len(columns)))
        hessians = np.nan_to_num(hessians + hessians.swapaxes(-1, -2), posinf=0, neginf=0) / 2
        if len(columns) == 1:
            return hessians[..., 0] + tol.TINY, np.ones_like(hessians)
        return np.linalg.eigh(hessians)

    @np.errstate(all="ignore")
    def integrate(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The marginal's values, the points with their latent modes, and the latents' sds."""
        points, real, todo = points.copy(), self.slots >= 0, np.arange(len(points))
        points[:, self.inner] = self.mode
        sd, out = np.tile(self.sd, (len(points), 1)), np.full(len(points), -np.inf)
        widest = np.where(self.log_scale[self.inner], tol.WIDEST_LATENT, np.inf)
        for _ in range(tol.MOST_ITERATIONS):
            now, used = points[todo], sd[todo]
            (values, slopes), (bends, axes) = self.joint(now), self._curvatures(now, used)
            turned = np.einsum("pbij,pbi->pbj", axes, slopes[:, self.inner][:, self.slots] * real)
            move, steps = np.zeros_like(now), np.einsum("pbij,pbj->pbi", axes, turned / abs(bends))
            move[:, self.inner[self.slots[real]]] = steps[:, real]
            move = np.where(self.log_scale, np.clip(move, -tol.REACH, tol.REACH), move)
            variances = np.einsum("pbij,pbj->pbi", axes**2, 1 / np.abs(bends))
            sd[todo[:, None], self.slots[real]] = np.sqrt(variances[:, real])
            sd = np.minimum(sd, widest)
            decrement = (turned**2 / np.abs(bends)).clip(max=tol.HUGE**2).sum(axis=(1, 2))
            floor = ((4 * np.spacing(np.abs(now[:, self.inner])) / sd[todo]) ** 2).sum(axis=1)
            settled = (np.abs(used / sd[todo] - 1) < tol.SLIGHT).all(axis=1)
            done = settled & (decrement < tol.LATENT_CONVERGED + floor)
            volume = len(self.inner) * np.log(2 * np.pi) - np.log(bends).sum(axis=(1, 2))
            out[todo[done]] = (values + (volume + decrement) / 2)[done]
            going = ~done & np.isfinite(values + decrement)
            if not len(todo := todo[going]):
                break
            points[todo] = self._uphill(now[going], values[going], move[going])
        return np.where(np.isfinite(out), out, -np.inf), points, sd

    def _uphill(self, points: np.ndarray, values: np.ndarray, moves: np.ndarray) -> np.ndarray:
        """Each point after as much of its move as loses no height."""
        lowest = values - tol.SAME * (1 + np.abs(values))
        for _ in range(tol.MOST_ITERATIONS // 2):
            if not (worse := ~(self.joint.values(points + moves) >= lowest)).any():
                break
            moves[worse] /= 4
        return points + moves

    def values(self, points: np.ndarray) -> np.ndarray:
        return self.integrate(points)[0]

    @np.errstate(all="ignore")
    def __call__(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        around = points[:, None] + np.vstack([np.zeros(self.size), self.steps, -self.steps])
        values = self.values(around.reshape(-1, self.size)).reshape(len(points), -1)
        ahead, back = slice(1, len(self.steps) + 1), slice(len(self.steps) + 1, None)
        slopes, widths = np.zeros_like(points), (around[:, ahead] - around[:, back]).sum(axis=2)
        slopes[:, self.searched] = (values[:, ahead] - values[:, back]) / widths
        return values[:, 0], slopes

    def focus(self, u: np.ndarray) -> None:
        (value,), (point,), (sd,) = self.integrate(u[None])
        if np.isfinite(value):
            self.mode, self.sd = point[self.inner], sd
            longest = np.where(self.log_scale, 1, np.inf)
            self.steps = tol.STEP * np.minimum(scales(self, u, self.searched).T, longest)

    def modes(self, points: np.ndarray) -> np.ndarray:
        """The points with each latent at its mode on the declared scale, which has no Jacobian."""
        plain = copy.copy(self)
        if self.bounded[self.inner].any():
            plain.joint = Density(self.target, self.prior)
            plain.joint.jacobians[:] = 0
        return plain.integrate(points)[1]

    def latent_sd(self, u: np.ndarray) -> np.ndarray:
        target, (_, (point,), (sd,)) = self.target, self.integrate(u[None])
        if not target.transformed[self.inner].any():
            own = np.zeros(self.size)
            own[self.inner] = sd
            return (own * self.constrain(point)[1])[target.coordinate] * (target.coordinate >= 0)
        (bends,), (axes,) = self._curvatures(point[None], sd[None])
        moves = np.zeros((*self.slots.shape, self.size))
        for k, slots in enumerate(self.slots):
            moves[k][:, self.inner[slots[slots >= 0]]] = (axes[k] / np.sqrt(bends[k]))[slots >= 0].T
        moves = tol.STEP * moves.reshape(-1, self.size)
        change = self.declared(point + moves) - self.declared(point - moves)
        return np.linalg.norm(change, axis=0) / (2 * tol.STEP)

    def exact(self, u: np.ndarray) -> bool:
        """Whether the density is quadratic in the latents, which makes the approximation exact."""
        _, (point,), (sd,) = self.integrate(u[None])
        move = np.zeros(self.size)
        move[self.inner] = np.maximum(sd, tol.SLIGHT) * np.cos(1.0 + self.inner)
        values = self.joint.values(point + np.outer([-1, 0, 1, 2], move))
        return bool(abs(np.diff(values, 3)[0]) < tol.SAME * np.abs(values).max())
