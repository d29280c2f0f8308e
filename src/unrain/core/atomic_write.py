"""Locks output paths and writes them atomically, so that a partial file never has a final name."""

import hashlib
import os
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from unrain.core.errors import OutputError, OutputExistsError


def get_hidden_sibling_path(path: Path, suffix: str) -> Path:
    """Returns a fixed-length hidden path, ending in `suffix`, in the directory of `path`."""
    digest = hashlib.sha256(os.fsencode(path.name)).hexdigest()[:16]
    return path.with_name(f".unrain-{digest}.{suffix}")


def check_overwrite(path: Path, overwrite: bool) -> None:
    """Raises OutputExistsError if `path` exists and `overwrite` is false."""
    if os.path.lexists(path) and not overwrite:
        raise OutputExistsError(f"{path}: already exists")


@contextmanager
def lock_output(path: Path) -> Iterator[None]:
    """Holds an exclusive lock on `path` and its hidden siblings, and creates its directory.

    The lock is reentrant within a thread, and the operating system releases it if the process
    dies. Raises OutputError without waiting if another thread or process holds it.
    """
    from filelock import FileLock, Timeout

    lock_path = get_hidden_sibling_path(path, "lock").absolute()
    with convert_write_errors(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        lock = FileLock(lock_path, blocking=False, is_singleton=True)
        try:
            lock.acquire()
        except Timeout as error:
            raise OutputError(f"{path}: locked by another run that is writing it") from error
    try:
        yield
    finally:
        if lock.lock_counter == 1:
            with suppress(OSError):  # filelock never accepts a lock on an unlinked inode
                lock_path.unlink()
        lock.release()


@contextmanager
def write_file_atomically(
    path: Path, overwrite: bool = True, name: Path | None = None
) -> Iterator[Path]:
    """Yields a temporary path, which is synced and renamed to `path` if the block succeeds.

    An existing `path` is replaced only if `overwrite` is true. An OSError becomes an OutputError
    that names `name`, or by default `path`.
    """
    temporary_path = get_hidden_sibling_path(path, "part")
    with lock_output(path), convert_write_errors(name or path):
        try:
            temporary_path.unlink(missing_ok=True)  # left by a killed process
            yield temporary_path
            _verify_and_sync(temporary_path)
            check_overwrite(path, overwrite)
            temporary_path.replace(path)
        finally:
            temporary_path.unlink(missing_ok=True)


@contextmanager
def write_file_in_place(path: Path) -> Iterator[Callable[[], None]]:
    """Locks `path` for a writer whose file must be readable while it grows. Yields `commit`.

    If the block ends before `commit()` is called, the previous file at `path` is restored.
    """
    if path.exists() and not path.is_file():  # a named pipe or a device
        yield lambda: None
        return
    backup_path = get_hidden_sibling_path(path, "old")
    with lock_output(path), ExitStack() as rollback:
        if path.exists():
            path.replace(backup_path)
            rollback.callback(backup_path.replace, path)
        else:
            rollback.callback(path.unlink, missing_ok=True)

        def commit() -> None:
            rollback.pop_all()
            backup_path.unlink(missing_ok=True)

        yield commit
        if path.exists():
            with convert_write_errors(path), path.open("r+b") as file:
                os.fsync(file.fileno())


@contextmanager
def convert_write_errors(name: Path | str) -> Iterator[None]:
    """Converts an OSError in the block to an OutputError about the output `name`."""
    try:
        yield
    except OSError as error:
        raise OutputError(f"{name}: cannot be written: {error.strerror or error}") from error


def _verify_and_sync(path: Path) -> None:
    """Flushes `path` to disk, and raises OSError if a write to it may have been truncated.

    At a size limit, a quota or a full disk, write(2) returns a short count without an error, and
    some encoders ignore the count. Only the next write fails, so this appends one temporary byte.
    """
    with path.open("r+b", buffering=0) as file:
        size = file.seek(0, os.SEEK_END)
        file.write(b"\0")
        file.truncate(size)
        os.fsync(file.fileno())
