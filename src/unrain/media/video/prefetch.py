"""Distinguishes an HTTP download of unknown length from a camera by how fast it arrives."""

import errno
import time
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import av
from av.container import InputContainer

PREFETCH_TIMEOUT = 0.5  # seconds of wall-clock time
DOWNLOAD_SECONDS = 10  # of media; a camera buffers less than this


class PrefetchedContainer:
    """A proxy for `container` that demuxes ahead for up to `PREFETCH_TIMEOUT` on construction.

    `is_download` is whether that reached the end, or `DOWNLOAD_SECONDS` of one stream.
    """

    def __init__(self, container: InputContainer) -> None:
        self._container, self._remaining_packets = container, _demux_until_closed(container)
        self._prefetched_packets: deque[av.Packet[Any]] = deque()
        self.is_download = False
        with suppress(av.FFmpegError):  # a connection that broke ends after the prefetched packets
            self.is_download = self._prefetch_packets()

    def __getattr__(self, name: str) -> Any:
        return getattr(self._container, name)

    def demux(self) -> Iterator[av.Packet[Any]]:
        """Yields every packet from the start of the container."""
        while self._prefetched_packets:
            yield self._prefetched_packets.popleft()
        yield from self._remaining_packets

    def _prefetch_packets(self) -> bool:
        deadline, first_timestamps = time.monotonic() + PREFETCH_TIMEOUT, dict[int, int]()
        for packet in self._remaining_packets:
            self._prefetched_packets.append(packet)
            if packet.pts is not None:
                elapsed = packet.pts - first_timestamps.setdefault(packet.stream_index, packet.pts)
                if elapsed * packet.time_base >= DOWNLOAD_SECONDS:
                    return True
            if time.monotonic() > deadline:
                return False
        return True


def _demux_until_closed(container: InputContainer) -> Iterator[av.Packet[Any]]:
    """Ends normally at EIO, which FFmpeg reports at the end of a body without a Content-Length."""
    try:
        yield from container.demux()
    except av.FFmpegError as error:
        if error.errno != errno.EIO:
            raise
