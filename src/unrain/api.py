"""The Python API."""

import logging
import os
import warnings
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass, field
from functools import cached_property, lru_cache, partial
from itertools import starmap
from pathlib import Path
from typing import Any, TypeVar, overload

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from unrain.core.arrays import PixelArray
from unrain.core.errors import InputError, OutputError, OutputExistsError, UsageError
from unrain.core.image import DerainedImage, PlanarImage
from unrain.jobs.batch import derain_file
from unrain.jobs.job import JobListener, OutputOptions
from unrain.jobs.planning import plan_tasks
from unrain.media.image.arrays import OutputConverter, to_planar_image
from unrain.media.image.mask import read_mask
from unrain.media.image.reader import read_photo, read_photo_size, swap_red_and_blue
from unrain.media.url import is_live, redact_url
from unrain.pipeline.engine import Engine, EngineSettings
from unrain.pipeline.stream import FrameProcessor, process_frames

logger = logging.getLogger(__name__)

Frame = TypeVar("Frame", PixelArray, Image.Image)
PathLike = str | os.PathLike[str]


@dataclass(frozen=True, eq=False)
class DerainedFrame:
    """One result of `Derainer.stream`.

    Attributes:
        image: The derained frame: upright, (H, W, 3), uint8.
        timestamp: Seconds since the first frame.
        rain_level: From 0 (no rain, and `image` is the input) to 1.
    """

    image: NDArray[np.uint8]
    timestamp: float
    rain_level: float
    _subtract_from_input: Callable[[], NDArray[np.int16]] = field(repr=False)

    @cached_property
    def rain_layer(self) -> NDArray[np.int16]:
        """The input minus the result: (H, W, 3), int16, from -255 to 255. Computed on first use."""
        return self._subtract_from_input()


class Derainer:
    """Loads a model once and derains photos, frames, files and streams with it.

    Arrays are (H, W, 3) RGB or (H, W) gray, with or without an alpha channel: uint8, uint16, or
    floats in [0, 1]. A result has the type and shape of its input, which is never modified.

    Args:
        model: The name of a bundled model, or a model directory. By default, `photo` for single
            images and `video` for clips.
        streaks: The fraction of the streaks to remove, from 0 to 1.
        veil: The fraction of the veil to remove, from 0 to 1.
        force_veil: Remove all veil, even a uniform one, and even where there are no streaks.
        assume_rain: Remove streaks even where the rain detector finds no rain.
        causal: Use no future frame, so that `feed` returns each frame's result immediately.
        mask: An image file or an array (H, W) that is white or true where pixels must not change.
        device: `auto`, `cpu`, `cuda`, `cuda:N` or `mps`.
        threads: The number of CPU threads. By default, one per core.
        bgr: Take and return arrays in OpenCV's BGR order. Pillow images are not affected.
    """

    def __init__(
        self,
        model: PathLike | None = None,
        *,
        streaks: float = 1.0,
        veil: float = 1.0,
        force_veil: bool = False,
        assume_rain: bool = False,
        causal: bool = False,
        mask: PathLike | PixelArray | None = None,
        device: str = "auto",
        threads: int | None = None,
        bgr: bool = False,
    ) -> None:
        self._bgr = bgr
        if isinstance(mask, np.ndarray) and mask.ndim != 2:
            raise UsageError(f"expected a mask of height x width, not of shape {mask.shape}")
        self._mask_paths = [Path(mask)] if isinstance(mask, str | os.PathLike) else []
        if mask is not None:
            mask = (
                (mask != 0) * np.uint8(255)
                if isinstance(mask, np.ndarray)
                else read_mask(Path(mask))
            )
        name = model if model is None or isinstance(model, str) else Path(model)
        self._engine = Engine(
            EngineSettings(
                name, streaks, veil, force_veil, causal, mask, device, threads, assume_rain
            )
        )
        self._processor: FrameProcessor | None = None
        self._pending_converters: deque[OutputConverter] = deque()

    @overload
    def __call__(self, picture: Image.Image) -> Image.Image: ...
    @overload
    def __call__(self, picture: PixelArray | PathLike) -> PixelArray: ...
    def __call__(self, picture: PixelArray | Image.Image | PathLike) -> Any:
        """Derains `picture`. A photo's path gives an upright array of the file's bit depth."""
        if isinstance(picture, str | os.PathLike):
            picture = _read_array(Path(picture), self._bgr)
        planar_image, convert_output = to_planar_image(picture, bgr=self._bgr)
        return convert_output(self._engine.derain(planar_image))

    def frames(self, frames: Iterable[Frame]) -> Iterator[Frame]:
        """Yields the result of each of a clip's `frames`, in order, in bounded memory."""
        converted = (to_planar_image(frame, bgr=self._bgr) for frame in frames)
        tagged = ((convert_output, image) for image, convert_output in converted)
        for convert_output, result in process_frames(
            FrameProcessor(self._engine, overlap=True), tagged
        ):
            yield convert_output(result)

    def feed(self, frame: Frame) -> list[Frame]:
        """Takes a clip's next `frame`, and returns the results that are ready: none, or one.

        The default model's results are two frames late, unless `causal` is set.
        """
        image, convert_output = to_planar_image(frame, bgr=self._bgr)
        self._processor = self._processor or FrameProcessor(self._engine, overlap=False)
        self._pending_converters.append(convert_output)
        return self._convert_outputs(self._processor.feed(image))

    def flush(self) -> list[Any]:
        """Ends the clip that `feed` was given, and returns its remaining results."""
        return self._convert_outputs(self._processor.flush()) if self._processor else []

    def file(
        self,
        source: PathLike,
        target: PathLike | None = None,
        *,
        compare: bool = False,
        overwrite: bool = False,
        codec: str | None = None,
        crf: int | None = None,
        start: float | str = 0.0,
        duration: float | None = None,
    ) -> Path:
        """Derains the photo or video `source` to `target`, and returns the result's path.

        `target` is a file or a directory, and by default `NAME.unrain.SUFFIX`. It is replaced only
        if `overwrite` is true. `compare` writes input, result and rain layer side by side. For a
        video, `codec` and `crf` choose the encoder and its quality, and `start` and `duration`
        select a range in seconds; `start` may be a timecode. Each part of `source` that the result
        lacks raises a warning.
        """
        if Path(source).is_dir():
            raise InputError(f"{source}: is a directory, but source must be a file")
        options, listener = (
            OutputOptions(compare, overwrite, codec, crf, start, duration),
            _RaisingListener(),
        )
        (task,) = plan_tasks(
            [Path(source)],
            None if target is None else Path(target),
            [],
            listener,
            other_inputs=self._mask_paths,
        )
        try:
            derain_file(task, self._engine, options, listener)
        except OutputExistsError as error:
            raise OutputError(f"{error}; pass overwrite=True to replace it") from error
        return task.output_path

    def stream(
        self,
        source: PathLike,
        *,
        reconnect: float = 30,
        ca_file: PathLike | None = None,
        input_size: str | None = None,
        input_rate: str | None = None,
    ) -> Generator[DerainedFrame]:
        """Yields a `DerainedFrame` for each frame of `source`: a path, a URL or a camera.

        A file loses no frame. A live source drops frames while the caller falls behind, and is
        reopened for up to `reconnect` seconds after a disconnection. `ca_file` is a PEM certificate
        to trust. `input_size` (`1280x720`) and `input_rate` (`30`) select a camera's mode.
        """
        name = os.fspath(source)
        if not is_live(name) and read_photo_size(Path(name)):
            image = read_photo(Path(name)).image
            yield self._create_frame(0.0, image, self._engine.derain(image))
            return
        from unrain.jobs.frames import derain_source  # photos start sooner without PyAV
        from unrain.media.video.live import LiveOptions

        ca_path = Path(ca_file) if ca_file else None
        options = LiveOptions(None, reconnect, ca_path, input_size, input_rate)
        warn = partial(_warn, redact_url(name))
        with closing(derain_source(name, options, self._engine, warn)) as results:
            yield from starmap(self._create_frame, results)

    def _create_frame(
        self, timestamp: float, image: PlanarImage, result: DerainedImage
    ) -> DerainedFrame:
        def to_array(planar_image: PlanarImage) -> NDArray[np.uint8]:
            rgb = planar_image.to_rgb8()
            return np.asarray(swap_red_and_blue(rgb), np.uint8) if self._bgr else rgb

        def subtract_from_input() -> NDArray[np.int16]:  # the caller may have drawn on its array
            return np.subtract(to_array(image), to_array(result), dtype=np.int16)

        return DerainedFrame(to_array(result), timestamp, result.rain_level, subtract_from_input)

    def _convert_outputs(self, results: list[DerainedImage]) -> list[Any]:
        return [self._pending_converters.popleft()(result) for result in results]


@overload
def derain(
    picture: Image.Image,
    *,
    model: PathLike | None = ...,
    streaks: float = ...,
    veil: float = ...,
    bgr: bool = ...,
) -> Image.Image: ...
@overload
def derain(
    picture: PixelArray | PathLike,
    *,
    model: PathLike | None = ...,
    streaks: float = ...,
    veil: float = ...,
    bgr: bool = ...,
) -> PixelArray: ...
def derain(
    picture: PixelArray | Image.Image | PathLike,
    *,
    model: PathLike | None = None,
    streaks: float = 1.0,
    veil: float = 1.0,
    bgr: bool = False,
) -> Any:
    """Derains `picture`: an array, Pillow image or photo file. See `Derainer` for the options."""
    if model is not None:  # the directory may have been retrained since the last call
        return Derainer(model, streaks=streaks, veil=veil, bgr=bgr)(picture)
    return _get_default_derainer(streaks, veil, bgr)(picture)


@lru_cache(maxsize=2)
def _get_default_derainer(streaks: float, veil: float, bgr: bool) -> Derainer:
    return Derainer(streaks=streaks, veil=veil, bgr=bgr)


def _read_array(path: Path, bgr: bool) -> PixelArray:
    if not read_photo_size(path):
        raise InputError(f"{path}: not a photo; for a video, use Derainer.file or Derainer.stream")
    photo = read_photo(path)
    rgb = photo.image.get_view("rgb").pixels
    colors = swap_red_and_blue(rgb) if bgr else rgb
    return colors if photo.alpha is None else np.dstack([colors, photo.alpha])


def _warn(source: object, text: str) -> None:
    warnings.warn(f"{source}: {text}", skip_file_prefixes=(os.path.dirname(__file__),))


class _RaisingListener(JobListener):
    def on_warning(self, input_path: Path, text: str) -> None:
        _warn(input_path, text)

    def on_info(self, input_path: Path, text: str) -> None:
        logger.info("%s: %s", input_path, text)

    def on_task_failed(self, input_path: Path, error: Exception) -> None:
        raise error
