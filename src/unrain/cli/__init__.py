"""The `unrain` command. Each subcommand is a module with a `command`, imported only when run."""

import logging
import os
import sys
import warnings
from collections.abc import Sequence
from importlib import import_module
from typing import NoReturn

import typer

from unrain.core.errors import OutputExistsError, UnrainError, UsageError

logger = logging.getLogger(__name__)

SUBCOMMANDS = {
    "train": "Train a model from a recipe.",
    "adapt": "Learn from your own rainy footage.",
    "synth": "Put synthetic rain on dry photos and videos.",
    "evaluate": "Score images, or a model on them.",
    "serve": "Open a page to try it in.",
    "feedback": "Show RLNet's feedback at work on a photo.",
    "models": "List the bundled models.",
}


def main(arguments: Sequence[str] | None = None) -> NoReturn:
    """Runs `arguments`, and exits with 0 on success, 1 if an input failed or 2 on wrong usage."""
    argument_list = list(sys.argv[1:] if arguments is None else arguments)
    name = argument_list.pop(0) if argument_list and argument_list[0] in SUBCOMMANDS else None
    os.environ.setdefault("OPENCV_LOG_LEVEL", "OFF")  # our own message names the file and the cause
    os.environ.setdefault("SVT_LOG", "1")  # the AV1 encoder prints pages of settings
    # An oversized photo is reported as an InputError, so Pillow's warning would be redundant.
    warnings.filterwarnings("ignore", message=r"Image size \(\d+ pixels\) exceeds limit")
    try:
        build_application(name)(argument_list, prog_name=f"unrain {name}" if name else "unrain")
    except (UnrainError, MemoryError, ImportError) as error:
        logger.debug("the command failed", exc_info=True)
        print_message(describe_error(error))
        sys.exit(2 if isinstance(error, UsageError) else 1)
    sys.exit(0)


def describe_error(error: Exception) -> str:
    """Returns a one-line message for `error`, with its type unless unrain raised it on purpose."""
    if isinstance(error, OutputExistsError):
        return f"{error}; pass --overwrite to replace it"
    if isinstance(error, UnrainError):
        return str(error)
    if isinstance(error, MemoryError):
        return "out of memory"
    return f"{type(error).__name__}: {error} (--verbose shows the traceback)"


def build_application(name: str | None) -> typer.Typer:
    """Returns the subcommand `name`, or the main command if it is None."""
    others = (f"unrain {other:<9} {summary}" for other, summary in SUBCOMMANDS.items())
    app = typer.Typer(add_completion=False, rich_markup_mode=None, pretty_exceptions_enable=False)
    app.command(
        epilog=None
        if name
        else "\b\nOther commands, each with its own --help:\n" + "\n".join(others),
        context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
    )(import_module(f"unrain.cli.{name or 'derain'}").command)
    return app


def escape_unprintable(text: object) -> str:
    """Returns `text` as one line, with control characters escaped."""
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in str(text))


def print_message(message: str) -> None:
    """Writes `message` to standard error in one call, so that threads cannot interleave lines."""
    print(f"unrain: {escape_unprintable(message)}\n", end="", file=sys.stderr, flush=True)
