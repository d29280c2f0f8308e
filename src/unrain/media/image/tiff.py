"""Reads and writes TIFF through tifffile. Imported only for TIFF files, because it loads slowly."""

import io
import json
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import numpy as np
import tifffile
from PIL import Image
from tifffile import EXTRASAMPLE, PHOTOMETRIC, PLANARCONFIG, RESUNIT, TiffPage

from unrain.core.arrays import PixelArray
from unrain.core.errors import InputError
from unrain.core.image import PlanarImage
from unrain.core.orientation import Orientation
from unrain.media.image.exif import (
    BLOCK_TAGS,
    LAYOUT_TAGS,
    PHOTOSHOP_LAYERS,
    TAGS,
    UNDEFINED,
    Exif,
    TagValue,
)
from unrain.media.image.photo import Metadata, Photo, TiffLayout, normalize_dpi

COLOR_CHANNEL_COUNTS = {
    PHOTOMETRIC.MINISWHITE: 1,
    PHOTOMETRIC.MINISBLACK: 1,
    PHOTOMETRIC.PALETTE: 1,
    PHOTOMETRIC.RGB: 3,
    PHOTOMETRIC.YCBCR: 3,
    PHOTOMETRIC.SEPARATED: 4,
}
ALPHA_TYPES = EXTRASAMPLE.ASSOCALPHA, EXTRASAMPLE.UNASSALPHA
RESOLUTION_TAGS = {TAGS.XResolution, TAGS.YResolution, TAGS.ResolutionUnit}
UNITS_PER_INCH = {RESUNIT.INCH: 1.0, RESUNIT.CENTIMETER: 2.54}
MAX_CHANNEL_COUNT = 64
BYTE = 1


def read_tiff_size(path: Path) -> tuple[int, int]:
    """Returns the stored width and height of the TIFF file `path`."""
    with _open_page(path) as page:
        return int(page.imagewidth), int(page.imagelength)


def read_tiff_metadata(path: Path) -> Metadata:
    """Returns the metadata of the TIFF file `path`, with its descriptive tags as EXIF."""
    with _open_page(path) as page, path.open("rb") as file:
        stored = Exif.from_file(file)
        excluded_tags = LAYOUT_TAGS | BLOCK_TAGS
        if page.resolutionunit == RESUNIT.NONE and page.resolution == (1, 1):
            excluded_tags |= RESOLUTION_TAGS  # a placeholder
        if page.is_shaped and json.loads(page.description).keys() <= {"shape", "axes"}:
            excluded_tags |= {TAGS.ImageDescription}  # tifffile's own record of the layout
        tags = {code: value for code, value in stored.tags.items() if code not in excluded_tags}
        sample_types = _get_extra_sample_types(page)
        alpha_count = int(_find_alpha_index(sample_types) is not None)
        other_parts = {
            "the alpha channel": alpha_count,
            f"{len(sample_types) - alpha_count} extra channel(s)": len(sample_types) - alpha_count,
            "the CMYK separation": page.photometric == PHOTOMETRIC.SEPARATED,
            "the Photoshop layers": PHOTOSHOP_LAYERS in stored.tags,
        }
        scale = UNITS_PER_INCH.get(RESUNIT(page.resolutionunit), 0) * (
            TAGS.XResolution in stored.tags
        )
        return Metadata(
            "TIFF",
            page.bitspersample if isinstance(page.bitspersample, int) else 8,
            exif=Exif(stored.byte_order, tags).to_bytes(),
            icc_profile=stored.get_bytes(TAGS.InterColorProfile),
            xmp=stored.get_bytes(TAGS.XMLPacket),
            iptc=stored.get_bytes(TAGS.IPTCNAA),
            dpi=normalize_dpi(page.resolution[0] * scale, page.resolution[1] * scale),
            other_parts=frozenset(name for name, is_present in other_parts.items() if is_present),
        )


def read_tiff(path: Path) -> Photo:
    """Decodes the TIFF file `path` to uint8 or uint16, with straight alpha and black at zero."""
    with _open_page(path) as page:
        _check_supported(page, path)
        orientation = Orientation.from_exif(page.tags.valueof(TAGS.Orientation))
        colors, extra_samples = _decode_samples(page, path, orientation)
        sample_types = _get_extra_sample_types(page)
        layout = TiffLayout(
            is_planar=page.planarconfig == PLANARCONFIG.SEPARATE,
            is_white_zero=page.photometric == PHOTOMETRIC.MINISWHITE,
            extra_sample_types=sample_types,
            extra_samples=extra_samples,
        )
    peak, alpha, cmyk = np.iinfo(colors.dtype).max, None, None
    if (alpha_index := _find_alpha_index(sample_types)) is not None:
        alpha = extra_samples[..., alpha_index]
        if sample_types[alpha_index] == EXTRASAMPLE.ASSOCALPHA:
            layout = replace(layout, premultiplied=colors)
            colors = _unpremultiply(colors, alpha)
    if layout.is_white_zero:
        colors = peak - colors
    if colors.shape[2] == 4:
        cmyk = colors
        colors = np.asarray(
            Image.frombytes("CMYK", cmyk.shape[1::-1], cmyk.tobytes()).convert("RGB")
        )
    image = PlanarImage.from_array(colors if colors.shape[2] == 3 else colors[..., 0])
    return Photo(image, alpha, cmyk, orientation, read_tiff_metadata(path), path, layout)


def encode_tiff(colors: PixelArray, photo: Photo, metadata: Metadata) -> bytes:
    """Returns a TIFF file of `colors`: upright gray (H, W), RGB (H, W, 3) or CMYK (H, W, 4).

    `photo` supplies the other channels, which are repeated if `colors` is a multiple of its
    width, and the sample layout.
    """
    colors, exif = np.atleast_3d(colors), Exif.from_bytes(metadata.exif)
    layout = photo.tiff_layout or TiffLayout(
        extra_sample_types=() if photo.alpha is None else (EXTRASAMPLE.UNASSALPHA,),
        extra_samples=photo.alpha,
    )

    def repeat_panels(pixels: PixelArray) -> PixelArray:
        return np.tile(np.atleast_3d(pixels), (1, colors.shape[1] // pixels.shape[1], 1))

    peak = np.iinfo(colors.dtype).max
    samples = peak - colors if layout.is_white_zero else colors
    if layout.premultiplied is not None and photo.alpha is not None:
        is_unchanged = samples == repeat_panels(_unpremultiply(layout.premultiplied, photo.alpha))
        scaled = np.rint(samples * (repeat_panels(photo.alpha) / np.float32(peak)))
        samples = np.where(
            is_unchanged, repeat_panels(layout.premultiplied), scaled.astype(colors.dtype)
        )
    if layout.extra_samples is not None and layout.extra_sample_types:
        samples = np.dstack([samples, repeat_panels(layout.extra_samples)])
    gray = "miniswhite" if layout.is_white_zero else "minisblack"
    planar_config = None
    if samples.shape[2] == 1:
        samples = samples[..., 0]
    elif layout.is_planar:
        samples, planar_config = np.moveaxis(samples, 2, 0), "separate"
    else:
        planar_config = "contig"
    file = io.BytesIO()
    tifffile.imwrite(
        file,
        samples,
        byteorder=exif.byte_order,
        photometric={1: gray, 3: "rgb", 4: "separated"}[colors.shape[2]],
        planarconfig=planar_config,
        extrasamples=layout.extra_sample_types,
        compression="zlib",
        compressionargs={"level": 1},
        predictor=True,
        resolution=metadata.dpi,
        software=False,
        metadata=None,
    )
    _append_tags(file, exif, metadata)
    return file.getvalue()


def _append_tags(file: io.BytesIO, exif: Exif, metadata: Metadata) -> None:
    """Replaces the directory of `file` by one that also has the tags of `exif` and `metadata`."""
    tags = Exif.from_file(file).tags
    tags |= {code: value for code, value in exif.tags.items() if code not in LAYOUT_TAGS}
    for code, tag_type, data in (
        (TAGS.InterColorProfile, UNDEFINED, metadata.icc_profile),
        (TAGS.XMLPacket, BYTE, metadata.xmp),
        (TAGS.IPTCNAA, UNDEFINED, metadata.iptc),
    ):
        if data:
            tags[code] = TagValue(tag_type, data)
    file.write(bytes(file.seek(0, io.SEEK_END) % 2))
    offset = file.tell()
    file.write(Exif(exif.byte_order, tags).serialize_directory(offset))
    file.seek(4)
    file.write(struct.pack(f"{exif.byte_order}I", offset))


@contextmanager
def _open_page(path: Path) -> Iterator[TiffPage]:
    try:
        with tifffile.TiffFile(path) as file:
            yield file.pages.first
    # The codecs raise RuntimeError, and tags of the wrong type cause TypeError in tifffile.
    except (OSError, ValueError, LookupError, RuntimeError, TypeError, struct.error) as error:
        raise InputError(f"{path}: the photo is damaged: {error}") from error


def _check_supported(page: TiffPage, path: Path) -> None:
    if page.is_dng or page.subifds:
        raise InputError(f"{path}: camera raw and pyramid TIFF files are not supported")
    image_count = len(page.parent.pages) * page.imagedepth
    if image_count > 1:
        raise InputError(
            f"{path}: animated and multi-page files are not supported, and this holds "
            f"{image_count} images; save it as a video or as single photos"
        )
    dtype = page.dtype.name if page.dtype else ""
    if page.photometric not in COLOR_CHANNEL_COUNTS or dtype not in ("bool", "uint8", "uint16"):
        raise InputError(
            f"{path}: float, 32-bit, signed and Lab pixels are not supported; save it as 8- or "
            "16-bit RGB"
        )
    if page.photometric == PHOTOMETRIC.SEPARATED and dtype == "uint16":
        raise InputError(f"{path}: 16-bit CMYK is not supported; save it as RGB or in 8 bits")
    if not _count_color_channels(page) <= page.samplesperpixel <= MAX_CHANNEL_COUNT:
        raise InputError(f"{path}: {page.samplesperpixel} samples per pixel are not supported")
    if any(
        offset + size > page.parent.filehandle.size
        for offset, size in zip(page.dataoffsets, page.databytecounts, strict=False)
    ):
        raise OSError("it is truncated")


def _decode_samples(
    page: TiffPage, path: Path, orientation: Orientation
) -> tuple[PixelArray, PixelArray]:
    """Returns the upright colors (H, W, C) and extra samples (H, W, N), scaled to full range."""
    if page.photometric == PHOTOMETRIC.YCBCR:  # tifffile does not convert it; libtiff does
        with Image.open(path, formats=["TIFF"]) as image:
            rgb = np.asarray(image.convert("RGB"))
        return rgb, rgb[..., :0]
    stored = page.asarray(squeeze=False)[:, 0]  # (separate samples, H, W, interleaved samples)
    stored = np.moveaxis(stored, 0, 2).reshape(*stored.shape[1:3], -1)
    dtype = np.dtype(np.uint16 if stored.itemsize == 2 else np.uint8)
    stored = orientation.apply_orientation(stored.astype(dtype, copy=False))
    stored = samples = np.atleast_3d(stored)
    if isinstance(page.bitspersample, int) and page.bitspersample != 8 * dtype.itemsize:
        levels = np.linspace(0, 256**dtype.itemsize - 1, 2**page.bitspersample)
        samples = np.rint(levels).astype(dtype).take(stored, mode="clip")
    color_count = _count_color_channels(page)
    colors = samples[..., :color_count]
    if page.photometric == PHOTOMETRIC.PALETTE:
        palette = np.asarray(page.colormap).T
        if dtype == np.uint8 and palette.max() > 255:
            palette = palette >> 8
        colors = palette.astype(dtype)[stored[..., 0]]
    return colors, samples[..., color_count:].copy()


def _count_color_channels(page: TiffPage) -> int:
    return COLOR_CHANNEL_COUNTS[PHOTOMETRIC(page.photometric)]


def _get_extra_sample_types(page: TiffPage) -> tuple[int, ...]:
    if page.photometric == PHOTOMETRIC.YCBCR:
        return ()
    count = page.samplesperpixel - _count_color_channels(page)
    # By convention, one undeclared sample is straight alpha.
    default = EXTRASAMPLE.UNASSALPHA if count == 1 else EXTRASAMPLE.UNSPECIFIED
    return (*page.extrasamples, *[default] * count)[:count]


def _find_alpha_index(sample_types: tuple[int, ...]) -> int | None:
    return next((index for index, each in enumerate(sample_types) if each in ALPHA_TYPES), None)


def _unpremultiply(colors: PixelArray, alpha: PixelArray) -> PixelArray:
    peak = np.iinfo(colors.dtype).max
    straight = colors * (np.float32(peak) / np.maximum(alpha[..., None], 1))
    return np.rint(straight).clip(0, peak).astype(colors.dtype)
