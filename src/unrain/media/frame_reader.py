"""Reads any photo or video as upright images, for code that needs no metadata."""

from collections.abc import Iterator
from pathlib import Path

from unrain.core.errors import DamagedInputError
from unrain.core.image import PlanarImage
from unrain.media.image.reader import read_photo, read_photo_size


def read_images(
    path: Path, *, strict: bool = True, start_seconds: float = 0.0
) -> Iterator[PlanarImage]:
    """Yields the photo at `path`, or the frames of the video there from `start_seconds`.

    With `strict`, a damaged video raises `DamagedInputError` after its last frame.
    """
    if read_photo_size(path):
        yield read_photo(path).image
        return
    from unrain.media.video.frame_format import FrameFormat  # photos need no PyAV
    from unrain.media.video.reader import TimeRange, VideoReader

    with VideoReader.open(path, TimeRange(start_seconds)) as reader:
        frame_format = None
        for frame in reader.decode_frames():
            frame_format = frame_format or FrameFormat.from_frame(frame)
            yield frame_format.to_image(frame_format.conform_frame(frame))
    if strict and reader.damage:
        raise DamagedInputError(f"{path}: {reader.damage}")
