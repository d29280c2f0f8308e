"""Supervised samples."""

import numpy as np

from unrain.networks.model import DerainNetwork
from unrain.training.data.index import DataIndex
from unrain.training.data.pairs import swap_background
from unrain.training.data.supervised import StreakChunkDataset
from unrain.training.recipe import load_recipe


def test_upscaled_samples_are_smooth_and_of_crop_size(training_data):
    def measure_roughness(probability):
        settings = [f"upscale_probability={probability}"]
        recipe = load_recipe(
            "photo", settings, steps=4, data={"backgrounds": [{"path": "dry/a.png"}]}
        )
        model_spec = DerainNetwork(recipe.network).model_spec
        crops = np.array(
            StreakChunkDataset(recipe, model_spec, DataIndex.open(recipe.data, model_spec))[0],
            float,
        )
        assert crops.shape == (4, recipe.batch_size, recipe.crop_size, recipe.crop_size, 6)
        return np.abs(np.diff(crops, 2, axis=3)).mean() / np.abs(np.diff(crops, axis=3)).mean()

    assert measure_roughness(1) < 0.75 * measure_roughness(0)


def test_swap_background_keeps_the_streaks():
    clean = np.array([[[[250, 100, 0], [9, 9, 9]]]], np.uint8)
    rainy = np.array([[[[255, 160, 60], [9, 9, 9]]]], np.uint8)  # red has clipped
    moved, ground_truth = swap_background(
        rainy, clean, np.tile(np.float32([0, 0.2, 1]), (1, 1, 2, 1))
    )
    assert ground_truth.tolist() == [[[[0, 51, 255], [0, 51, 255]]]]
    assert moved.tolist() == [[[[60, 111, 255], [0, 51, 255]]]]
