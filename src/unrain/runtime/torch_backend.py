"""Runs a model's weights through PyTorch: on GPUs, and while it trains."""

from pathlib import Path
from typing import Any

import msgspec
import torch
from safetensors import SafetensorError
from safetensors.torch import load_file

from unrain.core.arrays import Float32Array
from unrain.core.errors import ModelError
from unrain.networks.model import DerainNetwork
from unrain.networks.settings import NetworkSettings
from unrain.runtime.card import WEIGHTS_FILENAME, read_card
from unrain.runtime.migrations import upgrade_weights


def load_network(directory: Path) -> DerainNetwork:
    card = read_card(directory)
    try:
        network = DerainNetwork(msgspec.convert(card.architecture, NetworkSettings))
        network.set_postprocessing(card.model_spec.postprocessing)
        network.load_state_dict(upgrade_weights(load_file(directory / WEIGHTS_FILENAME)))
    except (msgspec.ValidationError, SafetensorError, OSError, RuntimeError) as error:
        cause = str(error).splitlines()[0]
        raise ModelError(f"{directory}: the weights cannot be loaded: {cause}") from error
    return network


class TorchModel:
    """With `half`, the streak network runs in float16."""

    def __init__(self, network: DerainNetwork, device: str, *, half: bool = False) -> None:
        self._network = network.to(device)
        self._device, self._half = torch.device(device), half
        self.model_spec = network.model_spec
        self.batch_pixels = 2**14 if device == "cpu" else 2**23

    @torch.inference_mode()
    def detect_rain(self, frames: Float32Array) -> tuple[Float32Array, Float32Array]:
        assert self._network.detector
        output = self._run(self._network.detector, frames)
        return _to_numpy(output.descriptor), _to_numpy(output.logit)

    @torch.inference_mode()
    def predict_streaks(
        self, frames: Float32Array, descriptor: Float32Array | None = None
    ) -> Float32Array:
        optional_inputs = () if descriptor is None else (descriptor,)
        return _to_numpy(self._run(self._network.streaks, frames, *optional_inputs))

    def _run(self, module: torch.nn.Module, frames: Float32Array, *others: Float32Array) -> Any:
        batch = torch.from_numpy(frames).to(self._device, memory_format=torch.channels_last)
        with torch.autocast(self._device.type, torch.float16, enabled=self._half):
            return module(batch, *(torch.from_numpy(each).to(self._device) for each in others))

    @torch.inference_mode()
    def predict_veil(
        self, thumbnail: Float32Array
    ) -> tuple[Float32Array, Float32Array, Float32Array]:
        assert self._network.veil
        estimate = self._network.veil(torch.from_numpy(thumbnail).to(self._device))
        transmission, airlight, logit = map(_to_numpy, estimate)
        return transmission, airlight, logit


def _to_numpy(tensor: torch.Tensor) -> Float32Array:
    return tensor.float().contiguous().cpu().numpy()
