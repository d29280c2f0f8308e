"""The interface of a streak layer, and layers from images of rain on black."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import cycle
from pathlib import Path
from typing import Protocol

import cv2
import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from unrain.core.arrays import Float32Array
from unrain.core.errors import InputError
from unrain.datasets.pairs import find_pairs
from unrain.media.image.reader import read_photo
from unrain.media.listing import PHOTO_SUFFIXES, list_files
from unrain.synthesis.sampling import Shape, sample_log_uniform

StreakImage = NDArray[np.uint8]


class StreakLayer(Protocol):
    def render(self, shape: Shape, rng: Generator) -> Float32Array:
        """Returns the next frame's streaks on black, as `shape`, where 1 is white."""


class RecordedLayer:
    """Replays `frames` (T, H, W) of real streaks in a loop."""

    def __init__(self, frames: Float32Array) -> None:
        self._frames = cycle(frames)

    def render(self, shape: Shape, rng: Generator) -> Float32Array:
        """Returns the next frame, whose size must be `shape`."""
        return next(self._frames)


@dataclass(frozen=True)
class ImageStreakLayer:
    """An image of rain on black, with the augmentation that one scene applies to it."""

    image: StreakImage
    stretch: tuple[float, float]  # x and y; a negative factor mirrors the image
    rotation: float  # radians
    blur: float
    brightness: float

    def render(self, shape: Shape, rng: Generator) -> Float32Array:
        """Returns a random region of `shape`. The image is tiled if it is smaller."""
        cos, sin = math.cos(self.rotation), math.sin(self.rotation)
        linear = np.array([[cos, -sin], [sin, cos]]) / np.array(self.stretch)[:, None]
        output_size, sizes = np.array(shape[::-1]), np.array(self.image.shape[::-1])
        margin = sizes - np.abs(linear) @ output_size
        middle = sizes / 2 + rng.uniform(-0.5, 0.5, 2) * np.where(margin > 0, margin, sizes)
        matrix = np.column_stack([linear, middle - linear @ output_size / 2])
        flags = cv2.INTER_CUBIC | cv2.WARP_INVERSE_MAP
        part = cv2.warpAffine(
            self.image, matrix, shape[::-1], flags=flags, borderMode=cv2.BORDER_WRAP
        )
        light = np.multiply(part, self.brightness / 255, dtype=np.float32)
        return np.asarray(cv2.GaussianBlur(light, (0, 0), self.blur)) if self.blur else light


def read_streak_images(directory: Path) -> list[StreakImage]:
    """Returns the images (H, W) in `directory`, or if it has `rainy/`, its pairs' differences."""

    def read(path: Path) -> StreakImage:
        return read_photo(path).image.to_rgb8()

    if (directory / "rainy").is_dir():
        pairs = (
            pair.split(read(pair.rainy), read(pair.ground_truth)) for pair in find_pairs(directory)
        )
        images = [
            np.asarray(cv2.subtract(rainy, ground_truth), np.uint8) for rainy, ground_truth in pairs
        ]
    else:
        images = [read(path) for path in list_files(directory, PHOTO_SUFFIXES)]
    if not images:
        raise InputError(f"{directory}: contains no images of rain layers")
    return [image.max(axis=2) for image in images]  # the channel that clipped least


def sample_image_layers(
    layers: Sequence[StreakImage], count: int, rng: Generator, scale: float = 1.0
) -> list[ImageStreakLayer]:
    """Returns `count` of `layers`, randomly augmented. `scale` enlarges their streaks."""
    return [
        ImageStreakLayer(
            image=layers[int(rng.integers(len(layers)))],
            stretch=(
                scale * sample_log_uniform(rng, 0.6, 1.25) * (1 if rng.random() < 0.5 else -1),
                scale * sample_log_uniform(rng, 0.8, 1.5) * (1 if rng.random() < 0.75 else -1),
            ),
            rotation=rng.normal(0, 0.25) if rng.random() < 0.4 else 0.0,
            blur=rng.uniform(0.3, 1.0) if rng.random() < 0.25 else 0.0,
            brightness=rng.uniform(0.6, 1.2),
        )
        for _ in range(count)
    ]
