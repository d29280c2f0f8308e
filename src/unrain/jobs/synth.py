"""Makes pairs of rainy and rain-free media by adding synthetic rain."""

import os
import zlib
from collections.abc import Iterator, Sequence, Set
from dataclasses import replace
from itertools import islice
from pathlib import Path

import numpy as np

from unrain.core.arrays import PixelArray
from unrain.core.atomic_write import check_overwrite, write_file_atomically
from unrain.jobs.job import FileTask, PhotoTask
from unrain.jobs.planning import check_not_input
from unrain.media.frame_reader import read_images
from unrain.media.image.png import write_png
from unrain.media.video.lossless import open_lossless_writer
from unrain.media.video.reader import VideoReader
from unrain.synthesis.layers import StreakImage
from unrain.synthesis.rain import RainDistribution, sample_rain_parameters

BLOCK_PIXELS = 2**23  # video pixels that are synthesized and compressed at a time
REFERENCE_SIZE = 900  # streaks scale with an image whose shorter edge exceeds this


def synthesize_pair(
    task: FileTask,
    directory: Path,
    rain_distribution: RainDistribution,
    layers: Sequence[StreakImage],
    seed: int,
    overwrite: bool,
    input_identities: Set[object],
) -> None:
    """Writes a lossless pair for `task` into `rainy/` and `clean/` under `directory`.

    `task.output_path`, relative to `directory`, names both files. The rain is sampled from
    `rain_distribution` and `layers`, and depends only on `seed` and that name. Existing files are
    replaced only if `overwrite` is true, and never if they are among `input_identities`.
    """
    name = task.output_path.relative_to(directory)
    rainy_path, clean_path = directory / "rainy" / name, directory / "clean" / name
    for path in (rainy_path, clean_path):
        check_overwrite(path, overwrite)
        check_not_input(path, input_identities)
    rng = np.random.default_rng([seed, zlib.crc32(os.fsencode(name.as_posix()))])

    def generate_pairs() -> Iterator[tuple[PixelArray, PixelArray]]:
        frames = (image.to_rgb8() for image in read_images(task.input_path))
        block = [next(frames)]
        shape = block[0].shape[0], block[0].shape[1]
        scale, length = (
            max(1.0, min(shape) / REFERENCE_SIZE),
            max(2, BLOCK_PIXELS // block[0][..., 0].size),
        )
        is_clip = not isinstance(task, PhotoTask)
        rain_parameters = sample_rain_parameters(
            rain_distribution, shape, 3, rng, layers=layers, clip=is_clip, scale=scale
        )
        while block := block + list(islice(frames, length - len(block))):
            # Blur or sharpening of only the rainy image would be a second difference.
            camera = replace(
                rain_parameters.camera, blur_sigma=0, sharpening=0, seed=int(rng.integers(2**32))
            )
            rainy, _ = replace(rain_parameters, camera=camera).simulate_capture(
                np.divide(block, 255, dtype=np.float32), rng
            )
            yield from zip(rainy, block, strict=True)
            block = []

    with (
        # The rainy file is renamed last, so its existence implies a complete pair.
        write_file_atomically(rainy_path) as temporary_rainy_path,
        write_file_atomically(clean_path) as temporary_clean_path,
    ):
        if isinstance(task, PhotoTask):
            for pixels, temporary_path in zip(
                next(generate_pairs()), (temporary_rainy_path, temporary_clean_path), strict=True
            ):
                write_png(np.ascontiguousarray(pixels), temporary_path, {}, None)
            return
        with VideoReader.open(task.input_path) as reader:
            rate = reader.frame_rate
        with (
            open_lossless_writer(temporary_rainy_path, rate) as write_rainy,
            open_lossless_writer(temporary_clean_path, rate) as write_clean,
        ):
            for rainy_frame, background in generate_pairs():
                write_rainy(rainy_frame)
                write_clean(background)
