"""The way to a marginal density's maximum in few steps, since each is an integral.

Far from the top, the curvature is guessed from the joint density, which is cheap. Near it, BFGS
takes over. The end is only a start, with a frame, for Newton's method to verify.
"""

from collections.abc import Iterator, Sequence

import numpy as np
from scipy.linalg import lapack

from bayescoin.optimise import tolerances as tol
from bayescoin.optimise.curvature import differences, scales
from bayescoin.optimise.laplace import Marginal
from bayescoin.optimise.local import optimise
from bayescoin.optimise.peak import Peak


def _guessed(
    density: Marginal, u: np.ndarray, free: np.ndarray, slopes: np.ndarray, axes: np.ndarray
) -> np.ndarray:
    """Minus the Hessian: the joint's with the latents following, but on the log scales.

    There the density is taken for that of a normal's log sd, which gives Fellner and Schall's step.
    """
    _, at, hessian = density.integrate(u)
    assert hessian
    logs = density.log_scale[free]
    seen, fall, joint = differences(density.whole, at.u, axes, tol.STEP)
    fall = fall / seen[free].diagonal()
    followed = np.array([hessian.solve(x) for x in fall[density.inner].T])
    bends = fall[free] - np.einsum("ij,jk", followed, fall[density.inner])
    pushed = np.maximum(joint[free].diagonal(), np.abs(bends.diagonal()) / 2) + tol.TINY
    steps = np.clip(-np.log1p(-np.minimum(slopes / pushed, 1)) / 2, -tol.SCORING, tol.SCORING)
    own = np.where(steps, slopes / steps, 2 * pushed)
    return np.where(logs | logs[:, None], np.diag(own), (bends + bends.T) / 2)


def _has_joined(u: np.ndarray, value: float, peak: Peak) -> bool:
    """Whether u is where the peak's own normal approximation, or its run, accounts for it."""
    running = (peak.runs != 0) & (peak.runs * (u - peak.density.origin) > tol.REACH / 2)
    if value > peak.value + tol.DIP or peak.failure or (running != (peak.runs != 0)).any():
        return False
    z = np.linalg.lstsq(peak.whitening()[peak.free], (u - peak.u)[peak.free])[0]
    return bool(peak.value - value < tol.JOINED + len(z) and z @ z < 2 * (tol.JOINED + len(z)))


@np.errstate(all="ignore")
def approach(
    density: Marginal, u: np.ndarray, known: Sequence[Peak] = (), free: np.ndarray | None = None, near: float = tol.INTEGRAL_CONVERGED**2 / tol.MARGIN
) -> tuple[np.ndarray, np.ndarray | None] | None:
    """Where it ends, with a frame if that is a smooth top. None if it joined a known peak.

    It moves the coordinates `free`, until the decrement is below `near`.
    """
    free = density.searched if free is None else free
    logs, learning = density.log_scale[free], False
    (value,), (gradient,) = density(u[None])
    if not np.isfinite(value + gradient[free].sum()):
        return u, None
    axes, slopes = scales(density.whole, density.integrate(u).at.u, free), gradient[free]
    for _ in range(tol.MOST_ITERATIONS):
        density.mode = density.integrate(u).at.u[density.inner]
        if any(_has_joined(u, value, peak) for peak in known):
            return None
        if not learning:
            bends = _guessed(density, u, free, slopes, axes)
        root, failed = lapack.dpotrf(bends)
        if failed or not np.isfinite(root).all():
            break
        move = lapack.dpotrs(root, slopes)[0]
        if (decrement := move @ slopes) < near:
            return u, density.axes(free) @ lapack.dtrtri(root)[0]
        if decrement < tol.RESTING and (bends.diagonal()[logs] < tol.SOFT).any():
            break
        learning |= decrement < tol.NEAR_TOP
        move *= min(1.0, tol.SCORING / np.abs(move[logs]).max(initial=tol.TINY))
        for _ in range(tol.MOST_STALLS):
            (new,), (gradient,) = density((there := u + density.axes(free) @ move)[None])
            if new > value - tol.ROUNDING * abs(value) and np.isfinite(gradient[free]).all():
                break
            move /= 4
        else:
            break
        expected, fall = bends @ move, slopes - gradient[free]
        if fall @ move > 0:
            bends += np.outer(fall, fall) / (fall @ move) - np.outer(expected, expected) / (expected @ move)
        else:
            bends -= np.outer(expected, expected) / (expected @ move) / 2
        u, value, slopes = there, new, gradient[free]
    return u, None


def climbed(density: Marginal, u: np.ndarray, known: Sequence[Peak] = ()) -> Peak | None:
    found = approach(density, u, known)
    return found and optimise(density, found[0], frame=found[1])


def restarts(top: Peak) -> Iterator[np.ndarray]:
    """A hierarchy's other maxima are where some groups pool much more, or much less."""
    density, target = top.density, top.density.target
    assert isinstance(density, Marginal)
    base = density.origin if top.failure else top.restart
    spreads = np.flatnonzero(density.bounded & (density.upper == np.inf) & ~target.latent)
    lower = -tol.POOLED * density.axes(spreads).T
    if len(spreads):
        yield base + lower.sum(axis=0)
    if len(spreads) > 1 and target.cost < tol.SMALL_COST:
        yield from base + lower
    if top.runs.any():
        yield base - lower.sum(axis=0)
