"""Distinguishes network URLs, cameras and pipes from file paths."""

import re

PIPE = "-"


def parse_url_scheme(url: str) -> str:
    """Returns the lowercase scheme of `url`, or "" if it is not a supported network URL."""
    match = re.match(r"(rtsps?|rtmps?|https?|udp|tcp|srt)://", url, re.IGNORECASE)
    return match[1].lower() if match else ""


def is_camera(url: str) -> bool:
    """Returns whether `url` names a local capture device."""
    return bool(re.fullmatch(r"/dev/video\d+|(v4l2|avfoundation|dshow):.+", url))


def is_live(url: str) -> bool:
    """Returns whether `url` is a pipe, a network URL or a camera, and not a file path."""
    return url == PIPE or bool(parse_url_scheme(url)) or is_camera(url)


def redact_url(url: str) -> str:
    """Returns only the scheme and host of `url`: any other component may hold a password."""
    if not parse_url_scheme(url):
        return "the pipe" if url == PIPE else url
    remainder = url.partition("://")[2]
    host = re.split(r"[/?#]", remainder.rpartition("@")[2])[0]
    # With a query, the last "@" may be inside a password, and `host` would be a part of it.
    is_ambiguous = "@" in remainder and "=" in remainder
    return f"{parse_url_scheme(url)}://{'...' if is_ambiguous else host}"
