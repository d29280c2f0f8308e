"""Lets worker processes share a dataset's decoded arrays, with any start method."""

import mmap
import pickle
from functools import cached_property
from pathlib import Path

from torch.utils.data import Dataset

ALIGNMENT = 64  # bytes


class SharedDataset[T](Dataset[T]):
    """Moves the contiguous arrays of `dataset` to the file `path`, which each worker maps.

    The operating system then holds one copy. The file has only array data; the pickle that refers
    to it stays in memory. The caller deletes the file.
    """

    def __init__(self, dataset: Dataset[T], path: Path) -> None:
        buffers: list[pickle.PickleBuffer] = []
        self._pickled = pickle.dumps(dataset, protocol=5, buffer_callback=buffers.append)
        self._path, self._spans = path.absolute(), []
        with path.open("wb") as file:
            for buffer in buffers:
                self._spans.append(slice(file.tell(), file.tell() + file.write(buffer.raw())))
                file.write(bytes(-file.tell() % ALIGNMENT))
            file.write(b"\0")  # an empty file cannot be mapped

    @cached_property
    def _dataset(self) -> Dataset[T]:
        with self._path.open("rb") as file:
            memory = memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ))
        return pickle.loads(self._pickled, buffers=[memory[span] for span in self._spans])

    def __getitem__(self, index: int) -> T:
        return self._dataset[index]
