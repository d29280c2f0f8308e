"""The suffixes of photos and videos, and sorted directory listings."""

import re
import stat
from collections.abc import Callable, Iterator
from pathlib import Path

from unrain.core.errors import InputError

PHOTO_FORMATS = {  # suffix: Pillow's name
    **dict.fromkeys([".jpg", ".jpeg", ".jpe", ".jfif"], "JPEG"),
    **dict.fromkeys([".tif", ".tiff"], "TIFF"),
    **dict.fromkeys([".heic", ".heif"], "HEIF"),
    **{f".{name.lower()}": name for name in ["PNG", "WEBP", "BMP", "AVIF", "GIF"]},
}
VIDEO_FORMATS = {  # suffix: FFmpeg's muxer
    **dict.fromkeys([".mp4", ".m4v", ".3gp"], "mp4"),
    **dict.fromkeys([".ts", ".mts", ".m2ts"], "mpegts"),
    **dict.fromkeys([".mpg", ".mpeg"], "vob"),
    **dict.fromkeys([".h264", ".264"], "h264"),
    **dict.fromkeys([".h265", ".265", ".hevc"], "hevc"),
    **{f".{name}": name for name in ["mov", "webm", "avi", "flv", "mxf"]},
    **dict.fromkeys([".mjpeg", ".mjpg"], "mjpeg"),
    ".mkv": "matroska",
    ".wmv": "asf",
}
PHOTO_SUFFIXES, VIDEO_SUFFIXES = frozenset(PHOTO_FORMATS), frozenset(VIDEO_FORMATS)
JPEG_SIGNATURE = b"\xff\xd8\xff"
MAX_MJPEG_FRAME_BYTES = 2**25


def require_file(path: Path) -> bytes:
    """Returns the first 32 bytes of `path`. Raises InputError unless it is a non-empty file."""
    try:
        if not stat.S_ISREG(path.stat().st_mode):
            raise InputError(f"{path}: not a regular file")
        with path.open("rb") as file:
            start = file.read(32)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from error
    if not start:
        raise InputError(f"{path}: the file is empty")
    return start


def is_mjpeg_stream(path: Path) -> bool:
    """Returns whether `path` holds consecutive JPEG images, and does not have a photo's suffix."""
    if path.suffix.lower() in PHOTO_SUFFIXES or not require_file(path).startswith(JPEG_SIGNATURE):
        return False
    with path.open("rb") as file:
        data = file.read(MAX_MJPEG_FRAME_BYTES)
    # A multi-picture (MPF) photo also has several images, such as a gain map.
    has_next_image = re.search(rb"\xff\xd9[\0\r\n]*" + re.escape(JPEG_SIGNATURE), data)
    return bool(has_next_image) and not re.search(rb"\xff\xe2..MPF\0", data, re.DOTALL)


def get_natural_sort_key(path: Path) -> list[tuple[str, int]]:
    """Returns a key for `path` that sorts `2.png` before `10.png`."""
    runs = re.findall(r"(\D*)(\d*)", path.as_posix())
    return [(text.casefold(), int(digits or -1)) for text, digits in runs]


def list_files(
    directory: Path,
    suffixes: frozenset[str] | None,
    *,
    recursive: bool = True,
    on_error: Callable[[OSError], None] | None = None,
) -> list[Path]:
    """Returns the files in `directory` with one of `suffixes` (None: any), in natural order.

    Hidden entries are excluded. With `recursive`, subdirectories are searched, including symbolic
    links that do not form a cycle, and `on_error` receives the error of each unreadable one.
    """
    paths = (
        _walk_files(directory, (), on_error)
        if recursive
        else (path for path in _list_visible_entries(directory) if not path.is_dir())
    )
    selected = (path for path in paths if suffixes is None or path.suffix.lower() in suffixes)
    return sorted(sorted(selected), key=get_natural_sort_key)


def _list_visible_entries(directory: Path) -> list[Path]:
    return [path for path in directory.iterdir() if not path.name.startswith(".")]


def _walk_files(
    directory: Path, ancestors: tuple[Path, ...], on_error: Callable[[OSError], None] | None
) -> Iterator[Path]:
    real_path = directory.resolve()
    if any(ancestor.is_relative_to(real_path) for ancestor in ancestors):
        return
    try:
        entries = _list_visible_entries(directory)
    except OSError as error:
        if on_error:
            on_error(error)
        return
    for path in entries:
        if path.is_dir():
            yield from _walk_files(path, (*ancestors, real_path), on_error)
        else:
            yield path
