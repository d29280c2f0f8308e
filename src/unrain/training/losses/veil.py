"""The veil network's loss."""

from torch import Tensor
from torch.nn import functional

from unrain.training.data.veil import VeilBatch
from unrain.training.losses.reconstruction import compute_log_mse

VEIL_PSNR_SOFT_CAP = 34.0
NEGATIVE_WEIGHT = 0.25  # of the restoration error on samples without a veil


def compute_veil_loss(estimate: tuple[Tensor, Tensor, Tensor], batch: VeilBatch) -> Tensor:
    """Returns the classification loss plus the restoration error of `estimate` on `batch`.

    `estimate` is the veil network's transmission (N, 1, h, w), airlight (N, 3) and logit (N, 1).
    """
    transmission, airlight, logit = estimate
    transmission = functional.interpolate(transmission, batch.observed.shape[2:], mode="bilinear")
    airlight_image = airlight[..., None, None]
    restored = (batch.observed - airlight_image) / transmission + airlight_image
    error = (
        compute_log_mse(restored, batch.ground_truth, VEIL_PSNR_SOFT_CAP)
        + 2 * (transmission[:, 0] - batch.transmission).abs().mean((1, 2))
        + 2 * (airlight - batch.airlight).abs().mean(1) * batch.is_veiled
    )
    cross_entropy = functional.binary_cross_entropy_with_logits(logit[:, 0], batch.is_veiled)
    return cross_entropy + (error * batch.is_veiled.clamp_min(NEGATIVE_WEIGHT)).mean()
