"""Acceptance checks: whether an adapted model improves on its starting model."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from unrain.core.arrays import PixelArray
from unrain.core.image import PlanarImage
from unrain.evaluation.evaluator import Evaluation, ItemScores, score_samples
from unrain.evaluation.metrics.residual_rain import WINDOW_FRAMES, StreakStatistics
from unrain.evaluation.samples import EvaluationSample
from unrain.training.data.backgrounds import sample_background
from unrain.training.data.decoding import read_clip_segment
from unrain.training.data.index import DataIndex, SampleShape

SEGMENT_COUNT, SEGMENT_SIZE = 3, 480
RAIN_FREE_CLIP_COUNT, RAIN_FREE_FRAMES, RAIN_FREE_SIZE = 8, 6, 160
MIN_GAIN = 0.01  # as a fraction of the starting model's residual rain
MAX_DARKENING = 0.5  # levels, beyond the starting model's
# In dB. A model below the first may be at most the second below the starting model.
SUFFICIENT_RAIN_FREE_PSNR, MAX_RAIN_FREE_PSNR_DROP = 45.0, 0.5

DerainFunction = Callable[[Sequence[PixelArray]], list[PixelArray]]  # RGB frames to their results


@dataclass(frozen=True)
class ValidationMetrics:
    residual_rain: float  # fraction of the streaks' brightness
    highlight_darkening: float  # of bright static areas, in levels
    rain_free_psnr: float

    def list_failed_checks(self, initial: ValidationMetrics) -> list[str]:
        """Returns a message for each check that fails against the `initial` model's metrics."""
        checks = {
            "it leaves as much rain": self.residual_rain >= initial.residual_rain * (1 - MIN_GAIN),
            "it darkens bright static areas": self.highlight_darkening
            > initial.highlight_darkening + MAX_DARKENING,
            "it degrades rain-free scenes": self.rain_free_psnr
            < min(SUFFICIENT_RAIN_FREE_PSNR, initial.rain_free_psnr - MAX_RAIN_FREE_PSNR_DROP),
        }
        return [message for message, failed in checks.items() if failed]


@dataclass(frozen=True)
class ValidationSet:
    """Short RGB clips: segments of the rainy footage, and rain-free backgrounds."""

    rainy: list[list[PixelArray]]
    rain_free: list[list[PixelArray]]

    @classmethod
    def from_clips(cls, clips: Sequence[Path], data_index: DataIndex) -> ValidationSet:
        """Samples segments of `clips`, and backgrounds from `data_index`, with a fixed seed."""
        rng = np.random.default_rng(1)
        positions = enumerate(
            np.linspace(0.1, 0.9, max(SEGMENT_COUNT, min(len(clips), 2 * SEGMENT_COUNT)))
        )
        rainy = [
            list(
                read_clip_segment(
                    clips[index % len(clips)],
                    WINDOW_FRAMES,
                    SEGMENT_SIZE,
                    3,
                    position,
                    0.5,
                    position,
                )
            )
            for index, position in positions
        ]
        backgrounds = (
            sample_background(data_index, SampleShape(RAIN_FREE_FRAMES, RAIN_FREE_SIZE, 3), rng)
            for _ in range(RAIN_FREE_CLIP_COUNT)
        )
        return cls(rainy, [list(np.rint(clip * 255).astype(np.uint8)) for clip in backgrounds])

    def evaluate(self, derain: DerainFunction) -> tuple[ValidationMetrics, list[PixelArray]]:
        """Returns the metrics of `derain`, and its result for each rainy clip's middle frame."""
        statistics, previews = StreakStatistics(), []
        for frames in self.rainy:
            results = derain(frames)
            previews.append(results[len(results) // 2])
            statistics += _score_clip(frames, results, is_rain_free=False).streak_statistics
        rain_free = [_score_clip(clip, derain(clip), is_rain_free=True) for clip in self.rain_free]
        psnr = Evaluation(rain_free).mean["psnr_rgb"]
        metrics = ValidationMetrics(statistics.residual_rain, statistics.highlight_darkening, psnr)
        return metrics, previews


def _score_clip(
    frames: Sequence[PixelArray], results: Sequence[PixelArray], *, is_rain_free: bool
) -> ItemScores:
    samples = (
        EvaluationSample(image, PlanarImage.from_array(result), image if is_rain_free else None)
        for image, result in zip(map(PlanarImage.from_array, frames), results, strict=True)
    )
    return score_samples("validation clip", samples)
