"""Procedural streaks: layers of drops at several distances, motion-blurred by the exposure."""

import math
from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from unrain.core.arrays import Float32Array
from unrain.synthesis.sampling import Shape, sample_log_uniform


@dataclass(frozen=True)
class ProceduralStreakLayer:
    """The drops at one distance from the camera. Lengths are in pixels, angles in radians."""

    angle: float  # from the vertical
    angle_std: float  # spread of the angle between drops
    length: float
    width: float  # standard deviation of the cross-section
    coverage: float  # streaks over an average pixel
    brightness: float  # at the core of an average streak
    log_brightness_std: float  # spread of the log brightness between drops
    oscillation_depth: float  # depth of the beading that an oscillating drop leaves
    defocused: bool  # a flat cross-section, as a lens gives, instead of a Gaussian one
    saturation_level: float | None = None  # where a sensor's highlights level off
    lateral_amplitude: float = 0.0  # how far a streak strays sideways from a straight line

    def render(self, shape: Shape, rng: Generator) -> Float32Array:
        """Returns new streaks on black, as `shape`."""
        coverage = _rasterize_streaks(self, shape, rng)
        if self.defocused and self.width > 1.2:
            radius = 1.6 * self.width
            axis = np.arange(-math.ceil(radius), math.ceil(radius) + 1)
            disc = np.clip(radius + 0.5 - np.hypot(axis, axis[:, None]), 0, 1).astype(np.float32)
            layer = cv2.filter2D(coverage, -1, disc / (2 * radius))
        else:
            # Splatting has already spread each line by about 0.4 pixels.
            extra = math.sqrt(max(self.width**2 - 0.16, 0.01))
            layer = cv2.GaussianBlur(coverage, (0, 0), extra) * (2.5 * self.width)
        light: Float32Array = np.multiply(layer, self.brightness, dtype=np.float32)
        if self.saturation_level:
            light[:] = self.saturation_level * np.tanh(light / self.saturation_level)
        return light


def sample_procedural_layers(rng: Generator, scale: float = 1.0) -> list[ProceduralStreakLayer]:
    """Returns a far layer of fine drops and up to two nearer ones. `scale` enlarges streaks."""
    angle = float(np.clip(rng.normal(0, rng.choice([0.08, 0.25, 0.5])), -1.1, 1.1))
    angle_std = sample_log_uniform(rng, 0.01, 0.16)
    length, width = (
        sample_log_uniform(rng, 5, 60) * scale,
        sample_log_uniform(rng, 0.4, 0.95) * scale,
    )
    coverage = sample_log_uniform(rng, 0.03, 2.0)
    streak_layers = []
    for index in range(rng.integers(1, 4)):
        proximity = sample_log_uniform(rng, 1.0, 3.2) if index else 1.0
        covered = sample_log_uniform(rng, 0.01, 0.25) / proximity if index else coverage
        streak_layers.append(
            ProceduralStreakLayer(
                angle=angle + rng.normal(0, angle_std),
                angle_std=angle_std,
                length=length * proximity,
                width=width * proximity ** rng.uniform(0.3, 1.4),
                coverage=covered,
                brightness=sample_log_uniform(rng, 0.05, min(0.55, 0.06 + 0.12 / covered)),
                log_brightness_std=rng.uniform(0.2, 0.7),
                oscillation_depth=rng.uniform(0, 0.9) ** 2,
                defocused=rng.random() < 0.4,
            )
        )
    return streak_layers


def sample_sparse_layer(rng: Generator, scale: float = 1.0) -> ProceduralStreakLayer:
    """Returns a layer of isolated, faint drops near the camera. `scale` enlarges them."""
    width = sample_log_uniform(rng, 0.55, 3.2) * scale
    return ProceduralStreakLayer(
        angle=rng.normal(0, rng.choice([0.05, 0.2])),
        angle_std=sample_log_uniform(rng, 0.01, 0.1),
        length=min(width * sample_log_uniform(rng, 8, 50), 100 * scale),
        width=width,
        coverage=sample_log_uniform(rng, 0.012, 0.06) * math.sqrt(width),
        brightness=sample_log_uniform(rng, 0.08, 0.3),
        log_brightness_std=rng.uniform(0.2, 0.6),
        oscillation_depth=rng.uniform(0, 0.8) ** 2,
        defocused=rng.random() < 0.5,
    )


def sample_near_drop_layer(rng: Generator, scale: float = 1.0) -> ProceduralStreakLayer:
    """Returns a layer of rare large drops, which are translucent bars. `scale` enlarges them."""
    width, level = sample_log_uniform(rng, 0.7, 3.5) * scale, sample_log_uniform(rng, 0.12, 0.5)
    return ProceduralStreakLayer(
        angle=rng.normal(0, 0.06),
        angle_std=0.03,
        length=min(width * sample_log_uniform(rng, 16, 45), 110 * scale),
        width=width,
        coverage=sample_log_uniform(rng, 0.006, 0.02) * width,
        brightness=level * rng.uniform(1.2, 4),
        log_brightness_std=0.4,
        oscillation_depth=rng.uniform(0, 0.5),
        defocused=True,
        saturation_level=level,
        lateral_amplitude=width * max(0.0, rng.uniform(-1.5, 1.5)),
    )


def sample_infrared_layer(rng: Generator) -> ProceduralStreakLayer:
    """Returns a layer of the soft blobs that an infrared illuminator makes of near drops."""
    width = sample_log_uniform(rng, 2.5, 20)
    stretch = sample_log_uniform(rng, max(1.5, width / 4), 14)
    return ProceduralStreakLayer(
        angle=rng.normal(0, 0.3),
        # splashes fly anywhere
        angle_std=sample_log_uniform(rng, 0.05, 0.3) if stretch > 3.5 else 1.0,
        length=width * stretch,
        width=width,
        coverage=sample_log_uniform(rng, 0.004, 0.012) * width,
        brightness=sample_log_uniform(rng, 0.2, 1.5),
        log_brightness_std=rng.uniform(0.2, 0.5),
        oscillation_depth=rng.uniform(0, 0.7) ** 2,
        defocused=rng.random() < 0.6,
        saturation_level=rng.uniform(0.3, 0.8),
    )


def _rasterize_streaks(
    streak_layer: ProceduralStreakLayer, shape: Shape, rng: Generator
) -> Float32Array:
    """Returns lines one pixel wide, with a brightness of about 1."""
    height, width = shape
    length = streak_layer.length
    # Drops whose centers lie outside the image still reach into it.
    margin_y = 0.7 * length
    margin_x = margin_y * min(1.0, abs(math.sin(streak_layer.angle)) + 2 * streak_layer.angle_std)
    area = (height + 2 * margin_y) * (width + 2 * margin_x)
    count = rng.poisson(streak_layer.coverage * area / (length * 2.5 * streak_layer.width))
    u = rng.random((6, count, 1), dtype=np.float32)
    normal = rng.standard_normal((2, count, 1), dtype=np.float32)

    along = np.arange(-0.7 * length, 0.7 * length, dtype=np.float32)
    angle = streak_layer.angle + streak_layer.angle_std * normal[0]
    y = u[0] * (height + 2 * margin_y) - margin_y + along * np.cos(angle)
    x = u[1] * (width + 2 * margin_x) - margin_x + along * np.sin(angle)
    half = length * (0.25 + 0.45 * u[2])
    if streak_layer.lateral_amplitude:
        x += (
            streak_layer.lateral_amplitude * u[4] * np.sin(along * (1 + 3 * u[3]) / half + 7 * u[5])
        )
    fade = np.clip((half - np.abs(along)) / (half * (0.1 + 0.8 * u[3])), 0, 1)
    oscillation = 1 + streak_layer.oscillation_depth * np.sin(
        along * (4 + 20 * u[4]) / half + 7 * u[5]
    )
    light = (
        fade
        * oscillation
        * np.exp(
            streak_layer.log_brightness_std * (normal[1] - streak_layer.log_brightness_std / 2)
        )
    )

    visible = fade > 0
    return splat_points(shape, y[visible], x[visible], light[visible])


def splat_points(
    shape: Shape, y: NDArray[Any], x: NDArray[Any], values: NDArray[Any]
) -> Float32Array:
    """Returns a plane of `shape`, with each of `values` added bilinearly at its `y` and `x`."""
    height, width = shape
    is_inside = (y > -1) & (y < height - 1e-3) & (x > -1) & (x < width - 1e-3)
    y, x, values = y[is_inside] + 1, x[is_inside] + 1, values[is_inside]
    row, column = y.astype(np.int32), x.astype(np.int32)
    down, right, stride = y - row, x - column, width + 2
    index = row * stride + column
    upper, lower = values * (1 - down), values * down
    canvas = np.bincount(
        np.concatenate([index, index + 1, index + stride, index + stride + 1]),
        np.concatenate([upper * (1 - right), upper * right, lower * (1 - right), lower * right]),
        (height + 2) * stride,
    )
    return canvas.reshape(-1, stride)[1:-1, 1:-1].astype(np.float32)
