"""Real rain with labeled streaks: its file format, and random crops of it."""

import math
import zipfile
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
from numpy.random import Generator

from unrain.core.arrays import Float32Array, UInt8Array
from unrain.core.errors import InputError
from unrain.media.listing import list_files
from unrain.synthesis.sampling import sample_log_uniform
from unrain.training.data.decoding import stack_frames

STREAK_OFFSET = 64  # added to stored streaks, which may be negative
VISIBLE_LEVELS = 6
CODEC_BLOCK_SIZE = 8  # crops start on the block grid of the codecs, as whole frames do


class LabeledRain(NamedTuple):
    """A photo or a clip. Its fields are the arrays of one `.npz` file."""

    rainy: UInt8Array  # (T, H, W, C); RGB in the file
    streaks: UInt8Array  # (T, H, W): luma levels plus STREAK_OFFSET
    weight: float = 1.0  # how often it is sampled, relative to the others in its directory


class RainCrop(NamedTuple):
    rainy: Float32Array  # (T, size, size, C) in [0, 1]
    streaks: Float32Array  # (T, size, size), on the same scale


def write_labeled_rain(path: Path, rainy: UInt8Array, streaks: Float32Array, weight: float) -> None:
    """Writes RGB frames `rainy` (T, H, W, 3) and their `streaks` (T, H, W), in 8-bit levels."""
    stored = (streaks + STREAK_OFFSET + 0.5).clip(0, 255).astype(np.uint8)
    np.savez_compressed(path, rainy=rainy, streaks=stored, weight=weight)


def read_labeled_rain(directory: Path, channel_count: int, is_video: bool) -> list[LabeledRain]:
    """Reads the `.npz` files in `directory`, as RGB or, if `channel_count` is 1, as luma."""
    scenes = []
    for path in list_files(directory, frozenset({".npz"})):
        try:
            with np.load(path) as file:
                rainy, streaks, weight = (file[name] for name in LabeledRain._fields)
        except (OSError, ValueError, KeyError, EOFError, zipfile.BadZipFile) as error:
            raise InputError(f"{path}: not a file of labeled rain: {error}") from error
        if is_video and len(rainy) == 1:
            raise InputError(f"{path}: has one frame, and a video network needs clips")
        scenes.append(LabeledRain(stack_frames(rainy, channel_count, path), streaks, float(weight)))
    if not scenes:
        raise InputError(f"{directory}: contains no labeled rain (.npz files)")
    return scenes


def choose_scene(scenes: Sequence[LabeledRain], rng: Generator) -> LabeledRain:
    """Returns one of `scenes`, with a probability proportional to its weight."""
    weights = np.array([scene.weight for scene in scenes])
    return scenes[rng.choice(len(scenes), p=weights / weights.sum())]


def sample_rain_crop(scene: LabeledRain, frame_count: int, size: int, rng: Generator) -> RainCrop:
    """Returns up to `frame_count` frames of `scene`, rescaled to `size`, favoring visible rain.

    A clip may be sped up, and a single frame may be rotated.
    """
    stride = min(int(rng.choice([1, 1, 1, 1, 2, 3])), max(1, len(scene.rainy) // frame_count))
    start = rng.integers(max(1, len(scene.rainy) - (frame_count - 1) * stride))
    rainy, streaks = (frames[start::stride][:frame_count] for frames in scene[:2])
    degrees = rng.normal(0, 14) if frame_count == 1 and rng.random() < 0.35 else 0.0
    radians = math.radians(degrees)
    padded_size = int(size * (abs(math.sin(radians)) + abs(math.cos(radians))))
    scale_range = (0.8, 2.5) if frame_count == 1 else (0.6, 2.2)
    scale = sample_log_uniform(rng, *scale_range) if rng.random() < 0.5 else 1.0
    span = min(round(padded_size * scale), *streaks.shape[1:])

    def sample_window() -> tuple[slice, ...]:
        starts = (rng.integers(extent - span + 1) for extent in streaks.shape[1:])
        aligned = (start - start % CODEC_BLOCK_SIZE for start in starts)
        return slice(None), *(slice(start, start + span) for start in aligned)

    def count_rainy_pixels(window: tuple[slice, ...]) -> int:
        return int(
            np.count_nonzero(streaks[window][::3, ::3, ::3] > STREAK_OFFSET + VISIBLE_LEVELS)
        )

    window = max((sample_window() for _ in range(rng.integers(1, 5))), key=count_rainy_pixels)
    stack = np.concatenate([rainy[window], streaks[window][..., None]], 3) / np.float32(255)
    stack = np.stack([_resize_and_rotate(frame, padded_size, degrees, size) for frame in stack])
    return RainCrop(stack[..., :-1], stack[..., -1] - STREAK_OFFSET / 255)


def _resize_and_rotate(
    frame: Float32Array, padded_size: int, degrees: float, size: int
) -> Float32Array:
    interpolation = cv2.INTER_AREA if len(frame) > padded_size else cv2.INTER_CUBIC
    resized = cv2.resize(frame, (padded_size, padded_size), interpolation=interpolation)
    if degrees:
        matrix = cv2.getRotationMatrix2D((padded_size / 2, padded_size / 2), degrees, 1)
        matrix[:, 2] = matrix[:, 2] - (padded_size - size) / 2
        resized = cv2.warpAffine(
            resized, matrix, (size, size), flags=cv2.INTER_CUBIC, borderMode=cv2.BORDER_REFLECT
        )
    return np.asarray(resized, np.float32)
