"""Scores video models on the real rain of an infrared security camera, laid over a dry night scene.

python benchmarks/infrared.py LAYERS MODEL...

LAYERS holds consecutive frames of rain on black, as .npy files.
The published figures use Data/Lv0_rain_streak/REF_0000.npy to REF_0059.npy of the GitHub repository
jinwook213/Rain_CCTV at commit 4d554b2ab056 (Lee et al., Atmospheric Measurement Techniques, 2023).
"""

import argparse
from pathlib import Path

import cv2
import numpy as np
from validation_data import VALIDATION_DIRECTORY, convert_to_gray, read_frames

from unrain import Derainer
from unrain.core.image import resize_image

STREAK_LEVELS, NOISE_LEVELS, DIMMING = 10, 1.5, 0.4


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("layers", type=Path)
    parser.add_argument("models", nargs="+", metavar="MODEL")
    options = parser.parse_args()
    layers = np.array([np.load(path) for path in sorted(options.layers.glob("*.npy"))])
    (scene,) = convert_to_gray(read_frames(VALIDATION_DIRECTORY / "nturain_a1/clean/00001.jpg"))
    dry = resize_image(scene, layers.shape[1:]) * DIMMING
    noise = np.random.default_rng(0).normal(0, NOISE_LEVELS, layers.shape)
    rainy = np.rint(dry + layers + noise).clip(0, 255).astype(np.uint8)
    frames, streaks = [cv2.merge([frame] * 3) for frame in rainy], layers > STREAK_LEVELS
    for model in options.models:
        results = np.array(convert_to_gray(Derainer(model, veil=0).frames(frames)))
        residual = np.abs(results - dry)[streaks].sum() / (rainy - dry)[streaks].sum()
        print(f"{model} streaks_removed {1 - residual:.3f}")


if __name__ == "__main__":
    main()
