"""Compares what a photo file holds with what its result holds, so that every loss is reported."""

from collections.abc import Iterator

from PIL import ExifTags

from unrain.media.image.exif import LAYOUT_TAGS, TAGS, Directory, Exif
from unrain.media.image.photo import Metadata

DEFAULT_DPI = 72, 96  # what encoders write when they are given none
MAX_LISTED_TAGS = 5


def describe_losses(before: Metadata, after: Metadata) -> list[str]:
    """Returns warnings that name each part of the input `before` that the output `after` lacks."""
    exif_before, exif_after = Exif.from_bytes(before.exif), Exif.from_bytes(after.exif)
    tags_before, tags_after = set(_list_tags(exif_before.tags)), set(_list_tags(exif_after.tags))
    lost_tags = sorted(tags_before - tags_after)
    has_resolution = before.dpi and round(before.dpi[0]) not in DEFAULT_DPI
    is_lost = {
        "the EXIF data": before.exif and tags_before and not tags_after,
        f"EXIF tags {', '.join(lost_tags[:MAX_LISTED_TAGS])}"
        + (" and others" if lost_tags[MAX_LISTED_TAGS:] else ""): lost_tags and tags_after,
        "the EXIF thumbnail": exif_before.has_thumbnail and not exif_after.has_thumbnail,
        "the ICC profile": before.icc_profile and before.icc_profile != after.icc_profile,
        "the color primaries and transfer (nclx or cICP), so colors will look different": (
            before.color_tags not in (None, after.color_tags) and not after.icc_profile
        ),
        "the XMP data": before.xmp and not after.xmp,
        "the IPTC data": before.iptc and not after.iptc,
        "the comment": before.comment and not after.comment,
        "the resolution": has_resolution and not after.dpi and "XResolution" not in tags_after,
        "colors beyond a palette of 256": after.image_format == "GIF" != before.image_format,
    }
    lost_parts = sorted(before.other_parts - after.other_parts)
    lost_parts += [name for name, condition in is_lost.items() if condition]
    warnings = [f"the result lacks {'; '.join(lost_parts)}"] if lost_parts else []
    if after.bit_depth < before.bit_depth:
        warnings.append(f"its {before.bit_depth} bits per channel are reduced to {after.bit_depth}")
    if "MakerNote" in tags_after and "TIFF" in (before.image_format, after.image_format):
        warnings.append("the EXIF maker note was moved, which invalidates any offsets inside it")
    return warnings


def _list_tags(tags: Directory, names: dict[int, str] = ExifTags.TAGS) -> Iterator[str]:
    for code, value in tags.items():
        if isinstance(value, dict):
            yield from _list_tags(value, ExifTags.GPSTAGS if code == TAGS.GPSInfo else names)
        elif code not in LAYOUT_TAGS:
            yield names.get(code, f"{code:#06x}")
