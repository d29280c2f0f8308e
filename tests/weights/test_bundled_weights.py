"""The bundled models remove rain and leave dry scenes alone."""

import json

import cv2
import numpy as np
import pytest
from samples import add_rain, compute_psnr, make_background, make_panning_clip

from unrain import Derainer, derain
from unrain.core.veil import Veil
from unrain.runtime.card import SHIPPED, list_bundled_models
from unrain.runtime.torch_backend import load_network
from unrain.training.export import check_parity

SIZE = 200, 300
# The top of the frame is the most distant.
TRANSMISSION = np.linspace(0.3, 0.9, SIZE[0], dtype=np.float32)[:, None].repeat(SIZE[1], 1)
HAZE = Veil(TRANSMISSION, np.full(3, 0.85, np.float32))


def run(model, frames, **options):
    return list(Derainer(model, **options).frames(frames))


@pytest.mark.parametrize(
    ("model", "gain"), [("photo", 6), ("photo-large", 6), ("video", 8), ("video-large", 8)]
)
@pytest.mark.parametrize("name", ["coffee", "astronaut"])
def test_rain_goes_and_dry_scenes_stay(model, gain, name):
    ground_truth = make_panning_clip(5, *SIZE, name)
    rainy = add_rain(ground_truth)
    assert compute_psnr(run(model, rainy), ground_truth) > compute_psnr(rainy, ground_truth) + gain
    assert compute_psnr(run(model, ground_truth), ground_truth) > 42


@pytest.mark.parametrize("model", ["photo", "video"])
def test_veil_goes_only_with_rain_unless_forced(model):
    ground_truth = make_panning_clip(5, *SIZE, "astronaut")
    hazy = [np.rint(255 * HAZE.apply_veil(frame / 255)).astype(np.uint8) for frame in ground_truth]
    rainy = add_rain(ground_truth, veil=HAZE)
    assert compute_psnr(run(model, rainy), ground_truth) > compute_psnr(rainy, ground_truth) + 6
    assert compute_psnr(run(model, rainy, veil=0), hazy) > 34
    assert compute_psnr(run(model, hazy), hazy) > 42
    assert (
        compute_psnr(run(model, hazy, force_veil=True), ground_truth)
        > compute_psnr(hazy, ground_truth) + 6
    )


@pytest.mark.parametrize("airlight", [0.6, 0.75, 0.9])
def test_a_white_wall_under_a_veil_keeps_its_brightness_steadily(airlight):
    ground_truth, wall = make_background(*SIZE), np.s_[20:70, 40:140]
    ground_truth[wall] = 240
    veil = Veil(np.full(SIZE, 0.55, np.float32), np.full(3, airlight, np.float32))
    results = np.array(run("video", add_rain([ground_truth] * 8, veil=veil), force_veil=True))
    veiled = veil.apply_veil(ground_truth / 255) * 255
    assert results.min() < veiled.min() - 30  # the veil is removed
    walls = results[:, *wall].mean((1, 2, 3))
    assert walls.min() > veiled[wall].mean() - 3
    assert np.abs(np.diff(results.mean((1, 2, 3)))).max() < 1.5


@pytest.mark.parametrize("model", ["photo", "video"])
def test_a_flat_grade_keeps_its_brightness(model):
    frames = [frame // 2 + 64 for frame in add_rain(make_panning_clip(5, *SIZE, "astronaut"))]
    assert np.mean(run(model, frames)) == pytest.approx(np.mean(frames), abs=3)


@pytest.mark.parametrize("model", ["photo", "photo-large", "video", "video-large"])
@pytest.mark.parametrize("name", ["coffee", "astronaut"])
def test_dry_frames_pass_bit_exact(model, name):
    frames = make_panning_clip(50, *SIZE, name)[::10]
    assert np.array_equal(run(model, frames), frames)


@pytest.mark.parametrize("model", ["photo", "video"])
def test_a_defocused_scene_is_not_regraded(model):
    blurred = cv2.GaussianBlur(make_background(*SIZE), (0, 0), 20)
    frames = [np.rint(255 * HAZE.apply_veil(blurred / 255)).astype(np.uint8)] * 5
    rainy = add_rain(frames)
    assert np.array_equal(run(model, rainy), run(model, rainy, veil=0))


def test_the_large_streaks_of_a_large_photo_go():
    def large(image):
        return cv2.resize(image, None, fx=6, fy=6, interpolation=cv2.INTER_CUBIC)

    ground_truth = make_background(170, 170)
    rainy = large(add_rain([ground_truth])[0])
    assert (
        compute_psnr(derain(rainy), large(ground_truth))
        > compute_psnr(rainy, large(ground_truth)) + 3
    )


def test_a_fast_ball_is_not_rain():
    frames = make_panning_clip(5, *SIZE)
    for time, frame in enumerate(frames):
        cv2.circle(frame, (60 + 40 * time, 80 + 8 * time), 7, (255, 255, 255), -1, cv2.LINE_AA)
    assert run("video", add_rain(frames))[2][92:100, 136:144].mean() > 240


def test_a_flash_of_lightning_is_not_rain():
    dark = make_background(*SIZE) // 3
    assert compute_psnr(run("video", [dark, dark, 2 * dark, dark, dark])[2], 2 * dark) > 42


def test_the_blobs_of_an_infrared_camera_go():
    ground_truth, rng = (
        cv2.cvtColor(make_background(*SIZE), cv2.COLOR_RGB2GRAY) // 3,
        np.random.default_rng(0),
    )
    drops = np.zeros((5, *SIZE), np.float32)
    for layer in drops:
        layer[rng.integers(20, 180, 4), rng.integers(20, 280, 4)] = 9000
    frames = [
        cv2.convertScaleAbs(ground_truth + cv2.GaussianBlur(layer, (0, 0), 5)) for layer in drops
    ]
    frames = [cv2.merge([frame] * 3) for frame in frames]
    ground_truth = cv2.merge([ground_truth] * 3)
    assert (
        compute_psnr(run("video", frames, veil=0)[2], ground_truth)
        > compute_psnr(frames[2], ground_truth) + 12
    )


@pytest.mark.parametrize("name", list_bundled_models())
def test_each_model_is_small_and_its_graphs_are_its_weights(name, unrain):
    directory = SHIPPED / name
    network = load_network(directory)
    check_parity(network, directory)
    assert (
        sum(path.stat().st_size for path in directory.iterdir()) < 10_000_000
    )  # six fit a 60 MB wheel
    card = json.loads(unrain("models", "--json").out)[name]
    assert card["parameter_count"] == sum(parameter.numel() for parameter in network.parameters())
    assert f"{name}: " in unrain("models").out


def test_still_white_bars_are_not_rain():
    ground_truth = make_background(*SIZE) // 3
    for x in range(20, 300, 37):
        cv2.line(ground_truth, (x, 40), (x + 3, 120), (240, 240, 240), 2, cv2.LINE_AA)
    assert (
        np.abs(run("video", [ground_truth] * 5)[2].astype(int) - ground_truth)[
            ground_truth > 200
        ].max()
        <= 4
    )
