"""RLNet's feedback at work on one photo, as in Figs. 5 and 6 of its paper."""

import cv2
import numpy as np
import torch
from torch.nn import functional

from unrain.core.arrays import Float32Array, PixelArray
from unrain.core.errors import ModelError
from unrain.networks.model import DerainNetwork
from unrain.networks.rlnet.intermediates import FeedbackNetwork

ERROR_GAIN = 10


@torch.inference_mode()
def render_feedback_maps(network: DerainNetwork, rgb: Float32Array) -> PixelArray:
    """Two rows of four labelled pictures, each the size of the photo."""
    height, width = rgb.shape[:2]
    below, right = (-size % network.model_spec.size_multiple for size in (height, width))
    image = functional.pad(
        torch.from_numpy(rgb).permute(2, 0, 1)[None], (0, right, 0, below), "replicate"
    )
    trace = network.streaks.trace(image) if isinstance(network.streaks, FeedbackNetwork) else None
    if not trace or not trace.detection or trace.embedding is None:
        raise ModelError("this model has no error feedback; try --model rlnet")
    guides = [feature_map for _, feature_map in trace.compensations] or [
        torch.zeros_like(image)
    ] * 2
    maps = {
        "": image,
        "result": image - trace.residual,
        "compensator 1/4": guides[1],
        "compensator 1/2": guides[0],
        "embedding": trace.embedding,
        f"error x{ERROR_GAIN}": ERROR_GAIN * trace.detection.error.abs(),
        "rectified": trace.detection.rectified,
        "final residual": trace.residual,
    }
    cells = []
    for label, feature_map in maps.items():
        full = functional.interpolate(feature_map, image.shape[2:])[0, :, :height, :width]
        cell = (full.clamp(0, 1) * 255).round().byte().permute(1, 2, 0).contiguous().numpy()
        cells.append(
            cv2.putText(cell, label, (4, 16), cv2.FONT_HERSHEY_SIMPLEX, 0.5, (255, 220, 0))
        )
    return np.vstack([np.hstack(cells[:4]), np.hstack(cells[4:])])
