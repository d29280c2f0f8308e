"""A complete training run: start or resume, fit, validate, and write the model directory."""

import time
from collections.abc import Callable
from pathlib import Path

import msgspec
import torch

from unrain.core.atomic_write import check_overwrite
from unrain.core.errors import OutputError, UsageError
from unrain.evaluation.evaluator import Evaluator, Scores
from unrain.networks.model import DerainNetwork
from unrain.pipeline.engine import Engine, EngineSettings
from unrain.runtime.card import CARD_FILENAME, ModelCard, resolve_model_directory
from unrain.runtime.torch_backend import TorchModel, load_network
from unrain.training.best_weights import BestWeights
from unrain.training.checkpoint import CHECKPOINT_FILENAME, TrainingState, read_training_state
from unrain.training.export import export_model
from unrain.training.provenance import build_card, redact_path
from unrain.training.recipe import Recipe
from unrain.training.trainer import ProgressCallback, Trainer, launch_fabric
from unrain.training.warm_start import (
    inherit_postprocessing,
    scale_residual_branches,
    transfer_weights,
)

EXPORT_SECONDS = 15.0  # of a time limit, reserved for writing the model
# The keys that a command line sets. The others may differ between releases of a built-in recipe.
COMMAND_LINE_KEYS = {"data", "init_model", "steps", "time_limit_minutes"}


def train_model(
    recipe: Recipe,
    directory: Path,
    *,
    device: str = "cpu",
    overwrite: bool = False,
    elapsed_seconds: float = 0.0,
    report: ProgressCallback = lambda training_state, scores: None,
    finalize_network: Callable[[DerainNetwork], Scores] = lambda network: {},
) -> ModelCard | None:
    """Trains `recipe` on `device` into `directory`, resuming from its checkpoint if it has one.

    `elapsed_seconds` of the time limit were spent before the call, or are reserved for
    `finalize_network`, which may change the trained network and returns scores for its card.
    `report` is called after each step. Under `torchrun`, only the first process writes the model,
    and the others return None.
    """
    start_time = time.monotonic() - elapsed_seconds
    state = load_or_create_state(recipe, directory, overwrite)
    recipe = state.recipe
    network = create_network(recipe, is_resumed=state.step > 0)
    fabric = launch_fabric(recipe, device)
    trainer = Trainer(state, network, directory, fabric)
    compute_scores = _create_validator(recipe, network, str(fabric.device))
    best_weights = BestWeights(network, directory, is_resumed=state.step > 0)
    keeps_best = recipe.keep_best and bool(recipe.data.validation)

    def validate() -> Scores:
        scores = compute_scores()
        if keeps_best:
            best_weights.update(scores, state.step)
        return scores

    # The first validation reveals a bad validation set early, and predicts the cost of the last.
    validation_start = time.monotonic()
    if fabric.is_global_zero:
        report(state, validate())
    now, seconds = time.monotonic(), None
    if recipe.time_limit_minutes:
        used_seconds = state.elapsed_seconds + (now - start_time)
        reserved_seconds = (now - validation_start) + EXPORT_SECONDS
        seconds = 60 * recipe.time_limit_minutes - used_seconds - reserved_seconds
    trainer.fit(seconds, validate, report)
    if not fabric.is_global_zero:
        return None

    scores = finalize_network(network) | validate()
    if keeps_best and best_weights.step != state.step:
        report(state, scores)
        best_weights.restore()
        scores = best_weights.scores
    card = build_card(state, network, device, scores, best_weights.step if keeps_best else None)
    export_model(network, card, directory)
    (directory / CHECKPOINT_FILENAME).unlink()
    best_weights.path.unlink(missing_ok=True)
    return card


def create_network(recipe: Recipe, is_resumed: bool = False) -> DerainNetwork:
    """Returns the network of `recipe`, with the weights of its `init_model` unless `is_resumed`."""
    torch.manual_seed(recipe.seed)
    network = DerainNetwork(recipe.network)
    scale_residual_branches(network, recipe.residual_init_scale)
    if not recipe.init_model:
        return network
    parent = load_network(resolve_model_directory(recipe.init_model))
    inherit_postprocessing(parent, network)
    random_parts = set() if is_resumed else transfer_weights(parent, network)
    if "detector" in random_parts and not recipe.trains_detector:
        raise UsageError(
            f"{recipe.init_model}: has no rain detector with the recipe's `detector_widths`; "
            "training a new one needs `batch_size` and `detector_weight` above 0"
        )
    if "veil" in random_parts and not recipe.trains_veil:
        raise UsageError(
            f"{recipe.init_model}: has no veil network with the recipe's `veil_width`; "
            "training a new one needs backgrounds (--dry) and `veil_batch_size` above 0"
        )
    return network


def load_or_create_state(recipe: Recipe, directory: Path, overwrite: bool) -> TrainingState:
    """Returns the unfinished run of `recipe` in `directory`, or a new run.

    Unless `overwrite`, raises OutputError if `directory` holds a model or another recipe's run.
    """
    if (directory / CHECKPOINT_FILENAME).exists():
        state = read_training_state(directory / CHECKPOINT_FILENAME)
        stored, requested = map(msgspec.structs.asdict, (state.recipe, recipe))
        changed = [key for key in requested if requested[key] != stored[key]]
        if state.is_from_version_1 and not overwrite:
            changed = [key for key in changed if key in COMMAND_LINE_KEYS]
        if not changed:
            return state
        if not overwrite:
            raise OutputError(
                f"{directory}: holds an unfinished run with other settings ({', '.join(changed)}); "
                "repeat its command to resume it, or pass --overwrite to start again"
            )
    check_overwrite(directory / CARD_FILENAME, overwrite)
    return TrainingState(recipe)


def _create_validator(recipe: Recipe, network: DerainNetwork, device: str) -> Callable[[], Scores]:
    engine = Engine(EngineSettings(device="cpu", threads=1), TorchModel(network, device))
    evaluator = Evaluator(engine, images_as_clips=network.model_spec.frame_count > 1)
    sets = {
        f"{redact_path(source.path)}/psnr_y": source.find_pairs()
        for source in recipe.data.validation
    }
    return lambda: {name: evaluator.evaluate(pairs).mean["psnr_y"] for name, pairs in sets.items()}
