"""Reads and writes the tag directories of EXIF and TIFF without converting any value.

Pillow guesses each tag's type again when it saves, and tifffile cannot write nested directories.
"""

import io
import struct
from contextlib import suppress
from dataclasses import dataclass, field
from typing import BinaryIO, Literal, Self

from PIL import ExifTags

TAGS = ExifTags.Base
EXIF_PREFIX = b"Exif\0\0"
LONG, UNDEFINED = 4, 7
TYPE_SIZES = dict(enumerate([1, 1, 2, 4, 8, 1, 1, 2, 4, 8, 4, 8], 1)) | {129: 1}  # 129 is UTF-8
NESTED_TAGS = ExifTags.IFD.Exif, ExifTags.IFD.GPSInfo, ExifTags.IFD.Interop
MAX_DEPTH = 2
# Tags for size, compression, strips, tiles, palettes, sample formats and orientation.
LAYOUT_TAGS = {*range(254, 267), 273, 274, *range(277, 282), 284, 288, 289, 292, 293, 317}
LAYOUT_TAGS |= {*range(320, 348), 400, *range(512, 533)}
# Blocks that a TIFF file stores as tags, and other formats outside their EXIF.
PHOTOSHOP_LAYERS = 37724
BLOCK_TAGS = {TAGS.XMLPacket, TAGS.IPTCNAA, TAGS.InterColorProfile, PHOTOSHOP_LAYERS}


@dataclass(frozen=True)
class TagValue:
    """A value as it is stored: a TIFF type number, and bytes in the file's byte order."""

    type: int
    data: bytes


type Directory = dict[int, TagValue | Directory]


@dataclass(frozen=True)
class Exif:
    """The first tag directory of a TIFF structure, with its nested directories."""

    byte_order: Literal["<", ">"] = "<"
    tags: Directory = field(default_factory=dict)
    has_thumbnail: bool = False

    @classmethod
    def from_bytes(cls, data: bytes) -> Self:
        """Parses the TIFF structure in `data`."""
        return cls.from_file(io.BytesIO(data))

    @classmethod
    def from_file(cls, file: BinaryIO) -> Self:
        """Parses `file`, a TIFF or BigTIFF. Entries that point outside it are omitted."""
        file_size = file.seek(0, io.SEEK_END)
        file.seek(0)
        header = file.read(16)
        if len(header) < 16 or header[:2] not in (b"II", b"MM"):
            return cls()
        order: Literal["<", ">"] = "<" if header[:2] == b"II" else ">"
        count_code, pointer_code, pointer_size = (
            ("Q", "Q", 8) if 43 in header[2:4] else ("H", "I", 4)
        )
        count_field, pointer = (
            struct.Struct(order + count_code),
            struct.Struct(order + pointer_code),
        )
        entry = struct.Struct(f"{order}HH{pointer_code}{pointer_size}s")

        def read(offset: int, size: int) -> bytes:
            if offset + size > file_size:
                raise EOFError
            file.seek(offset)
            return file.read(size)

        def read_directory(offset: int, depth: int) -> tuple[Directory, bool]:
            (entry_count,) = count_field.unpack(read(offset, count_field.size))
            entries = read(offset + count_field.size, entry_count * entry.size)
            has_next = any(file.read(pointer_size))
            tags: Directory = {}
            remaining_size = file_size  # bounds the memory that overlapping values can take
            for code, (tag_type, count, value) in {
                code: fields for code, *fields in entry.iter_unpack(entries)
            }.items():
                size = count * TYPE_SIZES.get(tag_type, 0)
                with suppress(EOFError):
                    if code in NESTED_TAGS:
                        if depth < MAX_DEPTH and any(value):
                            nested_offset = struct.unpack_from(
                                order + ("Q" if tag_type in (16, 18) else "I"), value.ljust(8)
                            )[0]
                            if nested := read_directory(nested_offset, depth + 1)[0]:
                                tags[code] = nested
                    elif 0 < size <= pointer_size:
                        tags[code] = TagValue(tag_type, value[:size])
                    elif 0 < size <= remaining_size:
                        tags[code] = TagValue(tag_type, read(pointer.unpack(value)[0], size))
                        remaining_size -= size
            return tags, has_next

        try:
            return cls(order, *read_directory(pointer.unpack_from(header, pointer_size)[0], 0))
        except EOFError:
            return cls()

    def get_bytes(self, code: int) -> bytes:
        """Returns the stored bytes of the top-level tag `code`, or none if it is absent."""
        value = self.tags.get(code)
        return value.data if isinstance(value, TagValue) else b""

    def to_bytes(self) -> bytes:
        """Returns a complete TIFF structure, or no bytes if there are no tags."""
        if not self.tags:
            return b""
        signature = b"II*\0" if self.byte_order == "<" else b"MM\0*"
        return signature + struct.pack(f"{self.byte_order}I", 8) + self.serialize_directory(8)

    def serialize_directory(self, offset: int) -> bytes:
        """Returns the directory and its values, for storage at the even file position `offset`."""
        order = self.byte_order
        entries, values = [struct.pack(f"{order}H", len(self.tags))], bytearray()
        for code, value in sorted(self.tags.items()):
            value_offset = offset + 6 + 12 * len(self.tags) + len(values)
            if isinstance(value, TagValue):
                tag_type, data = value.type, value.data
                count = len(data) // TYPE_SIZES[tag_type]
            else:
                tag_type, count = LONG, 1
                data = Exif(order, value).serialize_directory(value_offset)
            if len(data) > 4:
                values += data + bytes(len(data) % 2)
                data = struct.pack(f"{order}I", value_offset)
            entries.append(struct.pack(f"{order}HHI4s", code, tag_type, count, data))
        return b"".join([*entries, bytes(4), values])


def remove_orientation(exif: bytes) -> bytes:
    """Returns `exif` without its Orientation tag, and without a thumbnail that depends on it.

    No value moves, because maker notes hold absolute offsets.
    """
    parsed = Exif.from_bytes(exif)
    if TAGS.Orientation not in parsed.tags:
        return exif
    order = parsed.byte_order
    (start,) = struct.unpack_from(f"{order}I", exif, 4)
    (count,) = struct.unpack_from(f"{order}H", exif, start)
    end = start + 2 + 12 * count
    code = struct.pack(f"{order}H", TAGS.Orientation)
    entries = [exif[offset : offset + 12] for offset in range(start + 2, end, 12)]
    entries = [entry for entry in entries if not entry.startswith(code)]
    is_upright = parsed.get_bytes(TAGS.Orientation).strip(b"\0") in (b"", b"\1")
    thumbnail_pointer = exif[end : end + 4] if is_upright else b""
    directory = b"".join([struct.pack(f"{order}H", len(entries)), *entries, thumbnail_pointer])
    return exif[:start] + directory.ljust(end + 4 - start, b"\0") + exif[end + 4 :]
