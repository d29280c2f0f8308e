"""The synthesizer."""

from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
import pytest
from samples import (
    STREAK_LAYER,
    compute_psnr,
    load_image,
    make_background,
    make_panning_clip,
    read_rgb_frames,
    save_image,
    write_video,
)

from unrain.core.veil import Veil
from unrain.synthesis.camera import Camera
from unrain.synthesis.layers import ImageStreakLayer, read_streak_images
from unrain.synthesis.rain import RainDistribution, RainParameters, sample_rain_parameters
from unrain.synthesis.streaks import sample_near_drop_layer
from unrain.synthesis.veil import sample_veil


def test_equation_3_by_hand():
    """t (x + S) + (1 - t) A = 0.25 (0.2 + 0.4) + 0.75 * 0.8, and without S."""
    streaks = ImageStreakLayer(
        np.full((9, 9), 102, np.uint8), (1, 1), rotation=0, blur=0, brightness=1
    )
    veil = Veil(np.full((4, 4), 0.25, np.float32), np.full(3, 0.8, np.float32))
    ground_truth = np.full((1, 4, 4, 3), 0.2, np.float32)
    rainy, veiled = RainParameters([streaks], veil=veil).simulate_capture(
        ground_truth, np.random.default_rng(0)
    )
    assert np.all(rainy == round(0.75 * 255))
    assert np.all(veiled == round(0.65 * 255))


def test_an_echo_leaves_part_of_each_streak_in_the_next_frame():
    ground_truth = np.zeros((3, 40, 40, 1), np.float32)
    plain, echoed = (
        RainParameters([STREAK_LAYER], ghosting=echo).render_radiance(
            ground_truth, np.random.default_rng(0)
        )[0]
        for echo in (0, 0.5)
    )
    assert plain[0].any()
    assert np.allclose(echoed, [plain[0], plain[1] + plain[0] / 2, plain[2] + plain[1] / 2])


@pytest.mark.parametrize("angle", [-0.5, 0.0, 0.3])
@pytest.mark.parametrize("drawn", [True, False])
def test_streaks_fall_at_their_angle(angle, drawn):
    rng = np.random.default_rng(0)
    upright = cv2.convertScaleAbs(replace(STREAK_LAYER, angle=0).render((300, 300), rng), alpha=255)
    image_grid = ImageStreakLayer(upright, (1, 1), rotation=angle, blur=0, brightness=1)
    layer = (replace(STREAK_LAYER, angle=angle) if drawn else image_grid).render((200, 200), rng)
    dx, dy = cv2.Scharr(layer, -1, 1, 0), cv2.Scharr(layer, -1, 0, 1)
    actual = -np.arctan2(2 * (dx * dy).sum(), (dx * dx - dy * dy).sum()) / 2
    assert actual == pytest.approx(angle, abs=0.04)


@pytest.mark.parametrize(("width", "defocused"), [(0.5, False), (2, False), (2, True)])
def test_a_layers_light_follows_coverage_and_brightness(width, defocused):
    streak_layer = replace(STREAK_LAYER, width=width, defocused=defocused)
    layer = streak_layer.render((400, 400), np.random.default_rng(0))
    assert layer.min() >= 0
    assert layer.mean() == pytest.approx(
        0.72 * streak_layer.coverage * streak_layer.brightness, rel=0.2
    )


def test_veils_are_thicker_far_away():
    rng = np.random.default_rng(0)
    maps = np.array([sample_veil((20, 20), 3, rng).transmission for _ in range(50)])
    assert 0.21 < maps.min() < maps.max() < 0.96
    assert maps[:, :5].mean() < maps[:, -5:].mean() - 0.05


@pytest.mark.parametrize(
    "camera",
    [
        Camera(noise=0.02),
        Camera(jpeg_quality=50),
        Camera(jpeg_quality=50, jpeg_flat=True),
        Camera(h264_crf=28),
    ],
)
@pytest.mark.parametrize("channels", [1, 3])
def test_a_camera_marks_both_takes_alike(camera, channels):
    ground_truth = np.stack(make_panning_clip(4, 50, 70))[..., :channels]
    first, second = camera.simulate_capture(*[ground_truth / np.float32(255)] * 2)
    assert np.array_equal(first, second)
    assert 25 < compute_psnr(first, ground_truth) < 45


def test_a_dry_climate_adds_no_streaks():
    rng = np.random.default_rng(0)
    for _ in range(10):
        rain_parameters = sample_rain_parameters(
            RainDistribution(rain_free_probability=1), (96, 128), 3, rng
        )
        assert np.array_equal(
            *rain_parameters.simulate_capture(make_background()[None] / np.float32(255), rng)
        )


def test_layers_are_taken_from_pairs(tmp_path):
    layer = np.tri(8, dtype=np.uint8) * 9
    save_image(tmp_path / "clean/1.png", np.full((8, 8), 50, np.uint8))
    save_image(tmp_path / "rainy/1.png", 50 + layer)
    assert np.array_equal(read_streak_images(tmp_path), [layer])


def test_synth_is_seeded_and_writes_pairs(unrain, tmp_path):
    save_image(tmp_path / "dry/a.jpg", make_background())
    save_image(tmp_path / "layers/1.png", np.eye(40, dtype=np.uint8) * 200)
    write_video(tmp_path / "dry/b.mp4", make_panning_clip(4))
    for directory, seed in (("one", 1), ("same", 1), ("other", 2)):
        unrain("synth", "dry", "-o", directory, "--seed", seed, "--layers", "layers")
    for name in ("rainy/a.png", "rainy/b.mkv"):
        one, same, other = (
            Path(directory, name).read_bytes() for directory in ("one", "same", "other")
        )
        assert one == same != other
    assert np.array_equal(load_image("one/clean/a.png"), load_image("dry/a.jpg"))
    assert load_image("one/rainy/a.png").mean() > load_image("one/clean/a.png").mean()
    assert len(read_rgb_frames("one/rainy/b.mkv")) == len(read_rgb_frames("one/clean/b.mkv")) == 4
    assert "2 skipped" in unrain("synth", "dry", "-o", "one").err


def test_a_ceiling_levels_off_bright_streaks_and_spares_faint_ones():
    free, capped = (
        replace(STREAK_LAYER, brightness=1, saturation_level=ceiling).render(
            (100, 100), np.random.default_rng(0)
        )
        for ceiling in (None, 0.4)
    )
    assert capped.max() <= 0.4 < free.max()
    assert capped[free < 0.05] == pytest.approx(free[free < 0.05], abs=1e-3)


def test_a_drip_is_an_even_bar():
    rng = np.random.default_rng(0)
    for _ in range(5):
        streak_layer = sample_near_drop_layer(rng)
        layer = streak_layer.render((400, 400), rng)
        assert layer.max() <= streak_layer.saturation_level * 1.001
        assert (
            np.median(layer[layer > 0.2 * streak_layer.saturation_level])
            > 0.5 * streak_layer.saturation_level
        )
