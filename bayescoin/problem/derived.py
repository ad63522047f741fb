"""Labels that are functions of the parameters, and the text or code that a user defines one by."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from bayescoin.compile.program import NUMERICAL
from bayescoin.data import expressions
from bayescoin.errors import InputError, first_line, listed, unknown
from bayescoin.problem.hooks import Arrays
from bayescoin.problem.parameters import Block

# Text, a function, None for a Deterministic, or the labels of a function that was not saved.
Definition = str | Callable[[Mapping[str, Any]], Any] | Block | None

# A name that calls nothing, with any index: `theta[New York]`, `Sepal.Length` and `lambda` too.
_LABEL = re.compile(r"`[^`]*`|(?<![\w.])(?!np\.)([^\W\d][\w.]*+(?:\s*\[[^]`]*])?+)(?!\s*\()")


class Derived(NamedTuple):
    block: Block
    function: Callable[[Arrays], np.ndarray]  # from rows of the variables to rows of this one
    replaces: str = ""  # the variable in whose place it is printed


class Variables(dict):
    """Rows of each variable. A derived one is worked out when it is first asked for."""

    def __init__(self, own: Arrays, derived: Sequence[Derived]) -> None:
        super().__init__(own)
        self.count, self.derived = len(next(iter(own.values()))), {x.block.name: x for x in derived}

    def __missing__(self, name: str) -> np.ndarray:
        block, function, _ = self.derived[name]
        with np.errstate(all="ignore"):
            found = np.asarray(function(self), dtype=float)
        return self.setdefault(name, found.reshape(self.count, *block.shape))

    def flat(self, name: str) -> np.ndarray:
        return self[name].reshape(self.count, -1)


class Scope:
    """The variables and labels that a new quantity may use."""

    def __init__(self, blocks: Sequence[Block]) -> None:
        self.blocks = {block.name: block for block in blocks}

    @cached_property
    def places(self) -> dict[str, tuple[str, int]]:
        blocks = self.blocks.values()
        return {label: (x.name, i) for x in blocks for i, label in enumerate(x.labels)}

    def known(self, name: str) -> str:
        """A label or variable as spelled here, whatever the spaces and quotes of its index."""
        if name in self.places or name in self.blocks:
            return name
        if len(alike := [x for x in self.places if _bare(x) == _bare(name)]) == 1:
            return alike[0]
        error = unknown("label", name, self.places)
        hidden = any(not _LABEL.fullmatch(x) and name in x for x in self.places)
        raise InputError(f"{error}{' Put `backticks` around a whole label.' * hidden}")

    def rows(self, variables: Any, name: str) -> np.ndarray:
        if name not in self.places:
            return variables[name]
        block, at = self.places[name]
        return variables.flat(block)[:, at]


def _bare(label: str) -> str:
    return re.sub(r"""[\s'"]""", "", label)


def of_text(name: str, text: str, scope: Scope) -> Derived:
    """Arithmetic on labels. A variable's own name stands for each of its entries in turn."""
    if len(text) > expressions.MOST_LETTERS:
        raise InputError(
            f"{name} is longer than the limit of {expressions.MOST_LETTERS:,} letters."
        )
    quoted = f"`{text}`" if text in scope.places and "`" not in text else text
    for label in sorted((x for x in scope.places if "|" in x and x in text), key=len, reverse=True):
        outside = rf"`[^`]*`|(?<![\w.])({re.escape(label)})"  # a group term's needs no backticks
        quoted = re.sub(outside, lambda x: f"`{x[1]}`" if x[1] else x[0], quoted)
    names = expressions.StandIns(_LABEL.sub(lambda x: f"`{x[1]}`" if x[1] else x[0], quoted))
    try:
        tree = expressions.Parser(names).parse(" ".join(names.text.split()))
        used = [x.name for x in expressions.walk(tree) if isinstance(x, expressions.Column)]
    except (SyntaxError, RecursionError, MemoryError) as error:
        why = (
            "It is not arithmetic" if isinstance(error, SyntaxError) else "It is nested too deeply"
        )
        raise InputError(
            f"{name} = {text!r:.200} cannot be read. {why}. Put `backticks` around a label that has"
            " spaces, colons or parentheses."
        ) from None
    known = {x: scope.known(x) for x in used}
    whole = [scope.blocks[x] for x in dict.fromkeys(known.values()) if x not in scope.places]
    if len({x.shape for x in whole}) > 1:
        raise InputError(f"In {name}, {listed(x.name for x in whole)} differ in shape.")

    def function(variables: Any) -> np.ndarray:
        columns = {
            x: scope.rows(variables, own).reshape(variables.count, -1) for x, own in known.items()
        }
        return expressions.evaluated(tree, columns.__getitem__)

    return Derived(Block(name, whole[0].coords if whole else {}), function)


class _Point(Mapping):
    """One row of the variables, as a user's function gets it. It also answers to each label."""

    def __init__(self, scope: Scope, variables: Variables, row: int) -> None:
        self._scope, self._variables, self._row = scope, variables, row

    def __getitem__(self, name: str) -> Any:
        if name not in self._scope.blocks and name not in self._scope.places:
            raise KeyError(name)
        return self._scope.rows(self._variables, name)[self._row].copy()

    def __iter__(self) -> Iterator[str]:
        return iter(self._scope.blocks)

    def __len__(self) -> int:
        return len(self._scope.blocks)


def of_function(name: str, code: Callable, scope: Scope, sample: Variables) -> Derived:
    """It is called for one point at a time. Its result at `sample` gives the labels."""

    def at(variables: Variables, row: int) -> Any:
        try:
            with np.errstate(all="ignore"):
                return code(_Point(scope, variables, row))
        except KeyError as error:
            raise unknown("variable", error.args[0], scope.blocks | scope.places) from error
        except Exception as error:
            if isinstance(error, ArithmeticError) or re.search(NUMERICAL, first_line(error)):
                return np.nan
            cause = f"{type(error).__name__}: {first_line(error)}"
            given = "It gets one value of each variable at a time."
            raise InputError(f"The function for {name} raised {cause}. {given}") from error

    first = at(sample, 0)
    if np.asarray(first).dtype.kind not in "biuf" or not np.size(first):
        raise InputError(f"The function for {name} must return numbers, not {first!r:.40}.")
    block = Block.numbered(name, np.shape(first))
    if isinstance(first, pd.Series) and first.index.is_unique:
        block = Block(name, {f"{name}_dim_0": first.index.astype("str").tolist()})

    def function(variables: Any) -> np.ndarray:
        out = np.empty((variables.count, *block.shape))
        for row in range(len(out)):
            if np.shape(value := at(variables, row)) != block.shape and value is not np.nan:
                raise InputError(f"The function for {name} must always return the same shape.")
            out[row] = value
        return out

    return Derived(block, function)


def lost(block: Block) -> Derived:
    return Derived(block, lambda x: np.full((x.count, *block.shape), np.nan))  # type: ignore[attr-defined]


def require_functions(asked: Mapping[str, Definition]) -> None:
    if names := [name for name, x in asked.items() if isinstance(x, Block)]:
        raise InputError(
            f"This needs the function for {listed(names)}, which is code and so is not in the saved"
            f" file. Give it again: fit.derive({names[0]}=...)."
        )
