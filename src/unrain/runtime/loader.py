"""Chooses the device and the backend for a model."""

import logging
import math
import os
import re
import shutil
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path

from unrain.core.errors import ModelError, UsageError
from unrain.core.model_spec import Model
from unrain.runtime.card import resolve_model_directory

logger = logging.getLogger(__name__)


def get_cpu_count(root: Path = Path("/")) -> int:
    """Returns the number of usable cores: the affinity mask, limited by any cgroup CPU quota.

    `root` is the directory that contains `proc` and `sys`.
    """
    mount = root / "sys/fs/cgroup"
    quota_files = [[mount / "cpu/cpu.cfs_quota_us", mount / "cpu/cpu.cfs_period_us"]]  # version 1
    with suppress(OSError):  # in version 2, the quota of every ancestor applies
        for name in re.findall(r"^0::/(.*)", (root / "proc/self/cgroup").read_text(), re.MULTILINE):
            quota_files += [[mount / group / "cpu.max"] for group in (name, *Path(name).parents)]
    counts = [os.process_cpu_count() or 1]
    for paths in quota_files:
        with suppress(OSError, ValueError):  # no such controller, or a quota of "max"
            quota, period = map(int, " ".join(path.read_text() for path in paths).split())
            if quota > 0:
                counts.append(math.ceil(quota / period))
    return min(counts)


def choose_device(device: str) -> str:
    """Resolves `auto`, which imports PyTorch only where an NVIDIA driver is installed."""
    if not re.fullmatch(r"auto|cpu|mps|cuda(:\d+)?", device):
        raise UsageError(f"device {device}: expected auto, cpu, cuda, cuda:N or mps")
    if device == "auto":
        has_driver = shutil.which("nvidia-smi") and find_spec("torch")
        return "cuda" if has_driver and _is_device_available("cuda") else "cpu"
    if device != "cpu" and not find_spec("torch"):
        raise ModelError(f"device {device}: needs PyTorch; install unrain's `gpu` extra")
    if device != "cpu" and not _is_device_available(device):
        raise ModelError(f"device {device}: PyTorch finds no such GPU on this machine")
    return device


def load_model(model: str | Path, device: str, threads: int) -> Model:
    """Loads a bundled `model` by name, or a model directory, on a `choose_device` result."""
    directory = resolve_model_directory(model)
    logger.info("loading %s on %s with %d threads", directory, device, threads)
    if device == "cpu":
        from unrain.runtime.onnx_backend import OnnxModel

        return OnnxModel(directory, threads)
    from unrain.runtime.torch_backend import TorchModel, load_network

    return TorchModel(load_network(directory), device, half=True)


def _is_device_available(device: str) -> bool:
    import torch

    if device == "mps":
        return torch.backends.mps.is_available()
    return (torch.device(device).index or 0) < torch.cuda.device_count()
