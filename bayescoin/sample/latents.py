"""The sampler's frame for latents: Laplace's normal, followed along each scale of the hierarchy."""

from collections.abc import Iterator

import numpy as np
from scipy.interpolate import CubicHermiteSpline, CubicSpline
from scipy.special import ndtr, softmax

from bayescoin.compile.transport import Sparse, Spline, Transport
from bayescoin.optimise.joint import Hessian
from bayescoin.optimise.laplace import Integral, Marginal
from bayescoin.optimise.scoring import Approach
from bayescoin.optimise.tolerances import STEP

MOST_SCALES = 20  # coordinates that are tried as such
FELT = 0.1  # an unbounded one is a scale if one sd of it changes the latents' log sds by so much
KNOT, KNOT_SD = 0.5, 2.0  # the widest spacing: on a log scale, and in the coordinate's own sd
FALL, MOST_KNOTS = 12.0, 30  # knots go on until the density has fallen so far, on each side
ON_RIDGE = 1e-3  # the decrement at which the narrower scales have followed closely enough
MOST_STRETCHED = 8  # directions of the other parameters whose widths follow the scales
WARPED = np.linspace(-3.5, 3.5, 15)  # a warp's knots, within the mass that FALL leaves
FINE, LEAST_SLOPE = 2000, 0.1  # the points of its quadrature; the most that it compresses
FAINT = 1e-2  # an entry of a fixed factor that moves its latent by fewer sd is left out
FEW_ENTRIES = 4  # for each latent: a factor with no more follows the scales too


class _Follower:
    """The curves of a Transport, as each scale leaves the top."""

    def __init__(self, density: Marginal, top: Integral, hessian: Hessian) -> None:
        self.density, self.top, self.hessian = density, top, hessian
        rows, columns = hessian.layout.coordinates()
        self.kept = np.flatnonzero(rows > columns)[::-1]  # back substitution begins at the end
        self.rows, self.columns = rows[self.kept], columns[self.kept]
        self.moving = len(self.kept) <= FEW_ENTRIES * len(density.inner) + 1000

    def along(self, j: int, distance: float) -> np.ndarray:
        return distance * (np.arange(self.density.size) == j)

    def scales(self, sd: np.ndarray) -> list[int]:
        """The coordinates that change the latents' spread, the least certain first."""
        free, logs, found = self.density.searched, self.density.log_scale, []
        for j in free[np.argsort(~logs[free], kind="stable")][:MOST_SCALES]:
            if not logs[j]:
                there = self.density.integrate(self.top.at.u + self.along(j, sd[j])).hessian
                if not there or np.sqrt(np.mean(np.log(there.sd / self.hessian.sd) ** 2)) < FELT:
                    continue
            found.append(j)
        return sorted(found, key=lambda j: -sd[j])

    def lean(self, at: Integral, moves: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """How the latents follow these moves of other parameters, and the curvature left."""
        assert at.hessian
        inner = self.density.inner
        ahead, back = (self.density.whole(at.at.u + x * moves)[1] for x in (STEP, -STEP))
        rises = (ahead - back) / (2 * STEP)
        leans = np.reshape([at.hessian.solve(x) for x in rises[:, inner]], (len(moves), len(inner)))
        return leans, -(moves @ rises.T + leans @ rises[:, inner].T)

    def turned(self, moves: np.ndarray, aside: np.ndarray) -> np.ndarray:
        """Moves that span the same, with first those whose widths change most at a point aside."""
        if len(moves) and (there := self.density.integrate(self.top.at.u + aside)).hessian:
            bends, axes = np.linalg.eigh(self.lean(there, moves)[1])
            moves = axes[:, np.argsort(-np.abs(np.log(np.abs(bends))))].T @ moves
        self.moves = moves[:MOST_STRETCHED]
        self.leans, self.bends = self.lean(self.top, self.moves)
        return moves

    def values(self, hessian: Hessian) -> np.ndarray:
        """Of the factor, for latents that are each measured in its own sd."""
        diagonal = hessian.pivots * hessian.sd
        return -hessian.factor[self.kept] * hessian.sd[self.rows] / diagonal[self.columns]

    def factor(self) -> Sparse:
        values, hessian = self.values(self.hessian), self.hessian
        kept = self.moving | (np.abs(values) > FAINT * (hessian.pivots * hessian.sd)[self.rows])
        return Sparse(self.columns[kept], self.rows[kept], values[kept])

    def curves(self, at: Integral, stretched: np.ndarray) -> np.ndarray:
        """`stretched` marks the frame's columns that are the first of `turned`."""
        assert at.hessian
        (leans, bends), own = self.lean(at, self.moves), at.hessian.sd
        lean = np.nan_to_num((leans * self.leans).sum(axis=0) / (self.leans**2).sum(axis=0), nan=1)
        # A latent's own scale changes both its lean and its sd; the noise's changes only the sd.
        changes = np.log(own / self.hessian.sd), np.nan_to_num(np.log(lean)), np.zeros(len(own))
        centring = np.median(changes, axis=0) if len(self.moves) else changes[-1]
        mean, stretch = at.at.u.copy(), np.zeros(len(stretched))
        mean[self.density.inner] /= np.exp(centring)
        stretch[stretched] = np.nan_to_num(np.log(self.bends.diagonal() / bends.diagonal())) / 2
        latents = lean / np.exp(centring), centring, np.log(own), -np.log(own * at.hessian.pivots)
        return np.concatenate(
            [mean, *latents, stretch, self.values(at.hessian) if self.moving else []]
        )

    def ridge(self, j: int, step: float, others: list[int]) -> Iterator[tuple[int, Integral]]:
        """At each step of scale j either way, with the `others` kept at their best."""
        density, approach = self.density, Approach(self.density, np.sort(np.array(others, int)))
        for side in (-1, 1):
            last, before = self.top.at.u, self.top.at.u - self.along(j, side * step)
            for k in range(side, side * MOST_KNOTS, side):
                density.mode, u = last[density.inner], 2 * last - before
                u = approach.smooth(approach.start(u), ON_RIDGE).u
                if not (at := density.integrate(u)).hessian:
                    break
                yield k, at
                if at.value < self.top.value - FALL:
                    break
                last, before = at.at.u, last
        density.mode = self.top.at.u[density.inner]


def transport(density: Marginal, centre: np.ndarray, frame: np.ndarray) -> Transport | None:
    """`frame` whitens the other parameters. None where the latents have no mode."""
    density.focus(centre)
    if not (hessian := (top := density.integrate(centre)).hessian):
        return None
    follower, inner = _Follower(density, top, hessian), density.inner
    count = len(scales := follower.scales(np.linalg.norm(frame, axis=1)))
    # The same covariance, in columns each of which moves one scale and only those after it.
    frame = frame @ np.linalg.qr(frame[scales].T, mode="complete")[0]
    frame[:, :count] *= np.sign(frame[scales].diagonal())
    sds, aside = frame[scales].diagonal(), frame[:, :count] @ np.cos(np.arange(count))
    frame[scales] = 0.0  # what the scales do to one another and to the latents is in the splines
    frame[:, count:] = follower.turned(frame[:, count:].T, aside).T
    frame[inner] = follower.lean(top, frame.T)[0].T
    frame[scales, range(count)] = sds
    stretched = np.isin(np.arange(frame.shape[1]), count + np.arange(MOST_STRETCHED))
    level, splines, warps = follower.curves(top, stretched), [], []
    for entry, (j, sd) in enumerate(zip(scales, sds, strict=True)):
        step = min(KNOT_SD * sd, KNOT if density.log_scale[j] else sd)
        knots = {0: (top.value, level)}
        for k, at in follower.ridge(j, step, scales[entry + 1 :]):
            knots[k] = at.value, follower.curves(at, stretched)
        if len(knots) > 1:
            places = np.array(sorted(knots)) * step / sd
            heights, curves = zip(*(knots[k] for k in sorted(knots)), strict=True)
            changes = np.nan_to_num(curves - level)
            changes[:, j] = 0.0  # which the frame supplies
            powers = CubicSpline(places, changes).c.swapaxes(0, 1)
            splines.append(Spline(entry, places[0], step / sd, powers))
            widths = changes[:, density.size + 4 * len(inner) :][:, : len(stretched)].sum(axis=1)
            warps.append(_warp(entry, places, heights + widths))
    parts = Sparse.of(frame), frame.shape[1] + len(inner), inner, follower.factor()
    return Transport(top.at.u, level, *parts, tuple(splines), tuple(warps))


def _warp(entry: int, places: np.ndarray, heights: np.ndarray) -> Spline:
    """From a standard normal to the distribution that has these log densities."""
    fine = np.linspace(places[0], places[-1], FINE)
    masses = softmax(CubicSpline(places, heights)(fine)) + 1 / FINE**3
    quantiles = np.interp(ndtr(WARPED), (masses.cumsum() - masses / 2) / masses.sum(), fine)
    gaps = np.maximum(np.diff(quantiles), LEAST_SLOPE * (step := WARPED[1] - WARPED[0]))
    # Harmonic means keep a cubic rising (Fritsch and Butland).
    slopes = np.concatenate([gaps[:1], 2 / (1 / gaps[:-1] + 1 / gaps[1:]), gaps[-1:]]) / step
    rising = CubicHermiteSpline(WARPED, quantiles[0] + np.append(0, gaps.cumsum()), slopes)
    return Spline(entry, WARPED[0], step, rising.c.T)
