"""Muon and SOAP."""

import pytest
import torch

from unrain.training.optimizers.muon import orthogonalize
from unrain.training.optimizers.soap import Soap


@pytest.mark.parametrize("shape", [(2, 16, 90), (2, 90, 16)])
def test_muon_update_is_nearly_orthogonal(shape):
    matrices = torch.randn(shape, generator=torch.Generator().manual_seed(0))
    values = torch.linalg.svdvals(orthogonalize(matrices * torch.linspace(0.1, 3, shape[2])))
    assert 0.6 < values.min() <= values.max() < 1.25


@pytest.mark.parametrize("inputs", [4, 16])  # its taps and channels share an axis, or do not
def test_soap_fits_correlated_inputs_better_than_adam(inputs):
    def measure_error(optimizer_class):
        torch.manual_seed(0)
        expected, conv = (torch.nn.Conv2d(inputs, 4, 3, bias=False) for _ in "ab")
        x = torch.randn(4, 1, 12, 12) + 0.1 * torch.randn(4, inputs, 12, 12)
        optimizer = optimizer_class(conv.parameters(), lr=0.01, weight_decay=0)
        for step in range(800):
            optimizer.param_groups[0]["lr"] = 0.02 * (1 - step / 800)
            optimizer.zero_grad()
            loss = (conv(x) - expected(x).detach()).square().mean()
            loss.backward()
            optimizer.step()
        return loss.item()

    assert measure_error(Soap) < 0.7 * measure_error(torch.optim.AdamW)


def test_soap_update_is_bounded_when_channels_have_no_gradient():
    torch.manual_seed(0)
    kernel = torch.zeros(32, 32, 3, 3, requires_grad=True)
    optimizer, is_active = Soap([kernel], lr=1, weight_decay=0), torch.rand(32, 1, 1, 1) < 0.5
    for _ in range(200):
        kernel.data.zero_()
        kernel.grad = torch.randn_like(kernel) * is_active
        optimizer.step()
        assert kernel.std() < 0.3


@pytest.mark.parametrize("shape", [(6, 5), (4, 3, 3, 3), (4, 16, 3, 3)])
def test_soap_updates_a_batch_as_it_does_each_weight(shape):
    torch.manual_seed(0)
    batched, separate = torch.zeros(2, *shape).unbind(), torch.zeros(2, *shape).unbind()
    optimizers = [Soap(weights, 0.1, 0.1) for weights in (batched, separate[:1], separate[1:])]
    for _ in range(45):  # past the first eigendecomposition
        for first, second in zip(batched, separate, strict=True):
            first.grad = second.grad = torch.randn(shape)
        for optimizer in optimizers:
            optimizer.step()
    torch.testing.assert_close(batched, separate, atol=1e-3, rtol=0)
