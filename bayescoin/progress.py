"""A progress bar on standard error."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar

PATIENCE, REFRESH = 0.4, 0.1  # seconds before a bar that nobody asked for appears; between redraws
_SEARCH = ContextVar[Callable[[float], None] | None]("search", default=None)


@contextmanager
def progress_bar(
    what: str, total: float | None, wanted: bool | None
) -> Iterator[Callable[[float], None]]:
    """A function to call with the work done. Unless asked for, quick work shows no bar."""
    watched = "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())
    if not (watched if wanted is None else wanted):
        yield lambda done: None
        return
    from rich.console import Console
    from rich.progress import Progress

    # Rich's own notebook display would need ipywidgets.
    console = Console(stderr=True, force_terminal=True, force_jupyter=False)
    quiet = {"auto_refresh": False, "redirect_stdout": False, "redirect_stderr": False}
    bar, due = Progress(console=console, transient=True, **quiet), time.monotonic()  # type: ignore[arg-type]
    task, due = bar.add_task(what, total=total), due + (0 if wanted else PATIENCE)

    def show(done: float) -> None:
        nonlocal due
        if time.monotonic() >= due:
            due = time.monotonic() + REFRESH
            if not bar.live.is_started:
                shown.enter_context(bar)
            bar.update(task, completed=done, refresh=True)

    with ExitStack() as shown:
        yield show


@contextmanager
def searching(wanted: bool | None = None) -> Iterator[None]:
    """A bar for work of unknown length, which moves at each `pulse`. The outermost one decides."""
    with ExitStack() as stack:
        if not _SEARCH.get():
            show = stack.enter_context(progress_bar("Searching", None, wanted))
            stack.callback(_SEARCH.reset, _SEARCH.set(show))
        yield


def pulse() -> None:
    if show := _SEARCH.get():
        show(0)
