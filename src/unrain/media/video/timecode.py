"""SMPTE timecodes: `HH:MM:SS:FF`, or `HH:MM:SS;FF` for drop-frame."""

import re
from fractions import Fraction

from unrain.core.errors import UsageError

TIMECODE = re.compile(r"(\d{1,2})[:;]([0-5]\d)[:;]([0-5]\d)([:;])(\d{1,3})")


def parse_timecode(timecode: str, frame_rate: Fraction, *, drop_frame: bool = False) -> int:
    """Returns the number of frames from 00:00:00:00 to `timecode` at `frame_rate`.

    `drop_frame` applies drop-frame numbering even if `timecode` has no semicolon.
    """
    match, rate = TIMECODE.fullmatch(timecode), max(1, round(frame_rate))
    if not match or int(match[5]) >= rate:
        raise UsageError(f"timecode {timecode}: expected HH:MM:SS:FF with FF below {rate}")
    minutes = 60 * int(match[1]) + int(match[2])
    drop_count = _get_drop_count(rate, drop_frame or match[4] == ";")
    frame_count = (60 * minutes + int(match[3])) * rate + int(match[5])
    return frame_count - drop_count * (minutes - minutes // 10)


def shift_timecode(timecode: str, frame_count: int, frame_rate: Fraction) -> str:
    """Returns the timecode that is `frame_count` frames after `timecode` at `frame_rate`."""
    index, rate = parse_timecode(timecode, frame_rate) + frame_count, max(1, round(frame_rate))
    drop_count = _get_drop_count(rate, ";" in timecode)
    ten_minute_count, remainder = divmod(index, 600 * rate - 9 * drop_count)
    minute_count = max(0, remainder - drop_count) // (60 * rate - drop_count)
    seconds, frames = divmod(index + drop_count * (9 * ten_minute_count + minute_count), rate)
    separator = ";" if drop_count else ":"
    return (
        f"{seconds // 3600 % 24:02}:{seconds // 60 % 60:02}:{seconds % 60:02}{separator}{frames:02}"
    )


def _get_drop_count(rate: int, drop_frame: bool) -> int:
    """Returns how many frame numbers are skipped in each minute except every tenth."""
    return rate // 15 if drop_frame and rate % 30 == 0 else 0
