"""Decodes a photo file, with its metadata."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from PIL import Image, UnidentifiedImageError

from unrain.core.arrays import PixelArray
from unrain.core.errors import InputError
from unrain.core.image import PlanarImage
from unrain.core.orientation import Orientation
from unrain.media.image.exif import TAGS
from unrain.media.image.jpeg import MP_ENTRIES
from unrain.media.image.metadata import collect_metadata
from unrain.media.image.photo import Metadata, Photo
from unrain.media.image.pillow_limits import MAX_PIXELS, raise_pillow_limits
from unrain.media.listing import PHOTO_FORMATS, is_mjpeg_stream, require_file

TIFF_SIGNATURE = re.compile(rb"II[*+]\0|MM\0[*+]")
HEIF_SIGNATURE = re.compile(rb"....ftyp(hei[cxms]|hev[cx]|m[is]f1)", re.DOTALL)
OTHER_SIGNATURES = re.compile(
    rb"\xff\xd8\xff|\x89PNG|GIF8[79]a|BM|RIFF....WEBP|....ftypavif", re.DOTALL
)
MULTI_FRAME_JPEG = "Multi-Frame Image"  # stereo or panorama, unlike a preview or a gain map
PNG_GRAY_ALPHA = 4  # a color type


class _NotAPhotoError(InputError):
    pass


def has_photo_signature(header: bytes) -> bool:
    """Returns whether `header`, the first 12 or more bytes of a file, begins a photo format."""
    return any(each.match(header) for each in (TIFF_SIGNATURE, HEIF_SIGNATURE, OTHER_SIGNATURES))


def read_photo_size(path: Path) -> tuple[int, int] | None:
    """Returns the stored width and height of `path`, or None if its content is not a photo."""
    if is_mjpeg_stream(path):
        return None
    if _is_tiff(path):
        from unrain.media.image.tiff import read_tiff_size

        return _check_size(read_tiff_size(path), path)
    try:
        with _open_image(path) as image:
            return image.size
    except _NotAPhotoError:
        return None


def read_metadata(path: Path) -> Metadata:
    """Returns the metadata of the photo file `path` without decoding its pixels."""
    if _is_tiff(path):
        from unrain.media.image.tiff import read_tiff_metadata

        return read_tiff_metadata(path)
    with _open_image(path) as image:
        return collect_metadata(image, path)


def read_photo(path: Path) -> Photo:
    """Decodes the photo file `path` to upright uint8 or uint16 pixels. Raises InputError."""
    if _is_tiff(path):
        from unrain.media.image.tiff import read_tiff, read_tiff_size

        _check_size(read_tiff_size(path), path)
        with raise_pillow_limits():
            return read_tiff(path)
    with _open_image(path) as image:
        _check_single_image(image, path)
        pixels, cmyk = _read_16_bit_pixels(image, path), None
        if pixels is None:
            pixels, cmyk = split_image(image, path)
        orientation = Orientation.from_exif(image.getexif().get(TAGS.Orientation))
        metadata = collect_metadata(image, path)
    image.close()  # frees Pillow's copy of the pixels
    planar_image, alpha = split_alpha(orientation.apply_orientation(pixels))
    cmyk = None if cmyk is None else orientation.apply_orientation(cmyk)
    return Photo(planar_image, alpha, cmyk, orientation, metadata, path)


def split_image(image: Image.Image, name: object) -> tuple[PixelArray, PixelArray | None]:
    """Returns `image` as gray or RGB pixels with any alpha, and as (H, W, 4) if it is CMYK.

    `name` identifies the image in errors.
    """
    if image.mode in ("I", "F", "LAB", "HSV"):
        raise InputError(
            f"{name}: 32-bit, signed and Lab pixels are not supported; save it as 8- or 16-bit RGB"
        )
    if image.mode.startswith("I;16"):
        return np.asarray(image).astype(np.uint16), None
    mode = "L" if Image.getmodebase(image.mode) == "L" and image.mode != "PA" else "RGB"
    mode += "A" if image.has_transparency_data else ""
    pixels = np.asarray(image if image.mode == mode else image.convert(mode))
    return pixels, np.asarray(image) if image.mode == "CMYK" else None


def split_alpha(pixels: PixelArray) -> tuple[PlanarImage, PixelArray | None]:
    """Returns the colors of `pixels` (H, W) or (H, W, 1 to 4), and alpha (H, W) if it has any."""
    channel_count = pixels.shape[2] if pixels.ndim == 3 else 1
    colors = pixels[..., :3] if channel_count > 2 else np.atleast_3d(pixels)[..., 0]
    alpha = pixels[..., -1].copy() if channel_count in (2, 4) else None
    return PlanarImage.from_array(colors), alpha


def swap_red_and_blue(pixels: PixelArray) -> PixelArray:
    """Converts `pixels` (H, W, 3 or 4) between RGB(A) and BGR(A). Gray is returned unchanged."""
    if pixels.ndim == 2:
        return pixels
    return cv2.cvtColor(pixels, cv2.COLOR_BGR2RGB if pixels.shape[2] == 3 else cv2.COLOR_BGRA2RGBA)


def register_heif(path: Path) -> None:
    """Registers the HEIF plugin with Pillow, or raises an InputError that names `path`."""
    if not find_spec("pillow_heif"):
        raise InputError(f"{path}: HEIC needs unrain's `heic` extra")
    import pillow_heif

    pillow_heif.register_heif_opener()


def _is_tiff(path: Path) -> bool:
    return bool(TIFF_SIGNATURE.match(require_file(path)))


def _check_size(size: tuple[int, int], path: Path) -> tuple[int, int]:
    if size[0] * size[1] > MAX_PIXELS:
        raise _create_size_error(path)
    if not all(size):
        raise InputError(f"{path}: the photo is damaged: it has no pixels")
    return size


def _create_size_error(path: Path) -> InputError:
    return InputError(f"{path}: larger than the limit of {MAX_PIXELS // 10**6} MP")


@contextmanager
def _open_image(path: Path) -> Iterator[Image.Image]:
    """Opens `path` with Pillow, and converts decoder errors in the block to InputError."""
    header = require_file(path)
    formats = sorted(set(PHOTO_FORMATS.values()) - {"HEIF", "TIFF"}, reverse=True)
    if HEIF_SIGNATURE.match(header) and b"avif" not in header:
        register_heif(path)
        formats = ["HEIF"]
    try:
        with raise_pillow_limits(), Image.open(path, formats=formats) as image:
            _check_size(image.size, path)
            yield image
    except Image.DecompressionBombError as error:
        raise _create_size_error(path) from error
    except UnidentifiedImageError as error:
        raise _NotAPhotoError(f"{path}: not a photo that unrain can read") from error
    except (
        OSError,
        ValueError,
        RuntimeError,
        SyntaxError,
        EOFError,
        IndexError,
        cv2.error,
    ) as error:
        raise InputError(f"{path}: the photo is damaged: {error}") from error


def _check_single_image(image: Image.Image, path: Path) -> None:
    """Rejects animations and stereo pairs. A JPEG's gain map or preview is not a second photo."""
    image_count = getattr(image, "n_frames", 1)
    entries: list[Any] = getattr(image, "mpinfo", {}).get(MP_ENTRIES, [])
    if image_count > 1 and (
        not entries or any(MULTI_FRAME_JPEG in each["Attribute"]["MPType"] for each in entries)
    ):
        raise InputError(
            f"{path}: animated and multi-page files are not supported, and this holds "
            f"{image_count} images; save it as a video or as single photos"
        )


def _read_16_bit_pixels(image: Image.Image, path: Path) -> PixelArray | None:
    """Returns uint16 pixels for the formats that Pillow would reduce to 8 bits, or else None."""
    if image.format == "HEIF" and image.info["bit_depth"] > 8:
        import pillow_heif

        return np.array(pillow_heif.open_heif(path, convert_hdr_to_8bit=False))
    header = require_file(path)
    if image.format != "PNG" or header[24] != 16:
        return None
    if image.mode.startswith("I"):
        gray = np.asarray(image).astype(np.uint16)
        if "transparency" not in image.info:
            return gray
        return np.dstack([gray, (gray != image.info["transparency"]) * np.uint16(65535)])
    pixels = cv2.imdecode(np.fromfile(path, np.uint8), cv2.IMREAD_UNCHANGED)
    if pixels is None:
        raise OSError("its pixels cannot be decoded")
    return pixels[..., [0, 3]] if header[25] == PNG_GRAY_ALPHA else swap_red_and_blue(pixels)
