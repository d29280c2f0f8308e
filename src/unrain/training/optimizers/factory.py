"""Assigns a network's weights to SOAP or Muon, and its other parameters to AdamW."""

from torch import Tensor, nn
from torch.optim import AdamW, Optimizer

from unrain.training.optimizers.muon import Muon
from unrain.training.optimizers.soap import Soap
from unrain.training.recipe import Recipe

MIN_MUON_SIZE = 8  # rows and columns of a flattened weight
BASE_FAN_IN = 576  # that of a 3x3 convolution of 64 channels


def make_optimizers(network: nn.Module, recipe: Recipe) -> list[Optimizer]:
    """Returns AdamW, followed by `recipe.optimizer` if that has any parameters of `network`."""
    weights: list[Tensor] = []
    others: list[Tensor] = []
    for name, parameter in network.named_parameters():
        is_matrix = parameter.ndim > 1 and min(parameter.flatten(1).shape) >= MIN_MUON_SIZE
        is_eligible = {
            "soap": parameter.ndim == 4,
            "soap-all": parameter.ndim > 1,
            "muon": is_matrix and name.endswith("weight") and ".head." not in name,
            "adam": False,
        }
        (weights if is_eligible[recipe.optimizer] else others).append(parameter)
    rate, decay = recipe.learning_rate, recipe.weight_decay
    adam = AdamW(others, rate, (0.9, 0.99 if weights else 0.999), weight_decay=0, fused=True)
    if not weights:
        return [adam]
    if recipe.optimizer == "soap-all":
        return [adam, Soap(weights, rate, decay, BASE_FAN_IN)]
    return [adam, (Soap if recipe.optimizer == "soap" else Muon)(weights, rate, decay)]
