"""Decides whether an existing output is kept or replaced, and locks it while a job writes it.

An output that may be partial gets an `OutputRecord` in a hidden file beside it. The record shows
later that the input has changed and that the output has not, so that replacing it loses nothing.
"""

import os
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import msgspec

from unrain.core.atomic_write import (
    check_overwrite,
    get_hidden_sibling_path,
    lock_output,
    write_file_atomically,
)
from unrain.core.errors import DamagedInputError
from unrain.jobs.job import FileTask, JobListener, OutputOptions
from unrain.media.listing import VIDEO_FORMATS

RECENT_SECONDS = 60  # an input that was modified this recently may still be growing
# These containers declare no length, so a file that is still being recorded looks complete.
UNINDEXED_FORMATS = ("mpegts", "vob", "h264", "hevc")


class FileVersion(msgspec.Struct, frozen=True):
    """Identifies the content of a file without reading it."""

    size: int
    mtime_ns: int


class OutputRecord(msgspec.Struct, frozen=True):
    """The versions of an input and of the output that was made from it."""

    input_path: bytes  # resolved
    input_version: FileVersion | None
    output_version: FileVersion | None
    is_partial: bool

    def has_input(self, task: FileTask) -> bool:
        """Returns whether the recorded input is a version of the input of `task`."""
        return self.input_path == bytes(task.input_path.resolve())


def read_file_version(path: Path) -> FileVersion | None:
    """Returns the current version of `path`, or None if it is not an accessible file."""
    try:
        status = path.stat()
    except OSError:
        return None
    return None if path.is_dir() else FileVersion(status.st_size, status.st_mtime_ns)


def read_record(task: FileTask) -> OutputRecord | None:
    """Returns the record of the output of `task`, or None if it has no valid one."""
    try:
        return msgspec.json.decode(_get_record_path(task).read_bytes(), type=OutputRecord)
    except OSError, msgspec.DecodeError:
        return None


def write_record(task: FileTask, input_version: FileVersion | None, *, is_partial: bool) -> None:
    """Records that the output of `task` was made from `input_version` of its input."""
    output_version = read_file_version(task.output_path)
    record = OutputRecord(
        bytes(task.input_path.resolve()), input_version, output_version, is_partial
    )
    with write_file_atomically(_get_record_path(task), name=task.output_path) as temporary_path:
        temporary_path.write_bytes(msgspec.json.encode(record))


def has_current_record(task: FileTask, *, is_partial: bool) -> bool:
    """Returns whether the current input of `task` has a record with this `is_partial`."""
    record = read_record(task)
    return (
        record is not None
        and record.has_input(task)
        and record.input_version == read_file_version(task.input_path)
        and record.is_partial == is_partial
    )


def check_replaceable(task: FileTask, overwrite: bool) -> None:
    """Raises OutputExistsError if the output of `task` is current and `overwrite` is false."""
    check_overwrite(task.output_path, overwrite or _is_outdated(task))


def skip_existing_output(task: FileTask, overwrite: bool, listener: JobListener) -> bool:
    """Returns whether `task` keeps an existing output, and if so reports that to `listener`.

    Nothing is kept if `overwrite` is true. A partial output is reported as a failure each time.
    """
    if overwrite or not os.path.lexists(task.output_path) or _is_outdated(task):
        return False
    input_version, output_version = map(read_file_version, (task.input_path, task.output_path))
    if has_current_record(task, is_partial=True):
        message = f"{task.input_path}: is still damaged, so {task.output_path} is incomplete"
        listener.on_task_failed(task.input_path, DamagedInputError(message))
        return True
    if input_version and output_version and input_version.mtime_ns > output_version.mtime_ns:
        listener.on_warning(task.input_path, f"is newer than its result, {task.output_path}")
    listener.on_task_skipped(task)
    return True


@contextmanager
def claim_output(task: FileTask, options: OutputOptions) -> Iterator[OutputOptions]:
    """Locks the output of `task`, and yields `options` with `overwrite` set if it is outdated.

    Afterwards, records the output if it may be partial. Raises
    DamagedInputError if the input changed during the block.
    """
    with lock_output(task.output_path):
        check_replaceable(task, options.overwrite)
        input_version = read_file_version(task.input_path)
        try:
            yield replace(options, overwrite=options.overwrite or _is_outdated(task))
            if read_file_version(task.input_path) not in (input_version, None):
                raise DamagedInputError(
                    f"{task.input_path}: changed while it was read, so {task.output_path} may be "
                    "incomplete; run again to redo it"
                )
        except DamagedInputError:
            write_record(task, input_version, is_partial=True)
            raise
        if _may_be_growing(task.input_path, input_version):
            write_record(task, input_version, is_partial=False)
        else:
            _get_record_path(task).unlink(missing_ok=True)


def _is_outdated(task: FileTask) -> bool:
    record = read_record(task)
    return (
        record is not None
        and record.has_input(task)
        and record.input_version != read_file_version(task.input_path)
        and record.output_version == read_file_version(task.output_path)
    )


def _may_be_growing(path: Path, version: FileVersion | None) -> bool:
    return (
        version is not None
        and VIDEO_FORMATS.get(path.suffix.lower()) in UNINDEXED_FORMATS
        and time.time() - version.mtime_ns / 1e9 < RECENT_SECONDS
    )


def _get_record_path(task: FileTask) -> Path:
    return get_hidden_sibling_path(task.output_path, "json")
