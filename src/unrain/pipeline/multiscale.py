"""Detects rain and predicts streaks of any size, on a pyramid of downsampled copies.

The networks know streaks up to a few times the size of those in a 480p frame, and a 12 MP photo
has far larger ones. Fine streaks are removed first: downsampled, they would leave dark smears.
"""

from collections.abc import Sequence
from dataclasses import replace

import cv2
import numpy as np

from unrain.core.arrays import Float32Array, PixelArray
from unrain.core.image import ImageView
from unrain.core.model_spec import Model, ModelSpec
from unrain.pipeline.misalignment import limit_misaligned_streaks
from unrain.pipeline.postprocess import suppress_dense_clusters, suppress_faint_streaks
from unrain.pipeline.rain_detection import RainEvidence, detect_rain
from unrain.pipeline.tiling import predict_tiled

BAND_ROWS, BORDER_SIZE = 128, 2


def detect_rain_multiscale(model: Model, views: Sequence[ImageView]) -> list[RainEvidence]:
    """Returns the evidence of rain in `model`'s input `views` at each scale, finest first."""
    evidence = [detect_rain(model, views)]
    if factor := _choose_factor(model.model_spec, views):
        evidence += detect_rain_multiscale(model, _downsample_views(views, factor))
    return evidence


def predict_streaks(
    model: Model, views: Sequence[ImageView], evidence: Sequence[RainEvidence]
) -> Float32Array:
    """Returns the post-processed sum of `predict_tiled` over the scales of `evidence`."""
    streaks = _predict_multiscale(model, views, evidence)
    if spec := model.model_spec.postprocessing.faint_suppression:
        suppress_faint_streaks(streaks, spec)
    if limit := model.model_spec.postprocessing.misalignment_limit:
        limit_misaligned_streaks(streaks, views, limit)
    return streaks


def _predict_multiscale(
    model: Model, views: Sequence[ImageView], evidence: Sequence[RainEvidence]
) -> Float32Array:
    model_spec, (finest, *coarser) = model.model_spec, evidence
    streaks = predict_tiled(model, views, finest.descriptor)
    if spec := model_spec.postprocessing.cluster_suppression:
        suppress_dense_clusters(streaks, spec)
    factor = _choose_factor(model_spec, views)
    if not factor:
        return streaks
    reduced = _downsample_views(views, factor)
    for index, layer in enumerate(
        np.split(streaks, model_spec.output_frame_count), model_spec.past_frame_count
    ):
        current, prediction = (
            reduced[index],
            cv2.merge([_downsample(plane, factor) for plane in layer]),
        )
        residual = (current.pixels.astype(np.float32) - current.black) * current.gain - prediction
        reduced[index] = ImageView(residual)
    for plane, coarse in zip(streaks, _predict_multiscale(model, reduced, coarser), strict=True):
        _add_upsampled(plane, coarse, factor)
    return streaks


def _choose_factor(model_spec: ModelSpec, views: Sequence[ImageView]) -> int | None:
    """Returns the downsampling factor of the next scale, or None at the coarsest."""
    min_size = model_spec.postprocessing.multiscale_min_size
    factor = min(3, min(views[0].pixels.shape[:2]) // min_size) if min_size else 1
    return factor if factor > 1 else None


def _downsample_views(views: Sequence[ImageView], factor: int) -> list[ImageView]:
    return [replace(view, pixels=_downsample(view.pixels, factor)) for view in views]


def _downsample(pixels: PixelArray, factor: int) -> PixelArray:
    """An integer `factor` is fast. Rows and columns that are left over are dropped."""
    height, width = (size // factor for size in pixels.shape[:2])
    whole = pixels[: height * factor, : width * factor]
    return cv2.resize(whole, (width, height), interpolation=cv2.INTER_AREA)


def _add_upsampled(plane: Float32Array, coarse: Float32Array, factor: int) -> None:
    """Adds `coarse` to `plane` band by band, which avoids a full-size temporary array."""
    padded = cv2.copyMakeBorder(
        coarse, BORDER_SIZE, BORDER_SIZE, BORDER_SIZE, BORDER_SIZE, cv2.BORDER_REPLICATE
    )
    for top in range(0, len(coarse) + 1, BAND_ROWS):
        band = padded[top : top + BAND_ROWS + 2 * BORDER_SIZE]
        larger = cv2.resize(band, None, fx=factor, fy=factor, interpolation=cv2.INTER_CUBIC)
        target = plane[top * factor : (top + BAND_ROWS) * factor]
        target += larger[BORDER_SIZE * factor :, BORDER_SIZE * factor :][
            : len(target), : target.shape[1]
        ]
