"""Error feedback around any network that predicts a residual, as the paper does with UMRL."""

import torch
from torch import Tensor, nn

from unrain.networks.rlnet.blocks import (
    BlockFactory,
    downsample_features,
    make_activation,
    make_conv,
    upsample_features,
)
from unrain.networks.rlnet.detector import ErrorDetector
from unrain.networks.rlnet.intermediates import FeedbackNetwork, IntermediateOutputs
from unrain.networks.rlnet.u_ffrb import make_output_head


class WithFeedback(FeedbackNetwork):
    """Wraps `base`, which maps RGB (N, 3, H, W) to its residual. H and W are multiples of 16.

    The base's residual at half size is the embedding. Its rectified form corrects the result
    through a small head initialized to zero, so a wrapped network initially gives the same
    output, and `base` remains usable alone. `width` and `theta_1` configure the detector.
    """

    def __init__(self, base: nn.Module, width: int = 16, theta_1: float = 0.05) -> None:
        super().__init__()
        self.base = base
        self.detector = ErrorDetector(BlockFactory(expansion=1, local=True), width, theta_1)
        self.correction_head = nn.Sequential(
            make_conv(9, width), make_activation(), make_output_head(width)
        )

    def trace(self, image: Tensor) -> IntermediateOutputs:
        residual = self.base(image).float()
        embedding = downsample_features(residual)
        detection = self.detector(image, embedding)
        correction = self.correction_head(
            torch.cat([image, residual, upsample_features(detection.rectified)], 1)
        )
        return IntermediateOutputs(residual + correction, embedding, detection)
