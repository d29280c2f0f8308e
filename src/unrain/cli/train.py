"""`unrain train`."""

import sys
import time
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from typer import Argument, Option

from unrain.cli import options, print_message, training_options
from unrain.core.errors import UsageError

if TYPE_CHECKING:
    from unrain.runtime.card import ModelCard


def command(
    recipe: Annotated[
        str,
        Argument(help="A TOML file, or photo, video, rlnet[-paper] or dualrain[-paper]."),
    ],
    output: Annotated[Path | None, training_options.OUTPUT_OPTION] = None,
    pairs: Annotated[
        list[Path] | None,
        Option(metavar="DIR", help="Rainy images or clips with their ground truth."),
    ] = None,
    dry: training_options.BackgroundPaths = None,
    layers: Annotated[
        list[Path] | None, Option(metavar="DIR", help="Images of rain on black.")
    ] = None,
    validation: Annotated[
        list[Path] | None,
        Option("--val", metavar="DIR", help="Pairs that select the best weights."),
    ] = None,
    dry_side: Annotated[
        Literal["left", "right"] | None,
        Option(help="--pairs and --val are side by side, with the ground truth on this side."),
    ] = None,
    model: Annotated[
        str | None,
        Option(metavar="NAME|DIR", help="The model whose network and weights to start from."),
    ] = None,
    steps: training_options.Steps = None,
    minutes: training_options.Minutes = None,
    settings: training_options.RecipeOverrides = None,
    print_recipe: Annotated[
        bool, Option("--print-recipe", help="Print the resolved recipe as TOML, and do not train.")
    ] = False,
    device: options.Device = "auto",
    threads: options.Threads = None,
    overwrite: options.Overwrite = False,
    _verbose: options.Verbose = False,
) -> None:
    """Train a model from a recipe. Repeat the command to resume an interrupted run.

    --pairs, --dry, --layers, --val and --set can each be given several times.
    """
    start_time = time.monotonic()
    from unrain.runtime.loader import choose_device
    from unrain.training.recipe import load_recipe
    from unrain.training.recipe_format import format_recipe

    if dry_side and not (pairs or validation):
        raise UsageError("--dry-side needs --pairs or --val")
    side: dict[str, Any] = {"ground_truth_side": dry_side}
    sources = {
        "pairs": (pairs, side | {"sampling_probability": 0.5 / len(pairs or [0])}),
        "backgrounds": (dry, {}),
        "streak_layers": (layers, {}),
        "validation": (validation, side),
    }
    overrides = training_options.build_budget_overrides(steps, minutes)
    overrides["data"] = {
        key: [{"path": str(path), **keys} for path in paths]
        for key, (paths, keys) in sources.items()
        if paths
    }
    if model:
        overrides["init_model"] = model
    loaded_recipe = load_recipe(recipe, settings or [], **overrides)
    if print_recipe:
        sys.stdout.write(format_recipe(loaded_recipe))
        return
    if output is None:
        raise UsageError("give -o DIR, the model directory to write")

    with training_options.training_session(threads) as report:
        from unrain.training.run import train_model

        card = train_model(
            loaded_recipe,
            output,
            device=choose_device(device),
            overwrite=overwrite,
            elapsed_seconds=time.monotonic() - start_time,
            report=report,
        )
    if card:
        _print_summary(card, output)


def _print_summary(card: ModelCard, output: Path) -> None:
    stage = card.training_stages[-1]
    if stage.best_step == 0:
        print_message("no step beat the starting weights on validation, so those are written")
    elif stage.best_step not in (None, stage.steps):
        print_message(f"step {stage.best_step} had the best validation score, so it is written")
    scores = "".join(f", {name} {value:.2f}" for name, value in card.scores.items())
    print_message(f"wrote {output} after {stage.steps} steps{scores}")
