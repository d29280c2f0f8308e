"""Writes PNG through OpenCV, which is faster than Pillow and has 16-bit color, but no metadata."""

import io
import zlib
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from PIL import Image, PngImagePlugin

from unrain.core.arrays import PixelArray
from unrain.media.image.chunks import PNG_HEADER_SIZE, read_png_chunks
from unrain.media.image.reader import swap_red_and_blue

# The standard chunks that stay valid for new pixels although their names mark them unsafe to copy.
KEPT_CHUNKS = frozenset(b"iCCP gAMA cHRM sRGB cICP mDCV cLLI tIME sCAL sPLT sTER pCAL".split())
SAMPLE_FORMAT = slice(24, 26)  # the bit depth and the color type in the header


def write_png(
    pixels: PixelArray, path: Path, metadata: dict[str, Any], original: Path | None
) -> None:
    """Writes `pixels` (H, W) or (H, W, 2 to 4), uint8 or uint16, to `path`.

    The metadata chunks are copied from the PNG `original`, or else made from `metadata`, which
    holds Pillow's save options and optionally `color_tags`.
    """
    if pixels.ndim == 3 and pixels.shape[2] == 2:  # gray with alpha, which OpenCV lacks
        from imagecodecs import png_encode

        encoded = memoryview(png_encode(np.ascontiguousarray(pixels)))
    else:
        encoded = cv2.imencode(".png", swap_red_and_blue(pixels))[1].data
    header = bytes(encoded[:PNG_HEADER_SIZE])
    chunks = _copy_chunks(original, header) if original else _create_chunks(metadata)
    with path.open("wb") as file:
        file.write(header)
        for chunk_type, data in chunks:
            checksum = zlib.crc32(chunk_type + data)
            file.write(len(data).to_bytes(4) + chunk_type + data + checksum.to_bytes(4))
        file.write(encoded[PNG_HEADER_SIZE:])


def _copy_chunks(original: Path, header: bytes) -> Iterable[tuple[bytes, bytes]]:
    with original.open("rb") as file:
        has_same_samples = file.read(PNG_HEADER_SIZE)[SAMPLE_FORMAT] == header[SAMPLE_FORMAT]
        kept_types = KEPT_CHUNKS | ({b"bKGD"} if has_same_samples else set())
        return [
            (chunk_type, data)
            for chunk_type, data in read_png_chunks(file)
            if chunk_type in kept_types or chunk_type[3:].islower()  # safe to copy
        ]


def _create_chunks(metadata: dict[str, Any]) -> Iterable[tuple[bytes, bytes]]:
    text, file = PngImagePlugin.PngInfo(), io.BytesIO()
    for key, keyword in (("xmp", "XML:com.adobe.xmp"), ("comment", "Comment")):
        if key in metadata:
            text.add_itxt(keyword, metadata[key])
    Image.new("L", (1, 1)).save(file, "PNG", pnginfo=text, **metadata)
    if "color_tags" in metadata:
        yield b"cICP", bytes([*metadata["color_tags"], 0, 1])  # RGB, full range
    yield from read_png_chunks(file)
