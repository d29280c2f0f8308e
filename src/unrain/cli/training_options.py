"""The options and progress output that `train` and `adapt` share."""

import math
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from unrain.cli import options, print_message
from unrain.core.errors import UsageError

if TYPE_CHECKING:
    from unrain.training.trainer import ProgressCallback

LOG_SECONDS = 30  # between progress lines, when standard error is not a terminal

OUTPUT_OPTION = Option(
    "-o", "--output", metavar="DIR", help="The model directory to write or resume."
)
Output = Annotated[Path, OUTPUT_OPTION]
BackgroundPaths = Annotated[
    list[Path] | None, Option(metavar="DIR", help="Dry photos and videos to put rain on.")
]
Steps = Annotated[int | None, Option(min=1, help="Fit the schedule to this many steps.")]
Minutes = Annotated[
    float | None, Option(help="Fit the schedule, and the whole command, to this time.")
]
RecipeOverrides = Annotated[
    list[str] | None,
    Option(
        "--set",
        metavar="KEY=VALUE",
        help="Change a key of the recipe: rain_distribution.rain_free_probability=0.2.",
    ),
]


def build_budget_overrides(steps: int | None, minutes: float | None) -> dict[str, Any]:
    """Returns the recipe keys for `steps` or `minutes`, of which at most one may be set."""
    if steps is not None and minutes is not None:
        raise UsageError("give --steps or --minutes, not both")
    if steps is not None:
        return {"steps": steps, "time_limit_minutes": None}
    return {} if minutes is None else {"time_limit_minutes": minutes}


@contextmanager
def training_session(threads: int | None) -> Iterator[ProgressCallback]:
    """Configures PyTorch for `threads`, and yields a callback that displays progress."""
    options.require_extra("train", "training", "torch", "lightning", "onnxscript", "tensorboard")
    # Threads that spin while they wait make training many times slower on a busy machine.
    os.environ.setdefault("GOMP_SPINCOUNT", "10000")
    import cv2
    import torch

    from unrain.cli.progress import create_progress_bars
    from unrain.evaluation.evaluator import Scores
    from unrain.training.checkpoint import TrainingState

    cv2.setNumThreads(1)
    if threads:
        torch.set_num_threads(threads)
    with create_progress_bars() as progress:
        bar = progress.add_task("training", unit="steps")

        losses: Scores = {}
        log_time = -math.inf

        def report(state: TrainingState, scores: Scores) -> None:
            nonlocal log_time
            total = round(state.step / state.progress) if state.progress else None
            progress.update(bar, completed=state.step, total=total)
            losses.update(
                {key: scores[key] for key in scores if key.startswith(("loss/", "mask/"))}
            )
            validation = {key: scores[key] for key in scores if key not in losses}
            is_due = progress.disable and state.step and time.monotonic() - log_time >= LOG_SECONDS
            if validation or is_due:
                values = "".join(
                    f", {key} {value:.2f}" for key, value in (validation or losses).items()
                )
                print_message(f"step {state.step}: {state.progress:.0%}{values}")
            if is_due:
                log_time = time.monotonic()

        yield report
