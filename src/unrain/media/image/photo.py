"""A decoded photo and its metadata, independent of the file format."""

from dataclasses import dataclass, field
from pathlib import Path

from unrain.core.arrays import PixelArray
from unrain.core.image import PlanarImage
from unrain.core.orientation import Orientation


@dataclass(frozen=True)
class Metadata:
    """Everything in a photo file except its pixels."""

    image_format: str = ""  # Pillow's name
    bit_depth: int = 8
    exif: bytes = b""  # a TIFF structure, without the `Exif` prefix
    icc_profile: bytes = b""
    xmp: bytes = b""
    iptc: bytes = b""
    comment: bytes = b""
    dpi: tuple[float, float] | None = None
    color_tags: tuple[int, int] | None = None  # ITU-T H.273 primaries and transfer, unless sRGB
    encoder_options: dict[str, object] = field(default_factory=dict)  # for the same format
    other_parts: frozenset[str] = frozenset()  # names of further channels, images and blocks


def normalize_dpi(x: float, y: float) -> tuple[float, float] | None:
    """Returns the resolutions `x` and `y`, or None unless every format can store them."""
    return (float(x), float(y)) if 0 < x < 2**16 and 0 < y < 2**16 else None


@dataclass(frozen=True)
class TiffLayout:
    """How a TIFF file stores its samples. The arrays are upright."""

    is_planar: bool = False
    is_white_zero: bool = False
    extra_sample_types: tuple[int, ...] = ()  # the values of the ExtraSamples tag
    extra_samples: PixelArray | None = None  # (H, W, N), including any alpha
    premultiplied: PixelArray | None = None  # (H, W, C), the stored colors if alpha is associated


@dataclass(frozen=True)
class Photo:
    """A decoded photo. `image`, `alpha` and `cmyk` are upright."""

    image: PlanarImage
    alpha: PixelArray | None = None  # (H, W), straight
    cmyk: PixelArray | None = None  # (H, W, 4), if the file is CMYK
    orientation: Orientation = field(default_factory=Orientation)
    metadata: Metadata = field(default_factory=Metadata)
    path: Path | None = None
    tiff_layout: TiffLayout | None = None
