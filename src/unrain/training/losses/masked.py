"""Dual-Rain's loss on pseudo-labels, which is averaged over the pixels that the mask keeps."""

import torch
from torch import Tensor

from unrain.training.losses.reconstruction import compute_reconstruction_loss
from unrain.training.recipe import Recipe

MIN_KEPT_FRACTION = 1e-6  # avoids dividing by zero for an empty mask


def compute_masked_loss(
    prediction: Tensor, pseudo_label: Tensor, mask: Tensor, recipe: Recipe
) -> Tensor:
    """Returns the loss of `recipe` over the elements where the boolean `mask` is true.

    `prediction`, `pseudo_label` and `mask` are (N, C, H, W), the first two in [0, 1].
    """
    error = torch.where(mask, prediction - pseudo_label, 0)
    kept_fractions = mask.float().mean((1, 2, 3), keepdim=True).clamp_min(MIN_KEPT_FRACTION)
    if recipe.objective == "log-error":  # each sample's mean square is inside the logarithm
        error = error / kept_fractions.sqrt()
        return compute_reconstruction_loss(pseudo_label + error, pseudo_label, recipe)
    loss = compute_reconstruction_loss(pseudo_label + error, pseudo_label, recipe)
    minimum = -1 if recipe.objective == "l1-ssim" else 0
    return (loss - minimum) / kept_fractions.mean()
