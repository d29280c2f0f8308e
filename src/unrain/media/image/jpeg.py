"""The parts of a JPEG file that Pillow does not save: application segments and appended data.

Phones append gain maps, depth maps and videos after the main image. A Multi-Picture Format (MPF)
segment locates appended images by offset, and XMP locates them from the end of the file.
"""

import re
import struct
from collections.abc import Iterator
from dataclasses import dataclass

from unrain.media.image.exif import EXIF_PREFIX, Exif

MAX_SEGMENT_SIZE = 65533
XMP_PREFIX = b"http://ns.adobe.com/xap/1.0/\0"
PHOTOSHOP_PREFIX, MPF_PREFIX = b"Photoshop 3.0\0", b"MPF\0"
EXTENDED_XMP_PREFIX, GAIN_MAP_PREFIX = (
    b"http://ns.adobe.com/xmp/extension/",
    b"urn:iso:std:iso:ts:21496",
)
ENCODER_PREFIXES = b"JFIF\0", EXIF_PREFIX, XMP_PREFIX, b"ICC_PROFILE\0", b"Adobe"  # Pillow's own
GEOMETRY_PREFIXES = MPF_PREFIX, EXTENDED_XMP_PREFIX, GAIN_MAP_PREFIX
APP0, APP11, APP13, APP15, END_OF_IMAGE = 0xE0, 0xEB, 0xED, 0xEF, 0xD9
MP_ENTRIES = 0xB002
MARKER = re.compile(rb"\xff[^\x00\x01\xd0-\xd8\xff]")  # except those that have no length field


@dataclass(frozen=True)
class Segment:
    """A marker and its payload `data`, which begins at the file position `offset`."""

    marker: int
    data: bytes
    offset: int = 0

    def to_bytes(self) -> bytes:
        """Returns the segment as it is stored."""
        return bytes([0xFF, self.marker]) + (len(self.data) + 2).to_bytes(2) + self.data


@dataclass(frozen=True)
class JpegStructure:
    """The application segments that Pillow does not write, and what follows the main image."""

    segments: list[Segment]
    image_size: int  # bytes
    trailer: bytes

    @classmethod
    def from_bytes(cls, content: bytes) -> JpegStructure:
        """Parses the JPEG file `content`."""
        segments, position = [], 2
        while (match := MARKER.search(content, position)) and match[0][1] != END_OF_IMAGE:
            start, marker = match.end(), match[0][1]
            position = start + int.from_bytes(content[start : start + 2])
            data = content[start + 2 : position]
            if APP0 <= marker <= APP15 and not data.startswith(ENCODER_PREFIXES):
                segments.append(Segment(marker, data, start + 2))
        image_size = match.end() if match else len(content)
        return cls(segments, image_size, content[image_size:])

    def find_segment(self, prefix: bytes) -> Segment | None:
        """Returns the first segment whose payload begins with `prefix`."""
        return next((each for each in self.segments if each.data.startswith(prefix)), None)

    def list_appended_parts(self) -> Iterator[str]:
        """Yields a name for each kind of data that follows the main image."""
        has_image = self.find_segment(MPF_PREFIX) and b"\xff\xd8\xff" in self.trailer
        has_video = re.search(rb"ftyp(mp4|iso|qt)", self.trailer)
        if has_image:
            yield "the embedded gain map, depth map or preview"
        if has_video:
            yield "the motion photo's video"
        if not has_image and not has_video and self.trailer.strip(b"\0\xff\r\n "):
            yield "the data appended to the image"

    def list_parts(self) -> Iterator[str]:
        """Yields a name for each segment and each appended part."""
        yield from self.list_appended_parts()
        for segment in self.segments:
            if _is_signature(segment):
                yield "the content credentials (C2PA)"
            elif segment.data.startswith(EXTENDED_XMP_PREFIX):
                yield "the extended XMP"
            elif not segment.data.startswith((PHOTOSHOP_PREFIX, *GEOMETRY_PREFIXES)):
                yield f"JPEG segment APP{segment.marker - APP0}"

    def serialize_segments(self, *, keep_geometry: bool) -> bytes:
        """Returns the segments that stay valid for new pixels.

        Those that describe appended parts stay only if `keep_geometry` is true.
        """
        return b"".join(
            segment.to_bytes()
            for segment in self.segments
            if not _is_signature(segment)
            and (keep_geometry or not segment.data.startswith(GEOMETRY_PREFIXES))
        )

    def append_trailer(self, content: bytes) -> bytes:
        """Returns the new JPEG `content` followed by the trailer, with its MPF offsets updated."""
        old_index = self.find_segment(MPF_PREFIX)
        new_index = old_index and JpegStructure.from_bytes(content).find_segment(MPF_PREFIX)
        if not old_index or not new_index:
            return content + self.trailer
        directory = Exif.from_bytes(old_index.data.removeprefix(MPF_PREFIX))
        old_entries = directory.get_bytes(MP_ENTRIES)
        entry = struct.Struct(f"{directory.byte_order}III4s")
        shift = (len(content) - new_index.offset) - (self.image_size - old_index.offset)
        new_entries = b"".join(
            entry.pack(flags, size, offset + shift, rest)
            if offset
            else entry.pack(flags, len(content), 0, rest)  # the main image
            for flags, size, offset, rest in entry.iter_unpack(old_entries)
        )
        new_data = old_index.data.replace(old_entries, new_entries)
        return content.replace(old_index.data, new_data, 1) + self.trailer


def create_iptc_segment(iptc: bytes) -> bytes:
    """Returns a Photoshop segment that holds `iptc`, or no bytes if it is empty or too long."""
    data = PHOTOSHOP_PREFIX + b"8BIM\4\4\0\0" + len(iptc).to_bytes(4) + iptc + bytes(len(iptc) % 2)
    return Segment(APP13, data).to_bytes() if iptc and len(data) <= MAX_SEGMENT_SIZE else b""


def _is_signature(segment: Segment) -> bool:
    """C2PA signs the original pixels, and would mark the result as tampered with."""
    return segment.marker == APP11 and segment.data.startswith(b"JP")
