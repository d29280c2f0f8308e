import json

import cv2
import numpy as np
import pytest
from samples import (
    add_rain,
    load_image,
    make_background,
    make_panning_clip,
    make_rainy_image,
    save_image,
    write_video,
)
from skimage import data
from skimage.color import rgb2ycbcr
from skimage.metrics import peak_signal_noise_ratio, structural_similarity

from unrain.core.image import PlanarImage
from unrain.evaluation.metrics.niqe import NiqeModel, fit_asymmetric_gaussian
from unrain.evaluation.metrics.residual_rain import compute_streak_statistics


def evaluate_mean(unrain, *arguments):
    return json.loads(unrain("evaluate", *arguments, "--json").out)["mean"]


def test_scores_match_scikit_image(unrain, tmp_path):
    rainy, clean = make_rainy_image(), make_background()
    save_image(tmp_path / "set/rainy/a.png", rainy)
    save_image(tmp_path / "set/clean/a.png", clean)
    save_image(tmp_path / "both/a.png", np.hstack([clean, rainy]))
    actual = evaluate_mean(unrain, "set/rainy", "--truth", "set/clean")
    window = {"gaussian_weights": True, "use_sample_covariance": False, "data_range": 255}
    lumas = [rgb2ycbcr(image)[..., :1] for image in (rainy, clean)]
    for space, pair in (("y", lumas), ("rgb", (rainy, clean))):
        assert actual[f"psnr_{space}"] == pytest.approx(
            peak_signal_noise_ratio(*pair, data_range=255), abs=1e-3
        )
        assert actual[f"ssim_{space}"] == pytest.approx(
            structural_similarity(*pair, channel_axis=2, **window), abs=1e-4
        )
    assert (
        evaluate_mean(unrain, "set")
        == evaluate_mean(unrain, "both", "--dry-side", "left")
        == actual
    )
    assert evaluate_mean(unrain, "set/clean", "--truth", "set/clean")["psnr_y"] == 60
    assert "BT.601" in unrain("evaluate", "set").out


def test_a_model_is_scored_on_frames_and_on_videos_alike(unrain, tmp_path):
    clean = make_panning_clip(6)
    for name, frames in (("rainy", add_rain(clean)), ("clean", clean)):
        write_video(tmp_path / f"{name}.mkv", frames, "ffv1", "bgr0")
        for index, frame in enumerate(frames):
            save_image(tmp_path / f"set/{name}/{index}.png", frame)
    before, after = (
        evaluate_mean(unrain, "set", "--frames"),
        evaluate_mean(unrain, "set", "--model", "video"),
    )
    assert after["psnr_y"] > before["psnr_y"] + 6
    assert after["flicker"] < before["flicker"] / 2
    assert evaluate_mean(unrain, "rainy.mkv", "--truth", "clean.mkv", "--model", "video") == after


def test_size_and_length_mismatches_name_the_file(unrain, tmp_path):
    write_video(tmp_path / "a.mp4", make_panning_clip(3))
    write_video(tmp_path / "b.mp4", make_panning_clip(4))
    assert (
        "a.mp4: its number of frames"
        in unrain("evaluate", "a.mp4", "--truth", "b.mp4", status=1).err
    )
    save_image(tmp_path / "a.png", make_background())
    save_image(tmp_path / "b.png", make_background(50, 50))
    assert (
        "a.png: its size differs" in unrain("evaluate", "a.png", "--truth", "b.png", status=1).err
    )


def test_rain_is_measured_without_ground_truth_under_a_moving_camera(unrain, tmp_path):
    clean = make_panning_clip(12, 160, 200)
    ground_truth, rainy = (
        [frame[..., 1].copy() for frame in each] for each in (clean, add_rain(clean))
    )

    def compute_removed_fraction(results):
        return 1 - compute_streak_statistics(rainy, results).residual_rain

    assert compute_removed_fraction(rainy) == 0
    assert compute_removed_fraction(ground_truth) > 0.9
    assert (
        compute_removed_fraction([frame // 2 for frame in rainy]) < 0.5
    )  # darkening is no deraining

    write_video(tmp_path / "a.mp4", add_rain(clean))
    before, after = (
        evaluate_mean(unrain, "a.mp4"),
        evaluate_mean(unrain, "a.mp4", "--model", "video", "--veil", 0),
    )
    assert after["streaks_removed"] > 0.8
    assert after["rain_left"] < before["rain_left"] / 5


def test_no_reference_metrics_penalize_blur(unrain, tmp_path):
    save_image(tmp_path / "clean.png", make_background(300, 500))
    save_image(tmp_path / "blurred.png", cv2.GaussianBlur(make_rainy_image(300, 500), (0, 0), 2))
    ground_truth, rainy = evaluate_mean(unrain, "clean.png"), evaluate_mean(unrain, "blurred.png")
    assert ground_truth["niqe"] < rainy["niqe"]
    assert ground_truth["brisque"] < rainy["brisque"]
    assert "not comparable" in unrain("evaluate", "clean.png").out

    own = NiqeModel.fit([PlanarImage.from_array(load_image("blurred.png"))])
    np.savez("own.npz", mu_pris_param=own.mean[None], cov_pris_param=own.covariance)
    assert evaluate_mean(unrain, "blurred.png", "--niqe-model", "own.npz")["niqe"] < rainy["niqe"]
    assert (
        "not a NIQE model"
        in unrain("evaluate", "clean.png", "--niqe-model", "clean.png", status=1).err
    )
    assert "niqe" not in evaluate_mean(
        unrain, save_image(tmp_path / "tiny.png", make_background(2, 2))
    )


@pytest.mark.parametrize(("name", "expected"), [("coffee", 4.03033), ("coins", 3.42665)])
def test_niqe_matches_basicsr(name, expected):
    """`expected` is from BasicSR's port of the MATLAB code, given the bundled pristine model."""
    image = PlanarImage.from_array(getattr(data, name)())
    assert NiqeModel.read().compute_score(image) == pytest.approx(expected, abs=3e-4)


def test_niqe_fit_recovers_known_distributions():
    rng = np.random.default_rng(0)
    shape, mean_, left, right = fit_asymmetric_gaussian(
        np.stack([rng.normal(0, 1, 10**5), rng.laplace(0, 1, 10**5)])
    )
    assert shape == pytest.approx([2, 1], abs=0.05)
    assert mean_ == pytest.approx([0, 0], abs=0.02)
    assert [*left, *right] == pytest.approx([2**0.5, 1] * 2, abs=0.04)


def test_gray_images_are_scored_in_full_range(unrain, tmp_path):
    rainy, clean = make_rainy_image()[..., 1], make_background()[..., 1]
    save_image(tmp_path / "set/rainy/a.png", rainy)
    save_image(tmp_path / "set/clean/a.png", clean)
    save_image(tmp_path / "both.png", np.hstack([rainy, clean]))
    expected = pytest.approx(peak_signal_noise_ratio(clean, rainy), abs=1e-3)
    assert evaluate_mean(unrain, "set")["psnr_y"] == expected
    assert evaluate_mean(unrain, "both.png", "--dry-side", "right")["psnr_y"] == expected


def test_crop_border_excludes_exactly_the_border(unrain, tmp_path):
    save_image(tmp_path / "clean.png", np.zeros((20, 30), np.uint8))
    save_image(tmp_path / "a.png", np.pad(np.zeros((16, 26), np.uint8), 2, constant_values=255))
    arguments = "a.png", "--truth", "clean.png", "--crop-border"
    assert evaluate_mean(unrain, *arguments, 2)["psnr_y"] == 60
    expected = -10 * np.log10(1 - (16 * 26) / (18 * 28))
    assert evaluate_mean(unrain, *arguments, 1)["psnr_y"] == pytest.approx(expected, abs=1e-3)


def test_erased_pixels_and_worst_frames_are_reported(unrain, tmp_path):
    clean = np.full((4, 20, 50), 100, np.uint8)
    results = clean.copy()
    results[1, :5], results[1, 5:10] = 75, 200  # 25 levels darker, and brighter: not erased
    results[2, 0, :8] = 74
    for index in range(4):
        save_image(tmp_path / f"set/rainy/{index}.png", results[index])
        save_image(tmp_path / f"set/clean/{index}.png", clean[index])
    output = json.loads(unrain("evaluate", "set", "--frames", "--json").out)
    assert output["items"][0]["worst_frames"] == {"psnr_y": 1, "erased_ppm": 2}
    for mean in (output["mean"], evaluate_mean(unrain, "set")):
        assert (mean["erased_ppm"], mean["worst_erased_ppm"]) == pytest.approx((2000, 8000))
        assert mean["worst_psnr_y"] == pytest.approx(peak_signal_noise_ratio(clean[1], results[1]))
    text = unrain("evaluate", "set", "--frames").out
    assert "worst erased_ppm: 8000 in set/rainy, frame 2" in text
