"""The HTTP routes. A run lasts as long as its request, so a client cancels it by disconnecting."""

import asyncio
import json
import multiprocessing
from collections import deque
from collections.abc import AsyncIterator, Coroutine
from contextlib import asynccontextmanager
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

from fastapi import Depends, FastAPI, Query, Request, Response
from fastapi.responses import FileResponse, JSONResponse, StreamingResponse
from fastapi.staticfiles import StaticFiles
from starlette.background import BackgroundTask
from starlette.requests import ClientDisconnect

from unrain.core.errors import UnrainError, UsageError
from unrain.jobs.planning import OUTPUT_MARKER
from unrain.pipeline.engine import EngineSettings
from unrain.web import tasks
from unrain.web.model_menu import AUTOMATIC, MenuEntry
from unrain.web.storage import Storage
from unrain.web.worker import ProgressCallback, Worker

POLL_SECONDS = 0.2  # between progress reports and checks for a disconnection
CLEANUP_SECONDS = 600
INPUT_GLOB, OUTPUT_GLOB = "input/*", f"output/*{OUTPUT_MARKER}.*"

type _Choice = tuple[MenuEntry, EngineSettings]


def create_app(storage: Storage, menu: dict[str, MenuEntry], settings: EngineSettings) -> FastAPI:
    """Returns the application. Requests choose from `menu`, and otherwise use `settings`.

    Setting `app.state.is_stopping` cancels all runs.
    """
    multiprocessing.set_forkserver_preload([tasks.__name__])  # a killed worker restarts quickly
    render_worker, preview_worker = Worker(), Worker()

    @asynccontextmanager
    async def run_lifespan(_: FastAPI) -> AsyncIterator[None]:
        async def delete_expired_files() -> None:
            while True:
                await asyncio.sleep(CLEANUP_SECONDS)
                storage.delete_expired()

        cleanup = asyncio.create_task(delete_expired_files())
        yield
        cleanup.cancel()
        render_worker.kill_process()
        preview_worker.kill_process()

    # The interactive documentation is disabled because it loads scripts from a CDN.
    app = FastAPI(title="unrain", docs_url=None, redoc_url=None, lifespan=run_lifespan)
    app.state.is_stopping = False

    @app.exception_handler(UnrainError)
    def report_error(_: Request, error: UnrainError) -> Response:
        return JSONResponse({"detail": storage.strip_directories(str(error))}, 400)

    @app.exception_handler(ClientDisconnect)
    def report_cancellation(_: Request, error: ClientDisconnect) -> Response:
        return JSONResponse({"detail": "the run was canceled"}, 503)

    def parse_choice(streaks: float = 1.0, veil: float = 1.0, model: str = AUTOMATIC) -> _Choice:
        if model not in menu:
            raise UsageError(f"model {model}: expected one of {', '.join(menu)}")
        return menu[model], replace(settings, model=menu[model].model, streaks=streaks, veil=veil)

    async def derain_input(
        on_progress: ProgressCallback, input_path: Path, choice: _Choice, *, with_preview: bool
    ) -> dict[str, Any]:
        (entry, run_settings), directory = choice, storage.create_directory()

        def renew_and_report(progress: dict[str, Any]) -> None:  # a run may outlast the retention
            storage.renew_directory(directory.name)
            storage.renew_directory(input_path.parents[1].name)
            on_progress(progress)

        try:
            summary = await render_worker.call(
                renew_and_report,
                tasks.derain_upload,
                input_path,
                directory,
                run_settings,
                with_preview=with_preview,
            )
        except BaseException:
            storage.delete_directory(directory.name)
            raise
        return summary | {
            "id": directory.name,
            "model": entry.video_label if summary["is_video"] else entry.photo_label,
            "warnings": [storage.strip_directories(text) for text in summary["warnings"]],
        }

    @app.put("/api/derain/{name}")
    async def derain_body(
        request: Request, name: str, choice: Annotated[_Choice, Depends(parse_choice)]
    ) -> Response:
        """Derains the request body, and responds with the result file."""
        input_path = await storage.save_upload(name, request.stream())
        try:
            run = derain_input(lambda _: None, input_path, choice, with_preview=False)
            summary = await _await_while_connected(request, run)
        finally:
            storage.delete_directory(input_path.parents[1].name)
        result_id = summary.pop("id")
        path = storage.find_file(result_id, OUTPUT_GLOB)
        return FileResponse(
            path,
            filename=path.name,
            headers={"Unrain-Summary": json.dumps(summary)},
            background=BackgroundTask(storage.delete_directory, result_id),
        )

    @app.get("/api/config")
    def get_config() -> dict[str, Any]:
        """Returns the description of each model, and the upload limit."""
        models = {label: entry.description for label, entry in menu.items()}
        return {"models": models, "max_upload_bytes": storage.max_upload_bytes}

    @app.put("/api/uploads/{name}")
    async def create_upload(request: Request, name: str) -> dict[str, Any]:
        """Stores the request body, and returns its ID and properties."""
        input_path = await storage.save_upload(name, request.stream())
        upload_id = input_path.parents[1].name
        try:
            return {"id": upload_id} | await asyncio.to_thread(tasks.inspect_upload, input_path)
        except UnrainError:
            storage.delete_directory(upload_id)
            raise

    @app.get("/api/uploads/{upload_id}/frame")
    async def get_frame(
        request: Request,
        upload_id: str,
        index: Annotated[int, Query(ge=0, lt=2**31)],
        choice: Annotated[_Choice, Depends(parse_choice)],
    ) -> Response:
        """Returns a quick preview of one frame of a video: a PNG of before and after."""
        input_path = storage.find_file(upload_id, INPUT_GLOB)
        run = preview_worker.call(lambda _: None, tasks.preview_frame, input_path, index, choice[1])
        return Response(await _await_while_connected(request, run), media_type="image/png")

    @app.post("/api/uploads/{upload_id}/run")
    async def run_upload(
        upload_id: str, choice: Annotated[_Choice, Depends(parse_choice)]
    ) -> Response:
        """Derains an upload, and streams JSON lines: `progress`, then `result` or `error`."""
        input_path = storage.find_file(upload_id, INPUT_GLOB)

        async def stream_events() -> AsyncIterator[str]:
            latest = deque([{"stage": "queued"}], maxlen=1)
            task = asyncio.create_task(
                derain_input(latest.append, input_path, choice, with_preview=True)
            )
            try:
                while not task.done():
                    if app.state.is_stopping:
                        raise UnrainError("the server stopped")
                    yield json.dumps({"progress": latest[0]}) + "\n"
                    await asyncio.wait([task], timeout=POLL_SECONDS)
                yield json.dumps({"result": task.result()}) + "\n"
            except UnrainError as error:
                yield json.dumps({"error": storage.strip_directories(str(error))}) + "\n"
            finally:
                task.cancel()

        return StreamingResponse(stream_events(), media_type="application/x-ndjson")

    @app.get("/api/results/{result_id}")
    def get_result(result_id: str) -> Response:
        """Returns the full result."""
        path = storage.find_file(result_id, OUTPUT_GLOB)
        return FileResponse(path, filename=path.name)

    @app.get("/api/results/{result_id}/preview")
    def get_preview(result_id: str) -> Response:
        """Returns the input and the result side by side, as a PNG or an MP4."""
        return FileResponse(storage.find_file(result_id, "preview.*"))

    @app.get("/api/archive")
    def get_archive(result_ids: Annotated[list[str], Query(alias="id")]) -> Response:
        """Returns several results as one ZIP file."""
        paths = [storage.find_file(each, OUTPUT_GLOB) for each in dict.fromkeys(result_ids)]
        path = storage.write_archive(paths)
        cleanup = BackgroundTask(storage.delete_directory, path.parent.name)
        return FileResponse(path, filename=path.name, background=cleanup)

    @app.delete("/api/files/{directory_id}", status_code=204)
    def delete_files(directory_id: str) -> None:
        """Deletes an upload or a result before it expires."""
        storage.delete_directory(directory_id)

    app.mount("/", StaticFiles(directory=Path(__file__).with_name("static"), html=True))
    return app


async def _await_while_connected[Result](
    request: Request, coroutine: Coroutine[Any, Any, Result]
) -> Result:
    """Returns the result of `coroutine`, or cancels it if the client or the server goes away."""
    task = asyncio.create_task(coroutine)
    try:
        while not (await asyncio.wait([task], timeout=POLL_SECONDS))[0]:
            if request.app.state.is_stopping or await request.is_disconnected():
                raise ClientDisconnect
        return task.result()
    finally:
        task.cancel()
