"""Formats evaluations as text, JSON, CSV, Markdown and LaTeX."""

import csv
import io
import json
import re
from collections.abc import Sequence

from unrain.evaluation.comparison import Comparison
from unrain.evaluation.evaluator import WORST_FRAME_SIGNS, Evaluation, Scores

Table = list[list[str]]  # a header row first; the first column holds names

METRIC_DECIMALS = {
    **dict.fromkeys(["psnr_y", "psnr_rgb", "worst_psnr_y", "flicker", "brisque"], 2),
    **dict.fromkeys(["ssim_y", "ssim_rgb", "rain_left"], 4),
    **dict.fromkeys(["erased_ppm", "worst_erased_ppm"], 0),
    **dict.fromkeys(["niqe", "streaks_removed"], 3),
}
FULL_REFERENCE_DEFAULTS = ("psnr_y", "ssim_y", "erased_ppm")
NO_REFERENCE_DEFAULTS = ("niqe", "streaks_removed")
LATEX_ESCAPES = str.maketrans(
    {char: f"\\{char}" for char in "&%$#_{}"}
    | {char: f"{{{char}}}" for char in "[*"}  # after a row's \\, these would be its arguments
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "\n": " "}
)


def build_comparison_table(comparison: Comparison, metrics: Sequence[str] = ()) -> Table:
    """Returns a row per method and a column per set, whose cells join `metrics` with slashes.

    Empty `metrics` selects the defaults for each set. A metric that no method has is omitted.
    """
    columns = [["method", *comparison.method_names]]
    for each in comparison.sets:
        means = [comparison.evaluations[name, each.name].mean for name in comparison.method_names]
        defaults = FULL_REFERENCE_DEFAULTS if each.has_ground_truth else NO_REFERENCE_DEFAULTS
        shown = [name for name in metrics or defaults if any(name in mean for mean in means)]
        cells = (" / ".join(_format_score(mean, name) for name in shown) for mean in means)
        columns.append([f"{each.name} ({' / '.join(shown) or 'no scores'})", *cells])
    return [list(row) for row in zip(*columns, strict=True)]


def build_item_table(evaluation: Evaluation) -> Table:
    """Returns a row per item of `evaluation` and one of means, with a column per metric."""
    mean = evaluation.mean
    rows = [*((item.name, item.scores) for item in evaluation.items), ("mean", mean)]
    return [
        ["name", *mean],
        *([name, *(_format_score(scores, metric) for metric in mean)] for name, scores in rows),
    ]


def describe_worst_frames(evaluation: Evaluation) -> list[str]:
    """Returns a line per metric that locates the worst photo or frame of `evaluation`."""
    mean, lines = evaluation.mean, []
    for metric in WORST_FRAME_SIGNS:
        if mean.get(f"worst_{metric}"):
            item = evaluation.sort_worst_first(metric)[0]
            frame = f", frame {item.worst_frame_indices[metric]}" if item.frame_count > 1 else ""
            score = _format_score(mean, f"worst_{metric}")
            lines.append(f"worst {metric}: {score} in {item.name}{frame}")
    return lines


def format_text(table: Table) -> list[str]:
    """Returns the lines of `table`, with aligned columns."""
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    return [
        "  ".join([name.ljust(widths[0]), *map(str.rjust, cells, widths[1:], strict=True)])
        for name, *cells in table
    ]


def format_markdown(table: Table) -> str:
    """Returns `table` as a GitHub Markdown table, with markup in its cells escaped."""
    markup = re.compile(r"[\\`*\[\]<>|&~$]|(?<![^\W_])_|_(?![^\W_])")
    header, *rows = (
        "| " + " | ".join(markup.sub(r"\\\g<0>", " ".join(cell.split())) for cell in row) + " |"
        for row in table
    )
    return "\n".join([header, "|---|" + "--:|" * (len(table[0]) - 1), *rows, ""])


def format_latex(table: Table) -> str:
    """Returns `table` as a `tabular` environment that needs no package."""
    header, *rows = (
        " & ".join(cell.translate(LATEX_ESCAPES) for cell in row) + r" \\" for row in table
    )
    begin = rf"\begin{{tabular}}{{l{'c' * (len(table[0]) - 1)}}}"
    return "\n".join([begin, r"\hline", header, r"\hline", *rows, r"\hline", r"\end{tabular}", ""])


def format_csv(comparison: Comparison) -> str:
    """Returns a row per method of `comparison`, and a column `SET/METRIC` for every score."""
    rows = [
        {"method": _escape_formula(name)}
        | {
            _escape_formula(f"{each.name}/{metric}"): score
            for each in comparison.sets
            for metric, score in comparison.evaluations[name, each.name].mean.items()
        }
        for name in comparison.method_names
    ]
    output = io.StringIO()
    columns = list(dict.fromkeys(column for row in rows for column in row))
    writer = csv.DictWriter(output, columns, lineterminator="\n")
    writer.writeheader()
    writer.writerows(rows)
    return output.getvalue()


def format_json(comparison: Comparison, protocol: str) -> str:
    """Returns the object that `unrain evaluate --json` prints. Its keys are a public interface.

    If `comparison` has one evaluation, its `mean` and `items` are also at the top level.
    """
    evaluations = [
        {
            "method": method_name,
            "set": set_name,
            "mean": evaluation.mean,
            "items": [
                {
                    "name": item.name,
                    "frames": item.frame_count,
                    "scores": item.scores,
                    "worst_frames": item.worst_frame_indices,
                }
                for item in evaluation.items
            ],
        }
        for (method_name, set_name), evaluation in comparison.evaluations.items()
    ]
    top_level_keys = ("mean", "items") if len(evaluations) == 1 else ()
    top_level = {key: evaluations[0][key] for key in top_level_keys}
    return json.dumps({"protocol": protocol, **top_level, "evaluations": evaluations})


def _format_score(scores: Scores, metric: str) -> str:
    return f"{scores[metric]:.{METRIC_DECIMALS[metric]}f}" if metric in scores else "-"


def _escape_formula(text: str) -> str:
    """Keeps a spreadsheet from evaluating `text`."""
    return f"'{text}" if text.startswith(("=", "+", "-", "@", "\t", "\r")) else text
