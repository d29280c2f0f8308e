"""Runs the page's server, with a temporary directory that is removed when it stops."""

import logging
import socket
from collections.abc import Callable, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

import uvicorn
from starlette.middleware.trustedhost import TrustedHostMiddleware

from unrain.core.errors import UsageError
from unrain.pipeline.engine import EngineSettings
from unrain.runtime.loader import choose_device
from unrain.web.app import create_app
from unrain.web.model_menu import build_model_menu
from unrain.web.storage import Storage

LOOPBACK_HOSTS = ["127.0.0.1", "localhost"]


class _Server(uvicorn.Server):
    """Sets `app.state.is_stopping` on SIGINT or SIGTERM, so that running requests end at once."""

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        self.config.app.state.is_stopping = True  # type: ignore[union-attr]
        await super().shutdown(sockets)


def serve(
    host: str,
    port: int,
    max_upload_mb: int,
    user_models: Sequence[str],
    settings: EngineSettings,
    on_ready: Callable[[str], None],
) -> None:
    """Serves on `host` and `port` until SIGINT or SIGTERM. `on_ready` receives the page's URL.

    `user_models` are model directories to add to the menu. `settings` gives the device and threads.
    """
    choose_device(settings.device)  # raises now, and not in the first request
    menu = build_model_menu(user_models)
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family)
    except OSError as error:
        raise UsageError(f"cannot listen on {host}:{port}: {error.strerror}") from error
    with listener, TemporaryDirectory(prefix="unrain-") as directory:
        app = create_app(Storage(Path(directory).resolve(), max_upload_mb * 10**6), menu, settings)
        if host in LOOPBACK_HOSTS:  # prevents DNS rebinding
            app.add_middleware(TrustedHostMiddleware, allowed_hosts=LOOPBACK_HOSTS)
        config = uvicorn.Config(app, log_level=logging.WARNING, timeout_graceful_shutdown=1)
        on_ready(f"http://{f'[{host}]' if ':' in host else host}:{port}/")
        _Server(config).run([listener])
