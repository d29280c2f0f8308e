"""Progress and messages, on standard error."""

from collections import Counter
from pathlib import Path
from typing import Literal, Self

from rich.console import Console
from rich.progress import (
    BarColumn,
    MofNCompleteColumn,
    Progress,
    ProgressColumn,
    TaskID,
    TextColumn,
    TimeRemainingColumn,
)
from rich.progress import Task as Bar
from rich.text import Text

from unrain.cli import describe_error, escape_unprintable, print_message
from unrain.cli.json_report import JsonReport
from unrain.core.errors import UnrainError
from unrain.jobs.job import FileTask, JobListener
from unrain.media.url import PIPE


class _SpeedColumn(ProgressColumn):
    def render(self, task: Bar) -> Text:
        speed = task.finished_speed or task.speed
        return Text(f"{speed:.1f} {task.fields['unit']}/s" if speed else "")


def create_progress_bars() -> Progress:
    """Returns progress bars on standard error. Each task needs a `unit` field."""
    console = Console(stderr=True)
    return Progress(
        *(TextColumn("{task.description}", markup=False), BarColumn(), MofNCompleteColumn()),
        *(_SpeedColumn(), TimeRemainingColumn()),
        console=console,
        transient=True,
        redirect_stdout=False,
        refresh_per_second=4,
        disable=not console.is_terminal,
    )


class ProgressDisplay(JobListener):
    """Shows a bar for the files and one for each running video, then a summary.

    With `json_lines`, each outcome also goes to standard output. With `announce_results`, each
    result is named as soon as it is written.
    """

    def __init__(self, *, json_lines: bool = False, announce_results: bool = False) -> None:
        super().__init__()
        self.report = JsonReport(json_lines)
        self.pipe_paths: set[Path] = set()  # temporary files, which messages name `-`
        self._announce_results = announce_results
        self._progress = create_progress_bars()
        self._files = self._progress.add_task("files", unit="files", visible=False)
        self._videos: dict[Path, TaskID] = {}
        self._last_task: FileTask | None = None

    def __enter__(self) -> Self:
        self._progress.start()
        return self

    def __exit__(self, *_: object) -> None:
        if not self._progress.disable:
            self._progress.stop()

    def on_tasks_planned(self, file_count: int) -> None:
        total = file_count + len(self.outcomes)
        self._progress.update(self._files, total=total, visible=total > 1)

    def on_frame_progress(
        self, input_path: Path, completed_count: int, expected_count: int | None
    ) -> None:
        if input_path not in self._videos:
            name = escape_unprintable(input_path.name)
            self._videos[input_path] = self._progress.add_task(name, total=None, unit="frames")
        self._progress.update(
            self._videos[input_path],
            completed=completed_count,
            total=expected_count and max(completed_count, expected_count),
        )

    def on_warning(self, input_path: Path, text: str) -> None:
        self.report.warnings[input_path].append(text)
        self.on_info(input_path, text)

    def on_info(self, input_path: Path, text: str) -> None:
        print_message(f"{self._name_pipes(input_path)}: {text}")

    def on_rain_level(self, input_path: Path, rain_level: float) -> None:
        self.report.rain_levels[input_path] = round(float(rain_level), 4)

    def on_task_done(self, task: FileTask) -> None:
        super().on_task_done(task)
        self._last_task = task
        self._report_task(task, "done")
        if self._announce_results:
            print_message(f"wrote {task.output_path}")

    def on_task_skipped(self, task: FileTask) -> None:
        super().on_task_skipped(task)
        self._report_task(task, "skipped")

    def on_task_failed(self, input_path: Path, error: Exception) -> None:
        super().on_task_failed(input_path, error)
        prefix = "" if isinstance(error, UnrainError) else f"{input_path}: "
        message = self._name_pipes(prefix + describe_error(error))
        print_message(message)
        self.report.write_line(input_path, self._name_pipes(input_path), None, "failed", message)
        self._advance(input_path)

    def finish(self) -> int:
        """Prints a summary, and returns the exit status."""
        counts = Counter(outcome for _, outcome in self.outcomes)
        if len(self.outcomes) > 1 or counts["skipped"] or self._announce_results:
            hint = " (--overwrite replaces existing results)" if counts["skipped"] else ""
            summary = ", ".join(f"{counts[kind]} {kind}" for kind in ("done", "skipped", "failed"))
            print_message(summary if self._announce_results else summary + hint)
        elif self._last_task and self._last_task.output_path not in self.pipe_paths:
            print_message(f"wrote {self._last_task.output_path}")
        return 1 if counts["failed"] else 0

    def _report_task(self, task: FileTask, status: Literal["done", "skipped"]) -> None:
        input_name, output_name = map(self._name_pipes, (task.input_path, task.output_path))
        self.report.write_line(task.input_path, input_name, output_name, status)
        self._advance(task.input_path)

    def _name_pipes(self, text: Path | str) -> str:
        text = str(text)
        for path in self.pipe_paths:
            text = text.replace(str(path), PIPE)
        return text

    def _advance(self, input_path: Path) -> None:
        self._progress.advance(self._files)
        if input_path in self._videos:
            self._progress.remove_task(self._videos.pop(input_path))
