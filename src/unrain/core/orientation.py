"""The display orientation of stored pixels. Models need upright input, since rain falls down."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2

from unrain.core.arrays import PixelArray


@dataclass(frozen=True)
class Orientation:
    """The transform from stored to displayed pixels: an optional transpose, then flips."""

    transposed: bool = False
    flip_horizontal: bool = False
    flip_vertical: bool = False

    @classmethod
    def from_exif(cls, value: object) -> Orientation:
        """Converts the EXIF orientation `value`, 1 to 8. Any other value is the identity."""
        return cls(value in (5, 6, 7, 8), value in (2, 3, 6, 7), value in (3, 4, 7, 8))

    @classmethod
    def from_display_matrix(cls, matrix: Sequence[int]) -> Orientation:
        """Converts FFmpeg's display `matrix`, which maps (p, q) to (a p + c q, b p + d q)."""
        a, b, _, c, d = matrix[:5]
        return cls(True, c < 0, b < 0) if abs(b) > abs(a) else cls(False, a < 0, d < 0)

    def apply_orientation(self, pixels: PixelArray) -> PixelArray:
        """Returns stored `pixels` (H, W) or (H, W, C) as they are displayed."""
        return self._flip(self._transpose(pixels))

    def undo_orientation(self, pixels: PixelArray) -> PixelArray:
        """Returns displayed `pixels` (H, W) or (H, W, C) as they are stored."""
        return self._transpose(self._flip(pixels))

    def _transpose(self, pixels: PixelArray) -> PixelArray:
        return cv2.transpose(pixels) if self.transposed else pixels

    def _flip(self, pixels: PixelArray) -> PixelArray:
        if self.flip_horizontal and self.flip_vertical:
            return cv2.flip(pixels, -1)
        if self.flip_horizontal or self.flip_vertical:
            return cv2.flip(pixels, int(self.flip_horizontal))
        return pixels
