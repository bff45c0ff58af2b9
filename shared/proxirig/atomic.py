"""Writes that leave the old file or the new one, never half of either."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO
from uuid import uuid4

from proxirig.errors import InputError


def write_atomically(path: Path, content: bytes | str) -> None:
    with atomic_file(path) as file:
        file.write(content.encode() if isinstance(content, str) else content)


@contextmanager
def atomic_file(path: Path) -> Iterator[BinaryIO]:
    """For content too large to hold. It takes the place of `path` only once it is whole."""
    if path.is_char_device() or path.is_fifo():  # such as /dev/null, which root could replace
        with path.open("wb") as file:
            yield file
        return
    path.parent.mkdir(parents=True, exist_ok=True)
    target = Path(os.path.realpath(path))  # a link stays a link
    draft = target.with_name(f".{uuid4().hex}.draft")
    try:
        with draft.open("xb") as file:
            if target.is_file():
                draft.chmod(target.stat().st_mode & 0o777)
            yield file
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from error
    finally:
        draft.unlink(missing_ok=True)


def refuse_to_replace(path: Path, *, force: bool) -> None:
    """Call before long work that ends by writing a model or a recording to `path`."""
    if path.exists() and not force:
        raise InputError(f"{path} already exists. Choose another --out, or add --force.")
