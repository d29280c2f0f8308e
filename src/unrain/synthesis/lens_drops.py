"""Drops on a lens. Each shows an inverted, reduced and defocused view of the surroundings."""

import cv2
import numpy as np
from numpy.random import Generator

from unrain.core.arrays import Float32Array
from unrain.core.image import resize_image
from unrain.synthesis.blur import blur_image
from unrain.synthesis.sampling import sample_log_uniform

ENVIRONMENT_SIZE = 64  # of the environment map, in pixels


def add_lens_drops(
    background: Float32Array, surroundings: Float32Array, rng: Generator
) -> Float32Array:
    """Returns the square `background` (H, H, 3) in [0, 1] behind drops.

    The drops refract `surroundings`, an RGB image of any size in [0, 1].
    """
    size, typical_radius = len(background), sample_log_uniform(rng, 5, 32)
    coverage = sample_log_uniform(rng, 0.02, 0.3)
    reduced = np.asarray(resize_image(surroundings, (ENVIRONMENT_SIZE,) * 2), np.float32)
    environment = blur_image(reduced, rng.uniform(0.6, 4))
    sky = np.linspace(rng.uniform(0, 0.6), 0, ENVIRONMENT_SIZE, dtype=np.float32)[:, None, None]
    environment = environment + sky * (1 - environment)

    layer = np.zeros((size, size, 4), np.float32)
    rim_darkness, field_of_view = rng.uniform(0, 0.6), rng.uniform(12, 31)
    for _ in range(int(np.clip(coverage * size**2 / (3.2 * typical_radius**2), 1, 90))):
        radius = typical_radius * rng.lognormal(0, 0.35)
        _draw_drop(layer, environment, radius, rim_darkness, field_of_view, rng)
    defocus = max(0.7, typical_radius * sample_log_uniform(rng, 0.05, 0.4))
    color, alpha = np.split(blur_image(layer, defocus) * rng.uniform(0.6, 1), [3], axis=2)
    blur_weight = (alpha * rng.uniform(0, 1.5)).clip(0, 1)
    behind = background + blur_weight * (blur_image(background, rng.uniform(1, 4)) - background)
    return behind * (1 - alpha) + color


def _draw_drop(
    layer: Float32Array,
    environment: Float32Array,
    radius: float,
    rim_darkness: float,
    field_of_view: float,
    rng: Generator,
) -> None:
    """Composites one drop onto the premultiplied RGBA `layer`, at a random position."""
    elongation = sample_log_uniform(rng, 0.9, 1.5) if rng.random() < 0.9 else rng.uniform(2, 4)
    window, coordinates = [], []
    for semi_axis in (radius * elongation, radius):
        center = rng.uniform(0, len(layer))
        start = max(0, int(center - 1.4 * semi_axis))
        stop = min(len(layer), int(center + 1.4 * semi_axis) + 1)
        window.append(slice(start, stop))
        coordinates.append((np.arange(start, stop, dtype=np.float32) - center) / semi_axis)
    v, u = coordinates[0][:, None], coordinates[1][None]
    angle = np.arctan2(v, u)
    outline = 1 + sum(
        rng.uniform(0, 0.22) / order * np.sin(order * angle + rng.uniform(0, 7))
        for order in (2, 3, 4)
    )
    distance = np.hypot(u, v) / outline
    deflection, middle = field_of_view * (0.6 + 0.4 * distance**2), ENVIRONMENT_SIZE / 2
    x, y = middle - u * deflection, middle - v * deflection
    refracted = cv2.remap(environment, x, y, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REFLECT)
    view = np.asarray(refracted, np.float32)
    view *= (1 - rim_darkness * distance.clip(0, 1) ** 6)[..., None]
    if rng.random() < 0.3:
        highlight = np.exp(-((u - rng.normal(0, 0.3)) ** 2 + (v - 0.5) ** 2) / 0.03)
        view += rng.uniform(0.2, 1.5) * highlight[..., None]
    alpha = ((1 - distance) * radius).clip(0, 1)[..., None]
    region = layer[tuple(window)]
    region += alpha * (np.dstack([view, np.ones_like(distance)]) - region)
