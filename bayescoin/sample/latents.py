"""The sampler's frame for latents: Laplace's normal, followed along each scale of the hierarchy."""

import numpy as np

from bayescoin.compile.transport import LEAN, MEAN, PIVOT, SD, Sparse, Spline, Transport
from bayescoin.optimise.laplace import Integral, Marginal
from bayescoin.optimise.tolerances import STEP

MOST_SCALES = 20  # coordinates that are tried as such
FELT = 0.1  # an unbounded one is a scale if one sd of it changes the latents' log sds by so much
KNOT, KNOT_SD = 0.5, 2.0  # the widest spacing: on a log scale, and in the coordinate's own sd
FALL, MOST_KNOTS = 12.0, 30  # knots go on until the density has fallen so far, on each side
LEANS = 3  # directions of the other parameters by which a change in the latents' lean is judged
FAINT = 1e-3  # an entry of the factor that moves its latent by fewer sd is left out


def entries_of(matrix: np.ndarray) -> Sparse:
    return Sparse(*matrix.nonzero(), matrix[matrix != 0])


def _lean(density: Marginal, at: Integral, moves: np.ndarray) -> np.ndarray:
    """How the latents' mode follows each of these moves of the other parameters."""
    assert at.hessian
    ahead, back = (density.whole(at.at.u + x * moves)[1][:, density.inner] for x in (STEP, -STEP))
    leans = [at.hessian.solve(x) for x in (ahead - back) / (2 * STEP)]
    return np.reshape(leans, (len(moves), len(density.inner)))


def _scales(density: Marginal, top: Integral, sd: np.ndarray) -> np.ndarray:
    """The coordinates that change the latents' spread."""
    assert top.hessian
    free, logs, found = density.searched, density.log_scale, []
    for j in free[np.argsort(~logs[free], kind="stable")][:MOST_SCALES]:
        if not logs[j]:
            there = density.integrate(top.at.u + sd * (np.arange(density.size) == j)).hessian
            if not there or np.sqrt(np.mean(np.log(there.sd / top.hessian.sd) ** 2)) < FELT:
                continue
        found.append(j)
    return np.array(found, dtype=int)


def _spline(
    density: Marginal, top: Integral, j: int, sd: float, moves: np.ndarray
) -> Spline | None:
    """The curves as coordinate j leaves the top, less their values there."""
    from scipy.interpolate import CubicSpline

    step, lean = min(KNOT_SD * sd, KNOT if density.log_scale[j] else sd), _lean(density, top, moves)

    def curves(at: Integral) -> np.ndarray:
        assert at.hessian
        found, own = np.empty((4, len(density.inner))), at.hessian.sd
        found[MEAN], found[SD] = at.at.u[density.inner], np.log(own)
        found[PIVOT] = -np.log(own * at.hessian.pivots)
        found[LEAN] = np.nan_to_num((_lean(density, at, moves) * lean).sum(0) / (lean**2).sum(0))
        return found

    knots = {0: curves(top)}
    for side in (-1, 1):
        at = top
        for k in range(side, side * MOST_KNOTS, side):
            density.mode = at.at.u[density.inner]
            at = density.integrate(top.at.u + k * step * (np.arange(density.size) == j))
            if not (at.hessian and np.isfinite(found := curves(at)).all()):
                break
            knots[k] = found
            if at.value < top.value - FALL:
                break
    density.mode, places = top.at.u[density.inner], sorted(knots)
    if len(knots) < 2:
        return None
    fitted = CubicSpline(step * np.array(places), [knots[k] - knots[0] for k in places])
    return Spline(j, step * places[0], step, fitted.c.swapaxes(0, 1))


def _factor(top: Integral) -> Sparse:
    """Back substitution, for latents that are each measured in its own sd."""
    assert (hessian := top.hessian)
    rows, columns = hessian.layout.coordinates()
    values = -hessian.factor * hessian.sd[rows] / (hessian.pivots * hessian.sd)[columns]
    kept = np.flatnonzero(
        (rows > columns) & (np.abs(values) > FAINT * (hessian.pivots * hessian.sd)[rows])
    )[::-1]
    return Sparse(columns[kept], rows[kept], values[kept])


def transport(density: Marginal, centre: np.ndarray, frame: np.ndarray) -> Transport | None:
    """`frame` whitens the other parameters. None where the latents have no mode."""
    density.focus(centre)
    if not (hessian := (top := density.integrate(centre)).hessian):
        return None
    inner, sd = density.inner, np.linalg.norm(frame, axis=1)
    scales = _scales(density, top, sd)
    moves, frame = frame.T.copy(), frame.copy()
    moves[:, scales] = 0.0  # their share of the latents' move is in the splines
    frame[inner] = _lean(density, top, moves).T
    some = np.random.default_rng(0).normal(size=(LEANS, len(moves))) @ moves
    splines = [x for j in scales if (x := _spline(density, top, j, sd[j], some))]
    splines = splines or [Spline(inner[0], 0.0, 1.0, np.zeros((1, 4, 4, len(inner))))]
    level = splines[0].powers[:, -1]  # the first one also carries the values at the top
    level[:, LEAN] += 1.0
    level[:, SD] += np.log(hessian.sd)
    level[:, PIVOT] -= np.log(hessian.sd * hessian.pivots)
    size = frame.shape[1] + len(inner)
    return Transport(top.at.u, entries_of(frame), size, inner, _factor(top), tuple(splines))
