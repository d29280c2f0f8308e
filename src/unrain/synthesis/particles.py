"""Snow and slow rain, whose particles stay in view and move from frame to frame."""

import math
from dataclasses import dataclass

import cv2
import numpy as np
from numpy.random import Generator

from unrain.core.arrays import Float32Array
from unrain.synthesis.sampling import Shape, sample_log_uniform
from unrain.synthesis.streaks import splat_points


@dataclass(frozen=True)
class ParticleMotion:
    angle: float  # radians from the vertical
    angle_std: float  # between particles
    exposure: float  # as a fraction of the frame interval
    turbulence: float  # standard deviation of the velocity's change per frame, relative to speed


class ParticleLayer:
    """About `count` particles in a square of `size` pixels, at one distance from the camera.

    `sigma` is their radius in pixels, `speed` is in pixels per frame, and `brightness` in [0, 1].
    """

    def __init__(
        self,
        size: int,
        count: float,
        sigma: float,
        speed: float,
        brightness: float,
        motion: ParticleMotion,
        rng: Generator,
    ) -> None:
        self.sigma, self.speed, self.motion = sigma, speed, motion
        self.margin = int(4 * sigma + speed * motion.exposure + 4)
        self.extent = size + 2 * self.margin
        count = max(1, int(count * (self.extent / size) ** 2))
        self.positions = rng.uniform(0, self.extent, (count, 2))
        angles = rng.normal(motion.angle, motion.angle_std, count)
        speeds = speed * rng.lognormal(0, 0.25, (count, 1))
        self.velocities = np.column_stack([np.sin(angles), np.cos(angles)]) * speeds
        self.brightness = brightness * rng.lognormal(-0.1, 0.45, (count, 1))
        self.saturation_level = rng.uniform(0.5, 1)

    def render(self, shape: Shape, rng: Generator) -> Float32Array:
        """Advances by one frame, and returns the particles on black, as `shape` in [0, 1]."""
        self.velocities += rng.normal(0, self.motion.turbulence * self.speed, self.velocities.shape)
        moved = self.positions + self.velocities
        has_exited = ((moved < 0) | (moved >= self.extent)).any(1)
        moved[has_exited, 0] = rng.uniform(0, self.extent, has_exited.sum())
        self.positions = moved % self.extent

        length, width = self.speed * self.motion.exposure, 2.5 * self.sigma
        times = np.linspace(0, self.motion.exposure, int(length * 1.5) + 2)
        x, y = (self.positions[..., None] + self.velocities[..., None] * times).swapaxes(0, 1)
        peak = self.brightness * rng.lognormal(0, 0.2, self.brightness.shape)
        intensity = np.broadcast_to(peak * width * math.hypot(length, width) / len(times), x.shape)
        canvas = splat_points((self.extent, self.extent), y, x, intensity)
        blurred = cv2.GaussianBlur(canvas, (0, 0), self.sigma)
        layer = blurred[self.margin :, self.margin :][: shape[0], : shape[1]]
        return self.saturation_level * np.tanh(layer / self.saturation_level)


def sample_snow_layers(size: int, rng: Generator) -> list[ParticleLayer]:
    """Returns two to four layers of flakes, far to near, for a square of `size` pixels."""
    angle, angle_std = rng.normal(0, 0.5), sample_log_uniform(rng, 0.08, 0.6)
    exposure, sigma = sample_log_uniform(rng, 0.08, 1), sample_log_uniform(rng, 0.55, 1.4)
    speed, count = sample_log_uniform(rng, 2, 14), sample_log_uniform(rng, 40, 900)
    layers = []
    for _ in range(rng.integers(2, 5)):
        motion = ParticleMotion(angle, angle_std, exposure, turbulence=rng.uniform(0, 0.15))
        brightness = sample_log_uniform(rng, 0.15, 0.9) / max(1, sigma / 2.5) ** 0.5
        layers.append(ParticleLayer(size, count, sigma, speed, brightness, motion, rng))
        proximity = rng.uniform(1.4, 2)
        sigma, speed = sigma * proximity, min(70, speed * proximity)
        count /= proximity ** rng.uniform(1.6, 2.8)
    return layers


def sample_slow_rain_layers(size: int, rng: Generator) -> list[ParticleLayer]:
    """Returns one to three layers of distant drops, far to near, for a square of `size` pixels."""
    angle, angle_std = rng.normal(0, 0.25), sample_log_uniform(rng, 0.02, 0.2)
    motion = ParticleMotion(angle, angle_std, exposure=rng.uniform(0.35, 1), turbulence=0.02)
    sigma, speed = sample_log_uniform(rng, 0.5, 1.2), sample_log_uniform(rng, 7, 35)
    count = sample_log_uniform(rng, 30, 700)
    layers = []
    for _ in range(rng.integers(1, 4)):
        brightness = sample_log_uniform(rng, 0.06, 0.45)
        layers.append(ParticleLayer(size, count, sigma, speed, brightness, motion, rng))
        proximity = rng.uniform(1.3, 2)
        sigma, speed = sigma * proximity, min(80, speed * proximity)
        count /= proximity ** rng.uniform(2, 3.5)
    return layers
