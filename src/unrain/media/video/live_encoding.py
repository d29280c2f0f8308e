"""Encoder configurations for live targets: network streams and uncompressed frames."""

from dataclasses import replace

import av
from av.video.reformatter import ColorRange

from unrain.core.errors import UsageError
from unrain.media.video.codecs import CodecOptions
from unrain.media.video.encoder_config import SMPTE170M, EncoderConfig
from unrain.media.video.reader import VideoReader

STREAM_CRF = 15


def choose_stream_config(
    reader: VideoReader, first: av.VideoFrame, muxer: str, codec: CodecOptions, panel_count: int
) -> EncoderConfig:
    """Returns `EncoderConfig.choose(...)` restricted to 4:2:0, which stream receivers require."""
    if codec.name is None and codec.crf is None:  # receivers cannot decode lossless H.264
        codec = CodecOptions(crf=STREAM_CRF)
    config = EncoderConfig.choose(reader, first, muxer, codec, panel_count)
    is_deep = av.VideoFormat(config.pixel_format).components[0].bits > 8
    pixel_format = "yuv420p10le" if is_deep and config.encoder != "libx264" else "yuv420p"
    width = config.width - config.width % 2
    height = config.height - config.height % (4 if config.frame_format.interlaced else 2)
    if (pixel_format, width, height) == (config.pixel_format, config.width, config.height):
        return config
    warning = f"it is converted to {width}x{height} {pixel_format}, which stream receivers decode"
    warnings = (*config.warnings, warning)
    return replace(config, pixel_format=pixel_format, width=width, height=height, warnings=warnings)


def choose_raw_config(
    reader: VideoReader, first: av.VideoFrame, muxer: str, codec: CodecOptions, panel_count: int
) -> EncoderConfig:
    """Returns the configuration for upright, uncompressed frames at a constant frame rate.

    `muxer` is `rawvideo` for rgb24, or `yuv4mpegpipe`, which keeps Y'CbCr and gray planes exactly.
    """
    if codec != CodecOptions():
        raise UsageError("y4m and rgb24 are uncompressed, and take no --codec or --crf")
    config = EncoderConfig.choose(reader, first, "avi", CodecOptions("ffv1"), panel_count)
    source = av.VideoFormat(config.frame_format.pixel_format)
    pixel_format, tags = source.name.replace("yuva", "yuv"), config.tags
    if muxer == "rawvideo":
        pixel_format = "rgb24"
    elif source.is_rgb:
        pixel_format = "yuv444p"
        tags = tags | {"color_range": ColorRange.MPEG, "colorspace": SMPTE170M}
    warnings = []
    if len(source.components) == 4:
        warnings.append("its alpha channel is omitted")
    if av.VideoFormat(pixel_format).components[0].bits < source.components[0].bits:
        warnings.append("its bit depth is reduced to 8")
    return replace(
        config,
        muxer=muxer,
        encoder="rawvideo",
        options={},
        pixel_format=pixel_format,
        time_base=1 / config.rate,
        tags=tags,
        warnings=tuple(warnings),
    )
