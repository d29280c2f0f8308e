"""Derains a video file in segments, so that an interrupted run can resume."""

import hashlib
import shutil
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, replace
from functools import partial
from importlib.metadata import version
from itertools import chain, count, islice
from pathlib import Path

import av

from unrain.core.atomic_write import get_hidden_sibling_path, write_file_atomically
from unrain.core.errors import DamagedInputError, OutputError
from unrain.jobs.job import NO_RAIN_MESSAGE, FileTask, JobListener, OutputOptions
from unrain.jobs.video_frames import derain_frame_images
from unrain.media.frame_pattern import list_frame_files
from unrain.media.video.codecs import CodecOptions, choose_muxer
from unrain.media.video.encoder_config import EncoderConfig
from unrain.media.video.muxing import VideoMuxer
from unrain.media.video.reader import ReadSummary, TimeRange
from unrain.media.video.segments import open_segment_writer, read_rain_level, read_segments
from unrain.media.video.sequence import open_video
from unrain.pipeline.compose import build_comparison, build_rain_layer
from unrain.pipeline.engine import Engine
from unrain.runtime.card import CARD_FILENAME, resolve_model_directory

SEGMENT_FRAMES = 250  # the default keyframe interval of x264
SEGMENT_SUFFIXES = ("", ".layer")  # of the result and of the rain layer
REMUX_MESSAGE = "no rain was found, so the video stream was copied without encoding"


@dataclass(frozen=True)
class VideoJob:
    """Any process can write the segments, in any order. `finish` then muxes them."""

    task: FileTask
    options: OutputOptions
    muxers: tuple[VideoMuxer, ...]  # of the result and, if requested, of the rain layer
    directory: Path  # of the segments
    expected_frames: int | None

    @classmethod
    def plan(cls, task: FileTask, engine: Engine, options: OutputOptions) -> VideoJob:
        """Selects the encoders for `task` and `options`, and checks that they accept the input."""
        time_range = resolve_time_range(task.input_path, options)
        open_input = partial(open_video, task.input_path, time_range, options.frame_rate)
        outputs = [(task.output_path, options.panel_count)]
        if options.rain_layer:
            outputs.append((options.rain_layer.absolute(), 1))
        codec, muxers = CodecOptions(options.codec, options.crf), []
        with open_input() as reader:
            first_frame, expected_frames = next(reader.decode_frames()), reader.expected_frames
            for path, panel_count in outputs:
                muxer = choose_muxer(reader, task.input_path, path)
                config = EncoderConfig.choose(reader, first_frame, muxer, codec, panel_count)
                muxers.append(VideoMuxer(task.input_path, path, open_input, config, engine.threads))
                muxers[-1].check_encoders()
        directory = _prepare_segment_directory(task, engine, options)
        return cls(task, options, tuple(muxers), directory, expected_frames)

    def copy_if_rain_free(self, engine: Engine, listener: JobListener) -> bool:
        """Copies the input if it is intact, has no rain, and no option changes the result.

        In another container, the video stream is copied if it fits. Returns whether anything was
        written.
        """
        task, muxer = self.task, self.muxers[0]
        is_same_format = task.input_path.suffix.lower() == task.output_path.suffix.lower()
        if (
            self.options != OutputOptions(overwrite=self.options.overwrite)
            or self.directory.exists()  # an earlier run found rain
            or not (is_same_format or muxer.can_copy_video())
            or not (summary := self._scan_rain_free(engine, listener))
        ):
            return False
        warnings = []
        with (
            self._convert_errors(),
            write_file_atomically(task.output_path, self.options.overwrite) as temporary_path,
        ):
            if is_same_format:
                shutil.copyfile(task.input_path, temporary_path)
            else:
                warnings = muxer.write_file(temporary_path, None, summary)
        for warning in (*summary.gap_warnings, *warnings):
            listener.on_warning(task.input_path, warning)
        listener.on_rain_level(task.input_path, 0.0)
        listener.on_info(task.input_path, NO_RAIN_MESSAGE if is_same_format else REMUX_MESSAGE)
        return True

    def partition_segments(self, max_count: int) -> list[tuple[int, int | None]]:
        """Returns up to `max_count` ranges of segment indexes, as `first` and `stop`.

        The last range is open, since the frame count in a header may be wrong.
        """
        segment_count = -(-(self.expected_frames or 1) // SEGMENT_FRAMES)
        firsts = range(0, segment_count, -(-segment_count // max_count))
        return list(zip(firsts, [*firsts[1:], None], strict=True))

    def write_segments(
        self, engine: Engine, listener: JobListener, first: int = 0, stop: int | None = None
    ) -> ReadSummary:
        """Writes the segments from index `first` to `stop`, after the valid ones that exist.

        Returns the summary of the frames read, which are all frames if `stop` is None.
        """
        input_path, frame_format = self.task.input_path, self.muxers[0].encoder_config.frame_format
        first = next(index for index in count(first) if self._read_rain_level(index) is None)
        with self.muxers[0].open_input() as reader, self._convert_errors():
            frames = frame_format.conform_frames(
                reader.decode_frames(), partial(listener.on_warning, input_path)
            )
            start_index = first * SEGMENT_FRAMES
            results = enumerate(
                derain_frame_images(frames, frame_format, engine, start_index), start_index + 1
            )
            for index, head in zip(
                count(first) if stop is None else range(first, stop), results, strict=False
            ):
                with ExitStack() as stack:
                    writers = []
                    for muxer, path in zip(self.muxers, self._get_paths(index), strict=True):
                        temporary_path = stack.enter_context(
                            write_file_atomically(path, name=muxer.output_path)
                        )
                        writer = open_segment_writer(
                            temporary_path, path.name, muxer.encoder_config, muxer.threads
                        )
                        writers.append(stack.enter_context(writer))
                    for number, (frame, before, after) in chain(
                        [head], islice(results, SEGMENT_FRAMES - 1)
                    ):
                        listener.on_frame_progress(input_path, number, self.expected_frames)
                        images = [
                            build_comparison(before, after) if self.options.compare else after
                        ]
                        if self.options.rain_layer:
                            images.append(build_rain_layer(before, after))
                        for muxer, write_frame, image in zip(
                            self.muxers, writers, images, strict=True
                        ):
                            output_format = muxer.encoder_config.frame_format
                            write_frame(output_format.to_frame(frame, image), after.rain_level)
            return reader.summarize()

    def finish(self, summary: ReadSummary, listener: JobListener) -> None:
        """Muxes the segments of the frames in `summary`, and reports each loss to `listener`.

        Raises `DamagedInputError`, after writing, if the input is damaged.
        """
        task, indexes = self.task, range(-(-summary.frame_count // SEGMENT_FRAMES))
        rain_levels = [self._read_rain_level(index) for index in indexes]
        if None in rain_levels:
            raise OutputError(
                f"{task.output_path}: segment {rain_levels.index(None)} in {self.directory} is "
                "missing or corrupt; run the command again to redo it"
            )
        warnings = [*summary.gap_warnings, *summary.aspect_warnings]
        with self._convert_errors(), ExitStack() as stack:
            for muxer_index, muxer in enumerate(self.muxers):
                temporary_path = stack.enter_context(
                    write_file_atomically(muxer.output_path, self.options.overwrite)
                )
                paths = (self._get_paths(index)[muxer_index] for index in indexes)
                packets = read_segments(paths, muxer.encoder_config.time_base)
                losses = muxer.write_file(temporary_path, packets, summary)
                if muxer_index == 0:  # the rain layer does not stand in for the input
                    warnings += [*muxer.encoder_config.warnings, *losses]
        shutil.rmtree(self.directory.parent)
        listener.on_rain_level(task.input_path, max(level or 0.0 for level in rain_levels))
        for warning in warnings:
            listener.on_warning(task.input_path, warning)
        check_damage(task, summary)

    def _get_paths(self, index: int) -> list[Path]:
        return [self.directory / f"{index}{each}" for each in SEGMENT_SUFFIXES[: len(self.muxers)]]

    def _read_rain_level(self, index: int) -> float | None:
        """Returns the highest rain level in segment `index`, or None unless its files are valid."""
        levels = list(map(read_rain_level, self._get_paths(index)))
        return None if None in levels else levels[0]

    def _scan_rain_free(self, engine: Engine, listener: JobListener) -> ReadSummary | None:
        """Returns the summary of the input, or None at the first frame with rain or damage."""
        frame_format = self.muxers[0].encoder_config.frame_format
        # The first frame usually decides. It is tested alone, so that no others are in flight.
        for overlap, max_frame_count in ((False, 1), (True, None)):
            with self.muxers[0].open_input() as reader:
                frames = map(frame_format.conform_frame, reader.decode_frames())
                results = derain_frame_images(frames, frame_format, engine, overlap=overlap)
                for number, (_, _, result) in enumerate(islice(results, max_frame_count), 1):
                    if result.rain_level or reader.damage:
                        return None
                    listener.on_frame_progress(self.task.input_path, number, self.expected_frames)
        return None if reader.damage else reader.summarize()

    @contextmanager
    def _convert_errors(self) -> Iterator[None]:
        """Converts FFmpeg errors. After any error, removes the segment directory if it is empty."""
        try:
            yield
        except BaseException as error:
            with suppress(OSError):
                self.directory.rmdir()
                self.directory.parent.rmdir()
            if isinstance(error, av.FFmpegError):
                message = f"{self.task.output_path}: cannot be encoded: {error.strerror}"
                raise OutputError(message) from error
            raise


def derain_video(
    task: FileTask, engine: Engine, options: OutputOptions, listener: JobListener
) -> None:
    """Derains the video or image sequence of `task` into a video file, with `engine`."""
    job = VideoJob.plan(task, engine, options)
    if not job.copy_if_rain_free(engine, listener):
        job.finish(job.write_segments(engine, listener), listener)


def resolve_time_range(input_path: Path, options: OutputOptions) -> TimeRange:
    """Returns the range that `options` select in `input_path`, starting exactly on a frame."""
    if not options.start:
        return TimeRange(0.0, options.duration)
    with open_video(input_path, None, options.frame_rate) as reader:
        start = options.start
        seconds = reader.convert_timecode(start) if isinstance(start, str) else start
    with open_video(input_path, TimeRange(seconds), options.frame_rate) as reader:
        first_time = (next(reader.decode_frames()).pts or 0) * reader.time_base
        return TimeRange(first_time - reader.origin if seconds else 0.0, options.duration)


def check_damage(task: FileTask, summary: ReadSummary) -> None:
    """Raises `DamagedInputError` if `summary` shows that the input of `task` is damaged."""
    if summary.damage:
        raise DamagedInputError(
            f"{task.input_path}: {summary.damage}; the rest is in {task.output_path}"
        )


def _prepare_segment_directory(task: FileTask, engine: Engine, options: OutputOptions) -> Path:
    """Returns a directory named by a hash of all that determines the segments; removes others."""
    settings = engine.settings
    statuses = [path.stat() for path in list_frame_files(task.input_path)]
    cache_key = (
        *(version("unrain"), av.__version__, SEGMENT_FRAMES, task.input_path.resolve()),
        [(status.st_size, status.st_mtime_ns) for status in statuses],
        replace(options, overwrite=False),
        replace(settings, mask=None, threads=None),
        settings.mask is not None and settings.mask.tobytes(),
        (resolve_model_directory(settings.model or "video") / CARD_FILENAME).read_bytes(),
    )
    work_directory = get_hidden_sibling_path(task.output_path, "segments")
    directory = (
        work_directory / hashlib.sha256(repr(cache_key).encode(errors="replace")).hexdigest()[:16]
    )
    if not directory.exists():
        shutil.rmtree(work_directory, ignore_errors=True)
    return directory
