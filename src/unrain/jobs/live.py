"""Derains frames as they arrive, where the source or the target is a camera, stream or pipe."""

import math
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, closing, contextmanager, nullcontext
from functools import partial
from itertools import groupby, takewhile
from pathlib import Path

import av
from av.container import OutputContainer

from unrain.core.atomic_write import check_overwrite, write_file_in_place
from unrain.core.errors import OutputError
from unrain.jobs.job import JobListener, OutputOptions
from unrain.jobs.live_reader import RETRY_SECONDS, LiveReader
from unrain.jobs.video_frames import derain_video_frames
from unrain.media.url import is_live, parse_url_scheme, redact_url
from unrain.media.video.codecs import CodecOptions
from unrain.media.video.encoder_config import EncoderConfig
from unrain.media.video.live import (
    RAW_MUXERS,
    LiveOptions,
    choose_live_muxer,
    describe_io_error,
    open_target,
)
from unrain.media.video.live_encoding import choose_raw_config, choose_stream_config
from unrain.media.video.segments import encode_frames
from unrain.media.video.stream_copy import StreamCopier
from unrain.pipeline.engine import Engine


class LiveJob:
    """Derains `source` to `target`. The constructor connects to `source`."""

    def __init__(
        self,
        source: str,
        target: str,
        live_options: LiveOptions,
        engine: Engine,
        options: OutputOptions,
        listener: JobListener,
    ) -> None:
        self._target, self._live_options = target, live_options
        self._muxer = choose_live_muxer(target, live_options.container_format)
        self._is_raw = self._muxer in RAW_MUXERS.values()
        self._engine, self._options, self._listener = engine, options, listener
        self._name = Path(redact_url(source).replace("://", ":"))
        if not is_live(target):
            check_overwrite(Path(target), options.overwrite)
        _ = engine.video_model  # loads it before the first frames arrive
        self._warn = partial(listener.on_warning, self._name)
        self._write_start_time: float | None = None
        self._open_reader = partial(LiveReader, source, live_options, self._warn)
        self._reader = self._open_reader()
        self._earlier_dropped_count = 0  # by the readers of earlier connections to the target
        self._max_rain_level = 0.0
        self.written_count = 0
        self.is_stop_requested = False

    @property
    def dropped_count(self) -> int:
        """The number of frames that were dropped to keep up with the source."""
        return self._earlier_dropped_count + self._reader.dropped_count

    @property
    def blocked_seconds(self) -> float:
        """The duration so far of the write in progress, or 0. Any thread may read it."""
        start_time = self._write_start_time
        return 0.0 if start_time is None else time.monotonic() - start_time

    def request_stop(self) -> None:
        """Makes `run` finalize the output and return. A signal handler may call it."""
        self.is_stop_requested = True
        self._reader.stop_event.set()

    def run(self) -> None:
        """Runs until the source or the duration ends, or `request_stop` is called.

        An endless relay reopens a target that disconnects. Servers disconnect an idle publisher,
        so that follows every long outage of the source.
        """
        is_relay = self._reader.is_realtime and parse_url_scheme(self._target)
        deadline = -math.inf
        while not self.is_stop_requested:
            previous_count = self.written_count
            try:
                with closing(self._reader):
                    self._write_target()
                break
            except (av.FFmpegError, OSError) as error:
                can_retry = is_relay and not self._options.duration
                can_retry = can_retry and isinstance(error, ConnectionError | EOFError)
                if can_retry and self.written_count > previous_count:
                    deadline = time.monotonic() + self._live_options.reconnect_timeout
                    self._warn("the target disconnected; reconnecting")
                if not can_retry or time.monotonic() >= deadline:
                    name, cause = redact_url(self._target), describe_io_error(self._target, error)
                    raise OutputError(f"{name}: cannot be written: {cause}") from None
            time.sleep(RETRY_SECONDS)
            dropped_count, self._reader = self.dropped_count, self._open_reader()
            self._earlier_dropped_count = dropped_count
        self._reader.raise_if_failed()

    def _write_target(self) -> None:
        target, config = self._target, self._choose_encoder_config()
        output_context: AbstractContextManager[Callable[[], None]] = (
            nullcontext(lambda: None) if is_live(target) else write_file_in_place(Path(target))
        )
        with output_context as commit:
            output = open_target(target, self._muxer, self._live_options)
            try:
                self._write_frames(output, config, commit)
            finally:
                with self._time_write():
                    output.close()

    def _choose_encoder_config(self) -> EncoderConfig:
        reader, options = self._reader, self._options
        choose_config: Callable[..., EncoderConfig] = EncoderConfig.choose
        if self._is_raw:
            choose_config = choose_raw_config
        elif parse_url_scheme(self._target):
            choose_config = choose_stream_config
        codec = CodecOptions(options.codec, options.crf)
        config = choose_config(
            reader.reader, reader.first_frame, self._muxer, codec, options.panel_count
        )
        if self._is_raw:
            return config
        if reader.is_realtime or is_live(self._target):
            config = config.with_low_latency()
        config.check_supported(redact_url(self._target))
        return config

    def _write_frames(
        self, output: OutputContainer, config: EncoderConfig, commit: Callable[[], None]
    ) -> None:
        reader = self._reader
        copier = StreamCopier(reader.reader, output, config, self._engine.threads)
        for warning in (*config.warnings, *copier.warnings):
            self._warn(warning)
        with self._time_write():
            output.start_encoding()
        results = self._derain_runs(config, copier)
        if self._is_raw:
            results = _renumber_frames(results, config)
        for packet in encode_frames(results, copier.video, config):
            with self._time_write():
                output.mux(packet)
                while reader.packets:
                    output.mux(reader.packets.popleft())
            if not self.written_count:
                commit()
            self.written_count += 1
            self._listener.on_frame_progress(self._name, self.written_count, None)
        with self._time_write():
            output.mux([*reader.packets, *copier.flush()])

    def _derain_runs(self, config: EncoderConfig, copier: StreamCopier) -> Iterator[av.VideoFrame]:
        """Derains each run of consecutive frames as its own clip: no window spans a gap."""
        reader, options, frame_format = self._reader, self._options, config.frame_format
        frames = _limit_duration(options.duration, reader.read_frames(copier))
        frames = frame_format.conform_frames(frames, self._warn)
        for _, run in groupby(frames, lambda _: reader.run_index):
            yield from derain_video_frames(
                run,
                frame_format,
                self._engine,
                options.compare,
                overlap=not reader.is_realtime,
                on_rain_level=self._report_rain_level,
            )

    def _report_rain_level(self, rain_level: float) -> None:
        self._max_rain_level = max(self._max_rain_level, rain_level)
        self._listener.on_rain_level(self._name, self._max_rain_level)

    @contextmanager
    def _time_write(self) -> Iterator[None]:
        self._write_start_time = time.monotonic()
        try:
            yield
        finally:
            self._write_start_time = None


def _limit_duration(
    seconds: float | None, frames: Iterator[av.VideoFrame]
) -> Iterator[av.VideoFrame]:
    """Yields the `frames`, whose timestamps start at 0, that are earlier than `seconds`."""
    return takewhile(lambda frame: seconds is None or (frame.time or 0) < seconds, frames)


def _renumber_frames(
    frames: Iterator[av.VideoFrame], config: EncoderConfig
) -> Iterator[av.VideoFrame]:
    """Gives `frames` consecutive timestamps, for a format that stores only a frame rate."""
    for index, frame in enumerate(frames):
        frame.pts, frame.duration, frame.time_base = index, 1, config.time_base
        yield frame
