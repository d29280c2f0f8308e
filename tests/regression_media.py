"""Inputs for the stored-output tests. They do not use unrain, so changes to it cannot move them."""

import cv2
import numpy as np
from PIL import Image
from skimage import data

STREAK_LENGTH = 17


def make_clip(frame_count=5, height=96, width=128, transmission=1.0):
    """Returns the rainy and the clean uint8 frames (T, H, W, 3) of a pan at 1 pixel per frame."""
    photo = data.coffee()
    clean = np.stack([photo[60 : 60 + height, 40 + x : 40 + x + width] for x in range(frame_count)])
    rng = np.random.RandomState(0)  # unlike Generator, its stream is stable across NumPy versions
    y, x = np.mgrid[:height, :width]
    streaks = np.zeros((frame_count, height, width, 1))
    for layer in streaks:
        for row, column, opacity in rng.random_sample((height * width // 250, 3)):
            along = y - row * height
            across = x - column * width - 0.15 * along
            profile = np.exp(-((across / 0.9) ** 2) - (2 * along / STREAK_LENGTH) ** 4)
            layer[..., 0] += (0.15 + 0.3 * opacity) * profile
    veiled = transmission * clean + (1 - transmission) * 215
    return np.rint(veiled + streaks.clip(0, 1) * (255 - veiled)).astype(np.uint8), clean


def write_training_data(directory):
    """Writes the data that the recipes in fixtures/format_v1 refer to."""
    rainy, clean = make_clip(frame_count=8)
    layers = cv2.subtract(rainy[0], clean[0])[None]
    sets = {"dry": clean[:1], "layers": layers, "pairs/rainy": rainy, "pairs/clean": clean}
    sets["side-by-side"] = np.concatenate([clean, rainy], axis=2)
    for name, frames in sets.items():
        (directory / name).mkdir(parents=True)
        for index, frame in enumerate(frames):
            Image.fromarray(frame).save(directory / name / f"{index}.png")
