"""File operations that a crash cannot leave half done."""

import fcntl
import os
import time
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO
from uuid import uuid4


def sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def stage_file(path: Path, content: bytes) -> Path:
    """Write `content` durably beside `path`, ready to be renamed over it."""
    staged = path.with_name(f"{uuid4().hex}.tmp")
    try:
        staged.write_bytes(content)
        sync(staged)
    except OSError:
        staged.unlink(missing_ok=True)
        raise
    return staged


def total_bytes(paths: Iterable[Path]) -> int:
    """Of the files among `paths`. A writer may delete some meanwhile."""
    total = 0
    for path in paths:
        with suppress(FileNotFoundError):
            total += path.stat().st_size if path.is_file() else 0
    return total


def lock(path: Path, wait_s: float) -> BinaryIO | None:
    """An exclusive lock, held until the file is closed or the process dies. None if taken."""
    file = path.open("ab")
    deadline = time.monotonic() + wait_s
    while True:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            if time.monotonic() >= deadline:
                file.close()
                return None
            time.sleep(0.02)
        else:
            return file
