"""Real rain without ground truth, read one segment at a time so that memory use is constant."""

from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
from msgspec.structs import replace
from numpy.random import Generator
from torch.utils.data import Dataset

from unrain.core.arrays import PixelArray, UInt8Array
from unrain.core.model_spec import ModelSpec
from unrain.pipeline.alignment import BidirectionalFlow, warp_neighbors
from unrain.training.adaptation.teachers import VIEW_MARGIN, get_temporal_margin
from unrain.training.data.decoding import read_clip_segment
from unrain.training.data.pairs import sample_crop
from unrain.training.data.supervised import estimate_flows, stack_window
from unrain.training.recipe import Recipe

SEGMENT_FRAMES, SEGMENT_SIZE = 24, 384
MEDIAN_RADIUS = 8  # frames on each side
STATIC_LEVELS = 3
OBJECT_LEVELS, OBJECT_SIZE = 20, 6  # a change this strong and this wide is an object, not a streak
CHUNK_STEPS, CHUNK_SEGMENTS, WINDOW_STRIDE = 200, 4, 3


@dataclass(frozen=True)
class ClipSegment:
    frames: UInt8Array  # (T, H, W, C)
    flows: list[BidirectionalFlow | None]

    @classmethod
    def from_frames(cls, frames: UInt8Array) -> ClipSegment:
        return cls(frames, estimate_flows(frames))

    def align_neighbors(self, index: int) -> UInt8Array:
        """Returns the frames within MEDIAN_RADIUS of `index`, warped onto that frame."""
        stack = warp_neighbors(list(self.frames), self.flows, index, MEDIAN_RADIUS, MEDIAN_RADIUS)
        return np.stack([np.atleast_3d(frame) for frame in stack])

    def compute_median(self, index: int) -> UInt8Array:
        """Returns the aligned temporal median (H, W, C) at `index`, which has no streaks."""
        return _compute_median(self.align_neighbors(index))

    def compute_masked_median(self, index: int) -> UInt8Array:
        """Returns the median at `index` where the scene is static, and 0 elsewhere."""
        stack = self.align_neighbors(index)
        median = _compute_median(stack)
        change = stack.astype(np.int16) - median
        static = _compute_median(np.abs(change)).max(axis=2) < STATIC_LEVELS
        own = change[MEDIAN_RADIUS].max(axis=2)
        square = np.ones((OBJECT_SIZE, OBJECT_SIZE), np.uint8)
        moving_object = cv2.erode((own > OBJECT_LEVELS).astype(np.uint8), square) | (
            own < -OBJECT_LEVELS
        )
        clear = cv2.dilate(moving_object, square, iterations=3) == 0
        return median * (static & clear)[..., None]


class UnlabeledClipDataset(Dataset[list[list[UInt8Array]]]):
    """Chunks, as in `StreakChunkDataset`, of crops for `Teachers.build_pseudo_labeled_batch`."""

    def __init__(self, recipe: Recipe, model_spec: ModelSpec) -> None:
        # The teachers' windows slide in time, so crops have extra past frames.
        past_frame_count = model_spec.past_frame_count + get_temporal_margin(model_spec)
        model_spec = replace(model_spec, past_frame_count=past_frame_count)
        self.recipe, self.model_spec, self.steps = (
            recipe,
            model_spec,
            min(CHUNK_STEPS, recipe.steps),
        )

    def __getitem__(self, index: int) -> list[list[UInt8Array]]:
        recipe = self.recipe
        rng = np.random.default_rng([recipe.seed, 2, index])
        windows = [window for _ in range(CHUNK_SEGMENTS) for window in self._sample_windows(rng)]
        return [
            [self._sample_crop(windows, rng) for _ in range(recipe.teachers.batch_size)]
            for _ in range(self.steps)
        ]

    def _sample_windows(self, rng: Generator) -> list[UInt8Array]:
        model_spec, clips = self.model_spec, self.recipe.data.unlabeled
        clip = Path(clips[rng.integers(len(clips))].path)
        length, position = max(SEGMENT_FRAMES, model_spec.frame_count), rng.random(3)
        segment = ClipSegment.from_frames(
            read_clip_segment(clip, length, SEGMENT_SIZE, model_spec.channel_count, *position)
        )
        count, flows = len(segment.frames), segment.flows
        indices = range(int(rng.integers(min(count, WINDOW_STRIDE))), count, WINDOW_STRIDE)
        if model_spec.aligned:
            medians = [segment.compute_masked_median(index) for index in indices]
        else:  # such a network is taught every frame of its window, which takes many medians
            each = np.zeros_like(segment.frames)
            if self.recipe.teachers.use_temporal_median:
                each = np.stack([segment.compute_masked_median(index) for index in range(count)])
            medians = [stack_window(each, flows, index, model_spec) for index in indices]
        windows = (stack_window(segment.frames, flows, index, model_spec) for index in indices)
        return [np.dstack(both) for both in zip(windows, medians, strict=True)]

    def _sample_crop(self, windows: list[UInt8Array], rng: Generator) -> UInt8Array:
        """The rainier of two random crops, since most of a real frame has no streak in it."""
        model_spec, size = self.model_spec, self.recipe.crop_size + VIEW_MARGIN
        supervised_frame_count = (
            model_spec.past_frame_count + 1 if model_spec.aligned else model_spec.frame_count
        )

        def measure_rain(crop: UInt8Array) -> float:
            frame, median = (
                crop[..., supervised_frame_count * model_spec.channel_count - 1],
                crop[..., -1],
            )
            return cv2.norm(cv2.subtract(frame, median) * (median > 0), cv2.NORM_L2SQR)

        return max(
            (sample_crop(windows[rng.integers(len(windows))], size, rng) for _ in "ab"),
            key=measure_rain,
        )


def _compute_median(stack: PixelArray) -> UInt8Array:
    """The median along the first axis."""
    return np.sort(stack, axis=0, kind="stable")[len(stack) // 2].astype(np.uint8)
