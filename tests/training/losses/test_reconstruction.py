"""Reconstruction losses."""

import numpy as np
import pytest
import torch

from unrain.training.losses.reconstruction import (
    compute_erasure_loss,
    compute_log_mse,
    compute_residual_streak_fraction,
)


def test_log_mse_matches_known_values():
    error = compute_log_mse(torch.full((1, 4), 0.1), torch.zeros(1, 4), psnr_soft_cap=20)
    assert error.item() == pytest.approx(np.log(0.01 + 0.01))


def test_residual_streak_fraction_counts_only_visible_streaks():
    ground_truth, streaks = torch.zeros(1, 3, 1, 4), torch.tensor([0.4, 0.4, 0.01, 0])
    result = ground_truth + torch.tensor([0.1, -0.1, 0.01, -0.3])
    assert compute_residual_streak_fraction(
        result, ground_truth, ground_truth + streaks
    ).item() == pytest.approx(0.25, abs=0.01)
    assert compute_residual_streak_fraction(result, ground_truth, ground_truth).item() == 0


def test_erasure_loss_penalizes_darkening_only_outside_streaks():
    ground_truth = torch.full((1, 1, 1, 1), 0.6)
    darkened = ground_truth - 0.2
    loss = compute_erasure_loss(darkened, ground_truth, ground_truth)
    assert loss.item() == pytest.approx(np.log1p((0.2 - 14 / 255) / 1e-4))
    assert compute_erasure_loss(darkened, ground_truth, ground_truth + 0.3) == 0
    assert compute_erasure_loss(ground_truth - 0.05, ground_truth, ground_truth) == 0
