"""Estimates the subpixel error that remains after a neighbor is warped onto a frame.

It is one Lucas-Kanade step at full size, in which possible streaks get little weight.
"""

import cv2
import numpy as np

from unrain.core.arrays import PixelArray
from unrain.core.image import resize_image

CELL_SIZE, WINDOW_SIGMA = 4, 2.0  # in pixels; in cells
STREAK_ROWS, STREAK_LEVELS, OUTLIER_LEVELS = 7, 15, 45
REGULARIZATION = 2.0  # added to the squared gradient, in (levels per pixel) squared


def estimate_residual_flow(frame: PixelArray, warped: PixelArray, gain: float) -> PixelArray:
    """Returns the flow correction (H, W, 2) for two luma planes that `gain` scales to 0..255."""
    shape = frame.shape[0], frame.shape[1]
    cells = -(-shape[0] // CELL_SIZE), -(-shape[1] // CELL_SIZE)
    frame, warped = (np.multiply(p.reshape(shape), gain, dtype=np.float32) for p in (frame, warped))
    error, background = frame - warped, np.minimum(frame, warped)
    dx, dy = (cv2.Sobel(background, -1, *order, ksize=1, scale=0.5) for order in ((1, 0), (0, 1)))
    streak = cv2.blur(error, (1, STREAK_ROWS))
    weight = 1 / np.square(
        1 + np.square(streak / STREAK_LEVELS) + np.square(error / OUTLIER_LEVELS)
    )

    def average_product(one: PixelArray, other: PixelArray) -> PixelArray:
        return cv2.GaussianBlur(resize_image(one * other * weight, cells), (0, 0), WINDOW_SIGMA)

    xx, xy, yy = (
        average_product(dx, dx) + REGULARIZATION,
        average_product(dx, dy),
        average_product(dy, dy) + REGULARIZATION,
    )
    x, y = average_product(dx, error), average_product(dy, error)
    shift = np.dstack([yy * x - xy * y, xx * y - xy * x]) / (xx * yy - xy * xy)[..., None]
    return cv2.resize(shift.clip(-1, 1), shape[::-1])
