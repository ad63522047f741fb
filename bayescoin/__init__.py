"""Declare a model once in PyMC; get its MLE, MAP and posterior side by side."""

from bayescoin.startup import HOMES
from bayescoin.startup import public as __getattr__  # noqa: F401 (each name is imported on first use)

__version__ = "0.6.0"
__all__ = list(HOMES)


def __dir__() -> list[str]:
    return sorted(__all__)
