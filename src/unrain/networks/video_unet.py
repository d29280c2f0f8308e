"""The U-Net for video."""

from functools import reduce

import torch
from torch import Tensor, nn
from torch.nn import functional

from unrain.networks.settings import VideoSettings
from unrain.networks.unet import UNet

DIFFERENCE_GAIN = 8  # scales frame differences to about the variance of an image
MINIMUM_TOLERANCE = 2 / 255  # dense rain leaves a little on even the darkest frame


def _make_difference_matrix(temporal_radius: int) -> Tensor:
    """Row i subtracts frame i from the center frame. The center row scales that frame."""
    differences = -torch.eye(2 * temporal_radius + 1)
    differences[:, temporal_radius] = 1
    differences[temporal_radius] /= DIFFERENCE_GAIN / 2
    return differences


class DifferenceStem(nn.Conv2d):
    """Maps aligned frames (N, 2 * temporal_radius + 1, H, W) to features (N, width, H/2, W/2).

    The weights apply to the differences from the center frame. Those are linear in the frames, so
    both fold into one convolution, kept in float32 because its terms nearly cancel.
    """

    differences: Tensor

    def __init__(self, temporal_radius: int, width: int) -> None:
        super().__init__(2 * temporal_radius + 1, width, 4, stride=2, padding=1)
        differences = _make_difference_matrix(temporal_radius) * DIFFERENCE_GAIN
        self.register_buffer("differences", differences, persistent=False)

    def forward(self, input: Tensor) -> Tensor:
        with torch.autocast(input.device.type, enabled=False):
            weight = torch.einsum("odyx,df->ofyx", self.weight, self.differences)
            return functional.conv2d(input, weight, self.bias, stride=2, padding=1).relu_()


class VideoStreakNet(nn.Module):
    """Aligned luma frames (N, T, H, W) in [0, 1] to the center frame's streaks.

    A streak is in the center frame and not in its neighbors. So the network mainly gates their
    differences per pixel, and adds a residual term for where alignment fails.
    All of that happens on 2x2 cells, as convolutions, which is the form that CPUs run fastest.
    """

    def __init__(self, settings: VideoSettings) -> None:
        super().__init__()
        self.center_index = settings.temporal_radius
        frames, width = 2 * settings.temporal_radius + 1, settings.widths[0]
        cells = 4 * (frames - 1)
        self.stem = DifferenceStem(settings.temporal_radius, width)
        self.body = UNet(settings)
        self.head = nn.Conv2d(width, cells, 1)
        self.residual_head = nn.Conv2d(width, 4, 1)
        self.halo = self.body.compute_halo(stem=1, head=0)

        differences = _make_difference_matrix(settings.temporal_radius)
        neighbors = differences[torch.arange(frames) != self.center_index]
        fold = torch.einsum("nf,pyx->npfyx", neighbors, torch.eye(4).view(4, 2, 2))
        self.register_buffer("fold", fold.flatten(0, 1), persistent=False)
        self.fold: Tensor
        gather = torch.eye(4).repeat(1, frames - 1)[..., None, None]
        self.register_buffer("gather", gather, persistent=False)
        self.gather: Tensor

        with torch.no_grad():
            self.head.weight.zero_()
            self.residual_head.weight.zero_()
            self.head.get_parameter("bias").fill_(-3)
            self.residual_head.get_parameter("bias").zero_()

    def forward(self, frames: Tensor, descriptor: Tensor | None = None) -> Tensor:
        with torch.autocast(frames.device.type, enabled=False):
            differences = functional.conv2d(frames, self.fold, stride=2)
        features = self.body(self.stem(frames), descriptor)
        gated = functional.conv2d(differences * self.head(features).sigmoid(), self.gather)
        streaks = functional.pixel_shuffle(
            gated + self.residual_head(features) / DIFFERENCE_GAIN, 2
        )
        # What is equally bright in every frame is scenery, however much it resembles rain.
        darkest = reduce(torch.minimum, frames.split(1, 1))
        return torch.minimum(
            streaks, frames[:, self.center_index, None] - darkest + MINIMUM_TOLERANCE
        )
