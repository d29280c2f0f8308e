"""Backgrounds for adapting on rainy clips alone: temporal medians and procedural images."""

from collections.abc import Sequence
from pathlib import Path

import cv2
import numpy as np
from numpy.random import Generator

from unrain.core.arrays import UInt8Array
from unrain.core.atomic_write import write_file_atomically
from unrain.media.image.png import write_png
from unrain.synthesis.sampling import sample_log_uniform, sample_smooth_noise
from unrain.training.data.decoding import read_clip_segment
from unrain.training.data.unlabeled import MEDIAN_RADIUS, SEGMENT_SIZE, ClipSegment

MEDIAN_COUNT = GENERATED_COUNT = 6


def write_backgrounds(clips: Sequence[Path], directory: Path) -> None:
    """Writes PNG backgrounds into `directory`. They are a deterministic function of `clips`."""
    rng = np.random.default_rng(0)
    for index in range(MEDIAN_COUNT + GENERATED_COUNT):
        if index < MEDIAN_COUNT:
            clip, length = clips[index % len(clips)], 2 * MEDIAN_RADIUS + 1
            frames = read_clip_segment(clip, length, SEGMENT_SIZE, 3, *rng.random(3))
            image = ClipSegment.from_frames(frames).compute_median(len(frames) // 2)
        else:
            image = generate_background(SEGMENT_SIZE, rng)
        with write_file_atomically(directory / f"{index}.png") as temporary_path:
            write_png(image, temporary_path, {}, None)


def generate_background(size: int, rng: Generator) -> UInt8Array:
    """Returns an RGB dead-leaves image (`size`, `size`, 3), drawn with `rng`.

    Its discs have the edge statistics of photos, and its thin lines are hard negatives.
    """
    canvas = np.full((size, size, 3), 128, np.uint8)
    for _ in range(1500):
        color = np.clip(rng.uniform(0, 255) + rng.normal(0, 20, 3), 0, 255).tolist()
        x, y = rng.integers(0, size, 2).tolist()
        if rng.random() < 0.06:
            end = x + int(rng.normal(0, 15)), y + int(rng.uniform(20, 120))
            cv2.line(canvas, (x, y), end, color, int(rng.integers(1, 3)), cv2.LINE_AA)
        else:
            radius = int(min(size / 4, 3 / max(rng.random(), 1e-3) ** 0.7))
            cv2.circle(canvas, (x, y), radius, color, -1, cv2.LINE_AA)
    illumination = 0.5 + sample_smooth_noise((size, size), 4, rng)[..., None] / 2
    blurred = cv2.GaussianBlur(canvas, (0, 0), sample_log_uniform(rng, 0.4, 1.0))
    return np.asarray(blurred * illumination, np.uint8)
