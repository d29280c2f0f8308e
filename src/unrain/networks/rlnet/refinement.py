"""The refinement module: pyramid pooling (Eq. 11) and seven residual blocks."""

import torch
from torch import Tensor, nn

from unrain.networks.rlnet.blocks import (
    BlockFactory,
    downsample_features,
    make_activation,
    make_conv,
    upsample_features,
)
from unrain.networks.rlnet.u_ffrb import make_output_head

POOL_OCTAVES = (2, 3, 4, 5)  # pooling by 4, 8, 16 and 32
OUTPUT_BLOCK_INDICES = (0, 3, 6)  # the blocks whose outputs are concatenated


class Refinement(nn.Module):
    """Maps features (N, in_channels, H, W) to the final residual (N, 3, H, W)."""

    def __init__(self, factory: BlockFactory, in_channels: int, width: int) -> None:
        super().__init__()
        self.pyramid = nn.ModuleList(make_conv(in_channels, 1, 1) for _ in POOL_OCTAVES)
        self.input_conv = nn.Sequential(
            make_conv(in_channels + len(POOL_OCTAVES), width), make_activation()
        )
        self.blocks = nn.ModuleList(
            factory.make_conv_norm_activation(width, width)[:2]
            for _ in range(OUTPUT_BLOCK_INDICES[-1] + 1)
        )
        self.activate = make_activation()
        head_width = max(8, width // 2)
        self.output_head = nn.Sequential(
            *(make_conv(len(OUTPUT_BLOCK_INDICES) * width, width), make_activation()),
            *(make_conv(width, head_width), make_activation()),
            make_output_head(head_width),
        )

    def forward(self, x: Tensor) -> Tensor:
        pooled = (
            upsample_features(layer(downsample_features(x, octaves)), octaves)
            for layer, octaves in zip(self.pyramid, POOL_OCTAVES, strict=True)
        )
        x, outputs = self.input_conv(torch.cat([*pooled, x], 1)), []
        for index, block in enumerate(self.blocks):
            x = self.activate(x + block(x))
            if index in OUTPUT_BLOCK_INDICES:
                outputs.append(x)
        return self.output_head(torch.cat(outputs, 1))
