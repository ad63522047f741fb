"""The one error and the one warning, and the wording that their messages share."""

import difflib
import re
import threading
import warnings
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

LOCK = threading.RLock()


class InputError(ValueError):
    """The data, a prior or an argument cannot be used. The message says why and what to do."""


class BayescoinWarning(UserWarning):
    """A number in the result should not be trusted."""


def warn(message: str) -> None:
    """Warn at the caller's own line."""
    own = (str(Path(__file__).parent),)
    warnings.warn(inert(message), BayescoinWarning, skip_file_prefixes=own)


class _InThisThread:
    """Stands in a warning filter where a pattern would, and matches only while it is in use."""

    def __init__(self, pattern: str) -> None:
        self.pattern, self.thread = pattern, threading.get_ident()

    def match(self, message: str) -> bool:
        return threading.get_ident() == self.thread and bool(re.match(self.pattern, message))


@contextmanager
def hushed(category: type[Warning] = Warning, pattern: str = "") -> Iterator[None]:
    """Silence a library's warnings in this thread.

    `warnings.catch_warnings` would silence every thread, and drop the filters added meanwhile.
    """
    filters: Any = warnings.filters
    filters.insert(0, entry := ("ignore", here := _InThisThread(pattern), category, None, 0))
    try:
        yield
    finally:
        here.thread = 0
        with suppress(ValueError):
            filters.remove(entry)


def listed(names: Iterable[object], most: int = 8) -> str:
    """'a, b and c', cut short where there are many."""
    words = [str(name) for name in names]
    if len(words) > most:
        words[most - 1 :] = [f"{len(words) - most + 1:,} more"]
    return " and ".join(filter(None, [", ".join(words[:-1]), *words[-1:]]))


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def first_line(error: BaseException) -> str:
    return str(error).partition("\n")[0]


def unknown(kind: str, name: object, valid: Iterable[object], most: int = 40) -> InputError:
    """The error for a name that is not one of the valid ones."""
    choices = {str(choice).lower(): str(choice) for choice in valid}
    close = difflib.get_close_matches(str(name).lower(), choices, n=1)
    hint = f" Did you mean {choices[close[0]]!r}?" if close else ""
    others = listed(choices.values(), most) or "none"
    return InputError(f"Unknown {kind} {name!r}.{hint} Choose from: {others}.")


def check_known(kind: str, names: Iterable[object], valid: Collection[Any]) -> None:
    for name in names:
        if name not in valid:
            raise unknown(kind, name, valid)


def check_probability(prob: float, name: str = "prob", example: float = 0.95) -> None:
    if not (isinstance(prob, float) and 0 < prob < 1):
        raise InputError(f"{name} must lie between 0 and 1, such as {example}, not {prob!r}.")


def check_count(name: str, value: object, least: int) -> None:
    if isinstance(value, bool) or not hasattr(value, "__index__") or value.__index__() < least:
        raise InputError(f"{name} must be a whole number of at least {least}, not {value!r}.")


def inert(text: object) -> str:
    """A user's text with whatever would steer a terminal or break a line spelled out."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in str(text))
