"""A density with its latent variables integrated out by Laplace's approximation."""

import copy

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from bayescoin.engine.density import Density
from bayescoin.engine.newton import scales
from bayescoin.engine.target import Target

MOST_COUPLED = 200


def density_for(target: Target, prior: float, jacobian: bool = False) -> Density:
    """The density that a point estimate maximises."""
    return (Marginal if target.latent.any() else Density)(target, prior, jacobian)


class Marginal(Density):
    """It takes whole points and ignores their latent coordinates.

    Latents that share no term fall into separate blocks of the Hessian, so one pair of gradients
    gives a column of every block, and all points of a batch take their Newton steps together.
    """

    def __init__(self, target: Target, prior: float, jacobian: bool) -> None:
        super().__init__(target, prior, jacobian)
        self.joint = Density(target, prior, jacobian)
        self.outer = self.searched
        self.inner = np.flatnonzero(target.latent)
        start = self.origin
        self.mode, self.sd = start[self.inner], np.ones(len(self.inner))
        self.slots = self._blocks(start)
        self.steps = np.eye(self.size)[self.outer] * 1e-4

    def _blocks(self, u: np.ndarray) -> np.ndarray:
        """A row of latent indices for each block, padded with -1."""
        count = len(self.inner)
        u = u + 0.1 * self.free * np.random.default_rng(0).normal(size=self.size)
        base = self.joint(u[None])[1][0, self.inner]
        links = []
        for i, j in enumerate(self.inner):
            moved = u.copy()
            moved[j] += 0.37
            change = np.abs(self.joint(moved[None])[1][0, self.inner] - base)
            links += [(i, k) for k in np.flatnonzero(change > 1e-12 * np.abs(base))] + [(i, i)]
        graph = coo_array((np.ones(len(links)), tuple(np.array(links).T)), shape=(count, count))
        blocks, block = connected_components(graph, directed=False)
        slots = np.full((blocks, np.bincount(block).max()), -1)
        order = np.argsort(block, kind="stable")
        slots[block[order], np.arange(count) - np.searchsorted(block[order], block[order])] = order
        return slots

    def _hessians(self, points: np.ndarray, sd: np.ndarray) -> np.ndarray:
        real, width = self.slots >= 0, self.slots.shape[1]
        at = points[:, self.inner]
        step = (at + np.maximum(1e-3 * sd, 4 * np.spacing(np.abs(at)))) - at
        columns = []
        for column in self.slots.T:
            moved, column = np.zeros_like(points), column[column >= 0]
            moved[:, self.inner[column]] = step[:, column]
            slopes = self.joint(np.concatenate([points - moved, points + moved]))[1][:, self.inner]
            columns.append((slopes[: len(points)] - slopes[len(points) :])[:, self.slots])
        hessians = np.stack(columns, axis=-1) / (2 * step[:, self.slots][:, :, None, :])
        hessians = np.where(real[:, :, None] & real[:, None, :], hessians, np.eye(width))
        return np.nan_to_num(hessians + hessians.swapaxes(-1, -2), posinf=0, neginf=0) / 2

    @np.errstate(all="ignore")
    def integrate(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The marginal's values, the points with their latent modes, and the latents' sds."""
        points, real = points.copy(), self.slots >= 0
        points[:, self.inner] = self.mode
        sd, out = np.tile(self.sd, (len(points), 1)), np.full(len(points), -np.inf)
        todo = np.arange(len(points))
        for _ in range(50):
            now = points[todo]
            values, slopes = self.joint(now)
            hessians = self._hessians(now, sd[todo])
            if self.slots.shape[1] == 1:
                bends, axes = hessians[..., 0] + 1e-300, np.ones_like(hessians)
            else:
                bends, axes = np.linalg.eigh(hessians)
            turned = np.einsum("pbij,pbi->pbj", axes, slopes[:, self.inner][:, self.slots] * real)
            move, used = np.zeros_like(now), sd[todo]
            steps = np.einsum("pbij,pbj->pbi", axes, turned / np.abs(bends))
            move[:, self.inner[self.slots[real]]] = steps[:, real]
            move = np.where(self.bent, np.clip(move, -4, 4), move)
            spread = np.sqrt(np.einsum("pbij,pbj->pbi", axes**2, 1 / np.abs(bends)))
            sd[todo[:, None], self.slots[real]] = spread[:, real]
            sd = np.where(self.bent[self.inner], np.minimum(sd, 100), sd)
            rise = (turned**2 / np.abs(bends)).clip(max=1e300 / self.size).sum(axis=(1, 2))
            blur = ((np.spacing(np.abs(now[:, self.inner])) / sd[todo]) ** 2).sum(axis=1)
            done = (rise < 1e-20 + 16 * blur) & (np.abs(used / sd[todo] - 1) < 1e-3).all(axis=1)
            volume = len(self.inner) * np.log(2 * np.pi) - np.log(bends).sum(axis=(1, 2))
            out[todo[done]] = (values + (volume + rise) / 2)[done]
            going = ~done & np.isfinite(values + rise)
            todo, now, move, values = todo[going], now[going], move[going], values[going]
            if not len(todo):
                break
            for _ in range(30):
                worse = ~(self.joint.values(now + move) >= values - 1e-9 * (1 + np.abs(values)))
                if not worse.any():
                    break
                move[worse] /= 4
            points[todo] = now + move
        return np.where(np.isfinite(out), out, -np.inf), points, sd

    def values(self, points: np.ndarray) -> np.ndarray:
        return self.integrate(points)[0]

    @np.errstate(all="ignore")
    def __call__(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        offsets = np.concatenate([np.zeros((1, self.size)), self.steps, -self.steps])
        around = points[:, None] + offsets
        values = self.values(around.reshape(-1, self.size)).reshape(len(points), -1)
        count, slopes = len(self.outer), np.zeros_like(points)
        widths = (around[:, 1 : count + 1] - around[:, count + 1 :]).sum(axis=2)
        slopes[:, self.outer] = (values[:, 1 : count + 1] - values[:, count + 1 :]) / widths
        return values[:, 0], slopes

    def focus(self, u: np.ndarray) -> None:
        (value,), (point,), (sd,) = self.integrate(u[None])
        if np.isfinite(value):
            self.mode, self.sd = point[self.inner], sd
            self.steps = (
                np.minimum(scales(self, u, self.outer).T, np.where(self.bent, 1, np.inf)) * 1e-4
            )

    def modes(self, points: np.ndarray) -> np.ndarray:
        """The points with each latent at its mode on the declared scale, which has no Jacobian."""
        plain = copy.copy(self)
        if self.bounded[self.inner].any():
            plain.joint = Density(self.target, self.prior)
            plain.joint.stretched[:] = 0
        return plain.integrate(points)[1]

    def spread(self, u: np.ndarray) -> np.ndarray:
        """Each label's sd given the hyperparameters."""
        target, (_, (point,), (sd,)) = self.target, self.integrate(u[None])
        if not target.tangled[self.inner].any():
            own = np.zeros(self.size)
            own[self.inner] = sd
            return (own * self.constrain(point[None])[1][0])[target.coordinate] * (
                target.coordinate >= 0
            )
        moves = np.zeros((len(self.inner), self.size))
        for slots, hessian in zip(
            self.slots, self._hessians(point[None], sd[None])[0], strict=True
        ):
            at = slots[slots >= 0]
            bends, axes = np.linalg.eigh(hessian[: len(at), : len(at)])
            moves[at[:, None], self.inner[at]] = 1e-4 * (axes / np.sqrt(bends)).T
        return (
            np.linalg.norm(self.declared(point + moves) - self.declared(point - moves), axis=0)
            / 2e-4
        )

    def exact(self, u: np.ndarray) -> bool:
        """Whether the density is quadratic in the latents, which makes the approximation exact."""
        _, (point,), (sd,) = self.integrate(u[None])
        move = np.zeros(self.size)
        move[self.inner] = np.maximum(sd, 1e-3) * np.cos(1.0 + self.inner)
        values = self.joint.values(point + np.outer([-1, 0, 1, 2], move))
        return bool(abs(np.diff(values, 3)[0]) < 1e-9 * np.abs(values).max())
