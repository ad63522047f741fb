"""Random values of a distribution that NumPy knows, with a row for each draw of its arguments."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pymc as pm
from pytensor.tensor.random import basic

POOL = 256  # the columns of noise that are drawn, where the rest repeat them
# Distributions that are a function of noise: that function, and the most its last argument may be.
_OF_NOISE: dict[type, tuple[Callable, float]] = {
    basic.NormalRV: (lambda noise, mu, sd: mu + sd * noise("standard_normal"), np.inf),
    basic.LogNormalRV: (lambda noise, mu, sd: np.exp(mu + sd * noise("standard_normal")), np.inf),
    pm.StudentT.rv_type: (lambda noise, nu, mu, sd: mu + sd * noise("standard_t", nu), np.inf),
    basic.GammaRV: (lambda noise, shape, scale: scale * noise("standard_gamma", shape), np.inf),
    basic.BernoulliRV: (lambda noise, p: noise("random") < p, 1.0),
}


def drawn(op: Any, rng: np.random.Generator, arguments: list, size: tuple) -> np.ndarray:
    """A row of data for which NumPy refuses, as it does a Poisson rate of 1e20, is NaN."""
    try:
        return np.asarray(op.rng_fn(rng, *arguments, size))
    except ValueError:
        if len(size) != 2 or size[1] == 1 or any(op.ndims_params):
            return np.full(size, np.nan)
    whole, half = [np.broadcast_to(x, size) for x in arguments], size[1] // 2
    parts = ([x[:, side] for x in whole] for side in (slice(half), slice(half, None)))
    return np.hstack([drawn(op, rng, part, part[0].shape) for part in parts])


def recycled(op: Any, rng: np.random.Generator, arguments: list, size: tuple) -> np.ndarray:
    """The same for each row of data taken alone. But rows share their noise, which is the cost."""
    function, most = _OF_NOISE.get(type(op), (None, 0))
    if (
        not function
        or len(size) != 2
        or not 0 <= arguments[-1].min() <= arguments[-1].max() <= most
    ):
        return drawn(op, rng, arguments, size)

    def noise(name: str, *shapes: np.ndarray) -> np.ndarray:
        width = size[1] if any(x.shape[1] > 1 for x in shapes) else POOL
        pool = getattr(rng, name)(*shapes, size=(size[0], width))
        return np.tile(pool, -(-size[1] // width))[:, : size[1]]

    try:
        return function(noise, *arguments)
    except ValueError:
        return drawn(op, rng, arguments, size)
