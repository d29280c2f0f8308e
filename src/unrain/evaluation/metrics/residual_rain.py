"""Measures real streaks in a clip that has no ground truth.

Each window of frames is aligned to its middle frame, and the background is each pixel's temporal
median. A pixel is static where its median absolute deviation is small. A streak pixel is a static
one that is well above the background and above both temporal neighbors. Those neighbors must be
close to the background, which excludes misaligned regions.
"""

from collections.abc import Sequence
from dataclasses import astuple, dataclass
from itertools import pairwise

import cv2
import numpy as np

from unrain.core.arrays import PixelArray
from unrain.core.image import PlanarImage
from unrain.pipeline.alignment import downscale_for_flow, estimate_flow, warp_neighbors

WINDOW_FRAMES = 24
MIN_WINDOW_FRAMES = 8
STATIC_LEVELS = 2.5
STREAK_LEVELS = 10
BRIGHT_LEVELS = 160


@dataclass(frozen=True)
class StreakStatistics:
    """Sums over one or more windows, in 8-bit levels."""

    static_pixel_count: int = 0  # counted once per frame
    input_streak_sum: float = 0.0  # of |input - background| over the streak pixels
    output_streak_sum: float = 0.0  # of |result - background| over the same pixels
    bright_pixel_count: int = 0  # static pixels whose background exceeds `BRIGHT_LEVELS`
    darkening_sum: float = 0.0  # of the input's temporal median minus the result's, over those

    def __add__(self, other: StreakStatistics) -> StreakStatistics:
        return StreakStatistics(
            *(a + b for a, b in zip(astuple(self), astuple(other), strict=True))
        )

    @property
    def residual_rain(self) -> float:
        """The fraction of the input's streak brightness that remains; 0 without streaks."""
        return self.output_streak_sum / self.input_streak_sum if self.input_streak_sum else 0.0

    @property
    def streak_brightness(self) -> float:
        """The result's streak brightness per static pixel, in 8-bit levels."""
        return self.output_streak_sum / max(1, self.static_pixel_count)

    @property
    def highlight_darkening(self) -> float:
        """The mean darkening of bright static pixels, in 8-bit levels."""
        return self.darkening_sum / max(1, self.bright_pixel_count)


class StreakAccumulator:
    """Sums the statistics of a clip of any length, holding one window in memory."""

    def __init__(self) -> None:
        self._window: list[tuple[PixelArray, PixelArray]] = []
        self._statistics = StreakStatistics()

    def add_frame(self, rainy: PlanarImage, result: PlanarImage) -> None:
        """Adds the next `rainy` frame and its `result`, which has the same size."""
        rainy_luma, result_luma = (
            cv2.convertScaleAbs(view.pixels, None, 255 * view.gain, -255 * view.gain * view.black)
            for view in (rainy.get_view("luma"), result.get_view("luma"))
        )
        if len(self._window) == WINDOW_FRAMES or (
            self._window and self._window[0][0].shape != rainy_luma.shape
        ):
            self.compute_statistics()
        self._window.append((rainy_luma, result_luma))

    def compute_statistics(self) -> StreakStatistics:
        """Ends the current window, and returns the sums over all frames so far."""
        if self._window:
            self._statistics += compute_streak_statistics(*zip(*self._window, strict=True))
        self._window = []
        return self._statistics


def compute_streak_statistics(
    rainy: Sequence[PixelArray], results: Sequence[PixelArray]
) -> StreakStatistics:
    """Returns the statistics of one window of `rainy` frames and their `results`.

    Both are up to `WINDOW_FRAMES` uint8 lumas (H, W). Only the middle frame's shot is measured.
    """
    flows = [estimate_flow(*pair) for pair in pairwise(map(downscale_for_flow, rainy))]
    middle = len(rainy) // 2
    cuts = [index for index, flow in enumerate(flows) if flow is None]
    past_count = middle - max((cut + 1 for cut in cuts if cut < middle), default=0)
    future_count = min((cut for cut in cuts if cut >= middle), default=len(flows)) - middle
    if past_count + 1 + future_count < MIN_WINDOW_FRAMES:
        return StreakStatistics()
    inputs, outputs = (
        np.stack(warp_neighbors(frames, flows, middle, past_count, future_count)).astype(np.int16)
        for frames in (rainy, results)
    )
    background = np.sort(inputs, axis=0)[len(inputs) // 2]
    excess = inputs - background
    static = np.sort(np.abs(excess), axis=0)[len(inputs) // 2] < STATIC_LEVELS
    highest = np.maximum(np.maximum(excess[:-2], excess[2:]), 0)
    near_background = np.abs(excess) <= STREAK_LEVELS
    streaks = (
        static
        & near_background[:-2]
        & near_background[2:]
        & (excess[1:-1] > highest + STREAK_LEVELS)
    )
    bright = static & (background > BRIGHT_LEVELS)
    return StreakStatistics(
        bright_pixel_count=int(bright.sum()),
        darkening_sum=float(
            (np.median(inputs[:, bright], 0) - np.median(outputs[:, bright], 0)).sum()
        ),
        static_pixel_count=int(static.sum()) * len(streaks),
        input_streak_sum=float(excess[1:-1][streaks].sum()),
        output_streak_sum=float(np.abs(outputs - background)[1:-1][streaks].sum()),
    )
