"""A child process that runs one call at a time. Canceling a call kills the process.

A thread could be stopped only between frames, and one large photo can take many seconds.
"""

import asyncio
import logging
import multiprocessing
import signal
from collections.abc import Callable
from contextlib import suppress
from multiprocessing.connection import Connection
from typing import Any, Concatenate

import cv2

from unrain.core.errors import UnrainError

logger = logging.getLogger(__name__)

type ProgressCallback = Callable[[dict[str, Any]], None]


class Worker:
    """Starts its process at once, and again after it is killed, so that a call seldom waits."""

    def __init__(self) -> None:
        self._lock = asyncio.Lock()
        self._start_process()

    async def call[**Parameters, Result](
        self,
        on_progress: ProgressCallback,
        function: Callable[Concatenate[ProgressCallback, Parameters], Result],
        *args: Parameters.args,
        **kwargs: Parameters.kwargs,
    ) -> Result:
        """Returns `function(on_progress, *args, **kwargs)`, evaluated in the child process."""
        async with self._lock:
            try:
                self._connection.send((function, args, kwargs))
                while True:
                    kind, value = await asyncio.to_thread(self._connection.recv)
                    if kind != "progress":
                        break
                    on_progress(value)
            except (asyncio.CancelledError, EOFError, OSError) as error:
                self.kill_process()
                self._start_process()
                if isinstance(error, asyncio.CancelledError):
                    raise
                raise UnrainError("the worker process died; memory may have run out") from None
        if kind == "error":
            raise UnrainError(value)
        return value

    def kill_process(self) -> None:
        """Kills the child process and waits for it to exit."""
        self._process.kill()
        self._process.join()

    def _start_process(self) -> None:
        self._connection, child_connection = multiprocessing.Pipe()
        self._process = multiprocessing.Process(
            target=_serve_calls, args=(child_connection,), daemon=True
        )
        self._process.start()
        child_connection.close()


def _serve_calls(connection: Connection) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C reaches the whole process group
    cv2.setNumThreads(1)  # the engine runs frames and tiles in parallel instead

    def send_progress(value: dict[str, Any]) -> None:
        connection.send(("progress", value))

    with suppress(EOFError, ConnectionError):  # the server has exited
        while True:
            function, args, kwargs = connection.recv()
            try:
                reply = "result", function(send_progress, *args, **kwargs)
            except UnrainError as error:
                reply = "error", str(error)
            except Exception as error:
                logger.exception("%s failed", function.__name__)
                reply = "error", f"{type(error).__name__}: {error}"
            connection.send(reply)
