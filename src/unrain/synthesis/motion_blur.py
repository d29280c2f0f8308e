"""Dense rain as image editors make it: thresholded noise under a motion blur."""

from dataclasses import dataclass

import cv2
import numpy as np
from numpy.random import Generator

from unrain.core.arrays import Float32Array
from unrain.synthesis.blur import blur_along_direction, blur_image
from unrain.synthesis.sampling import Shape, sample_log_uniform


@dataclass(frozen=True)
class MotionBlurLayer:
    grain_size: float  # of the noise, in pixels
    threshold: float  # subtracted from the noise, in standard deviations
    length: float  # standard deviation along a streak, in pixels
    degrees: float  # from the vertical
    black_quantile: float  # the fraction of pixels without rain
    blur_sigma: float
    brightness: float  # of the 99.5th percentile

    def render(self, shape: Shape, rng: Generator) -> Float32Array:
        """Returns new streaks on black, as `shape`."""
        noise = rng.standard_normal([round(size / self.grain_size) for size in shape], np.float32)
        seeds = cv2.resize(
            (noise - self.threshold).clip(0), shape[::-1], interpolation=cv2.INTER_CUBIC
        )
        layer = blur_along_direction(np.asarray(seeds), self.length, self.degrees)
        black_level = float(np.quantile(layer[::2, ::2], self.black_quantile))
        layer = blur_image((layer - black_level).clip(0), self.blur_sigma)
        return layer * (self.brightness / max(float(np.quantile(layer[::2, ::2], 0.995)), 1e-4))


def sample_motion_blur_layer(rng: Generator) -> MotionBlurLayer:
    """Returns a layer with parameters drawn from `rng`."""
    return MotionBlurLayer(
        grain_size=sample_log_uniform(rng, 1, 3),
        threshold=rng.uniform(0, 2.2),
        length=sample_log_uniform(rng, 2.5, 14),
        degrees=rng.normal(0, 18),
        black_quantile=rng.uniform(0.1, 0.85),
        blur_sigma=rng.uniform(0.3, 0.8),
        brightness=sample_log_uniform(rng, 0.1, 0.75),
    )
