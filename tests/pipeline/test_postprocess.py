"""Suppression of false positives."""

import numpy as np
import pytest

from unrain.core.image import ImageView
from unrain.core.model_spec import ClusterSuppression, FaintSuppression, ModelSpec, Postprocessing
from unrain.pipeline.multiscale import detect_rain_multiscale, predict_streaks
from unrain.pipeline.postprocess import suppress_dense_clusters, suppress_faint_streaks
from unrain.runtime.card import SHIPPED, read_card


@pytest.mark.parametrize(("elsewhere", "kept"), [(0, 0), (0.002, 0), (0.01, 0.015)])
def test_faint_streak_is_kept_only_among_other_streaks(elsewhere, kept):
    streaks = np.full((3, 300, 400), elsewhere, np.float32)
    streaks[:, 30:290, 100], streaks[:, 30:90, 300] = 0.015, 0.2
    suppress_faint_streaks(streaks, FaintSuppression(max_density=1.8, threshold=8))
    assert streaks[:, 30:290, 100] == pytest.approx(kept, abs=1e-6)
    assert streaks[:, 30:90, 300] == pytest.approx(0.2, rel=0.03)


@pytest.mark.parametrize(("elsewhere", "kept"), [(0.01, 0), (0.1, 0.2)])
def test_dense_cluster_is_kept_only_in_heavy_rain(elsewhere, kept):
    streaks = np.full((3, 300, 400), elsewhere, np.float32)
    streaks[:, 100:170, 100:170] = 0.2
    streaks[:, 30:90, 300:303] = 0.25  # a lone bright streak is no clump
    suppress_dense_clusters(streaks, ClusterSuppression(ratio=2.5, offset=6))
    assert streaks[:, 110:160, 110:160] == pytest.approx(kept)
    assert streaks[:, 30:90, 300:303] == pytest.approx(0.25)


class ConstantModel:
    """Predicts the same faint value everywhere, and records the input heights."""

    batch_pixels = 1

    def __init__(self, postprocessing):
        self.model_spec = ModelSpec("rgb", 0, 0, False, 1, 0, 0, postprocessing=postprocessing)
        self.input_heights = []

    def predict_streaks(self, frames, descriptor):
        self.input_heights.append(frames.shape[2])
        return np.full_like(frames, 0.5 / 255)


@pytest.mark.parametrize(
    ("postprocessing", "expected_heights", "expected_level"),
    [
        (Postprocessing(), [64], 0.5),
        (Postprocessing(multiscale_min_size=32), [64, 32], 1.0),
        (Postprocessing(faint_suppression=FaintSuppression(1.8, 8)), [64], 0.0),
    ],
)
def test_only_declared_steps_run(postprocessing, expected_heights, expected_level):
    model = ConstantModel(postprocessing)
    views = [ImageView(np.zeros((64, 64, 3), np.float32))]
    streaks = predict_streaks(model, views, detect_rain_multiscale(model, views))
    assert model.input_heights == expected_heights
    np.testing.assert_allclose(255 * streaks, expected_level, atol=1e-4)


@pytest.mark.parametrize("name", ["rlnet", "dualrain"])
def test_paper_models_declare_no_postprocessing(name):
    assert read_card(SHIPPED / name).model_spec.postprocessing == Postprocessing()
