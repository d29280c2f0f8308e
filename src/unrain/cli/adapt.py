"""`unrain adapt`."""

import time
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from unrain.cli import options, print_message, training_options
from unrain.core.errors import UsageError

SECOND_STAGE_RECIPES = {"dualrain-paper": "dualrain-paper-adapt"}


def command(
    clips: Annotated[
        list[Path],
        Argument(metavar="CLIP...", help="Rainy videos, or directories of videos or of frames."),
    ],
    output: training_options.Output,
    dry: training_options.BackgroundPaths = None,
    model: Annotated[
        str, Option(metavar="NAME|DIR", help="The video model to start from.")
    ] = "video",
    minutes: training_options.Minutes = None,
    steps: training_options.Steps = None,
    recipe: Annotated[str, Option(help="A TOML file or a built-in recipe.")] = "adapt",
    settings: training_options.RecipeOverrides = None,
    device: options.Device = "auto",
    threads: options.Threads = None,
    overwrite: options.Overwrite = False,
    _verbose: options.Verbose = False,
) -> None:
    """Learn from your own rainy footage, with no ground truth. It takes 10 minutes by default.

    The new weights are kept only if they do better on that footage than the starting model's.
    Repeat the command to resume a run that was stopped.
    """
    start_time = time.monotonic()
    from unrain.media.frame_reader import read_images
    from unrain.media.image.reader import read_photo_size
    from unrain.media.listing import VIDEO_SUFFIXES, list_files
    from unrain.runtime.card import read_card, resolve_model_directory
    from unrain.runtime.loader import choose_device
    from unrain.training.recipe import load_recipe

    card = read_card(resolve_model_directory(model))
    if card.model_spec.frame_count == 1:
        raise UsageError(f"{model}: is a photo model, and only a video model can be adapted")
    clip_paths = []
    for clip in clips:
        if not clip.is_dir():
            if read_photo_size(clip):
                raise UsageError(f"{clip}: is a photo; give a video or a directory of frames")
            next(read_images(clip))  # reports an unreadable file before training starts
        clip_paths += list_files(clip, VIDEO_SUFFIXES) or [clip]

    with training_options.training_session(threads) as report:
        from unrain.training.adaptation.adapt import (
            BACKGROUNDS_DIRECTORY,
            COMPARISON_FILENAME,
            adapt_model,
        )

        directories = {
            "unlabeled": clip_paths,
            "backgrounds": dry or [output / BACKGROUNDS_DIRECTORY],
        }
        data = {key: [{"path": str(path)} for path in paths] for key, paths in directories.items()}
        overrides = training_options.build_budget_overrides(steps, minutes) | {
            "network": card.architecture
        }
        recipe = SECOND_STAGE_RECIPES.get(recipe, recipe)
        result = adapt_model(
            load_recipe(recipe, settings or [], init_model=model, data=data, **overrides),
            output,
            device=choose_device(device),
            overwrite=overwrite,
            elapsed_seconds=time.monotonic() - start_time,
            report=report,
        )
    for name, metrics in (("starting model", result.initial), ("adapted model", result.adapted)):
        print_message(
            f"{name}: leaves {metrics.residual_rain:.1%} of the streaks, "
            f"darkens bright static areas by {metrics.highlight_darkening:.2f} levels, "
            f"keeps rain-free scenes at {metrics.rain_free_psnr:.1f} dB"
        )
    if result.failed_checks:
        print_message(
            f"no improvement ({'; '.join(result.failed_checks)}): wrote the starting weights"
        )
    print_message(
        f"wrote {output}; {output / COMPARISON_FILENAME} shows the input, "
        "the starting model's result and the adapted model's"
    )
