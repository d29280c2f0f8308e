"""Backgrounds on which optical flow fails: low frame rates, and thin objects that move fast."""

import cv2
import numpy as np
from numpy.random import Generator

from unrain.core.arrays import Float32Array, UInt8Array
from unrain.synthesis.blur import blur_image
from unrain.synthesis.sampling import sample_log_uniform, sample_smooth_noise
from unrain.training.data.backgrounds import augment_background, sample_background, sample_image
from unrain.training.data.index import DataIndex, SampleShape

LOW_RATE_PROBABILITY = 0.62
MOTION_LEVELS = 25  # a difference between consecutive frames that counts as motion


def sample_flow_failure(data_index: DataIndex, shape: SampleShape, rng: Generator) -> Float32Array:
    """Returns a rain-free clip of at most `shape`, as (T, size, size, C) in [0, 1]."""
    is_low_rate = bool(data_index.videos) and rng.random() < LOW_RATE_PROBABILITY
    if is_low_rate:
        clip = augment_background(_sample_low_rate_clip(data_index, shape, rng), rng)
    else:
        clip = sample_background(data_index, shape, rng)
    if not is_low_rate or rng.random() < 0.2:
        add_layer = add_moving_objects if rng.random() < 0.55 else add_parallax_layer
        texture = (
            sample_image(data_index, shape.channel_count, rng)[..., 0].astype(np.float32) / 255
        )
        clip = add_layer(clip, texture, rng)
    return clip


def _sample_low_rate_clip(data_index: DataIndex, shape: SampleShape, rng: Generator) -> UInt8Array:
    """Returns up to every 10th frame of a video, at the most dynamic of four random positions."""
    path = data_index.videos[rng.integers(len(data_index.videos))]
    video, size = data_index.load_video(path, shape.channel_count), shape.size
    stride = max(1, min(int(rng.choice([1, 2, 2, 3, 4, 5, 6, 8, 10])), len(video) // 6))
    count = min(shape.frame_count, len(video) // stride)
    frames = video[rng.integers(max(1, len(video) - (count - 1) * stride)) :: stride][:count]
    frames = frames[:: -1 if rng.random() < 0.3 else 1]
    span = min(round(size * sample_log_uniform(rng, 0.6, 2.2)), *frames.shape[1:3])
    corners = rng.integers(np.array(frames.shape[1:3]) - span + 1, size=(4, 2))

    def measure_motion(crop: UInt8Array) -> float:
        return float(np.mean(cv2.absdiff(crop[count // 2], crop[count // 2 - 1]) > MOTION_LEVELS))

    crop = max((frames[:, y : y + span, x : x + span] for y, x in corners), key=measure_motion)
    interpolation = cv2.INTER_AREA if rng.random() < 0.6 else cv2.INTER_NEAREST  # which aliases
    resized = [cv2.resize(frame, (size, size), interpolation=interpolation) for frame in crop]
    return np.asarray(resized, np.uint8).reshape(count, size, size, -1)


def add_moving_objects(clip: Float32Array, texture: Float32Array, rng: Generator) -> Float32Array:
    """Returns `clip` (T, H, H, C) behind a moving row of opaque posts or small upright figures.

    They are painted with `texture` (h, w). Both arguments are in [0, 1].
    """
    size, is_post = clip.shape[1], rng.random() < 0.6
    alpha = _draw_objects(size, 5 * size, is_post, rng)
    contrast = rng.uniform(0.1, 0.5) if is_post else rng.uniform(0.5, 1.5)
    pattern = np.asarray(cv2.resize(texture, alpha.shape[::-1]), np.float32)
    is_shaded = np.roll(alpha, rng.choice([-2, -1, 1, 2]), 1) < alpha
    paint = rng.uniform(0.3, 1) + contrast * (pattern - pattern.mean())
    paint = (paint * (1 - is_shaded * rng.uniform(0, 0.7))).clip(0, 1)
    velocity = np.array([sample_log_uniform(rng, 2, 45) * rng.choice([-1, 1]), rng.normal(0, 2)])
    blur_length = max(1, int(abs(velocity[0]) * rng.uniform(-0.2, 0.25)))
    layer = cv2.blur(np.dstack([paint * alpha, alpha]).astype(np.float32), (blur_length, 1))
    layer = blur_image(np.asarray(layer), rng.uniform(0.4, 1))
    jitter, result = rng.uniform(0, 3), clip.copy()
    for index, frame in enumerate(result):
        dx, dy = velocity * (index - len(clip) / 2) + rng.normal(0, jitter, 2)
        matrix = np.array([[1, 0, dx - 2 * size], [0, 1, dy]])
        moved = cv2.warpAffine(layer, matrix, (size, size), borderMode=cv2.BORDER_REFLECT)
        frame[:] = frame * (1 - moved[..., 1:]) + moved[..., :1]
    return result


def _draw_objects(height: int, width: int, is_post: bool, rng: Generator) -> Float32Array:
    """Returns the alpha (height, width) of a row of objects, supersampled twice."""
    canvas = np.zeros((2 * height, 2 * width), np.uint8)
    spacing, thickness = sample_log_uniform(rng, 25, 260), sample_log_uniform(rng, 1.5, 10)
    length = sample_log_uniform(rng, 14, 260 if is_post else 60)
    tilt, y = rng.normal(0, 2 if rng.random() < 0.7 else 20), rng.uniform(0, height)
    for x in np.arange(rng.uniform(0, spacing), width, spacing).tolist():
        if is_post:
            corners = cv2.boxPoints(((2 * x, 2 * y), (2 * thickness, 2 * length), tilt))
            cv2.fillConvexPoly(canvas, corners.astype(np.int32), (255,))
            continue
        y = rng.uniform(0, height)
        for _ in range(4):
            center = rng.normal(2 * x, length / 7), rng.normal(2 * y, length / 2)
            axes = length * rng.uniform(0.2, 0.7), length * rng.uniform(0.4, 1.2)
            cv2.ellipse(canvas, (center, axes, rng.normal(0, 20)), (255,), -1)
    alpha = cv2.resize(canvas, (width, height), interpolation=cv2.INTER_AREA)
    return np.divide(alpha, 255, dtype=np.float32)


def add_parallax_layer(clip: Float32Array, texture: Float32Array, rng: Generator) -> Float32Array:
    """Returns `clip` (T, H, H, C) behind fine detail with gaps, such as twigs, that moves.

    The detail is cut from `texture` (h, w). Both arguments are in [0, 1].
    """
    size = clip.shape[1]
    detail = np.asarray(
        cv2.GaussianBlur(texture, (0, 0), 0.6, sigmaY=rng.uniform(0.6, 3)), np.float32
    )
    detail = detail - blur_image(detail, rng.uniform(2, 8))
    alpha = (0.5 + (np.quantile(detail[::4, ::4], rng.uniform(0.3, 0.8)) - detail) * 60).clip(0, 1)
    layer = np.dstack([texture * rng.uniform(0.2, 0.9) * alpha, alpha]).astype(np.float32)
    center = rng.uniform(0.3, 0.7, 2) * texture.shape[::-1]
    velocity, zoom_rate = rng.normal(0, sample_log_uniform(rng, 1, 15), 2), rng.normal(1, 0.02)
    scale, noise = sample_log_uniform(rng, 0.45, 1.3), sample_smooth_noise((size, size), 3, rng)
    region = ((noise[..., None] - rng.uniform(0.2, 0.8)) * 12).clip(0, 1)
    result: Float32Array = clip + rng.uniform(0, 0.9) * region * (1 - clip)  # a bright sky
    for index, frame in enumerate(result):
        time = index - len(clip) / 2
        zoom = scale * zoom_rate**time
        matrix = np.column_stack([np.eye(2) * zoom, size / 2 - zoom * center + velocity * time])
        moved = cv2.warpAffine(layer, matrix, (size, size), borderMode=cv2.BORDER_REFLECT) * region
        frame[:] = frame * (1 - moved[..., 1:]) + moved[..., :1]
    return result
