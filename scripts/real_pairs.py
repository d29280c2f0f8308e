"""Training targets from real photo pairs, whose references differ by more than the rain."""

import cv2
import numpy as np

from unrain.core.arrays import Float32Array, UInt8Array
from unrain.synthesis.blur import blur_along_direction, blur_image

ANGLES = -24, -16, -8, 0, 8, 16, 24  # degrees from the vertical


def extract_streaks(rainy: UInt8Array, reference: UInt8Array) -> Float32Array:
    """Returns the oriented part (H, W) of the luma of RGB `rainy - reference`, in 8-bit levels.

    A reference that was averaged over frames also lacks noise and moving foliage. As a target, it
    would teach a network to blur.
    """
    scene = cv2.cvtColor(reference, cv2.COLOR_RGB2GRAY).astype(np.float32)
    residual = cv2.cvtColor(rainy, cv2.COLOR_RGB2GRAY) - scene
    offset = cv2.medianBlur((residual * 4 + 128).clip(0, 255).astype(np.uint8), 61)
    residual -= (offset.astype(np.float32) - 128) / 4
    for dx, dy in ((1, 0), (0, 1), (2, 0), (0, 2)):  # regress out a small shift or blur
        feature = cv2.Sobel(scene, -1, dx, dy, ksize=1)
        residual -= feature * blur_image(feature * residual, 5) / (blur_image(feature**2, 5) + 30)

    def measure_response(angle: float) -> float:
        return float(np.square(blur_along_direction(residual, 5, angle).clip(0)).mean())

    angle, gain = max(ANGLES, key=measure_response), np.zeros_like(residual)
    for sigma, window in ((3, 3.5), (10, 6)):
        along, across = (
            blur_image(blur_along_direction(residual, sigma, direction) ** 2, window)
            for direction in (angle, angle + 90)
        )
        gain = np.maximum(gain, (along - 1.15 * across) / (0.4 * along + 0.3))
    return np.minimum(gain, 1) * blur_along_direction(residual, 1.2, angle)


def compute_sampling_weight(streaks: Float32Array) -> int:
    """Returns 1 to 5, by how many more pixels `streaks`, in 8-bit levels, brighten than darken."""
    return 1 + int(np.clip((np.mean(streaks > 8) - np.mean(streaks < -8)) / 0.004, 0, 4))


def align_reference(rainy: UInt8Array, reference: UInt8Array) -> UInt8Array:
    """Returns the separately taken RGB `reference`, warped and color-matched to `rainy`."""
    lumas = [cv2.cvtColor(image, cv2.COLOR_RGB2GRAY) for image in (rainy, reference)]
    flow = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_MEDIUM).calc(*lumas, None)
    size = flow.shape[1::-1]
    grid = np.dstack(np.meshgrid(*map(np.arange, size, strict=True))).astype(np.float32)
    points, moved = (each[8::16, 8::16].reshape(-1, 2) for each in (grid, grid + flow))
    matrix = cv2.findHomography(points, moved, cv2.RANSAC, 0.7)[0]
    flags = cv2.INTER_LANCZOS4 | cv2.WARP_INVERSE_MAP
    warped = cv2.warpPerspective(
        reference, matrix, size, flags=flags, borderMode=cv2.BORDER_REFLECT
    )
    source, target = (each[::4, ::4].reshape(-1, 3).astype(np.float32) for each in (warped, rainy))
    design, weights = np.column_stack([source, np.ones(len(source))]), np.ones((len(source), 1))
    for _ in range(4):  # iteratively reweighted least squares, so that the drops do not count
        color_matrix = np.linalg.lstsq(design * weights, target * weights)[0]
        weights = 1 / (1 + np.abs(design @ color_matrix - target).mean(1, keepdims=True) / 3)
    return cv2.transform(warped, color_matrix.T)
