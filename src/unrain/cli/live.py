"""The main command for cameras, streams and pipes."""

import signal
import warnings
from collections.abc import Sequence
from concurrent.futures import Future, wait
from threading import Thread

import av

from unrain.cli import print_message
from unrain.cli.progress import ProgressDisplay
from unrain.core.errors import OutputError, UsageError
from unrain.jobs.job import OutputOptions
from unrain.jobs.live import LiveJob
from unrain.media.url import PIPE, redact_url
from unrain.media.video.live import LiveOptions
from unrain.pipeline.engine import Engine

STOP_SIGNALS = signal.SIGINT, signal.SIGTERM
STOP_TIMEOUT = 2.0  # seconds for which a write may block after a stop signal


def run_live(
    inputs: Sequence[str],
    output: str | None,
    live_options: LiveOptions,
    engine: Engine,
    options: OutputOptions,
    display: ProgressDisplay,
) -> None:
    """Derains the one source in `inputs` to `output`. SIGINT and SIGTERM end it successfully."""
    if len(inputs) > 1 or options.start:
        raise UsageError("a camera, stream or pipe must be the only input, and takes no --start")
    if output is None and inputs[0] != PIPE:
        raise UsageError(f"{redact_url(inputs[0])}: a live source needs an output; pass -o")
    target = output or PIPE
    # One set of FFmpeg options serves all protocols, and each protocol ignores the others' options.
    warnings.filterwarnings("ignore", category=av.UnusedOptionWarning)
    source_name = PIPE if inputs[0] == PIPE else redact_url(inputs[0])
    with display.report.track_stream(source_name, redact_url(target)):
        job = LiveJob(inputs[0], target, live_options, engine, options, display)
        try:
            _supervise_job(job, target)
        finally:
            print_message(f"{job.written_count} frames written, {job.dropped_count} dropped")


def _supervise_job(job: LiveJob, target: str) -> None:
    """Runs `job` in a daemon thread, because signal handlers cannot run during a blocked write."""
    future: Future[None] = Future()

    def run_job() -> None:
        try:
            job.run()
            future.set_result(None)
        except BaseException as error:
            future.set_exception(error)

    handlers = {
        number: signal.signal(number, lambda *_: job.request_stop()) for number in STOP_SIGNALS
    }
    try:
        Thread(target=run_job, daemon=True).start()
        while not wait([future], 0.1).done:
            if job.is_stop_requested and job.blocked_seconds > STOP_TIMEOUT:
                raise OutputError(f"{redact_url(target)}: stopped while it accepted no data")
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)
    future.result()
