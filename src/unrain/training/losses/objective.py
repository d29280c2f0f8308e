"""The sum of losses that a training step minimizes."""

from typing import NamedTuple

import numpy as np
import torch
from msgspec import Struct
from torch import Tensor, nn

from unrain.core.arrays import UInt8Array
from unrain.networks.model import DerainNetwork
from unrain.networks.rlnet.intermediates import FeedbackNetwork
from unrain.networks.transformer import VideoTransformer
from unrain.training.data.veil import VeilBatch
from unrain.training.losses.detector import compute_rain_detection_loss
from unrain.training.losses.masked import compute_masked_loss
from unrain.training.losses.reconstruction import (
    compute_erasure_loss,
    compute_reconstruction_loss,
    compute_residual_streak_fraction,
)
from unrain.training.losses.veil import compute_veil_loss
from unrain.training.recipe import Feedback, Recipe
from unrain.training.rlnet_objective import compute_feedback_weights, feedback_loss

Losses = dict[str, Tensor]


def to_tensor(crops: list[UInt8Array] | Tensor, device: torch.device) -> Tensor:
    """Converts N uint8 `crops` (H, W, C) to floats (N, C, H, W) in [0, 1] on `device`."""
    stacked = torch.from_numpy(np.stack(crops)) if isinstance(crops, list) else crops
    return stacked.to(device).permute(0, 3, 1, 2) / 255


def select_supervised_frames(network: DerainNetwork, frames: Tensor) -> Tensor:
    """Returns the channels of `frames` (N, C, H, W) for which `network` has a training target."""
    if isinstance(network.streaks, VideoTransformer):
        return frames
    return frames.chunk(network.model_spec.frame_count, 1)[network.model_spec.past_frame_count]


def derain_batch(network: DerainNetwork, frames: Tensor) -> Tensor:
    """Returns the supervised frames of `frames` (N, C, H, W) minus the predicted streaks."""
    if isinstance(network.streaks, VideoTransformer):
        streaks = network.streaks.predict_all_frames(frames)
    elif network.detector:
        streaks = network.streaks(frames, network.detector(frames).descriptor)
    else:
        streaks = network.streaks(frames)
    return select_supervised_frames(network, frames) - streaks


class SupervisedBatch(NamedTuple):
    frames: Tensor  # (N, input channels, H, W) in [0, 1]
    target: Tensor  # the supervised frames without rain
    descriptor_mask: Tensor  # (N, 1): 0 where the rain descriptor is dropped out, otherwise 1


class PseudoLabeledBatch(NamedTuple):
    frames: Tensor  # (N, input channels, H, W) in [0, 1]
    target: Tensor  # the teachers' prediction for the supervised frames
    mask: Tensor  # boolean, of the target's shape: where the target is trusted


class Batch(Struct):
    """One step's samples. Fabric would round tensors in a tuple or a dataclass to bfloat16."""

    supervised: SupervisedBatch | None = None
    pseudo_labeled: PseudoLabeledBatch | None = None
    veil: VeilBatch | None = None


class Objective(nn.Module):
    """A network and its losses as one module, which is what DDP needs to see called."""

    def __init__(self, network: DerainNetwork, recipe: Recipe) -> None:
        super().__init__()
        self.network, self.recipe = network, recipe
        self._compiled_supervised_losses = torch.compile(
            self._compute_supervised_losses,
            dynamic=False,
            mode="reduce-overhead",
            disable=not recipe.compile,
        )

    def forward(self, batch: Batch, progress: float) -> Losses:
        """Returns the weighted losses of `batch`, at `progress` in [0, 1] through the run."""
        supervised, pseudo_labeled, veil = batch.supervised, batch.pseudo_labeled, batch.veil
        network, recipe = self.network, self.recipe
        weights = compute_feedback_weights(recipe.feedback, progress)
        losses = self._compiled_supervised_losses(supervised, weights) if supervised else {}
        if pseudo_labeled:
            frames, target, mask = pseudo_labeled
            prediction = derain_batch(network, frames)
            losses["loss/unlabeled"] = compute_masked_loss(prediction, target, mask, recipe)
        if veil:
            assert network.veil
            losses["loss/veil"] = compute_veil_loss(network.veil(veil.observed), veil)
        return losses

    def _compute_supervised_losses(self, batch: SupervisedBatch, weights: Feedback) -> Losses:
        network, recipe, losses = self.network, self.recipe, {}
        frames, target = batch.frames, batch.target
        rainy = select_supervised_frames(network, frames)
        if isinstance(network.streaks, FeedbackNetwork):
            trace = network.streaks.trace(frames)
            losses["loss/feedback"] = feedback_loss(trace, frames - target, weights)
            prediction = frames - trace.residual
        elif network.detector:
            detection = network.detector(frames)
            descriptor = detection.descriptor * batch.descriptor_mask
            prediction = rainy - network.streaks(frames, descriptor)
            losses["loss/detector"] = recipe.detector_weight * compute_rain_detection_loss(
                detection, rainy - target, rain_darkens=recipe.rain_darkens
            )
        else:
            prediction = derain_batch(network, frames)
        losses["loss/streaks"] = compute_reconstruction_loss(prediction, target, recipe)
        if recipe.residual_streak_weight:
            residual = compute_residual_streak_fraction(prediction, target, rainy)
            losses["loss/left"] = recipe.residual_streak_weight * residual.mean()
        if recipe.erasure_weight:
            erasure = compute_erasure_loss(prediction, target, rainy)
            losses["loss/erasure"] = recipe.erasure_weight * erasure.mean()
        return losses
