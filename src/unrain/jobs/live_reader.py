"""Reads a live source in its own thread, so that a camera never waits for the deraining."""

import time
from collections import deque
from collections.abc import Callable, Generator
from contextlib import suppress
from fractions import Fraction
from itertools import chain
from queue import Empty, Full, Queue
from threading import Event, Thread
from typing import Any, cast

import av
from av.container import InputContainer

from unrain.core.errors import InputError
from unrain.media.url import PIPE, is_live, parse_url_scheme, redact_url
from unrain.media.video.live import LiveOptions, open_source
from unrain.media.video.prefetch import PrefetchedContainer
from unrain.media.video.reader import VideoReader
from unrain.media.video.stream_copy import StreamCopier
from unrain.media.video.timestamps import shift_packet

QUEUE_FRAMES = 8  # also the minimum length of a run of consecutive frames
RETRY_SECONDS = 0.5
# Frames that were buffered while connecting arrive in a burst, so none is dropped for this long.
STARTUP_SECONDS = 1.0


class LiveReader:
    """Decodes `source` into frames whose timestamps start at 0 and increase across reconnections.

    A real-time source (a camera, or a stream of unknown length) is reopened after a disconnection.
    When it fills the queue, its frames are dropped until the queue is empty, so that the remaining
    frames form runs in which each has its true neighbors. Other sources wait and lose no frame.
    `warn` receives non-fatal messages.
    """

    def __init__(self, source: str, options: LiveOptions, warn: Callable[[str], None]) -> None:
        self._source, self._options, self._warn = source, options, warn
        self._name = redact_url(source)
        self._is_http = parse_url_scheme(source) in ("http", "https")
        self._pending_packets: list[av.Packet[Any]] = []
        self._connect()
        self.is_realtime = (
            source != PIPE and is_live(source) and (self.reader.container.size or 0) <= 0
        )
        self.dropped_count = 0
        self.run_index = 0  # of the frame that was yielded last; it changes after each gap
        self.packets: deque[av.Packet[Any]] = deque()  # of the other streams, ready to mux
        self.stop_event = Event()
        self._queue: Queue[tuple[int, av.VideoFrame]] = Queue(QUEUE_FRAMES)
        self._gap_count, self._is_dropping = 0, False
        self._error: Exception | None = None
        self._thread: Thread | None = None
        self._is_closed = False

    def read_frames(self, copier: StreamCopier | None = None) -> Generator[av.VideoFrame]:
        """Yields frames until the source ends or `stop_event` is set; then call `raise_if_failed`.

        `copier` converts the other streams' packets into `packets`. Without it they are discarded.
        """
        thread = self._thread = Thread(target=self._read_source, args=(copier,), daemon=True)
        thread.start()
        try:
            while not self.stop_event.is_set() and (thread.is_alive() or not self._queue.empty()):
                with suppress(Empty):
                    self.run_index, frame = self._queue.get(timeout=0.1)
                    yield frame
        finally:
            self.close()

    def close(self) -> None:
        """Stops reading and closes the source. Further calls do nothing."""
        self.stop_event.set()
        if self._is_closed:
            return
        self._is_closed = True
        if self._thread:
            self._thread.join(1.0)  # it closes the source, but may be blocked on a silent one
        else:
            self.reader.container.close()

    def raise_if_failed(self) -> None:
        """Raises the error that ended the source, if there was one."""
        if self._error:
            raise self._error

    def _connect(self) -> None:
        container, self._is_download = open_source(self._source, self._options), False
        if self._is_http and (container.size or 0) <= 0:
            prefetched = PrefetchedContainer(container)
            container, self._is_download = cast(InputContainer, prefetched), prefetched.is_download
        self.reader = VideoReader(container, self._name)
        self.reader.on_other_packet = self._pending_packets.append
        self._frames = self.reader.decode_frames()
        try:
            self.first_frame = frame = next(self._frames)
        except InputError, av.FFmpegError:
            self.reader.container.close()
            raise InputError(f"{self._name}: no frame could be read") from None
        self._fingerprint = frame.pts, hash(frame.to_ndarray(format="gray").tobytes())

    def _read_source(self, copier: StreamCopier | None) -> None:
        time_base, start = self.reader.time_base, Fraction(0)
        try:
            while True:
                shift = start - self.reader.time_base * (self.first_frame.pts or 0)
                connection_time, is_complete = time.monotonic(), False
                with self.reader, suppress(*([av.FFmpegError] if self.is_realtime else [])):
                    for frame in chain([self.first_frame], self._frames):
                        start = (frame.pts or 0) * self.reader.time_base + shift
                        frame.pts, frame.time_base = round(start / time_base), time_base
                        last_frame_time = time.monotonic()
                        self._forward_packets(copier, shift)
                        self._enqueue_frame(frame, last_frame_time - connection_time)
                        if self.stop_event.is_set():
                            return
                    self._forward_packets(copier, shift)
                    is_complete = True
                    damage = self.reader.damage
                if not self.is_realtime or not self._reconnect(is_complete):
                    break
                self._gap_count += 1
                start += max(
                    1 / self.reader.frame_rate, Fraction(time.monotonic() - last_frame_time)
                )
            if self.dropped_count:
                damage = (
                    f"{self.dropped_count} frames of this finite clip were dropped, because it "
                    "arrived like a live stream; download it first"
                )
            if damage:
                raise InputError(f"{self._name}: {damage}")
        except av.FFmpegError as error:
            self._error = InputError(f"{self._name}: {error.strerror}")
        except Exception as error:  # `raise_if_failed` raises it in the caller's thread
            self._error = None if self.stop_event.is_set() else error

    def _forward_packets(self, copier: StreamCopier | None, shift: Fraction) -> None:
        for packet in self._pending_packets:
            if copier is not None:
                shift_packet(packet, shift)
                self.packets.extend(copier.copy_packet(packet))
        self._pending_packets.clear()

    def _enqueue_frame(self, frame: av.VideoFrame, connected_seconds: float) -> None:
        if self.is_realtime and not self._is_download and connected_seconds > STARTUP_SECONDS:
            self._is_dropping = not self._queue.empty() if self._is_dropping else self._queue.full()
            if self._is_dropping:
                self.dropped_count += 1
                self._gap_count += 1
                return
        while not self.stop_event.is_set():
            with suppress(Full):
                self._queue.put((self._gap_count, frame), timeout=0.1)
                return

    def _reconnect(self, is_complete: bool) -> bool:
        """Reopens the source, and returns False if it is a finite clip that would be replayed.

        `is_complete` is whether the last connection ended without an error. Without a
        Content-Length, that looks the same for a clip and for a camera that restarts, but only
        a clip starts with the same frame again.
        """
        fingerprint, timeout = self._fingerprint, self._options.reconnect_timeout
        deadline = time.monotonic() + timeout
        may_be_finite = self._is_http and is_complete
        is_connected = may_be_finite and self._try_connect()
        if not is_connected or self._fingerprint != fingerprint:
            self._warn("the stream broke; reconnecting")
        while not is_connected:
            if time.monotonic() >= deadline or self.stop_event.wait(RETRY_SECONDS):
                raise InputError(f"{self._name}: did not come back within {timeout:g} s")
            is_connected = self._try_connect()
        if may_be_finite and self._fingerprint == fingerprint:
            self.reader.container.close()
            return False
        return True

    def _try_connect(self) -> bool:
        self._pending_packets.clear()
        try:
            self._connect()
        except InputError:
            return False
        return True
