"""Priors: text such as "Beta(2, 2)", parsed and never evaluated, or a PyMC distribution."""

import ast
import functools
import inspect
import math
import re
import sys
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.distributions.distribution import Distribution, support_point
from pymc.distributions.shape_utils import change_dist_size
from pytensor.graph.traversal import ancestors
from pytensor.tensor.random.op import RNGConsumerOp

from bayescoin.compile import graphs
from bayescoin.compile.program import interval
from bayescoin.errors import InputError, first_line, unknown

INF = math.inf
Priors = Mapping[str, Any] | None  # as a user gives them
LEAST_MASS = 1e-6  # in log CDF: a smaller difference has lost its digits

# From a family's arguments to its numbers, its support and its middle. PyMC takes milliseconds to
# say the same, and repeated work scales thousands of default priors.
_PLAIN: dict[str, Callable[..., tuple]] = {
    "Normal": lambda mu, sigma: ((mu, sigma), -INF, INF, mu),
    "HalfNormal": lambda sigma: ((0.0, sigma), 0, INF, sigma),
    "HalfCauchy": lambda beta: ((beta,), 0, INF, beta),
    "Gamma": lambda alpha, beta: ((alpha, 1 / beta), 0, INF, alpha / beta),
    "Beta": lambda alpha, beta: ((alpha, beta), 0, 1, alpha / (alpha + beta)),
    "LKJ": lambda eta: ((eta,), -1, 1, 0.0),
    "Dirichlet": lambda *a: ((list(a),), 0, 1, (np.array(a) / sum(a)).tolist()),
}


@dataclass(frozen=True)
class Prior:
    """A family of PyMC's with the numbers that its random variable takes.

    Those numbers become inputs of the compiled density. A distribution that cannot be taken
    apart so (a mixture, a truncation, a multivariate one) is kept whole in `dist`.
    """

    family: str
    numbers: tuple[Any, ...]
    text: str
    lower: float = -INF
    upper: float = INF
    centre: Any = 0.0
    origin: str = "given"  # or "default", or "scaled": a default taken from the data
    dist: Any = field(default=None, compare=False)

    @property
    def proper(self) -> bool:
        return self.family not in ("Flat", "HalfFlat")

    @property
    def joint(self) -> bool:
        return np.ndim(self.centre) > 0

    @property
    def beta_shapes(self) -> tuple[float, ...] | None:
        uniform = (self.family, self.numbers) == ("Uniform", (0, 1))
        return (1.0, 1.0) if uniform else self.numbers if self.family == "Beta" else None

    def variable(self, numbers: Any = None, size: Any = None) -> Any:
        if self.dist is not None:
            return change_dist_size(self.dist, () if self.joint or size is None else size)
        numbers = self.numbers if numbers is None else numbers
        arguments = [pt.as_tensor(x, dtype="float64") for x in numbers]
        # The base class's `dist` takes the random variable's own numbers, whatever the family.
        return Distribution.dist.__func__(getattr(pm, self.family), arguments, size=size)

    def within(self, lower: float, upper: float) -> Prior:
        """The prior for a parameter of this range. Flat on a finite range is uniform."""
        if not self.proper and lower == -1:
            return replace(plain("LKJ", [1.0], self.text), origin=self.origin)
        if not self.proper and lower == 0:
            half = Prior("HalfFlat", (), "", 0, INF, 1.0)
            flat = plain("Beta", [1.0, 1.0], "") if upper == 1 else half
            return replace(flat, text=self.text, origin=self.origin)
        return self

    def log_mass(self, lower: float, upper: float) -> float:
        """How much of the prior lies in the range that it is cut to."""
        if self.joint or (self.lower >= lower and self.upper <= upper):
            return 0.0
        from scipy.integrate import tanhsinh

        x = pt.dvector()
        with suppress(NotImplementedError):
            log_cdf = graphs.interpreted([x], [pm.logcdf(self.variable(), x)])
            inside = [lower > self.lower, upper < self.upper]
            below, above = np.where(inside, log_cdf(np.array([lower, upper]))[0], [-INF, 0])
            if above - below > LEAST_MASS:
                return float(above + np.log1p(-np.exp(below - above)))
        logp = graphs.interpreted([x], [pm.logp(self.variable(), x)])
        ends = max(lower, self.lower), min(upper, self.upper)
        cuts = np.array([ends[0], np.clip(self.centre, *ends), ends[1]])
        parts = tanhsinh(
            lambda at: logp(at.real.ravel())[0].reshape(at.shape), cuts[:2], cuts[1:], log=True
        )
        return float(np.logaddexp.reduce(parts.integral.real))


def plain(family: str, arguments: Sequence[float], text: str) -> Prior:
    numbers, lower, upper, centre = _PLAIN[family](*arguments)
    return Prior(family, numbers, text, lower, upper, centre)


def default(name: str, text: str, scaled: bool) -> list[Prior]:
    """A model's own prior. One that was scaled to the data is shown with few digits."""
    priors = parse(name, text)
    if not scaled:
        return [replace(prior, origin="default") for prior in priors]
    short = re.sub(r"\b[0-9][0-9.]*(e[-+]?[0-9]+)?", lambda x: f"{float(x[0]):.3g}", text)
    if priors[0].family == "Normal":  # its mean needs the digits that its sd can see
        mean, sd = priors[0].numbers
        digits = min(15, 4 + int(math.log10(max(abs(mean) / sd, 1))))
        short = f"Normal({mean:.{digits}g}, {sd:.3g})"
    return [replace(prior, text=short, origin="scaled") for prior in priors]


@functools.cache
def families() -> dict[str, Any]:
    found = {name: getattr(pm.distributions, name) for name in pm.distributions.__all__}
    barred = {"Distribution", "Continuous", "Discrete", "Simulator", "Interpolated", "DensityDist"}
    return {
        name: cls
        for name, cls in sorted(found.items())
        if inspect.isclass(cls)
        and (issubclass(cls, Distribution) or name == "NormalMixture")
        and name not in barred
        and (name == "DiracDelta" or not issubclass(cls, pm.Discrete))
    }


def _literal(node: ast.AST) -> Any:
    if isinstance(node, ast.Constant) and (node.value is None or type(node.value) in (int, float)):
        return None if node.value is None else np.float64(str(node.value))
    if isinstance(node, ast.List | ast.Tuple):
        items = [_literal(item) for item in node.elts]
        nested = any(isinstance(x, pt.TensorVariable) for x in items)
        return items if nested else np.array(items, float)
    if isinstance(node, ast.UnaryOp) and isinstance(node.op, ast.USub | ast.UAdd):
        return _literal(node.operand) * (-1 if isinstance(node.op, ast.USub) else 1)
    if isinstance(node, ast.BinOp) and isinstance(node.op, ast.Div):
        return _literal(node.left) / _literal(node.right)
    if ast.unparse(node) in ("inf", "np.inf"):
        return np.float64(INF)
    if isinstance(node, ast.Call):
        return _distribution(node)
    raise ValueError(f"{ast.unparse(node)} is not a number")


def _distribution(node: ast.AST) -> Any:
    call = node if isinstance(node, ast.Call) else ast.Call(node, [], [])  # type: ignore[arg-type]
    name = ast.unparse(call.func).removeprefix("pm.").removesuffix(".dist")
    if name == "LKJ":
        raise ValueError("LKJ takes one positive number, as in LKJ(2)")
    if name not in families():
        raise unknown("continuous distribution", name, families(), most=80)
    cls, args = families()[name], [_literal(x) for x in call.args]
    options = {str(x.arg): _literal(x.value) for x in call.keywords}
    if name == "Dirichlet" and args and not np.ndim(args[0]):
        args = [np.array(args)]
    known = inspect.signature(cls.dist).parameters.values()
    valid = [x.name for x in known if x.kind in (x.POSITIONAL_OR_KEYWORD, x.KEYWORD_ONLY)]
    try:
        if len(args) > len(valid) or set(options) - set(valid):
            raise ValueError("those are not its arguments")
        return cls.dist(**dict(zip(valid, args, strict=False)), **options)
    except Exception as error:
        raise ValueError(f"{str(error).rstrip('.')}; {name} takes ({', '.join(valid)})") from None


def parse(name: str, given: Any) -> list[Prior]:
    """One prior, or one for each entry where a scalar family is given vectors."""
    text = given.strip() if isinstance(given, str) else ""
    if found := re.fullmatch(r"(\w+)\(([-+.,0-9e ]+)\)", text):
        with suppress(KeyError, TypeError, ValueError):  # PyMC will say what is wrong
            arguments = [float(x) for x in found[2].split(",")]
            scales = arguments[1:] if found[1] == "Normal" else arguments
            if math.isfinite(sum(arguments)) and min(scales) > sys.float_info.min:
                return [plain(found[1], arguments, text)]
    try:
        with graphs.building(), np.errstate(all="ignore"):
            if isinstance(given, str):
                return list(_from_text(text))
            if isinstance(getattr(given, "owner_op", None), pm.logprob.abstract.MeasurableOp):
                return _from_dist(given, None)
        cause = f"{given!r:.40} is neither text such as 'Normal(0, 1)' nor a pm.X.dist(...)"
    except InputError:
        raise
    except Exception as error:
        unreadable = isinstance(error, SyntaxError)
        cause = "write it as 'Normal(0, 1)'" if unreadable else first_line(error)
    shown = repr(given) if isinstance(given, str) else "given"
    raise InputError(f"The prior {shown} for {name!r} cannot be used: {cause}.")


@functools.lru_cache(maxsize=256)
def _from_text(text: str) -> tuple[Prior, ...]:
    return tuple(_from_dist(_distribution(ast.parse(text, mode="eval").body), text))


def _from_dist(dist: Any, text: str | None) -> list[Prior]:
    op = dist.owner.op
    family = next((k for k, x in families().items() if type(op) is getattr(x, "rv_type", 0)), "")
    if "float" not in dist.dtype and family != "DiracDelta":
        raise ValueError("it is discrete, and the parameter is continuous")
    nested = any(isinstance(x.owner_op, RNGConsumerOp) for x in ancestors(dist.owner.inputs))
    simple = hasattr(families().get(family), "logp") and not (nested or op.ndim_supp)
    arguments = op.dist_params(dist.owner) if simple or family == "Dirichlet" else []
    middle, ends = support_point(dist), interval(dist, None) or (-INF, INF)
    try:
        wanted = [pm.logp(dist, middle), middle, *ends, *arguments]
        _, centre, lower, upper, *numbers = graphs.evaluate(wanted)
    except pm.logprob.utils.ParameterValueError as error:
        raise ValueError(f"it needs {error}") from None
    if any(np.isnan(x).any() for x in (centre, *numbers)) or np.any(lower >= upper):
        raise ValueError("its numbers are out of range")
    if family != "TruncatedNormal" and any(np.isinf(x).any() for x in numbers):
        raise ValueError("its numbers must be finite; use 'Flat' for no prior")
    if family == "Dirichlet":
        weights = numbers[0].tolist()
        return [plain(family, list(map(float, weights)), text or f"Dirichlet({weights})")]
    if not simple:
        name, ends = family or type(op).__name__.removesuffix("RV"), (lower.min(), upper.max())
        text = text or f"{name}(...)"
        return [Prior(name, (), text, float(ends[0]), float(ends[1]), centre.tolist(), dist=dist)]
    ends = (centre, centre) if family == "DiracDelta" else (lower, upper)
    rows = np.array([x.ravel() for x in np.broadcast_arrays(*ends, centre, *numbers)], float)
    names, priors = list(inspect.signature(families()[family].logp).parameters)[1:], []
    for low, high, mid, *row in rows.T.tolist():
        written = f"{family}({', '.join(f'{k}={x:g}' for k, x in zip(names, row, strict=False))})"
        written = text if text and centre.size == 1 else written
        priors.append(Prior(family, tuple(row), written, low, high, mid))
    return priors
