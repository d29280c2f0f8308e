"""Decodes the frames of a video, and records what could not be read."""

from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from fractions import Fraction
from itertools import takewhile
from pathlib import Path
from typing import Any, Self

import av
from av.container import InputContainer
from av.stream import Disposition

from unrain.core.errors import InputError
from unrain.media.listing import JPEG_SIGNATURE, require_file
from unrain.media.video.damage import DamageDetector
from unrain.media.video.side_data import list_frame_side_data
from unrain.media.video.timecode import TIMECODE, parse_timecode
from unrain.media.video.timestamps import DiscontinuityCorrector, MonotonicTimestamps

MAX_FRAME_PIXELS = 70_000_000
# Only formats that contain their media. Playlists and concat lists name other files and URLs.
DEMUXERS = "mov,matroska,avi,mpegts,mpeg,h264,hevc,mjpeg,flv,asf,nut,mxf,ogg,dhav,yuv4mpegpipe"
BROADCAST_FORMATS = ("mpegts", "mpeg")  # whose timestamps start at an arbitrary value
UNKNOWN_FRAMES = 2**30  # in the header of an AVI that was written to a pipe
DEFAULT_RATE = Fraction(25)


@dataclass(frozen=True)
class TimeRange:
    """A part of a video, in seconds from its beginning."""

    start: float | Fraction = 0.0
    duration: float | Fraction | None = None


@dataclass(frozen=True)
class ReadSummary:
    """What a `VideoReader` found in the frames that it decoded."""

    frame_count: int
    damage: str  # empty if there is none
    gap_warnings: tuple[str, ...]
    aspect_warnings: tuple[str, ...]
    side_data_indexes: dict[str, int]  # the index of the first frame with each type


def open_container(path: Path) -> InputContainer:
    """Opens the video file at `path`. Raises `InputError` if it is not in `DEMUXERS`."""
    header = require_file(path)
    try:
        return av.open(
            f"file:{path.absolute()}",
            "r",
            "mjpeg" if header.startswith(JPEG_SIGNATURE) else None,
            options={"max_pixels": str(MAX_FRAME_PIXELS)},
            container_options={"format_whitelist": DEMUXERS, "protocol_whitelist": "file"},
        )
    except av.FFmpegError as error:
        is_mp4 = header[4:8] == b"ftyp"
        cause = "its index is missing or damaged" if is_mp4 else "not a photo or video"
        raise InputError(f"{path}: {cause}, so unrain cannot read it") from error


class VideoReader:
    """Decodes `time_range` of the main video stream of `container`, once.

    `name` identifies the input in error messages.
    """

    def __init__(
        self, container: InputContainer, name: object, time_range: TimeRange | None = None
    ) -> None:
        self.container, self.name, self.time_range = container, name, time_range or TimeRange()
        streams = [
            s for s in container.streams.video if not s.disposition & Disposition.attached_pic
        ]
        if not streams or streams[0].cctx is None:
            container.close()
            cause = "its video codec is not supported" if streams else "it holds no video"
            raise InputError(f"{name}: {cause}")
        self.stream = stream = streams[0]
        if stream.cctx.width * stream.cctx.height > MAX_FRAME_PIXELS:
            container.close()
            raise InputError(
                f"{name}: frames larger than the limit of {MAX_FRAME_PIXELS // 10**6} MP"
            )
        # Frame threads would hide which frames were damaged.
        stream.cctx.thread_type = "SLICE"
        stream.cctx.options = {"max_pixels": str(MAX_FRAME_PIXELS)}
        if stream.name == "vp9" or "4:4:4" in (stream.cctx.profile or ""):
            stream.cctx.options["export_side_data"] = "venc_params"  # quantizer 0 is lossless
        # Python fractions, since those of PyAV overflow at 32 bits.
        self.frame_rate = Fraction(1) * (stream.guessed_rate or stream.average_rate or DEFAULT_RATE)
        self.time_base = Fraction(1) * (stream.time_base or 1 / self.frame_rate)

        self.origin = Fraction(container.start_time or 0, av.time_base)
        self.start = self.origin + _to_fraction(self.time_range.start)
        duration = self.time_range.duration
        self.end = self.start + _to_fraction(duration) if duration else None
        self.on_other_packet: Callable[[av.Packet[Any]], None] = lambda packet: None
        # Before decoding, the bitstream's value is that of the last frame that FFmpeg probed.
        self.pixel_aspect = Fraction(1) * (stream.sample_aspect_ratio or 1)
        self._container_sets_aspect = stream.sample_aspect_ratio != stream.cctx.sample_aspect_ratio
        self.last_packet_size = 0
        self._damage_detector = DamageDetector(container.format.name)
        self._frame_count = 0
        self._pixel_aspects: list[Fraction] = []
        self._side_data_indexes: dict[str, int] = {}

    @classmethod
    def open(cls, path: Path, time_range: TimeRange | None = None) -> Self:
        """Opens `time_range` of the file at `path`, by default all of it."""
        return cls(open_container(path), path, time_range)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.container.close()

    @property
    def expected_frames(self) -> int | None:
        """The approximate frame count, if the header has a count or a duration."""
        if 0 < self.stream.frames < UNKNOWN_FRAMES and self.time_range == TimeRange():
            return self.stream.frames
        remaining = (
            self.container.duration
            and self.container.duration / av.time_base - self.time_range.start
        )
        seconds = min(filter(None, [remaining, self.time_range.duration]), default=None)
        return (
            max(1, round(seconds * (self.stream.average_rate or self.frame_rate)))
            if seconds
            else None
        )

    @property
    def damage(self) -> str:
        """A description of the frames lost so far, or an empty string."""
        return self._damage_detector.describe_damage()

    @property
    def is_seekable(self) -> bool:
        """Whether the container has an index. Without one, a seek can pass the keyframe."""
        return self.container.format.name.startswith(("mov", "matroska"))

    @property
    def video_start(self) -> Fraction:
        """The time of the first frame of the whole video, in seconds."""
        start_time = self.stream.start_time
        return self.origin if start_time is None else start_time * self.time_base

    @property
    def timecode(self) -> str | None:
        """The timecode of the first frame of the whole video, if it has a valid one."""
        data_tags = (stream.metadata for stream in self.container.streams.data)
        for tags in (self.stream.metadata, self.container.metadata, *data_tags):
            for key, value in tags.items():
                match = key.lower() == "timecode" and TIMECODE.fullmatch(value)
                if match and int(match[5]) < round(self.frame_rate):
                    return value
        return None

    def convert_timecode(self, timecode: str) -> float:
        """Returns the `TimeRange.start` that selects the frame with `timecode`.

        It refers to the video's timecode track. If there is none, or if the track begins later,
        it counts from the first frame.
        """
        first_timecode = self.timecode or "00:00:00:00"
        index, first_index = (
            parse_timecode(each, self.frame_rate, drop_frame=";" in first_timecode)
            for each in (timecode, first_timecode)
        )
        index -= first_index if index >= first_index else 0
        margin = Fraction(1, 4)  # of a frame, for containers that round timestamps
        seconds = self.video_start - self.origin + (index - margin) / self.frame_rate
        return float(seconds) if index else 0.0

    def list_frame_times(self, end: Fraction) -> list[Fraction]:
        """Returns the times of the frames before `end`, in seconds. This consumes the reader."""
        if not self.is_seekable:
            times = ((frame.pts or 0) * self.time_base for frame in self.decode_frames())
            return list(takewhile(lambda time: time < end, times))
        packets = takewhile(
            lambda packet: packet.dts is None or packet.dts * self.time_base < end,
            self.container.demux(self.stream),
        )
        timestamps = (packet.pts for packet in packets if packet.size and not packet.is_discard)
        times = (each * self.time_base for each in timestamps if each is not None)
        return sorted(time for time in times if time < end)

    def summarize(self) -> ReadSummary:
        """Returns what the frames decoded so far contained."""
        aspect_warnings = [
            f"its pixel aspect changes from {self.pixel_aspect} to {aspect}, but the output has "
            f"{self.pixel_aspect} throughout"
            for aspect in self._pixel_aspects[1:]
        ]
        return ReadSummary(
            self._frame_count,
            self.damage,
            tuple(self._damage_detector.list_warnings()),
            tuple(aspect_warnings),
            dict(self._side_data_indexes),
        )

    def decode_frames(self) -> Iterator[av.VideoFrame]:
        """Yields the frames in display order, each with an increasing timestamp and a duration."""
        timestamps = MonotonicTimestamps()
        default_duration = max(1, round(1 / (self.frame_rate * self.time_base)))
        if self.time_range.start and self.is_seekable:
            self.container.seek(int(self.start / self.time_base), stream=self.stream)
        for frame, timestamp in self._decode_packets():
            frame.duration = frame.duration or default_duration
            frame.pts = timestamps.correct_timestamp(timestamp, frame.duration)
            frame.time_base = self.time_base
            time = (frame.pts + Fraction(1, 2)) * self.time_base
            if self.time_range.start and time < self.start:
                continue
            self._damage_detector.add_frame(float(time), float(frame.duration * self.time_base))
            if self.end is not None and time >= self.end:
                break
            self._record_frame(frame)
            yield frame
        if not self._frame_count:
            start = float(self.time_range.start)
            position = "" if self.time_range == TimeRange() else f" from {start:g} s on"
            raise InputError(f"{self.name}: no frame could be read{position}")

    def _record_frame(self, frame: av.VideoFrame) -> None:
        for name in list_frame_side_data(frame):
            self._side_data_indexes.setdefault(name, self._frame_count)
        self._frame_count += 1

    def _record_pixel_aspect(self) -> None:
        aspect = Fraction(1) * (self.stream.cctx.sample_aspect_ratio or 1)
        if not self._container_sets_aspect and aspect not in self._pixel_aspects:
            self._pixel_aspects.append(aspect)
            self.pixel_aspect = self._pixel_aspects[0]

    def _decode_packets(self) -> Iterator[tuple[av.VideoFrame, int | None]]:
        # AVI stores no presentation timestamps. Frames take the decoding timestamps in order.
        is_avi = self.container.format.name == "avi"
        decoding_timestamps: deque[int | None] = deque()
        has_keyframe = False  # a recording may begin between keyframes
        for packet in self._read_video_packets():
            has_keyframe = has_keyframe or packet is None or packet.is_keyframe
            try:
                frames = self.stream.cctx.decode(packet)
            except av.FFmpegError:
                if has_keyframe:
                    self._damage_detector.add_undecodable_packet()
                continue
            if packet is not None:
                self.last_packet_size = packet.size
                if is_avi:
                    decoding_timestamps.append(packet.dts)
            # The demuxer also flags the harmless join of two recordings. The H.264 decoder reports
            # real errors reliably, but the others seldom do.
            is_flagged = packet is not None and packet.is_corrupt and self.stream.name != "h264"
            if corrupt_count := sum(frame.is_corrupt for frame in frames) or is_flagged:
                self._damage_detector.add_corrupt_frames(corrupt_count)
            for frame in frames:
                self._record_pixel_aspect()
                yield frame, decoding_timestamps.popleft() if decoding_timestamps else frame.pts

    def _read_video_packets(self) -> Iterator[av.Packet[Any] | None]:
        """Yields the stream's packets, then None. All streams count towards the file's end."""
        corrector, detector = DiscontinuityCorrector(), self._damage_detector
        for packet in read_packets(self.container, corrector, detector.add_demuxer_error):
            detector.add_packet(packet)
            if packet.stream is self.stream:
                yield packet
            else:
                self.on_other_packet(packet)
        missing_seconds = self._get_declared_end() - corrector.end
        if missing_seconds > max(Fraction(1, 4), 3 / (self.stream.average_rate or self.frame_rate)):
            detector.add_truncation(missing_seconds, self.frame_rate)
        yield None

    def _get_declared_end(self) -> Fraction:
        demuxer = self.container.format.name
        if demuxer == "avi":  # FFmpeg scales the duration of an AVI to the size of the file
            return self.stream.frames % UNKNOWN_FRAMES * self.time_base
        if demuxer.startswith("mov") and (self.stream.start_time or 0) > 0:
            return ((self.stream.start_time or 0) + (self.stream.duration or 0)) * self.time_base
        has_duration = demuxer.startswith(("mov", "matroska", "flv", "mxf")) or (
            demuxer == "asf" and self.container.duration_estimation_method == "stream"
        )
        return Fraction(self.container.duration or 0, av.time_base) if has_duration else Fraction(0)


def read_packets(
    container: InputContainer,
    corrector: DiscontinuityCorrector,
    on_error: Callable[[], None] = lambda: None,
) -> Iterator[av.Packet[Any]]:
    """Yields the non-empty packets of `container`, with timestamps adjusted by `corrector`.

    At data that cannot be parsed, it calls `on_error`, and continues only in MPEG-TS.
    """
    # Only these can be concatenated. In other formats, a decreasing timestamp is not a restart.
    joinable = container.format.name in BROADCAST_FORMATS
    while True:
        try:
            for packet in container.demux():
                if packet.size:
                    corrector.correct_packet(packet, joinable)
                    yield packet
        except av.BlockingIOError:
            if container.format.name != "mpegts":
                raise
            on_error()  # the demuxer skipped 64 KiB without finding a packet, and can continue
            continue
        except av.InvalidDataError:
            on_error()
        except av.EOFError:
            pass
        return


def _to_fraction(seconds: float | Fraction) -> Fraction:
    return seconds if isinstance(seconds, Fraction) else Fraction(seconds).limit_denominator()
