"""The functions that the page's worker processes run."""

import time
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from typing import Any

from PIL import Image

from unrain.core.errors import DamagedInputError
from unrain.core.image import DerainedImage, PlanarImage
from unrain.core.veil import Veil
from unrain.jobs.batch import derain_file
from unrain.jobs.job import JobListener, OutputOptions, PhotoTask
from unrain.jobs.planning import OUTPUT_MARKER, create_task
from unrain.jobs.video_frames import derain_video_frames
from unrain.media.image.reader import read_photo_size
from unrain.media.listing import PHOTO_FORMATS, PHOTO_SUFFIXES, VIDEO_SUFFIXES
from unrain.media.video.frame_format import FrameFormat
from unrain.media.video.reader import TimeRange, VideoReader
from unrain.pipeline.engine import Engine, EngineSettings, FramePrediction
from unrain.web.preview import (
    encode_preview_image,
    get_preview_rate,
    render_frame,
    write_photo_preview,
    write_video_preview,
)
from unrain.web.worker import ProgressCallback

PREVIEW_RADIUS = 2  # frames on each side of a previewed frame


class _ObservedEngine(Engine):
    """Records the highest rain level, and whether a veil was removed, over all frames."""

    max_rain_level, has_veil = 0.0, False

    def compose_frame(
        self, image: PlanarImage, prediction: FramePrediction, veil: Veil | None
    ) -> DerainedImage:
        result = super().compose_frame(image, prediction, veil)
        self.max_rain_level = max(self.max_rain_level, float(result.rain_level))
        self.has_veil |= bool(veil and result.rain_level)
        return result


@dataclass(kw_only=True)
class _ProgressListener(JobListener):
    on_progress: ProgressCallback
    notes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)

    def on_frame_progress(
        self, input_path: Path, completed_count: int, expected_count: int | None
    ) -> None:
        self.on_progress({"stage": "derain", "frame": completed_count, "total": expected_count})

    def on_warning(self, input_path: Path, text: str) -> None:
        self.warnings.append(text)

    def on_info(self, input_path: Path, text: str) -> None:
        self.notes.append(text)


def inspect_upload(input_path: Path) -> dict[str, Any]:
    """Returns `is_video`, and a video's `frame_count` and `frame_rate`, or raises InputError."""
    if read_photo_size(input_path):
        return {"is_video": False}
    with VideoReader.open(input_path) as reader:
        frame_rate = float(get_preview_rate(reader))
        return {"is_video": True, "frame_count": reader.expected_frames, "frame_rate": frame_rate}


def derain_upload(
    on_progress: ProgressCallback,
    input_path: Path,
    directory: Path,
    settings: EngineSettings,
    *,
    with_preview: bool,
) -> dict[str, Any]:
    """Writes `directory/output/NAME`, and returns a summary of the run.

    `with_preview` also writes `directory/preview.png` or `.mp4`, from the input and that file.
    """
    start_time = time.monotonic()
    task = create_task(input_path, directory / "output" / _choose_output_name(input_path))
    engine, listener = _ObservedEngine(settings), _ProgressListener(on_progress=on_progress)
    on_progress({"stage": "derain"})
    try:
        derain_file(task, engine, OutputOptions(), listener)
    except DamagedInputError as error:
        listener.warnings.append(str(error))
    summary = {
        "name": task.output_path.name,
        "is_video": not isinstance(task, PhotoTask),
        "rain_level": engine.max_rain_level,
        "has_veil": engine.has_veil,
        "notes": listener.notes,
        "warnings": listener.warnings,
    }
    if with_preview and isinstance(task, PhotoTask):
        write_photo_preview(input_path, task.output_path, directory / "preview.png")
    elif with_preview:
        on_progress({"stage": "preview"})
        preview_path = directory / "preview.mp4"
        summary["frame_count"] = write_video_preview(input_path, task.output_path, preview_path)
    return summary | {"seconds": time.monotonic() - start_time}


def preview_frame(
    _: ProgressCallback, input_path: Path, index: int, settings: EngineSettings
) -> bytes:
    """Returns a PNG of frame `index` of a video beside its result, from only the nearest frames."""
    with VideoReader.open(input_path) as reader:
        frame_rate = get_preview_rate(reader)
    first_index = max(0, index - PREVIEW_RADIUS)
    time_range = TimeRange(max(0.0, (first_index - 0.5) / frame_rate))
    position = index - first_index
    with VideoReader.open(input_path, time_range) as reader:
        frames = list(islice(reader.decode_frames(), position + PREVIEW_RADIUS + 1))
        pixel_aspect = reader.pixel_aspect
    position = min(position, len(frames) - 1)  # a header may overstate the frame count
    frame_format = FrameFormat.from_frame(frames[0])
    frames = [frame_format.conform_frame(frame) for frame in frames]
    before = render_frame(frames[position], pixel_aspect)
    results = derain_video_frames(frames, frame_format, Engine(settings), False, position)
    return encode_preview_image(before, render_frame(next(results), pixel_aspect))


def _choose_output_name(input_path: Path) -> str:
    """Returns the command line's default name, with a suffix from the content if it lacks one."""
    is_photo, suffix = read_photo_size(input_path), input_path.suffix
    if suffix.lower() in (PHOTO_SUFFIXES if is_photo else VIDEO_SUFFIXES):
        return f"{input_path.stem}{OUTPUT_MARKER}{suffix}"
    suffix = ".png" if is_photo else ".mp4"
    if is_photo:
        with suppress(OSError), Image.open(input_path) as image:
            suffixes = (key for key, name in PHOTO_FORMATS.items() if name == image.format)
            suffix = next(suffixes, suffix)
    return f"{input_path.name}{OUTPUT_MARKER}{suffix}"
