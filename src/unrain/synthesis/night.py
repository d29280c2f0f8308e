"""Converts a daytime background to a night scene with lamps."""

from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from unrain.core.arrays import Float32Array
from unrain.synthesis.sampling import sample_log_uniform


class NightScene(NamedTuple):
    background: Float32Array  # (T, H, W, C) in [0, 1]
    visibility: Float32Array  # (H, W): the illumination of the rain, highest near the lamps
    lamp_color: Float32Array  # (C,)


def convert_to_night(background: Float32Array, rng: Generator) -> NightScene:
    """Darkens the square `background` (T, H, H, C) in [0, 1], and adds one to three lamps."""
    _, size, _, channel_count = background.shape
    y, x = np.mgrid[:size, :size].astype(np.float32)
    glow, bulbs = np.zeros((2, size, size), np.float32)
    for _ in range(rng.integers(1, 4)):
        dx, dy = x - rng.uniform(0, size), y - rng.uniform(0, size)
        distance = np.hypot(dx, dy * rng.uniform(0.5, 1)) / size
        glow += (1 + (distance / sample_log_uniform(rng, 0.08, 0.4)) ** 2) ** -1.5
        if rng.random() < 0.6:
            bulbs += np.exp(-((np.hypot(dx, dy) / sample_log_uniform(rng, 2, 14)) ** 2))
    color = np.array([1, rng.uniform(0.65, 1), rng.uniform(0.3, 1.1)], np.float32)[:channel_count]
    gamma, exposure = sample_log_uniform(rng, 1, 3), sample_log_uniform(rng, 0.25, 1)
    lamp_light = (glow * rng.uniform(0, 0.35) + 2 * bulbs)[..., None] * color
    night = background.clip(0, 1) ** gamma * exposure + lamp_light
    visibility = glow * rng.uniform(0.8, 2) + sample_log_uniform(rng, 0.02, 0.5)
    return NightScene(night.clip(0, 1), visibility, color)
