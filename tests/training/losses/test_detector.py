"""The rain detector's loss."""

import math

import pytest
import torch

from unrain.networks.detector import DetectorOutput
from unrain.training.losses.detector import compute_rain_detection_loss


@pytest.mark.parametrize(
    ("levels", "rain_darkens", "expected_gradient"),
    [
        ((0, 0), False, 1.5),  # a negative, with three times the weight
        ((40, 0), False, -0.5),
        ((4, 0), False, 0),  # too faint to have a class
        ((40, -40), False, 0),  # symmetric, as compression noise is
        ((-40, 0), True, -0.5),
    ],
)
def test_logit_gradient_follows_the_class(levels, rain_darkens, expected_gradient):
    logit = torch.zeros(1, 1, requires_grad=True)
    detection = DetectorOutput(torch.zeros(1, 32), logit, torch.zeros(1, 1, 1, 1))
    rain_layer = torch.tensor(levels).expand(1, 1, 2, 2) / 255
    compute_rain_detection_loss(detection, rain_layer, rain_darkens=rain_darkens).backward()
    assert logit.grad.item() == pytest.approx(expected_gradient)


def test_loss_is_zero_at_the_expected_density():
    density = torch.tensor([[[[math.log1p(1024 * 32 / 255), 0]]]])
    rain_layer = torch.tensor([40, 40, 0, 0]).expand(1, 3, 2, 4) / 255
    detection = DetectorOutput(torch.zeros(1, 32), torch.full((1, 1), 30.0), density)
    assert compute_rain_detection_loss(detection, rain_layer, rain_darkens=False) < 1e-6
