"""Limits the removed streaks where alignment failed, since scenery looks like rain there.

Rain only adds light, and seldom to the same pixel in most frames. So the two darkest of the aligned
frames agree, unless they show different parts of the scene.
"""

from collections.abc import Sequence

import cv2
import numpy as np

from unrain.core.arrays import Float32Array
from unrain.core.image import ImageView, resize_image
from unrain.core.model_spec import MisalignmentLimit

CELL_SIZE = 8  # pixels; the disagreement is averaged over 3x3 cells
# Dense rain and noise raise the disagreement everywhere. This multiple of its quantile is theirs.
BASELINE_QUANTILE, BASELINE_RATIO = 0.25, 2.0
TRANSITION_LEVELS = 4  # from `threshold` to the full limit


def limit_misaligned_streaks(
    streaks: Float32Array, views: Sequence[ImageView], spec: MisalignmentLimit
) -> None:
    """Limits in place `streaks` (1, H, W) in [0, 1], predicted from the aligned luma `views`."""
    # At the ends of a shot, one array substitutes for several neighbors.
    frames = list({id(view.pixels): view.pixels for view in views}.values())
    if len(frames) < 2:
        return
    darkest, second = np.minimum(*frames[:2]), np.maximum(*frames[:2])
    for frame in frames[2:]:
        darkest, second = np.minimum(darkest, frame), second.clip(None, np.maximum(darkest, frame))
    height, width = darkest.shape
    levels = np.multiply(second - darkest, 255 * views[0].gain, dtype=np.float32)
    cells = cv2.blur(
        resize_image(levels, (-(-height // CELL_SIZE), -(-width // CELL_SIZE))), (3, 3)
    )
    threshold = BASELINE_RATIO * float(np.quantile(cells, BASELINE_QUANTILE)) + spec.threshold
    weight = np.clip((cells - threshold) / TRANSITION_LEVELS, 0, 1)
    if weight.any():
        excess = np.maximum(streaks - spec.max_streak / 255, 0)
        streaks -= excess * resize_image(weight, (height, width))
