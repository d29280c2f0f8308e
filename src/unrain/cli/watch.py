"""The main command with `--watch`."""

import math
import signal
from contextlib import suppress

from unrain.cli import print_message
from unrain.cli.progress import ProgressDisplay
from unrain.core.errors import UsageError
from unrain.jobs.watch import DirectoryWatcher


def run_watch(watcher: DirectoryWatcher, settle_seconds: float, display: ProgressDisplay) -> int:
    """Runs `watcher` until SIGINT or SIGTERM, and returns the exit status from `display`."""
    if not math.isfinite(settle_seconds):
        raise UsageError(f"--settle {settle_seconds}: expected a number of seconds")
    handler = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        with suppress(KeyboardInterrupt), display:
            print_message("watching for files; press Ctrl-C to stop")
            watcher.run(settle_seconds)
    finally:
        signal.signal(signal.SIGTERM, handler)
    return display.finish()
