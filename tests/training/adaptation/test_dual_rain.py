"""Dual-Rain's equations against manually computed values, the transformer, and `unrain adapt`."""

import json
from pathlib import Path

import cv2
import numpy as np
import pytest
import torch
from safetensors.numpy import load_file
from samples import add_rain, load_image, make_background, make_panning_clip, write_video

from unrain import Derainer
from unrain.cli.adapt import SECOND_STAGE_RECIPES
from unrain.networks.model import DerainNetwork
from unrain.runtime.card import SHIPPED, read_card
from unrain.runtime.torch_backend import load_network
from unrain.training.adaptation.acceptance import ValidationSet
from unrain.training.adaptation.rainmix import apply_easy_augmentation, apply_hard_augmentation
from unrain.training.adaptation.teachers import (
    VIEW_MARGIN,
    Teachers,
    compute_pseudo_labels,
    get_temporal_margin,
)
from unrain.training.data.unlabeled import ClipSegment, UnlabeledClipDataset
from unrain.training.export import export_model
from unrain.training.losses.masked import compute_masked_loss
from unrain.training.losses.objective import select_supervised_frames, to_tensor
from unrain.training.recipe import TeacherConfig, load_recipe


def test_the_paper_size_transformer():
    network = DerainNetwork(load_recipe("dualrain-paper").network)
    assert len(network.streaks.blocks) == 10
    with torch.no_grad():
        assert network.streaks.predict_all_frames(torch.rand(1, 48, 8, 12)).shape == (1, 48, 8, 12)
    model_spec = network.model_spec
    assert (model_spec.frame_count, model_spec.max_tile_size + 2 * model_spec.halo) == (16, 64)


def test_equations_1_and_2():
    recipe = load_recipe("video")
    student = DerainNetwork(recipe.network).requires_grad_(False)
    student.streaks.stem.bias.fill_(1)
    teachers = Teachers(student, recipe)
    student.streaks.stem.bias.fill_(2)
    teachers.update_ema(student)
    actual = [teacher.streaks.stem.bias[0].item() for teacher in teachers.models]
    assert actual == pytest.approx([0.997 + 0.003 * 2, 0.999 + 0.001 * 2])


def test_pseudo_labels_and_their_mask():
    """Four pixels: all agree; high variance in each teacher in turn; the teachers differ."""
    assertive = torch.tensor([[0.5, 0.2, 0.5, 0.3], [0.5, 0.8, 0.5, 0.3]])
    gentle = torch.tensor([[0.56, 0.5, 0.2, 0.42], [0.6, 0.5, 0.8, 0.42]])
    label, mask = compute_pseudo_labels(
        [assertive, gentle], TeacherConfig(max_view_variance=0.05, max_teacher_difference=0.05)
    )
    assert label.tolist() == pytest.approx([0.54, 0.5, 0.5, 0.36])
    assert mask.tolist() == [True, False, False, False]


def test_equation_3_adds_new_streaks_to_each_frame_under_one_veil():
    frames = np.full((2, 64, 64, 1), 0.2, np.float32)
    mixed, veil = apply_hard_augmentation(frames, np.random.default_rng(0), veiled=True)
    t = veil.transmission[..., None]
    streaks = (mixed - (1 - t) * veil.airlight) / t - frames
    assert streaks.min() == pytest.approx(0, abs=0.01)
    assert streaks.max() > 0.05
    assert abs(np.corrcoef(streaks.reshape(2, -1))[0, 1]) < 0.3


def test_equation_4():
    mixed = apply_easy_augmentation(
        torch.full((200, 1, 1, 1), 0.8), torch.tensor(0.4), np.random.default_rng(0)
    )
    weights = np.random.default_rng(0).uniform(0.5, 1, 200)
    assert mixed.ravel().numpy() == pytest.approx(weights * 0.8 + (1 - weights) * 0.4)


@pytest.mark.parametrize("name", ["video", "dualrain"])
def test_views_slide_and_map_back_to_the_student_window(name):
    """An untrained network predicts no streaks, so the pseudo-label must equal the input."""
    teacher_config = {"view_count": 4, "hard_augmentation": False, "easy_augmentation": False}
    recipe = load_recipe(name, teachers=teacher_config | {"max_view_variance": 0.01})
    network = DerainNetwork(recipe.network)
    model_spec, unlabeled = network.model_spec, make_unlabeled_batch(network, recipe)
    teachers, windows = Teachers(network, recipe), []
    first_layer = next(m for m in teachers.models[0].modules() if isinstance(m, torch.nn.Conv2d))
    first_layer.register_forward_pre_hook(lambda _, inputs: windows.append(inputs[0]))
    frames, label, mask = teachers.build_pseudo_labeled_batch(unlabeled, np.random.default_rng(0))
    assert torch.allclose(label, select_supervised_frames(network, frames), atol=1e-5)
    covered_count = label.shape[1] - get_temporal_margin(model_spec) * model_spec.channel_count
    assert mask[:, :covered_count, :-VIEW_MARGIN, :-VIEW_MARGIN].all()
    assert not mask[..., -VIEW_MARGIN:, :].any()
    assert not mask[:, covered_count:].any()
    if not model_spec.aligned:  # brightness rises with time, so it gives each window's position
        means = [window.mean().item() for window in windows]
        assert means[0] + 0.1 < means[1] < means[2] - 0.1


def make_unlabeled_batch(network, recipe, sample_count=1):
    """Returns noisy frames that brighten with time, followed by fully masked medians."""
    model_spec, size = network.model_spec, recipe.crop_size + VIEW_MARGIN
    frame_count = model_spec.frame_count + get_temporal_margin(model_spec)
    image = torch.rand(sample_count, model_spec.channel_count, size, size) / 2
    step = 0 if model_spec.aligned else 0.05
    frames = torch.cat([image + step * index for index in range(frame_count)], 1)
    return torch.cat([frames, torch.zeros_like(image if model_spec.aligned else frames)], 1)


def test_hard_augmentation_always_veils_the_transformer_input_and_never_its_label():
    recipe = load_recipe("dualrain", teachers={"easy_augmentation": False})
    network = DerainNetwork(recipe.network)
    black = torch.zeros_like(make_unlabeled_batch(network, recipe, 6))
    frames, label, _ = Teachers(network, recipe).build_pseudo_labeled_batch(
        black, np.random.default_rng(0)
    )
    assert frames.min() > 0.01
    assert not label.any()


@pytest.mark.parametrize(("objective", "expected"), [("l1", 0.1), ("log-error", np.log(0.01))])
@pytest.mark.parametrize("kept_row_count", [1, 8])
def test_the_masked_loss_averages_over_kept_pixels(objective, expected, kept_row_count):
    recipe, label = load_recipe("video", objective=objective), torch.zeros(2, 1, 8, 8)
    mask = (torch.arange(8) < kept_row_count)[:, None].expand_as(label)
    prediction = torch.where(mask, 0.1, 0.9)
    loss = compute_masked_loss(prediction, label, mask, recipe)
    assert loss.item() == pytest.approx(expected, rel=1e-3)
    assert compute_masked_loss(prediction, label, mask & False, recipe).isfinite()


def test_the_second_stage_has_batches_of_four():
    recipe = load_recipe(SECOND_STAGE_RECIPES["dualrain-paper"])
    assert (recipe.batch_size, recipe.teachers.batch_size, recipe.objective) == (4, 4, "l1")


def test_the_masked_median_excludes_a_moving_object():
    ground_truth = make_background(96, 128)
    frames = np.stack(add_rain([ground_truth] * 17))
    cv2.circle(frames[8], (60, 70), 7, (255, 255, 255), -1)
    median = ClipSegment.from_frames(frames[..., 1:2].copy()).compute_masked_median(8)[..., 0]
    assert not median[64:76, 54:66].any()
    assert (median > 0).mean() > 0.3
    assert np.abs(median - ground_truth[..., 1].astype(int))[median > 0].mean() < 2


@pytest.mark.parametrize("name", ["video", "dualrain"])
def test_every_supervised_frame_of_an_unlabeled_crop_has_a_median(name, tmp_path):
    clip = write_video(tmp_path / "a.mkv", add_rain([make_background(72, 72)] * 17), "ffv1", "bgr0")
    recipe = load_recipe(name, steps=1, data={"unlabeled": [{"path": str(clip)}]})
    network = DerainNetwork(recipe.network)
    crops = to_tensor(UnlabeledClipDataset(recipe, network.model_spec)[0][0], torch.device("cpu"))
    margin = get_temporal_margin(network.model_spec) * network.model_spec.channel_count
    frames, medians = crops.tensor_split([network.model_spec.input_channel_count + margin], 1)
    excess = select_supervised_frames(network, frames) - medians
    assert (medians > 0).float().mean((0, 2, 3)).min() > 0.02
    assert excess[medians > 0].median().abs() < 2 / 255 < excess[medians > 0].max()


def test_blurring_and_darkening_fail_the_validation():
    validation_set = ValidationSet(
        rainy=[add_rain([make_background(120, 160, "astronaut")] * 12)],
        rain_free=[make_panning_clip(3)],
    )

    def evaluate_filter(transform):
        return validation_set.evaluate(lambda frames: [transform(frame) for frame in frames])[0]

    identity = evaluate_filter(lambda frame: frame)
    assert not validation_set.evaluate(lambda frames: list(Derainer(veil=0).frames(frames)))[
        0
    ].list_failed_checks(identity)
    assert evaluate_filter(lambda frame: cv2.blur(frame, (5, 5))).list_failed_checks(identity) == [
        "it degrades rain-free scenes"
    ]
    assert "it darkens bright static areas" in evaluate_filter(
        lambda frame: cv2.subtract(frame, (8,) * 3)
    ).list_failed_checks(identity)
    assert identity.list_failed_checks(identity) == ["it leaves as much rain"]


def test_adapting_on_rainy_clips_alone(unrain, tmp_path):
    write_video(tmp_path / "a.mp4", add_rain(make_panning_clip(14)))
    weakened = load_network(SHIPPED / "video")  # the bundled model leaves too little rain
    weakened.streaks.head.bias.data -= 1.5
    export_model(weakened, read_card(SHIPPED / "video"), tmp_path / "weakened")
    outcome = unrain("adapt", "a.mp4", "-o", "adapted", "--steps", 40, "--model", "weakened")
    assert "no improvement" not in outcome.err
    card = json.loads(Path("adapted/card.json").read_text())
    assert 0 < card["scores"]["unlabeled/residual_rain"] < 0.3
    assert load_image("adapted/before-after.png").shape[1] == 3 * 128
    assert not Path("adapted/backgrounds").exists()
    unrain("a.mp4", "--model", "adapted")


def test_a_failed_validation_restores_the_starting_weights(unrain, tmp_path):
    write_video(tmp_path / "a.mp4", add_rain(make_panning_clip(14)))
    divergent_settings = "--set", "learning_rate=0.5", "--set", "warmup_fraction=0"
    assert (
        "wrote the starting weights"
        in unrain("adapt", "a.mp4", "-o", "adapted", "--steps", 2, *divergent_settings).err
    )
    adapted, bundled = (
        load_file(f"{directory}/weights.safetensors")
        for directory in ("adapted", SHIPPED / "video")
    )
    assert all(np.array_equal(adapted[name], bundled[name]) for name in bundled)
    assert "photo model" in unrain("adapt", "a.mp4", "-o", "b", "--model", "photo", status=2).err
    assert "b.mp4: No such file" in unrain("adapt", "b.mp4", "-o", "b", status=1).err


def test_the_transformer_derains_any_length_and_never_mixes_shots():
    first, second = (
        add_rain(make_panning_clip(5, 30, 50)),
        add_rain(make_panning_clip(6, 30, 50, "astronaut")),
    )
    derain = Derainer("dualrain").frames
    results = list(derain(first + second))
    assert np.shape(results) == (11, 30, 50, 3)
    assert np.array_equal(results[:5], list(derain(first)))
