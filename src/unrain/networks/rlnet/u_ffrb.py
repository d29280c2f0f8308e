"""U-FFRB: an encoder and decoder of six blocks, at scales 1, 1/2, 1/4, 1/8, 1/4 and 1/2."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from unrain.networks.rlnet.blocks import BlockFactory, downsample_features, upsample_features


class UFFRB(nn.Module):
    """Maps `width` channels to twice as many. `guide_channels` join the skips at 1/2 and 1/4."""

    def __init__(
        self, factory: BlockFactory, width: int, kernel_size: int = 3, guide_channels: int = 0
    ) -> None:
        super().__init__()
        self.encoder = nn.ModuleList(
            factory.make_block(width, width, kernel_size) for _ in range(4)
        )
        self.quarter_decoder, self.half_decoder = (
            factory.make_block(2 * width + guide_channels, width, kernel_size) for _ in range(2)
        )

    def encode(self, x: Tensor) -> list[Tensor]:
        """Returns the feature maps of `x` (N, width, H, W) at scales 1, 1/2, 1/4 and 1/8."""
        maps: list[Tensor] = []
        for block in self.encoder:
            maps.append(block(downsample_features(maps[-1]) if maps else x))
        return maps

    def decode(
        self,
        maps: list[Tensor],
        half_guides: Sequence[Tensor] = (),
        quarter_guides: Sequence[Tensor] = (),
    ) -> tuple[Tensor, Tensor]:
        """Returns the output, and the input of the half-scale block (FE in Fig. 2).

        `maps` come from `encode`. The guides are concatenated to the skips at their scales.
        """
        quarter = self.quarter_decoder(
            torch.cat([upsample_features(maps[3]), maps[2], *quarter_guides], 1)
        )
        half_input = torch.cat([upsample_features(quarter), maps[1], *half_guides], 1)
        return torch.cat([upsample_features(self.half_decoder(half_input)), maps[0]], 1), half_input

    def forward(self, x: Tensor) -> Tensor:
        return self.decode(self.encode(x))[0]


def make_output_head(width: int) -> nn.Conv2d:
    """Returns a zero-initialized convolution from `width` channels to 3."""
    head = nn.Conv2d(width, 3, 3, padding=1)
    for parameter in head.parameters():
        nn.init.zeros_(parameter)
    return head


def make_u_branch(
    factory: BlockFactory, in_channels: int, width: int, block_count: int
) -> nn.Sequential:
    """Returns the branch of a compensator or the detector, from `in_channels` to 3 channels.

    It is a U-FFRB of `width` channels followed by `block_count` blocks from `factory`.
    """
    return nn.Sequential(
        factory.make_conv_norm_activation(in_channels, width),
        UFFRB(factory, width),
        factory.make_blocks(2 * width, width, block_count),
        make_output_head(width),
    )
