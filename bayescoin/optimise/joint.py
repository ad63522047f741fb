"""A joint density as its latents see it: its slopes, and its sparse Hessian with a factor.

The rows give their share exactly. The rest, such as the latents' own densities, is read from
differences of the gradient, one for each colour of latents that share no term.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from bayescoin.compile import sparsity
from bayescoin.compile.cholesky import Compressed, Layout
from bayescoin.compile.sparsity import Pattern, TooDense
from bayescoin.optimise import tolerances as tol
from bayescoin.optimise.density import Density
from bayescoin.optimise.rowwise import Rowwise


class Coupling(NamedTuple):
    """Which latents meet in a term."""

    rest: Pattern  # of the Hessian without the rows
    rows: Pattern | None  # of A; None where the density is not cut
    layout: Layout
    diagonal: np.ndarray  # where the layout keeps that,
    places: np.ndarray  # and the entries of `rest`
    points: list[np.ndarray]  # at which this was found out


def _in_hessian(density: Density, points: list[np.ndarray], cost: int) -> Pattern:
    inner = density.target.eliminated
    bases = [density(u[None])[1][0, inner] for u in points]

    def probe(moves: np.ndarray) -> np.ndarray:
        changed = np.zeros(moves.shape, dtype=bool)
        for u, base in zip(points, bases, strict=True):
            moved = np.tile(u, (len(moves), 1))
            moved[:, inner] += moves / np.e**2  # by no round number
            changed |= ~(np.abs(density(moved)[1][:, inner] - base) <= tol.ROUNDING * np.abs(base))
        return changed

    found = sparsity.detect(probe, len(inner), cost, tol.MOST_READS * tol.MARGIN)
    pattern = Pattern.of(found + found.T + sparse.eye_array(len(inner), dtype=bool), symmetric=True)
    if pattern.colours.max() >= tol.FEW_COLOURS and pattern.colours.max() * cost > tol.MOST_READS:
        raise TooDense
    return pattern


def coupling(whole: Density, points: list[np.ndarray]) -> Coupling:
    """Raises TooDense past the limits."""
    target, size, rest, rows = whole.target, len(whole.target.eliminated), None, None
    if size * target.cost < tol.FEW_PROBES:
        rest = _in_hessian(whole, points, target.cost)
    if not (rest and rest.colours.max() < tol.FEW_COLOURS) and (cut := target.program.cut):
        rowwise, inputs = Rowwise(target, cut), whole.constrain(np.array(points))[0]
        if rowwise.independent(inputs[-1]):

            def probe(moves: np.ndarray) -> np.ndarray:
                return np.any([rowwise.changes(x, moves) != 0 for x in inputs], axis=0)

            rows = Pattern.of(sparsity.detect(probe, size, target.cost))
            rest = _in_hessian(whole.of_kernel(cut.rest), points, whole.size)
    rest = rest or _in_hessian(whole, points, target.cost)
    layout = Layout.of(
        rest.matrix + rows.matrix.T @ rows.matrix if rows else rest.matrix, tol.MOST_ENTRIES
    )
    if layout.dense > tol.MOST_DENSE:
        raise TooDense
    each = np.arange(size)
    places = layout.places(each, each), layout.places(rest.columns, rest.rows)
    return Coupling(rest, rows, layout, *places, points)


@dataclass(eq=False)
class Hessian:
    """Of minus the joint density, in the latents."""

    layout: Layout
    entries: np.ndarray  # from the rest
    A: Compressed | None
    weights: Any  # W
    factor: np.ndarray
    pivots: np.ndarray
    sd: np.ndarray  # of each latent, with all the others held
    definite: bool  # or else the factor is of a damped matrix

    def solve(self, slopes: np.ndarray) -> np.ndarray:
        return self.layout.solve(self.factor, slopes)

    @cached_property
    def log_det(self) -> float:
        return 2 * np.log(self.pivots).sum()

    @cached_property
    def covariance(self) -> np.ndarray:
        """Its inverse, at the entries that the factor has."""
        return self.layout.inverse(self.factor)

    @cached_property
    def spread(self) -> tuple[np.ndarray, np.ndarray]:
        """A times the covariance, and the variance of each row's predictor."""
        assert self.A
        spread = self.layout.times(self.covariance, self.A)
        return spread, self.A.row_sums(spread)


class State(NamedTuple):
    u: np.ndarray
    value: float
    slopes: np.ndarray  # in the latents
    rest: np.ndarray  # the gradient without the rows, in every coordinate
    weights: Any  # W


class Joint:
    """Vectors of latents are in the order of their elimination."""

    def __init__(self, whole: Density, coupled: Coupling) -> None:
        self.coupled, self.inner, self.rest = coupled, whole.target.eliminated, whole
        self.rows: Rowwise | None = None
        if coupled.rows and (cut := whole.target.program.cut):
            self.rest, self.rows = whole.of_kernel(cut.rest), Rowwise(whole.target, cut)
            self.rows.adopt(coupled.rows)
        self._colours, self._read = coupled.rest.moves, coupled.rest.places
        self._widest = np.where(whole.log_scale[self.inner], tol.WIDEST_LATENT, np.inf)
        self.step = tol.CURVATURE_STEP  # of a second difference, in sd

    def fix(self, u: np.ndarray) -> None:
        """From now on only the latents move."""
        if self.rows:
            self.rows.fix(self.rest.constrain(u)[0])

    def __call__(self, u: np.ndarray) -> State:
        (value,), (rest,) = self.rest(u[None])
        if not self.rows:
            return State(u, value, rest[self.inner], rest, None)
        more, slopes, weights = self.rows(u[self.inner])
        return State(u, value + more, rest[self.inner] + slopes, rest, weights)

    def moved(self, u: np.ndarray, moves: np.ndarray) -> np.ndarray:
        points = np.empty((*moves.shape[:-1], len(u)))
        points[...] = u
        points[..., self.inner] += moves
        return points

    def _either_way(self, u: np.ndarray, moves: np.ndarray) -> np.ndarray:
        """The rest's gradient after each of these moves, and after its reverse."""
        points = self.moved(u, np.concatenate([moves, -moves]))
        return self.rest(points)[1].reshape(2, len(moves), -1)

    def hessian(self, at: State, last: Hessian | None) -> Hessian | None:
        """`last` gives the scale of the differences, and is the answer if nothing changed."""
        latents, A = at.u[self.inner], self.rows.A if self.rows else None
        step = self.step / tol.MARGIN * (last.sd if last else 1.0)
        step = (latents + np.maximum(step, 4 * np.spacing(np.abs(latents)))) - latents
        ahead, back = self._either_way(at.u, self._colours * step)
        falls = (back - ahead)[:, self.inner].ravel()[self._read]
        entries = falls / (2 * step[self.coupled.rest.columns])
        if last and (np.abs(entries - last.entries) <= tol.UNCHANGED * np.abs(entries)).all():
            same = not (A and last.A) or (A.values == last.A.values).all()
            if same and np.all(at.weights == last.weights):
                return last
        layout, diagonal = self.coupled.layout, self.coupled.diagonal
        for damping in (0.0, *tol.DAMPINGS):
            matrix = np.zeros(layout.entries)
            matrix[self.coupled.places] = entries
            if A:
                layout.add_squares(matrix, A, at.weights)
            if not np.isfinite(own := np.abs(matrix[diagonal]) + tol.TINY).all():
                break
            if damping:
                matrix[diagonal] = own * (1 + damping)
            if (factor := layout.factor(matrix)) is not None:
                sd = np.minimum(1 / np.sqrt(own), self._widest)
                return Hessian(
                    layout, entries, A, at.weights, factor, factor[diagonal], sd, not damping
                )
        return None

    def _volume(self, u: np.ndarray, hessian: Hessian) -> np.ndarray:
        """The slopes of half the trace of the rest's Hessian times a fixed covariance."""
        pattern = self.coupled.rest
        sd = np.minimum(hessian.sd, self._widest / tol.WIDEST_LATENT)  # at most 1 on a log scale
        shares = np.where(pattern.rows == pattern.columns, 0.5, 1.0)
        partners = np.zeros(self._colours.shape)  # in sd, as the colours' moves are
        covariances = hessian.covariance[self.coupled.places]
        partners.ravel()[self._read] = shares * covariances / sd[pattern.rows] / sd[pattern.columns]
        longest = np.abs(partners).max(axis=1, keepdims=True)
        moves = np.concatenate([self._colours + x * partners / longest for x in (1, -1)])
        bends = self._either_way(u, self.step / 4 * sd * moves).sum(axis=0)
        together, apart = bends.reshape(2, len(longest), -1)
        return ((together - apart) * longest).sum(axis=0) / (self.step / 2) ** 2

    def marginal_slopes(self, at: State, hessian: Hessian) -> np.ndarray:
        """Of the joint less half the log determinant, with the latents kept at their mode.

        This is the adjoint method, whose cost does not grow with the number of parameters.
        """
        slopes = at.rest + self._volume(at.u, hessian)
        pull = slopes[self.inner]
        if self.rows:
            pull = pull + self.rows.pull(hessian.spread[1])
        move = hessian.solve(pull)
        length = self.step / tol.MARGIN / max(np.abs(move / hessian.sd).max(), tol.TINY)
        (ahead,), (back,) = self._either_way(at.u, length * move[None])
        slopes += (ahead - back) / (2 * length)
        if self.rows:
            inputs, stretch = self.rest.constrain(at.u)
            slopes += self.rows.adjoint(inputs, hessian.spread[0], move) * stretch * self.rest.free
        slopes[self.inner] = 0.0
        return slopes
