"""A correlation matrix as the vector of its entries above the diagonal, with the LKJ prior."""

import itertools
import math
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.distributions import transforms

LEAST_PIVOT = 1e-16  # what is left of a variance of one below this is rounding error


def _size(count: int) -> int:
    """Of the matrix that has so many pairs."""
    return (1 + math.isqrt(1 + 8 * count)) // 2


def _pairs(size: int) -> list[tuple[int, int]]:
    return list(itertools.combinations(range(size), 2))


def cholesky(correlations: Any, size: int) -> dict[tuple[int, int], Any]:
    """The entries of the matrix's lower factor. It may be singular."""
    pairs = _pairs(size)
    factor: dict[tuple[int, int], Any] = {}
    for j in range(size):
        left = 1.0 - sum(pt.sqr(factor[j, k]) for k in range(j))
        factor[j, j] = pt.sqrt(pt.maximum(left, LEAST_PIVOT)) if j else pt.constant(np.float64(1))
        for i in range(j + 1, size):
            shared = sum(factor[i, k] * factor[j, k] for k in range(j))
            factor[i, j] = (correlations[..., pairs.index((j, i))] - shared) / factor[j, j]
    return factor


def _from_partial(partial: Any, size: int, xp: Any) -> Any:
    """From the correlation of each pair given all earlier variables, which may be anything."""
    pairs, found = _pairs(size), []
    for place, (j, i) in enumerate(pairs):
        r = partial[..., place]
        for k in reversed(range(j)):
            one, other = (partial[..., pairs.index((k, x))] for x in (i, j))
            r = one * other + r * xp.sqrt((1 - one**2) * (1 - other**2) + LEAST_PIVOT**2)
        found.append(r)
    return xp.stack(found, axis=-1)


def _shapes(eta: Any, size: int) -> Any:
    """Under LKJ(eta), each partial correlation has a symmetric Beta distribution of this shape."""
    return eta + (size - 2 - np.triu_indices(size, 1)[0]) / 2


class Partial(transforms.Transform):
    """Fisher's z of the partial correlations."""

    name, ndim_supp = "partial", 1

    def __init__(self, size: int) -> None:
        self.size = size

    def forward(self, value: Any, *inputs: Any) -> Any:
        factor, pairs = cholesky(value, self.size), _pairs(self.size)
        left = [(j, i, sum(pt.sqr(factor[i, k]) for k in range(j, i + 1))) for j, i in pairs]
        return pt.arctanh(pt.stack([factor[i, j] / pt.sqrt(x) for j, i, x in left], axis=-1))

    def backward(self, value: Any, *inputs: Any) -> Any:
        return _from_partial(pt.tanh(value), self.size, pt)

    def log_jac_det(self, value: Any, *inputs: Any) -> Any:
        return (-2 * _shapes(1.0, self.size) * pt.log(pt.cosh(value))).sum(axis=-1)


class _Single(transforms.Interval):
    """Of a vector that has one entry."""

    def log_jac_det(self, value: Any, *inputs: Any) -> Any:
        return super().log_jac_det(value, *inputs).sum(axis=-1)


def lkj(name: str, eta: Any, count: int, dims: Any) -> Any:
    """Declare so many correlations. `eta` has the same number for each."""
    size = _size(count)

    def logp(value: Any, eta: Any) -> Any:
        factor, shapes = cholesky(value, size), _shapes(eta, size)
        log_det = 2 * sum(pt.log(factor[j, j]) for j in range(1, size))
        total = pt.gammaln(shapes) + np.log(np.pi) / 2 - pt.gammaln(shapes + 0.5)
        return (eta[..., 0] - 1) * log_det - total.sum(axis=-1)

    def random(eta: Any, rng: Any, size: Any) -> np.ndarray:
        shapes = _shapes(eta, _size(count))
        partial = 2 * rng.beta(shapes, shapes, (*size, count) if size else None) - 1
        return _from_partial(partial, _size(count), np)

    return pm.CustomDist(
        name,
        eta,
        logp=logp,
        random=random,
        support_point=lambda rv, size, eta: pt.zeros_like(rv),
        signature="(n)->(n)",
        default_transform=Partial(size) if count > 1 else _Single(-1.0, 1.0),
        dims=dims,
    )
