"""Temporarily raises Pillow's decompression bomb limits, which some valid photos exceed."""

from collections.abc import Iterator
from contextlib import contextmanager
from threading import Lock

from PIL import Image, PngImagePlugin

MAX_PIXELS = 250_000_000
MAX_PNG_CHUNK_SIZE = 2**26  # of a decompressed ICC profile or text chunk

_lock = Lock()
_reader_count = 0
_original_limits: tuple[int | None, int] = None, 0


@contextmanager
def raise_pillow_limits() -> Iterator[None]:
    """Lets Pillow read up to MAX_PIXELS and MAX_PNG_CHUNK_SIZE inside the block.

    Pillow has only process-wide limits. They are restored when the last thread leaves the block.
    """
    global _reader_count, _original_limits
    with _lock:
        if not _reader_count:
            _original_limits = Image.MAX_IMAGE_PIXELS, PngImagePlugin.MAX_TEXT_CHUNK
            if Image.MAX_IMAGE_PIXELS is not None:
                Image.MAX_IMAGE_PIXELS = max(Image.MAX_IMAGE_PIXELS, MAX_PIXELS)
            PngImagePlugin.MAX_TEXT_CHUNK = max(PngImagePlugin.MAX_TEXT_CHUNK, MAX_PNG_CHUNK_SIZE)
        _reader_count += 1
    try:
        yield
    finally:
        with _lock:
            _reader_count -= 1
            if not _reader_count:
                Image.MAX_IMAGE_PIXELS, PngImagePlugin.MAX_TEXT_CHUNK = _original_limits
