"""What a formula may call beyond arithmetic: formulaic's transforms and contrasts."""

import ast
from typing import Any

import numpy as np
from formulaic.transforms import TRANSFORMS

from bayescoin.data.expressions import MATH, Call, Column, Node, Parser

MOST_COLUMNS, MOST_DEGREE = 500, 100
LINEAR, BASES = ("center", "scale", "standardize"), ("poly", "bs", "cr", "cc")
FITTED = {name: TRANSFORMS[name] for name in (*LINEAR, *BASES)}  # they learn from the training rows
_CONTRASTS = ("Treatment", "Sum", "Helmert", "Diff", "Poly")
_LOWER = {f"contr.{x}": getattr(TRANSFORMS["contr"], x) for x in map(str.lower, _CONTRASTS)}
CONTRASTS = {name: TRANSFORMS[name] for name in _CONTRASTS} | _LOWER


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


class TermParser(Parser):
    whole, part = "formula", "column"
    functions = tuple(sorted(["I", "C", "offset", *FITTED, *_CONTRASTS, *MATH]))

    def _side(self, tree: ast.AST) -> Node:
        word = getattr(tree, "value", None)
        return word if isinstance(word, str) else self._node(tree)

    def _call(self, tree: ast.Call, outermost: bool) -> Node:
        name, arguments = self._text(tree.func), tree.args
        if name == "offset":
            if not outermost or len(arguments) != 1 or tree.keywords:
                self._refuse(tree, "An offset is a term of its own, with one argument.")
            return self._applied(tree, np.positive, arguments)
        if name not in ("C", *FITTED, *CONTRASTS):
            return super()._call(tree, outermost)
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
