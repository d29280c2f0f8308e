"""Suppresses the false positives of a photo model.

Its network sees only a patch, in which a fence can look like heavy rain, and any texture like
faint rain. But rain covers the whole image, so its density elsewhere tells them apart.
"""

import cv2
import numpy as np

from unrain.core.arrays import Float32Array, PixelArray
from unrain.core.image import resize_image
from unrain.core.model_spec import ClusterSuppression, FaintSuppression

CELL_SIZE, DENSITY_SIGMA = 8, 2.0  # in pixels; in cells
DENSITY_QUANTILE = 0.75  # defines the image's typical streak density
BAND_ROWS = 64


def suppress_dense_clusters(streaks: Float32Array, spec: ClusterSuppression) -> None:
    """Attenuates in place the regions of `streaks` (C, H, W) far above the typical density."""
    height, width = streaks.shape[1:]
    density = _compute_density(streaks)
    limit = spec.ratio * np.quantile(density, DENSITY_QUANTILE) + spec.offset / 255
    keep = np.clip(2 - density / limit, 0, 1)
    if keep.min() < 1:
        keep = cv2.blur(cv2.erode(keep, np.ones((5, 5), np.uint8)), (3, 3))
        streaks *= resize_image(keep, (height, width))


def suppress_faint_streaks(streaks: Float32Array, spec: FaintSuppression) -> None:
    """Attenuates in place the faint values of `streaks` (C, H, W), if the density is low."""
    density = float(np.quantile(_compute_density(streaks), DENSITY_QUANTILE))
    faint = spec.threshold / 255 * (1 - density / (spec.max_density / 255))
    if faint > 0:
        for top in range(0, streaks.shape[1], BAND_ROWS):
            band = streaks[:, top : top + BAND_ROWS]
            band *= 1 - faint**2 / np.maximum(np.square(band[len(band) // 2]), faint**2)


def _compute_density(streaks: Float32Array) -> PixelArray:
    height, width = streaks.shape[1:]
    cells = -(-height // CELL_SIZE), -(-width // CELL_SIZE)
    return cv2.GaussianBlur(
        resize_image(np.abs(streaks[len(streaks) // 2]), cells), (0, 0), DENSITY_SIGMA
    )
