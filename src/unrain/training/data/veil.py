"""Batches for the veil network: thumbnails that are clear, graded flat, or under a veil.

A flat grade lifts the blacks of a whole image evenly. It is a negative example: only a veil whose
transmission varies with depth is to be removed.
"""

from typing import NamedTuple

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor
from torch.utils.data import Dataset

from unrain.core.arrays import Float32Array
from unrain.core.image import resize_image
from unrain.core.veil import Veil
from unrain.synthesis.blur import add_defocus, blur_image
from unrain.synthesis.veil import sample_depth_map, sample_veil
from unrain.training.data.backgrounds import augment_color, sample_image
from unrain.training.data.index import DataIndex
from unrain.training.recipe import Recipe

VEIL_PROBABILITY = 0.5
FLAT_GRADE_PROBABILITY = 0.5  # of the samples without a veil
FOREGROUND_PROBABILITY, DEFOCUS_PROBABILITY = 0.25, 0.2
MAX_TRANSMISSION_RATIO = 0.72  # of a veil's far to near transmission


class VeilBatch(NamedTuple):
    observed: Tensor  # (N, 3, size, size) in [0, 1]
    ground_truth: Tensor
    transmission: Tensor  # (N, size, size)
    airlight: Tensor  # (N, 3)
    is_veiled: Tensor  # (N,): 1 or 0


class VeilBatchDataset(Dataset[VeilBatch]):
    """Maps a step to its batch of thumbnails of `size` pixels."""

    def __init__(self, recipe: Recipe, size: int, data_index: DataIndex) -> None:
        self.recipe, self.shape, self.max_image_size = recipe, (size, size), 3 * size
        self.data_index = DataIndex(data_index.photos, data_index.videos)
        if recipe.num_workers:
            self.data_index = self.data_index.preload(3, False, self.max_image_size)

    def __getitem__(self, index: int) -> VeilBatch:
        rng = np.random.default_rng([self.recipe.seed, 1, index])
        samples = [self._sample_thumbnail(rng) for _ in range(self.recipe.veil_batch_size)]
        observed, ground_truth, *others = (
            torch.from_numpy(np.array(field, np.float32)) for field in zip(*samples, strict=True)
        )
        return VeilBatch(observed.movedim(3, 1), ground_truth.movedim(3, 1), *others)

    def _sample_thumbnail(self, rng: Generator) -> tuple[Float32Array | bool, ...]:
        background, shape = self._sample_background(rng), self.shape
        if is_veiled := rng.random() < VEIL_PROBABILITY:
            veil = sample_veil(shape, 3, rng)
            while veil.transmission.min() > MAX_TRANSMISSION_RATIO * veil.transmission.max():
                veil = sample_veil(shape, 3, rng)
            if rng.random() < 0.4:  # under rain clouds, little is brighter than the airlight
                background = background * veil.airlight.max()
            if rng.random() < FOREGROUND_PROBABILITY:
                veil = _add_foreground(veil, background, rng)
        else:
            transmission = rng.uniform(0.35, 0.92) if rng.random() < FLAT_GRADE_PROBABILITY else 1
            airlight = rng.normal(rng.uniform(0.3, 0.95), 0.01, 3).clip(0, 1)
            veil = Veil(np.full(shape, transmission, np.float32), airlight.astype(np.float32))
        return veil.apply_veil(background), background, veil.transmission, veil.airlight, is_veiled

    def _sample_background(self, rng: Generator) -> Float32Array:
        image = sample_image(self.data_index, 3, rng, self.max_image_size)
        # Close crops often have low contrast without a veil, so they are hard negatives.
        zoom = rng.uniform(0.3, 1) if rng.random() < 0.3 else 1.0
        spans = [max(1, round(size * zoom * rng.uniform(0.6, 1))) for size in image.shape[:2]]
        top, left = (rng.integers(image.shape[axis] - spans[axis] + 1) for axis in (0, 1))
        crop = resize_image(image[top : top + spans[0], left : left + spans[1]], self.shape)
        background = augment_color(crop[None], rng)[0]
        return add_defocus(background, rng) if rng.random() < DEFOCUS_PROBABILITY else background


def _add_foreground(veil: Veil, background: Float32Array, rng: Generator) -> Veil:
    """Clears `veil` over near objects, as real rain does, so that the image keeps its blacks.

    Dark regions and the lower part of `background` count as near.
    """
    shape = background.shape[0], background.shape[1]
    darkness = 1 - blur_image(background.mean(axis=2), rng.uniform(1, 4))
    nearness = rng.uniform(0, 1.5) * darkness + 1 - sample_depth_map(shape, rng)
    threshold = np.quantile(nearness, rng.uniform(0.5, 0.93))
    alpha = np.clip((nearness - threshold) / rng.uniform(0.1, 0.7) + 0.7, 0, 1)
    transmission = veil.transmission + alpha * (rng.uniform(0.95, 1) - veil.transmission)
    return Veil(transmission.astype(np.float32), veil.airlight)
