"""Checkpoints: a run's complete state in one safetensors file, from which it resumes exactly."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path

import msgspec
import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import load_file, save_file
from torch import Tensor, nn
from torch.optim import Optimizer

from unrain.core.atomic_write import write_file_atomically
from unrain.core.errors import ModelError
from unrain.runtime.migrations import (
    FORMAT_VERSION,
    upgrade_checkpoint_tensors,
    upgrade_training_state,
)
from unrain.training.recipe import Recipe

CHECKPOINT_FILENAME = "checkpoint.safetensors"


class TrainingState(msgspec.Struct, forbid_unknown_fields=True):
    """A run's recipe and progress."""

    recipe: Recipe
    step: int = 0
    progress: float = 0.0  # through the schedule, from 0 to 1
    elapsed_seconds: float = 0.0  # wall-clock time
    cpu_seconds: float = 0.0
    is_from_version_1: bool = False  # so its built-in recipe may have changed since


def save_checkpoint(
    path: Path,
    training_state: TrainingState,
    modules: Mapping[str, nn.Module],
    optimizers: Sequence[Optimizer],
) -> None:
    """Writes `training_state` and the tensors of `modules` and `optimizers` to `path`."""
    tensors = {
        f"{group}/{name}": value
        for group, module in modules.items()
        for name, value in module.state_dict().items()
    }
    for optimizer_index, optimizer in enumerate(optimizers):
        for index, state in optimizer.state_dict()["state"].items():
            tensors |= {f"{optimizer_index}/{index}/{name}": value for name, value in state.items()}
    metadata = {
        "format_version": str(FORMAT_VERSION),
        "training_state": msgspec.json.encode(training_state).decode(),
    }
    with write_file_atomically(path) as temporary_path:
        # Optimizer states may be views of one tensor, which safetensors rejects.
        copies = {
            name: value.clone(memory_format=torch.contiguous_format)
            for name, value in tensors.items()
        }
        save_file(copies, temporary_path, metadata)


def read_training_state(path: Path) -> TrainingState:
    """Returns the state in the checkpoint at `path`, upgraded to the current format."""
    try:
        with safe_open(path, "pt") as file:
            metadata = file.metadata()
        if int(metadata["format_version"]) > FORMAT_VERSION:
            raise ModelError(f"{path}: made by a newer unrain; upgrade to resume from it")
        return msgspec.convert(upgrade_training_state(metadata), TrainingState)
    except (SafetensorError, OSError, KeyError, TypeError, ValueError) as error:
        raise ModelError(f"{path}: not a readable checkpoint: {error}") from error


def restore_checkpoint(
    path: Path, modules: Mapping[str, nn.Module], optimizers: Sequence[Optimizer]
) -> None:
    """Loads the tensors of the checkpoint at `path` into `modules` and `optimizers`."""
    groups: dict[str, dict[str, Tensor]] = defaultdict(dict)
    for key, value in upgrade_checkpoint_tensors(load_file(path)).items():
        group, _, name = key.rpartition("/")
        groups[group][name] = value
    for group, module in modules.items():
        module.load_state_dict(groups.pop(group))
    for group, state in groups.items():
        optimizer_index, index = map(int, group.split("/"))
        optimizer = optimizers[optimizer_index]
        parameter = optimizer.param_groups[0]["params"][index]
        for name, value in state.items():
            # Fused optimizers need their state laid out in memory as the parameter is.
            layout = parameter if value.shape == parameter.shape else value
            restored = torch.empty_like(layout, device=parameter.device)
            optimizer.state[parameter][name] = restored.copy_(value)
