"""Lists the chunks of PNG and WebP files without reading their pixel data."""

import io
from collections.abc import Iterator
from typing import BinaryIO

PNG_HEADER_SIZE = 33  # bytes: the signature and the IHDR chunk


def read_png_chunks(file: BinaryIO) -> Iterator[tuple[bytes, bytes]]:
    """Yields the type and the payload of each ancillary chunk of the PNG `file`."""
    file.seek(PNG_HEADER_SIZE)
    while len(header := file.read(8)) == 8 and header[4:] != b"IEND":
        size, chunk_type = int.from_bytes(header[:4]), header[4:]
        if chunk_type[:1].islower():
            yield chunk_type, file.read(size)
        else:
            file.seek(size, io.SEEK_CUR)
        file.seek(4, io.SEEK_CUR)  # the checksum


def read_webp_chunk_types(file: BinaryIO) -> Iterator[bytes]:
    """Yields the type of each chunk of the WebP `file`."""
    file.seek(12)
    while header := file.read(8):
        yield header[:4]
        size = int.from_bytes(header[4:], "little")
        file.seek(size + size % 2, io.SEEK_CUR)
