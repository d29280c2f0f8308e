"""Encodes a photo's result, in its own format or another, with the input's metadata."""

import io
from dataclasses import replace
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from PIL import Image, JpegImagePlugin

from unrain.core.arrays import PixelArray
from unrain.core.errors import OutputError
from unrain.core.image import PlanarImage
from unrain.media.image import xmp
from unrain.media.image.cmyk import convert_to_cmyk, convert_to_srgb
from unrain.media.image.color_tags import create_icc_profile, replace_nclx
from unrain.media.image.exif import EXIF_PREFIX, remove_orientation
from unrain.media.image.inventory import describe_losses
from unrain.media.image.jpeg import (
    MAX_SEGMENT_SIZE,
    XMP_PREFIX,
    JpegStructure,
    create_iptc_segment,
)
from unrain.media.image.photo import Metadata, Photo
from unrain.media.image.png import write_png
from unrain.media.image.reader import read_metadata, register_heif
from unrain.media.listing import PHOTO_FORMATS

QUALITY = 95  # of lossy formats
MAX_SIZES = {"JPEG": 65500, "WEBP": 16383, "GIF": 65535}
MAX_JPEG_PROFILE_SIZE = 255 * (MAX_SEGMENT_SIZE - 14)
OPAQUE_FORMATS = "JPEG", "GIF"
LOSSY_FORMATS = "JPEG", "AVIF", "HEIF"
EXIF_ORIENTATION_FORMATS = "JPEG", "PNG", "WEBP"  # the others are always written upright
GRAY_PROFILE = b"GRAY"


def choose_photo_format(photo: Photo, output_path: Path) -> str:
    """Returns Pillow's name for the format of `output_path`, or raises OutputError.

    If the suffix is that of the input, the format is that of `photo`, whatever the suffix says.
    """
    suffix = output_path.suffix.lower()
    if photo.path and photo.path.suffix.lower() == suffix:
        return photo.metadata.image_format
    if suffix not in PHOTO_FORMATS:
        raise OutputError(f"{output_path}: a photo cannot be saved as {output_path.suffix}")
    image_format = PHOTO_FORMATS[suffix]
    if image_format == "HEIF":
        register_heif(output_path)
    is_transparent = photo.alpha is not None and photo.alpha.min() < photo.image.color_encoding.peak
    if is_transparent and image_format in OPAQUE_FORMATS:
        raise OutputError(f"{output_path}: {image_format} would lose the transparency; choose PNG")
    return image_format


def write_photo(photo: Photo, result: PlanarImage, path: Path, image_format: str) -> list[str]:
    """Writes `result` to `path` in `image_format`, with the metadata and alpha of `photo`.

    `result` is upright, and may hold several panels of the size of `photo` side by side. Returns
    warnings that name what the file lacks.
    """
    if max(result.shape) > MAX_SIZES.get(image_format, np.inf):
        raise OSError(f"{image_format} allows at most {MAX_SIZES[image_format]} pixels per edge")
    is_same_format = image_format == photo.metadata.image_format
    original = photo.path if is_same_format else None
    keep_geometry = original is not None and result.shape == photo.image.shape
    keep_orientation = is_same_format and image_format in EXIF_ORIENTATION_FORMATS
    pixels, mode, metadata = _convert_colors(photo, result, image_format)
    if not keep_orientation:
        metadata = replace(
            metadata,
            exif=remove_orientation(metadata.exif),
            xmp=xmp.reset_orientation(metadata.xmp),
        )
    if not (keep_geometry and image_format == "JPEG"):
        metadata = replace(metadata, xmp=xmp.remove_pointers(metadata.xmp))
    if photo.alpha is not None and image_format not in ("JPEG", "TIFF"):
        alpha = np.tile(photo.alpha, pixels.shape[1] // photo.alpha.shape[1])
        pixels, mode = np.dstack([pixels, alpha]), mode + "A"
    if keep_orientation:
        pixels = photo.orientation.undo_orientation(pixels)

    warnings = []
    if image_format == "PNG":
        write_png(pixels, path, _get_save_options(metadata), original)
    elif image_format == "TIFF":
        from unrain.media.image.tiff import encode_tiff

        path.write_bytes(encode_tiff(pixels, photo, metadata))
    elif image_format == "JPEG" and original:
        structure = JpegStructure.from_bytes(original.read_bytes())
        segments = structure.serialize_segments(keep_geometry=keep_geometry)
        content = _encode_jpeg(pixels, mode, metadata, segments)
        path.write_bytes(structure.append_trailer(content) if keep_geometry else content)
        if keep_geometry:
            warnings = [
                f"{each} is kept, but not derained" for each in structure.list_appended_parts()
            ]
    elif image_format == "JPEG":
        path.write_bytes(_encode_jpeg(pixels, mode, metadata, create_iptc_segment(metadata.iptc)))
    else:
        path.write_bytes(_encode_other_format(pixels, mode, metadata, image_format))
    return [*warnings, *describe_losses(photo.metadata, read_metadata(path))]


def _convert_colors(
    photo: Photo, result: PlanarImage, image_format: str
) -> tuple[PixelArray, str, Metadata]:
    """Returns pixels that `image_format` can hold, their Pillow mode, and matching metadata."""
    pixels, metadata = result.planes[0], photo.metadata
    if photo.cmyk is not None:
        cmyk = convert_to_cmyk(pixels, photo.image.planes[0], photo.cmyk)
        if image_format in ("JPEG", "TIFF"):
            return cmyk, "CMYK", metadata
        if metadata.icc_profile:
            pixels = convert_to_srgb(cmyk, metadata.icc_profile)
        return pixels, "RGB", replace(metadata, icc_profile=b"")
    if pixels.ndim == 2 and image_format in ("WEBP", "GIF", "BMP") and photo.alpha is not None:
        pixels = cv2.cvtColor(pixels, cv2.COLOR_GRAY2RGB)
    if image_format == "WEBP" and metadata.icc_profile[16:20] == GRAY_PROFILE:  # WebP is RGB
        metadata = replace(metadata, icc_profile=b"")
    needs_profile = image_format not in ("AVIF", "HEIF") and pixels.ndim == 3
    if needs_profile and metadata.color_tags and not metadata.icc_profile:
        metadata = replace(metadata, icc_profile=create_icc_profile(*metadata.color_tags))
    return pixels, "L" if pixels.ndim == 2 else "RGB", metadata


def _get_save_options(metadata: Metadata) -> dict[str, Any]:
    names = "icc_profile", "xmp", "dpi", "comment", "color_tags"
    options = {name: value for name in names if (value := getattr(metadata, name))}
    return options | ({"exif": EXIF_PREFIX + metadata.exif} if metadata.exif else {})


def _encode_jpeg(pixels: PixelArray, mode: str, metadata: Metadata, segments: bytes) -> bytes:
    max_sizes = {
        "exif": MAX_SEGMENT_SIZE,
        "comment": MAX_SEGMENT_SIZE,
        "xmp": MAX_SEGMENT_SIZE - len(XMP_PREFIX),
        "icc_profile": MAX_JPEG_PROFILE_SIZE,
    }
    options = {
        name: value
        for name, value in _get_save_options(metadata).items()
        if len(value) <= max_sizes.get(name, np.inf)
    }
    if metadata.image_format == "JPEG":
        # No quantization step is coarser than the input's, or than that of QUALITY.
        sample = _encode_with_pillow(np.zeros((1, 1, 3), np.uint8), "RGB", "JPEG", quality=QUALITY)
        luma, chroma = JpegImagePlugin.JpegImageFile(io.BytesIO(sample)).quantization.values()
        options |= metadata.encoder_options
        options["qtables"] = [
            np.minimum(table, chroma if index else luma).tolist()
            for index, table in enumerate(options["qtables"])
        ]
    else:
        options |= {"quality": QUALITY, "subsampling": 0}
    return _encode_with_pillow(pixels, mode, "JPEG", extra=segments, **options)


def _encode_other_format(
    pixels: PixelArray, mode: str, metadata: Metadata, image_format: str
) -> bytes:
    options = _get_save_options(metadata) | {"quality": QUALITY}
    if image_format == "WEBP":
        options |= {"lossless": metadata.image_format not in LOSSY_FORMATS, "exact": True}
    if image_format == "AVIF":
        options["subsampling"] = "4:4:4"
    if image_format == "HEIF" and metadata.color_tags:
        options["color_primaries"], options["transfer_characteristics"] = metadata.color_tags
    if image_format == metadata.image_format:
        options |= metadata.encoder_options

    if image_format == "HEIF" and pixels.dtype == np.uint16:
        import pillow_heif

        file = io.BytesIO()
        pillow_heif.from_bytes(f"{mode};16", pixels.shape[1::-1], pixels.tobytes()).save(
            file, **options
        )
        return file.getvalue()
    content = _encode_with_pillow(pixels, mode, image_format, **options)
    if image_format == "AVIF" and metadata.color_tags:  # Pillow tags every AVIF as sRGB
        return replace_nclx(content, metadata.color_tags)
    return content


def _encode_with_pillow(pixels: PixelArray, mode: str, image_format: str, **options: Any) -> bytes:
    if pixels.dtype == np.uint16:
        pixels = ((pixels + np.uint32(128)) // 257).astype(np.uint8)
    image = Image.frombuffer(mode, pixels.shape[1::-1], np.ascontiguousarray(pixels))
    file = io.BytesIO()  # given a file descriptor, Pillow ignores a short write
    image.save(file, image_format, **options)
    return file.getvalue()
