"""Initializes a network from a trained one, which may be smaller or lack some of its parts."""

from operator import le

import torch
from msgspec.structs import replace
from torch import nn

from unrain.core.errors import ModelError
from unrain.core.model_spec import DESCRIPTOR_SIZE
from unrain.networks.model import DerainNetwork
from unrain.networks.photo_unet import PhotoStreakNet
from unrain.networks.rlnet.feedback import WithFeedback
from unrain.networks.unet import FIRST_MODULATED_LEVEL, ResidualBlock, UNet
from unrain.networks.video_unet import VideoStreakNet

# The layers through which a new block or level adds to the existing ones.
ZERO_INITIALIZED_LAYERS = ".conv2.", ".up."


@torch.no_grad()
def scale_residual_branches(network: nn.Module, scale: float) -> None:
    """Multiplies the last layer of each U-Net residual block in `network` by `scale`."""
    for module in network.modules():
        if isinstance(module, ResidualBlock):
            for parameter in module.conv2.parameters():
                parameter.mul_(scale)


def transfer_weights(parent: DerainNetwork, network: DerainNetwork) -> set[str]:
    """Copies the weights of `parent`, which it may modify, into `network`.

    Returns the names of the parts ("detector", "veil") that keep their random weights, because
    `parent` has none of that size. Raises ModelError if the streak networks are incompatible.
    """
    random_parts = set()
    for name in ("detector", "veil"):
        source, destination = getattr(parent, name), getattr(network, name)
        if source and destination and _list_shapes(source) == _list_shapes(destination):
            destination.load_state_dict(source.state_dict())
        elif destination:
            random_parts.add(name)
    keeps_detector = bool(network.detector) and "detector" not in random_parts
    _transfer_streak_weights(parent, network, keeps_detector)
    return random_parts


def inherit_postprocessing(parent: DerainNetwork, network: DerainNetwork) -> None:
    """Gives `network` the post-processing of `parent`, unless only one of them has a detector."""
    if bool(parent.detector) == bool(network.detector):
        network.set_postprocessing(parent.model_spec.postprocessing)


def _transfer_streak_weights(
    parent: DerainNetwork, network: DerainNetwork, keeps_detector: bool
) -> None:
    if replace(parent.settings, veil_width=0) == replace(network.settings, veil_width=0):
        network.streaks.load_state_dict(parent.streaks.state_dict())
        return
    source, destination = (
        streaks.base if isinstance(streaks, WithFeedback) else streaks
        for streaks in (parent.streaks, network.streaks)
    )
    if isinstance(source, PhotoStreakNet | VideoStreakNet):
        if not keeps_detector:
            _fold_modulation(source.body)
        if (
            type(source) is type(destination)
            and parent.model_spec.frame_count == network.model_spec.frame_count
            and _can_expand(source, destination)
        ):
            _expand_network(source, destination)
            return
    raise ModelError(f"the network of `init_model` is not the recipe's: {parent.settings}")


def _list_shapes(module: nn.Module) -> dict[str, torch.Size]:
    return {name: weight.shape for name, weight in module.state_dict().items()}


def _can_expand(small: nn.Module, large: nn.Module) -> bool:
    shapes = _list_shapes(large)
    return all(
        name in shapes and all(map(le, shape, shapes[name], strict=True))
        for name, shape in _list_shapes(small).items()
    )


def _expand_network(small: nn.Module, large: nn.Module) -> None:
    """Makes `large` compute what `small` does. No existing channel reads a new one yet."""
    small_weights = small.state_dict()
    for name, weight in large.state_dict().items():
        if name not in small_weights:
            if any(layer in name for layer in ZERO_INITIALIZED_LAYERS):
                weight.zero_()
            continue
        old = small_weights[name]
        if ".modulation." in name and len(old) < len(weight):  # scales, followed by shifts
            for destination, source in zip(weight.chunk(2), old.chunk(2), strict=True):
                destination[: len(source)] = source
            continue
        weight[: len(old)] = 0
        channels = [slice(size) for size in old.shape[:2]]
        kernel_sizes = zip(old.shape[2:], weight.shape[2:], strict=True)
        centered_taps = [slice((new - size) // 2, (new + size) // 2) for size, new in kernel_sizes]
        weight[(*channels, *centered_taps)] = old


@torch.no_grad()
def _fold_modulation(unet: UNet) -> None:
    """Removes the descriptor input of `unet`, and preserves its output for a descriptor of 0."""
    for level, mlp in enumerate(unet.modulation, FIRST_MODULATED_LEVEL):
        scale, shift = mlp(torch.zeros(DESCRIPTOR_SIZE)).chunk(2)
        convolution = unet.down[level - 1]
        convolution.get_parameter("weight").mul_(1 + scale[:, None, None, None])
        convolution.get_parameter("bias").mul_(1 + scale).add_(shift)
    unet.modulation = nn.ModuleList()
