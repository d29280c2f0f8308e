"""The evaluation loop: scores the photos and clips of one data set for one method."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from statistics import fmean

import numpy as np

from unrain.core.errors import InputError
from unrain.datasets.pairs import MediaPair, group_sequences
from unrain.evaluation.metrics.full_reference import (
    compute_erased_ppm,
    compute_luma,
    compute_psnr,
    compute_ssim,
)
from unrain.evaluation.metrics.no_reference import NO_REFERENCE_STRIDE, NoReferenceMetric
from unrain.evaluation.metrics.residual_rain import StreakAccumulator, StreakStatistics
from unrain.evaluation.samples import EvaluationSample, read_samples
from unrain.media.listing import VIDEO_SUFFIXES
from unrain.pipeline.engine import Engine
from unrain.pipeline.stream import FrameProcessor, process_frames

Scores = dict[str, float]

# Metrics whose worst frame is reported, each with the sign that makes higher values worse.
WORST_FRAME_SIGNS = {"psnr_y": -1, "erased_ppm": 1}


@dataclass(frozen=True)
class ItemScores:
    """The scores of one photo or clip."""

    name: str
    frame_count: int
    scores: Scores  # means over the frames; a clip also has `worst_<metric>`
    worst_frame_indices: dict[str, int]  # by metric, from 0
    streak_statistics: StreakStatistics
    is_cropped: bool

    def get_worst_score(self, metric: str) -> float:
        """Returns the worst frame's value of `metric`, a key of `WORST_FRAME_SIGNS`."""
        return self.scores.get(f"worst_{metric}", self.scores[metric])


@dataclass(frozen=True)
class Evaluation:
    """The scores of one method on one data set."""

    items: list[ItemScores]

    @property
    def mean(self) -> Scores:
        """Means over all photos and frames, except that `worst_<metric>` is their extreme."""
        means = {}
        for metric in dict.fromkeys(name for item in self.items for name in item.scores):
            items = [item for item in self.items if metric in item.scores]
            weights = [item.frame_count for item in items]
            means[metric] = fmean([item.scores[metric] for item in items], weights)
        return means | {
            f"worst_{metric}": self.sort_worst_first(metric)[0].get_worst_score(metric)
            for metric in WORST_FRAME_SIGNS
            if metric in means
        }

    def sort_worst_first(self, metric: str) -> list[ItemScores]:
        """Returns the items by their worst frame in `metric`, a key of `WORST_FRAME_SIGNS`."""
        sign = WORST_FRAME_SIGNS[metric]
        return sorted(self.items, key=lambda item: -sign * item.get_worst_score(metric))


@dataclass(frozen=True)
class Evaluator:
    """Scores the output of `engine`, or the files in `result_paths`, or else the inputs."""

    engine: Engine | None = None
    images_as_clips: bool = False  # whether the photos of one directory are one clip
    has_ground_truth: bool = True
    no_reference_metrics: Mapping[str, NoReferenceMetric] = field(default_factory=dict)
    result_paths: Mapping[Path, Path] = field(default_factory=dict)  # by the input's path
    crop_border: int = 0  # pixels that are not scored at each edge

    def evaluate(
        self, pairs: Sequence[MediaPair], report_progress: Callable[[int], None] = lambda _: None
    ) -> Evaluation:
        """Scores `pairs`, and calls `report_progress` with each item's number of pairs."""
        items = []
        for sequence in group_sequences(pairs, self.images_as_clips):
            path = sequence[0].rainy.parent if len(sequence) > 1 else sequence[0].rainy
            samples = self.iterate_samples(sequence)
            items.append(score_samples(str(path), samples, self.no_reference_metrics))
            report_progress(len(sequence))
        return Evaluation(items)

    def iterate_samples(self, sequence: Sequence[MediaPair]) -> Iterator[EvaluationSample]:
        """Yields the samples to score for `sequence`, which is one photo or clip."""
        border = self.crop_border
        for sample in self._predict_samples(sequence):
            height, width = sample.prediction.shape
            if 2 * border >= min(height, width):
                raise InputError(
                    f"{sequence[0].rainy}: a border of {border} pixels leaves nothing of "
                    f"{width}x{height}"
                )
            yield sample.crop(np.s_[border:-border, border:-border]) if border else sample

    def _predict_samples(self, sequence: Sequence[MediaPair]) -> Iterator[EvaluationSample]:
        samples = (
            sample
            for pair in sequence
            for sample in read_samples(
                pair, self.has_ground_truth, self.result_paths.get(pair.rainy)
            )
        )
        if not self.engine:
            yield from samples
        elif len(sequence) > 1 or sequence[0].rainy.suffix.lower() in VIDEO_SUFFIXES:
            processor = FrameProcessor(self.engine, overlap=True)
            frames = ((sample, sample.input) for sample in samples)
            for sample, prediction in process_frames(processor, frames):
                yield replace(sample, prediction=prediction)
        else:
            for sample in samples:
                yield replace(sample, prediction=self.engine.derain(sample.input))


def score_samples(
    name: str,
    samples: Iterable[EvaluationSample],
    no_reference_metrics: Mapping[str, NoReferenceMetric] | None = None,
) -> ItemScores:
    """Scores `samples`, the frames of the photo or clip called `name`.

    Samples with a ground truth get the full-reference metrics, and the others the residual rain.
    `no_reference_metrics` run on every `NO_REFERENCE_STRIDE`th sample of either kind.
    """
    values: dict[str, list[float]] = defaultdict(list)
    accumulator, previous_error = StreakAccumulator(), None
    frame_count, is_cropped, is_derained = 0, False, False
    for sample in samples:
        if sample.ground_truth:
            rgb = sample.prediction.to_rgb(), sample.ground_truth.to_rgb()
            is_gray = sample.ground_truth.color_encoding.kind == "gray"
            luma, ground_truth_luma = (compute_luma(image, is_gray) for image in rgb)
            for space, images in (("y", (luma, ground_truth_luma)), ("rgb", rgb)):
                values[f"psnr_{space}"].append(compute_psnr(*images))
                values[f"ssim_{space}"].append(compute_ssim(*images))
            values["erased_ppm"].append(compute_erased_ppm(luma, ground_truth_luma))
            error = luma - ground_truth_luma
            if previous_error is not None and previous_error.shape == error.shape:
                values["flicker"].append(255 * float(np.abs(error - previous_error).mean()))
            previous_error = error
        else:
            accumulator.add_frame(sample.input, sample.prediction)
        if frame_count % NO_REFERENCE_STRIDE == 0:
            for metric, compute_score in (no_reference_metrics or {}).items():
                if math.isfinite(score := compute_score(sample.prediction)):
                    values[metric].append(score)
        frame_count += 1
        is_cropped |= sample.is_cropped
        is_derained |= sample.prediction is not sample.input

    scores = {metric: fmean(frame_values) for metric, frame_values in values.items()}
    worst_indices = {
        metric: int(np.argmax(np.multiply(sign, values[metric])))
        for metric, sign in WORST_FRAME_SIGNS.items()
        if metric in values
    }
    if frame_count > 1:
        scores |= {f"worst_{key}": values[key][index] for key, index in worst_indices.items()}
    statistics = accumulator.compute_statistics()
    if statistics.static_pixel_count:
        scores["rain_left"] = statistics.streak_brightness
    if is_derained and statistics.input_streak_sum:
        scores["streaks_removed"] = 1 - statistics.residual_rain
    return ItemScores(name, frame_count, scores, worst_indices, statistics, is_cropped)
