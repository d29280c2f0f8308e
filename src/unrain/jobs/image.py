"""Derains photo files, individually or as the frames of one clip."""

import shutil
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from unrain.core.atomic_write import write_file_atomically
from unrain.core.errors import UnrainError
from unrain.core.image import DerainedImage, PlanarImage
from unrain.jobs.job import NO_RAIN_MESSAGE, FileTask, JobListener, OutputOptions
from unrain.jobs.outputs import claim_output, skip_existing_output
from unrain.media.image.photo import Photo
from unrain.media.image.reader import read_photo
from unrain.media.image.writer import choose_photo_format, write_photo
from unrain.pipeline.compose import build_comparison, build_rain_layer
from unrain.pipeline.engine import Engine
from unrain.pipeline.stream import FrameProcessor, process_frames


def derain_photo(
    task: FileTask, engine: Engine, options: OutputOptions, listener: JobListener
) -> None:
    """Derains the photo of `task` with `engine`. `listener` receives the messages."""
    photo = read_photo(task.input_path)
    choose_photo_format(photo, task.output_path)  # fails before the model runs
    _save_result(task, photo, engine.derain(photo.image), options, listener)


def derain_frames(
    tasks: Sequence[FileTask], engine: Engine, options: OutputOptions, listener: JobListener
) -> None:
    """Derains the photos of `tasks` as one clip, and reports each outcome to `listener`.

    A frame whose result exists is skipped, but is still read if a missing result depends on it.
    """
    processor = FrameProcessor(engine, overlap=True)
    pending_tasks = {
        task for task in tasks if not skip_existing_output(task, options.overwrite, listener)
    }
    ranges = [
        processor.get_required_frames(index)
        for index, task in enumerate(tasks)
        if task in pending_tasks
    ]
    # The range has no gaps, since the processor chooses its probe frames by counting.
    required_tasks = tasks[ranges[0].start : ranges[-1].stop] if ranges else []

    def read_frames() -> Iterator[tuple[tuple[FileTask, Photo], PlanarImage]]:
        for task in required_tasks:
            try:
                photo = read_photo(task.input_path)
            except UnrainError as error:
                listener.on_task_failed(task.input_path, error)
            else:
                yield (task, photo), photo.image

    for (task, photo), result in process_frames(processor, read_frames()):
        if task in pending_tasks:
            with listener.track_task(task), claim_output(task, options) as task_options:
                _save_result(task, photo, result, task_options, listener)


def _save_result(
    task: FileTask,
    photo: Photo,
    result: DerainedImage,
    options: OutputOptions,
    listener: JobListener,
) -> None:
    image = build_comparison(photo.image, result) if options.compare else result
    image_format = choose_photo_format(photo, task.output_path)
    is_copy = image_format == photo.metadata.image_format and np.array_equal(
        image.planes[0], photo.image.planes[0]
    )
    warnings = []
    with write_file_atomically(task.output_path, options.overwrite) as temporary_path:
        if is_copy:
            shutil.copyfile(task.input_path, temporary_path)
        else:
            warnings = write_photo(photo, image, temporary_path, image_format)
    if path := options.rain_layer:
        with write_file_atomically(path, options.overwrite) as temporary_path:
            layer = build_rain_layer(photo.image, result)
            # Without its path, the photo passes on no gain map or motion video.
            write_photo(
                replace(photo, path=None), layer, temporary_path, choose_photo_format(photo, path)
            )
    listener.on_rain_level(task.input_path, result.rain_level)
    if not result.rain_level:
        listener.on_info(task.input_path, NO_RAIN_MESSAGE if is_copy else "no rain was found")
    for warning in warnings:
        listener.on_warning(task.input_path, warning)
