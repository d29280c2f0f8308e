"""Gating by the rain detector, with a mock model for which a bright frame is a rainy one."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from unrain.core.image import PlanarImage
from unrain.core.model_spec import DESCRIPTOR_SIZE, ModelSpec
from unrain.pipeline.engine import Engine, EngineSettings
from unrain.pipeline.stream import FrameProcessor, process_frames

DRY, RAINY, STREAK_LEVELS = 100, 102, 20  # too close to be a scene cut


class MockModel:
    batch_pixels = 1

    def __init__(self, radius=2):
        self.model_spec = ModelSpec("luma", radius, radius, True, 1, 0, 0, detector_tile_size=16)
        self.streak_call_count = 0

    def detect_rain(self, frames):
        levels = 255 * frames[:, frames.shape[1] // 2].mean((1, 2))[:, None]
        return np.zeros((len(frames), DESCRIPTOR_SIZE), np.float32), np.where(levels > 101, 9, -9)

    def predict_streaks(self, frames, descriptor):
        self.streak_call_count += 1
        return np.full_like(frames[:, :1], STREAK_LEVELS / 255)


def make_image(level, shape=(16, 32)):
    return PlanarImage.from_array(np.full(shape, level, np.uint8))


def make_processor(model, **options):
    return FrameProcessor(Engine(EngineSettings(threads=2, **options), model), overlap=True)


def derain_levels(model, levels, **options):
    frames = enumerate(map(make_image, levels))
    return [result for _, result in process_frames(make_processor(model, **options), frames)]


def test_dry_frames_pass_unchanged_without_the_streak_network():
    results = derain_levels(model := MockModel(), [DRY] * 30)
    assert {(result.rain_level, *np.unique(result.planes[0])) for result in results} == {(0, DRY)}
    assert model.streak_call_count == 0


def test_rain_that_starts_within_a_shot_fades_in():
    results = derain_levels(MockModel(), [DRY] * 50 + [RAINY] * 50)
    levels = np.array([result.rain_level for result in results])
    assert not levels[:50].any()
    assert levels[80:].min() == 1
    assert 0 <= np.diff(levels).min() <= np.diff(levels).max() <= 0.25
    removed = [RAINY - int(result.planes[0][0, 0]) for result in results[50:]]
    assert removed == pytest.approx(STREAK_LEVELS * levels[50:], abs=0.51)


def test_each_shot_has_its_own_rain_level_from_its_first_frame():
    results = derain_levels(MockModel(), [20] * 11 + [200] * 10 + [20] * 5)
    assert [result.rain_level for result in results] == [0] * 11 + [1] * 10 + [0] * 5


def test_one_false_probe_changes_no_frame():
    results = derain_levels(MockModel(), [DRY] * 40 + [RAINY] + [DRY] * 40)
    assert not any(result.rain_level for result in results)


@pytest.mark.parametrize("option", ["assume_rain", "force_veil"])
def test_option_overrides_the_detector(option):
    results = derain_levels(MockModel(), [DRY] * 3, **{option: True})
    assert [result.planes[0][0, 0] for result in results] == [DRY - STREAK_LEVELS] * 3


@pytest.mark.parametrize(("rainy_width", "expected"), [(0, 0), (16, 1), (32, 1)])
def test_rain_in_a_part_of_a_photo_counts(rainy_width, expected):
    image = make_image(DRY)
    image.planes[0][:, :rainy_width] = RAINY
    assert Engine(EngineSettings(), MockModel(radius=0)).derain(image).rain_level == expected


@settings(max_examples=5)
@given(st.lists(st.sampled_from([DRY, RAINY]), min_size=16, max_size=16), st.integers(90, 125))
def test_a_resumed_run_equals_an_uninterrupted_one(runs, index):
    levels, model = np.repeat(runs, 8), MockModel()
    required = make_processor(model).get_required_frames(index)
    resumed = derain_levels(model, levels[required.start : required.stop])[index - required.start]
    assert required.start > 0
    assert resumed.rain_level == derain_levels(model, levels)[index].rain_level


def test_a_photo_loses_its_streaks_with_veil_removal_off():
    result = Engine(EngineSettings(veil=0), MockModel(radius=0)).derain(make_image(RAINY))
    assert result.planes[0][0, 0] == RAINY - STREAK_LEVELS
