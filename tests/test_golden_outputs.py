"""Every bundled model gives its stored output. After changing weights, run `make golden`."""

from pathlib import Path

import numpy as np
import pytest
from regression_media import make_clip
from samples import compute_psnr, load_image, save_image

from unrain import Derainer
from unrain.runtime.card import list_bundled_models

GOLDEN_DIRECTORY = Path(__file__).parent / "fixtures/golden"
TRANSMISSIONS = {"streaks": 1.0, "veil": np.linspace(0.35, 0.9, 96)[:, None, None]}
FRAME_INDEX = 2
# In dB. These allow for rounding that differs between CPUs.
MAX_PSNR_CHANGE, MIN_PSNR_TO_GOLDEN = 0.03, 55


def assert_matches_golden(output, golden, clean):
    assert compute_psnr(output, clean) == pytest.approx(
        compute_psnr(golden, clean), abs=MAX_PSNR_CHANGE
    )
    assert compute_psnr(output, golden) > MIN_PSNR_TO_GOLDEN


@pytest.mark.parametrize("case", TRANSMISSIONS)
@pytest.mark.parametrize("model", list_bundled_models())
def test_output_matches_golden(model, case, pytestconfig):
    rainy, clean = make_clip(transmission=TRANSMISSIONS[case])
    output = list(Derainer(model, device="cpu").frames(rainy))[FRAME_INDEX]
    path = GOLDEN_DIRECTORY / f"{model}-{case}.png"
    if pytestconfig.getoption("--update-golden"):
        save_image(path, output, optimize=True)
    assert_matches_golden(output, load_image(path), clean[FRAME_INDEX])


@pytest.mark.parametrize("case", TRANSMISSIONS)
@pytest.mark.parametrize("model", list_bundled_models())
def test_loss_of_a_tenth_of_a_decibel_fails(model, case):
    golden = load_image(GOLDEN_DIRECTORY / f"{model}-{case}.png")
    clean = make_clip()[1][FRAME_INDEX]
    degraded = clean + (golden.astype(np.float32) - clean) * 10 ** (0.1 / 20)
    with pytest.raises(AssertionError):
        assert_matches_golden(degraded, golden, clean)
