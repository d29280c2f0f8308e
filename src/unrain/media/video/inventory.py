"""Compares what an output contains with what its input contained, and names each difference."""

from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from fractions import Fraction
from pathlib import Path

import av
from av.stream import Disposition, Stream
from av.video.reformatter import ColorRange

from unrain.core.orientation import Orientation
from unrain.media.video.encoder_config import (
    BOTTOM_FIRST_ORDERS,
    TOP_FIRST_ORDERS,
    UNSPECIFIED,
    EncoderConfig,
    get_field_order,
)
from unrain.media.video.frame_format import MATRICES, FrameFormat
from unrain.media.video.metadata import (
    get_container_tags,
    get_output_chapters,
    get_output_tags,
    get_output_timecode,
)
from unrain.media.video.reader import DEMUXERS, ReadSummary, VideoReader
from unrain.media.video.side_data import list_frame_side_data, list_stream_side_data
from unrain.media.video.stream_copy import is_generated_by_muxer

VIDEO = "video"  # the name of the main video stream
CHROMA_LOCATIONS = ("left", "left", "center", "top left", "top", "bottom left", "bottom")
FIELD_ORDERS = dict.fromkeys(TOP_FIRST_ORDERS, "top field first")
FIELD_ORDERS |= dict.fromkeys(BOTTOM_FIRST_ORDERS, "bottom field first")
# Tags that identify the muxer or the file, or that are compared as properties.
IGNORED_TAGS = {"handler_name", "vendor_id", "timecode", "stereo_mode", "mimetype", "filename"}
IGNORED_TAGS |= {"software"}
IGNORED_TAGS |= {"uid", "generation_uid", "operational_pattern_ul", "modification_date"}
IGNORED_TAGS |= {"company_name", "application_platform", "toolkit_version_num", "track_name"}
IGNORED_TAG_PREFIXES = ("product_", "material_package_", "file_package_", "wmfsdk")


@dataclass
class StreamInventory:
    """The properties of a stream by name, with an empty value where only presence counts."""

    properties: dict[str, str] = field(default_factory=dict)
    tags: dict[str, str] = field(default_factory=dict)


type Inventory = dict[str, StreamInventory]  # by stream name


def list_expected_content(
    original: VideoReader, summary: ReadSummary, config: EncoderConfig, omitted: Collection[int]
) -> Inventory:
    """Returns what an output that is encoded with `config` should keep of `original`.

    `summary` describes the decoded frames. The streams with the indexes `omitted` are excluded.
    """
    inventory = _list_container_content(original, omitted)
    properties = inventory[VIDEO].properties
    properties |= dict.fromkeys(summary.side_data_indexes, "")
    properties |= _describe_frames(
        config.frame_format if config.frame_format.keep_rotation else None,
        av.VideoFormat(config.pixel_format),
        config.tags,
        config.pixel_aspect,
    )
    return inventory


def list_actual_content(
    output: VideoReader, summary: ReadSummary, config: EncoderConfig
) -> Inventory:
    """Returns what `output` contains. It is decoded as far as the side data in `summary` began.

    A pixel aspect within one displayed pixel of that in `config` counts as equal.
    """
    inventory = _list_container_content(output, ())
    properties, frames = inventory[VIDEO].properties, output.decode_frames()
    frame = next(frames)
    names = "color_range", "colorspace", "color_primaries", "color_trc"
    tags = {name: getattr(frame, name) for name in names}
    tags["chroma_sample_location"] = frame.chroma_location
    if frame.interlaced_frame:
        tags["field_order"] = get_field_order(output, frame)
    elif output.stream.name != "hevc" and output.stream.cctx.field_order in FIELD_ORDERS:
        tags["field_order"] = output.stream.cctx.field_order  # HEVC players ignore the container's
    frame_format = FrameFormat.from_frame(frame)
    tags["color_range"] = frame_format.color_range
    is_rounded = abs(output.pixel_aspect - config.pixel_aspect) * config.width <= 1
    pixel_aspect = config.pixel_aspect if is_rounded else output.pixel_aspect
    properties |= _describe_frames(frame_format, frame.format, tags, pixel_aspect)
    properties |= dict.fromkeys(list_frame_side_data(frame), "")
    for _, frame in zip(
        range(max(summary.side_data_indexes.values(), default=0)), frames, strict=False
    ):
        properties |= dict.fromkeys(list_frame_side_data(frame), "")
    return inventory


def compare_inventories(expected: Inventory, actual: Inventory) -> Iterator[str]:
    """Yields a warning for each item of `expected` that `actual` lacks or has changed."""
    for name, expected_stream in expected.items():
        if name not in actual:
            yield f"its {name} is not in the output"
            continue
        actual_stream, suffix = actual[name], "" if name == VIDEO else f" of {name}"
        for key, value in expected_stream.properties.items():
            if key not in actual_stream.properties:
                yield f"the output lacks the {key}{suffix}" + (f" ({value})" if value else "")
            elif (actual_value := actual_stream.properties[key]) != value:
                yield f"the {key}{suffix} changes from {value} to {actual_value}"
        # A muxer may rename a tag, or reformat its value.
        lost_keys = [
            key
            for key, value in expected_stream.tags.items()
            if key not in actual_stream.tags and value not in actual_stream.tags.values()
        ]
        if lost_keys:
            yield f"the output lacks these metadata tags{suffix}: {', '.join(lost_keys)}"


def list_xmp_warnings(path: Path, original: VideoReader) -> list[str]:
    """Returns a warning if `original`, read from `path`, has XMP, which no muxer writes."""
    if not original.container.format.name.startswith("mov"):
        return []
    options = {"export_xmp": "1", "format_whitelist": DEMUXERS, "probesize": "32"}
    with av.open(f"file:{path.absolute()}", "r", container_options=options) as container:
        has_xmp = container.metadata.get("xmp") != original.container.metadata.get("xmp")
    return ["the output lacks the XMP metadata"] if has_xmp else []


def _list_container_content(reader: VideoReader, omitted: Collection[int]) -> Inventory:
    inventory = {VIDEO: _describe_stream(reader, reader.stream)}
    stream_counts: Counter[str] = Counter()
    for stream in reader.container.streams:
        if stream is reader.stream or stream.index in omitted or is_generated_by_muxer(stream):
            continue
        is_cover = stream.disposition & Disposition.attached_pic
        stream_type = "cover image" if is_cover else f"{stream.type} stream"
        stream_counts[stream_type] += 1
        inventory[f"{stream_type} {stream_counts[stream_type]}"] = _describe_stream(reader, stream)
    video = inventory[VIDEO]
    video.tags |= _normalize_tags(get_container_tags(reader))
    if chapters := get_output_chapters(reader, Fraction(0)):
        video.properties["chapters"] = str(len(chapters))
    if timecode := get_output_timecode(reader):
        video.properties["timecode"] = timecode
    return inventory


def _describe_stream(reader: VideoReader, stream: Stream) -> StreamInventory:
    properties = dict.fromkeys(sorted(list_stream_side_data(stream)), "")
    for flag in stream.disposition & ~Disposition.default:
        properties[f"{flag.name} disposition"] = ""
    if isinstance(stream, av.AudioStream) and stream.cctx and stream.cctx.channels:
        properties["channel count"] = str(stream.cctx.channels)
    return StreamInventory(properties, _normalize_tags(get_output_tags(reader, stream.metadata)))


def _normalize_tags(tags: dict[str, str]) -> dict[str, str]:
    return {
        name: value
        for key, value in tags.items()
        if (name := key.lower()) not in IGNORED_TAGS
        and not name.startswith(IGNORED_TAG_PREFIXES)
        and value not in ("", "und", "1970-01-01T00:00:00.000000Z")
    }


def _describe_frames(
    frame_format: FrameFormat | None,
    pixel_format: av.VideoFormat,
    tags: dict[str, int],
    pixel_aspect: Fraction,
) -> dict[str, str]:
    """Returns how frames with the codec context `tags` are displayed."""
    properties = {"pixel aspect": f"{float(pixel_aspect):.3g}"}
    if not pixel_format.is_rgb:
        properties["color range"] = "full" if tags["color_range"] == ColorRange.JPEG else "limited"
        if tags["colorspace"] in MATRICES:
            properties["color matrix"] = MATRICES[tags["colorspace"]].name
    for key, name in (("color_primaries", "color primaries tag"), ("color_trc", "transfer tag")):
        if tags[key] not in (0, UNSPECIFIED):
            properties[name] = str(tags[key])
    if len(pixel_format.components) > 2 and pixel_format.chroma_height(4) < 4:
        properties["chroma location"] = CHROMA_LOCATIONS[tags.get("chroma_sample_location", 0)]
    if "field_order" in tags:
        properties["interlacing flag"] = FIELD_ORDERS[tags["field_order"]]
    if frame_format and frame_format.orientation != Orientation():
        properties["rotation"] = ""
    return properties
