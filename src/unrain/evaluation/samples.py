"""Reads inputs, results and ground truths as frame-aligned samples of one size."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import zip_longest
from pathlib import Path

import numpy as np

from unrain.core.errors import InputError
from unrain.core.image import PlanarImage
from unrain.datasets.pairs import MediaPair
from unrain.media.frame_reader import read_images

CROP_MULTIPLES = (4, 8, 16, 32)  # research code crops its input to one of these


@dataclass(frozen=True)
class EvaluationSample:
    """One frame's input, the prediction to score, and its ground truth if there is one."""

    input: PlanarImage
    prediction: PlanarImage
    ground_truth: PlanarImage | None
    is_cropped: bool = False  # whether the others were cropped to the size of `prediction`

    def crop(self, region: tuple[slice, slice]) -> EvaluationSample:
        """Returns the sample with each image cropped to `region`, as (rows, columns)."""
        input_image = _crop_image(self.input, region)
        return EvaluationSample(
            input_image,
            input_image if self.prediction is self.input else _crop_image(self.prediction, region),
            self.ground_truth and _crop_image(self.ground_truth, region),
            self.is_cropped,
        )


def read_samples(
    pair: MediaPair, has_ground_truth: bool, result_path: Path | None = None
) -> Iterator[EvaluationSample]:
    """Yields a sample for each frame of `pair`.

    The prediction is read from `result_path`, or is the input itself if that is None. Without
    `has_ground_truth`, `pair.ground_truth` is not read.
    """
    ground_truth_path = pair.ground_truth if has_ground_truth else None
    paths = list(dict.fromkeys(filter(None, [pair.rainy, ground_truth_path, result_path])))
    for frames in zip_longest(*map(read_images, paths)):
        for path, frame in zip(paths[1:], frames[1:], strict=True):
            if (frame is None) != (frames[0] is None):
                raise InputError(f"{pair.rainy}: its number of frames differs from that of {path}")
        images = dict(zip(paths, frames, strict=True))
        input_image = images[pair.rainy]
        ground_truth = images[ground_truth_path] if ground_truth_path else None
        if pair.ground_truth_side:
            input_image, ground_truth = _split_side_by_side(pair, input_image)
        prediction = images[result_path] if result_path else input_image
        yield _crop_to_prediction(
            EvaluationSample(input_image, prediction, ground_truth), result_path or pair.rainy, pair
        )


def _crop_to_prediction(sample: EvaluationSample, path: Path, pair: MediaPair) -> EvaluationSample:
    """Crops `sample` to the size of its prediction, which was read from `path`."""
    height, width = sample.prediction.shape
    references = {pair.rainy: sample.input, pair.ground_truth: sample.ground_truth or sample.input}
    shapes = {path: image.shape for path, image in references.items()}
    if set(shapes.values()) == {(height, width)}:
        return sample
    for reference_path, (full_height, full_width) in shapes.items():
        if not any(
            (height, width) == (full_height // step * step, full_width // step * step)
            for step in (1, *CROP_MULTIPLES)
        ):
            raise InputError(
                f"{path}: its size differs from that of {reference_path} "
                f"({width}x{height} and {full_width}x{full_height})"
            )
    sample = sample.crop(np.s_[:height, :width])
    return EvaluationSample(sample.input, sample.prediction, sample.ground_truth, is_cropped=True)


def _split_side_by_side(pair: MediaPair, image: PlanarImage) -> tuple[PlanarImage, PlanarImage]:
    columns = np.arange(image.shape[1])[:, None]
    rainy, ground_truth = (
        _crop_image(image, np.s_[:, half.min() : half.max() + 1])
        for half in pair.split(columns, columns)
    )
    return rainy, ground_truth


def _crop_image(image: PlanarImage, region: tuple[slice, slice]) -> PlanarImage:
    if len(image.planes) > 1:  # subsampled chroma cannot be cropped at an odd offset
        image = PlanarImage.from_array(image.to_rgb())
    return image.map_planes(lambda plane: plane[region])
