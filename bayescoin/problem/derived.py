"""Labels that are functions of the parameters."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from pymc.distributions.multivariate import LKJCorrRV, _LKJCholeskyCovRV

from bayescoin.problem.hooks import Arrays
from bayescoin.problem.parameters import Block


class Derived(NamedTuple):
    labels: list[str]
    function: Callable[[Arrays], np.ndarray]  # from rows of the variables to rows of these
    replaces: str = ""  # the variable in whose place they are printed


def of_covariances(model: Any, blocks: list[Block]) -> list[Derived]:
    """Each Cholesky factor as sds and correlations, under the names that PyMC uses."""
    found = []
    for x in blocks:
        op = model[x.name].owner_op
        if isinstance(op, _LKJCholeskyCovRV) and len(x.shape) == 1:
            n = int(np.sqrt(2 * x.shape[0]))
            labels = [f"{x.name}_stds[{i}]" for i in range(n)] + _pairs(x.name, n)
            found.append(Derived(labels, partial(_of_packed, x.name, n), x.name))
        elif isinstance(op, LKJCorrRV) and len(x.shape) == 2:
            found.append(Derived(_pairs(x.name, x.shape[0]), partial(_of_square, x.name), x.name))
    return found


def _pairs(name: str, n: int) -> list[str]:
    return [f"{name}_corr[{i}, {j}]" for i, j in zip(*np.triu_indices(n, 1), strict=True)]


def _correlations(factors: np.ndarray) -> np.ndarray:
    sds, (i, j) = np.linalg.norm(factors, axis=2), np.triu_indices(factors.shape[1], 1)
    return (factors[:, i] * factors[:, j]).sum(axis=2) / (sds[:, i] * sds[:, j])


def _of_square(name: str, variables: Arrays) -> np.ndarray:
    return _correlations(variables[name])


def _of_packed(name: str, n: int, variables: Arrays) -> np.ndarray:
    factors = np.zeros((len(variables[name]), n, n))
    factors[:, *np.tril_indices(n)] = variables[name]
    return np.hstack([np.linalg.norm(factors, axis=2), _correlations(factors)])
