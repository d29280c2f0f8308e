"""Renders a comparison as one self-contained HTML page: tables, and side-by-side crops."""

import base64
from collections.abc import Iterator, Sequence
from html import escape
from itertools import islice

import cv2

from unrain.core.arrays import UInt8Array
from unrain.datasets.pairs import group_sequences
from unrain.evaluation.comparison import Comparison
from unrain.evaluation.formatting import Table, build_comparison_table, build_item_table
from unrain.evaluation.inputs import EvaluationSet
from unrain.evaluation.samples import EvaluationSample

WORST_CASE_COUNT, CROP_SIZE = 6, 320
PREVIEW_FRAME_INDEX = 4  # for clips without ground truth
STYLE = """
body { font: 15px system-ui; margin: 2em auto; max-width: 1400px; padding: 0 1em }
table { border-collapse: collapse } th, td { padding: .2em .8em; text-align: right }
td:first-child, th:first-child { text-align: left; overflow-wrap: anywhere }
tr:nth-child(even) { background: #8881 }
figure { display: inline-block; margin: 0 8px 8px 0 }
"""


def render_report(comparison: Comparison, metrics: Sequence[str], protocol: str) -> str:
    """Returns the page for `comparison`, with `metrics` in its first table and `protocol` below.

    The worst cases are those of the last method. Every method runs again to produce their crops.
    """
    parts = [
        '<!doctype html><meta charset="utf-8"><title>unrain evaluation</title>',
        f"<style>{STYLE}</style><h1>Evaluation</h1>",
        _render_table(build_comparison_table(comparison, metrics)),
        *(f"<p>{escape(text)}</p>" for text in [protocol, *comparison.list_warnings()]),
    ]
    for each in comparison.sets:
        parts.append(f"<h2>{escape(each.name)}</h2>")
        for name in comparison.method_names:
            table = _render_table(build_item_table(comparison.evaluations[name, each.name]))
            parts.append(f"<details><summary>All scores: {escape(name)}</summary>{table}</details>")
        parts += _render_worst_cases(comparison, each)
    return "\n".join(parts)


def _render_table(table: Table) -> str:
    rows = (
        "".join(f"<{tag}>{escape(cell)}</{tag}>" for cell in row)
        for index, row in enumerate(table)
        for tag in ["td" if index else "th"]
    )
    return "<table>" + "".join(f"<tr>{row}</tr>" for row in rows) + "</table>"


def _render_worst_cases(comparison: Comparison, evaluation_set: EvaluationSet) -> Iterator[str]:
    ranked_name = comparison.method_names[-1]
    evaluation = comparison.evaluations[ranked_name, evaluation_set.name]
    if evaluation_set.has_ground_truth:
        criterion, items = "luma PSNR", evaluation.sort_worst_first("psnr_y")
    else:
        criterion = "NIQE"
        items = sorted(evaluation.items, key=lambda item: -item.scores.get("niqe", 0))
    yield f"<h3>Worst cases of {escape(ranked_name)}, by {criterion}</h3>"
    for item in items[:WORST_CASE_COUNT]:
        preview_index = min(PREVIEW_FRAME_INDEX, item.frame_count - 1)
        index = item.worst_frame_indices.get("psnr_y", preview_index)
        preceding = evaluation.items[: evaluation.items.index(item)]
        set_index = sum(each.frame_count for each in preceding) + index
        samples = {
            name: _read_sample(comparison, name, evaluation_set, set_index)
            for name in comparison.method_names
        }
        sample = samples[ranked_name]
        images = {"input": sample.input} | {name: each.prediction for name, each in samples.items()}
        captioned = [(caption, image.to_rgb8()) for caption, image in images.items()]
        if sample.ground_truth:
            captioned.append(("ground truth", sample.ground_truth.to_rgb8()))
        reference = sample.ground_truth or sample.input
        region = _find_largest_difference(sample.prediction.to_rgb8(), reference.to_rgb8())
        yield f"<h4>{escape(item.name)}{f', frame {index}' if item.frame_count > 1 else ''}</h4>"
        yield from (_render_figure(caption, pixels[region]) for caption, pixels in captioned)


def _read_sample(
    comparison: Comparison, method_name: str, evaluation_set: EvaluationSet, index: int
) -> EvaluationSample:
    """Returns frame `index` of the whole set, since methods may group its files differently."""
    key = method_name, evaluation_set.name
    evaluator, items = comparison.evaluators[key], comparison.evaluations[key].items
    sequences = group_sequences(evaluation_set.pairs, evaluator.images_as_clips)
    for item, sequence in zip(items, sequences, strict=True):
        if index < item.frame_count:
            return next(islice(evaluator.iterate_samples(sequence), index, None))
        index -= item.frame_count
    raise IndexError(f"{evaluation_set.name} has too few frames")


def _find_largest_difference(image: UInt8Array, reference: UInt8Array) -> tuple[slice, slice]:
    difference = cv2.absdiff(image, reference).max(axis=2)
    sums = cv2.boxFilter(difference, cv2.CV_32F, (CROP_SIZE, CROP_SIZE), anchor=(0, 0))
    row_count, column_count = (max(1, size - CROP_SIZE + 1) for size in sums.shape)
    left, top = cv2.minMaxLoc(sums[:row_count, :column_count])[3]
    return slice(top, top + CROP_SIZE), slice(left, left + CROP_SIZE)


def _render_figure(caption: str, rgb: UInt8Array) -> str:
    png = cv2.imencode(".png", cv2.cvtColor(rgb, cv2.COLOR_RGB2BGR))[1]
    source = f"data:image/png;base64,{base64.b64encode(png.tobytes()).decode()}"
    return f'<figure><img src="{source}" alt=""><figcaption>{escape(caption)}</figcaption></figure>'
