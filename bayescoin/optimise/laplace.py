"""A density with its latent variables integrated out by Laplace's approximation."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from bayescoin.compile import sparsity
from bayescoin.compile.sparsity import Pattern, TooDense
from bayescoin.compile.target import Target
from bayescoin.optimise import tolerances as tol
from bayescoin.optimise.density import Density
from bayescoin.optimise.joint import Hessian, Joint, State, coupling


class Integral(NamedTuple):
    value: float
    at: State  # with the latents at their mode
    hessian: Hessian | None  # None if they have none


class Marginal(Density):
    """It takes whole points and ignores their latent coordinates.

    Raises TooDense where the latents are coupled past the limits.
    """

    def __init__(self, target: Target, prior: float, jacobian: bool = False) -> None:
        super().__init__(target, prior, jacobian)
        self.whole, self.inner = Density(target, prior, jacobian), target.eliminated
        if "coupling" not in target.memo:
            target.memo["coupling"] = None
            target.memo["coupling"] = coupling(self.whole, [self._anywhere(self.origin)])
        if not target.memo["coupling"]:
            raise TooDense
        self.joint = Joint(self.whole, target.memo["coupling"])
        self.mode = self._start = self.origin[self.inner]  # from which the next one is sought
        self._hessian: Hessian | None = None
        self._last: tuple[bytes, Integral] | None = None

    @property
    def unimodal(self) -> bool:
        return not len(self.searched)

    @property
    def cheap(self) -> bool:
        """Whether an integral takes little more time than the calls that make it."""
        rest, rows, *_ = self.joint.coupled
        pairs = (np.diff(rows.matrix.indptr) ** 2).sum() if rows else 0
        passes = 1 + rest.colours.max() // tol.FEW_COLOURS
        return passes * self.target.cost + pairs < tol.SMALL_COST

    def _anywhere(self, u: np.ndarray) -> np.ndarray:
        """Near u, but off any zero or symmetry."""
        return u + self.free * np.random.default_rng(0).normal(size=self.size) / tol.MARGIN

    def integrate(self, u: np.ndarray) -> Integral:
        key = u[self.searched].tobytes()
        if not (self._last and self._last[0] == key):
            found = self._climb(self.joint, u)
            if not found.hessian and self.mode is not self._start:  # the last mode may have misled
                self.mode, self._hessian = self._start, None
                found = self._climb(self.joint, u)
            self._last = key, found
        return self._last[1]

    @np.errstate(all="ignore")
    def _climb(self, joint: Joint, u: np.ndarray, volume: bool = True) -> Integral:
        """Newton's method on the latents. An old Hessian serves for as long as it gains quickly.

        Without the `volume`, only the point is of use.
        """
        u, hessian, last = u.copy(), self._hessian, 1 / tol.CONTRACTING
        u[self.inner] = self.mode
        joint.fix(u)
        at, stalls = joint(u), 0
        for _ in range(tol.MOST_ITERATIONS):
            if not np.isfinite(at.value):
                break
            move, decrement = _newton(hessian, at) if hessian else (self.mode, np.inf)
            if not volume and decrement < tol.LATENT_CONVERGED:
                break
            if not tol.LATENT_CONVERGED < decrement < tol.CONTRACTING * last:
                used, hessian = hessian, joint.hessian(at, hessian)
                if not hessian:
                    break
                move, decrement = (move, decrement) if hessian is used else _newton(hessian, at)
                settled = used and np.abs(used.sd / hessian.sd - 1).max() < tol.LATENT_SETTLED
                if settled and self._converged(at, hessian, decrement, last):
                    if not hessian.definite:
                        break
                    width = len(move) * np.log(2 * np.pi) - hessian.log_det
                    self._hessian = hessian
                    return Integral(at.value + (width + decrement) / 2, at, hessian)
            at, last, before = self._uphill(joint, at, move), decrement, at.value
            if (stalls := stalls + (not at.value > before)) > tol.MOST_STALLS:
                break
        return Integral(-np.inf, at, None)

    def _converged(self, at: State, hessian: Hessian, decrement: float, last: float) -> bool:
        if decrement < tol.LATENT_CONVERGED or last / 4 < decrement < tol.STAGNANT:
            return True
        return decrement < ((4 * np.spacing(at.u[self.inner]) / hessian.sd) ** 2).sum()

    def _uphill(self, joint: Joint, at: State, move: np.ndarray) -> State:
        """After as much of the move as loses no height."""
        lowest, logs = at.value - tol.SAME * (1 + abs(at.value)), self.log_scale[self.inner]
        move = np.where(logs, move.clip(-tol.REACH, tol.REACH), move) if logs.any() else move
        for _ in range(tol.MOST_ITERATIONS // 4):
            if (there := joint(joint.moved(at.u, move))).value >= lowest:
                break
            move = move / 4
        return there

    def values(self, points: np.ndarray) -> np.ndarray:
        return np.array([self.integrate(u).value for u in points])

    @np.errstate(all="ignore")
    def __call__(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        values, slopes = np.empty(len(points)), np.full(points.shape, np.nan)
        for k, u in enumerate(points):
            values[k], at, hessian = self.integrate(u)
            if hessian:
                slopes[k] = self.joint.marginal_slopes(at, hessian)
        return values, slopes

    @np.errstate(all="ignore")
    def focus(self, u: np.ndarray) -> None:
        _, at, hessian = self.integrate(u)
        if not hessian:
            return
        self.mode, move = at.u[self.inner], hessian.sd * np.cos(1.0 + np.arange(len(self.inner)))
        # Long differences have less rounding, and are exact as far as the density is quadratic.
        skew = abs(np.diff(self._along(self.joint.rest, at.u, move), 3)[0]) + tol.TINY
        self.joint.step = np.fmin(np.fmax(np.sqrt(tol.TRUNCATION / skew), tol.CURVATURE_STEP), 1.0)
        points = self.joint.coupled.points
        if len(points) < tol.MOST_SURVEYS and self._misjudges(at.u, hessian, move):
            with suppress(TooDense):
                coupled = coupling(self.whole, [*points, self._anywhere(at.u)])
                self.target.memo["coupling"], self.joint = coupled, Joint(self.whole, coupled)
                self._hessian = self._last = None

    def _along(self, density: Density, u: np.ndarray, move: np.ndarray) -> np.ndarray:
        return density.values(self.joint.moved(u, np.outer([-1, 0, 1, 2], move)))

    def _misjudges(self, u: np.ndarray, hessian: Hessian, move: np.ndarray) -> bool:
        """Whether the Hessian fails to recover a move from the change in the gradient."""
        ahead, back = self.whole(self.joint.moved(u, tol.STEP * np.array([move, -move])))[1]
        told = hessian.solve((back - ahead)[self.inner] / (2 * tol.STEP))
        return bool(np.abs((told - move) / hessian.sd).max() > tol.MISJUDGED)

    def modes(self, points: np.ndarray) -> np.ndarray:
        """The points with each latent at its mode on the declared scale, which has no Jacobian."""
        plain, hessian = Density(self.target, self.prior), self._hessian
        plain.jacobians[:] = 0
        joint = Joint(plain, self.joint.coupled)
        found, self._hessian = [self._climb(joint, u, False).at.u for u in points], hessian
        return np.array(found)

    @np.errstate(all="ignore")
    def latent_sd(self, u: np.ndarray, function: Callable = np.asarray) -> Any:
        _, at, hessian = self.integrate(u)
        if not hessian:
            return np.nan

        def changes(moves: np.ndarray) -> np.ndarray:
            """Of the function, for each of these moves in sd."""
            both = tol.STEP * hessian.sd * np.concatenate([moves, -moves])
            ahead, back = np.split(function(self.declared(self.joint.moved(at.u, both))), 2)
            felt = ~(np.abs(ahead - back) <= tol.MARGIN * tol.EPSILON * np.abs(ahead))
            return np.where(felt & np.isfinite(ahead), ahead - back, 0.0) / (2 * tol.STEP)

        try:
            pattern = Pattern.of(
                sparsity.detect(lambda x: changes(x) != 0, len(self.inner), self.size)
            )
        except TooDense:
            return np.nan
        moves, batch = pattern.moves, max(sparsity.AT_ONCE // self.size, 1)
        slopes = np.vstack([changes(moves[k : k + batch]) for k in range(0, len(moves), batch)])
        J = pattern.filled(slopes.ravel()[pattern.places] / hessian.sd[pattern.columns])
        variances = J.row_sums(hessian.layout.times(hessian.covariance, J))
        for i in np.flatnonzero(np.isnan(variances)):  # it mixes latents that the factor does not
            row, own = np.zeros(len(self.inner)), slice(*J.indptr[i : i + 2])
            row[J.indices[own]] = J.values[own]
            variances[i] = (row * hessian.solve(row)).sum()
        return np.sqrt(np.maximum(variances, 0.0))

    @np.errstate(all="ignore")
    def exact(self, u: np.ndarray) -> bool:
        """Whether the density is quadratic in the latents, which makes the approximation exact."""
        _, at, hessian = self.integrate(u)
        sd = hessian.sd + tol.SLIGHT if hessian else np.nan
        values = self._along(self.whole, at.u, sd * np.cos(1.0 + np.arange(len(self.inner))))
        return bool(abs(np.diff(values, 3)[0]) < tol.SAME * np.abs(values).max())

    @np.errstate(all="ignore")
    def departure(self, u: np.ndarray) -> float:
        """How many times further the density falls, an sd from the mode, than its normal does."""
        _, at, hessian = self.integrate(u)
        move = np.sign(np.cos(1.0 + np.arange(len(self.inner)))) * (
            hessian.sd if hessian else np.nan
        )
        shares = [0, 1, -1, tol.CURVATURE_STEP, -tol.CURVATURE_STEP]
        top, *values = self.whole.values(self.joint.moved(at.u, np.outer(shares, move)))
        far, near = (top - np.reshape(values, (2, 2))).sum(axis=1)
        return float(far / near * tol.CURVATURE_STEP**2)


def _newton(hessian: Hessian, at: State) -> tuple[np.ndarray, float]:
    """Newton's move, and its decrement."""
    move = hessian.solve(at.slopes)
    return move, float((move * at.slopes).sum())
