"""Converts results for CMYK inputs, which the models see as RGB."""

import io

import numpy as np
from PIL import Image

from unrain.core.arrays import PixelArray


def convert_to_cmyk(rgb: PixelArray, input_rgb: PixelArray, input_cmyk: PixelArray) -> PixelArray:
    """Returns `input_cmyk` (H, W, 4) with C, M and Y changed where `rgb` differs from `input_rgb`.

    All are uint8. `rgb` (H, N W, 3) may hold N panels side by side.
    """
    repeats = 1, rgb.shape[1] // input_cmyk.shape[1], 1
    cmyk = np.tile(input_cmyk, repeats)
    is_changed = (rgb != np.tile(input_rgb, repeats)).any(axis=2)
    white_level = np.maximum(255 - cmyk[is_changed, 3:], 1).astype(np.float32)
    cmyk[is_changed, :3] = np.rint(255 - rgb[is_changed] * (255 / white_level)).clip(0, 255)
    return cmyk


def convert_to_srgb(cmyk: PixelArray, icc_profile: bytes) -> PixelArray:
    """Returns sRGB (H, W, 3) for `cmyk` (H, W, 4), uint8, in the color space `icc_profile`."""
    from PIL import ImageCms

    image = Image.frombytes("CMYK", cmyk.shape[1::-1], cmyk.tobytes())
    srgb = ImageCms.createProfile("sRGB")
    try:
        rgb = ImageCms.profileToProfile(image, io.BytesIO(icc_profile), srgb, outputMode="RGB")
    except ImageCms.PyCMSError as error:
        raise OSError(f"the CMYK profile is not usable: {error}") from error
    return np.asarray(rgb)
