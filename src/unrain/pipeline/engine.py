"""Applies the models to an image, or to a frame with its neighbors, at the chosen strengths."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path
from threading import Lock

import numpy as np

from unrain.core.arrays import Float32Array, PixelArray
from unrain.core.errors import UsageError
from unrain.core.image import DerainedImage, ImageView, PlanarImage
from unrain.core.model_spec import Model
from unrain.core.veil import Veil
from unrain.pipeline.chroma import estimate_chroma_streaks
from unrain.pipeline.compose import StreakComponents, apply_mask, compose_output
from unrain.pipeline.multiscale import detect_rain_multiscale, predict_streaks
from unrain.pipeline.rain_detection import RainEvidence
from unrain.pipeline.veil import VeilEstimate, aggregate_veil_estimates, estimate_veil
from unrain.runtime.loader import choose_device, get_cpu_count, load_model


@dataclass(frozen=True)
class EngineSettings:
    """Everything that determines a result's pixels, and where it is computed."""

    model: str | Path | None = None  # None: `photo` for photos and `video` for videos
    streaks: float = 1.0
    veil: float = 1.0
    force_veil: bool = False
    causal: bool = False  # look at no future frame
    mask: PixelArray | None = None  # (H, W) uint8; 255 keeps the input, 0 takes the result
    device: str = "auto"
    threads: int | None = None
    assume_rain: bool = False  # use rain level 1, whatever the detector finds

    def __post_init__(self) -> None:
        for name, strength in (("streaks", self.streaks), ("veil", self.veil)):
            if not 0 <= strength <= 1:
                raise UsageError(f"{name} must be from 0 to 1, not {strength}")
        if self.threads is not None and self.threads < 1:
            raise UsageError(f"threads must be 1 or more, not {self.threads}")


@dataclass(frozen=True)
class FramePrediction:
    """A model's prediction for one frame."""

    rain_level: float
    streaks: StreakComponents
    veil_estimate: VeilEstimate | None = None  # None where it was not requested


class Engine:
    """Holds the models and the worker threads. Safe to share between threads.

    `model` replaces the one that `settings` name.
    """

    def __init__(self, settings: EngineSettings, model: Model | None = None) -> None:
        self.settings = settings
        self.threads = settings.threads or get_cpu_count()
        self.pool = ThreadPoolExecutor(self.threads, "unrain")
        self._device = choose_device(settings.device)
        self._bundled: dict[str, Model] = {}
        self._lock = Lock()
        if model is None and settings.model is not None:
            model = load_model(settings.model, self._device, self.threads)
        self._selected_model = model

    @property
    def video_model(self) -> Model:
        return self._selected_model or self._load("video")

    @property
    def image_model(self) -> Model:
        """The model for a frame with no neighbors, in which a video model would find no streaks."""
        selected = self._selected_model
        return (
            selected if selected and selected.model_spec.frame_count == 1 else self._load("photo")
        )

    def derain(self, image: PlanarImage) -> DerainedImage:
        """Returns `image`, a photo or a frame with no neighbors, without its rain."""
        prediction = self.predict_image(image)
        estimate = prediction.veil_estimate or VeilEstimate()
        return self.compose_frame(image, prediction, aggregate_veil_estimates([estimate], [1]))

    def predict_image(self, image: PlanarImage) -> FramePrediction:
        """Returns the prediction of `image_model` for `image`, with a veil estimate."""
        model = self.image_model
        views = [image.get_view(model.model_spec.color_space)]
        evidence = self.detect_rain(model, views)
        return self.predict_frames(model, [image], lambda: views, evidence, with_veil=True)[0]

    def detect_rain(self, model: Model, views: Sequence[ImageView]) -> list[RainEvidence]:
        """Returns the evidence at each scale of `views`, which are the frames of `model`'s input.

        `assume_rain` and `force_veil` set the rain level to 1, as do both strengths at 0.
        """
        if not self.settings.streaks and not self.settings.veil:
            return [RainEvidence()]
        evidence = detect_rain_multiscale(model, views)
        if self.settings.assume_rain or self.settings.force_veil:
            return [RainEvidence(descriptor=each.descriptor) for each in evidence]
        return evidence

    def predict_frames(
        self,
        model: Model,
        images: Sequence[PlanarImage],
        build_views: Callable[[], Sequence[ImageView]],
        evidence: Sequence[RainEvidence],
        *,
        with_veil: bool,
    ) -> list[FramePrediction]:
        """Returns a prediction for each of `images`, which are `model`'s output frames.

        `build_views` returns its input frames, and is called only if `evidence` shows rain. With
        `with_veil`, the first prediction has a veil estimate.
        """
        settings, rain_level = self.settings, max(each.rain_level for each in evidence)
        with_veil = with_veil and bool(settings.veil)
        if not rain_level or not (settings.streaks or with_veil):
            predictions = [FramePrediction(rain_level, []) for _ in images]
            veil_estimate = VeilEstimate() if with_veil else None
        else:
            streaks = predict_streaks(model, build_views(), evidence)
            if rain_level < 1:
                streaks *= rain_level
            layers = np.split(streaks, model.model_spec.output_frame_count)
            predictions = [
                FramePrediction(rain_level, _to_streak_components(image, layer))
                for image, layer in zip(images, layers, strict=False)
            ]
            force = settings.force_veil
            veil_estimate = (
                estimate_veil(model, images[0], layers[0], force=force) if with_veil else None
            )
        return [replace(predictions[0], veil_estimate=veil_estimate), *predictions[1:]]

    def compose_frame(
        self, image: PlanarImage, prediction: FramePrediction, veil: Veil | None
    ) -> DerainedImage:
        """Returns `image` without the streaks of `prediction` and without `veil`."""
        settings, rain_level = self.settings, prediction.rain_level
        veil_strength = settings.veil * rain_level
        veil = veil if rain_level else None
        result = compose_output(image, prediction.streaks, veil, settings.streaks, veil_strength)
        if settings.mask is not None:
            result = apply_mask(image, result, settings.mask)
        return DerainedImage(result.planes, result.color_encoding, rain_level)

    def _load(self, name: str) -> Model:
        with self._lock:
            if name not in self._bundled:
                self._bundled[name] = load_model(name, self._device, self.threads)
            return self._bundled[name]


def _to_streak_components(image: PlanarImage, streaks: Float32Array) -> StreakComponents:
    """Converts `streaks` (C, H, W): red, green and blue for C = 3, and otherwise gray light."""
    if len(streaks) == 3:
        return list(zip(streaks, np.eye(3, dtype=np.float32), strict=True))
    chroma = (
        [] if image.color_encoding.kind == "gray" else estimate_chroma_streaks(image, streaks[0])
    )
    return [(streaks[0], np.ones(3, np.float32)), *chroma]
