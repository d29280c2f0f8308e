"""The intermediate outputs of a network with error feedback."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

from torch import Tensor, nn

from unrain.networks.rlnet.compensator import FeatureCompensator
from unrain.networks.rlnet.detector import ErrorDetectorOutput


@dataclass(frozen=True)
class IntermediateOutputs:
    residual: Tensor  # f(I)
    embedding: Tensor | None = None  # phi_1(I), at half size
    detection: ErrorDetectorOutput | None = None
    compensations: tuple[tuple[FeatureCompensator, Tensor], ...] = ()  # phi_i(I), at 1/2 and 1/4


class FeedbackNetwork(nn.Module, ABC):
    """A streak network whose intermediate outputs have their own losses."""

    @abstractmethod
    def trace(self, image: Tensor) -> IntermediateOutputs:
        """Returns the residual and intermediate outputs for `image`, RGB (N, 3, H, W) in [0, 1]."""

    def forward(self, image: Tensor) -> Tensor:
        return self.trace(image).residual
