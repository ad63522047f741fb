"""Compiled functions on disk, under a key that describes all that they compute.

The cache can only save time: a file that is damaged, or cannot be written, means a compile.
"""

import hashlib
import os
import pickle
import sys
import tempfile
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import numba
import numpy as np
import pymc
import pytensor
import scipy.sparse
from numba.core import ccallback, compiler, registry, serialize, sigutils
from pytensor.graph.basic import Constant, Variable
from pytensor.graph.op import Op
from pytensor.graph.traversal import toposort
from pytensor.graph.type import Type


class Opaque(Exception):
    """A graph holds code or a value that no key can describe."""


def source_of(*paths: str | Path) -> str:
    """A name for the contents of these files."""
    return hashlib.sha256(b"".join(Path(path).read_bytes() for path in paths)).hexdigest()


def fingerprint(inputs: Sequence[Variable], outputs: Sequence[Variable]) -> str:
    """A name for what a graph computes that is the same in every process."""
    names = {x: f"in{i}" for i, x in enumerate(inputs)}

    def name(x: Variable) -> str:
        if x not in names and not isinstance(x, Constant):
            raise Opaque
        return names.get(x) or f"{x.type}{_described(x.data)}"

    lines = [str(x.type) for x in inputs]
    for i, node in enumerate(toposort(outputs, blockers=inputs)):
        lines.append(f"{_described(node.op)}{[name(x) for x in node.inputs]}")
        lines.extend(str(x.type) for x in node.outputs)
        names.update({x: f"{i}.{j}" for j, x in enumerate(node.outputs)})
    lines.extend(name(x) for x in outputs)
    return hashlib.sha256("\n".join(lines).encode()).hexdigest()


def _described(x: Any) -> str:
    """All of a value, in text. Only the kinds listed here have such a description."""
    kind = f"{type(x).__module__}.{type(x).__qualname__}"
    if isinstance(x, np.ndarray | np.generic) and x.dtype != object:
        return f"{x.dtype}{x.shape}{hashlib.sha256(x.tobytes()).hexdigest()}"
    if isinstance(x, int | float | str | np.dtype | type(None) | type(...)):
        return repr(x)
    if isinstance(x, Type) or (isinstance(x, type) and issubclass(x, Exception)):
        return str(x)
    if isinstance(x, slice):
        parts: Any = x.start, x.stop, x.step
    elif isinstance(x, tuple | list):
        parts = x
    elif isinstance(x, dict) or kind.endswith(".frozendict"):
        parts = sorted(x.items(), key=repr)
    elif scipy.sparse.issparse(x):
        parts = x.shape, x.tocoo().coords, x.tocoo().data
    elif kind.startswith("scipy.interpolate."):  # the spline of a pm.Interpolated
        parts = [vars(x)]
    elif isinstance(x, Op) and kind.startswith(("pytensor.", "pymc.")):
        parts = _settings(x)
    else:
        raise Opaque
    return f"{kind}({', '.join(map(_described, parts))})"


def _settings(op: Op) -> list[Any]:
    """What tells one of the libraries' own operations from another of its class."""
    if any(getattr(op, f"{way}_overrides", None) for way in ("pullback", "pushforward")):
        raise Opaque  # the user's own derivative
    if hasattr(op, "fgraph"):
        inner = fingerprint(op.fgraph.inputs, op.fgraph.outputs)
        options = ("info", "truncate_gradient", "is_while")
        return [inner, *(str(getattr(op, name, "")) for name in options)]
    if hasattr(op, "__props__"):
        return [getattr(op, name) for name in op.__props__]
    if isinstance(op, pytensor.scalar.ScalarOp):
        return [str(op)]
    return [vars(op)]


class _File:
    """Numba's cache of one function, as one file with a checksum."""

    def __init__(self, key: str) -> None:
        self.key, self.folder = key, Path(pytensor.config.base_compiledir, "bayescoin")

    def path(self, signature: Any) -> Path:
        machine = registry.cpu_target.target_context.codegen().magic_tuple()
        versions = [x.__version__ for x in (numba, np, scipy, pymc, pytensor)]
        about = self.key, str(signature), machine, versions, sys.version
        return self.folder / hashlib.sha256(repr(about).encode()).hexdigest()

    def load_overload(self, signature: Any, context: Any) -> Any:
        with suppress(OSError):
            content = self.path(signature).read_bytes()
            if content[:32] == hashlib.sha256(content[32:]).digest():
                if b"NRT_" in content:  # Numba's runtime is slow to start, and most code needs none
                    context.refresh()
                return compiler.CompileResult._rebuild(context, *pickle.loads(content[32:]))
        return None

    def save_overload(self, signature: Any, code: Any) -> None:
        if code.library.has_dynamic_globals:  # it holds addresses of this process
            return
        content = serialize.dumps(code._reduce())
        with suppress(OSError):
            self.folder.mkdir(parents=True, exist_ok=True)
            with tempfile.TemporaryDirectory(dir=self.folder) as folder:
                draft = Path(folder, "draft")
                draft.write_bytes(hashlib.sha256(content).digest() + content)
                os.replace(draft, self.path(signature))


def routine(function: Callable, allocates: bool = True) -> Any:
    """A function of arrays, compiled at its first call and kept under its file's contents."""
    options = {"nogil": True, "no_cfunc_wrapper": True, "error_model": "numpy", "_nrt": allocates}
    made = numba.njit(function, **options)
    if pytensor.config.numba__cache:
        made._cache = _File(source_of(function.__code__.co_filename) + function.__name__)
    return made


def compiled(written: Callable[[], Callable], signature: Any, key: str | None) -> Any:
    """A C function: from the disk if it is there under the key, else `written` and compiled."""

    def of(function: Callable) -> Any:
        types = sigutils.normalize_signature(signature)
        return ccallback.CFunc(function, types, {}, {"error_model": "numpy"})

    made = of(written)
    if key and pytensor.config.numba__cache:
        made._cache = _File(key)

    def afresh() -> Any:
        made._pyfunc = written()  # which keeps alive the Python objects that the code calls
        return of(made._pyfunc)._compile_uncached()

    made._compile_uncached = afresh
    made.compile()
    return made
