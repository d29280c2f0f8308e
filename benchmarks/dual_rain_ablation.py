"""A quantitative version of Dual-Rain's Fig. 8. Every run starts from one pre-trained model.

python benchmarks/dual_rain_ablation.py [RUN...] [--model video|dualrain] [--steps N] [--seed N]

Each adapts, with no labels, to clips with a style of rain and veil absent from pre-training. It
is scored against their held-out ground truth, and on val/nturain_a1 under a veil, as in Haze-NTU.
"""

import argparse
import json
from collections.abc import Callable, Iterable
from fractions import Fraction
from itertools import islice
from pathlib import Path

import cv2
import numpy as np

from unrain import Derainer
from unrain.core.arrays import PixelArray
from unrain.core.image import PlanarImage
from unrain.core.veil import Veil
from unrain.datasets.pairs import find_pairs
from unrain.evaluation.evaluator import Evaluation, score_samples
from unrain.evaluation.samples import EvaluationSample, read_samples
from unrain.media.frame_reader import read_images
from unrain.media.video.lossless import open_lossless_writer
from unrain.runtime.card import CARD_FILENAME, read_card, resolve_model_directory
from unrain.synthesis.veil import sample_depth_map
from unrain.training.recipe import load_recipe
from unrain.training.run import train_model

Frames = list[PixelArray]
DerainFunction = Callable[[Frames], Iterable[PixelArray]]

SCENES = ["suburb_street", "udacity_highway", "sam2_juggle"]
FRAME_COUNT, SIZE = 30, 320
NO_MEDIAN = "teachers.use_temporal_median=false"
RUNS = {
    "pre-trained": None,
    "synthetic-only": ["data.unlabeled=[]"],
    "assertive": [NO_MEDIAN, "teachers.ema_rates=[0.003]"],
    "gentle": [NO_MEDIAN, "teachers.ema_rates=[0.001]"],
    "both": [NO_MEDIAN],
    "no-hard": [NO_MEDIAN, "teachers.hard_augmentation=false"],
    "no-easy": [NO_MEDIAN, "teachers.easy_augmentation=false"],
    "with-medians": [],
}


def add_sleet(frame: PixelArray, rng: np.random.Generator) -> PixelArray:
    """Returns `frame` with aliased, near-horizontal streaks from `rng` and a thin, warm veil."""
    rainy = frame.copy()
    for x, y in rng.integers(-20, SIZE, (SIZE * SIZE // 400, 2)).tolist():
        cv2.line(rainy, (x, y), (x + 22, y + 3), (235, 235, 235))
    transmission = np.linspace(1, 0.94, SIZE, dtype=np.float32)[:, None].repeat(SIZE, 1)
    veil = Veil(transmission, np.array([170, 160, 140], np.float32))
    return np.rint(veil.apply_veil(0.5 * rainy + 0.5 * frame)).astype(np.uint8)


def compute_psnr_y(derain: DerainFunction, clips: Iterable[tuple[Frames, Frames]]) -> float:
    """Returns the mean luma PSNR of `derain` on `clips`, each (rainy, ground truth) RGB frames."""
    items = []
    for rainy, ground_truth in clips:
        frames = zip(rainy, derain(rainy), ground_truth, strict=True)
        samples = (EvaluationSample(*map(PlanarImage.from_array, images)) for images in frames)
        items.append(score_samples("clip", samples))
    return Evaluation(items).mean["psnr_y"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("runs", nargs="*", metavar="RUN", help=f"of {list(RUNS)}; all by default")
    parser.add_argument("--model", default="video")
    parser.add_argument("--steps", type=int, default=4000)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--set", action="append", default=[], help="such as precision=bf16-mixed")
    parser.add_argument("-o", "--output", type=Path, default=Path("runs/dual-rain-ablation"))
    options = parser.parse_args()
    options.output.mkdir(parents=True, exist_ok=True)

    rng, clips = np.random.default_rng(0), {}
    for scene in SCENES:
        images = islice(read_images(Path(f"data/train/clips/{scene}.mp4")), FRAME_COUNT)
        ground_truth = [image.to_rgb8()[-SIZE:, :SIZE] for image in images]
        path = options.output / f"{scene}.mkv"
        clips[path] = [add_sleet(frame, rng) for frame in ground_truth], ground_truth
        with open_lossless_writer(path, Fraction(25)) as write:
            for frame in clips[path][0]:
                write(frame)
    pairs = find_pairs(Path("data/val/nturain_a1"))[:12]
    samples = [sample for pair in pairs for sample in read_samples(pair, has_ground_truth=True)]
    rainy = [sample.input.to_rgb8() for sample in samples]
    clean = [sample.ground_truth.to_rgb8() for sample in samples]
    veil = Veil(0.8 - 0.5 * sample_depth_map(rainy[0].shape[:2], rng), np.full(3, 215, np.float32))
    hazy = [np.rint(veil.apply_veil(frame)).astype(np.uint8) for frame in rainy]

    architecture = read_card(resolve_model_directory(options.model)).architecture
    unlabeled_sources = ",".join(f"{{path={json.dumps(str(path))}}}" for path in clips)
    common_settings = [
        f"data.unlabeled=[{unlabeled_sources}]",
        "data.backgrounds=[{path='data/train/photos/clic'}]",
    ]
    overrides = {"network": architecture, "init_model": options.model, "time_limit_minutes": None}
    overrides |= {"steps": options.steps, "seed": options.seed}

    def format_scores(derain: DerainFunction) -> str:
        unseen = compute_psnr_y(derain, clips.values())
        return f"{unseen:.2f} | {compute_psnr_y(derain, [(hazy, clean)]):.2f}"

    print("| Run | Unseen style | Hazy nturain_a1 | Core-hours |\n|---|---|---|---|")
    print(f"| input | {format_scores(list)} | |")
    for name in options.runs or RUNS:
        model, hours = options.model, ""
        if RUNS[name] is not None:
            model = options.output / f"{Path(model).name}_{name}_{options.steps}_{options.seed}"
            if not (model / CARD_FILENAME).exists():
                train_model(
                    load_recipe("adapt", common_settings + RUNS[name] + options.set, **overrides),
                    model,
                )
            hours = read_card(model).training_stages[-1].core_hours
        print(f"| {name} | {format_scores(Derainer(model).frames)} | {hours} |", flush=True)


if __name__ == "__main__":
    main()
