"""Selects the input files and assigns their output paths."""

import os
import re
import stat
from collections import Counter
from collections.abc import Callable, Iterator, Sequence, Set
from dataclasses import replace
from pathlib import Path

from unrain.core.atomic_write import check_overwrite
from unrain.core.errors import InputError, OutputError, UnrainError, UsageError
from unrain.jobs.job import FileTask, JobListener, OutputOptions, PhotoTask, VideoTask
from unrain.media.frame_pattern import IMAGE_ENCODERS, is_pattern, list_frame_files
from unrain.media.image.reader import read_photo_size
from unrain.media.listing import PHOTO_SUFFIXES, VIDEO_SUFFIXES, list_files

OUTPUT_MARKER = ".unrain"
# Camera raw files, previews, thumbnails and partial downloads: decodable, but not inputs.
SIDECAR_SUFFIXES = re.compile(
    r"\.(arw|cr2|cr3|dng|nef|orf|pef|srw|lrf|lrv|thm|part)", re.IGNORECASE
)


def plan_tasks(
    inputs: Sequence[Path],
    output: Path | None,
    formats: Sequence[str],
    listener: JobListener,
    *,
    force_directory: bool = False,
    other_inputs: Sequence[Path] = (),
    frames: bool = False,
) -> list[FileTask]:
    """Returns one task for each file in `inputs`, which holds files and directories.

    `output` is the output file or directory; `force_directory` rules out a file. Each of `formats`
    is a suffix for the results of its kind, photos or videos. No two tasks share an output path,
    and none replaces an input or one of `other_inputs`. `listener` receives the rejected files.
    With `frames`, one directory whose `output` is a video or a pattern is an image sequence.
    """
    suffixes = parse_formats(formats)
    inputs = list(dict.fromkeys(inputs))
    is_single_input = len(inputs) == 1
    is_output_file = bool(is_single_input and output and output.suffix and not output.is_dir())
    is_clip = frames and output and (is_pattern(output) or output.suffix.lower() in VIDEO_SUFFIXES)
    is_output_file = (
        is_output_file and not force_directory and bool(is_clip or not inputs[0].is_dir())
    )
    if output and not is_output_file and output.exists() and not output.is_dir():
        raise UsageError(f"{output}: is a file, but a directory is needed for the results")
    if is_output_file and output and suffixes - {output.suffix.lower()}:
        raise UsageError(f"{output}: its name does not agree with the format {formats[0]}")

    path_pairs = []
    for path in inputs:
        if path.is_dir() and not is_output_file:
            directory = get_output_directory(path, output, is_single_input)
            path_pairs += [
                (file, directory / file.relative_to(path))
                for file in _list_media_files(path, output or directory, listener)
            ]
        elif output:
            path_pairs.append((path, output if is_output_file else output / path.name))
        else:
            path_pairs.append((path, path.parent / f"{path.stem}{OUTPUT_MARKER}{path.suffix}"))
    if not output:  # `unrain *.jpg` run again also names the results of the first run
        output_paths = {output_path for _, output_path in path_pairs}
        path_pairs = [
            (input_path, output_path)
            for input_path, output_path in path_pairs
            if input_path not in output_paths
        ]

    tasks = []
    for input_path, output_path in path_pairs:
        try:
            tasks.append(create_task(input_path, output_path))
        except UnrainError as error:
            listener.on_task_failed(input_path, error)
    if suffixes and tasks:
        _check_formats_apply(tasks, suffixes)
        tasks = apply_formats(tasks, suffixes)
    input_paths = [*other_inputs, *(input_path for input_path, _ in path_pairs)]
    return list(_reject_conflicts(tasks, input_paths, listener))


def parse_formats(formats: Sequence[str]) -> set[str]:
    """Returns the suffixes for `formats`, such as `.png` for `PNG`. Raises UsageError."""
    suffixes = {"." + name.lower().lstrip(".") for name in formats}
    for suffix in suffixes - PHOTO_SUFFIXES - VIDEO_SUFFIXES:
        raise UsageError(f"format {suffix[1:]}: not a photo or video format that unrain writes")
    return suffixes


def create_task(input_path: Path, output_path: Path) -> FileTask:
    """Returns a PhotoTask or a VideoTask for `output_path`, by the content of `input_path`."""
    is_sequence = is_pattern(input_path) or input_path.is_dir()
    if not is_sequence and (size := read_photo_size(input_path)):
        return PhotoTask(input_path, output_path, size[0] * size[1])
    return VideoTask(input_path, output_path)


def get_output_directory(directory: Path, output: Path | None, is_single_input: bool) -> Path:
    """Returns where the results of the input `directory` go, given the user's `output`."""
    if directory.name in ("", ".."):
        directory = Path(os.path.abspath(directory))
    if output is None:
        return directory.parent / (directory.name + OUTPUT_MARKER)
    return output if is_single_input else output / directory.name


def list_input_files(
    directory: Path, output_directory: Path, on_error: Callable[[OSError], None] | None = None
) -> list[Path]:
    """Returns the files under `directory`, except the results of earlier runs.

    A result has `.unrain` in its relative path, or lies in `output_directory`. `on_error` receives
    the error of each unreadable subdirectory.
    """
    real_directory, real_output = directory.resolve(), output_directory.resolve()
    if real_output == real_directory:
        raise UsageError(f"{directory}: the output directory must not be the input directory")
    is_inside_output = real_directory.is_relative_to(real_output)
    return [
        path
        for path in list_files(directory, None, on_error=on_error)
        if not any(
            OUTPUT_MARKER in Path(part).suffixes[-2:] for part in path.relative_to(directory).parts
        )
        and (is_inside_output or not path.parent.resolve().is_relative_to(real_output))
    ]


def _list_media_files(directory: Path, output_directory: Path, listener: JobListener) -> list[Path]:
    def report_error(error: OSError) -> None:
        path = Path(error.filename)
        listener.on_task_failed(path, InputError(f"{path}: {error.strerror}"))

    paths = list(filter(is_media_file, list_input_files(directory, output_directory, report_error)))
    if not paths:
        listener.on_task_failed(directory, InputError(f"{directory}: holds no photos or videos"))
    return paths


def is_media_file(path: Path) -> bool:
    """Tests the suffix of `path`, so that a damaged file is reported, and then its content."""
    if path.suffix.lower() in PHOTO_SUFFIXES | VIDEO_SUFFIXES:
        return True
    if SIDECAR_SUFFIXES.fullmatch(path.suffix):
        return False
    from unrain.media.video.reader import VideoReader

    try:
        if not read_photo_size(path):
            VideoReader.open(path).container.close()
    except InputError:
        return False
    return True


def _check_formats_apply(tasks: list[FileTask], suffixes: set[str]) -> None:
    is_photo = {isinstance(task, PhotoTask) for task in tasks}
    if is_photo.isdisjoint(suffix in PHOTO_SUFFIXES for suffix in suffixes):
        kind = "photos" if True in is_photo else "videos"
        raise UsageError(f"format {min(suffixes)[1:]}: does not suit the inputs, which are {kind}")


def apply_formats(tasks: list[FileTask], suffixes: set[str]) -> list[FileTask]:
    """Returns `tasks` with each output's suffix changed to the one in `suffixes` for its kind.

    `a.jpg` gives `a.png`, unless `a.png` is also an input: then it gives `a.jpg.png`.
    """
    suffix_by_type: dict[type[FileTask], str] = {
        PhotoTask if suffix in PHOTO_SUFFIXES else VideoTask: suffix for suffix in suffixes
    }
    new_suffixes = [suffix_by_type.get(type(task)) for task in tasks]
    stem_counts = Counter((task.output_path.with_suffix(""), type(task)) for task in tasks)
    renamed_tasks = []
    for task, suffix in zip(tasks, new_suffixes, strict=True):
        output_path = task.output_path
        if suffix and output_path.suffix.lower() != suffix:
            is_unique = stem_counts[output_path.with_suffix(""), type(task)] == 1
            output_path = output_path.with_name(
                (output_path.stem if is_unique else output_path.name) + suffix
            )
        renamed_tasks.append(replace(task, output_path=output_path))
    return renamed_tasks


def _reject_conflicts(
    tasks: list[FileTask], input_paths: list[Path], listener: JobListener
) -> Iterator[FileTask]:
    input_identities = _get_input_identities(input_paths)
    input_by_output: dict[Path, Path] = {}
    for task in tasks:
        first_input = input_by_output.setdefault(task.output_path.resolve(), task.input_path)
        try:
            for path in list_frame_files(task.output_path):
                check_not_input(path, input_identities)
            if first_input != task.input_path:
                raise OutputError(
                    f"{task.input_path}: its result would have the same name as that of "
                    f"{first_input}"
                )
        except OutputError as error:
            listener.on_task_failed(task.input_path, error)
        else:
            yield task


def check_editing_options(
    tasks: Sequence[FileTask], options: OutputOptions, other_inputs: Sequence[Path]
) -> None:
    """Raises unless the `frame_rate` and `rain_layer` of `options` apply to all `tasks`.

    The rain layer must not replace the result, an input or one of `other_inputs`.
    """
    if options.frame_rate and not all(
        is_pattern(task.input_path) or task.input_path.is_dir() for task in tasks
    ):
        raise UsageError("--fps applies only to an image sequence that is read as a video")
    if not (layer := options.rain_layer) or not tasks:
        return
    if len(tasks) > 1:
        raise UsageError(f"--rain-layer takes one input, not {len(tasks)}")
    output = tasks[0].output_path
    layer_type, output_type = (
        (is_pattern(path), path.suffix.lower() in PHOTO_SUFFIXES | IMAGE_ENCODERS.keys())
        for path in (layer, output)
    )
    if layer_type != output_type or layer.resolve() == output.resolve():
        raise UsageError(f"{layer}: expected another video, pattern or image, as {output} is")
    for path in list_frame_files(layer):
        check_not_input(path, _get_input_identities([tasks[0].input_path, *other_inputs]))
        check_overwrite(path, options.overwrite)


def _get_input_identities(paths: Sequence[Path]) -> set[object]:
    return {get_file_identity(file) for path in paths for file in list_frame_files(path)}


def check_not_input(output: Path | int, input_identities: Set[object]) -> None:
    """Raises OutputError if `output`, a path or a file descriptor, is one of the input files.

    `input_identities` holds the `get_file_identity` of each input.
    """
    identity = get_file_identity(output)
    if identity is not None and identity in input_identities:
        name = output if isinstance(output, Path) else "standard output"
        raise OutputError(f"{name}: writing it would replace an input")


def get_file_identity(file: Path | int) -> object:
    """Returns a value that is equal for all links to `file`, a path or a file descriptor.

    Returns None unless `file` is an existing regular file.
    """
    try:
        status = os.stat(file)
    except OSError:
        return None
    return (status.st_dev, status.st_ino) if stat.S_ISREG(status.st_mode) else None
