"""Composes the result from an image, its predicted streaks and its veil."""

import cv2
import numpy as np

from unrain.core.arrays import Float32Array, PixelArray
from unrain.core.errors import InputError
from unrain.core.image import PlanarImage, resize_image
from unrain.core.veil import Veil

# The streak layer as a sum of terms, each a plane of any size times an RGB color.
StreakComponents = list[tuple[Float32Array, Float32Array]]
BAND_PIXELS = 2**18  # processed at a time, which keeps the float arrays in the CPU cache
DEPTHS = {"uint8": cv2.CV_8U, "uint16": cv2.CV_16U, "float32": cv2.CV_32F}


def compose_output(
    image: PlanarImage,
    layer: StreakComponents,
    veil: Veil | None,
    streak_strength: float,
    veil_strength: float,
) -> PlanarImage:
    """Returns (I - streak_strength S - A (1 - t')) / t', with t' = 1 - veil_strength (1 - t).

    I is `image`, S is `layer`, and `veil` has the transmission t and the airlight A. The formula is
    affine in I, S and A, so it holds in any color encoding, and only S and A are converted.
    """
    color_encoding, planes, channel = image.color_encoding, [], 0
    colors = np.reshape([color for _, color in layer], (-1, 3)).T
    for plane in image.planes:
        rows = slice(channel, channel + (plane.shape[2] if plane.ndim == 3 else 1))
        channel = rows.stop
        mix = (color_encoding.matrix[rows] @ colors).astype(np.float32)
        mix[np.abs(mix) < 1e-6 * color_encoding.peak] = 0  # rounding: gray light has no chroma
        mix *= streak_strength
        stored = veil and Veil(
            1 - veil_strength * (1 - veil.transmission),
            color_encoding.matrix[rows] @ veil.airlight + color_encoding.offset[rows],
        )
        unchanged = not mix.any() and not stored
        planes.append(
            plane if unchanged else _restore_plane(plane, layer, mix, stored, color_encoding.peak)
        )
    return PlanarImage(tuple(planes), color_encoding)


def apply_mask(before: PlanarImage, after: PlanarImage, mask: PixelArray) -> PlanarImage:
    """Blends `after`, where the 8-bit `mask` (H, W) is 0, with `before`, where it is 255."""
    (height, width), (mask_height, mask_width) = before.shape, mask.shape
    if abs(width * mask_height / (height * mask_width) - 1) > 0.02:
        raise InputError(
            f"the mask is {mask_width}x{mask_height}, which is not the shape of the "
            f"{width}x{height} image"
        )
    planes = []
    for old, new in zip(before.planes, after.planes, strict=True):
        weight = resize_image(mask, (old.shape[0], old.shape[1])) / np.float32(255)
        weight = weight.reshape(weight.shape + (1,) * (old.ndim - 2))
        blended = old * weight + new * (1 - weight)
        planes.append((blended if old.dtype.kind == "f" else np.rint(blended)).astype(old.dtype))
    return PlanarImage(tuple(planes), before.color_encoding)


def build_comparison(before: PlanarImage, after: PlanarImage) -> PlanarImage:
    """Returns `before`, `after` and their difference on black, side by side."""
    panels = zip(before.planes, after.planes, build_rain_layer(before, after).planes, strict=True)
    return PlanarImage(tuple(map(np.hstack, panels)), before.color_encoding)


def build_rain_layer(before: PlanarImage, after: PlanarImage) -> PlanarImage:
    """Returns `before` minus `after` on black, in their encoding, clipped to its range."""
    encoding = before.color_encoding
    planes = (
        cv2.addWeighted(old, 1, new, -1, float(black)).clip(0, encoding.peak)
        for old, new, black in zip(before.planes, after.planes, encoding.offset, strict=False)
    )
    return PlanarImage(tuple(planes), encoding)


def _restore_plane(
    plane: PixelArray, layer: StreakComponents, mix: Float32Array, veil: Veil | None, peak: float
) -> PixelArray:
    height, width = plane.shape[:2]
    used = np.flatnonzero(mix.any(axis=0))
    streaks, mix = [resize_image(layer[part][0], (height, width)) for part in used], mix[:, used]
    if veil:
        # Upsampling is separable: horizontally now, and vertically per band as a matrix product.
        cells = len(veil.transmission)
        row_values = cv2.resize(veil.transmission, (width, cells), interpolation=cv2.INTER_CUBIC)
        row_weights = cv2.resize(
            np.eye(cells, dtype=np.float32), (cells, height), interpolation=cv2.INTER_CUBIC
        )
    result = np.empty_like(plane)
    step = max(1, BAND_PIXELS // width)
    for top in range(0, height, step):
        band = slice(top, top + step)
        if veil:
            t = np.einsum("yc,cx->yx", row_weights[band], row_values).clip(0.05, 1)
        channels = []
        for index, stored in enumerate(cv2.split(plane[band])):
            values = stored.astype(np.float32)
            for weight, channel in zip(mix[index], streaks, strict=True):
                if weight:
                    cv2.scaleAdd(channel[band], -float(weight), values, values)
            if veil:
                values = (values - veil.airlight[index]) / t + veil.airlight[index]
            values.clip(0, peak, out=values)
            channels.append(
                cv2.addWeighted(values, 1, values, 0, 0, dtype=DEPTHS[plane.dtype.name])
            )
        result[band] = cv2.merge(channels)
    return result
