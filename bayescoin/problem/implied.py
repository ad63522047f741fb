"""The derived labels that a PyMC model itself implies: its Deterministics, sds and correlations."""

from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
from pymc.distributions.multivariate import LKJCorrRV, _LKJCholeskyCovRV

from bayescoin.compile import forward
from bayescoin.problem.builder import block_of
from bayescoin.problem.derived import Derived
from bayescoin.problem.hooks import Arrays
from bayescoin.problem.parameters import Block

MOST_ENTRIES = 10_000  # of a Deterministic that gets labels unasked


def deterministic(model: Any, name: str, sample: Arrays, data: Arrays, coords: Mapping) -> Derived:
    """`sample` holds a row of the free variables, and `data` the values of the model's pm.Data."""
    run = forward.deterministics(model, [name], sample, data)
    return Derived(block_of(model, name, run(sample)[0].shape[1:], coords), lambda x: run(x)[0])


def is_a_summary(model: Any, block: Block, rows: set[int]) -> bool:
    """Whether a Deterministic has few entries, and not one for each of so many rows of data."""
    named = model.named_vars_to_dims
    theirs = [(named.get(rv.name) or [None])[0] for rv in model.observed_RVs]
    # A dimension's name tells groups from rows, even where there are as many of each.
    others = set() if None in theirs else set(named.get(block.name, ())) - set(theirs)
    per_row = any(len(x) in rows and dim not in others for dim, x in block.coords.items())
    return not per_row and 0 < int(np.prod(block.shape)) <= MOST_ENTRIES


def of_covariances(model: Any, blocks: Sequence[Block]) -> Iterator[Derived]:
    """Each Cholesky factor as sds and correlations, under the names that PyMC uses."""
    for x in blocks:
        op = model[x.name].owner_op
        packed = isinstance(op, _LKJCholeskyCovRV) and len(x.shape) == 1
        if not (packed or (isinstance(op, LKJCorrRV) and len(x.shape) == 2)):
            continue
        n = int(np.sqrt(2 * x.shape[0])) if packed else x.shape[0]
        if packed:
            yield Derived(Block.numbered(f"{x.name}_stds", [n]), partial(_sds, x.name, n), x.name)
        pairs = [f"{i}, {j}" for i, j in zip(*np.triu_indices(n, 1), strict=True)]
        block = Block(f"{x.name}_corr", {f"{x.name}_pair": pairs})
        yield Derived(block, partial(_correlations, x.name, n), x.name)


def _square(factors: np.ndarray, n: int) -> np.ndarray:
    if factors.ndim == 3:
        return factors
    square = np.zeros((len(factors), n, n))
    square[:, *np.tril_indices(n)] = factors
    return square


def _sds(name: str, n: int, variables: Arrays) -> np.ndarray:
    return np.linalg.norm(_square(variables[name], n), axis=2)


def _correlations(name: str, n: int, variables: Arrays) -> np.ndarray:
    factors, sds = _square(variables[name], n), _sds(name, n, variables)
    i, j = np.triu_indices(n, 1)
    return (factors[:, i] * factors[:, j]).sum(axis=2) / (sds[:, i] * sds[:, j])
