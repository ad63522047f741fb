"""Labels that are functions of the parameters."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from pymc.distributions.multivariate import _LKJCholeskyCovRV

from bayescoin.problem.hooks import Arrays
from bayescoin.problem.parameters import Block


class Derived(NamedTuple):
    labels: list[str]
    function: Callable[[Arrays], np.ndarray]  # from rows of the variables to rows of these
    replaces: str = ""  # the variable in whose place they are printed


def of_covariances(model: Any, blocks: list[Block]) -> list[Derived]:
    """Each packed Cholesky factor as sds and correlations, under the names that PyMC uses."""
    found = []
    for x in blocks:
        if isinstance(model[x.name].owner_op, _LKJCholeskyCovRV) and len(x.shape) == 1:
            n = int(np.sqrt(2 * x.shape[0]))
            pairs = [
                f"{x.name}_corr[{i}, {j}]" for i, j in zip(*np.triu_indices(n, 1), strict=True)
            ]
            labels = [f"{x.name}_stds[{i}]" for i in range(n)] + pairs
            found.append(Derived(labels, partial(_sds_and_correlations, x.name, n), x.name))
    return found


def _sds_and_correlations(name: str, n: int, variables: Arrays) -> np.ndarray:
    factors = np.zeros((len(variables[name]), n, n))
    factors[:, *np.tril_indices(n)] = variables[name]
    sds, (i, j) = np.linalg.norm(factors, axis=2), np.triu_indices(n, 1)
    return np.hstack([sds, (factors[:, i] * factors[:, j]).sum(axis=2) / (sds[:, i] * sds[:, j])])
