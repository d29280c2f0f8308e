"""The kinds of sample sources."""

from pathlib import Path

import numpy as np
import pytest
from samples import make_panning_clip, write_video

from unrain import InputError
from unrain.networks.model import DerainNetwork
from unrain.training.data.decoding import decode_clip, read_clip_segment
from unrain.training.data.index import DataIndex, SampleShape
from unrain.training.data.real_rain import write_labeled_rain
from unrain.training.data.sources import sample_source
from unrain.training.data.supervised import StreakChunkDataset
from unrain.training.data.veil import VeilBatchDataset
from unrain.training.recipe import load_recipe

DATA = {"backgrounds": [{"path": "dry"}]}
STREAK_SOURCES = [
    {"kind": "synthetic", "flow_failure_probability": 1},
    {"kind": "motion-blur"},
    {"kind": "night", "path": "labeled"},
    {"kind": "snow", "path": "labeled"},
    {"kind": "transplant", "path": "labeled"},
    {"kind": "real", "path": "labeled"},
]
LENS_SOURCES = [{"kind": "lens-drops"}, {"kind": "lens-pairs", "path": "pairs"}]


@pytest.fixture
def labeled_rain(training_data):
    """A flat gray clip with streaks of 60 levels."""
    streaks = np.zeros((6, 80, 96), np.float32)
    for index, frame in enumerate(streaks):
        frame[:, 3 * index :: 19] = 60
    Path("labeled").mkdir()
    rainy = (100 + streaks[..., None]).repeat(3, 3).astype(np.uint8)
    write_labeled_rain(Path("labeled/clip.npz"), rainy, streaks, 1)


def create_dataset(recipe_name, **sources):
    recipe = load_recipe(recipe_name, data=DATA, sources=sources, crop_size=64)
    model_spec = DerainNetwork(recipe.network).model_spec
    data_index = DataIndex.open(recipe.data, model_spec, recipe.sources.values())
    return StreakChunkDataset(recipe, model_spec, data_index)


def draw_samples(recipe_name, source, count=8):
    dataset, rng = create_dataset(recipe_name, only=source), np.random.default_rng(0)
    shape = SampleShape(
        min(4, dataset.model_spec.frame_count), 64, dataset.model_spec.channel_count
    )
    arguments = dataset.sources[0], dataset.recipe.rain_distribution, dataset.data_index, shape, rng
    samples = np.array([sample_source(*arguments) for _ in range(count)], int)
    assert samples.shape == (count, 2, shape.frame_count, 64, 64, shape.channel_count)
    return samples[:, 0], samples[:, 1]


@pytest.mark.parametrize("recipe_name", ["photo", "video"])
@pytest.mark.parametrize("source", STREAK_SOURCES, ids=lambda source: source["kind"])
def test_streak_source_brightens_its_target(labeled_rain, recipe_name, source):
    rainy, target = draw_samples(recipe_name, source)
    brightened, darkened = (rainy - target > 10).mean(), (target - rainy > 10).mean()
    assert 0.002 < brightened < 0.6
    assert darkened < brightened / 3
    if source["kind"] == "real":
        assert target.std(axis=(1, 2, 3)).mean() < 3  # the flat scene under the streaks


@pytest.mark.parametrize("source", LENS_SOURCES, ids=lambda source: source["kind"])
def test_lens_source_changes_part_of_its_target(training_data, source):
    rainy, target = draw_samples("photo", source)
    assert 0.005 < (np.abs(rainy - target) > 10).mean() < 0.6


def test_sources_are_mixed_by_weight_and_can_keep_their_rain(training_data):
    rain = {"kind": "motion-blur"}
    dataset = create_dataset("photo", removed=rain, kept=rain | {"weight": 3, "keep_rain": True})
    windows = dataset.sample_windows(80, np.random.default_rng(0))
    kept_fraction = np.mean([np.array_equal(*np.split(window, 2, 2)) for window in windows])
    assert kept_fraction == pytest.approx(0.75, abs=0.12)


@pytest.mark.parametrize("is_veil_free", [True, False])
def test_veil_free_targets_differ_from_their_veiled_input(training_data, is_veil_free):
    rain = {"rain_free_probability": 1, "veil_probability": 1, "veil_free_targets": is_veil_free}
    rainy, target = draw_samples("dualrain", {"kind": "synthetic", "rain_distribution": rain})
    assert (
        target.std(axis=(1, 2, 3)).mean() > 1.1 * rainy.std(axis=(1, 2, 3)).mean()
    ) == is_veil_free


def test_unreadable_labels_are_reported(labeled_rain):
    with pytest.raises(InputError, match="no labeled rain"):
        create_dataset("photo", real={"kind": "real", "path": "dry"})
    Path("labeled/broken.npz").write_text("text")
    with pytest.raises(InputError, match=r"broken\.npz"):
        create_dataset("photo", real={"kind": "real", "path": "labeled"})


def test_only_veils_that_vary_with_depth_are_positives(training_data):
    recipe = load_recipe("photo", data=DATA, veil_batch_size=40)
    batch = VeilBatchDataset(recipe, 32, DataIndex([Path("dry/a.png").absolute()], []))[0]
    low, high = batch.transmission.flatten(1).aminmax(dim=1)
    assert (low < high).tolist() == batch.is_veiled.bool().tolist()
    negatives = low[batch.is_veiled == 0]
    assert (negatives == 1).any()
    assert (negatives < 0.9).any()  # flat grades


def test_clip_segment_starts_at_its_time_fraction(tmp_path):
    write_video(tmp_path / "clip.mp4", make_panning_clip(12))
    frames = decode_clip(tmp_path / "clip.mp4", 3)
    segment = read_clip_segment(tmp_path / "clip.mp4", 4, 32, 3, 0.5, 0, 0)
    np.testing.assert_array_equal(segment, frames[4:8, :32, :32])
