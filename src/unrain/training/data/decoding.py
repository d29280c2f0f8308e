"""Decodes training images and videos, with the decoders that inference uses."""

from collections.abc import Iterable, Iterator
from itertools import chain, islice
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from unrain.core.arrays import UInt8Array
from unrain.core.errors import InputError
from unrain.core.image import PlanarImage, limit_shape, resize_image
from unrain.datasets.pairs import MediaPair
from unrain.media.frame_reader import read_images
from unrain.media.listing import PHOTO_SUFFIXES, list_files
from unrain.media.video.reader import VideoReader

MAX_FRAME_COUNT = 160  # read from the start of each video


class ClipPair(NamedTuple):
    rainy: UInt8Array  # (T, H, W, C), where T is 1 for an image
    target: UInt8Array


def decode_clip(
    path: Path, channel_count: int, stride: int = 1, max_size: int | None = None
) -> UInt8Array:
    """Returns a photo, or every `stride`th frame of a video, as (T, H, W, channel_count).

    Frames are reduced until their longer edge is at most `max_size`.
    """
    images = islice(read_images(path, strict=False), 0, MAX_FRAME_COUNT, stride)
    frames = (
        resize_image(image.to_rgb8(), limit_shape(image.shape, max_size or max(image.shape)))
        for image in images
    )
    return stack_frames(frames, channel_count, path)


def decode_pair(pair: MediaPair, channel_count: int, match_tone: bool) -> ClipPair:
    """Returns both halves of `pair`. With `match_tone`, the target gets the input's tone curve."""
    rainy, target = pair.split(
        decode_clip(pair.rainy, channel_count), decode_clip(pair.ground_truth, channel_count)
    )
    if match_tone:
        target = np.stack(list(map(_match_tone_curve, rainy, target, strict=False)))
    return ClipPair(np.ascontiguousarray(rainy), np.ascontiguousarray(target))


def read_clip_segment(
    clip: Path,
    frame_count: int,
    size: int,
    channel_count: int,
    time_fraction: float,
    y_fraction: float,
    x_fraction: float,
) -> UInt8Array:
    """Returns at most (frame_count, size, size, channel_count) of a video or a frame directory.

    The three fractions, each in [0, 1], position the segment within `clip`.
    """

    def crop_frame(frame: UInt8Array) -> UInt8Array:
        top = int(y_fraction * max(0, frame.shape[0] - size))
        left = int(x_fraction * max(0, frame.shape[1] - size))
        return frame[top : top + size, left : left + size].copy()

    if clip.is_dir():
        files = list_files(clip, PHOTO_SUFFIXES, recursive=False)
        start = int(time_fraction * max(0, len(files) - frame_count))
        images: Iterator[PlanarImage] = chain.from_iterable(map(read_images, files[start:]))
    else:
        with VideoReader.open(clip) as reader:
            start = int(time_fraction * max(0, (reader.expected_frames or 0) - frame_count))
            start_seconds = float(start / (reader.stream.average_rate or reader.frame_rate))
        images = read_images(clip, strict=False, start_seconds=start_seconds)
    frames = (crop_frame(image.to_rgb8()) for image in islice(images, frame_count))
    return stack_frames(frames, channel_count, clip)


def stack_frames(frames: Iterable[UInt8Array], channel_count: int, path: Path) -> UInt8Array:
    """Returns the RGB `frames` of `path` as (T, H, W, channel_count), where 1 channel is luma."""
    converted = [
        cv2.cvtColor(frame, cv2.COLOR_RGB2GRAY)[..., None] if channel_count == 1 else frame
        for frame in frames
    ]
    if len({frame.shape for frame in converted}) != 1:
        cause = "its frames differ in size" if converted else "no frame could be read"
        raise InputError(f"{path}: {cause}")
    return np.asarray(converted, np.uint8)


def _match_tone_curve(rainy: UInt8Array, target: UInt8Array) -> UInt8Array:
    """Returns `target` under the tone curve of `rainy`, which a local network cannot infer."""
    powers, planes = np.vander(np.arange(256) / 255, 4), []
    for rainy_values, target_values, plane in zip(
        rainy[::3, ::3].T, target[::3, ::3].T, cv2.split(target), strict=True
    ):
        coefficients = np.linalg.lstsq(powers[target_values.ravel()], rainy_values.ravel())[0]
        planes.append((powers @ coefficients)[plane])
    return np.rint(np.dstack(planes)).clip(0, 255).astype(np.uint8)
