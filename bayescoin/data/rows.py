"""Weighted rows, and ways to make them fewer without changing a likelihood."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.linalg import lapack
from scipy.special import gammaln

BLOCK = 50_000  # values that a QR takes at a time, so that they stay in the processor's cache
ROUNDING = 1e-13  # a remainder this small beside what it is the difference of is none
COLLINEAR = 1e-8  # standardised columns that differ by less count as one


@dataclass(frozen=True)
class Rows:
    """The log-likelihood is `constant` plus the weighted sum over the rows of `arrays`."""

    arrays: dict[str, np.ndarray]
    weights: np.ndarray
    constant: float = 0.0

    @classmethod
    def of(cls, arrays: dict[str, np.ndarray]) -> Rows:
        weights = arrays.get("weights", np.ones(len(arrays["y"])))
        return cls({name: x for name, x in arrays.items() if name != "weights"}, weights)

    @classmethod
    def stacked(cls, pieces: Sequence[Rows]) -> Rows:
        arrays = {k: np.concatenate([x[k] for x in pieces]) for k in pieces[0].arrays}
        weights = np.concatenate([x.weights for x in pieces])
        return cls(arrays, weights, sum(x.constant for x in pieces))

    def __setstate__(self, state: dict[str, Any]) -> None:
        # Dask sends arrays as views at any address, and compiled code needs them aligned.
        arrays = {name: np.array(x) for name, x in state["arrays"].items()}
        vars(self).update(state, arrays=arrays, weights=np.array(state["weights"]))

    def __getitem__(self, name: str) -> np.ndarray:
        return self.arrays[name]

    @property
    def count(self) -> float:
        return float(self.weights.sum())

    @property
    def key(self) -> bytes:
        """Equal for rows that give the same fit."""
        return b"|".join(x.tobytes() for x in (self.weights, *self.arrays.values()))

    def take(self, index: np.ndarray | slice) -> Rows:
        arrays = {name: x[index] for name, x in self.arrays.items()}
        return Rows(arrays, self.weights[index], self.constant)

    def informative(self, kept: np.ndarray) -> Rows:
        """Without the rows of no trials or exposure, so that they do not scale the priors."""
        return self.take(kept) if kept.any() and not kept.all() else self

    def moments(self, values: np.ndarray, ones: Any = 1.0) -> tuple[float, float]:
        """The mean and the sd (dividing by n) of a column in the rows that these stand for.

        `ones` is what has become of the column of ones, where compression has turned it.
        """
        count, mean = self.count, 0.0
        for _ in range(2):  # the second pass takes up the first one's rounding
            mean += (self.weights * ones) @ (values - ones * mean) / count
        return float(mean), float(np.sqrt(self.weights @ (values - ones * mean) ** 2 / count))


def each_group(rows: Rows) -> list[Rows]:
    """The rows of each value of their `index`, or all as one group if they have none."""
    if "index" not in rows.arrays:
        return [rows]
    order = np.argsort(rows["index"], kind="stable")
    cuts = np.flatnonzero(np.diff(rows["index"][order])) + 1
    return [rows.take(at) for at in np.split(order, cuts)]


def by_group(compress: Callable[[Rows], Rows], rows: Rows) -> Rows:
    """Each group compressed by itself."""
    if "index" not in rows.arrays:
        return compress(rows)
    pieces = []
    for group in each_group(replace(rows, constant=0.0)):
        piece = compress(group)
        index = np.resize(group["index"], len(piece.weights))
        pieces.append(replace(piece, arrays=piece.arrays | {"index": index}))
    whole = Rows.stacked(pieces)
    return replace(whole, constant=whole.constant + rows.constant)


def log_choose(trials: np.ndarray, wins: np.ndarray) -> np.ndarray:
    return gammaln(trials + 1.0) - gammaln(wins + 1.0) - gammaln(trials - wins + 1.0)


def distinct(rows: Rows) -> Rows:
    """Each different row once. Rows that hardly repeat are left as they are."""

    def keys(step: int) -> np.ndarray:
        table = np.column_stack([x[::step] for x in rows.arrays.values()])
        return np.ascontiguousarray(table, dtype=float).view(f"V{8 * table.shape[1]}").ravel()

    sample = keys(max(1, len(rows.weights) // 4000))
    if len(sample) > 2000 and len(np.unique(sample)) > 0.99 * len(sample):
        return rows
    _, first, place = np.unique(keys(1), return_index=True, return_inverse=True)
    return replace(rows.take(first), weights=np.bincount(place, rows.weights))


def three_points(rows: Rows) -> Rows:
    """Three values of y whose weights give the same count, mean and variance."""
    mean, sd = rows.moments(rows["y"])
    # The weights, not the values, carry the variance: near 1e9 the values have too few digits.
    step = (abs(mean) + max(2 * sd, np.spacing(abs(mean)))) - abs(mean) if sd else 0.0
    side = rows.count * (sd / step) ** 2 / 2 if sd else 0.0
    weights = np.array([side, rows.count - 2 * side, side])
    values = mean + step * np.array([-1.0, 0, 1])
    return Rows({"y": values}, weights, rows.constant).take(weights != 0)


def tally(rows: Rows) -> np.ndarray:
    """A coin's heads and tails."""
    return np.array([rows.weights @ rows["y"], rows.weights @ (rows["flips"] - rows["y"])], float)


def heads_and_tails(rows: Rows) -> Rows:
    """One head and one tail, each weighted by its count."""
    counts, both = tally(rows), {"flips": np.array([1, 1]), "y": np.array([1, 0])}
    constant = rows.constant + rows.weights @ log_choose(rows["flips"], rows["y"])
    return Rows(both, counts, constant).take(counts > 0)


def faces_seen(rows: Rows) -> Rows:
    """Each face of a die once, weighted by its count. A row is one throw, or a count of each."""
    y, constant = rows["y"], rows.constant
    counts = np.bincount(y, rows.weights) if y.ndim == 1 else rows.weights @ y
    if y.ndim == 2:
        constant += rows.weights @ (gammaln(y.sum(axis=1) + 1) - gammaln(y + 1).sum(axis=1))
    return Rows({"y": np.arange(len(counts))}, counts, constant).take(counts > 0)


def residual_spreads(rows: Rows, tiers: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The root mean square of what is left of each column of X after those of lower tiers; and A.

    With Z those remainders, X @ beta = Z @ (beta + A @ beta). Moving a predictor's zero adds only
    lower columns to a column, so it changes neither Z nor those coefficients of Z.
    """
    left = rows["X"] * np.sqrt(np.maximum(rows.weights, 0) / rows.count)[:, None]
    whole, anchor = np.linalg.norm(left, axis=0), np.zeros((len(tiers), len(tiers)))
    spreads = np.zeros(len(tiers))
    for tier in np.unique(tiers):
        own, higher = np.flatnonzero(tiers == tier), np.flatnonzero(tiers > tier)
        sizes = np.linalg.norm(left[:, own], axis=0)
        noise = ROUNDING * (whole[own] + whole @ np.abs(anchor[:, own]))
        spreads[own] = np.where(sizes > noise, sizes, 0.0)
        if len(own := own[spreads[own] > 0]) and len(higher):
            basis = left[:, own] / spreads[own]
            inverse = basis.T if len(own) == 1 else np.linalg.pinv(basis, rtol=COLLINEAR)
            for _ in range(2):  # the second pass takes up the first one's rounding
                parts = inverse @ left[:, higher]
                left[:, higher] -= basis @ parts
                anchor[own[:, None], higher] += parts / spreads[own, None]
    return spreads, anchor


def least_squares(rows: Rows) -> tuple[np.ndarray, float]:
    """The coefficients and the residual sd (dividing by n) of triangular rows."""
    X, y, width = rows["X"], rows["y"], rows["X"].shape[1]
    root = np.sqrt(np.abs(rows.weights))
    norms = np.sqrt(root**2 @ X**2)
    if (np.abs(X.diagonal()) * root[:width] > 1e-12 * norms).all():
        return lapack.dtrtrs(X[:width], y[:width])[0], abs(y[width]) / np.sqrt(rows.count)
    norms[norms == 0] = 1.0
    beta = np.linalg.lstsq(root[:, None] * X / norms, root * y, rcond=1e-13)[0] / norms
    return beta, float(np.sqrt(root**2 @ (y - X @ beta) ** 2 / rows.count))


def triangular(rows: Rows, intercept: bool) -> Rows:
    """Rows with the same weighted cross-products of [X y], and so the same Gaussian likelihood.

    They are the means (with an intercept), the R of a QR of what is left, and a row of zeros
    whose weight, which may be negative, makes up the count.
    """
    weights, width = rows.weights, rows["X"].shape[1] + 1
    if len(weights) > 2 * (block := max(BLOCK // width, 20 * width)):
        parts = (rows.take(slice(at, at + block)) for at in range(0, len(weights), block))
        pieces = [triangular(part, intercept) for part in parts]
        return replace(triangular(Rows.stacked(pieces), intercept), constant=rows.constant)
    table = np.empty((len(weights), width), order="F")
    table[:, :-1], table[:, -1] = rows["X"], rows["y"]
    out, counts = np.zeros((width + 1, width)), np.ones(width + 1)
    start = int(intercept)
    if intercept:
        ones = table[:, :1].copy()
        counts[0] = weights @ ones[:, 0]
        for _ in range(2):  # centre before the QR, or data near 1e9 lose their digits
            shift = (weights * ones[:, 0]) @ table / (counts[0] or 1.0)
            table -= shift if ones.all() else ones * shift
            out[0] += shift
        out[0, 0] = 1.0
    if (weights != 1).any():
        table *= np.sqrt(np.maximum(weights, 0))[:, None]
    rest = table[:, start:]
    if len(rest) > 4 * width > 16:
        factor = lapack.dgeqrt(min(width - start, 32), rest, overwrite_a=True)[0]
    else:
        factor = lapack.dgeqrf(rest, overwrite_a=True)[0]
    top = np.triu(factor[: width - start])
    out[start : start + len(top), start:] = top
    counts[-1] = rows.count - counts[:-1].sum()
    return Rows({"X": out[:, :-1].copy(), "y": out[:, -1].copy()}, counts, rows.constant)
