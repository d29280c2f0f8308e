"""Does deraining help the next step? Counts the detections that rain loses and unrain wins back.

python benchmarks/detector.py DRY_VIDEO...

Needs `transformers`, `timm` and `torchvision`, and downloads facebook/detr-resnet-50. A detection
on a dry frame is kept if the other frame has one of its class that overlaps it by half.
"""

import argparse
from collections import Counter
from itertools import islice
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from torchvision.ops import box_iou
from transformers import AutoImageProcessor, AutoModelForObjectDetection

from unrain import Derainer
from unrain.core.arrays import PixelArray
from unrain.core.image import limit_shape, resize_image
from unrain.media.frame_reader import read_images
from unrain.synthesis.camera import Camera
from unrain.synthesis.rain import RainParameters
from unrain.synthesis.streaks import ProceduralStreakLayer
from unrain.synthesis.veil import sample_veil

DETECTOR, CONFIDENCE, SIZE = "facebook/detr-resnet-50", 0.8, 640
WINDOW, PLACES = 5, (2, 22, 42)  # frames around each one that is scored
DOWNPOUR = [
    ProceduralStreakLayer(0.2, 0.04, 25, 0.6, 0.7, 0.22, 0.4, 0.2, defocused=False),
    ProceduralStreakLayer(0.2, 0.04, 60, 1.3, 0.1, 0.45, 0.4, 0.3, defocused=True),
]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("videos", nargs="+", type=Path)
    processor = AutoImageProcessor.from_pretrained(DETECTOR)
    detector = AutoModelForObjectDetection.from_pretrained(DETECTOR).eval()

    @torch.inference_mode()
    def detect(frame: PixelArray) -> dict[str, torch.Tensor]:
        outputs = detector(
            **processor(Image.fromarray(frame), do_resize=False, return_tensors="pt")
        )
        return processor.post_process_object_detection(outputs, CONFIDENCE)[0]

    def kept(dry: dict[str, torch.Tensor], frame: PixelArray) -> torch.Tensor:
        found = detect(frame)
        alike = dry["labels"][:, None] == found["labels"]
        return (alike & (box_iou(dry["boxes"], found["boxes"]) >= 0.5)).any(1)

    rng, counts = np.random.default_rng(0), Counter()
    photo, video = Derainer("photo"), Derainer("video")
    for path in parser.parse_args().videos:
        images = islice(read_images(path), PLACES[-1] + WINDOW)
        frames = [resize_image(image.to_rgb8(), limit_shape(image.shape, SIZE)) for image in images]
        for index in (place for place in PLACES if place + WINDOW // 2 < len(frames)):
            scene = np.stack(frames[index - WINDOW // 2 :][:WINDOW]) / np.float32(255)
            veil = sample_veil(scene.shape[1:3], 3, rng) if rng.random() < 0.5 else None
            rain_parameters = RainParameters(
                DOWNPOUR, opacity=0.8, veil=veil, camera=Camera(jpeg_quality=90)
            )
            rainy, dry = rain_parameters.simulate_capture(scene, rng)[0], detect(frames[index])
            in_rain = kept(dry, rainy[WINDOW // 2])
            counts.update({"on dry frames": len(in_rain), "lost to rain": int((~in_rain).sum())})
            results = {
                "photo": photo(rainy[WINDOW // 2]),
                "video": list(video.frames(rainy))[WINDOW // 2],
            }
            for name, result in results.items():
                after = kept(dry, result)
                counts[f"won back by {name}"] += int((after & ~in_rain).sum())
                counts[f"newly lost by {name}"] += int((~after & in_rain).sum())
    for name, count in counts.items():
        print(f"{name}: {count}")


if __name__ == "__main__":
    main()
