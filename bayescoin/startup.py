"""Most of a short script's time is imports. These two measures shorten them."""

import functools
import gc
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from types import ModuleType
from typing import Any


@contextmanager
def importing() -> Iterator[None]:
    """Keep the garbage collector from walking the libraries' objects, now and at exit."""
    enabled, before = gc.isenabled(), len(sys.modules)
    gc.disable()
    try:
        yield
    finally:
        if len(sys.modules) > before + 100:
            gc.freeze()
        if enabled:
            gc.enable()


@functools.cache
def library(name: str) -> Any:
    with importing():
        if name != "nutpie" or "arviz" in sys.modules:
            return import_module(name)
        # nutpie imports ArviZ, and with it Matplotlib, for a conversion that we do not use.
        stand_in = sys.modules["arviz"] = ModuleType("arviz")
        stand_in.__getattr__ = _from_arviz  # type: ignore[method-assign]
        try:
            return import_module(name)
        finally:
            del sys.modules["arviz"]


def _from_arviz(name: str) -> Any:
    if name.startswith("__"):
        raise AttributeError(name)
    return getattr(import_module("arviz"), name)


def array_stats() -> Any:
    """ArviZ's statistics on plain arrays."""
    return library("arviz_stats.base").array_stats
