"""Scores models on the validation data. docs/results.md explains the scores.

python benchmarks/quality.py MODEL... [--write-cards] [--only GROUP...]
"""

import argparse
from collections.abc import Callable, Iterable, Iterator
from itertools import product
from statistics import fmean

import cv2
import numpy as np
from validation_data import (
    Frames,
    add_line_rain,
    add_moderate_rain,
    convert_to_gray,
    list_items,
    read_frames,
    read_pairs,
    upscale_images,
)

from unrain import Derainer
from unrain.core.arrays import PixelArray
from unrain.core.veil import Veil
from unrain.evaluation.metrics.full_reference import compute_erased_ppm, compute_psnr, rgb_to_luma
from unrain.evaluation.metrics.residual_rain import WINDOW_FRAMES, compute_streak_statistics
from unrain.runtime.card import CARD_FILENAME, encode_card, read_card, resolve_model_directory
from unrain.synthesis.veil import sample_depth_map

FRAME_RATES = {25: 1, 12: 2, 5: 5, 3: 8}  # to the stride in a clip of about 25 frames a second
MAX_DRY_FRAMES = 20  # from each clip at each rate
Scores = Iterator[tuple[str, float]]


def list_psnr_y(results: Iterable[PixelArray], ground_truth: Iterable[PixelArray]) -> list[float]:
    pairs = zip(results, ground_truth, strict=True)
    return [compute_psnr(*(rgb_to_luma(each / np.float32(255)) for each in pair)) for pair in pairs]


def compute_psnr_y(results: Iterable[PixelArray], ground_truth: Iterable[PixelArray]) -> float:
    return fmean(list_psnr_y(results, ground_truth))


def compute_gain(results: Iterable[PixelArray], rainy: Frames, ground_truth: Frames) -> float:
    return compute_psnr_y(results, ground_truth) - compute_psnr_y(rainy, ground_truth)


def list_erased_ppm(results: Frames, ground_truth: Frames) -> list[float]:
    pairs = zip(convert_to_gray(results), convert_to_gray(ground_truth), strict=True)
    return [compute_erased_ppm(*(each / np.float32(255) for each in pair)) for pair in pairs]


def compute_brightness_changes(results: Frames, frames: Frames) -> PixelArray:
    """Returns each result's mean luma minus that of its frame, in 8-bit levels."""
    return np.mean(convert_to_gray(results), (1, 2)) - np.mean(convert_to_gray(frames), (1, 2))


def score_synthetic_photos(model: str) -> Scores:
    derain, rng = Derainer(model), np.random.default_rng(0)
    for name in ("rain100l", "rain100h", "rain800"):
        rainy, ground_truth = read_pairs(name)
        yield f"{name}/psnr_y", compute_psnr_y(map(derain, rainy), ground_truth)
    dry = [read_frames(path)[0] for path in list_items("clean-photos")]
    rainy = [add_line_rain(image, rng) for image in dry]
    yield "unseen-style/gain_db", compute_gain(map(derain, rainy), rainy, dry)


def score_dry_photos(model: str) -> Scores:
    dry = [read_frames(path)[0] for path in list_items("clean-photos", "unseen-photos")]
    results = list(map(Derainer(model), dry))
    psnrs = list_psnr_y(results, dry)
    yield "dry-photos/psnr_y", fmean(psnrs)
    yield "dry-photos/worst_psnr_y", min(psnrs)
    yield "dry-photos/unchanged", fmean(map(np.array_equal, results, dry, strict=True))


def score_real_photos(model: str) -> Scores:
    rainy, ground_truth = read_pairs("lhp")
    for name, derain in (("lhp", Derainer(model)), ("lhp-no-veil", Derainer(model, veil=0))):
        yield f"{name}/gain_db", compute_gain(map(derain, rainy), rainy, ground_truth)
    photos = (read_frames(path)[0] for path in list_items("real-photos"))
    yield "real-photos/changed", fmean(not np.array_equal(derain(each), each) for each in photos)


def score_lens_drops(model: str) -> Scores:
    rainy, ground_truth = read_pairs("raindrop")
    yield "raindrop/gain_db", compute_gain(map(Derainer(model), rainy), rainy, ground_truth)


def score_real_clips(model: str) -> Scores:
    derainer = Derainer(model, veil=0)
    is_video_model = read_card(resolve_model_directory(model)).model_spec.frame_count > 1
    for path in list_items("real-clips", *["snow-clips"] * is_video_model):
        frames = read_frames(path, WINDOW_FRAMES)
        results = derainer.frames(frames) if is_video_model else map(derainer, frames)
        statistics = compute_streak_statistics(convert_to_gray(frames), convert_to_gray(results))
        residual = statistics.output_streak_sum / statistics.input_streak_sum
        yield f"{path.stem}/streaks_removed", 1 - residual


def score_synthetic_video(model: str) -> Scores:
    derain = Derainer(model).frames
    rainy, ground_truth = read_pairs("nturain_a1")
    yield "nturain_a1/psnr_y", compute_psnr_y(derain(rainy), ground_truth)
    causal = Derainer(model, causal=True).frames
    yield "nturain_a1-causal/psnr_y", compute_psnr_y(causal(rainy), ground_truth)
    yield (
        "fast-objects/brightness_retained",
        measure_fast_object_brightness(derain, ground_truth[0]),
    )


def score_veil(model: str) -> Scores:
    rainy, ground_truth = (frames[:12] for frames in read_pairs("nturain_a1"))
    for name, derainer in (
        ("veiled", Derainer(model)),
        ("forced", Derainer(model, force_veil=True)),
    ):
        gains, steps, rng = [], [], np.random.default_rng(0)
        for airlight in (0.7, 0.8, 0.9, 1.0):
            depth = sample_depth_map(rainy[0].shape[:2], rng)
            veil = Veil(0.8 - 0.5 * depth, np.full(3, 255 * airlight, np.float32))
            veiled = [np.rint(veil.apply_veil(frame)).astype(np.uint8) for frame in rainy]
            results = list(derainer.frames(veiled))
            gains.append(compute_gain(results, veiled, ground_truth))
            steps.append(np.abs(np.diff(compute_brightness_changes(results, ground_truth))).max())
        yield f"nturain_a1-{name}/gain_db", fmean(gains)
        yield f"nturain_a1-{name}/max_brightness_step", float(max(steps))
    changes = []
    for frames in (rainy, *(read_frames(path, 4) for path in list_items("real-clips"))):
        flat = [cv2.convertScaleAbs(frame, alpha=0.5, beta=64) for frame in frames]
        changes.append(compute_brightness_changes(list(Derainer(model).frames(flat)), flat).mean())
    yield "flat-grade/max_brightness_change", float(np.abs(changes).max())


def score_dry_clips(model: str) -> Scores:
    derain, rng = Derainer(model).frames, np.random.default_rng(0)
    clips = [read_frames(path) for path in list_items("clean-clips", "unseen-clips")]
    unchanged, dry_erased = [], []
    for rate, stride in FRAME_RATES.items():
        rainy_erased = []
        for frames in (clip[::stride][:MAX_DRY_FRAMES] for clip in clips):
            results = list(derain(frames))
            unchanged.append(np.array_equal(results, frames))
            dry_erased += list_erased_ppm(results, frames)
            if rate in (12, 5):
                rainy_erased += list_erased_ppm(
                    list(derain(add_moderate_rain(frames, rng))), frames
                )
        if rainy_erased:
            yield f"rainy-clips-{rate}fps/erased_ppm", fmean(rainy_erased)
            yield f"rainy-clips-{rate}fps/worst_erased_ppm", max(rainy_erased)
    yield "dry-clips/unchanged", fmean(unchanged)
    yield "dry-clips/erased_ppm", fmean(dry_erased)
    yield "dry-clips/worst_erased_ppm", max(dry_erased)


def score_upscaled_rain(model: str) -> Scores:
    is_video_model = read_card(resolve_model_directory(model)).model_spec.frame_count > 1
    name, count, factor = ("nturain_a1", 5, 3) if is_video_model else ("rain100l", 3, 6)
    rainy, ground_truth = (upscale_images(images[:count], factor) for images in read_pairs(name))
    results = Derainer(model).frames(rainy) if is_video_model else map(Derainer(model), rainy)
    yield f"{name}-x{factor}/gain_db", compute_gain(results, rainy, ground_truth)


def measure_fast_object_brightness(
    derain: Callable[[list[PixelArray]], Iterable[PixelArray]], scene: PixelArray
) -> float:
    """Returns the fraction of their light that blurred pale balls keep as they cross `scene`."""
    height, width = scene.shape[:2]
    covers = np.zeros((5, height, width, 1), np.float32)
    for index, (radius, speed) in enumerate(product((3, 5, 9), (4, 10, 20, 40))):
        middle = np.array([index % 4 + 0.5, index // 4 + 0.5]) * (width / 4, height / 3)
        for time, moment in product(range(5), np.linspace(0, 0.25, 8)):
            center = middle + speed * (time + moment - 2) * np.array([0.8, 0.6])
            disc = np.zeros_like(covers[0])
            covers[time] += cv2.circle(disc, center.astype(int).tolist(), radius, (1 / 8,), -1)
    frames = list(np.rint(scene + covers * (235.0 - scene)).astype(np.uint8))
    original, result, dry = (
        each[covers[2, ..., 0] > 0].astype(float)
        for each in (frames[2], list(derain(frames))[2], scene)
    )
    return float(1 - np.abs(result - original).sum() / np.abs(original - dry).sum())


PHOTO_GROUPS = ["synthetic_photos", "dry_photos", "real_photos", "real_clips", "upscaled_rain"]
VIDEO_GROUPS = ["synthetic_video", "real_clips", "dry_clips", "veil", "upscaled_rain"]
DEFAULT_GROUPS = {
    "lens": ["lens_drops", "dry_photos"],
    "rlnet": ["synthetic_photos", "dry_photos"],
    "dualrain": ["synthetic_video"],
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="+", metavar="MODEL")
    parser.add_argument("--write-cards", action="store_true", help="put the scores in the cards")
    parser.add_argument("--only", nargs="+", choices=[*PHOTO_GROUPS, *VIDEO_GROUPS, "lens_drops"])
    options = parser.parse_args()
    cv2.setNumThreads(1)
    for model in options.models:
        directory = resolve_model_directory(model)
        card = read_card(directory)
        groups = VIDEO_GROUPS if card.model_spec.frame_count > 1 else PHOTO_GROUPS
        for group in options.only or DEFAULT_GROUPS.get(directory.name, groups):
            for name, value in globals()[f"score_{group}"](model):
                is_fraction = name.endswith(("removed", "retained", "changed"))
                card.scores[name] = round(value, 3 if is_fraction else 2)
                print(f"{model} {name:40} {card.scores[name]}", flush=True)
            if options.write_cards:
                (directory / CARD_FILENAME).write_bytes(encode_card(card))


if __name__ == "__main__":
    main()
