"""Model directories, checkpoints and recipes of format version 1 still load and resume."""

import json
import shutil
from pathlib import Path

import msgspec
import numpy as np
import pytest
from regression_media import make_clip, write_training_data
from safetensors.numpy import load_file
from samples import compute_psnr, load_image

from unrain import Derainer, OutputError
from unrain.networks.model import DerainNetwork
from unrain.runtime.migrations import upgrade_recipe
from unrain.runtime.torch_backend import load_network
from unrain.training import run
from unrain.training.checkpoint import read_training_state, save_checkpoint
from unrain.training.export import check_parity
from unrain.training.recipe import load_recipe
from unrain.training.trainer import Trainer, launch_fabric

FIXTURES = Path(__file__).parent / "fixtures/format_v1"
NETWORK_KINDS = ["photo-unet", "video-unet", "transformer"]
CHECKPOINT_RECIPES = {
    "soap": "photo-unet-plain",
    "muon-teachers": "video-unet",
    "adam": "transformer",
}


def load_fixture_recipe(name, *settings):
    return load_recipe(str(FIXTURES / f"recipes/{name}.toml"), settings)


def read_tensor_values(path):
    """Returns a checkpoint's tensors without their names, which a later format may change."""
    return sorted((tensor.shape, tensor.tobytes()) for tensor in load_file(path).values())


def assert_contains(actual, expected):
    """Asserts equality, but lets `actual` have keys that were added after version 1."""
    if isinstance(expected, dict):
        for key, value in expected.items():
            assert_contains(actual[key], value)
    else:
        assert actual == expected


@pytest.fixture
def training_data(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_training_data(tmp_path)
    monkeypatch.setattr(run, "export_model", lambda *arguments: None)  # slow, and tested elsewhere


@pytest.mark.parametrize("kind", NETWORK_KINDS)
def test_model_directory_gives_its_stored_output(kind):
    directory = FIXTURES / "models" / kind
    rainy, _ = make_clip(height=48, width=64)
    derainer = Derainer(directory, force_veil=True, device="cpu")
    output = derainer(rainy[2]) if kind == "photo-unet" else list(derainer.frames(rainy))[2]
    expected = load_image(FIXTURES / f"models/{kind}.png")
    assert not np.array_equal(expected, rainy[2])
    assert compute_psnr(output, expected) > max(55, compute_psnr(rainy[2], expected) + 10)


@pytest.mark.parametrize("kind", NETWORK_KINDS)
def test_model_weights_load_and_match_their_graphs(kind):
    directory = FIXTURES / "models" / kind
    network = load_network(directory)
    assert network.settings == load_fixture_recipe(kind).network
    check_parity(network, directory)


@pytest.mark.parametrize("name", CHECKPOINT_RECIPES)
def test_checkpoint_restores_every_tensor_and_resumes(name, training_data):
    fixture_path, directory = FIXTURES / f"checkpoints/{name}.safetensors", Path("model")
    directory.mkdir()
    shutil.copyfile(fixture_path, directory / "checkpoint.safetensors")
    recipe, state = load_fixture_recipe(CHECKPOINT_RECIPES[name]), read_training_state(fixture_path)

    trainer = Trainer(state, DerainNetwork(recipe.network), directory, launch_fabric(recipe, "cpu"))
    save_checkpoint(Path("restored.safetensors"), state, trainer.modules, trainer.optimizers)
    assert read_tensor_values("restored.safetensors") == read_tensor_values(fixture_path)

    steps = []
    run.train_model(recipe, directory, report=lambda state, scores: steps.append(state.step))
    assert steps == [3, 4, 5, 6]


def test_checkpoint_resumes_with_its_own_recipe_after_defaults_changed(tmp_path):
    shutil.copyfile(FIXTURES / "checkpoints/soap.safetensors", tmp_path / "checkpoint.safetensors")
    stored = load_fixture_recipe("photo-unet-plain")
    changed = msgspec.structs.replace(stored, optimizer="adam")
    assert run.load_or_create_state(changed, tmp_path, overwrite=False).recipe == stored
    with pytest.raises(OutputError, match="steps"):
        run.load_or_create_state(msgspec.structs.replace(stored, steps=9), tmp_path, False)


def test_recipe_with_every_key_parses_to_its_stored_values(monkeypatch):
    monkeypatch.chdir(FIXTURES)  # where its `start` is
    expected = json.loads((FIXTURES / "recipes/every-key.json").read_text())
    assert_contains(
        json.loads(msgspec.json.encode(load_fixture_recipe("every-key"))), upgrade_recipe(expected)
    )


def test_recipe_with_every_key_trains(training_data):
    # Compilation is too slow for a test.
    recipe = load_fixture_recipe(
        "every-key",
        "compile=false",
        "num_workers=0",
        "replay_buffer_size=0",
        "network.veil_width=0",
        f"init_model={FIXTURES / 'models/video-unet'}",
    )
    card = run.train_model(recipe, Path("model"))
    assert len(card.training_stages) == 2
    assert card.training_data["side-by-side"] == "pairs credit"


def test_rlnet_recipe_parses():
    network = load_fixture_recipe("rlnet").network
    assert (network.branch_width, network.detector, network.theta_1) == (16, "signed", 0.06)
