"""The feature compensator (Eq. 7)."""

from torch import Tensor, nn

from unrain.networks.rlnet.blocks import BlockFactory, make_conv
from unrain.networks.rlnet.u_ffrb import make_u_branch


class FeatureCompensator(nn.Module):
    """phi_i: maps the streams' features at one scale to a residual that guides their decoders.

    `omega` transforms the ground-truth residual into phi_i's target, so only training calls it.
    """

    def __init__(self, factory: BlockFactory, in_channels: int, width: int) -> None:
        super().__init__()
        self.phi = make_u_branch(factory, in_channels, width, block_count=3)
        self.omega = nn.Sequential(
            factory.make_conv_norm_activation(3, width),
            factory.make_block(width, width),
            make_conv(width, 3),
            nn.Sigmoid(),
        )

    def forward(self, features: Tensor) -> Tensor:
        """Maps `features` (N, in_channels, H, W) to a residual (N, 3, H, W)."""
        return self.phi(features)
