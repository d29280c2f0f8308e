"""An H.264 round trip in memory, which gives synthetic clips real compression artifacts."""

from fractions import Fraction

import av
import numpy as np
from numpy.typing import NDArray


def round_trip_h264(frames: NDArray[np.uint8], crf: int) -> NDArray[np.uint8]:
    """Returns gray or RGB `frames` (T, H, W, C), encoded at `crf` and decoded again."""
    _, height, width, channels = frames.shape
    pixel_format = "rgb24" if channels == 3 else "gray"
    encoder = av.VideoCodecContext.create("libx264", "w")
    encoder.width, encoder.height = width, height
    encoder.pix_fmt = "yuv444p" if channels == 3 else "gray"
    encoder.time_base = Fraction(1, 25)
    encoder.thread_count = 1
    # With AVX-512, x264 is deterministic only with `cpu-independent`.
    encoder.options = {"crf": str(crf), "preset": "veryfast", "x264-params": "cpu-independent=1"}
    packets = []
    for index, pixels in enumerate(frames):
        frame = av.VideoFrame.from_ndarray(
            pixels if channels == 3 else pixels[..., 0], pixel_format
        )
        frame.pts = index
        packets += encoder.encode(frame)
    packets += encoder.encode(None)

    decoder = av.VideoCodecContext.create("h264", "r")
    decoder.thread_count = 1
    decoded = [frame for packet in (*packets, None) for frame in decoder.decode(packet)]
    if channels == 3:
        return np.stack([frame.to_ndarray(format=pixel_format) for frame in decoded]).astype(
            np.uint8
        )
    # Gray comes back as the luma plane of 4:2:0, with its values as they went in.
    planes = [
        np.frombuffer(bytes(frame.planes[0]), np.uint8).reshape(height, -1) for frame in decoded
    ]
    return np.stack(planes)[:, :, :width, None]
