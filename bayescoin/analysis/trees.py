"""Draws as ArviZ's DataTree, and its costly groups on demand."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import xarray as xr

from bayescoin.engine import forward
from bayescoin.engine.posterior import Posterior
from bayescoin.engine.sampler import Settings
from bayescoin.engine.target import Block, split
from bayescoin.errors import InputError, unknown

GROUPS = ("log_likelihood", "log_prior", "prior", "posterior_predictive")
MOST_POINTWISE = 500_000_000


def dataset(variables: Mapping[Block, np.ndarray], shape: tuple[int, ...] = ()) -> xr.Dataset:
    """Each variable's first axis is cut into chains and draws of this shape, if one is given."""
    lead = dict(zip(("chain", "draw"), map(np.arange, shape), strict=False))
    arrays, coords = {}, dict(lead)
    for block, x in variables.items():
        own = x.shape[bool(shape) :]
        # A multivariate variable has one log density for its whole last axis.
        dims = dict(list(block.coords.items())[: len(own)])
        arrays[block.name] = ((*lead, *dims), x.reshape((*shape, *own)))
        coords |= {dim: _coordinate(labels) for dim, labels in dims.items()}
    return xr.Dataset(arrays, coords, {"inference_library": "bayescoin"})


def _coordinate(labels: Sequence[Any]) -> np.ndarray:
    if isinstance(labels, range):
        return np.arange(len(labels))
    array = np.array(labels)
    return (
        array
        if array.ndim == 1 and array.dtype.kind in "iufUM"
        else np.array([str(x) for x in labels])
    )


def _by_block(problem: Any, values: np.ndarray) -> dict[Block, np.ndarray]:
    return dict(zip(problem.blocks, split(values, [x.shape for x in problem.blocks]), strict=True))


def posterior_tree(problem: Any, posterior: Posterior, settings: Settings) -> xr.DataTree:
    shape, flat = posterior.values.shape[:2], posterior.flat
    groups = {
        "posterior": dataset(_by_block(problem, flat.copy()) | problem.derived(flat), shape),
        "sample_stats": dataset(
            {Block(name): x.flatten() for name, x in posterior.stats.items()}, shape
        ),
    }
    groups["posterior"].attrs["seed"] = str(settings.seed)
    return xr.DataTree.from_dict(
        groups | {name: dataset(x) for name, x in problem.observed().items()}
    )


def with_groups(
    idata: xr.DataTree, groups: Sequence[str], problem: Any, posterior: Posterior, seed: int
) -> xr.DataTree:
    tree, flat, shape = idata.copy(), posterior.flat, posterior.values.shape[:2]
    observed = problem.observed().get("observed_data", {})
    blocks = {block.name: block for block in [*problem.blocks, *observed]}
    for group in groups:
        if group not in GROUPS:
            raise unknown("group", group, GROUPS)
        if group == "log_prior":
            values = problem.log_prior(flat)
        elif group == "prior":
            if not problem.target.proper:
                raise InputError(
                    "An improper prior, or one with a Potential, has no draws. Give proper priors."
                )
            values = forward.from_prior(
                problem.pymc(), [x.name for x in problem.blocks], 1000, seed
            )
            values = problem.within_range(values)
        else:
            values = _pointwise(group, problem, flat, sum(x.size for x in observed.values()), seed)
        named = {blocks.get(name) or _unnamed(name, x): x for name, x in values.items()}
        tree[group] = dataset(
            named, (1, len(next(iter(values.values())))) if group == "prior" else shape
        )
    return tree


def _unnamed(name: str, x: np.ndarray) -> Block:
    return Block(
        name, {f"{name}_dim_{axis}": range(length) for axis, length in enumerate(x.shape[1:])}
    )


def _pointwise(
    group: str, problem: Any, flat: np.ndarray, size: int, seed: int
) -> dict[str, np.ndarray]:
    if size * len(flat) > MOST_POINTWISE:
        raise InputError(
            f"{group} for {size:,} rows and {len(flat):,} draws passes the limit of "
            f"{MOST_POINTWISE:,} values. Fit with fewer draws, or a sample of the rows."
        )
    model, out, step = problem.pymc(), {}, max(1, 10_000_000 // max(size, 1))
    for at in range(0, len(flat), step):
        draws = problem.variables(flat[at : at + step])
        part = (
            forward.log_likelihood(model, draws)
            if group == "log_likelihood"
            else forward.simulated(model, draws, [seed, at])
        )
        for name, x in part.items():
            if name not in out:
                out[name] = np.empty((len(flat), *x.shape[1:]), x.dtype)
            out[name][at : at + step] = x
    return out
