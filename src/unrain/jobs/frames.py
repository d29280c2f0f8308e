"""Derains a file, a stream or a camera to images in memory."""

from collections.abc import Callable, Generator
from contextlib import closing
from itertools import groupby

from unrain.core.image import DerainedImage, PlanarImage
from unrain.jobs.live_reader import LiveReader
from unrain.media.video.frame_format import FrameFormat
from unrain.media.video.live import LiveOptions
from unrain.pipeline.engine import Engine
from unrain.pipeline.stream import FrameProcessor, InterlacedFrameProcessor, process_frames


def derain_source(
    source: str, options: LiveOptions, engine: Engine, warn: Callable[[str], None]
) -> Generator[tuple[float, PlanarImage, DerainedImage]]:
    """Yields the timestamp in seconds, the upright input and the result of each frame of `source`.

    `warn` receives non-fatal messages. Closing the iterator closes `source`.
    """
    _ = engine.video_model  # loads it before the first frames arrive
    reader = LiveReader(source, options, warn)
    frame_format = FrameFormat.from_frame(reader.first_frame)
    processor_type = InterlacedFrameProcessor if frame_format.interlaced else FrameProcessor
    with closing(reader.read_frames()) as frames:
        # Each run of consecutive frames is its own clip, so that no window spans dropped frames.
        for _, run in groupby(
            frame_format.conform_frames(frames, warn), lambda _: reader.run_index
        ):
            images = ((frame.time or 0.0, frame_format.to_image(frame)) for frame in run)
            results = process_frames(
                processor_type(engine, overlap=not reader.is_realtime),
                (((timestamp, image), image) for timestamp, image in images),
            )
            for (timestamp, image), result in results:
                yield timestamp, image, result
    reader.raise_if_failed()
