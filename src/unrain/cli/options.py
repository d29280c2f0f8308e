"""Options that several commands share, and the check that an extra is installed."""

import logging
from importlib.util import find_spec
from typing import Annotated

from typer import Option

from unrain.core.errors import UsageError

Model = Annotated[
    str | None,
    Option(
        metavar="NAME|DIR",
        help="A bundled model or a model directory.  [default: photo for photos, video for videos]",
    ),
]
Streaks = Annotated[float, Option(min=0, max=1, help="How much of the streaks to remove.")]
Veil = Annotated[float, Option(min=0, max=1, help="How much of the veil to remove.")]
Device = Annotated[str, Option(help="auto, cpu, cuda, cuda:N or mps. A GPU needs PyTorch.")]
Threads = Annotated[int | None, Option(min=1, help="Cores to use.  [default: all]")]
Frames = Annotated[
    bool, Option("--frames", help="Take each directory's photos as one clip, in natural order.")
]
Overwrite = Annotated[bool, Option("--overwrite", help="Replace results that already exist.")]


def _enable_logging(verbose: bool) -> None:
    if verbose:
        logging.basicConfig(format="%(levelname)s %(name)s: %(message)s")
    logging.getLogger("unrain").setLevel(logging.DEBUG if verbose else logging.NOTSET)


Verbose = Annotated[
    bool, Option("--verbose", callback=_enable_logging, help="Show log messages and tracebacks.")
]


def require_extra(extra: str, feature: str, *modules: str) -> None:
    """Raises a UsageError that names `feature` and `extra` unless all `modules` are installed."""
    if not all(map(find_spec, modules)):
        raise UsageError(f"{feature} needs unrain's `{extra}` extra: pip install '.[{extra}]'")
