"""`unrain serve`."""

import signal
from contextlib import suppress
from typing import Annotated

from typer import Option

from unrain.cli import options, print_message


def command(
    host: Annotated[
        str, Option(help="The address to listen on. Anyone who can reach it can use the page.")
    ] = "127.0.0.1",
    port: Annotated[int, Option(min=1, max=65535, help="The port to listen on.")] = 7860,
    max_upload: Annotated[
        int, Option(min=1, metavar="MB", help="The size limit for each uploaded file.")
    ] = 500,
    models: Annotated[
        list[str] | None,
        Option("--model", metavar="DIR", help="A model directory to add to the menu."),
    ] = None,
    device: options.Device = "auto",
    threads: options.Threads = None,
    _verbose: options.Verbose = False,
) -> None:
    """Serve a page and an HTTP API that derain uploaded photos and videos."""
    options.require_extra("web", "the page", "fastapi", "uvicorn")
    from unrain.pipeline.engine import EngineSettings
    from unrain.web.server import serve

    # Uvicorn raises the signal again after it stops, which must not skip the deletion of uploads.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with suppress(KeyboardInterrupt):
        serve(
            host,
            port,
            max_upload,
            models or [],
            EngineSettings(device=device, threads=threads),
            lambda url: print_message(f"the page is at {url}"),
        )
