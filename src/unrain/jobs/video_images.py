"""Derains a video into image files: a numbered sequence, or one still."""

from fractions import Fraction
from functools import partial
from itertools import islice, takewhile
from pathlib import Path

from unrain.core.atomic_write import check_overwrite, write_file_atomically
from unrain.core.errors import OutputError, UsageError
from unrain.jobs.job import FileTask, JobListener, OutputOptions
from unrain.jobs.video import check_damage, resolve_time_range
from unrain.jobs.video_frames import derain_frame_images, get_warmup_index
from unrain.media.frame_pattern import (
    IMAGE_ENCODERS,
    format_pattern,
    is_pattern,
    list_frame_files,
    list_pattern_files,
)
from unrain.media.video.codecs import CodecOptions
from unrain.media.video.encoder_config import EncoderConfig
from unrain.media.video.reader import TimeRange, VideoReader
from unrain.media.video.sequence import IMAGE_MUXER, encode_image, open_video
from unrain.pipeline.compose import build_comparison, build_rain_layer
from unrain.pipeline.engine import Engine


def derain_video_to_images(
    task: FileTask, engine: Engine, options: OutputOptions, listener: JobListener
) -> None:
    """Writes the frames that `options` select from the video of `task`, derained by `engine`.

    An output path with a frame number gets every frame, and any other only the first. Each image
    equals the same frame in the result for the whole video.
    """
    if options.codec or options.crf is not None:
        raise UsageError(f"{task.output_path}: images take no codec or CRF")
    input_path, is_still = task.input_path, not is_pattern(task.output_path)
    output_paths = [task.output_path, *filter(None, [options.rain_layer])]
    for path in list_frame_files(task.output_path):
        check_overwrite(path, options.overwrite)
    if unsupported := {path.suffix.lower() for path in output_paths} - IMAGE_ENCODERS.keys():
        raise OutputError(f"a video frame cannot be saved as {unsupported.pop()}")
    open_input = partial(open_video, input_path, frame_rate=options.frame_rate)
    time_range = resolve_time_range(input_path, options)
    with open_input(None) as reader:
        configs = _choose_configs(reader, output_paths, options.panel_count)
        origin, start = reader.origin, reader.origin + Fraction(time_range.start)
        warnings = list(configs[0].warnings)
        if not is_still and len(reader.container.streams) > 1:
            warnings.append("images hold only its video stream, not its audio or other streams")
    with open_input(None) as reader:
        earlier_times = reader.list_frame_times(start) if time_range.start else []
    start_index, frame_format = len(earlier_times), configs[0].frame_format
    first_index = get_warmup_index(engine, start_index)
    first_number = 1
    if is_pattern(input_path):
        first_number = min(list_pattern_files(input_path)) + start_index

    seek_time = [*earlier_times, start][first_index] - origin if first_index else 0.0
    with open_input(TimeRange(seek_time)) as reader:
        frames = frame_format.conform_frames(reader.decode_frames(), warnings.append)
        results = derain_frame_images(
            *(frames, frame_format, engine, start_index),
            first_index=first_index,
            overlap=not is_still,
        )
        if options.duration:
            end = start + options.duration - reader.time_base / 2
            results = takewhile(lambda result: (result[0].time or 0) < end, results)
        expected_count = (
            reader.expected_frames and reader.expected_frames + first_index - start_index
        )
        rain_level, number = 0.0, first_number
        for number, (frame, before, after) in enumerate(
            islice(results, 1 if is_still else None), first_number
        ):
            images = [build_comparison(before, after) if options.compare else after]
            if options.rain_layer:
                images.append(build_rain_layer(before, after))
            for path, config, image in zip(output_paths, configs, images, strict=True):
                path = path if is_still else format_pattern(path, number)
                with write_file_atomically(path, options.overwrite) as temporary_path:
                    temporary_path.write_bytes(
                        encode_image(frame_format.to_frame(frame, image), config)
                    )
            rain_level = max(rain_level, after.rain_level)
            listener.on_frame_progress(input_path, number - first_number + 1, expected_count)
        summary = reader.summarize()
    if not is_still:
        warnings += summary.gap_warnings
        numbers = range(first_number, number + 1)
        if stale_count := len(list_pattern_files(task.output_path).keys() - numbers):
            warnings.append(f"{task.output_path} also matches {stale_count} earlier file(s)")
    listener.on_rain_level(input_path, rain_level)
    for warning in warnings:
        listener.on_warning(input_path, warning)
    check_damage(task, summary)


def _choose_configs(
    reader: VideoReader, paths: list[Path], panel_count: int
) -> list[EncoderConfig]:
    """Returns the configuration for the result and for the rain layer, which has one panel."""
    first_frame = next(reader.decode_frames())
    return [
        EncoderConfig.choose(
            reader,
            first_frame,
            IMAGE_MUXER,
            CodecOptions(IMAGE_ENCODERS[path.suffix.lower()]),
            count,
        )
        for path, count in zip(paths, (panel_count, 1), strict=False)
    ]
