"""A PyMC variable's distribution, written as its user would write it."""

import inspect
from collections.abc import Callable
from typing import Any

import numpy as np
import pymc as pm
import pytensor.scalar as ps
from pymc.distributions.distribution import PartialObservedRV
from pymc.distributions.timeseries import RandomWalkRV
from pymc.distributions.truncated import TruncatedRV
from pytensor.graph.basic import Variable
from pytensor.graph.traversal import ancestors
from pytensor.tensor.basic import Alloc
from pytensor.tensor.elemwise import DimShuffle, Elemwise
from pytensor.tensor.random.op import RNGConsumerOp
from pytensor.tensor.shape import SpecifyShape
from pytensor.tensor.subtensor import AdvancedSubtensor
from pytensor.tensor.type import DenseTensorType

from bayescoin.compile import graphs

MOST_ENTRIES, MOST_LETTERS = 6, 40  # of an array, and of an expression, that are spelled out
_INFIX = {ps.Add: "+", ps.Sub: "-", ps.Mul: "*", ps.TrueDiv: "/", ps.Pow: "**"}
_CLASSES = {name: getattr(pm.distributions, name) for name in sorted(pm.distributions.__all__)}
_FAMILIES = {getattr(x, "rv_type", None): x for x in _CLASSES.values() if inspect.isclass(x)}
# Where a random variable holds other numbers than its class takes.
_ARGUMENTS: dict[str, Callable[..., dict]] = {
    "Gamma": lambda alpha, scale: {"alpha": alpha, "beta": _inverse(scale)},
    "Exponential": lambda scale: {"lam": _inverse(scale)},
    "HyperGeometric": lambda good, bad, n: {"N": good + bad, "k": good, "n": n},
    "LKJCholeskyCov": lambda n, eta, sd: {"n": n, "eta": eta, "sd_dist": sd},
    "Truncated": lambda dist, lower, upper: {"dist": dist, "lower": lower, "upper": upper},
    "Censored": lambda dist, lower, upper: {"dist": dist, "lower": lower, "upper": upper},
    "KroneckerNormal": lambda mu, sigma, *covs: {"mu": mu, "sigma": sigma},
}


def _bare(x: Variable) -> Variable:
    """Without what only broadcasts or casts it."""
    if isinstance(getattr(x.owner_op, "scalar_op", None), ps.Second) and not x.name:
        return _bare(x.owner.inputs[1])
    if not x.name and (
        isinstance(x.owner_op, Alloc | SpecifyShape)
        or isinstance(getattr(x.owner_op, "scalar_op", None), ps.Cast | ps.Identity)
        or (isinstance(x.owner_op, DimShuffle) and not x.owner_op.is_transpose)
    ):
        return _bare(x.owner.inputs[0])
    return x


def _inverse(x: Variable) -> Variable:
    inverted = isinstance(getattr((x := _bare(x)).owner_op, "scalar_op", None), ps.Reciprocal)
    return x.owner.inputs[0] if inverted else 1 / x


def distribution(rv: Variable, model: Any) -> str:
    if isinstance(op := rv.owner.op, PartialObservedRV):
        return distribution(rv.owner.inputs[0], model)
    family = _FAMILIES.get(type(op))
    name = family.__name__ if family else type(op).__name__.strip("_").removesuffix("RV")
    name = "CustomDist" if "Custom" in name else name.partition("_")[0]
    if isinstance(op, RandomWalkRV):
        start, step = (distribution(x, model) for x in rv.owner.inputs[:2])
        return f"RandomWalk(init_dist={start}, innovation_dist={step})"
    given = list(op.dist_params(rv.owner)) if getattr(op, "extended_signature", True) else []
    if isinstance(op, TruncatedRV):  # it holds its distribution's inputs, then its bounds
        *own, lower, upper = rv.owner.inputs
        given = [op.base_rv_op.make_node(*own).default_output(), lower, upper]
    if name in _ARGUMENTS:
        named = _ARGUMENTS[name](*given)
    elif family and hasattr(family, "logp"):
        named = dict(zip(list(inspect.signature(family.logp).parameters)[1:], given, strict=False))
    else:  # a distribution of distributions, less the shapes that it keeps
        tensors = (x for x in given if hasattr(x, "ndim"))
        shown = [x for x in tensors if "float" in x.dtype or not x.ndim or _is_random(_bare(x))]
        return f"{name}({', '.join(_argument(x, model) for x in shown)})"
    texts = {key: _argument(x, model, whole=bool(op.ndim_supp)) for key, x in named.items()}
    words, by_place = [], name != "LKJCholeskyCov"  # whose documented order is not its class's
    for key, known in inspect.signature(_CLASSES[name].dist).parameters.items():
        given_one = texts.get(key, "inf").lstrip("-") != "inf"  # an infinite bound is a default
        by_place &= given_one and known.kind == known.POSITIONAL_OR_KEYWORD
        words += [texts[key] if by_place else f"{key}={texts[key]}"] if given_one else []
    return f"{name}({', '.join(words)})"


def _is_random(x: Variable) -> bool:
    return isinstance(x.owner_op, RNGConsumerOp)


def _argument(x: Variable, model: Any, whole: bool = False, nested: bool = False) -> str:
    """A name, a number, a short array or a short expression. `whole` keeps equal entries apart."""
    x, known = _bare(x), set(model.named_vars.values())
    if x in known:
        return x.name
    if _is_random(x):
        return distribution(x, model)
    above = [y for y in ancestors([x], known) if y in known or _is_random(y)]
    if not above:
        dense = isinstance(x.type, DenseTensorType)
        return _numbers(graphs.evaluate([x])[0], whole) if dense else "[...]"
    if isinstance(x.owner_op, AdvancedSubtensor) and not _bare(x.owner.inputs[0]).ndim:
        return _argument(x.owner.inputs[0], model, whole, nested)  # PyMC picked the missing rows
    if isinstance(x.owner_op, Elemwise):
        sign = _INFIX.get(type(x.owner_op.scalar_op), ",")
        parts = [_argument(y, model, nested=sign != ",") for y in x.owner.inputs]
        text = (
            f"{x.owner_op.scalar_op}({', '.join(parts)})"
            if sign == ","
            else f" {sign} ".join(parts)
        )
        if len(text) <= MOST_LETTERS:
            return f"({text})" if nested and sign != "," else text
    return f"f({', '.join(sorted(y.name for y in above if y in known))})"


def _numbers(values: np.ndarray, whole: bool) -> str:
    if values.size == 1 or (values.size and not whole and (values == values.flat[0]).all()):
        return f"{values.flat[0]:g}"
    if values.size > MOST_ENTRIES:
        return "[...]"
    return f"[{', '.join(_numbers(x, True) for x in values)}]"
