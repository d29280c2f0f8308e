"""Veil estimation."""

from types import SimpleNamespace

import numpy as np
import pytest

from unrain.core.image import PlanarImage
from unrain.core.veil import Veil
from unrain.pipeline.compose import compose_output
from unrain.pipeline.veil import VeilEstimate, aggregate_veil_estimates, estimate_veil


def test_overestimated_airlight_does_not_darken_highlights():
    guess = np.full((1, 1, 12, 12), 0.6, np.float32), np.ones((1, 3), np.float32), np.ones((1, 1))
    model = SimpleNamespace(
        model_spec=SimpleNamespace(thumbnail_size=96, frame_count=1), predict_veil=lambda _: guess
    )
    pixels = np.full((96, 96, 3), 0.5, np.float32)
    pixels[:20] = 0.8
    image = PlanarImage.from_array(pixels)
    veil = estimate_veil(model, image, np.zeros((3, 96, 96), np.float32), force=True).veil
    lifted = compose_output(image, [], veil, 1, 1).to_rgb()
    assert lifted[:20] == pytest.approx(0.8, abs=1e-4)  # and not (0.8 - 0.4) / 0.6
    assert lifted[20:] == pytest.approx((0.5 - 0.4) / 0.5, abs=1e-4)


def test_veil_strength_follows_streak_coverage():
    rainy = VeilEstimate(1, Veil(np.full((2, 2), 0.6, np.float32), np.ones(3, np.float32)))
    assert aggregate_veil_estimates([VeilEstimate()], [1]) is None
    veil = aggregate_veil_estimates([VeilEstimate(), rainy], [3, 1])
    assert veil.transmission == pytest.approx(0.9)
    assert aggregate_veil_estimates([rainy] * 2, [1, 2]).transmission == pytest.approx(0.6)
    assert aggregate_veil_estimates([VeilEstimate(0, rainy.veil)], [1]) is None


@pytest.mark.parametrize(("force", "near", "far"), [(False, 1.0, 0.75**1.6), (True, 0.8, 0.6)])
def test_only_force_removes_the_uniform_part_and_the_color_of_a_veil(force, near, far):
    transmission = np.repeat(np.float32([0.6, 0.8]), 72).reshape(1, 1, 12, 12)
    output = transmission, np.float32([[0.7, 0.8, 0.75]]), np.full((1, 1), 9)
    model = SimpleNamespace(
        model_spec=SimpleNamespace(thumbnail_size=96, frame_count=1), predict_veil=lambda _: output
    )
    image = PlanarImage.from_array(np.full((96, 96, 3), 0.9, np.float32))
    veil = estimate_veil(model, image, np.full((3, 96, 96), 0.05, np.float32), force=force).veil
    assert veil.transmission[[0, -1], 0] == pytest.approx([far, near])
    assert veil.airlight == pytest.approx([0.7, 0.8, 0.75] if force else [0.75] * 3)
