"""Derains decoded video frames, for files and for live sources."""

from collections.abc import Callable, Iterable, Iterator
from itertools import islice

import av

from unrain.core.image import DerainedImage, PlanarImage
from unrain.media.video.frame_format import FrameFormat
from unrain.pipeline.compose import build_comparison
from unrain.pipeline.engine import Engine
from unrain.pipeline.stream import FrameProcessor, InterlacedFrameProcessor, process_frames


def derain_frame_images(
    frames: Iterable[av.VideoFrame],
    frame_format: FrameFormat,
    engine: Engine,
    start_index: int = 0,
    *,
    first_index: int = 0,
    overlap: bool = True,
) -> Iterator[tuple[av.VideoFrame, PlanarImage, DerainedImage]]:
    """Yields each frame from `start_index` on, with its image before and after `engine`.

    The results equal those of a run over the whole video. `frames` conform to `frame_format`, and
    begin with frame `first_index`, which is at most `get_warmup_index(engine, start_index)`.
    `overlap` processes several frames at once, which is faster but adds latency.
    """
    processor_type = InterlacedFrameProcessor if frame_format.interlaced else FrameProcessor
    warmup_index = get_warmup_index(engine, start_index)

    def convert_frames() -> Iterator[tuple[tuple[av.VideoFrame, PlanarImage], PlanarImage]]:
        for frame in islice(frames, warmup_index - first_index, None):
            image = frame_format.to_image(frame)
            yield (frame, image), image

    results = process_frames(processor_type(engine, overlap=overlap), convert_frames())
    for (frame, before), after in islice(results, start_index - warmup_index, None):
        yield frame, before, after


def derain_video_frames(
    frames: Iterable[av.VideoFrame],
    frame_format: FrameFormat,
    engine: Engine,
    compare: bool,
    start_index: int = 0,
    *,
    overlap: bool = True,
    on_rain_level: Callable[[float], None] = lambda _: None,
) -> Iterator[av.VideoFrame]:
    """Yields the output frames of `derain_frame_images`, as comparisons if `compare` is true.

    `on_rain_level` receives the level of each frame.
    """
    results = derain_frame_images(frames, frame_format, engine, start_index, overlap=overlap)
    for frame, before, after in results:
        on_rain_level(after.rain_level)
        yield frame_format.to_frame(frame, build_comparison(before, after) if compare else after)


def get_warmup_index(engine: Engine, index: int) -> int:
    """Returns the first frame that `engine` needs for the exact result of frame `index`."""
    return FrameProcessor(engine, overlap=False).get_required_frames(index).start
