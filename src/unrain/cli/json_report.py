"""Writes one JSON line per input to standard output."""

import json
import sys
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Literal

from unrain.cli import describe_error


class JsonReport:
    """Collects the `warnings` and `rain_levels` of each input until its line is written."""

    def __init__(self, is_enabled: bool) -> None:
        self._is_enabled = is_enabled
        self.warnings: defaultdict[Path, list[str]] = defaultdict(list)
        self.rain_levels: dict[Path, float] = {}

    def write_line(
        self,
        input_path: Path,
        input_name: str,
        output_name: str | None,
        status: Literal["done", "skipped", "failed"],
        error: str | None = None,
    ) -> None:
        """Reports the outcome of `input_path`, with `input_name` and `output_name` as its names."""
        record = {
            "input": input_name,
            "output": output_name,
            "status": status,
            "warnings": self.warnings.pop(input_path, []),
            "rain_level": self.rain_levels.pop(input_path, None),
        }
        if self._is_enabled:
            sys.stdout.write(json.dumps(record | ({"error": error} if error else {})) + "\n")
            sys.stdout.flush()

    @contextmanager
    def track_stream(self, source_name: str, target_name: str) -> Iterator[None]:
        """Writes the line of a live run, which has one input, when the block ends."""
        message = None
        try:
            yield
        except BaseException as error:
            message = describe_error(error) if isinstance(error, Exception) else "interrupted"
            raise
        finally:
            input_path = next(iter(self.warnings | self.rain_levels), Path())
            status: Literal["done", "failed"] = "failed" if message else "done"
            self.write_line(input_path, source_name, target_name, status, message)
