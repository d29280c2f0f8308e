"""The body of the photo and video U-Nets: residual blocks at 1/2, 1/4, 1/8... scale.

It has no normalization and no global pooling, so each output depends on a bounded neighborhood
and a tiled result equals an untiled one.
"""

from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional

from unrain.core.model_spec import DESCRIPTOR_SIZE
from unrain.networks.settings import UNetSettings

DESCRIPTOR_GAIN, HIDDEN_WIDTH = 4, 64  # of the MLPs that read a rain descriptor
FIRST_MODULATED_LEVEL = 2  # modulating the larger feature maps would be slow on a CPU


class ResidualBlock(nn.Module):
    """x + conv(relu(conv(x))), which starts close to the identity."""

    def __init__(self, width: int, kernel_size: int) -> None:
        super().__init__()
        self.conv1 = nn.Conv2d(width, width, kernel_size, padding=kernel_size // 2)
        self.conv2 = nn.Conv2d(width, width, kernel_size, padding=kernel_size // 2)
        nn.init.kaiming_normal_(self.conv1.weight, nonlinearity="relu")

    def forward(self, x: Tensor) -> Tensor:
        return torch.add(x, self.conv2(self.conv1(x).relu_()))


class UNet(nn.Module):
    """Maps half-size features (N, widths[0], H/2, W/2) to features of the same shape.

    With a detector, its descriptor (N or 1, DESCRIPTOR_SIZE) scales and shifts the channels of the
    deep levels (FiLM). Training sets some descriptors to 0, which is also what None stands for.
    """

    def __init__(self, settings: UNetSettings) -> None:
        super().__init__()

        def make_levels(depths: tuple[int, ...]) -> nn.ModuleList:
            sizes = zip(settings.widths, settings.kernel_sizes, depths, strict=False)
            return nn.ModuleList(
                nn.Sequential(*(ResidualBlock(width, kernel_size) for _ in range(depth)))
                for width, kernel_size, depth in sizes
            )

        self.encoder = make_levels(settings.encoder_depths)
        self.decoder = make_levels(settings.decoder_depths)
        steps = list(pairwise(settings.widths))
        self.down = nn.ModuleList(nn.Conv2d(fine, coarse, 2, stride=2) for fine, coarse in steps)
        self.up = nn.ModuleList(nn.Conv2d(coarse, fine, 1) for fine, coarse in steps)
        modulated = settings.widths[FIRST_MODULATED_LEVEL:] if settings.detector_widths else ()
        self.modulation = nn.ModuleList(map(_make_modulation_mlp, modulated))
        self.settings = settings

    def forward(self, x: Tensor, descriptor: Tensor | None = None) -> Tensor:
        if descriptor is None:
            descriptor = x.new_zeros(1, DESCRIPTOR_SIZE)
        skips = []
        for level, blocks in enumerate(self.encoder):
            if level:
                skips.append(x)
                x = self.down[level - 1](x)
            if self.modulation and level >= FIRST_MODULATED_LEVEL:
                mlp = self.modulation[level - FIRST_MODULATED_LEVEL]
                scale, shift = mlp(descriptor * DESCRIPTOR_GAIN)[..., None, None].chunk(2, 1)
                x = x * (1 + scale) + shift
            x = blocks(x)
        mode = self.settings.upsampling
        for blocks, up in zip(reversed(self.decoder), reversed(self.up), strict=True):
            x = blocks(skips.pop() + functional.interpolate(up(x), scale_factor=2.0, mode=mode))
        return x

    def compute_halo(self, stem: int, head: int) -> int:
        """Returns the receptive field's radius in pixels, given those of the `stem` and `head`."""
        settings, radius = self.settings, head
        for level, depth in enumerate((*settings.decoder_depths, 0)):
            cell = 2 ** (level + 1)
            if level and settings.upsampling == "bilinear":
                radius += cell // 2
            radius = _round_up(radius, cell) + depth * (settings.kernel_sizes[level] - 1) * cell
        for level, depth in enumerate(settings.encoder_depths):
            radius += depth * (settings.kernel_sizes[level] - 1) * 2 ** (level + 1)
        return _round_up(radius + stem, settings.size_multiple)


def _make_modulation_mlp(width: int) -> nn.Sequential:
    output = nn.Linear(HIDDEN_WIDTH, 2 * width)
    for parameter in output.parameters():
        nn.init.zeros_(parameter)
    return nn.Sequential(nn.Linear(DESCRIPTOR_SIZE, HIDDEN_WIDTH), nn.ReLU(), output)


def _round_up(value: int, multiple: int) -> int:
    return -(-value // multiple) * multiple
