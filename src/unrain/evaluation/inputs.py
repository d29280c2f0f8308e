"""Resolves the paths given to `unrain evaluate` to named data sets."""

import os
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from unrain.core.errors import InputError, UsageError
from unrain.datasets.pairs import (
    MEDIA_SUFFIXES,
    MediaPair,
    Side,
    find_paired_directories,
    find_pairs,
    match_pairs,
)
from unrain.datasets.results import match_results
from unrain.media.listing import list_files, require_file


@dataclass(frozen=True)
class EvaluationSet:
    """A data set. Without ground truth, each file is paired with itself."""

    name: str
    pairs: list[MediaPair]
    has_ground_truth: bool
    subset_count: int = 1  # directories with a paired layout of their own


def find_sets(
    paths: Sequence[Path], ground_truth_paths: Sequence[Path], ground_truth_side: Side | None
) -> list[EvaluationSet]:
    """Returns a set for each of `paths`: a photo, a video, or a directory of them or of pairs.

    `ground_truth_paths` is empty, or has one file or directory for each path. `ground_truth_side`
    marks all images as side-by-side pairs.
    """
    if ground_truth_paths and len(ground_truth_paths) != len(paths):
        raise UsageError(
            f"expected one ground truth for each of the {len(paths)} sets, "
            f"not {len(ground_truth_paths)}"
        )
    return [
        _find_set(
            name, path, ground_truth_paths[index] if ground_truth_paths else None, ground_truth_side
        )
        for index, (name, path) in enumerate(zip(_name_sets(paths), paths, strict=True))
    ]


def _name_sets(paths: Sequence[Path]) -> list[str]:
    """Returns the shortest distinct names: `a/test` and `b/test` become `a` and `b`."""
    parts = [Path(os.path.abspath(path)).parts for path in paths]
    if len(set(parts)) < len(parts):
        raise UsageError("a set is given twice")
    while len(parts) > 1 and len({each[-1] for each in parts}) == 1:
        parts = [each[:-1] for each in parts]
    length = 1
    while len({each[-length:] for each in parts}) < len(parts):
        length += 1
    return ["/".join(each[-length:]) for each in parts]


def _find_set(name: str, path: Path, ground_truth: Path | None, side: Side | None) -> EvaluationSet:
    if not path.is_dir():
        require_file(path)
        if ground_truth and ground_truth.is_dir():
            ground_truth = ground_truth / path.name
        pair = MediaPair(path, ground_truth or path, side)
        return EvaluationSet(name, [pair], bool(ground_truth or side))
    if ground_truth and not ground_truth.is_dir():
        raise InputError(f"{ground_truth}: no such directory")
    if not ground_truth and side:
        return EvaluationSet(name, find_pairs(path, side), True)
    if not ground_truth and (directories := find_paired_directories(path)):
        subset_count = len({rainy.parent for rainy, _ in directories})
        return EvaluationSet(name, find_pairs(path), True, subset_count)
    files = list_files(path, MEDIA_SUFFIXES)
    if not files:
        raise InputError(f"{path}: holds no photos or videos")
    if ground_truth and ground_truth != path:
        return EvaluationSet(name, _match_ground_truth(path, ground_truth), True)
    return EvaluationSet(name, [MediaPair(file, file) for file in files], bool(ground_truth))


def _match_ground_truth(directory: Path, ground_truth: Path) -> list[MediaPair]:
    """Pairs files under a data set's names, or else under the names that research code writes."""
    try:
        return match_pairs(directory, ground_truth)
    except InputError:
        references = [MediaPair(path, path) for path in list_files(ground_truth, MEDIA_SUFFIXES)]
        if len(references) == len(list_files(directory, MEDIA_SUFFIXES)):
            with suppress(InputError):
                matches = match_results(references, directory)
                return [MediaPair(result, reference) for reference, result in matches.items()]
        raise
