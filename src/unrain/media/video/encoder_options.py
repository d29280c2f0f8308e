"""The FFmpeg options that set each encoder's speed and quality."""

import av

from unrain.media.video.codecs import CRF_RANGES, get_codec_name
from unrain.media.video.reader import VideoReader
from unrain.media.video.side_data import build_hdr_parameters

SPEED_OPTIONS = {
    **{name: {"preset": "veryfast"} for name in ("libx264", "libx264rgb")},
    "libx265": {"preset": "superfast", "a53cc": "1"},
    "libvpx-vp9": {"deadline": "realtime", "cpu-used": "6", "row-mt": "1", "b": "0"},
    "libsvtav1": {"preset": "10"},
}
LARGE_FRAME_PIXELS = 4_000_000
FIXED_QUANTIZER_ENCODERS = {"mjpeg", "mpeg1video", "mpeg2video", "mpeg4", "msmpeg4", "msmpeg4v2"}
FIXED_QUANTIZER_ENCODERS |= {"flv", "h263p", "speedhq", "wmv1", "wmv2"}
DEFAULT_BITS_PER_PIXEL = 0.5  # for an encoder with neither a CRF, a quantizer nor a profile
INTERLACING_ENCODERS = {"libx264", "libx264rgb", "mpeg2video", "mpeg4", "prores_ks", "dnxhd"}
# DNxHD, unlike DNxHR, selects its variant by a nominal bit rate. Mbit/s by frame size in bytes:
DNXHD_BIT_RATES = {188416: 36, 212992: 42, 303104: 60, 417792: 100, 458752: 90, 606208: 120}
DNXHD_BIT_RATES |= {917504: 185, 1835008: 440}


def build_encoder_options(
    encoder: str,
    profile: str,
    crf: int | None,
    reader: VideoReader,
    first_frame: av.VideoFrame,
    pixel_count: int,
    *,
    lossless: bool,
    reorder_frames: bool,
) -> dict[str, str]:
    """Returns the options of `encoder` for the video in `reader` that begins with `first_frame`.

    Args:
        profile: One of the encoder's `PROFILES`, `dnxhd` for the input's DNxHD variant, or empty.
        crf: None for the default.
        pixel_count: The size of an output frame.
        lossless: Whether H.264, HEVC and VP9 use their lossless modes.
        reorder_frames: Whether B-frames are allowed.
    """
    options = dict(SPEED_OPTIONS.get(encoder, {}))
    if encoder in CRF_RANGES:
        options["crf"] = str(CRF_RANGES[encoder][0] if crf is None else crf)
    if encoder in ("libx264", "libx264rgb"):
        # cpu-independent makes x264 deterministic under AVX-512. force-cfr makes the bitstream
        # state the frame rate instead of the time base; the timestamps are not changed.
        parameters = ["cpu-independent=1", "force-cfr=1", *(["qp=0"] if lossless else [])]
        if pixel_count > LARGE_FRAME_PIXELS:  # each frame of lookahead takes about 50 MB at 4K
            options |= {"rc-lookahead": "2", "bf": "1"}
            parameters.append("sync-lookahead=0")
        if not reorder_frames:
            options["bf"] = "0"
        parameters += build_hdr_parameters(first_frame, "libx264")
        options["x264-params"] = ":".join(parameters)
    elif encoder == "libx265":
        parameters = ["log-level=none", "open-gop=0", *([] if reorder_frames else ["bframes=0"])]
        parameters += ["lossless=1"] if lossless else []
        options["x265-params"] = ":".join(parameters + build_hdr_parameters(first_frame, encoder))
    elif encoder == "libsvtav1":
        if parameters := build_hdr_parameters(first_frame, encoder):
            options["svtav1-params"] = ":".join(parameters)
    elif encoder == "libvpx-vp9":
        options |= {"lossless": "1", "crf": "0"} if lossless else {}
    elif encoder == "prores_ks":
        options["profile"] = "4444xq" if profile == "xq" else profile
    elif profile == "dnxhd":
        options["b"] = f"{DNXHD_BIT_RATES[reader.last_packet_size]}M"
    elif encoder == "dnxhd":
        options["profile"] = f"dnxhr_{profile}"
    elif encoder in FIXED_QUANTIZER_ENCODERS:
        options |= {"qmin": "2", "qmax": "2"}
    else:
        options["b"] = str(round(DEFAULT_BITS_PER_PIXEL * pixel_count * reader.frame_rate))
    return options


def is_dnxhd(reader: VideoReader) -> bool:
    """Returns whether `reader` has decoded a frame of a DNxHD (not DNxHR) variant."""
    return (
        get_codec_name(reader) == "dnxhd"
        and reader.stream.cctx.profile == "DNXHD"
        and reader.last_packet_size in DNXHD_BIT_RATES
    )
