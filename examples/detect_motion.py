"""Feeds derained frames to a detector, and prints one JSON line per frame with a detection.

    python examples/detect_motion.py examples/rainy.mp4
    python examples/detect_motion.py rtsp://camera.local/stream

The detector is OpenCV's background subtractor, which needs no weights and a fixed camera. For an
object detector, replace the body of `MotionDetector.detect`.
"""

import json
import sys

import cv2
import numpy as np

from unrain import Derainer

MIN_AREA = 40  # pixels


class MotionDetector:
    """Finds regions that differ from the preceding frames."""

    def __init__(self) -> None:
        self._subtractor = cv2.createBackgroundSubtractorMOG2(varThreshold=100, detectShadows=False)

    def detect(self, image: np.ndarray) -> list[list[int]]:
        """Returns x, y, width and height of each moving region in `image`, (H, W, 3) BGR."""
        foreground = self._subtractor.apply(image, learningRate=0.01)
        if foreground.all():  # the first frame has no background yet
            return []
        regions = cv2.connectedComponentsWithStats(foreground)[2][1:]
        return regions[regions[:, cv2.CC_STAT_AREA] >= MIN_AREA, :4].tolist()


def main(source: str) -> None:
    detector = MotionDetector()
    for frame in Derainer(bgr=True).stream(source):
        if boxes := detector.detect(frame.image):
            event = {"timestamp": frame.timestamp, "rain_level": frame.rain_level, "boxes": boxes}
            print(json.dumps(event), flush=True)


if __name__ == "__main__":
    main(sys.argv[1])
