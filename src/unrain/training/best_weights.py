"""The weights with the best validation score so far, in a file that survives an interruption."""

import json
from pathlib import Path
from statistics import fmean

from safetensors import safe_open
from safetensors.torch import load_file, save_file
from torch import nn

from unrain.core.atomic_write import write_file_atomically
from unrain.evaluation.evaluator import Scores

BEST_WEIGHTS_FILENAME = "best.safetensors"


class BestWeights:
    """Tracks `network` in `directory`. With `is_resumed`, it continues from an existing file."""

    def __init__(self, network: nn.Module, directory: Path, is_resumed: bool) -> None:
        self._network, self.path = network, directory / BEST_WEIGHTS_FILENAME
        self.step = 0
        self.scores: Scores = {}
        if is_resumed and self.path.exists():
            with safe_open(self.path, "pt") as file:
                metadata = file.metadata()
            self.step, self.scores = int(metadata["step"]), json.loads(metadata["scores"])

    def update(self, scores: Scores, step: int) -> None:
        """Saves the network's weights at `step`, if the mean of `scores` is the highest so far."""
        if not self.scores or fmean(scores.values()) > fmean(self.scores.values()):
            self.step, self.scores = step, scores
            weights = {name: each.contiguous() for name, each in self._network.state_dict().items()}
            with write_file_atomically(self.path) as temporary_path:
                save_file(
                    weights, temporary_path, {"step": str(step), "scores": json.dumps(scores)}
                )

    def restore(self) -> None:
        """Loads the best weights into the network."""
        self._network.load_state_dict(load_file(self.path))
