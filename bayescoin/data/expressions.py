"""Arithmetic on columns, as formulas hold it: parsed once, checked, and run from that same tree.

Nothing here reaches Python's `eval`, so a formula can do only what the tables below list.
"""

import ast
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import reduce
from itertools import pairwise
from operator import eq, ge, gt, le, lt, ne
from typing import Any, NoReturn

import numpy as np
from formulaic.transforms import TRANSFORMS

from bayescoin.errors import InputError, listed, unknown

MOST_COLUMNS, MOST_DEGREE = 500, 100
_MATH = "abs sqrt square exp expm1 log log1p log2 log10 sin cos tan tanh floor ceil"
MATH = {name: getattr(np, name) for name in [*_MATH.split(), "minimum", "maximum", "power"]}
LINEAR, BASES = ("center", "scale", "standardize"), ("poly", "bs", "cr", "cc")
FITTED = {name: TRANSFORMS[name] for name in (*LINEAR, *BASES)}  # they learn from the training rows
_CONTRASTS = ("Treatment", "Sum", "Helmert", "Diff", "Poly")
_LOWER = {f"contr.{x}": getattr(TRANSFORMS["contr"], x) for x in map(str.lower, _CONTRASTS)}
CONTRASTS = {name: TRANSFORMS[name] for name in _CONTRASTS} | _LOWER
FUNCTIONS = sorted(["I", "C", *FITTED, *_CONTRASTS, *MATH])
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


def degree(node: Node) -> float:
    """As a polynomial in the columns, where any other function of them counts as a column."""
    if not isinstance(node, Call):
        return float(isinstance(node, Column))
    degrees, last = [degree(x) for x in node.operands], node.operands[-1]
    if node.function is np.square:
        return 2 * degrees[0]
    if node.function is np.power and isinstance(last, int | float):
        return degrees[0] * max(last, 1)
    if node.function in (np.multiply, np.divide):
        return sum(degrees)
    linear = node.name in LINEAR or node.function in (np.add, np.subtract, np.negative, np.positive)
    return max(degrees) if linear else 1.0


class Parser:
    """From Python's syntax to nodes. `names` gives the column that a stand-in name stands for."""

    def __init__(self, names: Mapping[str, str], restore: Callable[[str], str]) -> None:
        self.names, self.restore = names, restore

    def parse(self, code: str) -> Node:
        tree = ast.parse(code, mode="eval").body
        node = self._node(tree, outermost=True)
        if not isinstance(node, Column | Call):
            self._refuse(tree, "It uses no column.")
        return node

    def _text(self, tree: ast.AST) -> str:
        return self.restore(ast.unparse(tree))

    def _refuse(self, tree: ast.AST, why: str = "") -> NoReturn:
        why = why or f"Use columns, numbers, arithmetic, comparisons and {listed(FUNCTIONS, 40)}."
        raise InputError(f"{self._text(tree)!r:.80} is not allowed in a formula. {why}")

    def _node(self, tree: ast.AST, outermost: bool = False) -> Node:
        match tree:
            case ast.Name(name):
                return Column(self.names.get(name, name))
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
        word = getattr(tree, "value", None)
        return word if isinstance(word, str) else self._node(tree)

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
        if name not in (*FUNCTIONS, *CONTRASTS):
            raise unknown("formula function", name, FUNCTIONS)
        if name == "I" and len(arguments) == 1 and not tree.keywords:
            return self._node(arguments[0], outermost)
        if not arguments or not (name in FITTED or (name == "C" and outermost)):
            self._refuse(tree, "Write I(x), C(column, contrast) or a transform of one column.")
        values, (options, keywords) = self._node(arguments[0]), self._options(tree, arguments[1:])
        if not isinstance(values, Column | Call):
            self._refuse(tree, "It uses no column.")
        if name in BASES:
            self._check_size(tree, name, options, keywords)
        return Call(name, TRANSFORMS[name], (values,), self._text(tree), options, keywords)

    def _check_size(self, tree: ast.Call, name: str, options: tuple, keywords: dict) -> None:
        order = {"poly": ["degree"], "bs": ["df", "knots", "degree"]}.get(name, ["df", "knots"])
        given = dict(zip(order, options, strict=False)) | keywords
        for key, most in (("degree", MOST_DEGREE), ("df", MOST_COLUMNS), ("knots", MOST_COLUMNS)):
            value = given.get(key)
            size = len(value) if isinstance(value, list) else value
            if isinstance(size, int | float) and size > most:
                self._refuse(tree, f"Its {key} would pass the limit of {most}.")

    def _options(self, tree: ast.Call, arguments: list[ast.expr]) -> tuple[tuple, dict[str, Any]]:
        if any(not x.arg or x.arg.startswith("_") for x in tree.keywords):
            self._refuse(tree)
        keywords = {str(x.arg): self._option(x.value) for x in tree.keywords}
        return tuple(map(self._option, arguments)), keywords

    def _option(self, tree: ast.expr) -> Any:
        """A constant, a list of them, or a contrast. No option may differ from row to row."""
        if isinstance(tree, ast.Constant) and isinstance(tree.value, str | bool | None):
            return tree.value
        if isinstance(tree, ast.List | ast.Tuple):
            return [self._option(x) for x in tree.elts]
        if contrast := CONTRASTS.get(self._text(getattr(tree, "func", tree))):
            call = tree if isinstance(tree, ast.Call) else ast.Call(tree, [], [])
            options, keywords = self._options(call, call.args)
            return contrast(*options, **keywords)
        value = self._node(tree)
        if not isinstance(value, int | float):
            self._refuse(tree, "Only the first argument of a transform may use a column.")
        worked_out = not isinstance(tree, ast.Constant)
        return int(value) if worked_out and value % 1 == 0 and abs(value) < 2**53 else value
