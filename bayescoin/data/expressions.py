"""Arithmetic in formulas and derived quantities: parsed once, checked, and run from that tree.

Nothing here reaches Python's `eval`, so a text can do only what the tables below list.
"""

import ast
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import reduce
from itertools import pairwise
from operator import eq, ge, gt, le, lt, ne
from typing import Any, NoReturn

import numpy as np

from bayescoin.errors import InputError, listed, unknown

MOST_LETTERS = 100_000
QUOTED = re.compile(r"""`([^`]*)`|'(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*\"""")
_MATH = "abs sqrt square exp expm1 log log1p log2 log10 sin cos tan tanh floor ceil"
MATH = {name: getattr(np, name) for name in [*_MATH.split(), "minimum", "maximum", "power"]}
OPERATORS: dict[type, Callable] = {
    ast.Add: np.add,
    ast.Sub: np.subtract,
    ast.Mult: np.multiply,
    ast.Div: np.divide,
    ast.FloorDiv: np.floor_divide,
    ast.Mod: np.mod,
    ast.Pow: np.power,
    ast.USub: np.negative,
    ast.UAdd: np.positive,
    ast.BitAnd: np.logical_and,
    ast.BitOr: np.logical_or,
    ast.Invert: np.logical_not,
}
_COMPARED = (ast.Eq, ast.NotEq, ast.Lt, ast.LtE, ast.Gt, ast.GtE)
COMPARISONS: dict[type, Callable] = dict(zip(_COMPARED, (eq, ne, lt, le, gt, ge), strict=True))


@dataclass(frozen=True)
class Column:
    name: str


@dataclass(frozen=True)
class Call:
    """A function or an operator of its operands. `options` hold no column."""

    name: str
    function: Callable
    operands: tuple[Any, ...]
    text: str
    options: tuple[Any, ...] = ()
    keywords: Mapping[str, Any] = field(default_factory=dict)

    @property
    def compares(self) -> bool:
        return self.function in COMPARISONS.values()


Node = Column | Call | float | str


def walk(node: Node) -> list[Node]:
    return [node, *(x for operand in getattr(node, "operands", ()) for x in walk(operand))]


def evaluated(node: Node, value_of: Callable[[str], np.ndarray]) -> Any:
    """Plain arithmetic, in which a comparison counts as 0 or 1, unless it is of a NaN."""
    if not isinstance(node, Call):
        return value_of(node.name) if isinstance(node, Column) else float(node)
    operands = [evaluated(x, value_of) for x in node.operands]
    return np.where(
        reduce(np.logical_or, map(np.isnan, operands)), np.nan, node.function(*operands)
    )


class StandIns:
    """Plain names for backticked ones, so that no parser ever sees what those hold."""

    def __init__(self, text: str) -> None:
        self.prefix, self.columns = "column_", dict[str, str]()
        while self.prefix in text:
            self.prefix += "_"
        self.text = QUOTED.sub(lambda x: x[0] if x[1] is None else f" {self.of(x[1])} ", text)

    def of(self, column: str) -> str:
        name = f"{self.prefix}{column.encode(errors='surrogatepass').hex()}_"
        self.columns[name] = column
        return name

    def restore(self, text: str) -> str:
        pattern = rf"{self.prefix}[0-9a-f]*_"
        return re.sub(pattern, lambda x: f"`{self.columns[x[0]]}`", text)


class Parser:
    """From Python's syntax to nodes."""

    whole, part = "quantity", "label"  # in messages
    functions = tuple(sorted(MATH))

    def __init__(self, names: StandIns) -> None:
        self.names = names

    def parse(self, code: str) -> Node:
        tree = ast.parse(code, mode="eval").body
        node = self._node(tree, outermost=True)
        if not isinstance(node, Column | Call):
            self._refuse(tree, f"It uses no {self.part}.")
        return node

    def _text(self, tree: ast.AST) -> str:
        return self.names.restore(ast.unparse(tree))

    def _refuse(self, tree: ast.AST, why: str = "") -> NoReturn:
        allowed = f"numbers, arithmetic, comparisons and {listed(self.functions, 40)}"
        why = why or f"Use {self.part}s, {allowed}."
        raise InputError(f"{self._text(tree)!r:.80} is not allowed in a {self.whole}. {why}")

    def _node(self, tree: ast.AST, outermost: bool = False) -> Node:
        match tree:
            case ast.Name(name):
                return Column(self.names.columns.get(name, name))
            case ast.Constant(int() | float() as number) if abs(number) < 1e308:
                return number
            case ast.Attribute(ast.Name("np"), "pi"):
                return np.pi
            case ast.UnaryOp(op, x) if type(op) in OPERATORS:
                return self._applied(tree, OPERATORS[type(op)], [x])
            case ast.BinOp(x, op, y) if type(op) in OPERATORS:
                return self._applied(tree, OPERATORS[type(op)], [x, y])
            case ast.Compare(first, ops, rest) if all(type(op) in COMPARISONS for op in ops):
                text = self._text(tree)
                sides = [self._side(x) for x in (first, *rest)]
                compared = zip(ops, pairwise(sides), strict=True)
                pairs = [Call("", COMPARISONS[type(op)], two, text) for op, two in compared]
                if any(isinstance(x, Column) for x in walk(pairs[0])) or len(pairs) > 1:
                    return reduce(lambda x, y: Call("", np.logical_and, (x, y), text), pairs)
            case ast.Call():
                return self._call(tree, outermost)
        self._refuse(tree)

    def _side(self, tree: ast.AST) -> Node:
        return self._node(tree)

    def _applied(self, tree: ast.AST, function: Callable, operands: list[ast.expr]) -> Node:
        """Constants are worked out here, in floating point, so that none can grow without bound."""
        nodes = tuple(map(self._node, operands))
        if any(isinstance(x, Column | Call) for x in nodes):
            return Call("", function, nodes, self._text(tree))
        with np.errstate(all="ignore"):
            value = float(function(*np.array(nodes, dtype=float)))
        if not np.isfinite(value):
            self._refuse(tree, "It is not a finite number.")
        return value

    def _call(self, tree: ast.Call, outermost: bool) -> Node:
        name, arguments = self._text(tree.func), tree.args
        if function := MATH.get(name.removeprefix("np.")):
            if len(arguments) != function.nin or tree.keywords:
                self._refuse(tree, f"{name} takes {function.nin} argument(s), without names.")
            return self._applied(tree, function, arguments)
        if name != "I":
            raise unknown(f"{self.whole} function", name, self.functions)
        if len(arguments) != 1 or tree.keywords:
            self._refuse(tree, "I takes one argument.")
        return self._node(arguments[0], outermost)
