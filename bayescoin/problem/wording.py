"""A PyMC variable's distribution, written as its user would write it."""

import inspect
from typing import Any

import numpy as np
import pymc as pm
import pytensor.scalar as ps
from pymc.distributions.distribution import PartialObservedRV
from pytensor.graph.basic import Variable
from pytensor.graph.traversal import ancestors
from pytensor.tensor.basic import Alloc
from pytensor.tensor.elemwise import DimShuffle
from pytensor.tensor.random.op import RNGConsumerOp
from pytensor.tensor.shape import SpecifyShape

from bayescoin.compile import graphs
from bayescoin.errors import listed

MOST_ENTRIES, MOST_LETTERS = 6, 40  # of an array, and of an expression, that are spelled out
_INFIX = {ps.Add: "+", ps.Sub: "-", ps.Mul: "*", ps.TrueDiv: "/", ps.Pow: "**"}
_CLASSES = {name: getattr(pm.distributions, name) for name in sorted(pm.distributions.__all__)}
_FAMILIES = {getattr(x, "rv_type", None): x for x in _CLASSES.values() if inspect.isclass(x)}
# Where a random variable holds other numbers than its class takes.
_ARGUMENTS = {
    "Gamma": lambda alpha, scale: {"alpha": alpha, "beta": _inverse(scale)},
    "Exponential": lambda scale: {"lam": _inverse(scale)},
    "HyperGeometric": lambda good, bad, n: {"N": good + bad, "k": good, "n": n},
    "LKJCholeskyCov": lambda n, eta, sd: {"n": n, "eta": eta, "sd_dist": sd},
    "KroneckerNormal": lambda mu, sigma, *covs: {"mu": mu, "sigma": sigma},
}


def _bare(x: Variable) -> Variable:
    """Without what only broadcasts or casts it."""
    while not x.name and (
        isinstance(x.owner_op, Alloc | SpecifyShape)
        or isinstance(getattr(x.owner_op, "scalar_op", None), ps.Cast | ps.Identity)
        or (isinstance(x.owner_op, DimShuffle) and not x.owner_op.is_transpose)
    ):
        x = x.owner.inputs[0]
    return x


def _inverse(x: Variable) -> Variable:
    inverted = isinstance(getattr((x := _bare(x)).owner_op, "scalar_op", None), ps.Reciprocal)
    return x.owner.inputs[0] if inverted else 1 / x


def distribution(rv: Variable, model: Any) -> str:
    if isinstance(rv.owner.op, PartialObservedRV):
        return distribution(rv.owner.inputs[0], model)
    op, family = rv.owner.op, _FAMILIES.get(type(rv.owner.op))
    name = family.__name__ if family else type(op).__name__.strip("_").removesuffix("RV")
    name = "CustomDist" if "Custom" in name else name.partition("_")[0]
    given = list(op.dist_params(rv.owner)) if getattr(op, "extended_signature", True) else []
    if name in _ARGUMENTS:
        named = _ARGUMENTS[name](*given)  # type: ignore[operator]
    elif family and hasattr(family, "logp"):
        named = dict(zip(list(inspect.signature(family.logp).parameters)[1:], given, strict=False))
    else:  # a distribution of distributions, less the sizes that it keeps
        shown = (x for x in given if "int" not in getattr(x, "dtype", "int") or not x.ndim)
        return (
            f"{name}({', '.join(_argument(x, model, True) for x in shown if hasattr(x, 'ndim'))})"
        )
    words, in_order = [], name != "LKJCholeskyCov"
    for key, known in inspect.signature(_CLASSES[name].dist).parameters.items():
        text = _argument(named[key], model, bool(op.ndim_supp)) if key in named else "inf"
        in_order &= "inf" not in text and known.kind == known.POSITIONAL_OR_KEYWORD
        words += [] if text in ("inf", "-inf") else [text if in_order else f"{key}={text}"]
    return f"{name}({', '.join(words)})"


def _argument(x: Variable, model: Any, whole: bool = False, inner: bool = False) -> str:
    """A name, a number, a short array or a short expression. `whole` keeps equal entries apart."""
    x, known = _bare(x), set(model.named_vars.values())
    if x in known:
        return x.name
    if isinstance(x.owner_op, RNGConsumerOp):
        return distribution(x, model)
    above = list(ancestors([x], known))
    if not any(y in known or isinstance(y.owner_op, RNGConsumerOp) for y in above):
        return (
            _numbers(graphs.evaluate([x])[0], whole)
            if x.type.__class__.__name__ == "TensorType"
            else "..."
        )
    scalar = getattr(x.owner_op, "scalar_op", None) if hasattr(x.owner_op, "nfunc_spec") else None
    text = ""
    if sign := _INFIX.get(type(scalar)):
        text = f" {sign} ".join(_argument(y, model, inner=True) for y in x.owner.inputs)
        text = f"({text})" if inner else text
    elif scalar:
        text = f"{scalar}({', '.join(_argument(y, model) for y in x.owner.inputs)})".replace(
            "Sqrt", "sqrt"
        )
    names = listed(sorted(y.name for y in above if y in known)).replace(" and ", ", ")
    return text if 0 < len(text) <= MOST_LETTERS else f"f({names})"


def _numbers(values: np.ndarray, whole: bool) -> str:
    if values.size == 1 or (values.size and not whole and (values == values.flat[0]).all()):
        return f"{values.flat[0]:g}"
    if values.size > MOST_ENTRIES:
        return "[...]"
    return f"[{', '.join(_numbers(x, True) for x in values)}]"
