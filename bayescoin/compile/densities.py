"""Some of PyMC's densities, rearranged to keep their digits at a limit and to do less for each row.

As PyMC writes them, the negative binomial's and Student's are mostly rounding error long before
they become Poisson's and the normal, and so no search could tell that the maximum lies there.
"""

import functools
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.distributions.censored import CensoredRV
from pymc.distributions.continuous import WeibullBetaRV
from pymc.distributions.dist_math import check_parameters
from pymc.distributions.distribution import DiracDeltaRV
from pymc.distributions.mixture import _BaseMixtureRV
from pymc.distributions.moments import means
from pytensor.graph.basic import Apply, Constant, Variable, equal_computations
from pytensor.graph.traversal import ancestors
from pytensor.tensor.random.basic import NegBinomialRV
from pytensor.tensor.random.op import RandomVariable

STIRLING = 20.0  # from here on, four terms of his series leave an error of 1e-15
NO_MEAN = NotImplementedError, pm.exceptions.UndefinedMomentException  # what `mean` may raise
FEW_COMPONENTS = 20  # of a mixture; more would be slow to compile if written out
StudentTRV = pm.StudentT.rv_type


def _log_rising(a: Variable, k: Any) -> Variable:
    """log Γ(a + k) − log Γ(a) − k log a, which goes to zero as a grows."""

    def series(x: Variable) -> Variable:
        w = pt.sqr(1 / x)
        return (1 / 12 - w * (1 / 360 - w * (1 / 1260 - w / 1680))) / x

    large = a > STIRLING
    high, low = pt.switch(large, a, STIRLING), pt.switch(large, STIRLING, a)
    far = (high + k - 0.5) * pt.log1p(k / high) - k + series(high + k) - series(high)
    return pt.switch(large, far, pt.gammaln(low + k) - pt.gammaln(low) - k * pt.log(low))


def _log_odds(p: Variable) -> Variable:
    return p.owner.inputs[0] if p.owner_op == pt.sigmoid else pt.log(p) - pt.log1p(-p)


def spare_zeros(rv: Variable) -> tuple[Variable, Variable] | None:
    """The weights and the other part of a zero-inflated or hurdle distribution."""
    if not isinstance(rv.owner_op, _BaseMixtureRV):
        return None
    _, weights, *parts = rv.owner.inputs
    if len(parts) == 2 and isinstance(parts[0].owner_op, DiracDeltaRV):
        leaves = [x for x in ancestors(parts[0].owner.inputs[-1:]) if not x.owner]
        if all(isinstance(x, Constant) and not np.any(x.data) for x in leaves):
            return weights, parts[1]
    return None


def logp(rv: Variable, value: Variable) -> Variable | None:
    """Of a column of data. None where PyMC's own serves as well."""
    return _logp(rv.owner.op, rv, value) if rv.ndim == value.ndim == 1 else None


def _any_logp(rv: Variable, value: Variable) -> Variable:
    ours = logp(rv, value)
    return pm.logp(rv, value, warn_rvs=False) if ours is None else ours


@functools.singledispatch
def _logp(op: Any, rv: Variable, value: Variable) -> Variable | None:
    return None


@_logp.register(StudentTRV)
def _(op: Any, rv: Variable, value: Variable) -> Variable:
    nu, mu, sigma = op.dist_params(rv.owner)
    height = _log_rising(nu / 2, 0.5) - pt.log(sigma) - np.log(2 * np.pi) / 2
    return height - (nu + 1) / 2 * pt.log1p(pt.sqr((value - mu) / sigma) / nu)


@_logp.register(NegBinomialRV)
def _(op: Any, rv: Variable, value: Variable) -> Variable | None:
    alpha, p = op.dist_params(rv.owner)
    if p.owner_op != pt.sigmoid:  # it was not given by its mean
        return None
    # Under one alpha, the dearest term is needed only for each different count.
    counts, each = (
        pt.unique(value, return_inverse=True) if all(alpha.broadcastable) else (value, ...)
    )
    log_p = -pt.softplus(-_log_odds(p))
    terms = value * (pt.log(alpha) - _log_odds(p) + log_p) + alpha * log_p
    return terms + _log_rising(alpha, counts)[each] - pt.gammaln(value + 1)


@_logp.register(pm.Beta.rv_type)
def _(op: Any, rv: Variable, value: Variable) -> Variable | None:
    """Given by its mean, as nu × sigmoid(±eta), it needs log Γ(nu) only once."""
    a, b = op.dist_params(rv.owner)
    if not a.owner_op == b.owner_op == pt.mul or {len(x.owner.inputs) for x in (a, b)} != {2}:
        return None
    (nu, p), (same, q) = a.owner.inputs, b.owner.inputs
    if p.owner_op != pt.sigmoid or not equal_computations(
        [same, q], [nu, pt.sigmoid(-_log_odds(p))]
    ):
        return None
    terms = (a - 1) * pt.log(value) + (b - 1) * pt.log1p(-value) - pt.gammaln(a) - pt.gammaln(b)
    return pt.switch((value > 0) & (value < 1), terms + pt.gammaln(nu), -np.inf)


@_logp.register(pm.Mixture.rv_type)
def _(op: Any, rv: Variable, value: Variable) -> Variable | None:
    if found := spare_zeros(rv):
        return _zero_inflated(*found, value) if "int" in found[1].dtype else None
    _, weights, *parts = rv.owner.inputs
    count, node = weights.type.shape[-1], parts[0].owner
    if not (count and 1 < count <= FEW_COMPONENTS and _is_univariate(node)):
        return None
    # With each component written out, a row's density is entrywise.
    if len(parts) == 1:
        parts = [_entries(node, k) for k in range(count)]
    logs = [pt.log(weights[..., k]) + _any_logp(part, value) for k, part in enumerate(parts)]
    whole = pt.isclose(weights.sum(axis=-1), 1)
    return check_parameters(pt.logaddexp(*logs), weights >= 0, whole, msg="the weights are shares")


def _is_univariate(node: Apply) -> bool:
    return isinstance(node.op, RandomVariable | WeibullBetaRV) and not any(node.op.ndims_params)


def _entries(node: Apply, at: Any) -> Variable:
    """The same distribution, at these places along its last axis."""
    arguments = map(pt.atleast_1d, node.op.dist_params(node))
    some = (x[..., 0 if x.broadcastable[-1] else at] for x in arguments)
    return getattr(node.op, "rv_op", node.op)(*some)


def _zero_inflated(weights: Variable, counts: Variable, value: Variable) -> Variable:
    zero = pt.eq(value, 0)
    spare, share, own = weights[..., 0], weights[..., 1], _any_logp(counts, value)
    terms = pt.log(pt.switch(zero, spare + share * pt.exp(own), share)) + pt.switch(zero, 0, own)
    return check_parameters(terms, spare >= 0, share >= 0, msg="0 <= psi <= 1")


@_logp.register(CensoredRV)
def _(op: Any, rv: Variable, value: Variable) -> Variable | None:
    """A tail's probability is worked out only for the rows that need it."""
    (base, lower, upper), node = rv.owner.inputs, rv.owner.inputs[0].owner
    if not _is_univariate(node):
        return None
    tails, place, taken = [pt.zeros(1)], 0, 0  # each row's place among those tails
    for side, tail in ((pt.eq(value, upper), pm.logccdf), (pt.eq(value, lower), pm.logcdf)):
        (rows,) = side.nonzero()
        step = int(tail is pm.logccdf and "int" in base.dtype)  # a count may be the limit itself
        some = _entries(node, rows)
        tails.append(tail(some, value[rows] - step, warn_rvs=False))
        counts = side.astype("int64").cumsum()
        place, taken = pt.switch(side, taken + counts, place), counts[-1]
    terms = pt.switch(place, pt.concatenate(tails)[place], _any_logp(base, value))
    return pt.switch((value < lower) | (value > upper), -np.inf, terms)


def mean(rv: Variable) -> Variable:
    op = rv.owner.op
    if isinstance(op, NegBinomialRV):
        alpha, p = op.dist_params(rv.owner)
        return pt.second(means.mean(rv), alpha * pt.exp(-_log_odds(p)))
    if found := spare_zeros(rv):
        return found[0][..., 1] * mean(found[1])
    return means.mean(rv)
