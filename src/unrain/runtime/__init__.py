"""A model folder to a callable: ONNX Runtime on CPUs, PyTorch on GPUs."""
