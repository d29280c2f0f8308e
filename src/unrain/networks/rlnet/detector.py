"""The error detector and the rectification of the embedding (Eqs. 4 to 6)."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn

from unrain.networks.rlnet.blocks import BlockFactory, downsample_features
from unrain.networks.rlnet.u_ffrb import make_u_branch

MIN_SIGMOID = 0.05  # the lower bound of the divisor in Eq. 5


@dataclass(frozen=True)
class ErrorDetectorOutput:
    """Each tensor is (N, 3, H/2, W/2)."""

    output: Tensor  # the prediction that Eq. 13 supervises
    error: Tensor
    rectified: Tensor
    theta_1: float
    signed: bool


def compute_absolute_error(output: Tensor, theta_1: float) -> Tensor:
    """Returns Eq. 5: the error magnitude for the sigmoid `output` and threshold `theta_1`."""
    return theta_1 / output.clamp_min(MIN_SIGMOID) - theta_1


def rectify_embedding(embedding: Tensor, error: Tensor) -> Tensor:
    """Returns Eq. 6: `error` lowers `embedding` values under 0.5 and raises those above."""
    return embedding - error * (1 - 2 * embedding)


class ErrorDetector(nn.Module):
    """Predicts the embedding's error magnitude, or with `signed`, the error itself (RLNet-)."""

    def __init__(
        self, factory: BlockFactory, width: int, theta_1: float, signed: bool = False
    ) -> None:
        super().__init__()
        self.theta_1, self.signed = theta_1, signed
        self.branch = make_u_branch(factory, 6, width, block_count=4)

    def forward(self, image: Tensor, embedding: Tensor) -> ErrorDetectorOutput:
        """Rectifies `embedding` (N, 3, H/2, W/2), a residual of `image` (N, 3, H, W) in [0, 1]."""
        embedding = embedding.float()
        output = self.branch(torch.cat([downsample_features(image), embedding], 1)).float()
        if self.signed:
            return ErrorDetectorOutput(
                output, output, embedding + output, self.theta_1, signed=True
            )
        output = output.sigmoid()
        error = compute_absolute_error(output, self.theta_1)
        return ErrorDetectorOutput(
            output, error, rectify_embedding(embedding, error), self.theta_1, signed=False
        )
