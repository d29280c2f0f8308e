"""Builds the model card of a finished training run."""

import hashlib
import subprocess
from contextlib import suppress
from pathlib import Path

import msgspec

from unrain.evaluation.evaluator import Scores
from unrain.networks.model import DerainNetwork
from unrain.runtime.card import (
    WEIGHTS_FILENAME,
    ModelCard,
    TrainingStage,
    read_card,
    resolve_model_directory,
)
from unrain.runtime.migrations import FORMAT_VERSION
from unrain.training.checkpoint import TrainingState
from unrain.training.recipe import DataSource, Recipe, Table
from unrain.training.source_settings import get_source_path

ATTRIBUTION_FILENAME = "attribution.txt"  # in a data directory: its authors and terms
PACKAGE_DIRECTORY = Path(__file__).parents[1]


def build_card(
    training_state: TrainingState,
    network: DerainNetwork,
    device: str,
    scores: Scores,
    best_step: int | None = None,
) -> ModelCard:
    """Returns the card of `network`, which `training_state` produced on `device`.

    `best_step` is the step whose weights validation selected, if it selected any.
    """
    recipe, recipe_table = training_state.recipe, _redact_recipe(training_state.recipe)
    attributions, stages, parent_sha256 = _collect_attributions(recipe), [], None
    if recipe.init_model:
        directory = resolve_model_directory(recipe.init_model)
        parent = read_card(directory)
        attributions, stages = parent.training_data | attributions, list(parent.training_stages)
        parent_sha256 = hashlib.sha256((directory / WEIGHTS_FILENAME).read_bytes()).hexdigest()
    stage = TrainingStage(
        steps=training_state.step,
        minutes=round(training_state.elapsed_seconds / 60, 1),
        core_hours=round(training_state.cpu_seconds / 3600, 2),
        device=device,
        recipe=recipe_table,
        commit=get_source_commit(),
        parent_sha256=parent_sha256,
        best_step=best_step,
    )
    return ModelCard(
        format_version=FORMAT_VERSION,
        architecture=recipe_table["network"],
        parameter_count=sum(parameter.numel() for parameter in network.parameters()),
        model_spec=network.model_spec,
        recipe=recipe_table,
        training_data=attributions,
        training_stages=(*stages, stage),
        scores={name: round(score, 4) for name, score in scores.items()},
    )


def get_source_commit() -> str | None:
    """Returns unrain's Git commit, with `-dirty` if modified, or None for an installed copy."""
    with suppress(OSError, subprocess.CalledProcessError):
        # The explicit root keeps Git from finding a repository around a virtual environment.
        root = PACKAGE_DIRECTORY.parents[1]
        command = ["git", "--git-dir=.git", "describe", "--always", "--dirty", "--abbrev=40"]
        output = subprocess.check_output(
            [*command, "--exclude=*"], cwd=root, stderr=subprocess.DEVNULL, text=True
        )
        return output.strip()
    return None


def redact_path(path: str) -> str:
    """Returns `path` if it is inside the working directory, and otherwise its last component."""
    parsed = Path(path)
    return parsed.name if parsed.is_absolute() or ".." in parsed.parts else parsed.as_posix()


def _redact_recipe(recipe: Recipe) -> Table:
    """Cards are published, so they must not contain the user's absolute paths."""
    table: Table = msgspec.to_builtins(recipe)
    data_sources = (source for sources in table["data"].values() for source in sources)
    for source in (*data_sources, *table["sources"].values()):
        if source.get("path"):
            source["path"] = redact_path(source["path"])
    table["init_model"] = recipe.init_model and redact_path(recipe.init_model)
    return table


def _collect_attributions(recipe: Recipe) -> dict[str, str]:
    """Returns each data set's `attribution`, or else that of the files in its directory."""
    data, attributions = recipe.data, dict[str, str]()
    sources = [DataSource(path) for path in map(get_source_path, recipe.sources.values()) if path]
    for source in (*data.backgrounds, *data.streak_layers, *data.pairs, *data.unlabeled, *sources):
        name, directory = Path(redact_path(source.path)), Path(source.path)
        files = [] if source.attribution else sorted(directory.rglob(ATTRIBUTION_FILENAME))
        attributions |= {
            (name / file.parent.relative_to(directory)).as_posix(): file.read_text("utf-8").strip()
            for file in files
        } or {name.as_posix(): source.attribution or "terms not stated"}
    return attributions
