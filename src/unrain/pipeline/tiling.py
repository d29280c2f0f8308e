"""Runs a streak network on an image of any size, by padding it and cutting it into tiles."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import product
from typing import NamedTuple

import cv2
import numpy as np

from unrain.core.arrays import Float32Array
from unrain.core.image import ImageView
from unrain.core.model_spec import Model, ModelSpec


class _TileSlices(NamedTuple):
    """Along one axis: a tile's output and input ranges, and the output range within the input."""

    output: slice
    input: slice
    crop: slice


def choose_tile_size(model_spec: ModelSpec) -> int:
    """Returns a size at which halos add about a third. Larger tiles would need more memory."""
    return model_spec.max_tile_size or min(max(640, 14 * model_spec.halo), 1600)


def predict_tiled(
    model: Model,
    views: Sequence[ImageView],
    descriptor: Float32Array | None = None,
    tile_size: int | None = None,
) -> Float32Array:
    """Returns the streak layers (output_frame_count * C, H, W) of `views`, in [0, 1] units.

    `views` are the frames of `model`'s input, and `descriptor` is its detector's for all tiles.
    """
    model_spec = model.model_spec
    height, width = views[0].pixels.shape[:2]
    tile_size = tile_size or choose_tile_size(model_spec)
    streaks = np.empty(
        (model_spec.output_frame_count * model_spec.channel_count, height, width), np.float32
    )
    tiles_by_shape = defaultdict(list)
    for rows, columns in product(
        _split_axis(height, tile_size, model_spec), _split_axis(width, tile_size, model_spec)
    ):
        tiles_by_shape[
            rows.input.stop - rows.input.start, columns.input.stop - columns.input.start
        ].append((rows, columns))
    for shape, tiles in tiles_by_shape.items():
        count = max(1, model.batch_pixels // math.prod(shape))
        for batch in (tiles[index : index + count] for index in range(0, len(tiles), count)):
            regions = [(rows.input, columns.input) for rows, columns in batch]
            inputs = build_input_batch(views, regions, model_spec)
            predictions = model.predict_streaks(inputs, descriptor)
            for (rows, columns), tile in zip(batch, predictions, strict=True):
                streaks[:, rows.output, columns.output] = tile[:, rows.crop, columns.crop]
    return streaks


def _split_axis(size: int, tile_size: int, model_spec: ModelSpec) -> Iterator[_TileSlices]:
    """Tiles start on the network's stride, so that the result equals an untiled one."""
    count = -(-size // tile_size)
    step = size / count
    step = int(-(-step // model_spec.size_multiple) * model_spec.size_multiple)
    for start in range(0, size, step):
        stop, first = min(start + step, size), max(0, start - model_spec.halo)
        input_range = slice(first, min(size, stop + model_spec.halo))
        yield _TileSlices(slice(start, stop), input_range, slice(start - first, stop - first))


def build_input_batch(
    views: Sequence[ImageView], regions: Sequence[tuple[slice, slice]], model_spec: ModelSpec
) -> Float32Array:
    """Returns equal `regions` of `views` as (N, frames * C, h, w), padded to the size multiple."""
    shape = [axis.stop - axis.start for axis in regions[0]]
    below, right = (-size % model_spec.size_multiple for size in shape)
    padded = shape[0] + below, shape[1] + right
    batch = np.empty((len(regions), len(views), model_spec.channel_count, *padded), np.float32)
    for region, frames in zip(regions, batch, strict=True):
        for view, planes in zip(views, frames, strict=True):
            pixels, offset = view.pixels[region], -view.black * view.gain
            if below or right:
                pixels = cv2.copyMakeBorder(pixels, 0, below, 0, right, cv2.BORDER_REFLECT)
            for source, plane in zip(cv2.split(pixels), planes, strict=True):
                cv2.addWeighted(source, view.gain, source, 0, offset, plane, cv2.CV_32F)
    return batch.reshape(len(regions), -1, *padded)
