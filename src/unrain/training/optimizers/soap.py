"""SOAP (Vyas et al., 2024): Adam in the eigenbasis of each weight's gradient covariances.

Weights of one shape are updated as one batch, which saves most kernel launches on a GPU.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence

import torch
from torch import Tensor
from torch.optim import Optimizer

BETA1, BETA2 = 0.95, 0.99
REFRESH_STEPS = 40  # between eigendecompositions
SETTLED_STEPS = 1000  # after which a GPU, which must wait for each refresh, skips three in four
MAX_JOINT_FAN_IN = 100  # up to this fan-in, a kernel's taps and input channels share one axis

State = dict[str, Tensor]


class Soap(Optimizer):
    """For `parameters` with at least two axes, of which the first two are outputs and inputs.

    The learning rate of a weight whose fan-in exceeds `base_fan_in` falls with its square root.
    """

    def __init__(
        self,
        parameters: Iterable[Tensor],
        lr: float,
        weight_decay: float,
        base_fan_in: float = torch.inf,
    ) -> None:
        defaults = {"lr": lr, "weight_decay": weight_decay, "base_fan_in": base_fan_in}
        super().__init__(parameters, defaults)
        self._batches: list[tuple[list[Tensor], State]] = []

    @torch.no_grad()
    def step(self, closure: None = None) -> None:  # type: ignore[override]
        """Updates the parameters that had a gradient at the first call."""
        (group,) = self.param_groups
        self._batches = self._batches or self._stack_states(group["params"])
        for parameters, state in self._batches:
            gradients = torch.stack([_get_gradient(parameter) for parameter in parameters])
            updates = _compute_updates(
                gradients.flatten(2, _get_last_merged_axis(gradients)), state
            )
            rate = group["lr"] * min(1, group["base_fan_in"] / parameters[0][0].numel()) ** 0.5
            updates = updates.view(gradients.shape).movedim(-1, 2)
            torch._foreach_mul_(parameters, 1 - rate * group["weight_decay"])
            torch._foreach_sub_(parameters, updates.unbind(), alpha=rate)

    def _stack_states(self, parameters: Sequence[Tensor]) -> list[tuple[list[Tensor], State]]:
        """Groups by shape. Each parameter's own state, which checkpoints hold, becomes a view."""
        parameters_by_shape = defaultdict(list)
        for parameter in parameters:
            if parameter.grad is not None:
                parameters_by_shape[parameter.shape].append(parameter)
        batches = []
        for batch in parameters_by_shape.values():
            states = [self.state[parameter] or _create_state(parameter) for parameter in batch]
            stacked = {name: torch.stack([state[name] for state in states]) for name in states[0]}
            stacked["step"] = stacked["step"].cpu()
            for index, parameter in enumerate(batch):
                self.state[parameter] = {name: value[index] for name, value in stacked.items()}
            batches.append((batch, stacked))
        return batches


def _get_gradient(parameter: Tensor) -> Tensor:
    """Returns the gradient with its input channels last."""
    assert parameter.grad is not None
    return parameter.grad.movedim(1, -1)


def _get_last_merged_axis(gradients: Tensor) -> int:
    """For `gradients` (N, outputs, *taps, inputs): the axes from 2 to this one share a basis."""
    return -1 if gradients.ndim == 3 or gradients[0, 0].numel() <= MAX_JOINT_FAN_IN else -2


def _create_state(parameter: Tensor) -> State:
    gradients = _get_gradient(parameter)[None]
    state = {"step": torch.zeros(())}
    for name in ("exp_avg", "exp_avg_sq"):
        state[name] = parameter.new_zeros(parameter.numel())
    for axis, size in enumerate(gradients.flatten(2, _get_last_merged_axis(gradients)).shape[1:]):
        state[f"basis{axis}"] = torch.eye(size, device=parameter.device)
        state[f"covariance{axis}"] = parameter.new_zeros(size, size)
    return state


def _compute_updates(gradients: Tensor, state: State) -> Tensor:
    """Returns flat updates (N, size) for `gradients` (N, *axes), and advances `state`."""
    bases = [state[f"basis{axis}"] for axis in range(gradients.ndim - 1)]
    rotated = gradients.flatten(1)
    for axis, basis in enumerate(bases):  # rotating one axis preserves the others' covariances
        rows = rotated.view(*basis.shape[:2], -1)
        state[f"covariance{axis}"].baddbmm_(rows, rows.mT, beta=BETA2)
        rotated = _change_basis(rotated, [basis])
    exp_avg = state["exp_avg"].lerp_(rotated, 1 - BETA1)
    exp_avg_sq = state["exp_avg_sq"].lerp_(rotated.square(), 1 - BETA2)
    step = int(state["step"].add_(1)[0])
    direction = exp_avg / (exp_avg_sq / (1 - BETA2**step)).sqrt_().add_(1e-12)
    updates = _change_basis(direction, [basis.mT for basis in bases])
    if step % (REFRESH_STEPS * (1 if gradients.is_cpu or step < SETTLED_STEPS else 4)) == 0:
        _update_bases(state, bases)
    return updates


def _update_bases(state: State, bases: Sequence[Tensor]) -> None:
    """Computes new bases, and rotates both moments into them.

    An unrotated second moment would be near 0 on axes that had no gradient, and the next updates
    would diverge.
    """
    changes = []
    for axis, basis in enumerate(bases):
        covariance = state[f"covariance{axis}"].cpu().double()  # MPS has no float64
        eigenvectors = torch.linalg.eigh(covariance.nan_to_num(0, 0, 0))[1].float().to(basis.device)
        changes.append(basis.mT @ eigenvectors)
        basis.copy_(eigenvectors)
    exp_avg = state["exp_avg"].copy_(_change_basis(state["exp_avg"], changes))
    exp_avg_sq = _change_basis(state["exp_avg_sq"], [change.square() for change in changes])
    state["exp_avg_sq"].copy_(torch.maximum(exp_avg_sq, exp_avg.square()))


def _change_basis(values: Tensor, bases: Sequence[Tensor]) -> Tensor:
    """Each basis rotates the first axis of flat `values` (N, size), which then becomes the last."""
    for basis in bases:
        values = (values.view(*basis.shape[:2], -1).mT @ basis).flatten(1)
    return values
