"""Converts a caller's array or Pillow image to a `PlanarImage`, and a result back to that type."""

from collections.abc import Callable
from typing import Any

import numpy as np
from PIL import Image

from unrain.core.arrays import PixelArray
from unrain.core.errors import InputError
from unrain.core.image import PlanarImage
from unrain.core.orientation import Orientation
from unrain.media.image.cmyk import convert_to_cmyk
from unrain.media.image.exif import TAGS
from unrain.media.image.reader import split_alpha, split_image

FLOAT_TOLERANCE = 0.25  # resampling overshoots [0, 1] a little; a range of 0..255 is a mistake
OutputConverter = Callable[[PlanarImage], Any]


def to_planar_image(value: object, *, bgr: bool = False) -> tuple[PlanarImage, OutputConverter]:
    """Returns a copy of `value`, and a function that converts a result to the type of `value`.

    `value` is a Pillow image, or an array (H, W) or (H, W, 1 to 4) of uint8, uint16 or floats in
    [0, 1]. With `bgr`, the color channels of an array are in OpenCV's order.
    """
    if isinstance(value, Image.Image):
        return _from_image(value)
    if isinstance(value, np.ndarray) and bgr and value.ndim == 3 and value.shape[2] in (3, 4):
        order = [2, 1, 0, 3][: value.shape[2]]
        planar_image, restore_rgb = _from_array(value.take(order, axis=2))
        return planar_image, lambda result: restore_rgb(result).take(order, axis=2)
    if isinstance(value, np.ndarray):
        return _from_array(value)
    raise InputError(f"expected a NumPy array or a Pillow image, not {type(value).__name__}")


def _from_array(array: PixelArray) -> tuple[PlanarImage, OutputConverter]:
    shape, dtype = array.shape, array.dtype
    if not array.size or not (array.ndim == 2 or (array.ndim == 3 and shape[2] <= 4)):
        raise InputError(f"expected an array of height x width x RGB, not of shape {shape}")
    if dtype.name not in ("uint8", "uint16") and dtype.kind != "f":
        raise InputError(f"expected uint8, uint16 or float pixels, not {dtype}")
    if (
        dtype.kind == "f"
        and not -FLOAT_TOLERANCE <= array.min() <= array.max() <= 1 + FLOAT_TOLERANCE
    ):
        raise InputError(f"expected floats in [0, 1], not from {array.min()} to {array.max()}")
    original = array.copy()  # the caller may reuse its buffer
    planar_image, _ = split_alpha(
        original.astype("float32" if dtype.kind == "f" else dtype.name, copy=False)
    )

    def restore(result: PlanarImage) -> PixelArray:
        plane, before = result.planes[0], planar_image.planes[0]
        if plane.shape == shape and plane.dtype == dtype:
            return plane
        restored = original.copy()
        colors = np.atleast_3d(restored)[..., : np.atleast_3d(plane).shape[2]]
        # Only what changed is copied, so that float64 keeps its precision elsewhere.
        np.copyto(colors, np.atleast_3d(plane), where=np.atleast_3d(plane != before))
        return restored

    return planar_image, restore


def _from_image(image: Image.Image) -> tuple[PlanarImage, OutputConverter]:
    pixels, cmyk = split_image(image, "the image")
    orientation, info = (
        Orientation.from_exif(image.getexif().get(TAGS.Orientation)),
        dict(image.info),
    )
    info.pop("transparency", None)
    planar_image, restore_array = _from_array(orientation.apply_orientation(pixels))

    def restore(result: PlanarImage) -> Image.Image:
        stored = orientation.undo_orientation(restore_array(result))
        if cmyk is None:
            restored = Image.fromarray(stored)
        else:
            changed = convert_to_cmyk(stored, pixels, cmyk)
            restored = Image.frombytes("CMYK", changed.shape[1::-1], changed.tobytes())
        restored.info = info
        return restored

    return planar_image, restore
