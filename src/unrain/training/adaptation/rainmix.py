"""RainMix: a harder and an easier version of a real rainy window (Eqs. 3 and 4 of Dual-Rain)."""

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor

from unrain.core.arrays import Float32Array
from unrain.core.veil import Veil
from unrain.synthesis.rain import RainParameters
from unrain.synthesis.streaks import sample_procedural_layers
from unrain.synthesis.veil import sample_veil

EASY_WEIGHT_RANGE = 0.5, 1.0


def apply_hard_augmentation(
    frames: Float32Array, rng: Generator, *, veiled: bool
) -> tuple[Float32Array, Veil | None]:
    """Returns `frames` (T, H, W, C) in [0, 1] after Eq. 3, and the veil that was applied.

    Each frame gets independent streaks from `rng`. With `veiled`, all frames share one veil.
    """
    _, height, width, channels = frames.shape
    veil = sample_veil((height, width), channels, rng) if veiled else None
    rain = RainParameters(sample_procedural_layers(rng), veil=veil)
    return np.clip(rain.render_radiance(frames, rng)[0], 0, 1), veil


def apply_easy_augmentation(frames: Tensor, predictions: Tensor, rng: Generator) -> Tensor:
    """Returns Eq. 4: `frames` blended with the teachers' `predictions`, both (N, C, H, W).

    Each sample's weight is drawn from `rng`, uniformly in `EASY_WEIGHT_RANGE`.
    """
    weights = torch.from_numpy(rng.uniform(*EASY_WEIGHT_RANGE, (len(frames), 1, 1, 1))).to(frames)
    return weights * frames + (1 - weights) * predictions
