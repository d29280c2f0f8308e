"""Images in their file's native planes, and their conversion to RGB."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray

from unrain.core.arrays import Float32Array, PixelArray
from unrain.core.color import ColorEncoding, get_gray_encoding, get_rgb_encoding
from unrain.core.model_spec import ColorSpace


@dataclass(frozen=True)
class ImageView:
    """Pixels (H, W) or (H, W, 3) that `(pixels - black) * gain` normalizes to [0, 1]."""

    pixels: PixelArray
    gain: float = 1.0
    black: float = 0.0


@dataclass(frozen=True)
class PlanarImage:
    """One plane (H, W, 3) of RGB, one (H, W) of gray, or three of Y'CbCr, optionally subsampled."""

    planes: tuple[PixelArray, ...]
    color_encoding: ColorEncoding

    @classmethod
    def from_array(cls, pixels: PixelArray) -> PlanarImage:
        """Wraps `pixels`, RGB (H, W, 3) or gray (H, W): uint8, uint16, or float32 in [0, 1]."""
        peak = 1 if pixels.dtype.kind == "f" else np.iinfo(pixels.dtype).max
        color_encoding = get_rgb_encoding(peak) if pixels.ndim == 3 else get_gray_encoding(peak)
        return cls((np.ascontiguousarray(pixels),), color_encoding)

    @property
    def shape(self) -> tuple[int, int]:
        return self.planes[0].shape[0], self.planes[0].shape[1]

    def map_planes(self, transform: Callable[[PixelArray], PixelArray]) -> PlanarImage:
        """Returns the image with `transform`, such as a rotation, applied to every plane."""
        planes = tuple(np.ascontiguousarray(transform(plane)) for plane in self.planes)
        return PlanarImage(planes, self.color_encoding)

    def get_view(self, color_space: ColorSpace) -> ImageView:
        """Returns the pixels in `color_space`, without a copy if they are stored in it."""
        pixels, color_encoding = self.planes[0], self.color_encoding
        if color_space == "rgb" and color_encoding.kind == "ycbcr":
            return ImageView(self.to_rgb())
        if color_space == "rgb" and color_encoding.kind == "gray":
            pixels = cv2.cvtColor(pixels, cv2.COLOR_GRAY2RGB)
        if color_space == "luma" and color_encoding.kind == "rgb":
            pixels = cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY)
        return ImageView(
            pixels, 1 / float(color_encoding.matrix[0].sum()), float(color_encoding.offset[0])
        )

    def to_rgb(self, shape: tuple[int, int] | None = None) -> Float32Array:
        """Returns RGB (H, W, 3) in [0, 1], resized to `shape` (height, width) if it is given."""
        stored = np.dstack([resize_image(plane, shape or self.shape) for plane in self.planes])
        rgb = cv2.transform(stored.astype(np.float32), self.color_encoding.inverse)
        return np.clip(rgb, 0, 1, dtype=np.float32)

    def to_rgb8(self) -> NDArray[np.uint8]:
        """Returns RGB (H, W, 3) in 0..255."""
        view = self.get_view("rgb")
        return np.asarray(cv2.convertScaleAbs(view.pixels, alpha=255 * view.gain), np.uint8)


@dataclass(frozen=True)
class DerainedImage(PlanarImage):
    """A derained image, with the detector's confidence of rain in its input, from 0 to 1.

    At `rain_level` 0 the planes are the input's own. Where no detector runs, the level is 1.
    """

    rain_level: float


def limit_shape(shape: Sequence[int], max_size: int) -> tuple[int, int]:
    """Returns the (height, width) of `shape`, scaled down so that neither exceeds `max_size`."""
    factor = min(1.0, max_size / max(shape[:2]))
    return max(1, round(shape[0] * factor)), max(1, round(shape[1] * factor))


def resize_image(pixels: PixelArray, shape: tuple[int, int]) -> PixelArray:
    """Resizes `pixels` to `shape` (height, width): by area to shrink, bilinearly to enlarge."""
    if pixels.shape[:2] == shape:
        return pixels
    is_downscaling = shape[0] * shape[1] < pixels.shape[0] * pixels.shape[1]
    method = cv2.INTER_AREA if is_downscaling else cv2.INTER_LINEAR
    return cv2.resize(pixels, shape[::-1], interpolation=method)
