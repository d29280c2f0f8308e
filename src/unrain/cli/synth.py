"""`unrain synth`."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

from unrain.cli import options


def command(
    input_paths: Annotated[
        list[Path], Argument(metavar="DRY...", help="Dry photos, videos or directories.")
    ],
    output: Annotated[
        Path, Option("-o", "--output", metavar="DIR", help="Gets rainy/ and clean/.")
    ],
    seed: Annotated[int, Option(min=0, help="The same seed gives the same rain.")] = 0,
    layers: Annotated[
        Path | None,
        Option(metavar="DIR", help="Images of rain on black, used for half of the inputs."),
    ] = None,
    veil_share: Annotated[
        float, Option(min=0, max=1, help="The fraction of files that also get a veil.")
    ] = 0.3,
    overwrite: options.Overwrite = False,
    _verbose: options.Verbose = False,
) -> None:
    """Put synthetic rain on dry photos and videos, as pairs for training and scoring."""
    from unrain.cli.progress import ProgressDisplay
    from unrain.jobs.outputs import skip_existing_output
    from unrain.jobs.planning import get_file_identity, plan_tasks
    from unrain.jobs.synth import synthesize_pair
    from unrain.synthesis.layers import read_streak_images
    from unrain.synthesis.rain import RainDistribution

    rain_distribution, streak_images = (
        RainDistribution(veil_probability=veil_share, h264_probability=1.0),
        read_streak_images(layers) if layers else [],
    )
    with ProgressDisplay() as display:
        tasks = plan_tasks(input_paths, output, ["png", "mkv"], display, force_directory=True)
        input_identities = {get_file_identity(task.input_path) for task in tasks}
        display.on_tasks_planned(len(tasks))
        for task in tasks:
            rainy_task = replace(
                task, output_path=output / "rainy" / task.output_path.relative_to(output)
            )
            if len(tasks) > 1 and skip_existing_output(rainy_task, overwrite, display):
                continue
            with display.track_task(rainy_task):
                synthesize_pair(
                    task,
                    output,
                    rain_distribution,
                    streak_images,
                    seed,
                    overwrite,
                    input_identities,
                )
    raise Exit(display.finish())
