"""Removes rain streaks and rain veil from photos and videos."""

import os
from typing import TYPE_CHECKING

from unrain.core.errors import (
    DamagedInputError,
    InputError,
    ModelError,
    OutputError,
    UnrainError,
    UsageError,
)

if TYPE_CHECKING:
    from unrain.api import DerainedFrame, Derainer, derain

__all__ = [
    "DamagedInputError",
    "DerainedFrame",
    "Derainer",
    "InputError",
    "ModelError",
    "OutputError",
    "UnrainError",
    "UsageError",
    "derain",
]

# These libraries read the variables on import. Every entry point, including a Ray worker, imports
# this module first, and child processes inherit them.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")


def __getattr__(name: str) -> object:
    """Loads the API on first use, so that the command's help does not wait for NumPy and OpenCV."""
    if name not in __all__:
        raise AttributeError(f"module 'unrain' has no attribute {name!r}")
    from unrain import api

    return getattr(api, name)


def __dir__() -> list[str]:
    """Lists the API, including the names that are not loaded yet."""
    return [*__all__, *(name for name in globals() if name.startswith("__"))]
