"""The U-Net for single images."""

from torch import Tensor, nn
from torch.nn import functional

from unrain.networks.settings import PhotoSettings
from unrain.networks.unet import UNet


class ImageStem(nn.Conv2d):
    """Maps RGB (N, 3, H, W) in [0, 1] to features (N, width, H/2, W/2)."""

    def __init__(self, width: int) -> None:
        super().__init__(3, width, 4, stride=2, padding=1)

    def forward(self, input: Tensor) -> Tensor:
        return super().forward((input - 0.5) * 4)


class PhotoStreakNet(nn.Module):
    """Maps RGB (N, 3, H, W) in [0, 1], and a rain descriptor, to a streak layer of that shape."""

    def __init__(self, settings: PhotoSettings) -> None:
        super().__init__()
        self.stem = ImageStem(settings.widths[0])
        self.body = UNet(settings)
        self.head = nn.Conv2d(settings.widths[0], 3 * 4, 3, padding=1)
        for parameter in self.head.parameters():
            nn.init.zeros_(parameter)
        self.halo = self.body.compute_halo(stem=1, head=2)
        self.size_multiple = settings.size_multiple

    def forward(self, image: Tensor, descriptor: Tensor | None = None) -> Tensor:
        # Padding here lets a program that runs the ONNX graph pass an image of any size.
        (height, width), multiple = image.shape[2:], self.size_multiple
        padding = [(size + multiple - 1) // multiple * multiple - size for size in (width, height)]
        padded = functional.pad(image, (0, padding[0], 0, padding[1]), value=0.5)
        features = self.body(self.stem(padded), descriptor)
        return functional.pixel_shuffle(self.head(features), 2)[..., :height, :width] / 4
