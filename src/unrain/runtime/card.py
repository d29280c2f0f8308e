"""A model directory and its `card.json`."""

from pathlib import Path
from typing import Annotated, Any

import msgspec
from msgspec import Meta, Struct

from unrain.core.errors import ModelError
from unrain.core.model_spec import ModelSpec
from unrain.runtime.migrations import FORMAT_VERSION, upgrade_card

# The directory of the bundled models. docs/models.md documents this name and import path.
SHIPPED = Path(__file__).parents[1] / "weights"
CARD_FILENAME, WEIGHTS_FILENAME = "card.json", "weights.safetensors"
STREAKS_GRAPH_FILENAME, VEIL_GRAPH_FILENAME = "streaks.onnx", "veil.onnx"
DETECTOR_GRAPH_FILENAME = "detector.onnx"


class TrainingStage(Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    """One training run. A model's stages are its own and those of the models it started from."""

    steps: int
    minutes: float
    core_hours: float
    device: str
    recipe: dict[str, Any] | None = None  # with every key resolved
    commit: str | None = None  # of unrain's source
    parent_sha256: str | None = None  # of the initial model's weights file
    best_step: int | None = None  # the step whose weights validation selected


class ModelCard(Struct, frozen=True, forbid_unknown_fields=True):
    format_version: int
    architecture: dict[str, Any]
    parameter_count: int
    model_spec: ModelSpec
    recipe: dict[str, Any]  # of the last stage
    training_data: dict[str, str]  # each set of every stage, with its makers and terms
    training_stages: tuple[TrainingStage, ...]
    scores: dict[str, float]


class _VersionHeader(Struct):
    format_version: Annotated[int, Meta(ge=1)]


def list_bundled_models() -> list[str]:
    return sorted(path.parent.name for path in SHIPPED.glob(f"*/{CARD_FILENAME}"))


def resolve_model_directory(model: str | Path) -> Path:
    """Returns the directory of the bundled model named `model`, or else `model` as a path."""
    if isinstance(model, str) and model in list_bundled_models():
        return SHIPPED / model
    if not (Path(model) / CARD_FILENAME).is_file():
        names = ", ".join(list_bundled_models())
        raise ModelError(
            f"{model}: neither a folder with a {CARD_FILENAME} nor a shipped model ({names})"
        )
    return Path(model)


def read_card(directory: Path) -> ModelCard:
    path = directory / CARD_FILENAME
    try:
        card = msgspec.json.decode(path.read_text("utf-8-sig"), type=dict[str, Any])
        version = msgspec.convert(card, _VersionHeader).format_version
        if version > FORMAT_VERSION:
            raise ModelError(
                f"{directory}: this model has a newer format ({version}) than this unrain reads "
                f"({FORMAT_VERSION}); upgrade unrain"
            )
        return msgspec.convert(upgrade_card(card), ModelCard)
    except (OSError, ValueError) as error:
        raise ModelError(f"{path}: not a readable model card: {error}") from error


def encode_card(card: ModelCard) -> bytes:
    return msgspec.json.format(msgspec.json.encode(card)) + b"\n"
