"""`unrain evaluate`."""

from functools import partial
from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

from unrain.cli import escape_unprintable, options, print_message
from unrain.core.errors import UsageError


def command(
    paths: Annotated[
        list[Path],
        Argument(metavar="SET...", help="A photo, a video, or a directory of them or of pairs."),
    ],
    truth: Annotated[
        list[Path] | None,
        Option(metavar="DIR", help="The ground truth: a directory or a file, once for each set."),
    ] = None,
    model: Annotated[
        list[str] | None,
        Option(metavar="NAME|DIR", help="Score this model's results. Repeatable."),
    ] = None,
    results: Annotated[
        list[str] | None,
        Option(metavar="NAME=DIR", help="Score another method's result files. Repeatable."),
    ] = None,
    frames: options.Frames = False,
    dry_side: Annotated[
        Literal["left", "right"] | None,
        Option(help="The ground truth's half, in images that hold a pair side by side."),
    ] = None,
    streaks: options.Streaks = 1.0,
    veil: options.Veil = 1.0,
    crop_border: Annotated[
        int, Option(min=0, metavar="PIXELS", help="Exclude this border from the scores.")
    ] = 0,
    metric: Annotated[
        list[str] | None,
        Option(metavar="NAME", help="A score for the comparison table. Repeatable."),
    ] = None,
    as_json: Annotated[bool, Option("--json", help="Print one JSON object.")] = False,
    csv: Annotated[Path | None, Option(metavar="FILE", help="Write all means as CSV.")] = None,
    markdown: Annotated[
        Path | None, Option(metavar="FILE", help="Write the comparison table as Markdown.")
    ] = None,
    latex: Annotated[
        Path | None, Option(metavar="FILE", help="Write the comparison table as LaTeX.")
    ] = None,
    report: Annotated[
        Path | None, Option(metavar="FILE.html", help="Write a page with crops of the worst cases.")
    ] = None,
    niqe_model: Annotated[
        Path | None, Option(metavar="FILE", help="NIQE's pristine model, as .json or .npz.")
    ] = None,
    overwrite: options.Overwrite = False,
    device: options.Device = "auto",
    threads: options.Threads = None,
    _verbose: options.Verbose = False,
) -> None:
    """Score images, models and other methods' results on one or more data sets.

    Several sets or methods give one table, with a row per method and a column per set. A video
    model implies --frames.
    """
    from unrain.cli.progress import create_progress_bars
    from unrain.core.atomic_write import check_overwrite, write_file_atomically
    from unrain.evaluation import formatting
    from unrain.evaluation.comparison import Method, compare_methods
    from unrain.evaluation.inputs import find_sets
    from unrain.evaluation.metrics.full_reference import describe_protocol
    from unrain.evaluation.metrics.no_reference import load_no_reference_metrics
    from unrain.evaluation.report import render_report
    from unrain.pipeline.engine import Engine, EngineSettings

    metrics = metric or []
    for name in metrics:
        if name not in formatting.METRIC_DECIMALS:
            known = ", ".join(sorted(formatting.METRIC_DECIMALS))
            raise UsageError(f"--metric {name}: expected one of {known}")
    methods = [Method(name, None, path) for name, path in map(_parse_results, results or [])]
    sets = find_sets(paths, truth or [], dry_side)
    for output_path in filter(None, [csv, markdown, latex, report]):
        check_overwrite(output_path, overwrite)
    methods += [
        Method(name, Engine(EngineSettings(name, streaks, veil, device=device, threads=threads)))
        for name in model or []
    ]
    if not methods or len(methods) * len(sets) > 1:
        methods.insert(0, Method("input"))

    protocols = [describe_protocol(crop_border)] * any(each.has_ground_truth for each in sets)
    is_requested = bool(niqe_model or {"niqe", "brisque"} & set(metrics))
    no_reference_metrics = {}
    if set_names := [each.name for each in sets if is_requested or not each.has_ground_truth]:
        loaded_metrics, description = load_no_reference_metrics(niqe_model)
        no_reference_metrics = dict.fromkeys(set_names, loaded_metrics)
        protocols.append(description)
    protocol = " ".join(protocols)

    with create_progress_bars() as progress:
        file_count = len(methods) * sum(len(each.pairs) for each in sets)
        bar = progress.add_task("scoring", total=file_count, unit="files")
        comparison = compare_methods(
            methods,
            sets,
            no_reference_metrics,
            images_as_clips=frames,
            crop_border=crop_border,
            report_progress=partial(progress.advance, bar),
        )
    for warning in comparison.list_warnings():
        print_message(warning)

    # Scores are printed first, so that an unwritable output does not lose them.
    table = formatting.build_comparison_table(comparison, metrics)
    if as_json:
        print(formatting.format_json(comparison, protocol))
    else:
        lines = formatting.format_text(table)
        if len(comparison.evaluations) == 1:
            (evaluation,) = comparison.evaluations.values()
            lines = formatting.format_text(formatting.build_item_table(evaluation))
            lines += formatting.describe_worst_frames(evaluation)
        print(*map(escape_unprintable, lines), protocol, sep="\n")
    for path, render in (
        (csv, partial(formatting.format_csv, comparison)),
        (markdown, partial(formatting.format_markdown, table)),
        (latex, partial(formatting.format_latex, table)),
        (report, partial(render_report, comparison, metrics, protocol)),
    ):
        if path:
            with write_file_atomically(path, overwrite) as temporary_path:
                temporary_path.write_text(render(), "utf-8", "replace")


def _parse_results(value: str) -> tuple[str, Path]:
    name, _, directory = value.partition("=")
    if not name or not directory:
        raise UsageError(f"--results {value}: expected NAME=DIR")
    return name, Path(directory).expanduser()
