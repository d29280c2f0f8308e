"""Reads numbered image files as a video, and encodes frames as image files."""

from collections.abc import Iterator, Mapping
from fractions import Fraction
from pathlib import Path
from typing import Any

import av

from unrain.core.errors import InputError
from unrain.media.frame_pattern import (
    IMAGE_ENCODERS,
    is_pattern,
    list_frame_files,
    list_pattern_files,
)
from unrain.media.listing import require_file
from unrain.media.video.encoder_config import EncoderConfig
from unrain.media.video.frame_filters import remove_display_matrix
from unrain.media.video.reader import DEFAULT_RATE, MAX_FRAME_PIXELS, TimeRange, VideoReader

IMAGE_MUXER = "image2"


class SequenceReader(VideoReader):
    """Decodes `time_range` of the images `paths`, by frame index from 0, at `frame_rate`."""

    def __init__(
        self,
        paths: Mapping[int, Path],
        name: object,
        frame_rate: Fraction,
        time_range: TimeRange | None,
    ) -> None:
        require_file(paths[0])
        try:
            container = av.open(
                f"file:{paths[0].absolute()}",
                "r",
                IMAGE_MUXER,
                options={"max_pixels": str(MAX_FRAME_PIXELS)},
                container_options={"pattern_type": "none", "framerate": str(frame_rate)},
            )
        except av.FFmpegError as error:
            raise InputError(f"{paths[0]}: cannot be read: {error.strerror}") from error
        super().__init__(container, name, time_range)
        self._paths, self.frame_rate, self.time_base = paths, frame_rate, 1 / frame_rate

    @property
    def expected_frames(self) -> int:
        """The number of files in the time range."""
        indexes = self._get_indexes()
        duration = self.time_range.duration
        return min(len(indexes), round(duration * self.frame_rate)) if duration else len(indexes)

    def _get_indexes(self) -> list[int]:
        return [index for index in self._paths if index >= int(self.start * self.frame_rate)]

    def _read_video_packets(self) -> Iterator[av.Packet[Any] | None]:
        for index in self._get_indexes():
            require_file(self._paths[index])
            packet = av.Packet(self._paths[index].read_bytes())
            packet.pts, packet.dts, packet.duration = index, index, 1
            packet.time_base, packet.is_keyframe = self.time_base, True
            packet.is_corrupt = index > 0 and index - 1 not in self._paths  # a gap is then damage
            self._damage_detector.add_packet(packet)
            packet.is_corrupt = False
            yield packet
        yield None


def open_video(
    path: Path, time_range: TimeRange | None, frame_rate: Fraction | None
) -> VideoReader:
    """Opens `time_range` of `path`: a video file, a frame number pattern or a directory of images.

    Images are shown at `frame_rate`, by default `DEFAULT_RATE`.
    """
    if not (is_pattern(path) or path.is_dir()):
        return VideoReader.open(path, time_range)
    paths = list_frame_files(path)
    encoders = {IMAGE_ENCODERS.get(each.suffix.lower()) for each in paths}
    if len(encoders) != 1 or None in encoders:
        found = ", ".join(sorted({each.suffix.lower() for each in paths})) or "no images"
        raise InputError(
            f"{path}: expected images in one of the formats {', '.join(IMAGE_ENCODERS)}; "
            f"found {found}"
        )
    numbers = list(list_pattern_files(path)) if is_pattern(path) else range(len(paths))
    frame_paths = {number - numbers[0]: each for number, each in zip(numbers, paths, strict=True)}
    return SequenceReader(frame_paths, path, frame_rate or DEFAULT_RATE, time_range)


def encode_image(frame: av.VideoFrame, encoder_config: EncoderConfig) -> bytes:
    """Returns the image file for the conformed `frame`, encoded with `encoder_config`."""
    context = av.CodecContext.create(encoder_config.encoder, "w")
    assert isinstance(context, av.VideoCodecContext)
    context.width, context.height = encoder_config.width, encoder_config.height
    context.pix_fmt, context.time_base = encoder_config.pixel_format, encoder_config.time_base
    context.sample_aspect_ratio = encoder_config.pixel_aspect
    context.options = dict(encoder_config.options)
    for name, value in encoder_config.tags.items():
        setattr(context, name, value)
    if encoder_config.frame_format.display_matrix:  # the pixels are already upright
        frame = remove_display_matrix(frame)
    packets = [*context.encode(encoder_config.convert_frame(frame)), *context.encode(None)]
    return b"".join(map(bytes, packets))
