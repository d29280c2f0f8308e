"""RLNet's equations against manually computed values, and its modules."""

import msgspec
import pytest
import torch
from samples import load_image, make_background, make_rainy_image, save_image

from unrain.evaluation.metrics import full_reference
from unrain.networks.model import DerainNetwork
from unrain.networks.rlnet.blocks import SqueezeExcite, downsample_features
from unrain.networks.rlnet.detector import (
    ErrorDetectorOutput,
    compute_absolute_error,
    rectify_embedding,
)
from unrain.networks.rlnet.feedback import WithFeedback
from unrain.networks.rlnet.intermediates import IntermediateOutputs
from unrain.training.recipe import Feedback, load_recipe
from unrain.training.rlnet_objective import (
    compute_compensator_loss,
    compute_detector_loss,
    compute_feedback_weights,
    compute_ssim,
    feedback_loss,
    final_loss,
)
from unrain.training.schedules import compute_learning_rate


def make_constant(value, size=16):
    return torch.full((1, 3, size, size), float(value), requires_grad=True)


def make_detection(output, signed=False):
    return ErrorDetectorOutput(output, output, output, theta_1=0.05, signed=signed)


def test_the_paper_size_matches_the_authors_parameter_count():
    parameters = dict(DerainNetwork(load_recipe("rlnet-paper").network).named_parameters())
    assert sum(p.numel() for p in parameters.values()) == pytest.approx(5.82e6, rel=0.03)
    omega = sum(p.numel() for name, p in parameters.items() if "omega" in name)
    assert omega == pytest.approx(0.19e6, rel=0.03)


def test_equations_5_and_6():
    error = compute_absolute_error(torch.tensor([1, 0.5, 0.25, 0]), theta_1=0.05)
    assert error.tolist() == pytest.approx([0, 0.05, 0.15, 0.95])
    rectified = rectify_embedding(torch.tensor([0.1, 0.5, 0.9]), torch.tensor(0.05))
    assert rectified.tolist() == pytest.approx([0.06, 0.5, 0.94])


def test_equation_9():
    block = SqueezeExcite(1, local=False).requires_grad_(False)
    for name, parameter in block.named_parameters():
        parameter.fill_(0.5 if "weight" in name else 0)
    gate = torch.tensor(6 * 0.5 * 0.5 * 2).sigmoid().item()  # six units, on a mean of 2
    assert block(torch.tensor([[[[1.0, 3.0]]]])).ravel().tolist() == pytest.approx([gate, 3 * gate])


@pytest.mark.parametrize(
    ("embedding", "signed", "expected"),
    [
        (0.1, False, 0.6 - 0.25),
        (0.5, False, 0.6 - 0.25),
        (0.29, False, 0.4),
        (0.3, False, 0.4),
        (0.5, True, 0.8),
    ],
)
def test_equation_13_and_its_detached_target(embedding, signed, expected):
    output, embedding = make_constant(0.6), make_constant(embedding)
    loss = compute_detector_loss(make_detection(output, signed), embedding, make_constant(0.3))
    assert loss.item() == pytest.approx(expected)
    loss.backward()
    assert embedding.grad is None
    assert output.grad.abs().sum() > 0


def test_equation_14_has_gradients_for_prediction_and_omega():
    actual, omega = make_constant(0.3), make_constant(0.5)
    loss = compute_compensator_loss(actual, make_constant(0.4), omega, theta_2=0.15)
    assert loss.item() == pytest.approx(0.4 + 0.15 * 0.5 * 0.4 - 0.3)
    loss.backward()
    assert actual.grad.sum() == pytest.approx(-1)
    assert omega.grad.sum() == pytest.approx(0.15 * 0.4)


def test_equations_16_and_17():
    luminance = (2 * 0.2 * 0.4 + 1e-4) / (0.2**2 + 0.4**2 + 1e-4)
    assert final_loss(make_constant(0.2), make_constant(0.4)).item() == pytest.approx(
        0.2 - luminance, abs=1e-3
    )
    pair = [each.astype("float32") / 255 for each in (make_rainy_image(), make_background())]
    tensors = [torch.from_numpy(each).permute(2, 0, 1)[None] for each in pair]
    assert compute_ssim(*tensors).item() == pytest.approx(
        full_reference.compute_ssim(*pair), abs=1e-4
    )


def test_equations_12_15_and_18():
    class Compensator:
        def omega(self, ground_truth):
            return torch.full_like(ground_truth, 0.5)

    compensations = (Compensator(), make_constant(0.3, 8)), (Compensator(), make_constant(0.3, 4))
    trace = IntermediateOutputs(
        make_constant(0),
        make_constant(0.2, 8),
        make_detection(make_constant(0.6, 8)),
        compensations,
    )
    weights = Feedback(lambda_p=0.01, lambda_1=0.6, lambda_2=0.5, lambda_3=0.4)
    expected = 0.01 * 2 * 0.25 + 0.6 * 0.2 + 0.5 * 0.35 + 0.4 * 2 * 0.13
    assert feedback_loss(trace, make_constant(0.4), weights).item() == pytest.approx(expected)


@pytest.mark.parametrize(
    ("epoch", "rate", "theta_2", "lambda_2"),
    [
        *[(0, 2e-4, 0.05, 0), (20, 2e-4, 0.15, 0), (30, 2e-4, 0.15, 0.6), (50, 4e-5, 0.15, 0.6)],
        *[(80, 1.6e-6, 0.15, 0.6), (90, 2e-4, 0.15, 0), (105, 2e-4, 0.15, 0.6)],
        *[(120, 1e-4, 0.15, 0), (255, 2e-4 / 32, 0.15, 0.6), (285, 2e-4 / 64, 0.15, 0)],
    ],
)
def test_the_two_stage_schedule(epoch, rate, theta_2, lambda_2):
    recipe, progress = load_recipe("rlnet-paper"), (epoch + 0.5) / 330
    weights = compute_feedback_weights(recipe.feedback, progress)
    actual = compute_learning_rate(recipe, progress), weights.theta_2, weights.lambda_2
    assert actual == pytest.approx((rate, theta_2, lambda_2))


@pytest.mark.parametrize(
    "switches",
    [
        {"block": "residual", "kernel_sizes": (3,), "embedding": False},
        {"detector": "none"},
        {"detector": "signed"},
        {"normalization_scope": "global"},
    ],
)
def test_every_weight_of_an_ablation_gets_a_gradient(switches):
    network = DerainNetwork(msgspec.structs.replace(load_recipe("rlnet").network, **switches))
    image = torch.rand(1, 3, 64, 64)
    trace = network.streaks.trace(image)
    (
        final_loss(image - trace.residual, image / 2) + feedback_loss(trace, image / 2, Feedback())
    ).backward()
    assert all(parameter.grad is not None for parameter in network.parameters())


def test_feedback_wraps_any_network_and_initially_preserves_its_output():
    base, image = torch.nn.Conv2d(3, 3, 3, padding=1), torch.rand(1, 3, 32, 32)
    trace = WithFeedback(base).trace(image)
    assert torch.equal(trace.residual, base(image))
    assert torch.equal(trace.embedding, downsample_features(base(image)))
    assert trace.detection.rectified.shape == (1, 3, 16, 16)


def test_the_feedback_command_renders_a_grid(unrain, tmp_path):
    source = save_image(tmp_path / "a.png", make_rainy_image(50, 70))
    unrain("feedback", source, "-o", "maps.png")
    image_grid = load_image("maps.png")
    assert image_grid.shape == (2 * 50, 4 * 70, 3)
    assert (image_grid[:50, :70] == make_rainy_image(50, 70)).all()
    assert image_grid[50:, 3 * 70 :].mean() > 1
    assert (
        "no error feedback"
        in unrain("feedback", source, "-o", "b.png", "--model", "photo", status=1).err
    )
