"""Batches for the streak network, generated in chunks of several steps.

A chunk depends only on the recipe and its index. So workers can generate chunks in parallel, and
a resumed run gets the same batches as an uninterrupted one.
"""

import math
from itertools import pairwise

import cv2
import numpy as np
from numpy.random import Generator
from torch import Tensor, from_numpy
from torch.utils.data import Dataset

from unrain.core.arrays import UInt8Array
from unrain.core.errors import UsageError
from unrain.core.model_spec import ModelSpec
from unrain.pipeline.alignment import (
    BidirectionalFlow,
    build_input_window,
    downscale_for_flow,
    estimate_flow,
)
from unrain.synthesis.blur import add_defocus
from unrain.training.data.backgrounds import upscale_frames
from unrain.training.data.decoding import ClipPair
from unrain.training.data.index import DataIndex, PairSet, SampleShape
from unrain.training.data.pairs import sample_crop, sample_pair
from unrain.training.data.real_rain import CODEC_BLOCK_SIZE
from unrain.training.data.sources import sample_source
from unrain.training.recipe import Recipe
from unrain.training.source_settings import SourceSettings, SyntheticSource

IMAGE_CHUNK_STEPS = 20
CLIP_CHUNK_STEPS = 1000  # a clip gives many crops, which must be shuffled with those of many others
REPLAY_CHUNK_CROPS = 40
CLIP_FRAMES = 10
CLIP_SIZE = 160  # optical flow needs more context than a small crop has
UPSCALE_RANGE = 1.5, 4.5
DUPLICATE_FRAME_PROBABILITY = 0.1  # of clips, as after a frame rate conversion
DEFOCUS_PROBABILITY = 0.2  # of samples with `keep_rain`: defocus is not a drop on the lens
# of windows whose neighbors equal their center; at inference, most of those go to a photo model
ISOLATED_FRAME_PROBABILITY = 0.2


class StreakChunkDataset(Dataset[list[list[UInt8Array]]]):
    """A chunk holds, for each of its steps, crops (size, size, input + target channels)."""

    def __init__(self, recipe: Recipe, model_spec: ModelSpec, data_index: DataIndex) -> None:
        self.recipe, self.model_spec, self.data_index = recipe, model_spec, data_index
        self.steps, self.sample_size = IMAGE_CHUNK_STEPS, recipe.crop_size
        if model_spec.frame_count > 1:
            min_size = CLIP_SIZE if model_spec.aligned else CLIP_SIZE // 2
            self.steps, self.sample_size = CLIP_CHUNK_STEPS, max(min_size, recipe.crop_size)
        if not recipe.time_limit_minutes:
            self.steps = min(self.steps, recipe.steps)

        self.sources: list[PairSet | SourceSettings] = list(data_index.pair_sets)
        probabilities = [pair_set.source.sampling_probability for pair_set in data_index.pair_sets]
        if data_index.has_backgrounds:
            default_source = SyntheticSource(upscale_probability=recipe.upscale_probability)
            sources = [each for each in recipe.sources.values() if each.weight] or [default_source]
            scale = max(0.0, 1 - sum(probabilities)) / sum(source.weight for source in sources)
            self.sources += sources
            probabilities += [source.weight * scale for source in sources]
        if not sum(probabilities):
            raise UsageError("every `sampling_probability` is 0, and there are no backgrounds")
        self.probabilities = np.array(probabilities) / sum(probabilities)

    def __getitem__(self, index: int) -> list[list[UInt8Array]]:
        recipe, count = self.recipe, self.steps * self.recipe.batch_size
        rng = np.random.default_rng([recipe.seed, 0, index])
        if self.model_spec.frame_count == 1:
            crops = self.sample_windows(count, rng)
        else:
            crops_per_window = (self.sample_size / recipe.crop_size) ** 2
            windows = self.sample_windows(
                count / crops_per_window / recipe.sample_reuse_factor, rng
            )
            crops = [
                sample_crop(windows[choice], recipe.crop_size, rng, CODEC_BLOCK_SIZE)
                for choice in rng.integers(len(windows), size=count)
            ]
        starts = range(0, count, recipe.batch_size)
        return [crops[start : start + recipe.batch_size] for start in starts]

    def sample_windows(self, count: float, rng: Generator) -> list[UInt8Array]:
        """Returns at least `count` uncropped windows, each followed by its target's channels."""
        model_spec, windows = self.model_spec, list[UInt8Array]()
        frame_count = CLIP_FRAMES if model_spec.aligned else model_spec.frame_count
        shape = SampleShape(frame_count, self.sample_size, model_spec.channel_count)
        while len(windows) < math.ceil(count):
            windows += self._split_into_windows(self._sample_clip(shape, rng), rng)
        return windows

    def _sample_clip(self, shape: SampleShape, rng: Generator) -> ClipPair:
        recipe, size = self.recipe, shape.size
        source = self.sources[rng.choice(len(self.sources), p=self.probabilities)]
        if rng.random() < (recipe if isinstance(source, PairSet) else source).upscale_probability:
            shape = shape._replace(size=2 * round(size / rng.uniform(*UPSCALE_RANGE) / 2))
        if isinstance(source, PairSet):
            sample = sample_pair(source, self.data_index, shape, recipe.resize_to_crop, rng)
        else:
            sample = sample_source(source, recipe.rain_distribution, self.data_index, shape, rng)
        if shape.size != size:
            sample = ClipPair(*(upscale_frames(clip, size) for clip in sample))
        if isinstance(source, PairSet) or not source.keep_rain:
            return sample
        rainy = sample.rainy
        if len(rainy) == 1 and rng.random() < DEFOCUS_PROBABILITY:
            rainy = np.rint(add_defocus(rainy[0].astype(np.float32), rng)).astype(np.uint8)[None]
        return ClipPair(rainy, rainy)

    def _split_into_windows(self, sample: ClipPair, rng: Generator) -> list[UInt8Array]:
        model_spec, (rainy, target) = self.model_spec, sample
        if model_spec.frame_count == 1:
            return [np.asarray(cv2.merge([rainy[0], target[0]]), np.uint8)]
        if len(rainy) > 1 and rng.random() < DUPLICATE_FRAME_PROBABILITY:
            index = int(rng.integers(1, len(rainy)))
            order = [*range(index), *range(index - 1, len(rainy) - 1)]
            rainy, target = rainy[order], target[order]
        flows, center = estimate_flows(rainy), model_spec.past_frame_count
        if not model_spec.aligned:  # such a network has a target for every frame of one window
            index = min(center, len(target) - 1)
            clips = rainy, target
            return [np.dstack([stack_window(clip, flows, index, model_spec) for clip in clips])]
        windows = (
            np.dstack([stack_window(rainy, flows, index, model_spec), target_frame])
            for index, target_frame in enumerate(target)
        )
        return [
            window
            for window in windows
            if (window[::8, ::8, center - 1] != window[::8, ::8, center]).any()
            or rng.random() < ISOLATED_FRAME_PROBABILITY
        ]


class ReplayBufferDataset(Dataset[Tensor]):
    """Crops (N, size, size, C) for one process's replay buffer. Workers pass tensors uncopied."""

    def __init__(self, chunks: StreakChunkDataset, rank: int) -> None:
        self.chunks, self.rank = chunks, rank

    def __getitem__(self, index: int) -> Tensor:
        recipe = self.chunks.recipe
        rng = np.random.default_rng([recipe.seed, 4, index, self.rank])
        windows = self.chunks.sample_windows(REPLAY_CHUNK_CROPS, rng)
        crops = [sample_crop(window, recipe.crop_size, rng, CODEC_BLOCK_SIZE) for window in windows]
        return from_numpy(np.stack(crops))


def estimate_flows(frames: UInt8Array) -> list[BidirectionalFlow | None]:
    """Returns the flow between consecutive `frames` (T, H, W, C), with None at each scene cut."""
    lumas = (
        cv2.cvtColor(frame, cv2.COLOR_RGB2GRAY) if frame.shape[2] == 3 else frame[..., 0]
        for frame in frames
    )
    return [estimate_flow(*pair) for pair in pairwise(map(downscale_for_flow, lumas))]


def stack_window(
    frames: UInt8Array, flows: list[BidirectionalFlow | None], index: int, model_spec: ModelSpec
) -> UInt8Array:
    """Returns the network input (H, W, input channels) at `index` of `frames` (T, H, W, C)."""
    return np.dstack(build_input_window(list(frames), flows, index, model_spec))
