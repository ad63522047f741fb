"""A user's own linear regression, compressed by the QR that the built-in one uses.

A normal response whose mean is a sum of columns of data, each times any function of the
parameters, has the same likelihood on a few weighted rows.
"""

import functools
import operator
from collections.abc import Collection
from typing import Any, NamedTuple

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
from pytensor.graph.basic import Variable

from bayescoin.compile import graphs
from bayescoin.compile.matching import is_single, is_vector, product_in, unwrapped
from bayescoin.data.rows import Rows, triangular


class NotLinear(Exception):
    """The mean has some other form."""


class Term(NamedTuple):
    columns: Any  # of data, as a matrix; None for the intercept
    coefficients: Variable


@pytensor.wrap_py([pt.dmatrix, pt.dvector], [pt.dmatrix, pt.dvector, pt.dvector])
def _triangular(X: np.ndarray, y: np.ndarray) -> list[np.ndarray]:
    rows = triangular(Rows.of({"X": X, "y": y}), intercept=True)
    # With more columns than rows, most come out as zeros, which the last stands for.
    kept = np.append(rows["X"][:-1].any(axis=1) | (rows["y"][:-1] != 0), True)
    rows.weights[-1] += rows.weights[~kept].sum()
    return [rows["X"][kept], rows["y"][kept], rows.weights[kept]]


def log_likelihood(
    y: Variable, mean: Variable, sd: Variable, parameters: graphs.Graph
) -> Variable | None:
    """Terms that sum to it, if it has that form."""
    (mean,) = graphs.rebuild([mean], {})
    moving = graphs.varying([y, mean], parameters)
    if y.ndim != 1 or is_single(y) or y in moving or not is_single(sd):
        return None
    try:
        terms = _terms(mean, moving)
    except NotLinear, RecursionError:
        return None
    # Single columns come first and stay vectors, whose sizes are checked as all data's are.
    single = [x for x in terms if x.columns is not None and x.columns.broadcastable[1]]
    others = [x for x in terms if x.columns is not None and not x.columns.broadcastable[1]]
    y = y.astype("float64")
    columns = pt.ones_like(y)[:, None], *(x.columns for x in single + others)
    X, y, weights = _triangular(pt.concatenate(columns, axis=1), y)
    mean = X[:, 0] * sum(x.coefficients for x in terms if x.columns is None)
    mean = sum((X[:, k] * x.coefficients for k, x in enumerate(single, 1)), mean)
    if others:
        mean += X[:, 1 + len(single) :] @ pt.concatenate([x.coefficients for x in others])
    return weights * pm.logp(pm.Normal.dist(mean, sd.squeeze()), y)


def _terms(mean: Variable, moving: Collection[Variable]) -> list[Term]:
    def of(x: Variable) -> list[Term]:
        x, one = unwrapped(x), pt.ones(1)
        if not is_vector(x):
            raise NotLinear
        if is_single(x):
            return [Term(None, _flat(x))]
        if x not in moving:
            return [Term(_flat(x)[:, None], one)]
        if (product := product_in(x)) and product[0] not in moving:
            return [Term(product[0], _flat(product[1]))]
        op, inputs = x.owner_op, x.owner.inputs if x.owner else []
        if op == pt.add:
            return [term for part in inputs for term in of(part)]
        if op == pt.sub:
            return of(inputs[0]) + _scaled(of(inputs[1]), [-one], moving)
        if op == pt.neg:
            return _scaled(of(inputs[0]), [-one], moving)
        if op == pt.true_div and (is_single(inputs[1]) or inputs[1] not in moving):
            return _scaled(of(inputs[0]), [1 / inputs[1]], moving)
        if op == pt.mul:
            *factors, last = sorted(inputs, key=lambda y: y in moving and not is_single(y))
            return _scaled(of(last), factors, moving)
        raise NotLinear

    return of(mean)


def _flat(x: Variable) -> Variable:
    return pt.atleast_1d(unwrapped(x).squeeze())


def _scaled(terms: list[Term], factors: graphs.Graph, moving: Collection[Variable]) -> list[Term]:
    """A factor that all rows share goes to the coefficients, and one of data to the columns."""
    shared, data = [x for x in factors if is_single(x)], [x for x in factors if not is_single(x)]
    if any(x in moving for x in data):
        raise NotLinear

    def times(x: Any, others: list[Variable]) -> Any:
        each = others if x is None else [x, *others]
        return functools.reduce(operator.mul, each) if each else None

    return [
        Term(
            times(x.columns, [_flat(y)[:, None] for y in data]),
            times(x.coefficients, list(map(_flat, shared))),
        )
        for x in terms
    ]
