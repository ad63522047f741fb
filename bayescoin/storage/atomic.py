"""Write a file whole or not at all."""

import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from bayescoin.errors import InputError


def check_writable(path: str | os.PathLike) -> Path:
    target = Path(path).expanduser().resolve()
    if not target.parent.is_dir():
        cause = "its folder does not exist"
    elif target.is_dir():
        cause = "it is a folder"
    elif Path(path).expanduser().exists() and not target.is_file():
        cause = "it is a pipe or a device, which writing would replace. Name a file"
    else:
        return target
    raise InputError(f"Cannot write {os.fspath(path)!r}: {cause}.")


@contextmanager
def replacing(path: str | os.PathLike) -> Iterator[Path]:
    """A path to write to, which takes the place of `path` only if all goes well."""
    target = check_writable(path)
    with tempfile.TemporaryDirectory(dir=target.parent, prefix=".bayescoin-") as folder:
        draft = Path(folder) / target.name
        yield draft
        with draft.open("rb+") as file:
            os.fsync(file.fileno())
        if target.exists():
            shutil.copymode(target, draft)
        draft.replace(target)
