"""Composition of the output."""

from functools import cache

import numpy as np
import pytest
from samples import add_rain

from unrain import Derainer
from unrain.core.color import get_ycbcr_encoding
from unrain.core.image import PlanarImage
from unrain.core.veil import Veil
from unrain.pipeline.compose import apply_mask, compose_output

derainer = cache(Derainer)


@pytest.mark.parametrize(
    ("streaks", "veil", "expected"),
    [
        (1, 1, (0.7 - 0.1 - 0.4) / 0.5),
        (0.5, 0.5, (0.7 - 0.05 - 0.2) / 0.75),
        (1, 0, 0.6),
        (0, 0, 0.7),
    ],
)
def test_composition_matches_known_values(streaks, veil, expected):
    """I = 0.7, S = 0.1, t = 0.5 and A = 0.8, in RGB and in limited-range Y'CbCr."""
    layer = [(np.full((4, 4), 0.1, np.float32), np.ones(3, np.float32))]
    actual = Veil(np.full((2, 2), 0.5, np.float32), np.full(3, 0.8, np.float32))
    rgb = PlanarImage.from_array(np.full((4, 4, 3), 0.7, np.float32))
    chroma = np.full((2, 2), 512, np.uint16)
    ycbcr = PlanarImage(
        (np.full((4, 4), 677, np.uint16), chroma, chroma), get_ycbcr_encoding(10, False)
    )
    for image in (rgb, ycbcr):
        assert compose_output(image, layer, actual, streaks, veil).to_rgb() == pytest.approx(
            expected, abs=2e-3
        )


def test_chroma_is_restored_on_saturated_colors():
    ground_truth = [np.full((96, 128, 3), (190, 30, 20), np.uint8)] * 5
    rainy = add_rain(ground_truth)

    def faded(frame):
        return np.abs(frame[..., 0].astype(int) - frame[..., 1] - 160).mean()

    assert faded(list(derainer(veil=0).frames(rainy))[2]) < faded(rainy[2]) / 1.5


@pytest.mark.parametrize(("dtype", "peak"), [(np.uint8, 255), (np.uint16, 65535), (np.float32, 1)])
def test_soft_mask_blends_the_input_with_the_result(dtype, peak):
    before, after = (PlanarImage.from_array(np.full((2, 3, 3), v, dtype)) for v in (peak, 0))
    (plane,) = apply_mask(before, after, np.tile(np.uint8([0, 51, 255]), (2, 1))).planes
    assert plane.dtype == dtype
    assert plane[0, :, 0] / peak == pytest.approx([0, 0.2, 1])
