"""Counts the frames of a video that are corrupt or missing."""

from collections import deque
from fractions import Fraction
from statistics import median_low
from typing import Any

import av

# The most bytes of container structure between two consecutive packets, by demuxer. More means
# that the demuxer skipped data to resynchronize. MP4 is absent: its index lists every frame.
MAX_OVERHEAD_BYTES = {
    **dict.fromkeys(["flv", "matroska,webm", "nut"], 128),
    **dict.fromkeys(["avi", "mpegts", "mpeg", "asf", "mxf", "ogg", "dhav"], 4096),
}
GAP_FACTOR = 1.6  # an interval this many times the usual one is a gap
INTERVAL_WINDOW_FRAMES = 15
ERROR_WINDOW_SECONDS = 1  # a read error at most this long before a gap explains it
MAX_GAP_FRACTION = 0.1  # with more gaps per frame, the frame rate is variable


class DamageDetector:
    """Finds gaps in the timestamps, and tells data loss from a variable frame rate.

    A gap is damage if it coincides with a read error: skipped bytes, a corrupt packet or a
    decoder error. Any other gap is part of the recording.
    """

    def __init__(self, demuxer: str) -> None:
        self._max_overhead = MAX_OVERHEAD_BYTES.get(demuxer)
        self._byte_offset: int | None = None  # of the end of the last packet
        self._packet_time = 0.0
        self._error_time = float("-inf")
        self._last_frame: tuple[float, float] | None = None  # time and duration
        self._intervals: deque[float] = deque(maxlen=INTERVAL_WINDOW_FRAMES)
        self._frame_count = self._corrupt_count = self._undecodable_count = 0
        self._lost_count = self._skipped_count = self._gap_count = 0
        self._truncation = ""

    def add_packet(self, packet: av.Packet[Any]) -> None:
        """Records `packet`, of any stream, in file order."""
        timestamp = packet.pts if packet.dts is None else packet.dts
        if timestamp is not None:
            self._packet_time = float(timestamp * packet.time_base)
        has_error = packet.is_corrupt
        if self._max_overhead and packet.pos is not None:
            offset = packet.pos if self._byte_offset is None else self._byte_offset
            has_error |= packet.pos - offset > self._max_overhead + packet.size // 16
            self._byte_offset = max(offset, packet.pos) + packet.size
        if has_error:
            self._error_time = self._packet_time

    def add_corrupt_frames(self, count: int) -> None:
        """Records `count` frames that were decoded with errors."""
        self._corrupt_count += count
        self._error_time = self._packet_time

    def add_undecodable_packet(self) -> None:
        """Records a packet that the decoder rejected."""
        self._undecodable_count += 1
        self._error_time = self._packet_time

    def add_frame(self, time: float, duration: float) -> None:
        """Records the next frame's `time` and `duration`, in seconds."""
        self._frame_count += 1
        if self._last_frame:
            last_time, last_duration = self._last_frame
            interval = time - last_time
            expected = max(last_duration, median_low(self._intervals or [0.0]))
            if interval >= GAP_FACTOR * expected:
                missing_count = round(interval / expected) - 1
                if self._error_time >= last_time - ERROR_WINDOW_SECONDS:
                    self._lost_count += missing_count
                else:
                    self._skipped_count += missing_count
                    self._gap_count += 1
            self._intervals.append(interval)
        self._last_frame = time, duration

    def add_truncation(self, seconds: Fraction, frame_rate: Fraction) -> None:
        """Records that the file ends `seconds` before its declared end."""
        self._truncation = (
            f"the last {float(seconds):.2f} s (about {round(seconds * frame_rate)} frames) missing"
        )

    def add_demuxer_error(self) -> None:
        """Records that the data after the last packet cannot be parsed."""
        self._truncation = f"unreadable data after {self._packet_time:.2f} s"

    def describe_damage(self) -> str:
        """Returns the losses so far, or an empty string."""
        # An undecodable packet between two frames is already counted as a gap.
        damaged_count = self._corrupt_count + max(0, self._undecodable_count - self._lost_count)
        losses = (
            f"{damaged_count} damaged frame(s)" if damaged_count else "",
            f"{self._lost_count} frame(s) missing" if self._lost_count else "",
            self._truncation,
        )
        return " and ".join(filter(None, losses))

    def list_warnings(self) -> list[str]:
        """Returns a warning if a video with a constant frame rate has gaps that are not damage."""
        if not 0 < self._gap_count <= MAX_GAP_FRACTION * self._frame_count:
            return []
        return [
            f"its timestamps show {self._skipped_count} frame(s) missing in {self._gap_count} "
            "gap(s), with no read error there"
        ]
