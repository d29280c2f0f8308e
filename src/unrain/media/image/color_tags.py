"""ITU-T H.273 color tags: the `nclx` box of HEIF and AVIF, and the `cICP` chunk of PNG."""

import re
import struct
from typing import Any

NCLX = re.compile(rb"(?<=colrnclx)....", re.DOTALL)  # the primaries and the transfer
D65 = 0.3127, 0.329
BT709 = 0.64, 0.33, 0.3, 0.6, 0.15, 0.06
SMPTE170 = 0.63, 0.34, 0.31, 0.595, 0.155, 0.07
PRIMARIES = {  # code: x and y of red, green and blue; all have a D65 white point
    1: BT709,
    2: BT709,  # unspecified
    5: (0.64, 0.33, 0.29, 0.6, 0.15, 0.06),
    6: SMPTE170,
    7: SMPTE170,
    9: (0.708, 0.292, 0.17, 0.797, 0.131, 0.046),
    12: (0.68, 0.32, 0.265, 0.69, 0.15, 0.06),
}
SRGB_TRANSFERS = 1, 2, 6, 13, 14, 15  # viewers show all of these with the sRGB curve
GAMMAS = {4: 2.2, 5: 2.8, 8: 1.0}


def normalize_color_tags(primaries: int, transfer: int) -> tuple[int, int] | None:
    """Returns the codes `primaries` and `transfer`, or None if they are displayed as sRGB."""
    is_srgb = PRIMARIES.get(primaries) == BT709 and transfer in SRGB_TRANSFERS
    return None if is_srgb else (primaries, transfer)


def read_nclx(content: bytes) -> tuple[int, int] | None:
    """Returns the color tags of the AVIF file `content`, unless they are sRGB."""
    match = NCLX.search(content)
    return normalize_color_tags(*struct.unpack(">HH", match[0])) if match else None


def replace_nclx(content: bytes, color_tags: tuple[int, int]) -> bytes:
    """Returns the AVIF file `content` with `color_tags` in its first `nclx` box."""
    return NCLX.sub(lambda _: struct.pack(">HH", *color_tags), content, 1)


def create_icc_profile(primaries: int, transfer: int) -> bytes:
    """Returns an RGB profile for the codes `primaries` and `transfer`; no bytes for PQ or HLG."""
    if primaries not in PRIMARIES or transfer not in (*SRGB_TRANSFERS, *GAMMAS):
        return b""
    from imagecodecs import cms_profile

    curve: dict[str, Any] = (
        {"gamma": GAMMAS[transfer]} if transfer in GAMMAS else {"transferfunction": "srgb"}
    )
    profile = cms_profile("rgb", whitepoint=D65, primaries=PRIMARIES[primaries], **curve)
    creation_date = struct.pack(">6H", 2000, 1, 1, 0, 0, 0)  # fixed, for reproducible outputs
    return profile[:24] + creation_date + profile[36:]
