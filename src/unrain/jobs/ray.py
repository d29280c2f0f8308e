"""Spreads files, and the segments of long videos, over a Ray cluster with shared storage.

Each Ray task is deterministic and writes its files atomically. Ray can therefore retry the task of
a lost worker, and the results equal those of a local run.
"""

import logging
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import cv2
import ray

from unrain.core.errors import UsageError
from unrain.jobs.batch import group_by_directory, run_tasks
from unrain.jobs.job import FileTask, JobListener, OutputOptions, PhotoTask
from unrain.jobs.outputs import check_replaceable, claim_output, skip_existing_output
from unrain.jobs.video import VideoJob
from unrain.media.video.reader import ReadSummary
from unrain.pipeline.engine import Engine, EngineSettings
from unrain.runtime.card import list_bundled_models, resolve_model_directory

PHOTOS_PER_TASK = 16
TASKS_PER_CORE = 2  # per video, at most: each task decodes all frames before its own


@dataclass
class _RecordingListener(JobListener):
    """Records a worker's callbacks, so that the driver can replay them to its own listener."""

    calls: list[tuple[Any, ...]] = field(default_factory=list)

    def on_warning(self, input_path: Path, text: str) -> None:
        self.calls.append(("on_warning", input_path, text))

    def on_info(self, input_path: Path, text: str) -> None:
        self.calls.append(("on_info", input_path, text))

    def on_rain_level(self, input_path: Path, rain_level: float) -> None:
        self.calls.append(("on_rain_level", input_path, rain_level))

    def on_task_done(self, task: FileTask) -> None:
        self.calls.append(("on_task_done", task))

    def on_task_skipped(self, task: FileTask) -> None:
        self.calls.append(("on_task_skipped", task))

    def on_task_failed(self, input_path: Path, error: Exception) -> None:
        self.calls.append(("on_task_failed", input_path, error))

    def replay(self, listener: JobListener) -> None:
        for name, *arguments in self.calls:
            getattr(listener, name)(*arguments)


def _create_engine(settings: EngineSettings) -> Engine:
    cv2.setNumThreads(1)
    return Engine(replace(settings, threads=1))


@ray.remote(num_cpus=1)
def _derain_photos(
    tasks: list[PhotoTask], settings: EngineSettings, options: OutputOptions, frames: bool
) -> _RecordingListener:
    recorder = _RecordingListener()
    run_tasks(tasks, _create_engine(settings), options, recorder, skip_existing=True, frames=frames)
    return recorder


@ray.remote(num_cpus=1)
def _write_segments(
    job: VideoJob, settings: EngineSettings, first: int, stop: int | None
) -> tuple[_RecordingListener, ReadSummary]:
    recorder = _RecordingListener()
    summary = job.write_segments(_create_engine(settings), recorder, first, stop)
    return recorder, summary


def choose_worker_device(device: str, resources: Mapping[str, float]) -> tuple[str, int]:
    """Returns the device for workers, and the number of GPUs that each task must reserve.

    `device` is the requested one, and `resources` is `ray.cluster_resources()`.
    """
    has_gpu = resources.get("GPU", 0) >= 1
    if device == "auto":
        device = "cuda" if has_gpu and find_spec("torch") else "cpu"
    if device == "cpu":
        return device, 0
    if not has_gpu:  # the tasks would wait for one forever
        raise UsageError(f"device {device}: the Ray cluster has no GPU")
    return device.partition(":")[0], 1  # Ray assigns the GPU, and makes only that one visible


def run_on_cluster(
    address: str,
    tasks: Sequence[FileTask],
    engine: Engine,
    options: OutputOptions,
    listener: JobListener,
    *,
    skip_existing: bool,
    frames: bool = False,
) -> None:
    """Does what `run_tasks` does, on the Ray cluster at `address`.

    Inputs, outputs and any model directory must have the same paths on every node.
    """
    try:
        ray.init(address, log_to_driver=False, logging_level=logging.ERROR)
    except (ConnectionError, ValueError) as error:
        raise UsageError(f"{address}: no Ray cluster there: {error}") from error
    settings = engine.settings
    if settings.model and settings.model not in list_bundled_models():
        settings = replace(settings, model=resolve_model_directory(settings.model).absolute())
    listener.on_tasks_planned(len(tasks))
    tasks = [
        replace(t, input_path=t.input_path.absolute(), output_path=t.output_path.absolute())
        for t in tasks
    ]
    if not skip_existing:
        for task in tasks:
            check_replaceable(task, options.overwrite)

    try:
        device, gpu_count = choose_worker_device(settings.device, ray.cluster_resources())
        settings = replace(settings, device=device)
        derain_photos = _derain_photos.options(num_gpus=gpu_count)
        write_segments = _write_segments.options(num_gpus=gpu_count)
        photo_tasks = [task for task in tasks if isinstance(task, PhotoTask)]
        batches = [
            photo_tasks[index : index + PHOTOS_PER_TASK]
            for index in range(0, len(photo_tasks), PHOTOS_PER_TASK)
        ]
        batches = group_by_directory(photo_tasks) if frames else batches
        photos = [
            (batch, derain_photos.remote(batch, settings, options, frames)) for batch in batches
        ]
        max_task_count, videos = TASKS_PER_CORE * int(ray.cluster_resources().get("CPU", 1)), []
        for task in (task for task in tasks if not isinstance(task, PhotoTask)):
            if skip_existing_output(task, options.overwrite, listener):
                continue
            with listener.catch_errors(task.input_path), ExitStack() as claim:
                task_options = claim.enter_context(claim_output(task, options))
                job = VideoJob.plan(task, engine, task_options)
                if job.copy_if_rain_free(engine, listener):
                    claim.close()
                    listener.on_task_done(task)
                    continue
                futures = [
                    write_segments.remote(job, settings, *run)
                    for run in job.partition_segments(max_task_count)
                ]
                videos.append((job, futures, claim.pop_all()))

        for batch, future in photos:
            with listener.catch_errors(batch[0].input_path):
                ray.get(future).replay(listener)
        for job, futures, claim in videos:
            with listener.track_task(job.task), claim:
                # the last task has read the whole video
                recorder, summary = _get_results(futures)[-1]
                recorder.replay(listener)
                job.finish(summary, listener)
    finally:
        ray.shutdown()


def _get_results(futures: list[Any]) -> list[Any]:
    try:
        return ray.get(futures)
    except ray.exceptions.RayTaskError as error:
        raise error.cause from None
