"""Objects that resemble rain and must not be removed.

Each `background` is uint8 (T, H, H, C), and each `add_` function returns a modified copy.
"""

import cv2
import numpy as np
from numpy.random import Generator

from unrain.core.arrays import PixelArray, UInt8Array
from unrain.core.image import resize_image
from unrain.synthesis.sampling import sample_log_uniform, sample_smooth_noise

EXPOSURE_SAMPLES = 5  # instants of an exposure at which a fast object is drawn


def measure_vertical_detail(background: UInt8Array) -> float:
    """Returns the amount of fine vertical detail, such as grass, in `background`."""
    smeared = cv2.blur(background[0], (1, 5))
    return cv2.norm(smeared[:, 1:], smeared[:, :-1], cv2.NORM_L1)


def add_fast_objects(background: UInt8Array, rng: Generator) -> UInt8Array:
    """Adds to `background` small objects, such as birds, that are too fast for optical flow."""
    background = background.copy()
    size = background.shape[1]
    for _ in range(rng.integers(1, 6)):
        middle = rng.uniform(0, size, 2)
        velocity = rng.normal(0, sample_log_uniform(rng, 2, 25), 2)
        radius = sample_log_uniform(rng, 2.5, 14)
        axes = 2 * radius * rng.uniform(1, 2), 2 * radius
        tilt, softness = rng.normal(0, 25), rng.uniform(0.4, 1.3)
        color = min(255, rng.uniform(0, 350))
        exposure = max(0.0, rng.uniform(-0.4, 0.6))  # as a fraction of the frame interval
        for time, frame in enumerate(background):
            shape = np.zeros((size, size), np.float32)
            for moment in np.linspace(time, time + exposure, EXPOSURE_SAMPLES):
                x, y = middle + velocity * (moment - len(background) / 2)
                outline = np.zeros((size, size), np.uint8)
                shape += cv2.ellipse(outline, ((x, y), axes, tilt), (255,), -1, cv2.LINE_AA)
            alpha = cv2.GaussianBlur(shape, (0, 0), softness)[..., None] / (255 * EXPOSURE_SAMPLES)
            frame[:] = frame + alpha * (color - frame.astype(np.float32)) + 0.5
    return background


def add_moving_occluder(background: UInt8Array, texture: UInt8Array, rng: Generator) -> UInt8Array:
    """Adds to `background` a large fast object with a lit rim, cut from `texture` (H, H, C)."""
    size = len(texture)
    field = sample_smooth_noise((size, size), int(rng.integers(3, 9)), rng)
    alpha = (field > np.quantile(field, rng.uniform(0.4, 0.9))).astype(np.float32)
    rim = np.maximum(0, alpha - np.roll(alpha, rng.integers(-3, 4, 2).tolist(), (0, 1)))
    rim *= sample_smooth_noise((size, size), 5, rng) * max(0, rng.uniform(-150, 300))
    kept, pale = np.float32(rng.uniform(0.15, 1)), rng.random() < 0.5
    paint = np.minimum(255, texture * kept + pale * 255 * (1 - kept) + rim[..., None])
    figure = np.dstack([paint * alpha[..., None], alpha])
    velocity = rng.normal(0, sample_log_uniform(rng, 4, 40), 2) * (1, 0.3)
    smear = np.maximum(1, np.abs(velocity) * rng.uniform(-0.1, 0.6)).astype(int)
    figure = cv2.GaussianBlur(cv2.blur(figure, smear.tolist()), (0, 0), rng.uniform(0.4, 1.2))
    background, sway = background.copy(), rng.uniform(0, 4)
    for time, frame in enumerate(background):
        matrix = cv2.getRotationMatrix2D((size / 2, size / 2), rng.normal(0, sway), 1)
        matrix[:, 2] = matrix[:, 2] + velocity * (time - len(background) / 2)
        moved = cv2.warpAffine(figure, matrix, (size, size), borderMode=cv2.BORDER_REFLECT)
        frame[:] = frame * (1 - moved[..., -1:]) + moved[..., :-1] + 0.5
    return background


def add_flash(background: UInt8Array, rng: Generator) -> UInt8Array:
    """Multiplies one frame of `background`, as lightning does. Rain is additive instead."""
    background, index = background.copy(), rng.integers(len(background))
    lit = sample_smooth_noise(background.shape[1:3], 2, rng)[..., None]
    background[index] = np.minimum(
        255, background[index] * (1 + sample_log_uniform(rng, 0.1, 2) * lit)
    )
    return background


def add_highlights(background: UInt8Array, rng: Generator) -> UInt8Array:
    """Adds specular highlights to `background`. Unlike streaks, they are round or curved."""
    size = background.shape[1]
    shine = np.zeros((size, size), np.uint8)
    for _ in range(rng.integers(1, 6)):
        middle, light = rng.integers(size, size=2).tolist(), (rng.uniform(40, 255),)
        if rng.random() < 0.5:
            cv2.circle(shine, middle, int(rng.integers(1, 5)), light, -1, cv2.LINE_AA)
        else:
            axes, rotation = rng.integers(12, 70, 2).tolist(), rng.uniform(0, 360)
            arc, width = rng.uniform(35, 90), int(rng.integers(1, 4))
            cv2.ellipse(shine, middle, axes, rotation, 0, arc, light, width, cv2.LINE_AA)
    alpha = cv2.GaussianBlur(shine / np.float32(255), (0, 0), rng.uniform(0.5, 1.5))
    glossy: UInt8Array = np.rint(background + alpha[..., None] * (255 - background)).astype(
        np.uint8
    )
    return glossy


def add_railing(background: UInt8Array, rng: Generator) -> UInt8Array:
    """Adds to `background` evenly spaced bars in perspective, often crossed or occluded."""
    size = background.shape[1]
    y, x = np.mgrid[:size, :size].astype(np.float32) - size / 2
    tilt = rng.normal(0, 0.04 if rng.random() < 0.7 else 0.4)
    nearness = 1 + (x * rng.normal(0, 0.2) + y * rng.normal(0, 0.05)).clip(-size / 2, None) / size
    across, down = (x + tilt * y) / nearness, (y + rng.normal(0, 0.2) * x) / nearness

    def draw_bars(position: PixelArray, period: float, width: float) -> PixelArray:
        distance = np.abs((position + rng.uniform(0, period)) % period - period / 2)
        return np.clip(width / 2 - distance + 0.5, 0, min(1, width))

    period = sample_log_uniform(rng, 2.6, 16)
    width = sample_log_uniform(rng, 0.5, max(1.0, period / 3))
    alpha = draw_bars(across, period, width)
    if rng.random() < 0.7:
        alpha = np.maximum(alpha, draw_bars(down, period * sample_log_uniform(rng, 1, 10), width))
    if rng.random() < 0.5:
        alpha = np.maximum(alpha, draw_bars(across, rng.uniform(40, 120), 3 * width))  # posts
    if rng.random() < 0.6:  # its top, or its foot
        edge = (down - rng.uniform(-0.4, 0.4) * size) * rng.choice([-1, 1])
        alpha = np.maximum(alpha * (edge > 0), np.clip(width + 0.5 - np.abs(edge), 0, 1))
    if period < 12 and rng.random() < 0.6:  # occluded by the darker regions
        light = background[0].mean(2)
        alpha = alpha * np.clip((light - np.quantile(light, rng.uniform(0.2, 0.7))) / 10, 0, 1)
    return _composite(background, alpha, rng)


def add_poles(background: UInt8Array, rng: Generator) -> UInt8Array:
    """Adds vertical posts to `background`. Unlike streaks, they are opaque with square ends."""
    size = background.shape[1]
    # supersampled four times
    alpha = np.zeros((4 * size, 4 * size), np.float32)
    for _ in range(rng.integers(1, 4)):
        middle = rng.uniform(0, 4 * size, 2).tolist()
        extents = 4 * sample_log_uniform(rng, 1, 9), 4 * sample_log_uniform(rng, 25, 250)
        corners = cv2.boxPoints((middle, extents, rng.normal(0, 1.2)))
        cv2.fillConvexPoly(alpha, corners.astype(np.int32), (1,))
    return _composite(background, resize_image(alpha, (size, size)), rng)


def _composite(background: UInt8Array, alpha: PixelArray, rng: Generator) -> UInt8Array:
    # As soft as streaks are, or a network would tell them apart by crispness alone.
    alpha = cv2.GaussianBlur(alpha, (0, 0), rng.uniform(0.5, 0.9))
    paint = rng.uniform(20, 255) + rng.normal(
        0, sample_log_uniform(rng, 2, 25), background.shape[3]
    )
    lit = paint * (1.1 - 0.35 * sample_smooth_noise((len(alpha),) * 2, 4, rng))[..., None]
    painted: UInt8Array = np.rint(
        background + alpha[..., None] * (lit.clip(0, 255) - background)
    ).astype(np.uint8)
    return painted
