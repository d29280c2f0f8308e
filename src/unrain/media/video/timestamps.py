"""Makes timestamps strictly increasing, as muxers require."""

from fractions import Fraction
from typing import Any

import av

# A larger decrease of a timestamp marks the start of another recording.
DISCONTINUITY_SECONDS = Fraction(1, 2)


def shift_packet(packet: av.Packet[Any], seconds: Fraction) -> None:
    """Adds `seconds` to the timestamps of `packet`."""
    ticks = round(seconds / packet.time_base)
    packet.pts, packet.dts = (
        None if timestamp is None else timestamp + ticks for timestamp in (packet.pts, packet.dts)
    )


class DiscontinuityCorrector:
    """Makes concatenated recordings continuous, with one offset for all streams of each."""

    def __init__(self) -> None:
        self.end = Fraction(0)  # of the latest packet so far, in seconds
        self._shifts = [Fraction(0)]  # one per recording
        self._streams: dict[int, tuple[int, Fraction]] = {}  # recording index and last time

    def correct_packet(self, packet: av.Packet[Any], joinable: bool) -> None:
        """Shifts `packet` in place. Only if `joinable` can it begin another recording."""
        timestamps = [
            timestamp * packet.time_base
            for timestamp in (packet.dts, packet.pts)
            if timestamp is not None
        ]
        if not timestamps:
            return
        recording, last_time = self._streams.get(
            packet.stream_index, (len(self._shifts) - 1, timestamps[0])
        )
        if joinable and timestamps[0] < last_time - DISCONTINUITY_SECONDS:
            if recording == len(self._shifts) - 1:
                self._shifts.append(self.end - timestamps[-1])
            recording = len(self._shifts) - 1
        self._streams[packet.stream_index] = recording, timestamps[0]
        shift_packet(packet, self._shifts[recording])
        duration = (packet.duration or 0) * packet.time_base
        self.end = max(self.end, timestamps[-1] + self._shifts[recording] + duration)


class MonotonicTimestamps:
    """Replaces the timestamps of one stream that are missing or do not increase."""

    def __init__(self) -> None:
        self._last: int | None = None
        self._next_timestamp = 0

    def correct_timestamp(self, timestamp: int | None, duration: int) -> int:
        """Returns the timestamp to use for the next packet or frame, which lasts `duration`."""
        corrected = self._next_timestamp if timestamp is None else timestamp
        if self._last is not None:
            corrected = max(corrected, self._last + 1)
        self._last, self._next_timestamp = corrected, corrected + duration
        return corrected
