"""Upgrades stored cards, recipes, weights and checkpoints from format version 1.

The functions work on plain dicts, before strict decoding. A value of an unexpected type passes
through unchanged, so that the decoder reports it.
"""

import json
import re
from collections.abc import Mapping
from typing import Any

FORMAT_VERSION = 2

Table = dict[str, Any]

_SOURCE_KEYS = {
    "credit": "attribution",
    "share": "sampling_probability",
    "dry_side": "ground_truth_side",
    "new_scenes": "background_swap_probability",
}
# For each recipe table, by its version 2 path: version 1 keys and their replacements.
RECIPE_KEYS = {
    "": {
        "start": "init_model",
        "batch": "batch_size",
        "veil_batch": "veil_batch_size",
        "crop": "crop_size",
        "minutes": "time_limit_minutes",
        "whole_pictures": "resize_to_crop",
        "enlarged": "upscale_probability",
        "reuse": "sample_reuse_factor",
        "optimiser": "optimizer",
        "warmup": "warmup_fraction",
        "decay": "lr_schedule",
        "good_enough": "psnr_soft_cap",
        "thoroughness": "residual_streak_weight",
        "workers": "num_workers",
        "pool": "replay_buffer_size",
        "compiled": "compile",
        "validations": "validation_count",
        "climate": "rain_distribution",
    },
    "data": {"dry": "backgrounds", "layers": "streak_layers", "unlabelled": "unlabeled"},
    "data.backgrounds": _SOURCE_KEYS,
    "data.streak_layers": _SOURCE_KEYS,
    "data.pairs": _SOURCE_KEYS,
    "data.unlabeled": _SOURCE_KEYS,
    "data.validation": _SOURCE_KEYS,
    "rain_distribution": {
        "dry": "rain_free_probability",
        "from_layers": "image_layer_probability",
        "stacked": "stacked_probability",
        "plain": "additive_only_probability",
        "sparse": "sparse_probability",
        "veil": "veil_probability",
        "large": "large_streak_probability",
        "h264": "h264_probability",
        "lamplit": "infrared_blob_probability",
        "drips": "near_drop_probability",
        "echo": "ghosting_probability",
    },
    "teachers": {
        "batch": "batch_size",
        "rates": "ema_rates",
        "views": "view_count",
        "confidence": "max_view_variance",
        "difference": "max_teacher_difference",
        "hard": "hard_augmentation",
        "easy": "easy_augmentation",
        "evidence": "use_temporal_median",
    },
    "feedback": {"staged": "two_stage_schedule"},
    "network": {
        "reach": "temporal_radius",
        "refined": "refine_flow",
        "kernels": "kernel_sizes",
        "encoder": "encoder_depths",
        "decoder": "decoder_depths",
        "statistics": "normalization_scope",
        "hidden": "mlp_width",
        "blocks": "block_count",
        "heads": "head_count",
        "frames": "frame_count",
        "patch": "patch_size",
        "window": "window_size",
    },
}
CARD_KEYS = {
    "contract": "model_spec",
    "parameters": "parameter_count",
    "compute": "training_stages",
}
MODEL_SPEC_KEYS = {
    "colour": "color_space",
    "before": "past_frame_count",
    "after": "future_frame_count",
    "gives": "output_frame_count",
    "multiple": "size_multiple",
    "thumbnail": "thumbnail_size",
    "tile": "max_tile_size",
    "refined": "refine_flow",
}
SCORE_PATTERNS = {
    r"^footage/rain_left$": "unlabeled/residual_rain",
    r"^footage/darkening$": "unlabeled/highlight_darkening",
    r"^footage/dry_psnr$": "unlabeled/rain_free_psnr",
    r"^fast-things(.*)/kept$": r"fast-objects\1/brightness_retained",
    r"/jump_levels$": "/max_brightness_step",
}
# Components of dotted tensor names. No version 2 network uses any of the old ones.
MODULE_NAMES = {
    "local": "local_encoder",
    "wide": "context_encoder",
    "scene": "global_mlp",
    "spread": "global_projection",
    "verdict": "airlight_logit_head",
    "first": "conv1",
    "second": "conv2",
    "free": "residual_head",
    "enter": "input_conv",
    "leave": "output_head",
    "weigh": "squeeze_excite",
    "correct": "correction_head",
    "at_half": "half_compensator",
    "at_quarter": "quarter_compensator",
    "half_size": "half_decoder",
    "quarter": "quarter_decoder",
    "project": "qkv_proj",
    "combine": "out_proj",
    "time": "time_embedding",
    "rows": "row_embedding",
    "columns": "column_embedding",
    "members": "models",
}
OPTIMIZER_STATE_KEYS = {
    "count": "step",
    "mean": "exp_avg",
    "square": "exp_avg_sq",
    "momentum": "momentum_buffer",
}


def upgrade_recipe(recipe: Table) -> Table:
    """Returns `recipe`, which may be partial, with version 2 keys.

    Raises ValueError if a table has both the old and the new name of a key.
    """
    return _upgrade_recipe_value(recipe, "")


def find_renamed_recipe_keys(value: Any, old_path: str = "", new_path: str = "") -> dict[str, str]:
    """Maps the dotted path of each version 1 key in a partial recipe to its version 2 path."""
    renamed: dict[str, str] = {}
    if isinstance(value, list):
        for item in value:
            renamed |= find_renamed_recipe_keys(item, old_path, new_path)
    elif isinstance(value, dict):
        for key, item in value.items():
            new_key = RECIPE_KEYS.get(new_path, {}).get(key, str(key))
            old, new = _join_path(old_path, key), _join_path(new_path, new_key)
            nested = find_renamed_recipe_keys(item, old, new)
            renamed |= nested or ({old: new} if key != new_key else {})
    return renamed


def upgrade_card(card: Table) -> Table:
    """Returns the contents of a `card.json` in the current format."""
    if card["format_version"] == FORMAT_VERSION:
        return card
    card = _rename_keys(card, CARD_KEYS) | {"format_version": FORMAT_VERSION}
    for key, path in (("architecture", "network"), ("recipe", "")):
        if key in card:
            card[key] = _upgrade_recipe_value(card[key], path)
    if isinstance(card.get("model_spec"), dict):
        spec = _rename_keys(card["model_spec"], MODEL_SPEC_KEYS)
        card["model_spec"] = {**spec, "postprocessing": _get_version_1_postprocessing(spec)}
    if isinstance(card.get("scores"), dict):
        card["scores"] = {_upgrade_score_name(k): value for k, value in card["scores"].items()}
    return card


def upgrade_weights[T](weights: Mapping[str, T]) -> dict[str, T]:
    """Returns a state dict of either version with version 2 names."""
    return {_upgrade_weight_name(name): tensor for name, tensor in weights.items()}


def upgrade_checkpoint_tensors[T](tensors: Mapping[str, T]) -> dict[str, T]:
    """Returns the `GROUP/NAME` tensors of a checkpoint of either version with version 2 names."""
    upgraded = {}
    for key, tensor in tensors.items():
        group, _, name = key.rpartition("/")
        is_optimizer_state = group[:1].isdigit()
        name = (
            OPTIMIZER_STATE_KEYS.get(name, name)
            if is_optimizer_state
            else _upgrade_weight_name(name)
        )
        upgraded[f"{group}/{name}"] = tensor
    return upgraded


def upgrade_training_state(metadata: Mapping[str, str]) -> Table:
    """Returns the training state in a checkpoint's `metadata`, in the current format."""
    if int(metadata["format_version"]) == FORMAT_VERSION:
        return json.loads(metadata["training_state"])
    state = _rename_keys(dict(json.loads(metadata["run"])), {"seconds": "elapsed_seconds"})
    return state | {"recipe": upgrade_recipe(state["recipe"]), "is_from_version_1": True}


def _get_version_1_postprocessing(spec: Table) -> Table:
    """Returns the steps that unrain 0.1.0 applied to every model with this `spec`."""
    postprocessing: Table = {"multiscale_min_size": 320}
    has_context = spec.get("past_frame_count") or spec.get("future_frame_count")
    if not has_context and spec.get("output_frame_count", 1) == 1:
        postprocessing["cluster_suppression"] = {"ratio": 2.5, "offset": 6.0}
        postprocessing["faint_suppression"] = {"max_density": 1.8, "threshold": 8.0}
    return postprocessing


def _upgrade_recipe_value(value: Any, path: str) -> Any:
    if isinstance(value, list):
        return [_upgrade_recipe_value(item, path) for item in value]
    if not isinstance(value, dict):
        return value
    table = _rename_keys(value, RECIPE_KEYS.get(path, {}))
    if not path:
        table.pop("veil_start", None)  # version 2 has no equivalent
    return {key: _upgrade_recipe_value(item, _join_path(path, key)) for key, item in table.items()}


def _rename_keys(table: Table, new_keys: Mapping[str, str]) -> Table:
    for old, new in new_keys.items():
        if old in table and new in table:
            raise ValueError(f"both `{new}` and its former name `{old}` are set")
    return {new_keys.get(key, key): value for key, value in table.items()}


def _upgrade_weight_name(name: str) -> str:
    return ".".join(MODULE_NAMES.get(part, part) for part in name.split("."))


def _upgrade_score_name(name: str) -> str:
    for pattern, replacement in SCORE_PATTERNS.items():
        name = re.sub(pattern, replacement, name)
    return name


def _join_path(path: str, key: str) -> str:
    return f"{path}.{key}" if path else key
