"""Writes browser-safe previews: 8-bit and upright, with the input on the left of the result.

One file holds both sides, so that they cannot play out of sync.
"""

from concurrent.futures import ThreadPoolExecutor
from fractions import Fraction
from pathlib import Path

import av
import cv2
import numpy as np
from av.video.reformatter import ColorRange, Colorspace

from unrain.core.arrays import PixelArray
from unrain.core.image import limit_shape, resize_image
from unrain.media.image.reader import read_photo
from unrain.media.video.frame_format import FrameFormat
from unrain.media.video.reader import VideoReader

MAX_IMAGE_SIZE, MAX_VIDEO_SIZE = 2048, 1280  # pixels of one side's longer edge
ENCODER_OPTIONS = {"preset": "ultrafast", "crf": "18", "g": "12"}  # a short GOP seeks quickly
BT709 = 1  # as an AVColorSpace and as AVColorPrimaries
SRGB_TRANSFER = 13  # tells the browser to show the values as it shows a PNG's


def get_preview_rate(reader: VideoReader) -> Fraction:
    """Returns the constant frame rate by which the page converts `reader`'s frames to times."""
    return Fraction(1) * (reader.stream.average_rate or reader.frame_rate)


def encode_preview_image(before: PixelArray, after: PixelArray) -> bytes:
    """Returns a PNG of `before` and `after`, which are uint8 RGB (H, W, 3), side by side."""
    pixels = cv2.cvtColor(np.hstack([before, after]), cv2.COLOR_RGB2BGR)
    return cv2.imencode(".png", pixels)[1].tobytes()


def write_photo_preview(input_path: Path, output_path: Path, preview_path: Path) -> None:
    """Writes the photos at `input_path` and `output_path` as one PNG at `preview_path`."""

    def read_pixels(path: Path) -> PixelArray:
        image = read_photo(path).image
        return resize_image(image.to_rgb8(), limit_shape(image.shape, MAX_IMAGE_SIZE))

    with ThreadPoolExecutor(2) as pool:
        before, after = pool.map(read_pixels, (input_path, output_path))
    preview_path.write_bytes(encode_preview_image(before, after))


def write_video_preview(input_path: Path, output_path: Path, preview_path: Path) -> int:
    """Writes both videos as one silent H.264 MP4 at `preview_path`, and returns its frame count."""
    frame_count = 0
    with (
        VideoReader.open(input_path) as original,
        VideoReader.open(output_path) as result,
        av.open(f"file:{preview_path}", "w", container_options={"movflags": "+faststart"}) as file,
    ):
        stream = file.add_stream("libx264", get_preview_rate(original), ENCODER_OPTIONS)
        context = stream.cctx
        context.colorspace = context.color_primaries = BT709
        context.color_trc, context.color_range = SRGB_TRANSFER, ColorRange.MPEG
        context.thread_type = "AUTO"
        for frames in zip(original.decode_frames(), result.decode_frames(), strict=False):
            before, after = (
                render_frame(each, original.pixel_aspect, MAX_VIDEO_SIZE) for each in frames
            )
            if not frame_count:
                context.height, context.width = before.shape[0], 2 * before.shape[1]
            shape = context.height, context.width // 2
            pixels = np.hstack([resize_image(before, shape), resize_image(after, shape)])
            frame = av.VideoFrame.from_ndarray(pixels, "rgb24").reformat(
                format="yuv420p", dst_colorspace=Colorspace.ITU709, dst_color_range=ColorRange.MPEG
            )
            frame.pts = frame_count
            file.mux(stream.encode(frame))
            frame_count += 1
        file.mux(stream.encode(None))
    return frame_count


def render_frame(
    frame: av.VideoFrame, pixel_aspect: Fraction, max_size: int = MAX_IMAGE_SIZE
) -> PixelArray:
    """Returns `frame` as upright uint8 RGB (H, W, 3) with square pixels.

    `pixel_aspect` is that of its stream. H and W are even, and at most `max_size`.
    """
    shape = limit_shape((frame.height, round(frame.width * pixel_aspect)), max_size)
    height, width = (max(2, size - size % 2) for size in shape)
    pixels = frame.to_ndarray(width=width, height=height, format="rgb24", interpolation="AREA")
    return FrameFormat.from_frame(frame).orientation.apply_orientation(pixels)
