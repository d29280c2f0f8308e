"""Selects the tags, chapters and timecode that an output inherits from its input."""

import re
from fractions import Fraction
from typing import Any

from unrain.media.video.reader import VideoReader
from unrain.media.video.timecode import shift_timecode

# Tags that each muxer generates, and that would be stale in another file.
MUXER_TAGS = re.compile(
    r"(encoder|(major|compatible)_brands?|minor_version|duration|bps|alpha_mode"
    r"|number_of_.*|_statistics_.*)(-\w+)?",
    re.IGNORECASE,
)


def filter_tags(tags: dict[str, str]) -> dict[str, str]:
    """Returns `tags` without those that describe the file instead of its content."""
    return {key: value for key, value in tags.items() if not MUXER_TAGS.fullmatch(key)}


def get_output_timecode(reader: VideoReader) -> str | None:
    """Returns the timecode of the first frame in the time range of `reader`, if it has one."""
    if not reader.timecode or not reader.time_range.start:
        return reader.timecode
    frame_count = round((reader.start - reader.video_start) * reader.frame_rate)
    return shift_timecode(reader.timecode, frame_count, reader.frame_rate)


def get_output_tags(reader: VideoReader, tags: dict[str, str]) -> dict[str, str]:
    """Returns `tags`, of the container or a stream of `reader`, as the output should have them."""
    timecode = get_output_timecode(reader)
    return {
        key: timecode if timecode and key.lower() == "timecode" else value
        for key, value in filter_tags(tags).items()
    }


def get_container_tags(reader: VideoReader) -> dict[str, str]:
    """Returns the output's container tags, including the service name of an MPEG-TS program."""
    tags = {
        key: value
        for program in reader.container.programs[:1]
        for key, value in program.metadata.items()
        if value not in ("FFmpeg", "Service01")  # the muxer's defaults
    }
    return get_output_tags(reader, tags | reader.container.metadata)


def get_output_chapters(reader: VideoReader, shift: Fraction) -> list[Any]:
    """Returns the chapters in the time range of `reader`, clipped and moved by `shift` seconds."""
    chapters = []
    for chapter in reader.container.chapters():
        time_base = Fraction(1) * (chapter["time_base"] or 1)
        start, end = chapter["start"] * time_base, chapter["end"] * time_base
        if reader.time_range.start:
            if end <= reader.start:
                continue
            start = max(start, reader.start)
        if reader.end is not None:
            if start >= reader.end:
                continue
            end = min(end, reader.end)
        start_ticks, end_ticks = (round((time + shift) / time_base) for time in (start, end))
        chapters.append({**chapter, "start": start_ticks, "end": end_ticks})
    return chapters
