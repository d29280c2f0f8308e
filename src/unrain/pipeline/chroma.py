"""Restores the chroma under streaks, for models that see only luma.

A streak of opacity a leaves (1 - a) of the scene's chroma, so subtracting only its luma would leave
a gray trace on saturated colors. Its opacity is at most its luma over the scene's distance from
white. Within that bound, the chroma is taken from the streak-free pixels on either side.
"""

import cv2
import numpy as np

from unrain.core.arrays import Float32Array
from unrain.core.color import get_ycbcr_encoding
from unrain.core.image import PlanarImage, resize_image

FAINT_LEVEL = 0.02  # the streak luma under which a pixel's chroma is reliable
NEIGHBORHOOD_SIZE = 9, 3  # width and height, in chroma pixels
MAX_OPACITY = 0.6


def estimate_chroma_streaks(
    image: PlanarImage, light: Float32Array
) -> list[tuple[Float32Array, Float32Array]]:
    """Returns for Cb and Cr what the streak luma `light` (H, W) removed, as `StreakComponents`."""
    shape = -(-light.shape[0] // 2), -(-light.shape[1] // 2)
    color_encoding, planes = (
        image.color_encoding,
        [resize_image(plane, shape) for plane in image.planes],
    )
    if color_encoding.kind == "rgb":
        color_encoding, unit = (
            get_ycbcr_encoding(8, True),
            planes[0].astype(np.float32) / color_encoding.peak,
        )
        planes = list(
            cv2.split(
                cv2.transform(unit, np.column_stack([color_encoding.matrix, color_encoding.offset]))
            )
        )
    light = np.maximum(resize_image(light, shape), 0)
    luma = (planes[0] - color_encoding.offset[0]) / color_encoding.matrix[0].sum()
    opacity = np.minimum(light / np.maximum(0.9 - luma + light, 0.1), MAX_OPACITY)
    boost, confidence = opacity / (1 - opacity), 1 / (1 + np.square(light / FAINT_LEVEL))
    total = cv2.blur(confidence, NEIGHBORHOOD_SIZE)
    components = []
    for index in (1, 2):
        chroma = planes[index] - color_encoding.offset[index]
        max_loss = chroma * boost
        lost = cv2.blur(chroma * confidence, NEIGHBORHOOD_SIZE) / total - chroma
        lost = cv2.min(cv2.max(lost, np.minimum(max_loss, 0)), np.maximum(max_loss, 0))
        components.append((np.asarray(lost, np.float32), -color_encoding.inverse[:, index]))
    return components
