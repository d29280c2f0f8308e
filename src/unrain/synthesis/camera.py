"""Camera degradations: noise, blur, sharpening, 8-bit quantization and compression."""

import io
from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray
from PIL import Image

from unrain.core.arrays import Float32Array, UInt8Array
from unrain.synthesis.h264 import round_trip_h264
from unrain.synthesis.sampling import sample_log_uniform


@dataclass(frozen=True)
class Camera:
    """The default is a perfect camera. One camera adds the same noise to whatever it records."""

    noise: float = 0.0
    blur_sigma: float = 0.0  # of a poor lens, or of footage that was enlarged
    sharpening: float = 0.0
    jpeg_quality: int | None = None
    jpeg_flat: bool = False  # fine detail is rounded no more than coarse, as photo editors do
    h264_crf: int | None = None
    seed: int = 0

    def simulate_capture(self, *clips: Float32Array) -> list[UInt8Array]:
        """Returns each of `clips`, (T, H, W, C) in [0, 1], as the camera records it."""
        noise: Float32Array | float = 0.0
        if self.noise:
            rng = np.random.default_rng(self.seed)
            noise = rng.standard_normal((*clips[0].shape[:3], 1), dtype=np.float32) * self.noise
        return [
            self._encode(np.stack([*map(self._filter_and_quantize, clip + noise)]))
            for clip in clips
        ]

    def _filter_and_quantize(self, frame: Float32Array) -> UInt8Array:
        image: NDArray[Any] = np.clip(frame, 0, 1)
        if self.blur_sigma:
            image = cv2.GaussianBlur(image, (0, 0), self.blur_sigma).reshape(frame.shape)
        if self.sharpening:
            blurred = cv2.GaussianBlur(image, (0, 0), 1.2).reshape(frame.shape)
            image = np.clip(image + self.sharpening * (image - blurred), 0, 1)
        return np.asarray(cv2.convertScaleAbs(image, alpha=255), np.uint8).reshape(frame.shape)

    def _encode(self, frames: UInt8Array) -> UInt8Array:
        if self.h264_crf is not None:
            return round_trip_h264(frames, self.h264_crf)
        if self.jpeg_quality is not None:
            return np.stack(
                [_round_trip_jpeg(f, self.jpeg_quality, self.jpeg_flat) for f in frames]
            )
        return frames


def sample_camera(rng: Generator, *, h264: bool) -> Camera:
    """Returns a camera that compresses as video if `h264`, and otherwise mostly as JPEG."""
    return Camera(
        noise=sample_log_uniform(rng, 0.002, 0.02) if rng.random() < 0.5 else 0.0,
        blur_sigma=sample_log_uniform(rng, 0.5, 1.8) if rng.random() < 0.25 else 0.0,
        sharpening=rng.uniform(0.2, 1.0) if rng.random() < 0.25 else 0.0,
        jpeg_quality=int(rng.triangular(45, 92, 98)) if not h264 and rng.random() < 0.8 else None,
        jpeg_flat=rng.random() < 0.5,
        h264_crf=int(rng.integers(15, 31)) if h264 else None,
        seed=int(rng.integers(2**32)),
    )


def _round_trip_jpeg(frame: UInt8Array, quality: int, flat: bool) -> UInt8Array:
    file, step = io.BytesIO(), max(2, (104 - quality) // 2)
    options: dict[str, Any] = {"qtables": [[step] * 64]} if flat else {"quality": quality}
    Image.fromarray(frame if frame.shape[2] == 3 else frame[..., 0]).save(file, "JPEG", **options)
    return np.asarray(Image.open(file)).reshape(frame.shape)
