"""The training loop."""

import math
import os
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import torch
from lightning.fabric import Fabric
from torch import nn
from torch.utils.tensorboard import SummaryWriter

from unrain.core.errors import ModelError, UsageError
from unrain.evaluation.evaluator import Scores
from unrain.networks.model import DerainNetwork
from unrain.training.adaptation.teachers import Teachers
from unrain.training.checkpoint import (
    CHECKPOINT_FILENAME,
    TrainingState,
    restore_checkpoint,
    save_checkpoint,
)
from unrain.training.data.loader import StepLoader, StepSamples
from unrain.training.data.veil import VeilBatch
from unrain.training.losses.objective import (
    Batch,
    Losses,
    Objective,
    SupervisedBatch,
    to_tensor,
)
from unrain.training.optimizers.factory import make_optimizers
from unrain.training.recipe import Recipe
from unrain.training.schedules import compute_learning_rate

LOG_STEPS, COMPILE_WARMUP_STEPS = 100, 3
DESCRIPTOR_DROPOUT = 0.06  # so that the streak network also works without a descriptor
ProgressCallback = Callable[[TrainingState, Scores], None]


def launch_fabric(recipe: Recipe, device: str) -> Fabric:
    """Starts one process on `device`, or under `torchrun` this process's part in DDP."""
    accelerator, _, index = device.partition(":")
    world_size = int(os.environ.get("WORLD_SIZE", 1))
    local_size = int(os.environ.get("LOCAL_WORLD_SIZE", 1))
    batch_sizes = recipe.batch_size, recipe.teachers.batch_size * bool(recipe.data.unlabeled)
    if any(batch_size % world_size for batch_size in batch_sizes):
        raise UsageError(f"each `batch_size` must be a multiple of the {world_size} processes")
    fabric = Fabric(
        accelerator=accelerator,
        strategy="ddp" if world_size > 1 else "auto",
        devices=[int(index)] if index else local_size,
        num_nodes=world_size // local_size,
        precision=recipe.precision,
    )
    fabric.launch()
    return fabric


class Trainer:
    """Trains `network` from `state` to the end of its recipe, with files in `directory`."""

    def __init__(
        self, state: TrainingState, network: DerainNetwork, directory: Path, fabric: Fabric
    ) -> None:
        self.state, self.network, self.directory, self.fabric = state, network, directory, fabric
        self.recipe = recipe = state.recipe
        self.loader = StepLoader(recipe, network.model_spec, directory, fabric)
        if not recipe.batch_size and not recipe.trains_veil:
            raise UsageError(
                "nothing to train: `batch_size` is 0, and the veil network gets no samples"
            )
        if recipe.data.unlabeled and network.model_spec.frame_count == 1:
            raise UsageError("`data.unlabeled` needs a video network")

        network.to(fabric.device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        self.teachers = Teachers(network, recipe) if recipe.data.unlabeled else None
        self.modules: dict[str, nn.Module] = {"network": network}
        if self.teachers:
            self.modules["teachers"] = self.teachers
        network.streaks.requires_grad_(bool(recipe.batch_size))
        if network.detector:
            network.detector.requires_grad_(recipe.trains_detector)
        if network.veil:
            network.veil.requires_grad_(recipe.trains_veil)
        self.parameter_groups = [list(part.parameters()) for part in network.children()]
        self.objective = fabric.setup_module(Objective(network, recipe))
        self.optimizers = make_optimizers(network, recipe)
        if state.step:
            restore_checkpoint(directory / CHECKPOINT_FILENAME, self.modules, self.optimizers)

    def fit(
        self, seconds: float | None, validate: Callable[[], Scores], report: ProgressCallback
    ) -> None:
        """Trains to the recipe's last step, or fits the rest of the schedule into `seconds`.

        Calls `validate` as often as the recipe says, and `report` after each step.
        """
        start_time = time.monotonic()
        with self.loader.open(self.state.step) as samples:
            steps = self._run_steps(samples, start_time, seconds)
            if self.fabric.is_global_zero:
                self._monitor_steps(steps, validate, report)
            else:
                for _ in steps:
                    pass

    def _monitor_steps(
        self, steps: Iterator[Losses], validate: Callable[[], Scores], report: ProgressCallback
    ) -> None:
        """Logs, validates and saves checkpoints between `steps`."""
        state, interval_count = self.state, self.recipe.validation_count + 1
        interval, save_time = int(state.progress * interval_count), time.monotonic()
        recent: list[Losses] = []
        with SummaryWriter(self.directory / "logs", purge_step=state.step + 1) as writer:
            for losses in steps:
                recent.append(losses)
                is_done, scores = state.progress >= 1, {}
                if is_done or len(recent) == LOG_STEPS:
                    for name in losses:
                        scores[name] = torch.stack([each[name] for each in recent]).mean().item()
                    recent = []
                if not is_done and interval != (interval := int(state.progress * interval_count)):
                    scores |= validate()
                for name, value in scores.items():
                    writer.add_scalar(name, value, state.step)
                report(state, scores)
                if is_done or time.monotonic() - save_time >= self.recipe.checkpoint_seconds:
                    path = self.directory / CHECKPOINT_FILENAME
                    save_checkpoint(path, state, self.modules, self.optimizers)
                    save_time = time.monotonic()

    def _run_steps(
        self, samples: Iterator[StepSamples], start_time: float, seconds: float | None
    ) -> Iterator[Losses]:
        """Trains, updates `state`, and yields the losses after each step."""
        state, recipe = self.state, self.recipe
        torch.backends.cudnn.benchmark = recipe.compile
        torch.set_flush_denormal(True)  # closed gates give denormals, which are slow on CPUs
        last_time, last_cpu_time = start_time, time.process_time()
        end_time, first_progress = start_time + (seconds or 0), state.progress
        last_compiling_step = state.step + COMPILE_WARMUP_STEPS * recipe.compile
        while state.progress < 1:
            losses = self._train_step(next(samples))
            now, cpu_now = time.monotonic(), time.process_time()
            state.step += 1
            state.elapsed_seconds += now - last_time
            state.cpu_seconds += (cpu_now - last_cpu_time) * self.fabric.world_size
            last_time, last_cpu_time = now, cpu_now
            if seconds is None:
                state.progress = state.step / recipe.steps
            else:
                if state.step <= last_compiling_step:  # which would otherwise consume the warmup
                    start_time = now
                # All processes use the first one's clock.
                fraction = self.fabric.broadcast(
                    (now - start_time) / max(end_time - start_time, 1e-3)
                )
                state.progress = min(1.0, first_progress + (1 - first_progress) * fraction)
            yield losses

    def _build_batch(self, samples: StepSamples) -> Batch:
        recipe, fabric, step = self.recipe, self.fabric, self.state.step
        batch = Batch()
        if samples.supervised is not None:
            pairs = to_tensor(samples.supervised, fabric.device)
            pairs = pairs.flip(3) if step % 2 else pairs
            frames, target = pairs.tensor_split([self.network.model_spec.input_channel_count], 1)
            draws = np.random.default_rng([recipe.seed, 5, step]).random((recipe.batch_size, 1))
            is_kept = draws[fabric.global_rank :: fabric.world_size] > DESCRIPTOR_DROPOUT
            batch.supervised = SupervisedBatch(frames, target, torch.from_numpy(is_kept).to(pairs))
        if self.teachers and samples.unlabeled is not None:
            rng = np.random.default_rng([recipe.seed, 3, step, fabric.global_rank])
            unlabeled = to_tensor(samples.unlabeled, fabric.device)
            with fabric.autocast():
                batch.pseudo_labeled = self.teachers.build_pseudo_labeled_batch(unlabeled, rng)
        if samples.veil is not None:
            batch.veil = VeilBatch(*(tensor.to(fabric.device) for tensor in samples.veil))
        return batch

    def _train_step(self, samples: StepSamples) -> Losses:
        state, batch = self.state, self._build_batch(samples)
        losses: Losses = self.objective(batch, state.progress)
        self.fabric.backward(torch.stack(list(losses.values())).sum())
        max_norm = math.inf if self.recipe.optimizer == "adam" else 1.0
        norms = [nn.utils.clip_grad_norm_(group, max_norm) for group in self.parameter_groups]
        for optimizer in self.optimizers:
            optimizer.param_groups[0]["lr"] = compute_learning_rate(self.recipe, state.progress)
            optimizer.step()
            optimizer.zero_grad()
        if not all(map(math.isfinite, norms)):  # last, since reading them waits for a GPU
            raise ModelError(f"training diverged at step {state.step}; try a lower `learning_rate`")
        if self.teachers:
            self.teachers.update_ema(self.network)
        if batch.pseudo_labeled:
            losses["mask/kept"] = batch.pseudo_labeled.mask.float().mean()
        return {name: loss.detach().clone() for name, loss in losses.items()}
