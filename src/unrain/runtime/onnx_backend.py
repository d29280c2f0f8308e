"""Runs a model's ONNX graphs on the CPU."""

from functools import cached_property
from pathlib import Path

import onnxruntime

from unrain.core.arrays import Float32Array
from unrain.core.errors import ModelError
from unrain.runtime.card import (
    DETECTOR_GRAPH_FILENAME,
    STREAKS_GRAPH_FILENAME,
    VEIL_GRAPH_FILENAME,
    read_card,
)


class OnnxModel:
    batch_pixels = 2**14

    def __init__(self, directory: Path, threads: int) -> None:
        self._directory = directory
        self.model_spec = read_card(directory).model_spec
        self._streak_session = _create_session(directory / STREAKS_GRAPH_FILENAME, threads)
        if self.model_spec.detector_tile_size:
            self._detector_session = _create_session(directory / DETECTOR_GRAPH_FILENAME, threads)

    @cached_property
    def _veil_session(self) -> onnxruntime.InferenceSession:
        return _create_session(self._directory / VEIL_GRAPH_FILENAME, threads=1)

    def detect_rain(self, frames: Float32Array) -> tuple[Float32Array, Float32Array]:
        descriptors, logits, _ = self._run(self._detector_session, frames=frames)
        return descriptors, logits

    def predict_streaks(
        self, frames: Float32Array, descriptor: Float32Array | None = None
    ) -> Float32Array:
        optional_inputs = {} if descriptor is None else {"descriptor": descriptor}
        return self._run(self._streak_session, frames=frames, **optional_inputs)[0]

    def predict_veil(
        self, thumbnail: Float32Array
    ) -> tuple[Float32Array, Float32Array, Float32Array]:
        transmission, airlight, logit = self._run(self._veil_session, thumbnail=thumbnail)
        return transmission, airlight, logit

    def _run(
        self, session: onnxruntime.InferenceSession, **inputs: Float32Array
    ) -> list[Float32Array]:
        try:
            return list(session.run(None, inputs))
        except Exception as error:  # ONNX Runtime's errors share no narrower base
            raise ModelError(f"{self._directory}: the model failed to run: {error}") from error


def _create_session(path: Path, threads: int) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = 4
    # Idle threads must sleep, since flow and the codecs want the same cores.
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    options.enable_mem_pattern = False  # it would plan a new block of memory for every tile shape
    try:
        return onnxruntime.InferenceSession(path, options, ["CPUExecutionProvider"])
    except Exception as error:  # ONNX Runtime's errors share no narrower base
        raise ModelError(f"{path}: not a readable ONNX graph: {error}") from error
