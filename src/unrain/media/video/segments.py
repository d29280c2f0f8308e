"""Encodes frames into segments: files of raw packets, from which the output is muxed.

A segment ends with the highest rain level of its frames, and with a CRC-32 of its file name and
content, so that a resumed run can verify it.
"""

import io
import struct
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from fractions import Fraction
from pathlib import Path
from typing import Any

import av

from unrain.media.video.encoder_config import EncoderConfig
from unrain.media.video.timestamps import MonotonicTimestamps

HEADER = struct.Struct("<qqq?I")  # pts, dts, duration, keyframe, size
RAIN_LEVEL = struct.Struct("<d")
CHECKSUM_SIZE = 4
CHUNK_SIZE = 2**20


class FrameEncoder:
    """Encodes frames for `stream`, and gives each packet its frame's duration."""

    def __init__(self, stream: av.VideoStream, encoder_config: EncoderConfig) -> None:
        self._stream, self._encoder_config = stream, encoder_config
        self._durations: dict[int | None, int | None] = {}
        self._frame_count = 0
        self._timestamps = MonotonicTimestamps()

    def encode_frame(self, frame: av.VideoFrame | None) -> Iterator[av.Packet[Any]]:
        """Yields the packets that are ready after `frame`. None flushes the encoder."""
        if frame is not None:
            if frame.time_base != (time_base := self._encoder_config.time_base):
                scale = Fraction(1) * frame.time_base / time_base
                frame.duration = max(1, round(frame.duration * scale))
                frame.pts = self._timestamps.correct_timestamp(round((frame.pts or 0) * scale), 1)
                frame.time_base = time_base
            self._durations[frame.pts] = frame.duration
            self._frame_count += 1
            frame = self._encoder_config.convert_frame(frame)
        for packet in self._stream.encode(frame):
            packet.duration = self._durations.pop(packet.pts, None) or 0
            if frame is None and self._frame_count <= 2:  # x265 leaves dts unset for so few frames
                packet.dts = packet.pts
            yield packet


def encode_frames(
    frames: Iterable[av.VideoFrame], stream: av.VideoStream, encoder_config: EncoderConfig
) -> Iterator[av.Packet[Any]]:
    """Yields all packets of `frames`, encoded for `stream` with `encoder_config`."""
    encoder = FrameEncoder(stream, encoder_config)
    for frame in frames:
        yield from encoder.encode_frame(frame)
    yield from encoder.encode_frame(None)


@contextmanager
def open_encoder(encoder_config: EncoderConfig, threads: int) -> Iterator[av.VideoStream]:
    """Yields a stream whose encoder uses `encoder_config`, for packets that are muxed elsewhere."""
    # Nothing is written to this container. It decides whether the encoder uses global headers.
    with av.open(io.BytesIO(), "w", encoder_config.muxer) as container:
        yield encoder_config.add_stream(container, threads)


@contextmanager
def open_segment_writer(
    path: Path, name: str, encoder_config: EncoderConfig, threads: int
) -> Iterator[Callable[[av.VideoFrame, float], None]]:
    """Yields a function that takes a frame and its rain level, and encodes it into `path`.

    `name` is the file name that the segment will have.
    """
    with open_encoder(encoder_config, threads) as stream, path.open("wb") as file:
        encoder, checksum = FrameEncoder(stream, encoder_config), zlib.crc32(name.encode())
        max_rain_level = 0.0

        def write_frame(frame: av.VideoFrame | None, rain_level: float) -> None:
            nonlocal checksum, max_rain_level
            max_rain_level = max(max_rain_level, rain_level)
            for packet in encoder.encode_frame(frame):
                fields = packet.pts, packet.dts, packet.duration, packet.is_keyframe, packet.size
                record = HEADER.pack(*fields) + bytes(packet)
                checksum = zlib.crc32(record, checksum)
                file.write(record)

        yield write_frame
        write_frame(None, 0.0)
        trailer = RAIN_LEVEL.pack(max_rain_level)
        file.write(trailer + zlib.crc32(trailer, checksum).to_bytes(CHECKSUM_SIZE))


def read_rain_level(path: Path) -> float | None:
    """Verifies the segment at `path`. Returns its rain level, or None if missing or corrupt."""
    if not path.is_file() or (end := path.stat().st_size - CHECKSUM_SIZE) < RAIN_LEVEL.size:
        return None
    checksum = zlib.crc32(path.name.encode())
    with path.open("rb") as file:
        for offset in range(0, end, CHUNK_SIZE):
            checksum = zlib.crc32(file.read(min(CHUNK_SIZE, end - offset)), checksum)
        file.seek(end - RAIN_LEVEL.size)
        (rain_level,) = RAIN_LEVEL.unpack(file.read(RAIN_LEVEL.size))
        return rain_level if file.read() == checksum.to_bytes(CHECKSUM_SIZE) else None


def read_segments(paths: Iterable[Path], time_base: Fraction) -> Iterator[av.Packet[Any]]:
    """Yields the packets of the consecutive segments at `paths`, which use `time_base`."""
    last_dts = None
    for path in paths:
        with path.open("rb") as file:
            while len(header := file.read(HEADER.size)) == HEADER.size:
                pts, dts, duration, is_keyframe, size = HEADER.unpack(header)
                packet = av.Packet(file.read(size))
                # An encoder extrapolates its first decoding timestamps. At a variable frame rate
                # they can overlap the previous segment.
                last_dts = dts if last_dts is None else max(dts, last_dts + 1)
                packet.time_base = time_base
                packet.pts, packet.dts, packet.duration = pts, last_dts, duration
                packet.is_keyframe = is_keyframe
                yield packet
