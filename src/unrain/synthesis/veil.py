"""The veil that distant rain lays over a scene: Eq. 3 of Dual-Rain."""

import cv2
import numpy as np
from numpy.random import Generator

from unrain.core.arrays import Float32Array
from unrain.core.veil import Veil
from unrain.synthesis.sampling import Shape, sample_smooth_noise


def sample_depth_map(shape: Shape, rng: Generator) -> Float32Array:
    """Returns depth of `shape` in [0, 1]: a ground plane or a vanishing point, plus noise."""
    y = np.linspace(0, 1, shape[0], dtype=np.float32)[:, None]
    x = np.linspace(0, 1, shape[1], dtype=np.float32)
    if rng.random() < 0.7:
        base_depth = np.minimum(1 - y + rng.normal(0, 0.25) * (x - 0.5), rng.uniform(0.5, 1.2))
    else:
        base_depth = 1 - np.hypot(y - rng.uniform(0.1, 0.6), x - rng.uniform(0.2, 0.8))
    noise_weight = rng.random() ** 2
    depth = (1 - noise_weight) * base_depth + noise_weight * sample_smooth_noise(
        shape, int(rng.integers(2, 6)), rng
    )
    return np.asarray(cv2.normalize(depth, depth, 0, 1, cv2.NORM_MINMAX), np.float32)


def sample_veil(shape: Shape, channels: int, rng: Generator) -> Veil:
    """Returns a veil of `shape` and `channels`, whose far transmission is in [0.22, 0.7]."""
    far = rng.uniform(0.22, 0.7)
    near = rng.uniform(max(far, 0.45), 0.93)
    transmission = near * (far / near) ** sample_depth_map(shape, rng)
    airlight = rng.triangular(0.35, 0.9, 1) + rng.normal(
        0, 0.07 if rng.random() < 0.2 else 0.015, channels
    )
    return Veil(transmission.astype(np.float32), np.clip(airlight, 0, 1).astype(np.float32))


def sample_veil_crop(shape: Shape, channels: int, rng: Generator) -> Veil:
    """Returns a region of `shape` from a veil four times as large, as a crop of a frame has."""
    height, width = shape
    veil = sample_veil((4 * height, 4 * width), channels, rng)
    top, left = rng.integers(3 * height), rng.integers(3 * width)
    return Veil(veil.transmission[top : top + height, left : left + width], veil.airlight)
