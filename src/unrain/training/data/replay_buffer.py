"""A pool of crops on the device, for a GPU that consumes them faster than workers make them."""

from collections.abc import Generator, Iterator
from concurrent.futures import ThreadPoolExecutor

import torch
from torch import Tensor


def sample_replay_buffer(
    chunks: Iterator[Tensor], size: int, batch_size: int, device: torch.device
) -> Generator[Tensor]:
    """Yields `batch_size` random crops on `device`, of the last `size` that `chunks` delivered.

    A thread copies new chunks, so only the first batch waits for one.
    """
    first = next(chunks)
    buffer = first.new_empty((size, *first.shape[1:]), device=device)
    added_count, is_running = 0, True

    def add_chunk(chunk: Tensor) -> None:
        nonlocal added_count
        while len(chunk):
            destination = buffer[added_count % size :][: len(chunk)]
            destination.copy_(chunk[: len(destination)])
            added_count, chunk = added_count + len(destination), chunk[len(destination) :]

    def refill_buffer() -> None:
        # On a stream of their own, the copies do not delay the steps.
        with torch.cuda.stream(torch.cuda.Stream(device) if device.type == "cuda" else None):
            while is_running:
                add_chunk(next(chunks))

    add_chunk(first)
    with ThreadPoolExecutor(1) as thread:
        refill_future = thread.submit(refill_buffer)
        try:
            while not refill_future.done():
                yield buffer[torch.randint(min(added_count, size), (batch_size,), device=device)]
        finally:
            is_running = False
        refill_future.result()
