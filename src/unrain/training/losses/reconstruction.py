"""Losses between a derained prediction and its ground truth, both (N, C, H, W) in [0, 1]."""

import torch
from torch import Tensor
from torch.nn import functional

from unrain.training.recipe import Recipe
from unrain.training.rlnet_objective import final_loss

VISIBLE_STREAK_LEVEL = 8 / 255
STREAK_MEAN_EPSILON = 0.002  # added to a crop's mean streak brightness before dividing by it
ERASURE_MARGIN = 14 / 255  # darkening below the ground truth that is not penalized
ERASURE_SCALE = 1e-4  # mean darkening above which the penalty grows logarithmically


def compute_log_mse(prediction: Tensor, ground_truth: Tensor, psnr_soft_cap: float) -> Tensor:
    """Returns the log of each sample's mean squared error (N,), saturating at `psnr_soft_cap` dB.

    Its mean is the mean PSNR up to sign and scale. So faint rain and rain-free crops count as much
    as heavy rain, whose errors would dominate a plain mean squared error.
    """
    error = (prediction - ground_truth).square().flatten(1).mean(1)
    return (error + 10 ** (-psnr_soft_cap / 10)).log()


def compute_residual_streak_fraction(
    prediction: Tensor, ground_truth: Tensor, rainy: Tensor
) -> Tensor:
    """Returns the fraction (N,) of the streak brightness in `rainy` that `prediction` gets wrong.

    A squared error removes a part of every ambiguous line. With this term added, a faint ambiguous
    streak is removed entirely, and a bright ambiguous pole loses little.
    """
    streaks = (rainy - ground_truth).mean(1)
    visible = streaks > VISIBLE_STREAK_LEVEL
    residual = ((prediction - ground_truth).mean(1).abs() * visible).mean((1, 2))
    return residual / ((streaks * visible).mean((1, 2)) + STREAK_MEAN_EPSILON)


def compute_erasure_loss(prediction: Tensor, ground_truth: Tensor, rainy: Tensor) -> Tensor:
    """Returns a penalty (N,) for `prediction` being much darker than `ground_truth`.

    An erased post or highlight covers too few pixels to affect the PSNR. Pixels where `rainy` has
    a streak are exempt, in proportion to its brightness.
    """
    darkening, rain = (ground_truth - prediction).mean(1), (rainy - ground_truth).mean(1)
    weight = (1 - rain / (darkening.detach().abs() + 0.05)).clamp(0, 1)
    erased = ((darkening - ERASURE_MARGIN).relu() * weight).mean((1, 2))
    return (erased / ERASURE_SCALE).log1p()


def compute_reconstruction_loss(prediction: Tensor, ground_truth: Tensor, recipe: Recipe) -> Tensor:
    """Returns the scalar loss that `recipe.objective` names, in float32."""
    with torch.autocast(prediction.device.type, enabled=False):
        if recipe.objective == "log-error":
            return compute_log_mse(prediction, ground_truth, recipe.psnr_soft_cap).mean()
        compute_loss = functional.l1_loss if recipe.objective == "l1" else final_loss
        return compute_loss(prediction, ground_truth)
