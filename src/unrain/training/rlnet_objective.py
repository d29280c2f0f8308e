"""RLNet's losses (Eqs. 12 to 18) and its two-stage schedule (section IV-A).

Norms are means, so the loss weights do not depend on the image size. docs/rlnet.md documents this
import path, `feedback_loss` and `final_loss`.
"""

import torch
from msgspec.structs import replace
from torch import Tensor
from torch.nn import functional

from unrain.networks.rlnet.blocks import downsample_features
from unrain.networks.rlnet.detector import ErrorDetectorOutput
from unrain.networks.rlnet.intermediates import IntermediateOutputs
from unrain.training.recipe import Feedback

FIRST_STAGE_EPOCHS, TOTAL_EPOCHS = 90, 330
INITIAL_THETA_2 = 0.05


def compute_detector_loss(
    detection: ErrorDetectorOutput, embedding: Tensor, ground_truth: Tensor
) -> Tensor:
    """Returns Eq. 13 for an `embedding` and its `ground_truth` residual, both (N, 3, H, W).

    The target of `detection.output` is detached, and clamped to the sigmoid's maximum of 1.
    """
    error = (ground_truth - embedding).detach()
    theta_1 = detection.theta_1
    target = error if detection.signed else theta_1 / error.abs().clamp_min(theta_1)
    return functional.l1_loss(detection.output, target)


def compute_compensator_loss(
    prediction: Tensor, ground_truth: Tensor, omega: Tensor, theta_2: float
) -> Tensor:
    """Returns one scale of Eq. 14: the L1 loss against `ground_truth * (1 + theta_2 * omega)`.

    `prediction`, `ground_truth` and `omega` are (N, 3, H, W).
    """
    return (ground_truth + theta_2 * omega * ground_truth - prediction).abs().mean()


def compute_ssim(prediction: Tensor, ground_truth: Tensor) -> Tensor:
    """Returns the differentiable mean SSIM of `prediction` and `ground_truth`.

    Both are (N, C, H, W) in [0, 1]. The window is that of `unrain evaluate`.
    """
    window = torch.signal.windows.gaussian(11, std=1.5, device=prediction.device)
    window = window / window.sum()
    squares = prediction * prediction + ground_truth * ground_truth
    moments = torch.cat([prediction, ground_truth, prediction * ground_truth, squares], 1)
    channel_count = moments.shape[1]
    for kernel in (window[:, None], window[None]):
        weight = kernel.expand(channel_count, 1, -1, -1)
        moments = functional.conv2d(moments, weight, groups=channel_count)
    x, y, products, squares = moments.chunk(4, 1)
    c1, c2 = 0.01**2, 0.03**2
    luminance = (2 * x * y + c1) / (x * x + y * y + c1)
    return (luminance * (2 * (products - x * y) + c2) / (squares - x * x - y * y + c2)).mean()


def final_loss(prediction: Tensor, ground_truth: Tensor) -> Tensor:
    """Returns Eq. 16 plus Eq. 17 for a derained `prediction` and its `ground_truth`.

    Both are (N, C, H, W) in [0, 1]. Their L1 distance equals that of their residuals.
    """
    return functional.l1_loss(prediction, ground_truth) - compute_ssim(prediction, ground_truth)


def feedback_loss(
    intermediates: IntermediateOutputs, residual: Tensor, weights: Feedback
) -> Tensor:
    """Returns the last four terms of Eq. 18, omitting those whose map `intermediates` lacks.

    `residual` (N, 3, H, W) is the rainy image minus its ground truth, and `weights` holds the
    lambdas and theta_2.
    """
    loss, half_residual = residual.new_zeros(()), downsample_features(residual)
    if intermediates.embedding is not None:
        embedding = intermediates.embedding.float()
        loss = loss + weights.lambda_1 * functional.l1_loss(embedding, half_residual)  # Eq. 12
        if detection := intermediates.detection:
            detector_loss = compute_detector_loss(detection, embedding, half_residual)
            loss = loss + weights.lambda_2 * detector_loss
    for octaves, (compensator, prediction) in enumerate(intermediates.compensations, 1):
        ground_truth = downsample_features(residual, octaves)
        omega = compensator.omega(ground_truth)
        loss = loss + weights.lambda_3 * compute_compensator_loss(
            prediction, ground_truth, omega, weights.theta_2
        )
        loss = loss + weights.lambda_p * omega.square().mean()  # Eq. 15
    return loss


def compute_feedback_weights(weights: Feedback, progress: float) -> Feedback:
    """Returns `weights` with lambda_2 and theta_2 as scheduled at `progress`, from 0 to 1.

    The detector loss starts at epoch 30. In stage two it alternates off and on every 15 epochs.
    """
    if not weights.two_stage_schedule:
        return weights
    epoch = progress * TOTAL_EPOCHS
    stage_two_epoch = epoch - FIRST_STAGE_EPOCHS
    trains_detector = (
        epoch >= 30 if stage_two_epoch < 0 else stage_two_epoch < 180 and stage_two_epoch % 30 >= 15
    )
    return replace(
        weights,
        lambda_2=weights.lambda_2 * trains_detector,
        theta_2=min(INITIAL_THETA_2, weights.theta_2) if epoch < 20 else weights.theta_2,
    )


def compute_learning_rate_factor(progress: float) -> float:
    """Returns the step decay of the learning rate at `progress`, from 0 to 1."""
    epoch = progress * TOTAL_EPOCHS
    if epoch < FIRST_STAGE_EPOCHS:
        return 0.2 ** sum(epoch >= milestone for milestone in (50, 65, 80))
    return 0.5 ** int((epoch - FIRST_STAGE_EPOCHS) // 30)
