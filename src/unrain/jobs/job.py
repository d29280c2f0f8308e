"""The options, tasks and listener that all jobs share."""

import logging
import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from fractions import Fraction
from pathlib import Path
from typing import Literal

from unrain.core.errors import UsageError
from unrain.media.video.timecode import TIMECODE

logger = logging.getLogger(__name__)

NO_RAIN_MESSAGE = "no rain was found, so the file was copied unchanged"


@dataclass(frozen=True)
class OutputOptions:
    """How results are written."""

    compare: bool = False
    overwrite: bool = False
    codec: str | None = None
    crf: int | None = None
    start: float | str = 0.0  # seconds, or an SMPTE timecode
    duration: float | None = None
    frame_rate: Fraction | None = None  # of an image sequence
    rain_layer: Path | None = None  # where to write the input minus the result

    @property
    def panel_count(self) -> int:
        """The number of images that an output shows side by side."""
        return 3 if self.compare else 1

    def __post_init__(self) -> None:
        if isinstance(self.start, str):
            if not TIMECODE.fullmatch(self.start):
                raise UsageError(f"start {self.start}: expected seconds or a timecode HH:MM:SS:FF")
        elif not 0 <= self.start < math.inf:
            raise UsageError(f"start must be 0 or more seconds, not {self.start}")
        if self.duration is not None and not 0 < self.duration < math.inf:
            raise UsageError(f"duration must be more than 0 seconds, not {self.duration}")
        if self.frame_rate is not None and not 0.001 <= self.frame_rate <= 1000:
            raise UsageError(f"the frame rate must be from 0.001 to 1000, not {self.frame_rate}")
        if self.codec or self.crf is not None:
            from unrain.media.video.codecs import CodecOptions

            CodecOptions(self.codec, self.crf)


@dataclass(frozen=True)
class FileTask:
    """An input and the path of its result."""

    input_path: Path
    output_path: Path


@dataclass(frozen=True)
class PhotoTask(FileTask):
    """A task whose input is one image of `pixel_count` pixels."""

    pixel_count: int


@dataclass(frozen=True)
class VideoTask(FileTask):
    """A task whose input is a video."""


@dataclass
class JobListener:
    """Counts outcomes. A front end overrides the methods to show them, from any thread."""

    outcomes: list[tuple[Path, Literal["done", "skipped", "failed"]]] = field(default_factory=list)

    def on_tasks_planned(self, file_count: int) -> None:
        """`file_count` tasks are about to run."""

    def on_frame_progress(
        self, input_path: Path, completed_count: int, expected_count: int | None
    ) -> None:
        """`completed_count` frames of a video are done, of about `expected_count` if known."""

    def on_warning(self, input_path: Path, text: str) -> None:
        """`text` names something in the input that the result lacks."""

    def on_info(self, input_path: Path, text: str) -> None:
        """`text` describes a normal outcome, such as a file that was copied."""

    def on_rain_level(self, input_path: Path, rain_level: float) -> None:
        """`rain_level`, from 0 to 1, is the highest level of any frame of the input."""

    def on_task_done(self, task: FileTask) -> None:
        """The result of `task` is written."""
        self.outcomes.append((task.input_path, "done"))

    def on_task_skipped(self, task: FileTask) -> None:
        """The result of `task` already exists."""
        self.outcomes.append((task.input_path, "skipped"))

    def on_task_failed(self, input_path: Path, error: Exception) -> None:
        """`error` prevented a complete result for `input_path`."""
        self.outcomes.append((input_path, "failed"))

    @contextmanager
    def catch_errors(self, input_path: Path) -> Iterator[None]:
        """Passes an exception in the block to `on_task_failed`, so that a batch can continue.

        An unexpected exception keeps its type: it is a bug, and not a fault of `input_path`.
        """
        try:
            yield
        except Exception as error:
            logger.debug("%s failed", input_path, exc_info=True)
            self.on_task_failed(input_path, error)

    @contextmanager
    def track_task(self, task: FileTask) -> Iterator[None]:
        """As `catch_errors`, and reports `task` as done if the block succeeds."""
        logger.info("processing %s to %s", task.input_path, task.output_path)
        with self.catch_errors(task.input_path):
            yield
            self.on_task_done(task)
