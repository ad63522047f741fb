"""The distribution of a rating: the one between whose cutpoints eta plus logistic noise falls.

PyMC's OrderedLogistic counts from 0, and works out every rating's chance for every row, by
differences that lose their digits in the upper tail.
"""

from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.distributions.moments.means import _mean
from pytensor.tensor.random.op import RandomVariable

FAR = 1e15  # stands for the infinite cutpoint at either end, which would leave no gradient


class RatingRV(RandomVariable):
    name, signature, dtype = "rating", "(),(c),(k)->()", "int64"

    @classmethod
    def rng_fn(cls, rng: Any, eta: Any, cutpoints: Any, scores: Any, size: Any) -> np.ndarray:
        hidden = rng.logistic(eta, size=size)
        places = sum(hidden > cutpoint for cutpoint in np.moveaxis(cutpoints, -1, 0))
        return scores.reshape(-1, scores.shape[-1])[0][places]


def _edges(cutpoints: Any) -> Any:
    return pt.concatenate([[-FAR], cutpoints.ravel(), [FAR]])


class Rating(pm.Discrete):
    """`scores` are the ratings' own numbers, in rising order."""

    rv_op = RatingRV()

    @classmethod
    def dist(cls, eta: Any, cutpoints: Any, scores: Any, **options: Any) -> Any:
        return super().dist([eta, cutpoints, scores], **options)

    def support_point(rv: Any, size: Any, eta: Any, cutpoints: Any, scores: Any) -> Any:
        return pt.full_like(rv, scores.ravel()[0])

    def logp(value: Any, eta: Any, cutpoints: Any, scores: Any) -> Any:
        edges, at = _edges(cutpoints), pt.searchsorted(scores.ravel(), value)
        widths = pt.log1mexp(edges[:-1] - edges[1:])
        return widths[at] - pt.softplus(eta - edges[1:][at]) - pt.softplus(edges[at] - eta)

    def logcdf(value: Any, eta: Any, cutpoints: Any, scores: Any) -> Any:
        return -pt.softplus(eta - _edges(cutpoints)[pt.searchsorted(scores.ravel(), value + 1)])


@_mean.register(RatingRV)
def _(op: Any, rv: Any, rng: Any, size: Any, eta: Any, cutpoints: Any, scores: Any) -> Any:
    steps = pt.diff(scores.ravel()) * pt.sigmoid(eta[..., None] - cutpoints)
    return scores.ravel()[0] + steps.sum(axis=-1)
