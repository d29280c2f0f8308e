"""Runs a model's rain detector on tiles of a frame, and averages its results over frames."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product

import numpy as np
from msgspec.structs import replace

from unrain.core.arrays import Float32Array
from unrain.core.image import ImageView
from unrain.core.model_spec import MAX_DETECTOR_LEVELS, Model
from unrain.pipeline.tiling import build_input_batch

MAX_TILES_PER_AXIS = 3, 4  # along the shorter and the longer edge
TOP_TILE_FRACTION = 0.5  # rain may be visible in only a part of the frame, as under a lamp
MAX_LOGIT = 6.0  # limits the influence of one tile
MAX_FRAME_LOGIT = 4.0  # limits the influence of one frame, and so the speed of a fade
LOGIT_RANGE = 0.5, 2.0  # maps to rain levels 0 and 1


@dataclass(frozen=True)
class RainEvidence:
    """The detector's result at one scale. A model with no detector has the default values."""

    logit: float = MAX_LOGIT
    descriptor: Float32Array | None = None  # (1, DESCRIPTOR_SIZE)

    @property
    def rain_level(self) -> float:
        """From 0, where the streak network must not run, to 1, where its result counts in full."""
        return float(np.interp(self.logit, LOGIT_RANGE, (0, 1)))


def detect_rain(model: Model, views: Sequence[ImageView]) -> RainEvidence:
    """Returns the evidence of rain in `views`, which are the frames of `model`'s input."""
    model_spec = replace(model.model_spec, size_multiple=2**MAX_DETECTOR_LEVELS)
    if not model_spec.detector_tile_size:
        return RainEvidence()
    shape = views[0].pixels.shape[:2]
    max_counts = MAX_TILES_PER_AXIS[:: 1 if shape[0] <= shape[1] else -1]
    rows, columns = (
        _choose_tiles(size, model_spec.detector_tile_size, max_count, model_spec.size_multiple)
        for size, max_count in zip(shape, max_counts, strict=True)
    )
    batch = build_input_batch(views, list(product(rows, columns)), model_spec)
    descriptors, logits = model.detect_rain(batch)
    logits = logits[:, 0].clip(-MAX_LOGIT, MAX_LOGIT)
    top_logits = np.sort(logits)[-max(1, round(len(logits) * TOP_TILE_FRACTION)) :]
    descriptor = np.average(descriptors, 0, weights=1 / (1 + np.exp(-logits)), keepdims=True)
    return RainEvidence(float(top_logits.mean()), descriptor)


def average_evidence(evidence: Sequence[RainEvidence], weights: Sequence[float]) -> RainEvidence:
    """Returns the weighted mean of several frames' `evidence` from one model at one scale."""
    descriptors = [each.descriptor for each in evidence if each.descriptor is not None]
    if not descriptors:
        return evidence[-1]
    logits = np.clip([each.logit for each in evidence], -MAX_FRAME_LOGIT, MAX_FRAME_LOGIT)
    logit = np.average(logits, weights=weights)
    return RainEvidence(float(logit), np.average(descriptors, 0, weights).astype(np.float32))


def _choose_tiles(size: int, tile_size: int, max_count: int, multiple: int) -> list[slice]:
    """Returns equal slices of about `tile_size`, spread over an axis of `size` pixels."""
    count = min(max_count, max(1, round(size / tile_size)))
    spacing = size // count
    length = tile_size if spacing > 1.5 * tile_size else spacing // multiple * multiple or size
    # Tiles start on the 8-pixel grid of the codecs, as training crops do.
    starts = ((index * spacing + (spacing - length) // 2) // 8 * 8 for index in range(count))
    return [slice(start, start + length) for start in starts]
