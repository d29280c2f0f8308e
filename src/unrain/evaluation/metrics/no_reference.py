"""Image quality metrics that need no ground truth: NIQE and BRISQUE."""

import math
import warnings
from collections.abc import Callable
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from unrain.core.image import PlanarImage
from unrain.evaluation.metrics.niqe import DEFAULT_MODEL_PATH, NiqeModel

NoReferenceMetric = Callable[[PlanarImage], float]  # NaN for an image that it cannot score
NO_REFERENCE_STRIDE = 10  # these metrics are slow, so they score one frame in this many


def load_no_reference_metrics(niqe_model: Path | None) -> tuple[dict[str, NoReferenceMetric], str]:
    """Returns the installed metrics by name, and a description of their protocol.

    `niqe_model` is a file for `NiqeModel.read`, or None for the bundled pristine model.
    """
    metrics: dict[str, NoReferenceMetric] = {
        "niqe": NiqeModel.read(niqe_model or DEFAULT_MODEL_PATH).compute_score
    }
    descriptions = [
        "NIQE: lower is better; with the given pristine model."
        if niqe_model
        else "NIQE: lower is better; with unrain's own pristine model, so not comparable with "
        "published scores."
    ]
    if find_spec("brisque"):
        metrics["brisque"] = _load_brisque()
        descriptions.append(
            "BRISQUE: lower is better; by the brisque package, whose features differ slightly "
            "from the MATLAB original's."
        )
    else:
        descriptions.append("BRISQUE is omitted: it needs unrain's `evaluate` extra.")
    descriptions.append(
        f"These score every {NO_REFERENCE_STRIDE}th frame of a clip. "
        "rain_left: the streaks' brightness in 8-bit levels, averaged over all static pixels."
    )
    return metrics, " ".join(descriptions)


def _load_brisque() -> NoReferenceMetric:
    with warnings.catch_warnings(action="ignore"):
        from brisque import BRISQUE

    class FlattenedBrisque(BRISQUE):  # type: ignore[misc]
        """Flattens the one-element arrays among the features, which NumPy rejects as floats."""

        def scale_features(self, features: Any) -> Any:
            return super().scale_features(np.hstack(list(features)))

    model = FlattenedBrisque()

    def compute_score(image: PlanarImage) -> float:
        with warnings.catch_warnings(action="ignore"):
            try:
                return float(model.score(image.to_rgb().astype(np.float64)))
            except ValueError, ZeroDivisionError, cv2.error:  # a constant or tiny image
                return math.nan

    return compute_score
