"""Initialization from a trained model."""

from pathlib import Path

import pytest
import torch
from msgspec.structs import replace

from unrain import ModelError, UsageError
from unrain.networks.model import DerainNetwork
from unrain.networks.settings import PhotoSettings, VideoSettings
from unrain.runtime.card import SHIPPED
from unrain.runtime.torch_backend import load_network
from unrain.training import run
from unrain.training.recipe import load_recipe
from unrain.training.warm_start import transfer_weights

SMALL = {
    "widths": (8, 8, 8),
    "kernel_sizes": (1, 3, 3),
    "encoder_depths": (0, 1, 1),
    "decoder_depths": (1, 0),
}
LARGE = {
    "widths": (12, 8, 16, 8),
    "kernel_sizes": (3, 5, 3, 1),
    "encoder_depths": (1, 1, 2, 1),
    "decoder_depths": (1, 1, 1),
}
ONE_STEP = {"steps": 1, "crop_size": 32, "data": {"backgrounds": [{"path": "dry"}]}}


def create_random_network(settings):
    torch.manual_seed(0)
    network = DerainNetwork(settings).requires_grad_(False)
    for parameter in network.parameters():
        parameter.normal_(0, 0.1)
    return network


def test_warm_start_keeps_weights_and_training_stages(training_data, exported_weights):
    options = ONE_STEP | {"init_model": "video", "batch_size": 0}
    card = run.train_model(load_recipe("video", **options), Path("model"))
    bundled = load_network(SHIPPED / "video").state_dict()
    changed = {
        name.split(".")[0]
        for name in bundled
        if not torch.equal(bundled[name], exported_weights[0][name])
    }
    assert changed == {"veil"}
    assert len(card.training_stages) > 1
    assert len(card.training_data) > 1
    with pytest.raises(ModelError, match="not the recipe's"):
        run.train_model(load_recipe("photo", **options), Path("other"))


def test_initial_model_sets_the_network_and_settings_apply_on_top():
    bundled = load_network(SHIPPED / "photo-large").settings
    assert load_recipe("photo", init_model="photo-large").network == bundled
    recipe = load_recipe("photo", ["network.veil_width=6"], init_model="photo-large")
    assert recipe.network == replace(bundled, veil_width=6)
    with pytest.raises(UsageError, match="no veil network"):
        run.create_network(recipe)


@pytest.mark.parametrize("settings_class", [PhotoSettings, VideoSettings])
@pytest.mark.parametrize("old_detector", [(), (8, 8)])
@pytest.mark.parametrize("new_detector", [(), (8, 8), (4, 4, 4)])
def test_expanded_network_gives_the_same_output(settings_class, old_detector, new_detector):
    small = create_random_network(settings_class(**SMALL, detector_widths=old_detector))
    large = DerainNetwork(settings_class(**LARGE, detector_widths=new_detector))
    frames = torch.rand(1, small.model_spec.input_channel_count, 32, 32)
    keeps_detector = old_detector and old_detector == new_detector
    expected = small.streaks(frames, small.detector(frames).descriptor if keeps_detector else None)

    random_parts = transfer_weights(small, large)
    assert random_parts == ({"detector"} if new_detector and not keeps_detector else set())
    actual = large.streaks(frames, large.detector(frames).descriptor if new_detector else None)
    torch.testing.assert_close(actual, expected)
    actual.sum().backward()
    assert large.streaks.head.weight.grad[:, 8:].any()  # the new channels can learn
    with pytest.raises(ModelError, match="not the recipe's"):
        transfer_weights(large, small)


def test_warm_start_adds_and_removes_feedback():
    plain = create_random_network(PhotoSettings(**SMALL))
    wrapped = DerainNetwork(PhotoSettings(**SMALL, feedback_width=8))
    image = torch.rand(1, 3, 32, 32)
    transfer_weights(plain, wrapped)
    torch.testing.assert_close(wrapped.streaks(image), plain.streaks(image))

    for parameter in wrapped.streaks.parameters():  # as training would
        parameter.data += 0.01
    transfer_weights(wrapped, plain)
    torch.testing.assert_close(plain.streaks(image), wrapped.streaks.base(image))
    assert not torch.allclose(plain.streaks(image), wrapped.streaks(image), atol=1e-3)


def test_feedback_wraps_the_bundled_photo_model(training_data, exported_weights):
    recipe = load_recipe("photo", ["network.feedback_width=8"], init_model="photo", **ONE_STEP)
    run.train_model(recipe, Path("model"))
    bundled = load_network(SHIPPED / "photo").state_dict()["streaks.stem.weight"]
    assert torch.allclose(exported_weights[0]["streaks.base.stem.weight"], bundled, atol=1e-3)
