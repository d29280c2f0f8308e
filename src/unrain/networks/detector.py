"""The rain detector, which classifies a tile and describes its rain to the streak network."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from unrain.core.model_spec import DESCRIPTOR_SIZE
from unrain.networks.unet import DESCRIPTOR_GAIN, HIDDEN_WIDTH, ResidualBlock

# Added to the mean pooling weight, so that a tile with no usable cell has a descriptor near 0.
POOLING_EPSILON = 0.02


class DetectorOutput(NamedTuple):
    descriptor: Tensor  # (N, DESCRIPTOR_SIZE) in [-1, 1]
    logit: Tensor  # (N, 1): the log-odds that the tile shows rain
    density: Tensor  # (N, 1, h, w): the log streak density of each cell, an auxiliary target


class RainDetector(nn.Module):
    """Maps the streak network's input (N, C, H, W) in [0, 1] to a `DetectorOutput`.

    `stem` halves the size and gives `widths[0]` channels, and each later width halves it again.
    `depths` are the numbers of residual blocks at those levels.

    The descriptor is a mean over cells with learned weights. So it can ignore cells where alignment
    failed, and the descriptors of several tiles can be averaged.
    """

    def __init__(self, stem: nn.Module, widths: tuple[int, ...], depths: tuple[int, ...]) -> None:
        super().__init__()
        self.stem, self.body = stem, nn.Sequential()
        for level, (width, depth) in enumerate(zip(widths, depths, strict=False)):
            if level:
                kernel_size, padding = (3, 1) if level == 1 else (2, 0)
                self.body.append(nn.Conv2d(widths[level - 1], width, kernel_size, 2, padding))
            self.body.extend(ResidualBlock(width, 3) for _ in range(depth))
        self.head = nn.Conv2d(widths[-1], DESCRIPTOR_SIZE + 2, 1)
        self.classifier = nn.Sequential(
            nn.Linear(DESCRIPTOR_SIZE, HIDDEN_WIDTH), nn.ReLU(), nn.Linear(HIDDEN_WIDTH, 1)
        )

    def forward(self, frames: Tensor) -> DetectorOutput:
        cells = self.head(self.body(self.stem(frames))).float()
        features, weights = cells[:, :-2].tanh(), cells[:, -2:-1].sigmoid()
        descriptor = (features * weights).mean((2, 3)) / (weights.mean((2, 3)) + POOLING_EPSILON)
        with torch.autocast(frames.device.type, enabled=False):
            logit = self.classifier(descriptor * DESCRIPTOR_GAIN)
        return DetectorOutput(descriptor, logit, cells[:, -1:])
