"""Codec options, and the selection of a muxer, an encoder and a profile."""

import io
from dataclasses import dataclass
from pathlib import Path

import av
from av.sidedata.sidedata import Type

from unrain.core.errors import OutputError, UsageError
from unrain.media.listing import VIDEO_FORMATS
from unrain.media.video.reader import VideoReader
from unrain.media.video.side_data import has_portable_side_data

ENCODERS = {  # the preferred encoder for each codec name; other names are passed to FFmpeg
    "h264": "libx264",
    "hevc": "libx265",
    "h265": "libx265",
    "vp9": "libvpx-vp9",
    "av1": "libsvtav1",
    "prores": "prores_ks",
    "dnxhr": "dnxhd",
}
CRF_RANGES = {  # the default and the maximum
    "libx264": (15, 51),
    "libx264rgb": (15, 51),
    "libx265": (15, 51),
    "libvpx-vp9": (18, 63),
    "libsvtav1": (18, 63),
}
PROFILES = {
    "prores_ks": ("proxy", "lt", "standard", "hq", "4444", "xq"),
    "dnxhd": ("lb", "sq", "hq", "hqx", "444"),
}
EDITING_CODECS = {"prores", "dnxhd", "cfhd"}
MUXER_ENCODERS = {"webm": "libvpx-vp9", "hevc": "libx265", "mjpeg": "mjpeg", "mxf": "dnxhd"}
DEEP_COLOR_MUXERS = {"mp4", "mov", "matroska", "mpegts"}  # which also hold HEVC


@dataclass(frozen=True)
class CodecOptions:
    """The requested codec and quality. None selects a default that depends on the input.

    `name` is a codec or an FFmpeg encoder, with a profile after a colon for those in `PROFILES`.
    """

    name: str | None = None
    crf: int | None = None

    def __post_init__(self) -> None:
        if self.name and not self.encoder:
            raise UsageError(
                f"codec {self.name}: expected one of {', '.join(ENCODERS)}, ffv1, or the name of "
                "a video encoder in PyAV"
            )
        profiles = PROFILES.get(self.encoder or "", ())
        if self.profile and self.profile not in profiles:
            expected = f"one of the profiles {', '.join(profiles)}" if profiles else "no profile"
            raise UsageError(f"codec {self.name}: expected {expected}")
        if self.crf is not None and self.name and self.encoder not in CRF_RANGES:
            raise UsageError(f"codec {self.name} has no CRF")
        max_crf = CRF_RANGES.get(self.encoder or "", CRF_RANGES["libx264"])[1]
        if self.crf is not None and not 0 <= self.crf <= max_crf:
            raise UsageError(f"the CRF must be from 0 to {max_crf}, not {self.crf}")

    @property
    def encoder(self) -> str | None:
        """The name of the FFmpeg encoder."""
        return _find_encoder(self.name.lower().partition(":")[0]) if self.name else None

    @property
    def profile(self) -> str:
        """The part of `name` after the colon, or an empty string."""
        return (self.name or "").lower().partition(":")[2]


def choose_muxer(reader: VideoReader, input_path: Path, output_path: Path) -> str:
    """Returns the muxer for the suffix of `output_path`.

    If `input_path` has the same suffix, this is the container that `reader` detected.
    """
    suffix, demuxer = output_path.suffix.lower(), reader.container.format.name.split(",")
    muxer = VIDEO_FORMATS.get(suffix)
    if suffix == input_path.suffix.lower() and muxer not in demuxer:
        input_muxer = {"mov": "mp4", "mpeg": "vob"}.get(demuxer[0], demuxer[0])
        if input_muxer in VIDEO_FORMATS.values():
            return input_muxer
        raise OutputError(
            f"{input_path}: {input_muxer} can be read but not written; choose the format mkv or mp4"
        )
    if not muxer:
        raise OutputError(f"{output_path}: a video cannot be saved as {suffix}")
    return muxer


def get_codec_name(reader: VideoReader) -> str:
    """Returns the name of the codec, not of the decoder, of the video in `reader`."""
    return reader.stream.cctx.codec.canonical_name


def is_lossless(reader: VideoReader, first_frame: av.VideoFrame) -> bool:
    """Returns whether the video in `reader`, which begins with `first_frame`, is lossless."""
    context = reader.stream.cctx
    if parameters := first_frame.side_data.get(Type.VIDEO_ENC_PARAMS):
        return parameters.qp == 0
    if context.name == "hevc":  # the decoder exports no quantizer, but x265 records its options
        message = first_frame.side_data.get(Type.SEI_UNREGISTERED)
        return b" lossless " in bytes(message or b"") + (context.extradata or b"")
    return (context.codec.lossless and not context.codec.lossy) or context.name == "exr"


def choose_default_encoder(
    reader: VideoReader, first_frame: av.VideoFrame, muxer: str, crf: int | None
) -> str:
    """Returns the encoder for the video in `reader` when the user names none.

    This is H.264, but lossless codecs, editing codecs, bit depth and side data are kept if
    `muxer` can hold them. A `crf` rules out the codecs that have none.
    """
    codec, demuxer = get_codec_name(reader), reader.container.format.name
    own_encoder = _find_encoder(codec)
    is_same_container = muxer in demuxer.split(",")
    if crf is None:
        if is_lossless(reader, first_frame):
            if muxer in ("matroska", "avi"):
                return "ffv1"
            if muxer == "mov" and demuxer == "image2":
                return "prores_ks"
            if own_encoder and is_same_container and _is_supported(own_encoder, muxer):
                return own_encoder
            if codec in ("h264", "hevc") and muxer in DEEP_COLOR_MUXERS:
                return ENCODERS[codec]
        is_editing_container = muxer in ("mov", "matroska", "mxf") or muxer == demuxer
        if own_encoder and codec in EDITING_CODECS and is_editing_container:
            return own_encoder
        if muxer == demuxer == "mxf" and codec in ("h264", "mpeg2video"):
            return ENCODERS.get(codec, codec)
    elif muxer == "mxf":
        return "libx264"
    # PyAV can copy a stream's side data only to a stream of the same codec.
    if (
        has_portable_side_data(reader.stream)
        and own_encoder in CRF_RANGES
        and muxer in ("mp4", "matroska", *(["mov"] if codec in ("h264", "hevc") else []))
    ):
        return own_encoder
    is_deep = first_frame.format.components[0].bits > 8 and muxer in DEEP_COLOR_MUXERS
    default = "libx265" if is_deep and not first_frame.interlaced_frame else "libx264"
    return MUXER_ENCODERS.get(muxer, default)


def choose_profile(encoder: str, reader: VideoReader, source: av.VideoFormat) -> str:
    """Returns the profile of the video in `reader`, or the lowest that holds `source` well.

    It is empty unless `encoder` is in `PROFILES`.
    """
    if encoder not in PROFILES:
        return ""
    profile = (reader.stream.cctx.profile or "").lower().removeprefix("dnxhr ")
    if _find_encoder(get_codec_name(reader)) == encoder and profile in PROFILES[encoder]:
        return profile
    has_full_chroma = len(source.components) > 2 and source.chroma_width(4) == 4
    if encoder == "prores_ks":
        return "4444" if has_full_chroma or len(source.components) == 4 else "hq"
    return "444" if has_full_chroma else "hqx" if source.components[0].bits > 8 else "hq"


def _find_encoder(name: str) -> str | None:
    try:
        codec = av.Codec(ENCODERS.get(name, name), "w")
    except ValueError:
        return None
    return codec.name if codec.type == "video" else None


def _is_supported(encoder: str, muxer: str) -> bool:
    with av.open(io.BytesIO(), "w", muxer) as container:
        return encoder in container.supported_codecs
