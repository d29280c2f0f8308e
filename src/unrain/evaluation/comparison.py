"""Evaluates several methods on several data sets."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from unrain.core.errors import InputError, UsageError
from unrain.datasets.results import match_results
from unrain.evaluation.evaluator import Evaluation, Evaluator
from unrain.evaluation.inputs import EvaluationSet
from unrain.evaluation.metrics.no_reference import NoReferenceMetric
from unrain.pipeline.engine import Engine


@dataclass(frozen=True)
class Method:
    """A model's `engine`, or another tool's `results_directory`. With neither, the input."""

    name: str
    engine: Engine | None = None
    results_directory: Path | None = None


@dataclass(frozen=True)
class Comparison:
    """The evaluation of each method on each set, by (method name, set name)."""

    method_names: list[str]
    sets: Sequence[EvaluationSet]
    evaluators: dict[tuple[str, str], Evaluator]
    evaluations: dict[tuple[str, str], Evaluation]

    def list_warnings(self) -> list[str]:
        """Returns a message for each set that merges several, and for each cropped result set."""
        warnings = [
            f"{each.name}: its {each.subset_count} data sets are averaged together; "
            "give each as an argument for a column of its own"
            for each in self.sets
            if each.subset_count > 1
        ]
        for (method_name, set_name), evaluation in self.evaluations.items():
            if cropped_count := sum(item.is_cropped for item in evaluation.items):
                warnings.append(
                    f"{method_name} on {set_name}: {cropped_count} of {len(evaluation.items)} "
                    "results are cropped to a size multiple, and were compared with the top left "
                    "of their ground truth"
                )
        return warnings


def compare_methods(
    methods: Sequence[Method],
    sets: Sequence[EvaluationSet],
    no_reference_metrics: Mapping[str, Mapping[str, NoReferenceMetric]],
    *,
    images_as_clips: bool = False,
    crop_border: int = 0,
    report_progress: Callable[[int], None] = lambda _: None,
) -> Comparison:
    """Scores each of `methods` on each of `sets`, adding `no_reference_metrics` by set name.

    `images_as_clips`, `crop_border` and `report_progress` are as for `Evaluator`. A video model
    implies `images_as_clips` for itself only. All result files are matched before any is scored.
    """
    names = [method.name for method in methods]
    if repeated := [name for name in names if names.count(name) > 1]:
        raise UsageError(f"two methods are named {repeated[0]}")
    evaluators = {
        (method.name, each.name): Evaluator(
            method.engine,
            images_as_clips
            or bool(method.engine and method.engine.video_model.model_spec.frame_count > 1),
            each.has_ground_truth,
            no_reference_metrics.get(each.name, {}),
            _find_results(method.results_directory, each, len(sets)),
            crop_border,
        )
        for method in methods
        for each in sets
    }
    evaluations = {
        (name, each.name): evaluators[name, each.name].evaluate(each.pairs, report_progress)
        for name in names
        for each in sets
    }
    return Comparison(names, sets, evaluators, evaluations)


def _find_results(
    directory: Path | None, evaluation_set: EvaluationSet, set_count: int
) -> dict[Path, Path]:
    if directory is None:
        return {}
    if (subdirectory := directory / evaluation_set.name).is_dir():
        directory = subdirectory
    elif set_count > 1:
        raise InputError(
            f"{subdirectory}: no such directory; with several sets, each needs a subdirectory "
            "of results"
        )
    return match_results(evaluation_set.pairs, directory)
