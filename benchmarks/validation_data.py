"""Reads the validation sets, and degrades them in the ways that the benchmarks need."""

from collections.abc import Iterable
from itertools import islice
from pathlib import Path

import cv2
import numpy as np

from unrain.core.arrays import PixelArray
from unrain.datasets.pairs import find_pairs
from unrain.media.frame_reader import read_images
from unrain.media.listing import list_files
from unrain.synthesis.rain import RainParameters
from unrain.synthesis.streaks import ProceduralStreakLayer

VALIDATION_DIRECTORY = Path("data/val")
# About one thin streak in 800 pixels.
MODERATE_RAIN = RainParameters(
    [ProceduralStreakLayer(0.12, 0.04, 28, 0.7, 0.06, 0.25, 0.4, 0.2, defocused=False)], opacity=0.7
)
Frames = list[PixelArray]


def list_items(*set_names: str) -> list[Path]:
    return [path for name in set_names for path in sorted((VALIDATION_DIRECTORY / name).iterdir())]


def read_frames(path: Path, max_count: int | None = None) -> Frames:
    """Returns the RGB frames of a photo, a video or a directory of photos."""
    files = list_files(path, None) if path.is_dir() else [path]
    images = (image for file in files for image in read_images(file))
    return [image.to_rgb8() for image in islice(images, max_count)]


def read_pairs(set_name: str) -> tuple[Frames, Frames]:
    """Returns a paired set's rainy images and their ground truth."""
    pairs = find_pairs(VALIDATION_DIRECTORY / set_name, "left" if set_name == "rain800" else None)
    images = [
        pair.split(*read_frames(pair.rainy), *read_frames(pair.ground_truth)) for pair in pairs
    ]
    return [rainy for rainy, _ in images], [ground_truth for _, ground_truth in images]


def convert_to_gray(frames: Iterable[PixelArray]) -> Frames:
    return [cv2.cvtColor(frame, cv2.COLOR_RGB2GRAY) for frame in frames]


def upscale_images(images: Iterable[PixelArray], factor: int) -> Frames:
    return [
        cv2.resize(image, None, fx=factor, fy=factor, interpolation=cv2.INTER_CUBIC)
        for image in images
    ]


def add_moderate_rain(frames: Frames, rng: np.random.Generator) -> Frames:
    return list(MODERATE_RAIN.simulate_capture(np.stack(frames) / np.float32(255), rng)[0])


def add_line_rain(image: PixelArray, rng: np.random.Generator) -> PixelArray:
    """Adds a style that no training uses: hard, jagged lines, as augmentation libraries draw."""
    rainy, (height, width) = image.copy(), image.shape[:2]
    slant, length = int(rng.integers(-8, 9)), int(rng.integers(14, 30))
    for x, y in rng.integers(0, [width, height], (height * width // 500, 2)).tolist():
        cv2.line(rainy, (x, y), (x + slant, y + length), (215, 215, 215))
    return cv2.addWeighted(rainy, 0.6, image, 0.4, 0)
