"""Pairs rainy images and clips with their ground truth, in the layouts of public data sets."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path
from typing import Literal

from unrain.core.arrays import PixelArray
from unrain.core.errors import InputError
from unrain.media.listing import PHOTO_SUFFIXES, VIDEO_SUFFIXES, list_files

Side = Literal["left", "right"]
MEDIA_SUFFIXES = PHOTO_SUFFIXES | VIDEO_SUFFIXES
DIRECTORY_NAMES = [
    ("rainy", "clean"),
    ("input", "target"),
    ("rain", "norain"),
    ("rainy_image", "ground_truth"),
]


@dataclass(frozen=True)
class MediaPair:
    """Two files, or one image with the ground truth on its `ground_truth_side`."""

    rainy: Path
    ground_truth: Path
    ground_truth_side: Side | None = None

    def split(self, rainy: PixelArray, ground_truth: PixelArray) -> tuple[PixelArray, PixelArray]:
        """Returns the pair's rainy and ground-truth pixels, each (..., H, W, C).

        `rainy` and `ground_truth` are the decoded files, which are halved if side by side.
        """
        if self.ground_truth_side:
            half = rainy.shape[-2] // 2
            left, right = rainy[..., :half, :], rainy[..., half:, :]
            rainy, ground_truth = (
                (right, left) if self.ground_truth_side == "left" else (left, right)
            )
        if rainy.shape != ground_truth.shape:
            other = "its other half" if self.ground_truth_side else self.ground_truth
            raise InputError(f"{self.rainy}: its size differs from that of {other}")
        return rainy, ground_truth


def find_pairs(directory: Path, ground_truth_side: Side | None = None) -> list[MediaPair]:
    """Returns all pairs under `directory`, in natural order.

    With `ground_truth_side`, each image is a side-by-side pair.
    """
    if not directory.is_dir():
        raise InputError(f"{directory}: no such directory")
    if ground_truth_side:
        pairs = [
            MediaPair(path, path, ground_truth_side)
            for path in list_files(directory, PHOTO_SUFFIXES)
        ]
    else:
        pairs = [pair for both in find_paired_directories(directory) for pair in match_pairs(*both)]
    if not pairs:
        raise InputError(
            f"{directory}: no pairs found. Expected rainy/ and clean/, input/ and target/, "
            "rain/ and norain/, NAME_Rain/ and NAME_GT/, or rain-N and norain-N files; "
            "for side-by-side images, specify the side of the ground truth"
        )
    return pairs


def match_pairs(rainy: Path, ground_truth: Path) -> list[MediaPair]:
    """Pairs the files under the directories `rainy` and `ground_truth` by name.

    If they are the same directory, the ground truth is the files named `norain*`.
    """
    rainy_files, ground_truth_files = (
        list_files(rainy, MEDIA_SUFFIXES),
        list_files(ground_truth, MEDIA_SUFFIXES),
    )
    if ground_truth == rainy or ground_truth in rainy.parents:
        ground_truth_files = [
            path
            for path in list_files(ground_truth, MEDIA_SUFFIXES, recursive=False)
            if _is_ground_truth(path)
        ]
        rainy_files = [path for path in rainy_files if path not in ground_truth_files]
    elif rainy in ground_truth.parents:
        rainy_files = [path for path in rainy_files if ground_truth not in path.parents]

    by_name, by_number = defaultdict(list), defaultdict(list)
    for path in ground_truth_files:
        by_name[path.relative_to(ground_truth).with_suffix("")].append(path)
        by_number[_get_pair_key(path.stem)].append(path)
    pairs = []
    for path in rainy_files:
        name = path.relative_to(rainy).with_name(path.stem.removesuffix(".unrain"))
        matches = (
            by_name[name]
            or by_number[_get_pair_key(name.name)]
            # Rain1400: the ground truth of 901_1 is 901
            or by_number[_get_pair_key(re.sub(r"_\d+$", "", name.name))]
        )
        if not matches:
            raise InputError(f"{path}: no ground truth in {ground_truth}")
        if len(matches) > 1:
            raise InputError(
                f"{path}: both {matches[0]} and {matches[1]} could be its ground truth"
            )
        pairs.append(MediaPair(path, matches[0]))
    if unused := set(ground_truth_files) - {pair.ground_truth for pair in pairs}:
        raise InputError(f"{min(unused)}: no rainy file in {rainy}")
    return pairs


def group_sequences(pairs: Sequence[MediaPair], frames: bool) -> list[list[MediaPair]]:
    """Groups `pairs` into one list per file, or with `frames`, per directory of photos."""

    def get_sequence_key(pair: MediaPair) -> Path:
        is_frame = frames and pair.rainy.suffix.lower() in PHOTO_SUFFIXES
        return pair.rainy.parent if is_frame else pair.rainy

    return [list(sequence) for _, sequence in groupby(pairs, get_sequence_key)]


def find_paired_directories(directory: Path) -> list[tuple[Path, Path]]:
    """Returns the (rainy, ground truth) directories in or under `directory`."""
    subdirectories = {
        path.name.lower(): path
        for path in sorted(directory.iterdir())
        if path.is_dir() and not path.name.startswith(".")
    }
    clips = [(name, f"{name[:-5]}_gt") for name in subdirectories if name.endswith("_rain")]
    directory_pairs = [
        (subdirectories[a], subdirectories[b])
        for a, b in DIRECTORY_NAMES + clips
        if {a, b} <= subdirectories.keys()
    ]
    if directory_pairs:
        return directory_pairs
    if any(map(_is_ground_truth, list_files(directory, MEDIA_SUFFIXES, recursive=False))):
        return [(subdirectories.get("rainy", directory), directory)]
    return [both for path in subdirectories.values() for both in find_paired_directories(path)]


def _is_ground_truth(path: Path) -> bool:
    return path.stem.lower().startswith("norain") and not path.stem.endswith("x2")


def _get_pair_key(stem: str) -> str:
    """Returns one key for `rain-001`, `norain-1` and `norain-1x2`."""
    return re.sub(r"^(no)?rain[-_]?0*|^0+|x2$", "", stem.lower())
