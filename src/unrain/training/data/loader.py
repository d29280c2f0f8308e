"""Delivers each step's samples, from the training process itself or from worker processes."""

import itertools
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import cv2
from lightning.fabric import Fabric
from torch import Tensor
from torch.utils.data import DataLoader, Dataset

from unrain.core.arrays import UInt8Array
from unrain.core.model_spec import ModelSpec
from unrain.training.data.index import DataIndex
from unrain.training.data.replay_buffer import sample_replay_buffer
from unrain.training.data.shared_dataset import SharedDataset
from unrain.training.data.supervised import ReplayBufferDataset, StreakChunkDataset
from unrain.training.data.unlabeled import UnlabeledClipDataset
from unrain.training.data.veil import VeilBatch, VeilBatchDataset
from unrain.training.recipe import Recipe


class StepSamples(NamedTuple):
    """This process's samples for one step. A field is None if the recipe does not use it."""

    supervised: list[UInt8Array] | Tensor | None  # uint8 crops (H, W, input + target channels)
    unlabeled: list[UInt8Array] | None
    veil: VeilBatch | None


class StepLoader:
    """Loads the data of `recipe`. Workers read decoded data from temporary files in `directory`."""

    def __init__(
        self, recipe: Recipe, model_spec: ModelSpec, directory: Path, fabric: Fabric
    ) -> None:
        self.recipe, self.model_spec = recipe, model_spec
        self.directory, self.fabric = directory, fabric
        self.data_index = DataIndex.open(recipe.data, model_spec, recipe.sources.values())
        self._cleanup = ExitStack()

    @contextmanager
    def open(self, first_step: int) -> Iterator[Iterator[StepSamples]]:
        """Yields an endless iterator over the samples of the steps from `first_step`."""
        recipe, model_spec = self.recipe, self.model_spec
        unused: Iterator[Any] = itertools.repeat(None)
        supervised = unlabeled = veil = unused
        with self._cleanup:
            if recipe.batch_size:
                supervised = self._load_supervised(first_step)
            if recipe.data.unlabeled:
                clips = UnlabeledClipDataset(recipe, model_spec)
                unlabeled = self._split_chunks(clips, first_step)
            if recipe.trains_veil:
                thumbnails = VeilBatchDataset(recipe, model_spec.thumbnail_size, self.data_index)
                veil = self._load_items(thumbnails, first_step)
            yield map(StepSamples, supervised, unlabeled, veil, strict=False)

    def _load_supervised(self, first_step: int) -> Iterator[list[UInt8Array] | Tensor]:
        recipe, model_spec, fabric = self.recipe, self.model_spec, self.fabric
        data_index = self.data_index
        if recipe.num_workers:
            data_index = data_index.preload(model_spec.channel_count, model_spec.frame_count > 1)
        chunks = StreakChunkDataset(recipe, model_spec, data_index)
        if not recipe.replay_buffer_size:
            return self._split_chunks(chunks, first_step)
        crops = self._load_items(ReplayBufferDataset(chunks, fabric.global_rank), first_step)
        batch_size = recipe.batch_size // fabric.world_size
        batches = sample_replay_buffer(crops, recipe.replay_buffer_size, batch_size, fabric.device)
        return self._cleanup.enter_context(closing(batches))

    def _split_chunks(
        self, chunks: StreakChunkDataset | UnlabeledClipDataset, first_step: int
    ) -> Iterator[list[UInt8Array]]:
        """Returns this process's part of each step's crops."""
        first_chunk, skipped_steps = divmod(first_step, chunks.steps)
        steps = itertools.chain.from_iterable(
            self._load_items(chunks, first_chunk, collate_fn=list)
        )
        rank_slice = slice(self.fabric.global_rank, None, self.fabric.world_size)
        return (crops[rank_slice] for crops in itertools.islice(steps, skipped_steps, None))

    def _load_items(self, dataset: Dataset[Any], first_index: int, **options: Any) -> Iterator[Any]:
        if self.recipe.num_workers:
            self.directory.mkdir(parents=True, exist_ok=True)
            path = self.directory / f"{type(dataset).__name__}-{self.fabric.global_rank}.bin"
            self._cleanup.callback(path.unlink, missing_ok=True)
            dataset = SharedDataset(dataset, path)
        loader = DataLoader(
            dataset,
            batch_size=None,
            sampler=itertools.count(first_index),
            num_workers=self.recipe.num_workers,
            worker_init_fn=_initialize_worker,
            **options,
        )
        # Closing the generator releases the loader's iterator, which stops the workers.
        return self._cleanup.enter_context(closing(item for item in iter(loader)))


def _initialize_worker(worker_id: int) -> None:
    cv2.setNumThreads(1)
