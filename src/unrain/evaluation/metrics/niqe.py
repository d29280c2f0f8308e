"""NIQE (Mittal, Soundararajan and Bovik, 2013): the distance of an image from pristine ones.

The distance is between two Gaussians, fitted to the statistics of 96x96 patches.
"""

import json
import math
import zipfile
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
from PIL import Image

from unrain.core.arrays import Float64Array
from unrain.core.errors import InputError
from unrain.core.image import PlanarImage
from unrain.evaluation.metrics.full_reference import compute_luma

DEFAULT_MODEL_PATH = Path(__file__).with_name("pristine.json")
PATCH_SIZE, FEATURE_COUNT, SHARPNESS_FRACTION = 96, 36, 0.75
SHAPES = np.arange(0.2, 10.001, 0.001)  # of the generalized Gaussians that are tried
GAMMA_1, GAMMA_2, GAMMA_3 = (np.array([math.gamma(k / a) for a in SHAPES]) for k in (1, 2, 3))
RATIOS = GAMMA_2**2 / (GAMMA_1 * GAMMA_3)


@dataclass(frozen=True)
class NiqeModel:
    """The Gaussian of pristine patches' features: `mean` (36,) and `covariance` (36, 36)."""

    mean: Float64Array
    covariance: Float64Array

    @classmethod
    def fit(cls, images: Iterable[PlanarImage]) -> NiqeModel:
        """Fits a model to the sharpest patches of each of `images`."""
        features = (compute_patch_features(image) for image in images)
        kept = np.vstack(
            [
                rows[sharp > SHARPNESS_FRACTION * sharp.max()]
                for rows, sharp in features
                if len(rows)
            ]
        )
        return cls(kept.mean(axis=0), np.cov(kept, rowvar=False))

    @classmethod
    def read(cls, path: Path = DEFAULT_MODEL_PATH) -> NiqeModel:
        """Reads `path`: JSON with `mean` and `covariance`, or BasicSR's NPZ format."""
        try:
            if path.suffix.lower() == ".npz":
                with np.load(path) as arrays:
                    mean, covariance = arrays["mu_pris_param"], arrays["cov_pris_param"]
            else:
                fields = json.loads(path.read_text("utf-8-sig"))
                mean, covariance = fields["mean"], fields["covariance"]
            return cls(
                np.reshape(mean, FEATURE_COUNT),
                np.reshape(covariance, (FEATURE_COUNT, FEATURE_COUNT)),
            )
        except (OSError, ValueError, KeyError, TypeError, zipfile.BadZipFile) as error:
            raise InputError(f"{path}: not a NIQE model: {error}") from error

    def compute_score(self, image: PlanarImage) -> float:
        """Returns the NIQE of `image`, or NaN if it has fewer than two non-constant patches."""
        features, _ = compute_patch_features(image)
        if len(features) < 2:
            return math.nan
        mean_difference = self.mean - features.mean(axis=0)
        pooled_covariance = (self.covariance + np.cov(features, rowvar=False)) / 2
        return math.sqrt(
            max(0.0, mean_difference @ np.linalg.pinv(pooled_covariance) @ mean_difference)
        )


def compute_patch_features(image: PlanarImage) -> tuple[Float64Array, Float64Array]:
    """Returns the features (N, 36) and sharpness (N,) of the non-constant patches of `image`."""
    rows, columns = (size // PATCH_SIZE for size in image.shape)
    if not rows * columns:
        return np.empty((0, FEATURE_COUNT)), np.empty(0)
    luma = compute_luma(image.to_rgb(), image.color_encoding.kind == "gray")
    full = np.rint(255 * luma)[: rows * PATCH_SIZE, : columns * PATCH_SIZE]
    # As MATLAB's `imresize`: antialiased bicubic interpolation with a mirrored border.
    half = np.asarray(
        Image.fromarray(np.pad(full, 4, "symmetric")).resize(
            (columns * PATCH_SIZE // 2 + 4, rows * PATCH_SIZE // 2 + 4), Image.Resampling.BICUBIC
        )
    )[2:-2, 2:-2]

    def split_patches(values: Float64Array) -> Float64Array:
        edge_length = len(values) // rows
        return (
            values.reshape(rows, edge_length, columns, edge_length)
            .swapaxes(1, 2)
            .reshape(-1, edge_length, edge_length)
        )

    features, sharpness = [], []
    with np.errstate(invalid="ignore", divide="ignore"):
        for gray in (full.astype(np.float64), half.astype(np.float64)):
            mean = _compute_local_mean(gray)
            deviation = np.sqrt(np.abs(_compute_local_mean(gray * gray) - mean * mean))
            normalized = split_patches((gray - mean) / (deviation + 1))
            shape, _, left, right = fit_asymmetric_gaussian(normalized)
            features += [shape, (left + right) / 2]
            for shift in ((0, 1), (1, 0), (1, 1), (1, -1)):
                features += fit_asymmetric_gaussian(normalized * np.roll(normalized, shift, (1, 2)))
            sharpness.append(split_patches(deviation).mean(axis=(1, 2)))
    table = np.column_stack(features)
    usable = np.isfinite(table).all(axis=1)
    return table[usable], sharpness[0][usable]


def fit_asymmetric_gaussian(
    patches: Float64Array,
) -> tuple[Float64Array, Float64Array, Float64Array, Float64Array]:
    """Fits an asymmetric generalized Gaussian to each of `patches` (N, ...) by its moments.

    Returns the shape parameter, the mean, and the left and right scales, each (N,).
    """
    values = patches.reshape(len(patches), -1)
    squares = values * values
    left, right = (
        np.sqrt((squares * tail).sum(1) / tail.sum(1)) for tail in (values < 0, values > 0)
    )
    skew = left / right
    ratio = np.abs(values).mean(1) ** 2 / squares.mean(1)
    ratio *= (skew**3 + 1) * (skew + 1) / (skew**2 + 1) ** 2
    index = np.searchsorted((RATIOS[:-1] + RATIOS[1:]) / 2, ratio)  # the nearest
    left, right = (tail * np.sqrt(GAMMA_1[index] / GAMMA_3[index]) for tail in (left, right))
    return SHAPES[index], (right - left) * GAMMA_2[index] / GAMMA_1[index], left, right


def _compute_local_mean(values: Float64Array) -> Float64Array:
    blurred = cv2.GaussianBlur(values, (7, 7), 7 / 6, borderType=cv2.BORDER_REPLICATE)
    return np.asarray(blurred, np.float64)
