"""Gaussian, directional and regional blurs."""

import cv2
import numpy as np
from numpy.random import Generator

from unrain.core.arrays import Float32Array
from unrain.synthesis.sampling import sample_log_uniform, sample_smooth_noise


def blur_image(image: Float32Array, sigma: float) -> Float32Array:
    """Returns `image`, (H, W) or (H, W, C), under a Gaussian of `sigma` pixels."""
    return np.asarray(cv2.GaussianBlur(image, (0, 0), sigma), np.float32).reshape(image.shape)


def blur_along_direction(plane: Float32Array, sigma: float, degrees: float) -> Float32Array:
    """Returns `plane` (H, W) blurred by `sigma` pixels, along `degrees` from the vertical."""
    radius = int(2.5 * sigma)
    y, x = np.mgrid[-radius : radius + 1, -radius : radius + 1]
    sin, cos = np.sin(np.radians(degrees)), np.cos(np.radians(degrees))
    kernel = np.exp(-(((y * cos + x * sin) / sigma) ** 2 + ((x * cos - y * sin) / 0.45) ** 2) / 2)
    return np.asarray(cv2.filter2D(plane, -1, (kernel / kernel.sum()).astype(np.float32)))


def add_defocus(image: Float32Array, rng: Generator) -> Float32Array:
    """Returns `image` (H, W, C) with a random region, or all of it, out of focus."""
    noise = sample_smooth_noise((image.shape[0], image.shape[1]), 3, rng)
    alpha = ((noise - rng.uniform(-0.2, 0.5)) * 9).clip(0, 1)[..., None]
    return image + alpha * (blur_image(image, sample_log_uniform(rng, 1, 8)) - image)
