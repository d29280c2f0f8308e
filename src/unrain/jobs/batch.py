"""Runs a list of tasks. A task that fails does not stop the others."""

from collections.abc import Sequence
from itertools import groupby
from operator import attrgetter

from unrain.jobs.image import derain_frames, derain_photo
from unrain.jobs.job import FileTask, JobListener, OutputOptions, PhotoTask
from unrain.jobs.outputs import claim_output, skip_existing_output
from unrain.media.frame_pattern import IMAGE_ENCODERS
from unrain.pipeline.engine import Engine

# Photos up to this size run in parallel. A larger one runs alone and uses all threads.
SMALL_PHOTO_PIXELS = 4_000_000


def derain_file(
    task: FileTask,
    engine: Engine,
    options: OutputOptions,
    listener: JobListener,
) -> None:
    """Derains the photo or video of `task` with `engine`, while holding the lock on its output.

    `listener` receives progress and warnings; errors are raised.
    """
    with claim_output(task, options) as options:
        if isinstance(task, PhotoTask):
            derain_photo(task, engine, options, listener)
        elif task.output_path.suffix.lower() in IMAGE_ENCODERS:
            from unrain.jobs.video_images import derain_video_to_images

            derain_video_to_images(task, engine, options, listener)
        else:
            from unrain.jobs.video import derain_video  # photos start sooner without PyAV

            derain_video(task, engine, options, listener)


def group_by_directory(tasks: Sequence[PhotoTask]) -> list[list[PhotoTask]]:
    """Returns one list of `tasks` for each input directory, in their original order."""
    get_directory = attrgetter("input_path.parent")
    return [list(clip) for _, clip in groupby(sorted(tasks, key=get_directory), get_directory)]


def run_tasks(
    tasks: Sequence[FileTask],
    engine: Engine,
    options: OutputOptions,
    listener: JobListener,
    *,
    skip_existing: bool,
    frames: bool = False,
) -> None:
    """Runs `tasks` with `engine`, and reports each outcome to `listener`.

    With `skip_existing`, an existing output is skipped instead of being an error. With `frames`,
    the photos of each directory are one clip.
    """

    def run_task(task: FileTask) -> None:
        if not (skip_existing and skip_existing_output(task, options.overwrite, listener)):
            with listener.track_task(task):
                derain_file(task, engine, options, listener)

    listener.on_tasks_planned(len(tasks))
    photo_tasks = [task for task in tasks if isinstance(task, PhotoTask)]
    if frames:
        for clip in group_by_directory(photo_tasks):
            with listener.catch_errors(clip[0].input_path.parent):
                derain_frames(clip, engine, options, listener)
    else:
        photo_tasks = [task for task in photo_tasks if task.pixel_count <= SMALL_PHOTO_PIXELS]
        list(engine.pool.map(run_task, photo_tasks))
    finished_tasks = set(photo_tasks)
    for task in tasks:
        if task not in finished_tasks:
            run_task(task)
