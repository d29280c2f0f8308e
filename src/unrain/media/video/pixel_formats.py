"""Selects an encoder's pixel format, and lists what the conversion to it loses."""

from collections.abc import Iterator

import av

from unrain.media.video.frame_format import PLANAR, get_subsampling, has_alpha, is_rgb

PROFILE_FORMATS = {
    ("dnxhd", "444"): ["yuv444p10le", "gbrp10le"],
    ("dnxhd", "hqx"): ["yuv422p10le"],
    **{("dnxhd", profile): ["yuv422p"] for profile in ("lb", "sq", "hq")},
    **{("prores_ks", profile): ["yuv444p10le", "yuva444p10le"] for profile in ("4444", "xq")},
    **{("prores_ks", profile): ["yuv422p10le"] for profile in ("proxy", "lt", "standard", "hq")},
}
# Few players decode the RGB, gray and alpha variants of these.
DELIVERY_ENCODERS = {"libx264", "libx265", "libvpx-vp9", "libvpx", "libsvtav1"}
CHROMA_SAMPLES = {"420": 1, "422": 2, "444": 4}  # per four luma samples


def choose_pixel_format(
    encoder: str,
    profile: str,
    source: av.VideoFormat,
    size: tuple[int, int],
    *,
    interlaced: bool,
    lossless: bool,
) -> str:
    """Returns the smallest pixel format of `encoder` and `profile` that holds all of `source`.

    If none does, alpha has priority over chroma, and chroma over bit depth. `size` is the width
    and height. `lossless` also allows formats that few players decode.
    """
    names = PROFILE_FORMATS.get((encoder, profile)) or [
        each.name for each in av.Codec(encoder, "w").video_formats or [source]
    ]
    if encoder == "mjpeg":
        names = [name for name in names if name.startswith("yuvj")]
    if encoder in DELIVERY_ENCODERS:
        prefixes = ("yuv4", "gbrp", "gray") if lossless else ("yuv4",)
        names = [name for name in names if name.startswith(prefixes) and "440" not in name]
    if encoder in ("libx264", "libx265"):  # which cannot subsample an odd number of pixels
        width, height = size
        if width % 2:
            names = [name for name in names if "422" not in name]
        if width % 2 or height % (4 if interlaced else 2):
            names = [name for name in names if "420" not in name]
    if (name := source.name.replace("yuvj", "yuv")) in names:
        return name

    def get_cost(candidate: av.VideoFormat) -> tuple[int, ...]:
        extra_chroma = _count_chroma_samples(candidate) - _count_chroma_samples(source)
        extra_bits = _get_bit_depth(candidate) - _get_bit_depth(source)
        return (
            candidate.has_palette,
            has_alpha(source) and not has_alpha(candidate),
            max(0, -extra_chroma),
            max(0, -extra_bits),
            is_rgb(candidate) != is_rgb(source),
            *(extra_chroma, extra_bits, has_alpha(candidate)),
            not PLANAR.fullmatch(candidate.name),
        )

    return min(map(av.VideoFormat, names), key=get_cost).name


def list_conversion_losses(source: av.VideoFormat, output: av.VideoFormat) -> Iterator[str]:
    """Yields a warning for each property of `source` that `output` lacks."""
    if has_alpha(source) and not has_alpha(output):
        yield "its transparency is not kept; FFV1 and ProRes 4444 would keep it"
    if _count_chroma_samples(output) < _count_chroma_samples(source):
        yield f"its chroma resolution is reduced, from {source.name} to {output.name}"
    if "f16" in source.name or "f32" in source.name:
        yield "its floating-point samples are clipped to [0, 1] and rounded to 16 bits or fewer"
    elif (bits := _get_bit_depth(output)) < _get_bit_depth(source):
        yield f"its bit depth is reduced to {bits} bits; FFV1 would keep it"


def _get_bit_depth(video_format: av.VideoFormat) -> int:
    return max((component.bits for component in video_format.components), default=0)


def _count_chroma_samples(video_format: av.VideoFormat) -> int:
    if video_format.has_palette:
        return CHROMA_SAMPLES["444"]
    if len(video_format.components) < 3:
        return 0
    area = video_format.chroma_width(4) * video_format.chroma_height(4)
    return min(CHROMA_SAMPLES[get_subsampling(video_format)], max(1, area // 4))
