"""Draws as ArviZ's DataTree, and its costly groups on demand."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
import xarray as xr

from bayescoin.analysis.result import Result
from bayescoin.compile import forward
from bayescoin.compile.graphs import wide
from bayescoin.data.angles import unwrapped
from bayescoin.errors import InputError, check_known
from bayescoin.problem.base import Problem
from bayescoin.problem.from_pymc import FromPyMC
from bayescoin.problem.hooks import Arrays
from bayescoin.problem.parameters import Block

GROUPS = ("log_likelihood", "log_prior", "prior", "posterior_predictive")
MOST_POINTWISE, AT_ONCE, PRIOR_DRAWS = 500_000_000, 10_000_000, 1000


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
    array = np.arange(len(labels)) if isinstance(labels, range) else np.array(labels)
    plain = array.ndim == 1 and array.dtype.kind in "iufUM"
    return array if plain else np.array([str(x) for x in labels])


def posterior_tree(fit: Result) -> xr.DataTree:
    problem, shape = fit.problem, fit.draws.values.shape[:2]
    named = problem.variables(fit.draws.flat.copy())
    variables = {block: named[block.name] for block in problem.blocks}
    if isinstance(problem, FromPyMC):
        variables = {
            k: x.astype(wide(problem.declared[k.name].dtype)) for k, x in variables.items()
        }
        names = problem.deterministics
        found = forward.deterministics(problem.declared, names, named, problem.held)(named)
        variables |= {problem.block(k, x.shape[1:]): x for k, x in zip(names, found, strict=True)}
    stats = {Block(name): x.flatten() for name, x in fit.draws.stats.items()}
    groups = {name: dataset(x) for name, x in problem.observed().items()}
    posterior = dataset(variables, shape).assign_attrs(seed=str(fit.settings.seed))
    for name in problem.roles.angles:
        posterior[name].attrs["circular"] = 1
    drawn = {"posterior": posterior, "sample_stats": dataset(stats, shape)}
    return with_derived(fit, xr.DataTree.from_dict(drawn | groups))


def with_derived(fit: Result, idata: xr.DataTree) -> xr.DataTree:
    """With the derived variables that its posterior lacks."""
    blocks = [x.block for x in fit.problem.derived if x.block.name not in idata["posterior"]]
    if not blocks:
        return idata
    found = {x: fit.draws.flat[:, fit.labels.get_indexer(x.labels)] for x in blocks}
    more = dataset(
        {k: x.reshape(-1, *k.shape) for k, x in found.items()}, fit.draws.values.shape[:2]
    )
    tree = idata.copy()
    tree["posterior"] = idata["posterior"].to_dataset().assign(more)
    return tree


def with_linear_angles(tree: xr.DataTree) -> xr.DataTree:
    """Each angle taken to within half a turn of its mean, since ArviZ takes it for a number."""
    for name, x in tree["posterior"].data_vars.items():
        if x.attrs.get("circular"):
            draws = unwrapped(np.concatenate(x.values), axis=0)
            tree["posterior"][name] = x.copy(data=draws.reshape(x.shape))
    return tree


def with_groups(fit: Result, idata: xr.DataTree, groups: Sequence[str]) -> xr.DataTree:
    check_known("group", groups, GROUPS)
    tree, problem = idata.copy(), fit.problem
    observed = problem.observed().get("observed_data", {})
    blocks = {block.name: block for block in [*problem.blocks, *observed]}
    for group in groups:
        shape = fit.draws.values.shape[:2]
        if group == "log_prior":
            values = problem.log_prior(fit.draws.flat)
        elif group == "prior":
            values = from_the_prior(problem, problem.pymc(), fit.settings.seed)
            shape = 1, len(values[problem.blocks[0].name])
        else:
            values = _pointwise(group, fit, sum(x.size for x in observed.values()))
        tree[group] = dataset({_block(blocks.get(k), k, x): x for k, x in values.items()}, shape)
    return tree


def _block(known: Block | None, name: str, draws: np.ndarray) -> Block:
    fits = known and known.shape[: draws.ndim - 1] == draws.shape[1:]
    return known if known and fits else Block.numbered(name, draws.shape[1:])


def from_the_prior(problem: Problem, model: Any, seed: int) -> Arrays:
    """Draws from the PyMC model's priors, less those that a transform rules out."""
    if not problem.proper:
        raise InputError("An improper prior, or a Potential, has no draws. Give proper priors.")
    draws = forward.from_prior(model, [x.name for x in problem.blocks], PRIOR_DRAWS, seed)
    kept = np.ones(PRIOR_DRAWS, dtype=bool)
    for x in problem.parameters:
        if x.kind == "ordered" and len({prior.text for prior in x.prior}) == 1:
            draws[x.name] = np.sort(draws[x.name])  # under one prior, any order is as likely
        values = draws[x.name].reshape(PRIOR_DRAWS, -1)
        kept &= ((values >= x.lower) & (values <= x.upper)).all(axis=1)
        kept &= (np.diff(values) > 0).all(axis=1) if x.kind == "ordered" else True
    return {name: values[kept] for name, values in draws.items()}


def _pointwise(group: str, fit: Result, size: int) -> Arrays:
    if size * len(flat := fit.draws.flat) > MOST_POINTWISE:
        raise InputError(
            f"{group} for {size:,} rows and {len(flat):,} draws passes the limit of "
            f"{MOST_POINTWISE:,} values. Fit with fewer draws, or a sample of the rows."
        )
    model = fit.problem.pymc() if group == "log_likelihood" else fit.problem.generative()
    out, step = {}, max(1, AT_ONCE // max(size, 1))
    marked = [model[x.name] for x in fit.problem.roles.data_terms]
    logs = partial(forward.log_densities, variables=[*model.observed_RVs, *marked])
    for at in range(0, len(flat), step):
        draws, seed = fit.problem.variables(flat[at : at + step]), [fit.settings.seed, at]
        simulate = partial(forward.simulated, seed=seed)
        for name, x in (logs if group == "log_likelihood" else simulate)(model, draws).items():
            if name not in out:
                out[name] = np.empty((len(flat), *x.shape[1:]), x.dtype)
            out[name][at : at + step] = x
    return out
