"""From any PyMC model and its numbers to the target that the optimiser and the sampler take."""

import itertools
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from bayescoin.compile.program import Values
from bayescoin.compile.target import Target
from bayescoin.errors import InputError
from bayescoin.problem.parameters import Block, Parameter
from bayescoin.problem.roles import Roles

MOST_PARAMETERS, MOST_LATENTS = 1000, 1_000_000


class Free(NamedTuple):
    """One free variable of the model, on its declared scale."""

    block: Block
    entries: Sequence[int]  # its places in that block
    points: list[np.ndarray]  # the middle of its prior, then each start
    bounds: np.ndarray  # for each entry: its natural lower and upper bound, then its support's


def from_parameter(x: Parameter, starts: list[dict[str, Any]]) -> Iterator[tuple[str, Free]]:
    """The variables that make a declared parameter, whose numbers need no graph to be evaluated."""
    points = [x.centre, *(np.ravel(start.get(x.name, x.start)).astype(float) for start in starts)]
    ends = [(x.lower, x.upper, max(x.lower, p.lower), min(x.upper, p.upper)) for p in x.prior]
    shape, bounds = (-1,) if x.coords else (), np.array(ends)
    for name, at in x.pieces:
        yield name, Free(x.block, at, [point[at].reshape(shape) for point in points], bounds[at])


def from_graph(roles: Roles, values: Values, coords: Mapping[str, Any]) -> dict[str, Free]:
    """The model's other variables."""
    found, initial = {}, roles.program.initial(values) if roles.read else []
    each = itertools.batched(initial, 4, strict=True)
    for rv, (middle, start, *ends) in zip(roles.free, each, strict=False):
        if rv in roles.read:
            support = (middle, middle) if rv in roles.pinned else ends
            bounds = np.array([np.broadcast_to(x, middle.shape).ravel() for x in (*ends, *support)])
            block = block_of(roles.model, rv.name, middle.shape, coords)
            points = [middle.astype(float), start.astype(float)]
            found[rv.name] = Free(block, range(middle.size), points, bounds.T.astype(float))
    return found


def block_of(model: Any, name: str, shape: tuple[int, ...], coords: Mapping[str, Any]) -> Block:
    own: dict[str, list] = {}
    dims = model.named_vars_to_dims.get(name, ())
    for axis, (dim, size) in enumerate(itertools.zip_longest(dims, shape)):
        labels = coords.get(dim)
        dim = f"{name}_dim_{axis}" if dim is None or dim in own else dim
        labels = list(labels if labels is not None and len(labels) == size else range(size))
        own[dim] = labels if len(set(map(str, labels))) == size else _told_apart(labels)
    return Block(name, own)


def _told_apart(labels: list) -> list[str]:
    """Repeated labels as a, a (2), a (3)."""
    texts = pd.Series(list(map(str, labels)))
    return [
        f"{x} ({k + 1})" if k else x
        for x, k in zip(texts, texts.groupby(texts).cumcount(), strict=True)
    ]


def build(roles: Roles, values: Values, variables: Mapping[str, Free], **known: Any) -> Target:
    """Labels follow the order of `variables`. `known` holds the Target's remaining fields."""
    program, first, labels = roles.program, dict[Block, int](), list[str]()
    if unused := variables.keys() - {rv.name for rv in program.free}:
        raise InputError(f"`declare` never asks for the prior of {min(unused)!r}.")
    for block in dict.fromkeys(x.block for x in variables.values()):
        first[block] = len(labels)
        labels += block.labels
    free = [variables[rv.name] for rv in program.free]
    middle, *starts = (
        program.inputs(values, [x.points[min(k, len(x.points) - 1)] for x in free])
        for k in range(max(len(x.points) for x in free))
    )
    bounds = [
        np.tile([-np.inf, np.inf], (own.size, 2)) if rv in program.transforms else x.bounds
        for rv, x, own in zip(program.free, free, middle, strict=True)
    ]
    natural, support = np.vstack(bounds).T.reshape(2, 2, -1).astype(float, order="C")
    latent = np.repeat([rv in roles.latent for rv in program.free], [x.size for x in middle])
    if (outer := (~latent).sum()) > MOST_PARAMETERS or latent.sum() > MOST_LATENTS:
        raise InputError(
            f"The model has {outer:,} parameters and {latent.sum():,} latent variables; the limits"
            f" are {MOST_PARAMETERS:,} and {MOST_LATENTS:,}. Name group effects with latent=."
        )
    if roles.read:
        program.indexed(values, *middle)
    return Target(
        program,
        values,
        shapes=[x.shape for x in middle],
        sizes=[len(x.entries) for x in free],
        labels=labels,
        order=np.argsort([first[x.block] + i for x in free for i in x.entries]),
        natural=natural,
        support=support,
        starts=[np.concatenate(start, axis=None) for start in starts],
        centre=np.concatenate(middle, axis=None),
        latent=latent,
        spikes=roles.spikes,
        **known,
    )
