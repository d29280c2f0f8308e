"""Adapts a video model to a user's own rainy footage, with Dual-Rain's two teachers."""

import shutil
import time
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np

from unrain.core.arrays import PixelArray
from unrain.core.atomic_write import write_file_atomically
from unrain.core.image import PlanarImage
from unrain.evaluation.evaluator import Scores
from unrain.media.image.png import write_png
from unrain.networks.model import DerainNetwork
from unrain.pipeline.engine import Engine, EngineSettings
from unrain.pipeline.stream import FrameProcessor, process_frames
from unrain.runtime.card import resolve_model_directory
from unrain.runtime.torch_backend import TorchModel, load_network
from unrain.training.adaptation.acceptance import ValidationMetrics, ValidationSet
from unrain.training.adaptation.backgrounds import write_backgrounds
from unrain.training.data.index import DataIndex
from unrain.training.recipe import Recipe
from unrain.training.run import load_or_create_state, train_model
from unrain.training.trainer import ProgressCallback

BACKGROUNDS_DIRECTORY, COMPARISON_FILENAME = "backgrounds", "before-after.png"


@dataclass(frozen=True)
class AdaptationResult:
    initial: ValidationMetrics
    adapted: ValidationMetrics

    @property
    def failed_checks(self) -> list[str]:
        """The failed acceptance checks. If there are any, the starting weights were written."""
        return self.adapted.list_failed_checks(self.initial)


def adapt_model(
    recipe: Recipe,
    directory: Path,
    *,
    device: str = "cpu",
    overwrite: bool = False,
    elapsed_seconds: float = 0.0,
    report: ProgressCallback = lambda run, scores: None,
) -> AdaptationResult:
    """Trains as `train_model` does, and keeps the new weights only if they pass validation.

    `recipe` must have `init_model` and unlabeled data. If its backgrounds include
    `directory / BACKGROUNDS_DIRECTORY`, those are generated from its clips. `device`, `overwrite`,
    `elapsed_seconds` and `report` are as for `train_model`.
    """
    start_time = time.monotonic() - elapsed_seconds
    assert recipe.init_model
    # Raises for an existing output before anything is written.
    load_or_create_state(recipe, directory, overwrite)
    clips = [Path(source.path) for source in recipe.data.unlabeled]
    makes_backgrounds = any(
        Path(source.path) == directory / BACKGROUNDS_DIRECTORY for source in recipe.data.backgrounds
    )
    if makes_backgrounds:
        write_backgrounds(clips, directory / BACKGROUNDS_DIRECTORY)
    initial_network = load_network(resolve_model_directory(recipe.init_model))
    validation_set = ValidationSet.from_clips(
        clips, DataIndex.open(recipe.data, initial_network.model_spec)
    )

    def evaluate_network(network: DerainNetwork) -> tuple[ValidationMetrics, list[PixelArray]]:
        engine = Engine(
            EngineSettings(veil=0, device="cpu", threads=1), TorchModel(network, device)
        )

        def derain(frames: Sequence[PixelArray]) -> list[PixelArray]:
            outputs = process_frames(
                FrameProcessor(engine, overlap=True), enumerate(map(PlanarImage.from_array, frames))
            )
            return [result.planes[0] for _, result in outputs]

        return validation_set.evaluate(derain)

    evaluation_start = time.monotonic()
    initial_metrics, initial_previews = evaluate_network(initial_network)
    results = []

    def accept_or_revert(network: DerainNetwork) -> Scores:
        metrics, previews = evaluate_network(network)
        results.append(AdaptationResult(initial_metrics, metrics))
        inputs = [frames[len(frames) // 2] for frames in validation_set.rainy]
        _write_comparison_grid(
            list(zip(inputs, initial_previews, previews, strict=True)),
            directory / COMPARISON_FILENAME,
        )
        if results[0].failed_checks:
            network.load_state_dict(initial_network.state_dict())
            metrics = initial_metrics
        return {f"unlabeled/{name}": value for name, value in asdict(metrics).items()}

    now = time.monotonic()
    # Reserves time for the final evaluation, which takes as long as the initial one.
    elapsed_seconds = (now - start_time) + (now - evaluation_start)
    train_model(
        recipe,
        directory,
        device=device,
        overwrite=overwrite,
        elapsed_seconds=elapsed_seconds,
        report=report,
        finalize_network=accept_or_revert,
    )
    if makes_backgrounds:
        shutil.rmtree(directory / BACKGROUNDS_DIRECTORY)
    return results[0]


def _write_comparison_grid(rows: list[tuple[PixelArray, ...]], path: Path) -> None:
    """Writes a row per segment: the input, the starting model's result and the adapted model's."""
    strips = [np.hstack(row) for row in rows]
    width = max(strip.shape[1] for strip in strips)
    image_grid = np.vstack([np.pad(s, [(0, 4), (0, width - s.shape[1]), (0, 0)]) for s in strips])
    with write_file_atomically(path) as temporary_path:
        write_png(image_grid, temporary_path, {}, None)
