"""`unrain feedback`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from unrain.cli import options, print_message
from unrain.core.errors import OutputError

MAX_SIZE = 1024  # the network processes the photo without tiling


def command(
    photo: Annotated[Path, Argument(help=f"A rainy photo; it is downscaled to {MAX_SIZE} pixels.")],
    output: Annotated[Path, Option("-o", "--output", metavar="FILE.png", help="The image grid.")],
    model: Annotated[str, Option(metavar="NAME|DIR", help="A model with feedback.")] = "rlnet",
    overwrite: options.Overwrite = False,
    _verbose: options.Verbose = False,
) -> None:
    """Show RLNet's feedback maps: the embedding, its error map and the final residual."""
    options.require_extra("train", "this view", "torch", "safetensors")
    from unrain.core.atomic_write import check_overwrite, write_file_atomically
    from unrain.core.image import limit_shape
    from unrain.media.image.png import write_png
    from unrain.media.image.reader import read_photo
    from unrain.runtime.card import resolve_model_directory
    from unrain.runtime.torch_backend import load_network
    from unrain.training.feedback_maps import render_feedback_maps

    image = read_photo(photo).image
    if output.exists() and output.samefile(photo):
        raise OutputError(f"{photo}: the output would replace it")
    check_overwrite(output, overwrite)
    rgb = image.to_rgb(limit_shape(image.shape, MAX_SIZE))
    image_grid = render_feedback_maps(load_network(resolve_model_directory(model)), rgb)
    with write_file_atomically(output, overwrite) as temporary_path:
        write_png(image_grid, temporary_path, {}, None)
    print_message(f"wrote {output}")
