"""Priors: text such as "Beta(2, 2)", parsed and never evaluated, or a PyMC distribution."""

import ast
import functools
import inspect
import math
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.distributions.distribution import Distribution, support_point
from pymc.distributions.shape_utils import change_dist_size
from pytensor.graph.traversal import ancestors
from pytensor.tensor.random.op import RNGConsumerOp

from bayescoin.engine import graphs
from bayescoin.engine.program import interval
from bayescoin.errors import InputError, hushed, unknown

INF = math.inf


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

    def within(self, lower: float, upper: float) -> "Prior":
        """The prior for a parameter of this range. Flat on a finite range is uniform."""
        if not self.proper and lower == 0:
            flat = beta(1, 1) if upper == 1 else Prior("HalfFlat", (), "", 0, INF, 1.0)
            return replace(flat, text=self.text, origin=self.origin)
        return self

    def log_mass(self, lower: float, upper: float) -> float:
        """How much of the prior lies in the range that it is cut to."""
        if self.joint or (self.lower >= lower and self.upper <= upper):
            return 0.0
        from scipy.integrate import tanhsinh

        x = pt.dvector()
        try:
            cdf = graphs.interpreted([x], [pm.logcdf(self.variable(), x)])(
                np.array([lower, upper])
            )[0]
            below, above = (
                (-INF if lower <= self.lower else cdf[0]),
                (0 if upper >= self.upper else cdf[1]),
            )
            if above - below > 1e-6:
                return float(above + np.log1p(-np.exp(below - above)))
        except NotImplementedError:
            pass
        logp = graphs.interpreted([x], [pm.logp(self.variable(), x)])
        ends = max(lower, self.lower), min(upper, self.upper)
        cuts = np.array([ends[0], np.clip(self.centre, *ends), ends[1]])
        parts = tanhsinh(
            lambda at: logp(at.real.ravel())[0].reshape(at.shape), cuts[:2], cuts[1:], log=True
        )
        return float(np.logaddexp.reduce(parts.integral.real))


def normal(mean: float, sd: float, origin: str = "scaled") -> Prior:
    return Prior(
        "Normal",
        (mean, sd),
        f"Normal({mean:.{_digits(mean, sd)}g}, {sd:.3g})",
        centre=mean,
        origin=origin,
    )


def half_normal(sd: float) -> Prior:
    return Prior("HalfNormal", (0.0, sd), f"HalfNormal({sd:.3g})", 0, INF, sd, "scaled")


def half_cauchy(scale: float) -> Prior:
    return Prior("HalfCauchy", (scale,), f"HalfCauchy({scale:.3g})", 0, INF, scale, "scaled")


def gamma(shape: float, rate: float, origin: str = "scaled") -> Prior:
    return Prior(
        "Gamma", (shape, 1 / rate), f"Gamma({shape:g}, {rate:.3g})", 0, INF, shape / rate, origin
    )


def beta(a: float, b: float) -> Prior:
    return Prior("Beta", (a, b), f"Beta({a:g}, {b:g})", 0, 1, a / (a + b), "default")


def dirichlet(weights: np.ndarray, text: str, origin: str = "default") -> Prior:
    return Prior(
        "Dirichlet", (weights.tolist(),), text, 0, 1, (weights / weights.sum()).tolist(), origin
    )


def _digits(mean: float, sd: float) -> int:
    return min(15, 4 + max(0, int(math.log10(abs(mean) / sd + 1e-300))))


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
        return (
            items
            if any(isinstance(x, pt.TensorVariable) for x in items)
            else np.array(items, float)
        )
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
    if name not in families():
        raise unknown("continuous distribution", name, families(), most=80)
    cls = families()[name]
    args, options = (
        [_literal(x) for x in call.args],
        {str(x.arg): _literal(x.value) for x in call.keywords},
    )
    if name == "Dirichlet" and args and not np.ndim(args[0]):
        args = [np.array(args)]
    valid = [
        p.name
        for p in inspect.signature(cls.dist).parameters.values()
        if p.kind in (p.POSITIONAL_OR_KEYWORD, p.KEYWORD_ONLY)
    ]
    try:
        if len(args) > len(valid) or set(options) - set(valid):
            raise ValueError("those are not its arguments")
        return cls.dist(**dict(zip(valid, args, strict=False)), **options)
    except Exception as error:
        raise ValueError(f"{str(error).rstrip('.')}; {name} takes ({', '.join(valid)})") from None


def parse(name: str, given: Any) -> list[Prior]:
    """One prior, or one for each entry where a scalar family is given vectors."""
    shown = repr(given) if isinstance(given, str) else "given"
    try:
        with graphs.building(), hushed(), np.errstate(all="ignore"):
            if isinstance(given, str):
                return list(_from_text(given.strip()))
            if not isinstance(
                getattr(getattr(given, "owner", None), "op", None), pm.logprob.abstract.MeasurableOp
            ):
                raise ValueError(
                    f"{given!r:.40} is neither text such as 'Normal(0, 1)' nor a pm.X.dist(...)"
                )
            return _from_dist(given, None)
    except InputError:
        raise
    except Exception as error:
        cause = (
            "write it as 'Normal(0, 1)'"
            if isinstance(error, SyntaxError)
            else str(error).splitlines()[0]
        )
        raise InputError(f"The prior {shown} for {name!r} cannot be used: {cause}.") from None


@functools.lru_cache(maxsize=256)
def _from_text(text: str) -> tuple[Prior, ...]:
    return tuple(_from_dist(_distribution(ast.parse(text, mode="eval").body), text))


def _from_dist(dist: Any, text: str | None) -> list[Prior]:
    op = dist.owner.op
    family = next(
        (n for n, cls in families().items() if type(op) is getattr(cls, "rv_type", None)), None
    )
    if "float" not in dist.dtype and family != "DiracDelta":
        raise ValueError("it is discrete, and the parameter is continuous")
    above = [x.owner.op for x in ancestors(dist.owner.inputs) if x.owner]
    nested = any(isinstance(x, RNGConsumerOp) for x in above) or not hasattr(
        families().get(family or ""), "logp"
    )
    apart = family == "Dirichlet" or not (nested or op.ndim_supp)
    arguments = op.dist_params(dist.owner) if apart else []
    middle = support_point(dist)
    ends = interval(dist, None) or (-INF, INF)
    try:
        centre, lower, upper, _, *numbers = graphs.evaluate(
            [middle, *ends, pm.logp(dist, middle), *arguments]
        )
    except pm.logprob.utils.ParameterValueError as error:
        raise ValueError(f"it needs {error}") from None
    if np.isnan(centre).any() or np.any(lower >= upper) or any(np.isnan(x).any() for x in numbers):
        raise ValueError("its numbers are out of range")
    if family not in ("TruncatedNormal", None) and any(np.isinf(x).any() for x in numbers):
        raise ValueError("its numbers must be finite; use 'Flat' for no prior")
    if family == "Dirichlet":
        return [
            dirichlet(
                numbers[0].astype(float), text or f"Dirichlet({numbers[0].tolist()})", "given"
            )
        ]
    if not apart:
        name = family or type(op).__name__.removesuffix("RV")
        return [
            Prior(
                name,
                (),
                text or f"{name}(...)",
                float(lower.min()),
                float(upper.max()),
                centre.tolist(),
                dist=dist,
            )
        ]
    assert family is not None
    if family == "DiracDelta":
        lower = upper = centre
    names = list(inspect.signature(families()[family].logp).parameters)[1:]
    priors = []
    for mid, low, high, *row in zip(
        *(
            x.ravel().astype(float).tolist()
            for x in np.broadcast_arrays(centre, lower, upper, *numbers)
        ),
        strict=True,
    ):
        written = f"{family}({', '.join(f'{k}={x:g}' for k, x in zip(names, row, strict=False))})"
        priors.append(
            Prior(
                family, tuple(row), text if text and centre.size == 1 else written, low, high, mid
            )
        )
    return priors
