"""Rain-free backgrounds: crops of photos and videos, augmented in scale, color and motion."""

import cv2
import numpy as np
from numpy.random import Generator

from unrain.core.arrays import Float32Array, UInt8Array
from unrain.core.image import resize_image
from unrain.synthesis.sampling import sample_log_uniform
from unrain.training.data.hard_negatives import (
    add_fast_objects,
    add_flash,
    add_highlights,
    add_moving_occluder,
    add_poles,
    add_railing,
    measure_vertical_detail,
)
from unrain.training.data.index import MAX_SIZE, DataIndex, SampleShape

IMAGE_FROM_VIDEO_PROBABILITY = 0.15
CLIP_FROM_VIDEO_PROBABILITY = 0.4
# Videos are softer than photos, so a simulated clip uses the most detailed of this many crops.
MOTION_CANDIDATE_COUNT = 3
HARD_MINING_PROBABILITY, HARD_MINING_CANDIDATE_COUNT = 0.15, 8  # for the most rain-like crop
OCCLUDER_PROBABILITY, FAST_OBJECT_PROBABILITY, FLASH_PROBABILITY = 0.15, 0.22, 0.1  # of clips
BARS_PROBABILITY, HIGHLIGHT_PROBABILITY, DEGRADATION_PROBABILITY = 0.1, 0.12, 0.2  # of images
# These turn curbs and dark twigs into bright vertical lines.
TRANSPOSE_PROBABILITY, INVERT_PROBABILITY = 0.15, 0.1


def sample_image(
    data_index: DataIndex, channel_count: int, rng: Generator, max_size: int = MAX_SIZE
) -> UInt8Array:
    """Returns a whole photo or video frame (H, W, channel_count), of at most `max_size` pixels."""
    from_video = data_index.videos and (
        not data_index.photos or rng.random() < IMAGE_FROM_VIDEO_PROBABILITY
    )
    paths = data_index.videos if from_video else data_index.photos
    frames = data_index.load_stills(paths[rng.integers(len(paths))], channel_count, max_size)
    return frames[rng.integers(len(frames))]


def sample_background(data_index: DataIndex, shape: SampleShape, rng: Generator) -> Float32Array:
    """Returns a rain-free image or clip of at most `shape`, as (T, size, size, C) in [0, 1]."""
    frame_count, size, channel_count = shape
    zoom = sample_log_uniform(rng, 0.5, 2.5) if rng.random() < 0.4 else 1.0

    def sample_detailed_crop(size: int, candidate_count: int) -> UInt8Array:
        images = (sample_image(data_index, channel_count, rng) for _ in range(candidate_count))
        crops = (_crop_frames(image[None], size, zoom, rng) for image in images)
        return max(crops, key=measure_vertical_detail)

    if frame_count == 1:
        is_mined = rng.random() < HARD_MINING_PROBABILITY
        image = sample_detailed_crop(size, HARD_MINING_CANDIDATE_COUNT if is_mined else 1)
        if rng.random() < BARS_PROBABILITY:
            image = (add_railing if rng.random() < 0.45 else add_poles)(image, rng)
        if rng.random() < HIGHLIGHT_PROBABILITY:
            image = add_highlights(image, rng)
        augmented = augment_background(image, rng)
        is_degraded = rng.random() < DEGRADATION_PROBABILITY
        return _degrade_image(augmented, rng) if is_degraded else augmented

    if data_index.videos and (not data_index.photos or rng.random() < CLIP_FROM_VIDEO_PROBABILITY):
        path = data_index.videos[rng.integers(len(data_index.videos))]
        segment = _sample_segment(data_index.load_video(path, channel_count), frame_count, rng)
        clip = _crop_frames(segment, size, zoom, rng)
    else:
        image = sample_detailed_crop(size * 5 // 4, MOTION_CANDIDATE_COUNT)[0]
        clip = _simulate_camera_motion(image, frame_count, size, rng)
    if rng.random() < OCCLUDER_PROBABILITY:
        clip = add_moving_occluder(clip, sample_detailed_crop(size, 1)[0], rng)
    if rng.random() < FAST_OBJECT_PROBABILITY:
        clip = add_fast_objects(clip, rng)
    if rng.random() < FLASH_PROBABILITY:
        clip = add_flash(clip, rng)
    return augment_background(clip, rng)


def augment_background(background: UInt8Array, rng: Generator) -> Float32Array:
    """Applies `augment_color` to `background` (T, H, H, C), sometimes transposed or inverted."""
    if rng.random() < TRANSPOSE_PROBABILITY:
        background = background.swapaxes(1, 2)
    if rng.random() < INVERT_PROBABILITY:
        background = 255 - background
    return np.ascontiguousarray(augment_color(background, rng))


def augment_color(background: UInt8Array, rng: Generator) -> Float32Array:
    """Returns `background` (T, H, W, C) in [0, 1], with random mirroring, tone and saturation."""
    values = background[:, :, :: 1 if rng.random() < 0.5 else -1].astype(np.float32) / 255
    if rng.random() < 0.5:
        values = values ** sample_log_uniform(rng, 0.75, 1.8) * min(1.0, rng.uniform(0.4, 1.4))
    elif rng.random() < 0.4:
        mean = values.mean()
        values = np.clip(mean + rng.uniform(1, 1.7) * (values - mean), 0, 1)
    if values.shape[3] == 3 and rng.random() < 0.3:
        gray = values.mean(axis=3, keepdims=True)
        saturation = max(0.0, rng.uniform(-0.3, 1))
        values = gray + saturation * (values[..., rng.permutation(3)] - gray)
    return values.astype(np.float32, copy=False)


def upscale_frames(frames: UInt8Array, size: int) -> UInt8Array:
    """Returns `frames` (T, H, W, C) enlarged to (T, size, size, C)."""
    larger = [cv2.resize(frame, (size, size), interpolation=cv2.INTER_CUBIC) for frame in frames]
    return np.asarray(larger, np.uint8).reshape(len(frames), size, size, -1)


def _degrade_image(background: Float32Array, rng: Generator) -> Float32Array:
    """Simulates a shared photo: low in contrast, strongly compressed, and enlarged again."""
    size, factor = background.shape[1], sample_log_uniform(rng, 1, 2.2)
    dull = cv2.convertScaleAbs(background[0], alpha=255 * rng.uniform(0.4, 1))
    part = dull[: round(size / factor), : round(size / factor)]
    _, file = cv2.imencode(".webp", part, [cv2.IMWRITE_WEBP_QUALITY, int(rng.integers(10, 70))])
    degraded = np.asarray(cv2.imdecode(file, cv2.IMREAD_COLOR))[..., : background.shape[3]]
    return np.divide(upscale_frames(degraded[None], size), 255, dtype=np.float32)


def _crop_frames(frames: UInt8Array, size: int, zoom: float, rng: Generator) -> UInt8Array:
    span = min(round(size / zoom), *frames.shape[1:3])
    top, left = (rng.integers(extent - span + 1) for extent in frames.shape[1:3])
    crops = frames[:, top : top + span, left : left + span]
    resized = np.stack([resize_image(crop, (size, size)) for crop in crops])
    return resized.reshape(len(frames), size, size, -1)


def _sample_segment(video: UInt8Array, frame_count: int, rng: Generator) -> UInt8Array:
    """Returns consecutive frames, sometimes sped up or reversed."""
    stride = int(rng.choice([1, 1, 1, 2, 3]))
    start = rng.integers(max(1, len(video) - frame_count * stride))
    return video[start::stride][:frame_count][:: 1 if rng.random() < 0.5 else -1]


def _simulate_camera_motion(
    image: UInt8Array, frame_count: int, size: int, rng: Generator
) -> UInt8Array:
    """Returns a clip of the square `image`, static or with drift, shake, rotation and zoom."""
    motion_std = sample_log_uniform(rng, 0.2, 4) if rng.random() < 0.75 else 0.0
    velocity = rng.normal(0, motion_std, 4) + rng.normal(0, motion_std / 2, (frame_count, 4))
    path = (np.cumsum(velocity, axis=0) - velocity.sum(axis=0) / 2).reshape(frame_count, 4)
    middle = len(image) / 2
    shots = []
    for dx, dy, rotation, zoom in path:
        matrix = cv2.getRotationMatrix2D((middle, middle), rotation / 8, 1 + zoom / 500)
        matrix = np.asarray(matrix, np.float64)
        matrix[:, 2] += size / 2 - middle + dx, size / 2 - middle + dy
        shots.append(
            cv2.warpAffine(
                image, matrix, (size, size), flags=cv2.INTER_CUBIC, borderMode=cv2.BORDER_REFLECT
            )
        )
    return np.asarray(shots, np.uint8).reshape(frame_count, size, size, -1)
