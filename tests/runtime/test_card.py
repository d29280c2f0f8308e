"""Strict decoding of model cards, and their upgrade from format version 1."""

import json
from pathlib import Path

import msgspec
import pytest
from safetensors.numpy import load_file

from unrain import ModelError
from unrain.core.model_spec import Postprocessing
from unrain.runtime.card import SHIPPED, encode_card, list_bundled_models, read_card
from unrain.runtime.migrations import FORMAT_VERSION, upgrade_weights
from unrain.runtime.torch_backend import load_network

VERSION_1_MODELS = Path(__file__).parents[1] / "fixtures/format_v1/models"


@pytest.mark.parametrize("name", list_bundled_models())
def test_bundled_model_is_stored_in_the_current_format(name):
    card = json.loads((SHIPPED / name / "card.json").read_text())
    assert card["format_version"] == FORMAT_VERSION
    weights = load_file(SHIPPED / name / "weights.safetensors")
    assert upgrade_weights(weights).keys() == weights.keys()


@pytest.mark.parametrize(
    ("directory", "table"),
    [(SHIPPED / "video", "model_spec"), (VERSION_1_MODELS / "video-unet", "contract")],
)
def test_unknown_model_spec_key_is_rejected(directory, table, tmp_path):
    card = json.loads((directory / "card.json").read_text())
    card[table]["refind"] = True
    (tmp_path / "card.json").write_text(json.dumps(card))
    with pytest.raises(ModelError, match="unknown field `refind`"):
        read_card(tmp_path)


@pytest.mark.parametrize(
    ("kind", "is_photo_model"),
    [("photo-unet", True), ("video-unet", False), ("transformer", False)],
)
def test_version_1_card_keeps_its_postprocessing(kind, is_photo_model):
    postprocessing = read_card(VERSION_1_MODELS / kind).model_spec.postprocessing
    assert msgspec.to_builtins(postprocessing) == {
        "multiscale_min_size": 320,
        "cluster_suppression": {"ratio": 2.5, "offset": 6} if is_photo_model else None,
        "faint_suppression": {"max_density": 1.8, "threshold": 8} if is_photo_model else None,
        "misalignment_limit": None,
    }


def test_pytorch_backend_takes_postprocessing_from_the_card(tmp_path):
    directory = (VERSION_1_MODELS / "photo-unet").copy(tmp_path / "model")
    card = read_card(directory)
    model_spec = msgspec.structs.replace(card.model_spec, postprocessing=Postprocessing())
    card = msgspec.structs.replace(card, model_spec=model_spec)
    (directory / "card.json").write_bytes(encode_card(card))
    assert load_network(directory).model_spec == model_spec
