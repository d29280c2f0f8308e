"""Collects the metadata of a file that Pillow has opened."""

import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np
from PIL import Image, JpegImagePlugin

from unrain.media.image.chunks import read_png_chunks, read_webp_chunk_types
from unrain.media.image.color_tags import normalize_color_tags, read_nclx
from unrain.media.image.exif import EXIF_PREFIX
from unrain.media.image.jpeg import JpegStructure
from unrain.media.image.photo import Metadata, normalize_dpi

IPTC_RESOURCE, IPTC_DIGEST_RESOURCE = 0x0404, 0x0425
# Chunks and text keywords that describe the pixel format, or that have a field in `Metadata`.
KNOWN_PNG_CHUNKS = frozenset(b"iCCP cICP sRGB pHYs eXIf tRNS sBIT hIST iDOT".split())
PNG_TEXT_CHUNKS = b"tEXt", b"zTXt", b"iTXt"
KNOWN_PNG_KEYWORDS = "XML:com.adobe.xmp", "Comment", "Raw profile type exif"
KNOWN_WEBP_CHUNKS = frozenset([b"VP8 ", b"VP8L", b"VP8X", b"ALPH", b"ICCP", b"EXIF", b"XMP "])
HEIF_PROPERTIES = {  # pillow-heif's key: name
    "content_light_level": "the HDR content light level",
    "mastering_display_colour_volume": "the HDR mastering display",
    "ambient_viewing_environment": "the HDR viewing environment",
    "nominal_diffuse_white_luminance": "the HDR diffuse white level",
    "pixel_aspect_ratio": "the pixel aspect ratio",
}
BMFF_BOXES = {  # a pattern in the boxes of HEIF and AVIF: name
    rb"infe.{8,10}tmap": "the HDR gain map",
    rb"auxC.{4}[ -~]*(?i:gainmap)": "the HDR gain map",
    rb"auxC.{4}[ -~]*(?:depth|auxid:2)": "the depth map",
    rb"auxC.{4}[ -~]*matte": "the segmentation mattes",
    rb"\0\0\0\x0cclli": HEIF_PROPERTIES["content_light_level"],
    rb"\0\0\0\x20mdcv": HEIF_PROPERTIES["mastering_display_colour_volume"],
    rb"mpvd.{4,12}ftyp": "the motion photo's video",
}


def collect_metadata(image: Image.Image, path: Path) -> Metadata:
    """Returns the metadata of `image`, which is the open file `path`. No pixels are decoded."""
    info = image.info
    image_format = "JPEG" if image.format == "MPO" else image.format or ""
    other_parts = {
        "the alpha channel": image.has_transparency_data,
        "the CMYK separation": image.mode == "CMYK",
    }
    metadata = Metadata(
        image_format,
        exif=_to_bytes(info.get("exif")).removeprefix(EXIF_PREFIX).removeprefix(EXIF_PREFIX),
        icc_profile=_to_bytes(info.get("icc_profile")),
        xmp=_to_bytes(info.get("xmp")),
        comment=_to_bytes(info.get("comment") or info.get("Comment")),
        dpi=normalize_dpi(*info.get("dpi", (0, 0))),
        other_parts=frozenset(name for name, is_present in other_parts.items() if is_present),
    )
    collect = FORMAT_COLLECTORS.get(image_format)
    return collect(metadata, image, path) if collect else metadata


def _collect_jpeg(metadata: Metadata, image: Image.Image, path: Path) -> Metadata:
    assert isinstance(image, JpegImagePlugin.JpegImageFile)
    resources = image.info.get("photoshop", {})
    parts = set(JpegStructure.from_bytes(path.read_bytes()).list_parts())
    if resources.keys() - {IPTC_RESOURCE, IPTC_DIGEST_RESOURCE}:
        parts.add("the Photoshop resources")
    return replace(
        metadata,
        iptc=resources.get(IPTC_RESOURCE, b""),
        encoder_options={
            "qtables": list(image.quantization.values()),
            "subsampling": max(0, JpegImagePlugin.get_sampling(image)),
        },
        other_parts=metadata.other_parts | parts,
    )


def _collect_png(metadata: Metadata, image: Image.Image, path: Path) -> Metadata:
    parts = set()
    with path.open("rb") as file:
        bit_depth = file.read(25)[24]
        for chunk_type, data in read_png_chunks(file):
            if chunk_type == b"cICP" and len(data) == 4:
                metadata = replace(metadata, color_tags=normalize_color_tags(*data[:2]))
            elif chunk_type in PNG_TEXT_CHUNKS:
                keyword = data.partition(b"\0")[0].decode("latin-1")
                if keyword not in KNOWN_PNG_KEYWORDS:
                    parts.add(f"PNG text {keyword!r}")
            elif chunk_type not in KNOWN_PNG_CHUNKS:
                parts.add(f"PNG chunk {chunk_type.decode('latin-1')}")
    if not metadata.exif and (text := image.info.get("Raw profile type exif")):  # ImageMagick's
        with suppress(ValueError):
            exif = bytes.fromhex("".join(text.split("\n")[3:]))
            metadata = replace(metadata, exif=exif.removeprefix(EXIF_PREFIX))
    return replace(metadata, bit_depth=bit_depth, other_parts=metadata.other_parts | parts)


def _collect_webp(metadata: Metadata, _image: Image.Image, path: Path) -> Metadata:
    with path.open("rb") as file:
        chunk_types = set(read_webp_chunk_types(file))
    parts = {f"WebP chunk {each.decode('latin-1')}" for each in chunk_types - KNOWN_WEBP_CHUNKS}
    return replace(
        metadata,
        encoder_options={"lossless": b"VP8L" in chunk_types},
        other_parts=metadata.other_parts | parts,
    )


def _collect_bmff(metadata: Metadata, image: Image.Image, path: Path) -> Metadata:
    content = path.read_bytes()
    options = {key: image.info[key] for key in HEIF_PROPERTIES if key in image.info}
    parts = {name for pattern, name in BMFF_BOXES.items() if re.search(pattern, content, re.DOTALL)}
    parts |= {HEIF_PROPERTIES[key] for key in options}
    parts |= {f"HEIF metadata item {each['type']!r}" for each in image.info.get("metadata", [])}
    color_tags = read_nclx(content) if image.format == "AVIF" else None
    if nclx := image.info.get("nclx_profile"):
        color_tags = normalize_color_tags(nclx["color_primaries"], nclx["transfer_characteristics"])
    depth_box = re.search(rb"pixi\0{4}.(.)", content, re.DOTALL)
    return replace(
        metadata,
        bit_depth=image.info.get("bit_depth") or (ord(depth_box[1]) if depth_box else 8),
        color_tags=color_tags,
        encoder_options=options,
        other_parts=metadata.other_parts | parts,
    )


def _collect_bmp(metadata: Metadata, image: Image.Image, path: Path) -> Metadata:
    content = path.read_bytes()
    if image.mode == "RGB" and content[28:30] == b"\x20\0":  # 32 bits, of which Pillow reads 24
        pixel_bytes = np.frombuffer(content, np.uint8)[int.from_bytes(content[10:14], "little") :]
        fourth_bytes = pixel_bytes[3 : 4 * image.width * image.height : 4]
        if (fourth_bytes != fourth_bytes[:1]).any():
            part = "the alpha channel that the BMP header does not declare"
            return replace(metadata, other_parts=metadata.other_parts | {part})
    return metadata


def _to_bytes(value: str | bytes | None) -> bytes:
    return value.encode() if isinstance(value, str) else value or b""


FORMAT_COLLECTORS: dict[str, Callable[[Metadata, Image.Image, Path], Metadata]] = {
    "JPEG": _collect_jpeg,
    "PNG": _collect_png,
    "WEBP": _collect_webp,
    "HEIF": _collect_bmff,
    "AVIF": _collect_bmff,
    "BMP": _collect_bmp,
}
