"""The main command."""

from fractions import Fraction
from functools import partial
from pathlib import Path
from typing import Annotated

from typer import Argument, BadParameter, Exit, Option

from unrain.cli import options
from unrain.core.errors import UsageError
from unrain.media.video.timecode import TIMECODE

STDIN_FILENO, STDOUT_FILENO = 0, 1


def parse_seconds(text: str | float) -> float:
    """Returns `text` in seconds: `90`, `1:30` and `0:01:30` are equal."""
    try:
        parts = [float(part) for part in str(text).split(":")]
    except ValueError as error:
        raise BadParameter(f"{text}: expected seconds, M:SS or H:MM:SS") from error
    if len(parts) > 3:
        raise BadParameter(f"{text}: expected seconds, M:SS or H:MM:SS")
    return float(sum(part * 60**power for power, part in enumerate(reversed(parts))))


def parse_start(text: str | float) -> float | str:
    """Returns `text` unchanged if it is an SMPTE timecode, and otherwise in seconds."""
    return str(text) if TIMECODE.fullmatch(str(text)) else parse_seconds(text)


def parse_frame_rate(text: str) -> Fraction:
    """Parses `24`, `30000/1001` or `29.97`, which is the usual abbreviation of 30000/1001."""
    try:
        rate = Fraction(text)
    except (ValueError, ZeroDivisionError) as error:
        raise BadParameter(f"{text}: expected a number or a fraction") from error
    ntsc_rate = Fraction(round(rate) * 1000, 1001)
    is_ntsc = round(rate) in (24, 30, 48, 60, 120) and abs(rate - ntsc_rate) < 0.005
    return ntsc_rate if is_ntsc else rate.limit_denominator(10_000)


def _show_version(requested: bool) -> None:
    if requested:
        from importlib.metadata import version

        print(f"unrain {version('unrain')}")
        raise Exit


def command(
    inputs: Annotated[
        list[str],
        Argument(
            metavar="INPUT...",
            help="Photos, videos or directories; or one URL, one camera, or - for a pipe.",
        ),
    ],
    output: Annotated[
        str | None,
        Option(
            "-o",
            "--output",
            metavar="OUT",
            help="The result: a file, a directory, a URL, or - for a pipe.",
        ),
    ] = None,
    streaks: options.Streaks = 1.0,
    veil: options.Veil = 1.0,
    force_veil: Annotated[
        bool,
        Option("--force-veil", help="Remove all veil, even a uniform one, with or without rain."),
    ] = False,
    assume_rain: Annotated[
        bool, Option("--assume-rain", help="Remove streaks even where no rain is detected.")
    ] = False,
    model: options.Model = None,
    frames: options.Frames = False,
    compare: Annotated[
        bool, Option("--compare", help="Write before, after and the removed layer side by side.")
    ] = False,
    overwrite: options.Overwrite = False,
    output_format: Annotated[
        str | None,
        Option(
            "--format", metavar="SUFFIX", help="Save photos (png...) or videos (mp4...) as this."
        ),
    ] = None,
    codec: Annotated[
        str | None,
        Option(
            metavar="C",
            help="h264, hevc, vp9, av1, prores[:PROFILE], dnxhr[:PROFILE], ffv1 (lossless), "
            "or any other encoder in PyAV.",
        ),
    ] = None,
    crf: Annotated[
        int | None, Option(metavar="N", help="The encoder's quality; lower is better and larger.")
    ] = None,
    start: Annotated[
        object,  # float | str, which Typer cannot declare
        Option(
            parser=parse_start,
            metavar="T",
            help="Begin a video here: seconds, M:SS, or a timecode HH:MM:SS:FF.",
        ),
    ] = 0.0,
    duration: Annotated[
        float | None,
        Option(parser=parse_seconds, metavar="T", help="Derain only this much of a video."),
    ] = None,
    fps: Annotated[
        Fraction | None,
        Option(
            parser=parse_frame_rate,
            metavar="RATE",
            help="The frame rate of an image sequence.  [default: 25]",
        ),
    ] = None,
    rain_layer: Annotated[
        Path | None,
        Option(metavar="FILE", help="Also write what was removed: the input minus the result."),
    ] = None,
    mask: Annotated[
        Path | None,
        Option(metavar="FILE", help="An image, white where nothing may change. Gray blends."),
    ] = None,
    causal: Annotated[
        bool, Option("--causal", help="Look at no future frame: less delay, a little more rain.")
    ] = False,
    reconnect: Annotated[
        float, Option(min=0, metavar="SECONDS", help="How long to wait for a broken live source.")
    ] = 30,
    ca_file: Annotated[
        Path | None,
        Option(metavar="FILE", help="Trust this PEM certificate for https, rtsps and rtmps."),
    ] = None,
    input_size: Annotated[
        str | None,
        Option(metavar="WxH", help="The frame size of a camera, or of rgb24 frames on a pipe."),
    ] = None,
    input_rate: Annotated[
        str | None,
        Option(metavar="FPS", help="The frame rate of a camera, or of rgb24 frames on a pipe."),
    ] = None,
    watch: Annotated[
        bool, Option("--watch", help="Keep running, and derain each file once it is complete.")
    ] = False,
    settle: Annotated[
        float,
        Option(min=0, metavar="SECONDS", help="With --watch: how long a file must stay unchanged."),
    ] = 2,
    json_lines: Annotated[
        bool, Option("--json", help="Write one JSON line per input to standard output.")
    ] = False,
    ray: Annotated[
        str | None, Option(metavar="ADDRESS", help="Spread the work over this Ray cluster.")
    ] = None,
    device: options.Device = "auto",
    threads: options.Threads = None,
    _verbose: options.Verbose = False,
    _: Annotated[
        bool, Option("--version", callback=_show_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    """Remove rain streaks and rain veil from photos and videos.

    Without -o, street.mp4 gives street.unrain.mp4 and trip/ gives trip.unrain/.
    """
    import cv2

    from unrain.cli.progress import ProgressDisplay
    from unrain.jobs.batch import run_tasks
    from unrain.jobs.job import OutputOptions
    from unrain.jobs.planning import (
        check_editing_options,
        check_not_input,
        get_file_identity,
        plan_tasks,
    )
    from unrain.media.image.mask import read_mask
    from unrain.media.url import PIPE, is_live
    from unrain.pipeline.engine import Engine, EngineSettings

    cv2.setNumThreads(1)  # whole frames and photos are shared among the cores instead
    assert isinstance(start, float | str)
    output_options = OutputOptions(compare, overwrite, codec, crf, start, duration, fps, rain_layer)
    mask_pixels = read_mask(mask) if mask else None
    engine = Engine(
        EngineSettings(
            model, streaks, veil, force_veil, causal, mask_pixels, device, threads, assume_rain
        )
    )
    other_inputs = [mask] if mask else []
    formats = [output_format] if output_format else []
    has_live_endpoint = any(map(is_live, [*inputs, output or ""]))
    if json_lines and (output or inputs[0]) == PIPE:
        raise UsageError("--json and the result cannot share standard output; pass -o FILE")
    if (watch or has_live_endpoint) and (rain_layer or fps):
        raise UsageError("--watch, cameras, streams and pipes take no --rain-layer or --fps")
    display = ProgressDisplay(json_lines=json_lines, announce_results=watch)
    if watch:
        from unrain.cli.watch import run_watch
        from unrain.jobs.watch import DirectoryWatcher

        if len(inputs) > 1 or has_live_endpoint or frames or ray:
            raise UsageError("--watch takes one directory, and no --frames, --ray or live output")
        output_path = Path(output) if output else None
        watcher = DirectoryWatcher(
            Path(inputs[0]), output_path, formats, engine, output_options, display, other_inputs
        )
        raise Exit(run_watch(watcher, settle, display))
    if has_live_endpoint:
        from unrain.cli.photo_pipe import is_photo_pipe, run_photo_pipe

        input_files = [STDIN_FILENO if name == PIPE else Path(name) for name in inputs]
        check_not_input(
            STDOUT_FILENO if output in (None, PIPE) else Path(output),
            {*map(get_file_identity, input_files), *map(get_file_identity, other_inputs)},
        )
        if (
            len(inputs) == 1
            and not input_size
            and is_photo_pipe(inputs[0], output or PIPE, output_format)
        ):
            run_photo_pipe(inputs[0], output or PIPE, formats, engine, output_options, display)
            raise Exit(display.finish())
        from unrain.cli.live import run_live
        from unrain.media.video.live import LiveOptions

        live_options = LiveOptions(output_format, reconnect, ca_file, input_size, input_rate)
        with display:
            return run_live(inputs, output, live_options, engine, output_options, display)
    run = run_tasks
    if ray:
        options.require_extra("ray", "--ray", "ray")
        from unrain.jobs.ray import run_on_cluster

        run = partial(run_on_cluster, ray)
    with display:
        paths = [Path(name) for name in inputs]
        tasks = plan_tasks(
            paths,
            Path(output) if output else None,
            formats,
            display,
            other_inputs=other_inputs,
            frames=frames,
        )
        check_editing_options(tasks, output_options, other_inputs)
        is_batch = len(paths) > 1 or paths[0].is_dir()
        run(
            tasks,
            engine,
            output_options,
            display,
            skip_existing=is_batch,
            frames=frames and is_batch,
        )
    raise Exit(display.finish())
