"""File names with a frame number, such as `frames/%04d.png`."""

import re
from pathlib import Path

from unrain.media.listing import PHOTO_SUFFIXES, list_files

FRAME_NUMBER = re.compile(r"%(0\d)?d")
IMAGE_ENCODERS = {  # by suffix
    **dict.fromkeys([".jpg", ".jpeg"], "mjpeg"),
    **dict.fromkeys([".tif", ".tiff"], "tiff"),
    **{f".{name}": name for name in ["png", "dpx", "exr", "bmp"]},
}


def is_pattern(path: Path) -> bool:
    """Returns whether `path` is not an existing file, and names images with one `%d` or `%0Nd`."""
    has_number = len(FRAME_NUMBER.findall(path.name)) == 1
    return has_number and path.suffix.lower() in IMAGE_ENCODERS and not path.exists()


def format_pattern(pattern: Path, number: int) -> Path:
    """Returns the path of frame `number` in `pattern`."""
    return pattern.with_name(FRAME_NUMBER.sub(lambda match: match[0] % number, pattern.name))


def list_frame_files(path: Path) -> list[Path]:
    """Returns the images that the pattern or directory `path` holds, or else `path` itself."""
    if is_pattern(path):
        return list(list_pattern_files(path).values())
    if path.is_dir():
        return list_files(path, PHOTO_SUFFIXES | IMAGE_ENCODERS.keys(), recursive=False)
    return [path]


def list_pattern_files(pattern: Path) -> dict[int, Path]:
    """Returns the existing files of `pattern` by frame number, in increasing order."""
    prefix, _, suffix = FRAME_NUMBER.split(pattern.name)
    name = re.compile(f"{re.escape(prefix)}([0-9]+){re.escape(suffix)}")
    files = {
        int(match[1]): path
        for path in pattern.parent.glob("*")
        if (match := name.fullmatch(path.name)) and format_pattern(pattern, int(match[1])) == path
    }
    return dict(sorted(files.items()))
