"""The models that the page offers, each with a one-line description."""

from collections.abc import Sequence
from dataclasses import dataclass

from unrain.runtime.card import list_bundled_models, read_card, resolve_model_directory

AUTOMATIC = "automatic"
DESCRIPTIONS = {
    AUTOMATIC: "The photo model for photos, and the video model for clips.",
    "photo": "The default for photos. Processes a clip one frame at a time.",
    "photo-large": "For photos of dense or slanted rain.",
    "video": "The default for clips. Compares each frame with its neighbors.",
    "video-large": "For clips where detail matters more than speed.",
    "rlnet": "A small RLNet, for trying that paper's method on photos. Slow.",
    "dualrain": "A small video transformer, for trying the Dual-Rain paper's method.",
    "lens": "Removes drops on the lens or on glass, and no streaks.",
}


@dataclass(frozen=True)
class MenuEntry:
    """`model` is the value for `EngineSettings.model`."""

    model: str | None
    description: str
    photo_label: str  # of the model that really processes a photo
    video_label: str


def build_model_menu(user_models: Sequence[str]) -> dict[str, MenuEntry]:
    """Returns entries by label: automatic, the bundled models and the `user_models` directories."""
    models = {name: name for name in list_bundled_models()}
    for model in user_models:
        name = resolve_model_directory(model).resolve().name
        models[f"{model if f'{name} (yours)' in models else name} (yours)"] = model
    menu = {AUTOMATIC: MenuEntry(None, DESCRIPTIONS[AUTOMATIC], "photo", "video")}
    for label, model in models.items():
        card = read_card(resolve_model_directory(model))
        is_video_model = card.model_spec.frame_count > 1
        summary = f"A {'video' if is_video_model else 'photo'} model"
        description = DESCRIPTIONS.get(label, f"{summary} of {card.parameter_count:,} parameters.")
        menu[label] = MenuEntry(model, description, "photo" if is_video_model else label, label)
    return menu
