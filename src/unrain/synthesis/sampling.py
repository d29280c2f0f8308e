"""Random numbers and fields that the parts of the synthesizer share."""

import math

import cv2
import numpy as np
from numpy.random import Generator

from unrain.core.arrays import Float32Array

Shape = tuple[int, int]


def sample_log_uniform(rng: Generator, low: float, high: float) -> float:
    """Returns a number between `low` and `high` whose logarithm is uniform."""
    return math.exp(rng.uniform(math.log(low), math.log(high)))


def sample_smooth_noise(shape: Shape, cells: int, rng: Generator) -> Float32Array:
    """Returns noise of `shape` in [0, 1], interpolated from `cells` by `cells` values."""
    coarse = rng.random((cells, cells), dtype=np.float32)
    field = cv2.resize(coarse, shape[::-1], interpolation=cv2.INTER_CUBIC)
    return np.clip(field, 0, 1, dtype=np.float32)
