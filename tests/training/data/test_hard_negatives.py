"""Augmentations that resemble rain."""

import numpy as np
import pytest

from unrain.training.data.hard_negatives import (
    add_flash,
    add_highlights,
    add_moving_occluder,
    add_poles,
    add_railing,
    measure_vertical_detail,
)


@pytest.mark.parametrize("seed", range(4))
def test_occluder_moves_and_flash_lasts_one_frame(seed):
    image, rng = np.full((5, 48, 48, 1), 200, np.uint8), np.random.default_rng(seed)
    passed = add_moving_occluder(image, np.zeros_like(image[0]), rng)
    assert (passed[2] != image[2]).mean() > 0.05
    assert (passed[0] != passed[4]).mean() > 0.05
    lit = add_flash(image, rng)
    assert (lit >= image).all()
    assert (lit != image).any((1, 2, 3)).sum() == 1


def test_highlights_only_brighten_and_cover_few_pixels():
    flat = np.full((1, 128, 128, 3), 60, np.uint8)
    drawn = np.array([add_highlights(flat, np.random.default_rng(seed)) for seed in range(10)])
    assert drawn.min() == 60
    assert 0.001 < (drawn > 80).mean() < 0.05


@pytest.mark.parametrize("add", [add_poles, add_railing])
@pytest.mark.parametrize("channels", [1, 3])
def test_bars_are_vertical(add, channels):
    flat = np.full((1, 64, 64, channels), 100, np.uint8)
    drawn = [add(flat, np.random.default_rng(seed)) for seed in range(20)]
    assert {(each.shape, each.dtype) for each in drawn} == {(flat.shape, flat.dtype)}
    across, down = (
        sum(measure_vertical_detail(s.swapaxes(1, axis)) for s in drawn) for axis in (1, 2)
    )
    assert across > 1.5 * down > 0
