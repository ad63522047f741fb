"""A model's parameters, and the prior that each of their entries ends up with."""

import itertools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from numbers import Real
from typing import Any, Literal

import numpy as np

from bayescoin.errors import InputError, check_known
from bayescoin.problem.priors import INF, Prior, default, parse, plain


@dataclass(frozen=True, eq=False)
class Block:
    """One variable of the posterior: its name, and the labels along each of its dimensions."""

    name: str
    coords: Mapping[str, Sequence[Any]] = field(default_factory=dict)
    bare: bool = False  # label by the coordinate alone, as a regression's terms are

    @classmethod
    def numbered(cls, name: str, shape: Sequence[int]) -> Block:
        return cls(name, {f"{name}_dim_{axis}": range(size) for axis, size in enumerate(shape)})

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(len(labels) for labels in self.coords.values())

    @cached_property
    def labels(self) -> list[str]:
        if not self.coords:
            return [self.name]
        cells = (", ".join(map(str, cell)) for cell in itertools.product(*self.coords.values()))
        return [cell if self.bare else f"{self.name}[{cell}]" for cell in cells]


@dataclass(frozen=True)
class Parameter:
    """A name, a default prior (or one for each entry), a starting value and a natural range."""

    name: str
    prior: Any
    start: Any
    lower: float = -INF
    upper: float = INF
    coords: Mapping[str, Sequence[Any]] = field(default_factory=dict)
    kind: Literal["plain", "terms", "simplex", "ordered", "correlations"] = "plain"
    # A regression's default prior for entry i is on beta[i] + anchor[i] @ beta, which takes in
    # only entries of higher tiers. For the intercept, that row holds the predictors' means.
    tiers: np.ndarray | None = None
    anchor: np.ndarray | None = None
    scaled: bool = False  # whether the default prior was taken from the data

    @cached_property
    def block(self) -> Block:
        return Block(self.name, self.coords, bare=self.kind in ("terms", "correlations"))

    @property
    def labels(self) -> list[str]:
        return self.block.labels

    @property
    def alias(self) -> str:
        """The name by which a prior is given to all its entries."""
        return "cor" if self.kind == "correlations" else self.name

    @cached_property
    def anchored(self) -> list[int]:
        """The entries whose default priors take in those of higher tiers."""
        if self.tiers is None:
            return []
        lower = np.flatnonzero(self.tiers < max(self.tiers.max(), 1)).tolist()
        return [i for i in lower if self.prior[i].origin != "given"]

    @property
    def follows(self) -> bool:
        """Whether it is a set of cutpoints whose default prior moves with anchor @ beta."""
        return (
            self.kind == "ordered" and self.anchor is not None and self.prior[0].origin != "given"
        )

    def under_prior(self, values: np.ndarray) -> np.ndarray:
        """What each entry's prior is a distribution of."""
        values, at = np.array(values, dtype=float), self.anchored
        if self.anchor is not None and at:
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

    @property
    def structure(self) -> tuple:
        """Everything about its priors that needs a compile when it changes."""
        firsts = [(name, self.prior[at[0]], len(at)) for name, at in self.pieces if at]
        families = ((name, x.family, x.dist, x.dist is not None and n) for name, x, n in firsts)
        return *families, min(len(self.anchored), 2), self.follows

    @cached_property
    def numbers(self) -> dict[str, np.ndarray]:
        """Everything about its priors that does not."""
        found, order = dict[str, np.ndarray](), [i for _, at in self.pieces for i in at]
        for name, at in self.pieces:
            rows = [self.prior[i].numbers for i in at]
            whole = self.kind == "simplex" or not self.coords
            columns = rows[0] if whole else zip(*rows, strict=True) if at else [(), ()]
            found[f"{name}_count"] = np.array(len(at))
            found |= {f"{name}_prior_{k}": np.array(x, dtype=float) for k, x in enumerate(columns)}
        if len(self.pieces) > 1:
            found[f"{self.name}_order"] = np.argsort(order)
        if self.anchor is not None and self.follows:
            found[f"{self.name}_means"] = self.anchor[0]
        if self.anchor is not None and (at := self.anchored):
            found[f"{self.name}_anchor"] = self.anchor[at][:, order[: -len(at)]]
            found[f"{self.name}_mixing"] = np.eye(len(at)) + self.anchor[at][:, at]
        return found

    @property
    def centre(self) -> np.ndarray:
        """The middle of its prior."""
        wanted = np.zeros(len(self.prior))
        for _, at in self.pieces:
            priors = [self.prior[i] for i in at]
            wanted[at] = priors[0].centre if at and priors[0].joint else [x.centre for x in priors]
        centre = np.array(self.start, float) if self.kind == "ordered" else wanted
        for _ in range(0 if self.tiers is None else self.tiers.max()):  # each settles one more tier
            centre = centre + (wanted - self.under_prior(centre))
        return centre

    def flattened(self) -> Parameter:
        priors = _fitted(self, self.name, parse(self.name, "Flat"), len(self.labels))
        return replace(self, prior=priors, tiers=None, anchor=None)


def unit(*sizes: float) -> float:
    """The first of these that can serve as a scale."""
    return next((float(abs(size)) for size in sizes if size), 1.0)


def known_scale(sigma: Any) -> float | None:
    if sigma is not None and not (isinstance(sigma, Real) and 0 < float(sigma) < INF):
        remedy = "Leave it out to estimate it."
        raise InputError(f"sigma must be a positive number, not {sigma!r}. {remedy}")
    return None if sigma is None else float(sigma)


def resolve(
    defaults: Sequence[Parameter], given: Mapping[str, list[Prior]], held: Sequence[Parameter] = ()
) -> list[Parameter]:
    """The parameters with a prior for each label: the user's, a held one, or the default."""
    check_known("parameter", given, {name: 0 for x in defaults for name in (x.alias, *x.labels)})
    before = {x.name: x for x in held}
    return [_resolved(x, given, before.get(x.name)) for x in defaults]


def _resolved(x: Parameter, given: Mapping[str, list[Prior]], old: Parameter | None) -> Parameter:
    labels, anchor, texts = x.labels, x.anchor, x.prior if isinstance(x.prior, list) else [x.prior]
    priors = [prior for text in texts for prior in default(x.name, text, x.scaled)]
    priors = _fitted(x, x.name, priors, len(labels))
    if old is not None and not (x.kind == "simplex" and old.labels != labels):
        kept = dict(zip(old.labels, old.prior, strict=True))
        priors = [kept.get(label) or prior for label, prior in zip(labels, priors, strict=True)]
        if anchor is not None and x.kind == "ordered":
            anchor = old.anchor if np.shape(old.anchor) == anchor.shape else anchor  # type: ignore[arg-type]
        elif anchor is not None:  # the old priors take no notice of new terms
            then = np.flatnonzero(np.isin(old.labels, labels))
            now, anchor = [labels.index(old.labels[i]) for i in then], anchor.copy()
            anchor[now] = 0.0
            anchor[np.ix_(now, now)] = 0.0 if old.anchor is None else old.anchor[np.ix_(then, then)]
    intercept = x.kind == "terms" and x.name.removesuffix("beta") + "Intercept"
    slopes = [i for i, label in enumerate(labels) if label != intercept]
    for name, at in ({x.alias: slopes} | {label: [i] for i, label in enumerate(labels)}).items():
        if name in given:
            for i, prior in zip(at, _fitted(x, name, given[name], len(at)), strict=True):
                priors[i] = prior
    out = replace(x, prior=priors, anchor=anchor)
    if x.kind == "ordered" and (
        len(out.pieces) > 1 or (anchor is not None and len({p.origin for p in priors}) > 1)
    ):
        raise InputError(
            f"The entries of {x.name!r} are ordered: give them all priors of one family."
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
        weights = first.numbers[0] if first.proper else [1.0]
        weights = weights * count if len(weights) == 1 else weights
        priors = [first := replace(plain("Dirichlet", weights, first.text), origin=first.origin)]
    elif first.family == "Dirichlet":
        raise InputError(f"A Dirichlet is for shares that sum to one, which {name!r} is not.")
    elif first.family == "LKJ" and x.kind != "correlations":
        raise InputError(f"LKJ is for the correlations of a group term, which {name!r} is not.")
    alone = name in x.labels or first.family not in ("LKJ", "Flat")
    if x.kind == "correlations" and len(x.labels) > 1 and alone:
        raise InputError(
            "The correlations among three effects or more limit one another, so they take one"
            " prior together: {'cor': 'LKJ(2)'}, or 'Flat'."
        )
    size = len(first.centre) if first.joint else len(priors)
    if size != count and (size > 1 or first.joint):
        raise InputError(
            f"The prior for {name!r} has {size} entries, and the parameter has {count}."
        )
    for prior in priors:
        low, high = max(prior.lower, x.lower), min(prior.upper, x.upper)
        if low > high or (low == high and prior.lower < prior.upper):
            raise InputError(
                f"The prior {prior.text} gives no weight to the range of {name!r}, "
                f"{x.lower:g} to {x.upper:g}. Choose one that overlaps it."
            )
    priors = [prior.within(x.lower, x.upper) for prior in priors]
    return priors if len(priors) > 1 else priors * count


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
            text += " at the predictors' means" * x.follows
            if prior.proper and (prior.lower < x.lower or prior.upper > x.upper):
                text += f" cut to ({x.lower:g}, {x.upper:g})"
            texts.append(text + ("" if prior.origin == "given" else " (default)"))
        shared = len(set(texts)) == 1 and not x.block.bare
        lines += [(x.name, texts[0])] if shared else list(zip(x.labels, texts, strict=True))
    return lines
