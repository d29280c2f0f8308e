"""Writes RGB frames as a lossless video."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from fractions import Fraction
from itertools import count
from pathlib import Path

import av

from unrain.core.arrays import PixelArray


@contextmanager
def open_lossless_writer(path: Path, rate: Fraction) -> Iterator[Callable[[PixelArray], None]]:
    """Yields a function that appends a uint8 RGB frame (H, W, 3) to `path`, at the frame `rate`.

    The file is FFV1 in Matroska.
    """
    options = {"fflags": "+bitexact"}  # no random identifiers
    with av.open(
        f"file:{path.absolute()}", "w", "matroska", container_options=options
    ) as container:
        stream, timestamps = container.add_stream("ffv1", rate), count()
        stream.cctx.pix_fmt = "bgr0"

        def write_frame(pixels: PixelArray) -> None:
            frame = av.VideoFrame.from_ndarray(pixels, "rgb24")
            frame.pts = next(timestamps)
            if not frame.pts:
                stream.cctx.width, stream.cctx.height = frame.width, frame.height
            container.mux(stream.encode(frame))

        yield write_frame
        container.mux(stream.encode(None))
