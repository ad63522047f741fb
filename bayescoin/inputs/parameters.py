"""A model's parameters, and the prior that each of their entries ends up with."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from numbers import Real
from typing import Any, Literal

import numpy as np

from bayescoin.engine.target import Block
from bayescoin.errors import InputError, unknown
from bayescoin.inputs import priors as families
from bayescoin.inputs.priors import INF, Prior


@dataclass(frozen=True)
class Parameter:
    """A name, a default prior (or one for each entry), a starting value and a natural range."""

    name: str
    prior: Any
    start: Any
    lower: float = -INF
    upper: float = INF
    coords: Mapping[str, Sequence[Any]] = field(default_factory=dict)
    kind: Literal["plain", "terms", "simplex", "ordered"] = "plain"
    # A regression's default prior for entry i is on beta[i] + anchor[i] @ beta, which takes in
    # only entries of higher tiers. For the intercept, that row holds the predictors' means.
    tiers: np.ndarray | None = None
    anchor: np.ndarray | None = None

    @cached_property
    def block(self) -> Block:
        return Block(self.name, self.coords, bare=self.kind == "terms")

    @cached_property
    def labels(self) -> list[str]:
        return self.block.labels

    @cached_property
    def anchored(self) -> list[int]:
        """The entries whose default priors take in those of higher tiers."""
        if self.tiers is None:
            return []
        lower = np.flatnonzero(self.tiers < max(self.tiers.max(), 1)).tolist()
        return [i for i in lower if self.prior[i].origin != "given"]

    def under_prior(self, values: np.ndarray) -> np.ndarray:
        """What each entry's prior is a distribution of."""
        values, at = np.array(values, dtype=float), self.anchored
        if self.anchor is not None:
            values[at] += self.anchor[at] @ values
        return values

    @cached_property
    def pieces(self) -> list[tuple[str, list[int]]]:
        """The random variables that make it, with their entries: by family, then the anchored."""
        groups: dict[Any, list[int]] = {}
        for i, prior in enumerate(self.prior):
            if i not in self.anchored:
                whole = prior.dist is not None
                groups.setdefault((prior.family, prior.text if whole else ""), []).append(i)
        entries = list(groups.values())
        if self.anchored:
            entries = [*(entries or [[]]), self.anchored]
        if len(entries) == 1:
            return [(self.name, entries[0])]
        return [(f"{self.name}_{k}", at) for k, at in enumerate(entries)]


def unit(*sizes: float) -> float:
    """The first of these that can serve as a scale."""
    return next((float(abs(size)) for size in sizes if size), 1.0)


def noise(name: str, scale: float, start: float) -> Parameter:
    """A standard deviation in data that vary by about `scale`."""
    return Parameter(name, families.half_normal(2.5 * scale), start or 1e-6 * scale, lower=0)


def known_scale(sigma: Any) -> float | None:
    if sigma is not None and not (isinstance(sigma, Real) and 0 < float(sigma) < INF):
        raise InputError(
            f"sigma must be a positive number, not {sigma!r}. Leave it out to estimate it."
        )
    return None if sigma is None else float(sigma)


def resolve(
    defaults: Sequence[Parameter], given: Mapping[str, list[Prior]], held: Sequence[Parameter] = ()
) -> list[Parameter]:
    """The parameters with a prior for each label: the user's, a held one, or the default."""
    valid = {name: None for x in defaults for name in (x.name, *x.labels)}
    for name in given:
        if name not in valid:
            raise unknown("parameter", name, valid)
    before = {x.name: x for x in held}
    return [_resolved(x, given, before.get(x.name)) for x in defaults]


def _resolved(x: Parameter, given: Mapping[str, list[Prior]], old: Parameter | None) -> Parameter:
    default = families.parse(x.name, x.prior)[0] if isinstance(x.prior, str) else x.prior
    default = replace(default, origin="default") if isinstance(x.prior, str) else default
    priors, anchor = (
        list(default) if isinstance(default, list) else [default] * len(x.labels),
        x.anchor,
    )
    if old is not None and not (x.kind == "simplex" and old.labels != x.labels):
        kept = dict(zip(old.labels, old.prior, strict=True))
        priors = [kept.get(label) or prior for label, prior in zip(x.labels, priors, strict=True)]
        if anchor is not None:  # the old priors take no notice of new terms
            then = np.flatnonzero(np.isin(old.labels, x.labels))
            now, anchor = [x.labels.index(old.labels[i]) for i in then], anchor.copy()
            anchor[now] = 0.0
            anchor[np.ix_(now, now)] = 0.0 if old.anchor is None else old.anchor[np.ix_(then, then)]
    slopes = [
        i for i, label in enumerate(x.labels) if not (x.kind == "terms" and label == "Intercept")
    ]
    for name, at in [
        (x.name, slopes),
        *((label, [i]) for i, label in enumerate(x.labels) if x.coords),
    ]:
        if name in given:
            for i, prior in zip(at, _fitted(x, name, given[name], len(at)), strict=True):
                priors[i] = prior.within(x.lower, x.upper)
    out = replace(x, prior=priors, anchor=anchor)
    if x.kind == "ordered" and len(out.pieces) > 1:
        raise InputError(
            f"The entries of {x.name!r} are ordered, so their priors must be of one family."
        )
    return out


def _fitted(x: Parameter, name: str, priors: list[Prior], count: int) -> list[Prior]:
    """The priors checked against the parameter's shape and range, one for each entry."""
    first = priors[0]
    if x.kind == "simplex":
        if name != x.name or first.family not in ("Dirichlet", "Flat"):
            raise InputError(
                f"The entries of {x.name!r} sum to one, so they take one prior together: "
                f"{{{x.name!r}: 'Dirichlet(2)'}}, or 'Flat'."
            )
        weights = np.array(first.numbers[0] if first.proper else [1.0])
        first = families.dirichlet(
            np.repeat(weights, count) if len(weights) == 1 else weights, first.text, "given"
        )
    elif first.family == "Dirichlet":
        raise InputError(f"A Dirichlet is for shares that sum to one, which {name!r} is not.")
    size = len(first.centre) if first.joint else len(priors)
    if size != count and (size > 1 or first.joint):
        raise InputError(
            f"The prior for {name!r} has {size} entries, and the parameter has {count}."
        )
    for prior in priors:
        low, high = max(prior.lower, x.lower), min(prior.upper, x.upper)
        point = prior.lower == prior.upper
        if low > high or (low == high and not point):
            raise InputError(
                f"The prior {prior.text} gives no weight to the range of {name!r}, "
                f"{x.lower:g} to {x.upper:g}. Choose one that overlaps it."
            )
    return priors if len(priors) > 1 else [first] * count


def describe(parameters: Sequence[Parameter]) -> list[tuple[str, str]]:
    """Each prior in words. Entries that share one share a line."""
    lines = []
    for x in parameters:
        texts = []
        for i, prior in enumerate(x.prior):
            text = prior.text
            if prior.origin != "given" and x.anchor is not None and x.tiers is not None:
                if not x.tiers[i] and len(x.prior) > 1:
                    text += " at the predictors' means"
                elif x.anchor[i].any():
                    text += " on average over higher-order terms"
            if prior.proper and (prior.lower < x.lower or prior.upper > x.upper):
                text += f" cut to ({x.lower:g}, {x.upper:g})"
            texts.append(text + ("" if prior.origin == "given" else " (default)"))
        shared = len(set(texts)) == 1 and x.kind != "terms"
        lines += [(x.name, texts[0])] if shared else list(zip(x.labels, texts, strict=True))
    return lines
