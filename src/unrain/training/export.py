"""Writes a trained network as a model directory."""

import copy
import logging
import warnings
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import onnx_ir
import torch
from safetensors.torch import save_file
from torch import nn

from unrain.core.arrays import Float32Array
from unrain.core.atomic_write import write_file_atomically
from unrain.core.errors import ModelError
from unrain.core.model_spec import DESCRIPTOR_SIZE, Model
from unrain.networks.detector import DetectorOutput
from unrain.networks.model import DerainNetwork
from unrain.runtime.card import (
    CARD_FILENAME,
    DETECTOR_GRAPH_FILENAME,
    STREAKS_GRAPH_FILENAME,
    VEIL_GRAPH_FILENAME,
    WEIGHTS_FILENAME,
    ModelCard,
    encode_card,
)
from unrain.runtime.onnx_backend import OnnxModel
from unrain.runtime.torch_backend import TorchModel

TOLERANCE = 0.25 / 255  # between PyTorch and ONNX Runtime


def export_model(network: DerainNetwork, card: ModelCard, directory: Path) -> None:
    """Writes the weights, the graphs and last the card, once the graphs are shown to agree."""
    # Half precision halves the files. The graphs still compute in float32.
    network = copy.deepcopy(network).cpu().eval()
    weights = {name: value.half().contiguous() for name, value in network.state_dict().items()}
    network.load_state_dict(weights)
    network.to(memory_format=torch.contiguous_format)

    with TemporaryDirectory() as name:
        staging = Path(name)
        save_file(weights, staging / WEIGHTS_FILENAME)
        _write_graphs(network, staging)
        (staging / CARD_FILENAME).write_bytes(encode_card(card))
        check_parity(network, staging)
        for path in sorted(staging.iterdir(), key=lambda path: path.name == CARD_FILENAME):
            with write_file_atomically(directory / path.name) as temporary_path:
                temporary_path.write_bytes(path.read_bytes())


def check_parity(network: DerainNetwork, directory: Path) -> None:
    """Raises unless the graphs in `directory` match `network`, at a size that was not traced."""
    model_spec, rng = network.model_spec, np.random.default_rng(0)
    shape = (
        1,
        model_spec.input_channel_count,
        5 * model_spec.size_multiple,
        7 * model_spec.size_multiple,
    )
    frames = 0.4 + 0.2 * rng.random(shape, np.float32)
    thumbnail = rng.random((1, 3, model_spec.thumbnail_size, model_spec.thumbnail_size), np.float32)
    descriptor = rng.random((1, DESCRIPTOR_SIZE), np.float32) / 8

    def run_model(model: Model) -> Iterator[Float32Array]:
        yield model.predict_streaks(frames)
        if network.detector:
            yield model.predict_streaks(frames, descriptor)
            yield model.detect_rain(frames)[0]
        if network.veil:
            yield from model.predict_veil(thumbnail)

    expected = run_model(TorchModel(network, "cpu"))
    actual = run_model(OnnxModel(directory, threads=1))
    max_difference = np.max([np.abs(a - b).max() for a, b in zip(expected, actual, strict=True)])
    if not max_difference <= TOLERANCE:
        raise ModelError(f"export failed: ONNX Runtime and PyTorch differ by {max_difference:.2g}")


def _write_graphs(network: DerainNetwork, directory: Path) -> None:
    model_spec = network.model_spec
    size = 8 * model_spec.size_multiple  # no larger than any window
    inputs = {"frames": torch.zeros(2, model_spec.input_channel_count, size, size)}
    if network.detector:
        outputs = list(DetectorOutput._fields)
        _write_graph(network.detector, directory / DETECTOR_GRAPH_FILENAME, inputs, outputs)
        inputs["descriptor"] = torch.zeros(1, DESCRIPTOR_SIZE)
    _write_graph(network.streaks, directory / STREAKS_GRAPH_FILENAME, inputs, ["streaks"])
    if network.veil:
        size = model_spec.thumbnail_size
        inputs = {"thumbnail": torch.zeros(1, 3, size, size)}
        outputs = ["transmission", "airlight", "logit"]
        _write_graph(network.veil, directory / VEIL_GRAPH_FILENAME, inputs, outputs)


def _write_graph(
    module: nn.Module, path: Path, inputs: dict[str, torch.Tensor], outputs: list[str]
) -> None:
    """`inputs` are examples. Only `frames` may have another shape, and only it is required."""
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    frame_axes = {0: "batch", 2: "height", 3: "width"}
    with warnings.catch_warnings(action="ignore"):
        program = torch.onnx.export(
            module,
            tuple(inputs.values()),
            input_names=list(inputs),
            output_names=outputs,
            dynamic_shapes=tuple(frame_axes if name == "frames" else {} for name in inputs),
            verbose=False,
        )
    assert program
    graph = program.model.graph
    # The exporter notes a stack trace on every node, with the paths of the machine that it ran on.
    for part in (graph, *graph, *graph.inputs, *graph.initializers.values()):
        part.metadata_props.clear()
    _store_weights_as_float16(graph)
    for optional in graph.inputs[1:]:  # an initializer is an input's default value
        optional.const_value = onnx_ir.tensor(inputs[str(optional.name)].numpy())
        graph.register_initializer(optional)
    program.save(path, external_data=False)


def _store_weights_as_float16(graph: onnx_ir.Graph) -> None:
    """Stores weights as float16 where that loses nothing. ONNX Runtime widens them as it loads."""
    for weight in list(graph.initializers.values()):
        assert weight.const_value is not None
        values = weight.const_value.numpy()
        if values.ndim < 2 or values.dtype != np.float32 or (values.astype("f2") != values).any():
            continue
        half = onnx_ir.val(f"{weight.name}.half", const_value=onnx_ir.tensor(values.astype("f2")))
        cast = onnx_ir.node("Cast", [half], {"to": onnx_ir.DataType.FLOAT})
        graph.register_initializer(half)
        graph.insert_before(graph[0], cast)
        weight.replace_all_uses_with(cast.outputs[0])
        del graph.initializers[str(weight.name)]
