"""Matches another method's result files with the pairs of a data set.

Research code writes an input's name with a constant prefix and suffix, as in `001_PReNet_x2.png`.
Names are compared as tokens, so case, separators, leading zeros and extensions do not matter.
"""

import os
import re
from collections import defaultdict
from collections.abc import Sequence
from itertools import combinations
from pathlib import Path

from unrain.core.errors import InputError
from unrain.datasets.pairs import MEDIA_SUFFIXES, MediaPair
from unrain.media.listing import list_files

Tokens = tuple[str, ...]
LAYOUT_TOKENS = {"rain", "norain", "x2"}  # which results may omit


def match_results(pairs: Sequence[MediaPair], directory: Path) -> dict[Path, Path]:
    """Returns the result file under `directory` for the rainy path of each of `pairs`.

    Raises InputError if a result is missing, or if more than one naming pattern fits all pairs.
    """
    if not directory.is_dir():
        raise InputError(f"{directory}: no such directory")
    # (prefix, suffix) -> the tokens between them -> files
    patterns: dict[tuple[Tokens, Tokens], dict[Tokens, list[Path]]] = defaultdict(dict)
    for path in list_files(directory, MEDIA_SUFFIXES):
        tokens = _tokenize_path(path.relative_to(directory))
        for start, end in combinations(range(len(tokens) + 1), 2):
            files = patterns[tokens[:start], tokens[end:]]
            files.setdefault(tokens[start:end], []).append(path)

    rainy_paths = [pair.rainy for pair in pairs]
    candidates = [
        {rainy_by_key[key]: paths for key, paths in files.items() if key in rainy_by_key}
        for keys in _list_keys(rainy_paths) + _list_keys([pair.ground_truth for pair in pairs])
        if len(rainy_by_key := dict(zip(keys, rainy_paths, strict=True))) == len(pairs)
        for files in patterns.values()
    ]
    complete = [candidate for candidate in candidates if len(candidate) == len(pairs)]
    results = {}
    for rainy in rainy_paths:
        matches = sorted({path for candidate in complete for path in candidate[rainy]})
        if len(matches) > 1:
            raise InputError(f"{rainy}: both {matches[0]} and {matches[1]} could be its result")
        if not matches:
            closest = max(candidates, key=len, default={})
            missing = next(path for path in rainy_paths if path not in closest)
            raise InputError(f"{missing}: no result in {directory}")
        results[rainy] = matches[0]
    return results


def _list_keys(paths: Sequence[Path]) -> list[list[Tokens]]:
    """Returns the tokens of `paths` below their common directory, with and without layout's."""
    root = os.path.commonpath([path.parent for path in paths])
    keys = [_tokenize_path(path.relative_to(root)) for path in paths]
    return [keys, [tuple(token for token in key if token not in LAYOUT_TOKENS) for key in keys]]


def _tokenize_path(path: Path) -> Tokens:
    """Splits `Rain-001x2.png` into `rain`, `1` and `x2`."""
    name = path.with_suffix("").as_posix().casefold()
    tokens = re.findall(r"x\d+|[^\W\d_]+|\d+", name) or [name]
    return tuple(str(int(token)) if token.isdecimal() else token for token in tokens)
