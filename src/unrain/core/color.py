"""Color encodings: affine maps between RGB and stored sample values."""

from dataclasses import dataclass
from functools import cache, cached_property
from typing import Literal

import numpy as np

from unrain.core.arrays import Float32Array

BT601 = (0.299, 0.114)  # the luma weights of red and blue


@dataclass(frozen=True, eq=False)
class ColorEncoding:
    """Stored values are `matrix @ rgb + offset`, for RGB in [0, 1]. Their maximum is `peak`."""

    kind: Literal["rgb", "gray", "ycbcr"]
    matrix: Float32Array
    offset: Float32Array
    peak: float

    @cached_property
    def inverse(self) -> Float32Array:
        """The affine map (3, channels + 1) from stored values to RGB."""
        linear = (
            np.full((3, 1), 1 / self.matrix.sum())
            if self.kind == "gray"
            else np.linalg.inv(self.matrix)
        )
        return np.column_stack([linear, -linear @ self.offset]).astype(np.float32)


@cache
def get_rgb_encoding(peak: float) -> ColorEncoding:
    """Returns the encoding of RGB samples in [0, `peak`]."""
    return ColorEncoding("rgb", np.eye(3, dtype=np.float32) * peak, np.zeros(3, np.float32), peak)


@cache
def get_gray_encoding(peak: float) -> ColorEncoding:
    """Returns the encoding of BT.601 luma samples in [0, `peak`]."""
    red, blue = BT601
    matrix = np.array([[red, 1 - red - blue, blue]], np.float32) * peak
    return ColorEncoding("gray", matrix, np.zeros(1, np.float32), peak)


@cache
def get_ycbcr_encoding(
    bits: int, full_range: bool, weights: tuple[float, float] = BT601
) -> ColorEncoding:
    """Returns the encoding of Y'CbCr with `bits` per sample, in limited or `full_range`.

    `weights` are the luma weights of red and blue.
    """
    red, blue = weights
    luma = np.array([red, 1 - red - blue, blue])
    rows = [luma, ([0, 0, 1] - luma) / (2 - 2 * blue), ([1, 0, 0] - luma) / (2 - 2 * red)]
    step, peak = 2 ** (bits - 8), 2**bits - 1
    spans = [peak] * 3 if full_range else [219 * step, 224 * step, 224 * step]
    offset = np.array([0 if full_range else 16, 128, 128], np.float32) * step
    return ColorEncoding("ycbcr", (np.diag(spans) @ rows).astype(np.float32), offset, peak)
