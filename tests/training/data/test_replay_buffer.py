"""The replay buffer."""

import queue

import pytest
import torch

from unrain.training.data.replay_buffer import sample_replay_buffer


def test_replay_buffer_serves_newest_crops_without_blocking_and_propagates_errors():
    arrivals = queue.Queue()
    batches = sample_replay_buffer(iter(arrivals.get, None), 4, 64, torch.device("cpu"))
    arrivals.put(torch.tensor([1, 2, 3]))
    assert set(next(batches).tolist()) == set(next(batches).tolist()) == {1, 2, 3}
    arrivals.put(torch.tensor([4, 5, 6]))
    next(batch for batch in batches if set(batch.tolist()) == {3, 4, 5, 6})
    arrivals.put(torch.zeros(2, 7))
    with pytest.raises(RuntimeError):
        list(batches)
