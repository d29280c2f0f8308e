"""Samples from paired data."""

import cv2
import numpy as np
from numpy.random import Generator

from unrain.core.arrays import Float32Array, UInt8Array
from unrain.core.errors import InputError
from unrain.core.image import resize_image
from unrain.synthesis.camera import Camera, sample_camera
from unrain.synthesis.sampling import sample_log_uniform
from unrain.training.data.backgrounds import sample_background
from unrain.training.data.decoding import ClipPair
from unrain.training.data.index import DataIndex, PairSet, SampleShape
from unrain.training.source_settings import LensPairSource


def sample_pair(
    pair_set: PairSet,
    data_index: DataIndex,
    shape: SampleShape,
    resize_to_crop: bool,
    rng: Generator,
) -> ClipPair:
    """Returns a crop of `shape` from `pair_set`, or with `resize_to_crop` a whole resized pair."""
    (frame_count, size, channel_count), source = shape, pair_set.source
    sequence = pair_set.sequences[rng.integers(len(pair_set.sequences))]
    start = rng.integers(max(1, len(sequence) - frame_count + 1))
    pairs = [
        data_index.load_pair(pair, channel_count, source.match_tone)
        for pair in sequence[start : start + frame_count]
    ]
    if len({pair.rainy.shape for pair in pairs}) > 1:
        raise InputError(f"{sequence[start].rainy.parent}: the frames of a clip differ in size")
    start = rng.integers(max(1, len(pairs[0].rainy) - frame_count + 1))
    seed = rng.integers(2**32)  # every frame of both halves is cropped at the same position

    def crop_frames(clips: tuple[UInt8Array, ...]) -> UInt8Array:
        frames = (frame for clip in clips for frame in clip[start : start + frame_count])
        if resize_to_crop:
            return np.stack([np.atleast_3d(resize_image(frame, (size, size))) for frame in frames])
        return np.stack([sample_crop(frame, size, np.random.default_rng(seed)) for frame in frames])

    sample = ClipPair(*map(crop_frames, zip(*pairs, strict=True)))
    if data_index.has_backgrounds and rng.random() < source.background_swap_probability:
        return swap_background(*sample, sample_background(data_index, shape, rng))
    return sample


def sample_lens_pair(
    source: LensPairSource, data_index: DataIndex, size: int, rng: Generator
) -> ClipPair:
    """Returns a rescaled and recolored crop (1, size, size, 3) of a pair of `source`."""
    pairs = data_index.lens_pairs[source.path]
    rainy, target = data_index.load_pair(pairs[rng.integers(len(pairs))], 3, False)
    if rng.random() < source.drop_free_probability:
        rainy = target
    scale = sample_log_uniform(rng, 0.6, 1.7) if rng.random() < 0.6 else 1.0
    span, seed = min(round(size * scale), *rainy.shape[1:3]), rng.integers(2**32)
    channel_order = rng.permutation(3) if rng.random() < 0.4 else np.arange(3)
    gamma, exposure = sample_log_uniform(rng, 0.7, 1.6), min(1, rng.uniform(0.5, 1.5))
    tone_curve = np.linspace(0, 1, 256, dtype=np.float32) ** gamma * exposure
    row_step = -1 if rng.random() < 0.2 else 1

    def augment_image(image: UInt8Array) -> Float32Array:
        crop = sample_crop(image, span, np.random.default_rng(seed))[::row_step, :, channel_order]
        return np.asarray(cv2.LUT(resize_image(crop, (size, size)), tone_curve), np.float32)[None]

    camera = sample_camera(rng, h264=False) if rng.random() < 0.3 else Camera()
    return ClipPair(*camera.simulate_capture(augment_image(rainy[0]), augment_image(target[0])))


def swap_background(rainy: UInt8Array, target: UInt8Array, background: Float32Array) -> ClipPair:
    """Adds `rainy - target`, in the channel that clipped least, to `background` in [0, 1].

    All three are (T, H, W, C).
    """
    count = min(len(rainy), len(background))
    layer = (rainy[:count].astype(np.int16) - target[:count]).max(3, keepdims=True)
    new_target = np.rint(background[:count] * 255).astype(np.uint8)
    return ClipPair((new_target + layer).clip(0, 255).astype(np.uint8), new_target)


def sample_crop(image: UInt8Array, size: int, rng: Generator, step: int = 1) -> UInt8Array:
    """Returns (size, size, C) of `image` (H, W, C), at an offset that is a multiple of `step`."""
    if min(image.shape[:2]) < size:
        margins = [(0, max(0, size - extent)) for extent in image.shape[:2]]
        image = np.pad(image, [*margins, (0, 0)], "symmetric")
    top, left = (step * rng.integers((extent - size) // step + 1) for extent in image.shape[:2])
    return image[top : top + size, left : left + size]
