"""PSNR and SSIM as the deraining literature computes them, and erased pixels."""

import math

import cv2
import numpy as np

from unrain.core.arrays import Float32Array

PSNR_CAP = 60.0
LUMA_WEIGHTS = np.array([[65.481, 128.553, 24.966, 16]], np.float32) / 255
SSIM_WINDOW = 11
ERASED_LEVELS = 25


def describe_protocol(crop_border: int) -> str:
    """Returns the protocol of these metrics, with `crop_border` pixels excluded at each edge."""
    border = f"a border of {crop_border} pixels" if crop_border else "no border"
    return (
        f"Y: BT.601 luma in 16..235, unrounded, or a gray image's own values; {border} cropped. "
        f"PSNR: capped at {PSNR_CAP:.0f} dB per image or frame. SSIM: 11x11 Gaussian window, "
        "sigma 1.5, mean over channels. Erased: pixels per million with Y more than "
        f"{ERASED_LEVELS} levels below the ground truth. Flicker: the mean change of the luma "
        "error from frame to frame, in 8-bit levels. Means are over images and frames."
    )


def rgb_to_luma(rgb: Float32Array) -> Float32Array:
    """Returns the Y of MATLAB's `rgb2ycbcr` divided by 255, for `rgb` (H, W, 3) in [0, 1]."""
    return np.asarray(cv2.transform(rgb, LUMA_WEIGHTS), np.float32)


def compute_luma(rgb: Float32Array, is_gray: bool) -> Float32Array:
    """Returns the plane (H, W) that MATLAB's scripts score, for `rgb` (H, W, 3) in [0, 1].

    They convert color images only. With `is_gray`, values therefore keep their full range.
    """
    if is_gray:
        return np.asarray(cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY), np.float32)
    return rgb_to_luma(rgb)


def compute_psnr(prediction: Float32Array, ground_truth: Float32Array) -> float:
    """Returns the PSNR in dB, at most `PSNR_CAP`, of `prediction` against `ground_truth`.

    Both have one shape and are in [0, 1].
    """
    error = cv2.norm(prediction, ground_truth, cv2.NORM_L2SQR) / prediction.size
    return min(PSNR_CAP, -10 * math.log10(error)) if error else PSNR_CAP


def compute_ssim(prediction: Float32Array, ground_truth: Float32Array) -> float:
    """Returns the SSIM (Wang et al., 2004) of `prediction` against `ground_truth`.

    Both are (H, W) or (H, W, C) in [0, 1]. The mean is over the positions where the window fits,
    or over all positions in an image smaller than the window.
    """
    edge = SSIM_WINDOW // 2 if min(prediction.shape[:2]) >= SSIM_WINDOW else 0

    def blur(values: Float32Array) -> Float32Array:
        blurred = np.asarray(cv2.GaussianBlur(values, (SSIM_WINDOW, SSIM_WINDOW), 1.5), np.float32)
        return blurred[edge : len(blurred) - edge, edge : blurred.shape[1] - edge]

    x, y = blur(prediction), blur(ground_truth)
    product, squares = x * y, x * x + y * y
    covariance = blur(prediction * ground_truth) - product
    variances = blur(prediction * prediction + ground_truth * ground_truth) - squares
    c1, c2 = 0.01**2, 0.03**2
    index = (2 * product + c1) * (2 * covariance + c2) / ((squares + c1) * (variances + c2))
    return float(index.mean(dtype=np.float64))


def compute_erased_ppm(result_luma: Float32Array, ground_truth_luma: Float32Array) -> float:
    """Returns the pixels per million that are more than 25 8-bit levels below the ground truth.

    `result_luma` and `ground_truth_luma` have one shape, (H, W) or (T, H, W), and are in [0, 1],
    as `rgb_to_luma` returns them. Rain only adds light, so such a pixel is erased scenery.
    """
    deficit_levels = 255 * (ground_truth_luma - result_luma)
    # The tolerance keeps float32 rounding from counting a deficit of exactly 25 levels.
    return 1e6 * float(np.mean(deficit_levels > ERASED_LEVELS + 1e-3))
