"""The veil network, whose input is a thumbnail of the whole image."""

import torch
from torch import Tensor, nn
from torch.nn import functional

THUMBNAIL_SIZE = 96
MIN_TRANSMISSION = 0.2


def _make_conv_relu(in_channels: int, out_channels: int, stride: int = 1) -> nn.Sequential:
    conv = nn.Conv2d(in_channels, out_channels, 3, stride, padding=1)
    nn.init.kaiming_normal_(conv.weight, nonlinearity="relu")
    return nn.Sequential(conv, nn.ReLU(inplace=True))


class VeilNet(nn.Module):
    """Estimates the veil (Eq. 3 of Dual-Rain) of a streak-free thumbnail (N, 3, 96, 96) in [0, 1].

    Returns the transmission (N, 1, 12, 12) and the airlight (N, 3) conditional on a veil,
    and the logit (N, 1) that there is one. The separate classifier leaves a clear image
    unchanged, which a regression alone would not.
    """

    def __init__(self, width: int) -> None:
        super().__init__()
        self.local_encoder = nn.Sequential(
            _make_conv_relu(5, width // 2, 2),
            _make_conv_relu(width // 2, width, 2),
            _make_conv_relu(width, width, 2),
        )
        self.context_encoder = nn.Sequential(
            _make_conv_relu(width + 1, width, 2), _make_conv_relu(width, width)
        )
        self.global_mlp = nn.Sequential(nn.Linear(2 * width + 9, 2 * width), nn.ReLU(inplace=True))
        self.global_projection = nn.Linear(2 * width, width)
        self.merge = nn.Sequential(_make_conv_relu(width, width), _make_conv_relu(width, width))
        self.head = nn.Conv2d(width, 1, 3, padding=1)
        self.airlight_logit_head = nn.Linear(2 * width, 4)

    def forward(self, thumbnail: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        # A veil raises the dark channel of every patch and reduces its contrast.
        dark_channel = -functional.max_pool2d(-thumbnail.amin(1, keepdim=True), 5, 1, 2)
        bright_channel = functional.max_pool2d(thumbnail.amax(1, keepdim=True), 5, 1, 2)
        local = self.local_encoder(torch.cat([thumbnail, dark_channel, bright_channel], 1) * 4 - 2)
        row_position = torch.linspace(-1, 1, local.shape[2], device=local.device)[:, None]
        context_features = self.context_encoder(
            torch.cat([local, row_position.expand_as(local[:, :1])], 1)
        )

        colors = [thumbnail.amin((2, 3)), thumbnail.mean((2, 3)), thumbnail.amax((2, 3))]
        summary = [
            context_features.mean((2, 3)),
            context_features.amax((2, 3)),
            torch.cat(colors, 1) * 4 - 2,
        ]
        global_features = self.global_mlp(torch.cat(summary, 1))

        context = functional.interpolate(
            context_features + self.global_projection(global_features)[..., None, None],
            scale_factor=2,
        )
        normalized_transmission = self.head(self.merge(local + context)).float().sigmoid()
        airlight_and_logit = self.airlight_logit_head(global_features).float()
        transmission = MIN_TRANSMISSION + (1 - MIN_TRANSMISSION) * normalized_transmission
        return (
            transmission,
            (airlight_and_logit[:, :3] / 4 + 1).sigmoid(),
            airlight_and_logit[:, 3:],
        )
