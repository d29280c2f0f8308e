"""Derains each file that appears in a directory, once it is complete."""

import os
import shutil
import stat
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from glob import iglob
from pathlib import Path
from threading import Event

import watchfiles

from unrain.core.atomic_write import convert_write_errors, get_hidden_sibling_path, lock_output
from unrain.core.errors import OutputError, UsageError
from unrain.jobs.batch import derain_file
from unrain.jobs.job import FileTask, JobListener, OutputOptions
from unrain.jobs.outputs import (
    FileVersion,
    check_replaceable,
    has_current_record,
    read_file_version,
    read_record,
    skip_existing_output,
    write_record,
)
from unrain.jobs.planning import (
    apply_formats,
    check_not_input,
    create_task,
    get_file_identity,
    get_output_directory,
    is_media_file,
    list_input_files,
    parse_formats,
)
from unrain.pipeline.engine import Engine

POLL_MILLISECONDS = 250  # between checks of files that are not complete yet
RESCAN_SECONDS = 10  # network file systems deliver no events for other machines' writes
TEMPORARY_SUFFIXES = frozenset([".tmp", ".partial", ".crdownload", ".filepart"])


class DirectoryWatcher:
    """Derains the files under `directory` into `output`, which defaults to `DIRECTORY.unrain`.

    `formats` and `other_inputs` are as in `plan_tasks`. `listener` receives each outcome.
    """

    def __init__(
        self,
        directory: Path,
        output: Path | None,
        formats: Sequence[str],
        engine: Engine,
        options: OutputOptions,
        listener: JobListener,
        other_inputs: Sequence[Path] = (),
    ) -> None:
        self._directory, self._suffixes = directory, parse_formats(formats)
        self._output_directory = get_output_directory(directory, output, is_single_input=True)
        self._engine, self._options, self._listener = engine, options, listener
        self._other_inputs = other_inputs
        if not directory.is_dir():
            raise UsageError(f"{directory}: only a directory can be watched")
        if directory.resolve().is_relative_to(self._output_directory.resolve()):
            raise UsageError(f"{output}: the output directory must not contain the watched one")
        with convert_write_errors(self._output_directory):
            self._output_directory.mkdir(parents=True, exist_ok=True)

    def run(self, settle_seconds: float, stop_event: Event | None = None) -> None:
        """Runs until `stop_event` is set or KeyboardInterrupt is raised.

        A file is complete when it has not changed for `settle_seconds`, and no visible process
        has it open for writing.
        """
        for path in self._wait_for_complete_files(settle_seconds, stop_event):
            with self._listener.catch_errors(path):
                if is_media_file(path):
                    output_path = self._output_directory / path.relative_to(self._directory)
                    (task,) = apply_formats([create_task(path, output_path)], self._suffixes)
                    self._run_task(task)

    def _wait_for_complete_files(
        self, settle_seconds: float, stop_event: Event | None
    ) -> Iterator[Path]:
        handled: dict[Path, FileVersion] = {}
        pending: dict[Path, tuple[FileVersion, float]] = {}  # and when that version was first seen
        next_scan_time = 0.0
        for changes in watchfiles.watch(
            self._directory,
            watch_filter=None,
            stop_event=stop_event,
            rust_timeout=POLL_MILLISECONDS,
            yield_on_timeout=True,
            ignore_permission_denied=True,
        ):
            if not changes and not pending and time.monotonic() < next_scan_time:
                continue
            versions, scan_time = self._read_versions(), time.monotonic()
            next_scan_time = scan_time + RESCAN_SECONDS
            handled = {path: each for path, each in handled.items() if versions.get(path) == each}
            pending = {
                path: pending[path]
                if path in pending and pending[path][0] == version
                else (version, scan_time)
                for path, version in versions.items()
                if path not in handled
            }
            settled = [path for path in pending if scan_time - pending[path][1] >= settle_seconds]
            open_files = _list_files_open_for_writing() if settled else set()
            for path in settled:
                version = pending[path][0]
                if read_file_version(path) == version and get_file_identity(path) not in open_files:
                    handled[path] = pending.pop(path)[0]
                    yield path

    def _read_versions(self) -> dict[Path, FileVersion]:
        return {
            path: version
            for path in list_input_files(self._directory, self._output_directory)
            if path.suffix.lower() not in TEMPORARY_SUFFIXES
            and (version := read_file_version(path))
            and version.size
        }

    def _run_task(self, task: FileTask) -> None:
        """Writes into a hidden directory first, so that a partial result is never published."""
        staging_directory = get_hidden_sibling_path(task.output_path, "staging")
        staged_task = replace(task, output_path=staging_directory / task.output_path.name)
        with lock_output(task.output_path):
            self._check_output_path(task)
            if self._skip_processed_input(task, staged_task):
                return
            with self._listener.track_task(task):
                input_version = read_file_version(task.input_path)
                options = replace(self._options, overwrite=True)
                try:
                    derain_file(staged_task, self._engine, options, self._listener)
                finally:
                    with suppress(OSError):
                        staging_directory.rmdir()
                check_replaceable(task, self._options.overwrite)
                with convert_write_errors(task.output_path):
                    staged_task.output_path.replace(task.output_path)
                write_record(task, input_version, is_partial=False)
                shutil.rmtree(staging_directory, ignore_errors=True)

    def _check_output_path(self, task: FileTask) -> None:
        input_paths = task.input_path, *self._other_inputs
        check_not_input(task.output_path, set(map(get_file_identity, input_paths)))
        record = read_record(task)
        if record and not record.has_input(task) and os.path.exists(record.input_path):
            raise OutputError(
                f"{task.input_path}: its result would have the same name as that of "
                f"{os.fsdecode(record.input_path)}"
            )

    def _skip_processed_input(self, task: FileTask, staged_task: FileTask) -> bool:
        if has_current_record(staged_task, is_partial=True):
            return skip_existing_output(staged_task, False, self._listener)
        if has_current_record(task, is_partial=False):  # even if the result has been moved away
            self._listener.on_task_skipped(task)
            return True
        return skip_existing_output(task, self._options.overwrite, self._listener)


def _list_files_open_for_writing() -> set[object]:
    """Returns their identities. The set is empty on systems without `/proc`."""
    identities = set()
    for link in iglob("/proc/[0-9]*/fd/*"):
        with suppress(OSError):
            if os.lstat(link).st_mode & stat.S_IWUSR:  # the link's mode is the access mode
                identities.add(get_file_identity(Path(link)))
    return identities - {None}
