"""Sharing decoded data with worker processes."""

import pickle

import numpy as np

from unrain.training.data.shared_dataset import SharedDataset


def test_workers_map_the_arrays_instead_of_copying_them(tmp_path):
    arrays, path = [np.full((300, 301), 7, np.uint8), np.arange(5.0)], tmp_path / "data.bin"
    message = pickle.dumps(SharedDataset(arrays, path))  # what a forkserver worker receives
    assert len(message) < 1000
    worker_dataset = pickle.loads(message)
    np.testing.assert_equal([worker_dataset[0], worker_dataset[1]], arrays)
    with path.open("r+b") as file:
        file.write(b"\x09")
    assert worker_dataset[0][0, 0] == 9
