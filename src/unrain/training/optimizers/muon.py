"""Muon (Jordan et al., 2024), which beats AdamW by over 1 dB on the inner convolutions."""

import math
from collections import defaultdict
from collections.abc import Iterable

import torch
from torch import Tensor
from torch.optim import Optimizer

MOMENTUM = 0.95
NEWTON_SCHULZ = (3.4445, -4.7750, 2.0315)


class Muon(Optimizer):
    """Nesterov momentum whose step is made orthogonal, with each kernel flattened to a matrix.

    `torch.optim.Muon` takes only matrices and works in bfloat16, which is slow on most CPUs.
    """

    def __init__(self, parameters: Iterable[Tensor], lr: float, weight_decay: float) -> None:
        super().__init__(parameters, {"lr": lr, "weight_decay": weight_decay})

    @torch.no_grad()
    def step(self, closure: None = None) -> None:  # type: ignore[override]
        for group in self.param_groups:
            parameters_by_shape = defaultdict(list)
            for parameter in group["params"]:
                if parameter.grad is not None:
                    parameters_by_shape[parameter.shape].append(parameter)
            for shape, parameters in parameters_by_shape.items():
                steps = orthogonalize(torch.stack([self._update_momentum(p) for p in parameters]))
                size = 0.2 * math.sqrt(max(steps.shape[1:]))  # that of AdamW's usual step
                for parameter, step in zip(parameters, steps, strict=True):
                    parameter.mul_(1 - group["lr"] * group["weight_decay"])
                    parameter.add_(step.view(shape), alpha=-group["lr"] * size)

    def _update_momentum(self, parameter: Tensor) -> Tensor:
        assert parameter.grad is not None
        gradient, state = parameter.grad.flatten(1), self.state[parameter]
        if not state:
            state["momentum_buffer"] = torch.zeros_like(gradient)
        return gradient.lerp(state["momentum_buffer"].lerp_(gradient, 1 - MOMENTUM), MOMENTUM)


def orthogonalize(matrices: Tensor) -> Tensor:
    """Matrices (N, R, C) with their singular values moved close to 1.

    The Newton-Schulz steps run on the small Gram matrix and touch the wide one only at the end.
    """
    if matrices.shape[1] > matrices.shape[2]:
        return orthogonalize(matrices.mT).mT.contiguous()
    a, b, c = NEWTON_SCHULZ
    matrices = matrices / (matrices.norm(dim=(1, 2), keepdim=True) + 1e-12)
    gram = matrices @ matrices.mT
    product = identity = torch.eye(gram.shape[1], device=gram.device)
    for _ in range(5):
        factor = torch.baddbmm(gram, gram, gram, beta=b, alpha=c).add_(identity, alpha=a)
        product, gram = factor @ product, factor @ gram @ factor
    return product @ matrices
