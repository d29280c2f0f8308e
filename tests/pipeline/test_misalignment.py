"""The limit on streaks where aligned frames disagree."""

import numpy as np
import pytest

from unrain.core.image import ImageView
from unrain.core.model_spec import MisalignmentLimit
from unrain.pipeline.misalignment import limit_misaligned_streaks


@pytest.mark.parametrize(("misaligned_width", "expected_level"), [(0, 60), (64, 20), (256, 60)])
def test_only_local_disagreement_limits_streaks(misaligned_width, expected_level):
    frames = np.full((5, 64, 256), 100, np.uint8)
    frames[2] = 160  # one bright frame is a streak, and no disagreement
    frames[0, :, :misaligned_width] = 80
    streaks = np.full((1, 64, 256), 60 / 255, np.float32)
    views = [ImageView(frame, 1 / 255) for frame in frames]
    limit_misaligned_streaks(streaks, views, MisalignmentLimit(threshold=3, max_streak=20))
    assert 255 * streaks[..., :40] == pytest.approx(expected_level, abs=1e-3)
    assert 255 * streaks[..., 96:] == pytest.approx(60, abs=1e-3)
