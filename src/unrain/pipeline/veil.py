"""Estimates the veil to remove, from the veil network's output and the predicted streaks.

A uniform veil cannot be told from a flat color grade. So by default only the part that varies with
distance is removed, with the nearest scenery taken as clear.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from unrain.core.arrays import Float32Array
from unrain.core.image import PlanarImage, resize_image
from unrain.core.model_spec import Model
from unrain.core.veil import Veil

STREAK_LEVEL = 4 / 255
# Fractions of streak pixels that map to removing none and all of a veil: light rain causes no veil.
# A single image needs more than a video, because fur and grass can be mistaken for streaks in it.
IMAGE_COVERAGE_RANGE, VIDEO_COVERAGE_RANGE = (0.025, 0.06), (0.002, 0.008)
# Each unit of streak contrast above the threshold lowers the veil's logit by the penalty.
HIGH_CONTRAST_THRESHOLD, HIGH_CONTRAST_PENALTY = 0.2, 25
VEIL_PROBABILITY_RANGE = 0.65, 0.88  # maps to removing none and all of a veil
# The network's estimate is flatter than the true transmission, as any regression under uncertainty
# is. This exponent on the transmission relative to the nearest scenery restores its range.
DEPTH_EXPONENT = 1.6
# Defocus lowers contrast as a veil does. But the near scenery under a veil has sharp detail: this
# quantile of the thumbnail's absolute Laplacian, in 8-bit levels, maps to removing none and all.
DETAIL_QUANTILE, DETAIL_RANGE = 0.9, (10, 20)
HIGHLIGHT_QUANTILE = 0.97  # of the brightness: what removing a veil must not darken
MIN_TRANSMISSION = 0.25


@dataclass(frozen=True)
class VeilEstimate:
    """One frame's estimate. `veil` is None if the frame shows too little rain to cause one."""

    strength: float = 0.0  # the fraction of `veil` to remove
    veil: Veil | None = None


def estimate_veil(
    model: Model, image: PlanarImage, streaks: Float32Array, *, force: bool
) -> VeilEstimate:
    """Returns the estimate for `image`, whose `streaks` are (C, H, W) in [0, 1].

    With `force`, the veil is certain, and includes its uniform part and its color.
    """
    size = model.model_spec.thumbnail_size
    stride = max(1, min(image.shape) // 200)
    sparse = streaks[:, ::stride, ::stride]
    streak_weight = 1.0 if force else _weigh_streaks(sparse, model.model_spec.frame_count > 1)
    if not size or not streak_weight:
        return VeilEstimate()

    layer = np.dstack([resize_image(np.ascontiguousarray(plane), (size, size)) for plane in sparse])
    thumbnail = np.clip(image.to_rgb((size, size)) - layer, 0, 1)
    transmission, airlight, logit = model.predict_veil(thumbnail.transpose(2, 0, 1)[None].copy())
    transmission, airlight, strength = transmission[0, 0], airlight[0], streak_weight
    if not force:
        transmission = np.maximum(
            (transmission / transmission.max()) ** DEPTH_EXPONENT, transmission
        )
        airlight = np.full_like(airlight, airlight.mean())  # a gray airlight keeps the hue
        # A veil dims the streaks too, so bright streaks mean that a pale scene has no veil.
        contrast = float(np.quantile(sparse[0, ::2, ::2], 0.995))
        penalty = HIGH_CONTRAST_PENALTY * max(0.0, contrast - HIGH_CONTRAST_THRESHOLD)
        probability = float(1 + np.tanh((logit.item() - penalty) / 2)) / 2
        detail = 255 * np.quantile(np.abs(cv2.Laplacian(thumbnail.mean(2), -1)), DETAIL_QUANTILE)
        strength *= float(np.interp(probability, VEIL_PROBABILITY_RANGE, (0, 1)))
        strength *= float(np.interp(detail, DETAIL_RANGE, (0, 1)))
    veil = Veil(_limit_by_dark_channel(transmission, thumbnail, airlight), airlight)
    return VeilEstimate(strength, _limit_airlight(veil, thumbnail))


def aggregate_veil_estimates(
    estimates: Sequence[VeilEstimate], weights: Sequence[float]
) -> Veil | None:
    """Returns the veil to remove: the mean of several frames' `estimates`, by their `weights`."""
    veils = [each.veil for each in estimates if each.veil]
    veil_weights = [
        weight * each.strength for each, weight in zip(estimates, weights, strict=True) if each.veil
    ]
    if not any(veil_weights):
        return None
    transmission = np.average([veil.transmission for veil in veils], 0, veil_weights)
    airlight = np.average([veil.airlight for veil in veils], 0, veil_weights)
    transmission = 1 - sum(veil_weights) / sum(weights) * (1 - transmission)
    return Veil(transmission.astype(np.float32), airlight.astype(np.float32))


def _weigh_streaks(streaks: Float32Array, is_video: bool) -> float:
    # The median over a 4x4 grid ignores false positives, which seldom cover the whole image.
    is_streak = (streaks[len(streaks) // 2] > STREAK_LEVEL).astype(np.float32)
    coverage = np.median(resize_image(is_streak, (4, 4)))
    coverage_range = VIDEO_COVERAGE_RANGE if is_video else IMAGE_COVERAGE_RANGE
    return float(np.interp(coverage, coverage_range, (0, 1)))


def _limit_by_dark_channel(
    transmission: Float32Array, thumbnail: Float32Array, airlight: Float32Array
) -> Float32Array:
    """Raises `transmission` to the dark channel prior's bound, so that no shadow is clipped."""
    red, green, blue = cv2.split(thumbnail / airlight)
    darkest = cv2.erode(cv2.min(red, cv2.min(green, blue)), np.ones((3, 3), np.uint8))
    floor = 1 - resize_image(darkest, (transmission.shape[0], transmission.shape[1]))
    return np.maximum(transmission, floor, dtype=np.float32)


def _limit_airlight(veil: Veil, thumbnail: Float32Array) -> Veil:
    """Limits the airlight to the highlights' brightness, since all below it is darkened.

    The transmission falls to match, so that as much light is taken out of the shadows.
    """
    highlight_level = float(np.quantile(thumbnail.mean(2), HIGHLIGHT_QUANTILE))
    ratio = min(1.0, max(highlight_level, 1e-3) / float(veil.airlight.mean()))
    minimum = np.minimum(veil.transmission, MIN_TRANSMISSION)
    return Veil(np.maximum(1 - (1 - veil.transmission) / ratio, minimum), veil.airlight * ratio)
