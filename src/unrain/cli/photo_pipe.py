"""The main command for a photo on standard input or standard output."""

import io
import shutil
import sys
from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import cast

from unrain.cli.progress import ProgressDisplay
from unrain.core.atomic_write import convert_write_errors
from unrain.core.errors import UsageError
from unrain.jobs.batch import derain_file
from unrain.jobs.job import OutputOptions
from unrain.jobs.planning import plan_tasks
from unrain.media.image.reader import has_photo_signature, read_photo_size
from unrain.media.listing import MAX_MJPEG_FRAME_BYTES, PHOTO_SUFFIXES, is_mjpeg_stream
from unrain.media.url import PIPE, is_live
from unrain.pipeline.engine import Engine


def is_photo_pipe(source: str, target: str, output_format: str | None) -> bool:
    """Returns whether a photo goes from `source` to `target`, of which one or both are `-`.

    Waits for the first bytes of standard input if that is the source, but does not consume them.
    """
    if any(name != PIPE and is_live(name) for name in (source, target)):
        return False
    if source != PIPE:
        return Path(source).is_file() and bool(read_photo_size(Path(source)))
    suffix = f".{output_format.lstrip('.')}" if output_format else Path(target).suffix
    if suffix:  # JPEG data that is to become a video is an MJPEG stream
        return suffix.lower() in PHOTO_SUFFIXES
    return has_photo_signature(cast(io.BufferedReader, sys.stdin.buffer).peek())


def run_photo_pipe(
    source: str,
    target: str,
    formats: Sequence[str],
    engine: Engine,
    options: OutputOptions,
    display: ProgressDisplay,
) -> None:
    """Derains the photo `source` to `target`, through a temporary file for each that is `-`.

    Standard output receives nothing unless the result is complete.
    """
    if target == PIPE and sys.stdout.isatty():
        raise UsageError("standard output is a terminal; redirect it, or pass -o FILE")
    with TemporaryDirectory(prefix="unrain-") as directory:
        input_path = Path(directory, "stdin") if source == PIPE else Path(source)
        output_path = Path(directory, "stdout") if target == PIPE else Path(target)
        if source == PIPE:
            with convert_write_errors(input_path), input_path.open("wb") as file:
                file.write(sys.stdin.buffer.read(MAX_MJPEG_FRAME_BYTES))
                file.flush()
                if file.tell() and is_mjpeg_stream(input_path):  # which may never end
                    raise UsageError("standard input is an MJPEG video; pass --format mkv")
                shutil.copyfileobj(sys.stdin.buffer, file)
            display.pipe_paths.add(input_path)
        for task in plan_tasks([input_path], output_path, formats, display):
            if target == PIPE:
                display.pipe_paths.add(task.output_path)
            with display.track_task(task):
                derain_file(task, engine, options, display)
                if target == PIPE:
                    with convert_write_errors("standard output"):
                        sys.stdout.buffer.write(task.output_path.read_bytes())
                        sys.stdout.buffer.flush()
