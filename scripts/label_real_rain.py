"""Labels the streaks in clips of real rain, for a recipe's `real` and `transplant` sources.

python scripts/label_real_rain.py CLIP... -o DIR [--model NAME|DIR]

The labels come from a video model, so they are model-labeled, not ground truth.
"""

import argparse
from itertools import islice, pairwise
from pathlib import Path

import cv2
import numpy as np

from unrain import Derainer
from unrain.core.arrays import Float32Array, UInt8Array
from unrain.core.errors import InputError
from unrain.core.image import limit_shape, resize_image
from unrain.media.frame_reader import read_images
from unrain.pipeline.alignment import downscale_for_flow, estimate_flow, warp_neighbors
from unrain.synthesis.blur import blur_image
from unrain.training.data.real_rain import write_labeled_rain

FRAME_COUNT, MAX_SIZE = 40, 1280
MARGIN = 2  # frames at each end that lack neighbors
MEDIAN_RADIUS = 3


def label_clip(path: Path, output_path: Path, derainer: Derainer) -> None:
    """Writes the first frames of the video at `path`, with their streaks, to `output_path`.

    The streaks are what two passes of `derainer` remove, plus what then still exceeds the aligned
    temporal median where the scene is static.
    """
    frames: list[UInt8Array] = []
    for image in islice(read_images(path), FRAME_COUNT):
        frame = resize_image(image.to_rgb8(), limit_shape(image.shape, MAX_SIZE))
        if not frames or cv2.norm(frame, frames[-1], cv2.NORM_L1) > 0.1 * frame.size:
            frames.append(frame)
    if len(frames) <= 2 * MARGIN:
        raise InputError(f"{path}: needs more than {2 * MARGIN} distinct frames")
    lumas = [cv2.cvtColor(frame, cv2.COLOR_RGB2GRAY) for frame in frames]
    results = list(derainer.frames(list(derainer.frames(lumas))))
    flows = [estimate_flow(*pair) for pair in pairwise(map(downscale_for_flow, results))]
    labels = [
        _extract_streaks(
            lumas[index], warp_neighbors(results, flows, index, MEDIAN_RADIUS, MEDIAN_RADIUS)
        )
        for index in range(MARGIN, len(frames) - MARGIN)
    ]
    write_labeled_rain(output_path, np.stack(frames[MARGIN:-MARGIN]), np.stack(labels), weight=1)


def _extract_streaks(luma: UInt8Array, aligned_results: list[UInt8Array]) -> Float32Array:
    result = aligned_results[MEDIAN_RADIUS].astype(np.float32)
    _, low, _, median, high, *_ = np.sort(np.stack(aligned_results), axis=0, kind="stable")
    static_weight = (2 - blur_image((high - low).astype(np.float32), 2) / 3).clip(0, 1)
    residual = luma - result + static_weight * (result - median)
    significance = (cv2.GaussianBlur(residual, (0, 0), 0.7, sigmaY=2) - 1.2).clip(0, 1)
    return residual * blur_image(cv2.dilate(significance, np.ones((5, 5), np.uint8)), 1)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("clips", nargs="+", type=Path)
    parser.add_argument("-o", "--output", type=Path, required=True)
    parser.add_argument("--model", default="video")
    options = parser.parse_args()
    options.output.mkdir(parents=True, exist_ok=True)
    derainer = Derainer(options.model, veil=0)
    for clip in options.clips:
        label_clip(clip, options.output / f"{clip.stem}.npz", derainer)


if __name__ == "__main__":
    main()
