"""The feature fusion residual block (Eqs. 8 and 9), and its components."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional

SE_UNITS = 6
LOCAL_POOL_SIZE = 5


def make_conv(in_channels: int, out_channels: int, kernel_size: int = 3) -> nn.Conv2d:
    """Returns a size-preserving convolution from `in_channels` to `out_channels`."""
    return nn.Conv2d(in_channels, out_channels, kernel_size, padding=kernel_size // 2)


def make_activation() -> nn.Module:
    """Returns the activation of the authors' code, an in-place LeakyReLU(0.2)."""
    return nn.LeakyReLU(0.2, inplace=True)


def downsample_features(x: Tensor, octaves: int = 1) -> Tensor:
    """Halves the height and width of `x` (N, C, H, W) `octaves` times, by average pooling."""
    return functional.avg_pool2d(x, 2**octaves)


def upsample_features(x: Tensor, octaves: int = 1) -> Tensor:
    """Doubles the height and width of `x` (N, C, H, W) `octaves` times, by nearest neighbor."""
    return functional.interpolate(x, scale_factor=2.0**octaves)


class PixelNorm(nn.LayerNorm):
    """Group normalization whose group is one pixel's channels."""

    def forward(self, x: Tensor) -> Tensor:
        return super().forward(x.permute(0, 2, 3, 1)).permute(0, 3, 1, 2)


class SqueezeExcite(nn.Module):
    """Eq. 9 on `width` channels. With `local`, it pools over a window instead of the image.

    The first layer is linear, so local pooling follows it and runs on fewer channels.
    """

    def __init__(self, width: int, local: bool) -> None:
        super().__init__()
        self.local = local
        self.squeeze, self.excite = make_conv(width, SE_UNITS, 1), make_conv(SE_UNITS, width, 1)

    def forward(self, x: Tensor) -> Tensor:
        if self.local:
            # On a CPU this is eight times faster than `avg_pool2d`.
            box = torch.full(
                (SE_UNITS, 1, LOCAL_POOL_SIZE, LOCAL_POOL_SIZE),
                LOCAL_POOL_SIZE**-2,
                device=x.device,
            )
            squeezed = functional.conv2d(
                self.squeeze(x), box, None, 1, LOCAL_POOL_SIZE // 2, 1, SE_UNITS
            )
        else:
            squeezed = self.squeeze(x.mean((2, 3), keepdim=True))
        return x * self.excite(squeezed.relu()).sigmoid()


@dataclass(frozen=True)
class BlockFactory:
    """Creates the blocks of one network.

    With `local`, GN and SE compute statistics near each pixel instead of over the whole input.
    The output then does not depend on the crop or tile size.
    """

    expansion: int = 4
    local: bool = False
    fusion: bool = True  # False gives the plain residual blocks of the paper's M1

    def make_conv_norm_activation(
        self, in_channels: int, out_channels: int, kernel_size: int = 3
    ) -> nn.Sequential:
        """Returns a convolution from `in_channels` to `out_channels`, GN and LeakyReLU."""
        norm = (
            PixelNorm(out_channels)
            if self.local
            else nn.GroupNorm(math.gcd(out_channels, 4), out_channels)
        )
        layer = make_conv(in_channels, out_channels, kernel_size)
        # FFRBs have no additive skip. With PyTorch's default initialization, the spatially
        # constant component dominates with depth, and a deep branch learns only a constant.
        with torch.no_grad():
            layer.weight -= 0.6 * layer.weight.mean((2, 3), keepdim=True)
            layer.get_parameter("bias").zero_()
        return nn.Sequential(layer, norm, make_activation())

    def make_block(self, in_channels: int, width: int, kernel_size: int = 3) -> nn.Module:
        """Returns one block from `in_channels` to `width` channels."""
        return (FFRB if self.fusion else PlainResidualBlock)(self, in_channels, width, kernel_size)

    def make_blocks(self, in_channels: int, width: int, count: int) -> nn.Sequential:
        """Returns `count` consecutive blocks from `in_channels` to `width` channels."""
        return nn.Sequential(
            *(self.make_block(width if index else in_channels, width) for index in range(count))
        )


class FFRB(nn.Module):
    """Eq. 8: SE(GN(Conv(Res(x)))), where Res concatenates its input."""

    def __init__(
        self, factory: BlockFactory, in_channels: int, width: int, kernel_size: int
    ) -> None:
        super().__init__()
        hidden_width = factory.expansion * width
        self.residual = nn.Sequential(
            factory.make_conv_norm_activation(in_channels, hidden_width),
            factory.make_conv_norm_activation(hidden_width, width, kernel_size),
        )
        self.fuse = factory.make_conv_norm_activation(in_channels + width, width)
        self.squeeze_excite = SqueezeExcite(width, factory.local)

    def forward(self, x: Tensor) -> Tensor:
        return self.squeeze_excite(self.fuse(torch.cat([self.residual(x), x], 1)))


class PlainResidualBlock(nn.Module):
    """Two convolutions and an additive skip connection: the block of the paper's M1."""

    def __init__(
        self, factory: BlockFactory, in_channels: int, width: int, kernel_size: int
    ) -> None:
        super().__init__()
        hidden_width = factory.expansion * width
        self.residual = nn.Sequential(
            make_conv(in_channels, hidden_width),
            make_activation(),
            make_conv(hidden_width, width, kernel_size),
        )
        self.skip = nn.Identity() if in_channels == width else make_conv(in_channels, width, 1)

    def forward(self, x: Tensor) -> Tensor:
        return functional.leaky_relu(self.skip(x) + self.residual(x), 0.2)
