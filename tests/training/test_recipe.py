"""Recipe parsing and the built-in recipes."""

import pytest
import torch
from torch.utils.flop_counter import FlopCounterMode

from unrain import UsageError
from unrain.networks.model import DerainNetwork
from unrain.training.recipe import load_recipe


@pytest.mark.parametrize(
    ("setting", "named"),
    [
        ("color=1", "color"),
        ("rain_distribution.wet=1", "wet"),
        ("batch_size=many", "batch"),
        ("rain_distribution.rain_free_probability=2", "rain_free_probability"),
        ("crop_size=50", "crop"),
        ("network.decoder_depths=[]", "decoder"),
        ("sources.a={kind='hail'}", "hail"),
        ("sources.a={kind='snow'}", "needs `data.backgrounds`"),
        ("batch", "KEY=VALUE"),
    ],
)
def test_invalid_setting_is_rejected(setting, named):
    with pytest.raises(UsageError, match=named):
        load_recipe("photo", [setting])


def test_printed_recipe_loads_as_the_same_recipe(unrain, tmp_path):
    settings = ['sources={"a b"={kind="synthetic",rain_distribution={max_scale=2}}}', "seed=3"]
    directory = 'a "quoted" \u00e9'
    options = [f"--set={setting}" for setting in settings]
    path = tmp_path / "printed.toml"
    path.write_text(
        unrain("train", "video", "--dry", directory, *options, "--print-recipe").out, "utf-8"
    )
    expected = load_recipe("video", settings, data={"backgrounds": [{"path": directory}]})
    assert load_recipe(str(path)) == expected


def test_recipe_file_extends_another(tmp_path):
    path = tmp_path / "mine.toml"
    path.write_text('\ufeffextends = "video"\r\n[climate]\r\ndry = 0.5\r\n', "utf-8")
    recipe, base = load_recipe(str(path)), load_recipe("video")
    assert (
        recipe.rain_distribution.rain_free_probability,
        recipe.rain_distribution.veil_probability,
        recipe.network,
    ) == (
        0.5,
        base.rain_distribution.veil_probability,
        base.network,
    )


@pytest.mark.parametrize(("name", "budget"), [("photo", 35_000), ("video", 6_800)])
def test_networks_fit_their_compute_budget(name, budget):
    network = DerainNetwork(load_recipe(name).network)
    frames = torch.zeros(
        1, network.model_spec.frame_count * network.model_spec.channel_count, 64, 64
    )
    with FlopCounterMode(display=False) as counter:
        network.streaks(frames)
    assert counter.get_total_flops() / 2 / 64**2 < budget


@pytest.mark.parametrize(
    ("setting", "expected"),
    [
        ("good_enough=40", "`good_enough` was renamed to `psnr_soft_cap`"),
        ("climate.h264=0", "`climate.h264` was renamed to `rain_distribution.h264_probability`"),
        ("network={kernels=[3]}", "renamed to `network.kernel_sizes`"),
        ("data.pairs=[{path='a',share=1}]", "renamed to `data.pairs.sampling_probability`"),
    ],
)
def test_renamed_setting_names_the_new_key(setting, expected):
    with pytest.raises(UsageError, match=expected):
        load_recipe("photo", [setting])


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("format_version = 2\nbatch = 1", "renamed to `batch_size`"),
        ("batch = 1\nbatch_size = 2", "both `batch_size` and its former name"),
        ("format_version = 3", "format_version"),
    ],
)
def test_recipe_file_with_inconsistent_version_is_rejected(text, expected, tmp_path):
    path = tmp_path / "recipe.toml"
    path.write_text(f'extends = "photo"\n{text}')
    with pytest.raises(UsageError, match=expected):
        load_recipe(str(path))
