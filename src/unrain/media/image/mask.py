"""Reads the mask that marks which pixels must stay unchanged."""

from pathlib import Path

import numpy as np

from unrain.core.arrays import PixelArray
from unrain.media.image.reader import read_photo

# Values this close to black or white count as such, since JPEG compression leaves noise on both.
NOISE_MARGIN = 0.06


def read_mask(path: Path) -> PixelArray:
    """Returns (H, W) uint8: the image's alpha if it has transparent areas, and else its luma."""
    photo = read_photo(path)
    peak = photo.image.color_encoding.peak
    has_transparency = photo.alpha is not None and photo.alpha.min() < peak / 2
    values = photo.alpha if has_transparency else photo.image.get_view("luma").pixels
    assert values is not None
    weights = (values.astype(np.float32) / peak - NOISE_MARGIN) / (1 - 2 * NOISE_MARGIN)
    return np.rint(255 * weights.clip(0, 1)).astype(np.uint8)
