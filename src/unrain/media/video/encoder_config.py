"""Selects the codec, pixel format and tags of an output video, and creates its encoder."""

import io
from dataclasses import dataclass, replace
from fractions import Fraction

import av
from av.container import OutputContainer
from av.video.reformatter import ColorRange, Colorspace

from unrain.core.errors import OutputError
from unrain.core.orientation import Orientation
from unrain.media.video.codecs import (
    EDITING_CODECS,
    CodecOptions,
    choose_default_encoder,
    choose_profile,
    get_codec_name,
    is_lossless,
)
from unrain.media.video.encoder_options import (
    INTERLACING_ENCODERS,
    build_encoder_options,
    is_dnxhd,
)
from unrain.media.video.frame_filters import is_top_field_first
from unrain.media.video.frame_format import MATRICES, FrameFormat, is_rgb
from unrain.media.video.pixel_formats import choose_pixel_format, list_conversion_losses
from unrain.media.video.reader import VideoReader

LOW_LATENCY_OPTIONS = {
    "libx264": {"tune": "zerolatency"},
    "libx265": {"tune": "zerolatency"},
    "libvpx-vp9": {"lag-in-frames": "0"},
}
# Containers that store presentation timestamps and a display matrix.
REORDERING_MUXERS = {"mp4", "mov", "matroska", "webm"}
RGB, BT709, UNSPECIFIED, SMPTE170M = 0, 1, 2, 6  # AVColorSpace
TOP_FIRST_ORDERS, BOTTOM_FIRST_ORDERS = (2, 4), (3, 5)  # AVFieldOrder


@dataclass(frozen=True)
class EncoderConfig:
    """All encoder parameters, so that separate encoders produce segments of one stream."""

    muxer: str
    encoder: str
    options: dict[str, str]
    width: int
    height: int
    pixel_format: str
    rate: Fraction
    time_base: Fraction
    pixel_aspect: Fraction
    tags: dict[str, int]  # attributes of the codec context
    frame_format: FrameFormat
    warnings: tuple[str, ...]  # about pixel data that the encoder cannot keep

    @classmethod
    def choose(
        cls,
        reader: VideoReader,
        first: av.VideoFrame,
        muxer: str,
        codec: CodecOptions,
        panel_count: int = 1,
    ) -> EncoderConfig:
        """Returns the configuration for the video in `reader`, whose first frame is `first`.

        Each output frame has `panel_count` panels side by side. If `muxer` has no display
        matrix, the frames are stored upright.
        """
        frame_format = replace(
            FrameFormat.from_frame(first), keep_rotation=muxer in REORDERING_MUXERS
        )
        source, pixel_aspect = av.VideoFormat(frame_format.pixel_format), reader.pixel_aspect
        if not frame_format.orientation.transposed:
            width, height = first.width * panel_count, first.height
        elif frame_format.keep_rotation:
            width, height = first.width, first.height * panel_count
        else:
            width, height, pixel_aspect = first.height * panel_count, first.width, 1 / pixel_aspect
        is_reoriented = not frame_format.keep_rotation and frame_format.orientation != Orientation()
        interlaced = first.interlaced_frame and not is_reoriented

        uses_defaults = codec == CodecOptions()
        encoder = codec.encoder or choose_default_encoder(reader, first, muxer, codec.crf)
        is_same_codec = av.Codec(encoder, "w").canonical_name == get_codec_name(reader)
        lossless = uses_defaults and is_same_codec and is_lossless(reader, first)
        if lossless and encoder == "libx264" and source.is_rgb:
            encoder = "libx264rgb"
        profile = codec.profile or choose_profile(encoder, reader, source)
        if (
            is_same_codec
            and is_dnxhd(reader)
            and panel_count == 1
            and codec.name in (None, "dnxhd")
        ):
            profile = "dnxhd"
        pixel_format = choose_pixel_format(
            encoder,
            profile,
            first.format if lossless and encoder == "rawvideo" else source,
            (width, height),
            interlaced=interlaced,
            lossless=lossless,
        )
        options = build_encoder_options(
            *(encoder, profile, codec.crf, reader, first, width * height),
            lossless=lossless,
            reorder_frames=muxer in REORDERING_MUXERS,
        )
        tags = _choose_color_tags(first, frame_format, av.VideoFormat(pixel_format))
        if encoder.startswith("prores") and tags["color_range"] == ColorRange.JPEG:
            tags["color_range"] = ColorRange.MPEG  # ProRes has no full range
        if interlaced:
            tags["field_order"] = get_field_order(reader, first)
            is_dnxhr = encoder == "dnxhd" and profile != "dnxhd"  # which is progressive only
            if encoder in INTERLACING_ENCODERS and not is_dnxhr and height % 2 == 0:
                options["flags"] = "+ildct"

        warnings = list(list_conversion_losses(first.format, av.VideoFormat(pixel_format)))
        if {"alpha_mode", "ALPHA_MODE"} & reader.stream.metadata.keys():
            warnings.append("its transparency is not kept")
        if uses_defaults and not is_same_codec and encoder != "ffv1":
            name = av.Codec(encoder, "w").canonical_name
            if is_lossless(reader, first):
                warnings.append(f"it is lossless, but {name} is lossy; FFV1 in MKV loses nothing")
            elif get_codec_name(reader) in EDITING_CODECS:
                warnings.append(f"its codec changes from {get_codec_name(reader)} to {name}")
        # These encoders derive the frame rate from the time base, or limit its precision.
        is_coarse = encoder in ("mpeg1video", "mpeg2video") or (
            encoder == "mpeg4" and reader.time_base.denominator >= 2**16
        )
        time_base = 1 / reader.frame_rate if is_coarse else reader.time_base
        return cls(
            *(muxer, encoder, options, width, height, pixel_format, reader.frame_rate),
            *(time_base, pixel_aspect, tags, frame_format, tuple(warnings)),
        )

    @property
    def codec_name(self) -> str:
        """The name of the codec that `encoder` produces."""
        return av.Codec(self.encoder, "w").canonical_name

    def with_low_latency(self) -> EncoderConfig:
        """Returns a copy that emits each packet at once, with a keyframe every two seconds."""
        tuning = LOW_LATENCY_OPTIONS.get(self.encoder, {}) | {
            "g": str(min(250, round(2 * self.rate)))
        }
        return replace(self, options=self.options | tuning)

    def add_stream(self, container: OutputContainer, threads: int) -> av.VideoStream:
        """Adds a stream to `container`, with an encoder that uses `threads` threads."""
        stream = container.add_stream(self.encoder, self.rate, dict(self.options))
        assert isinstance(stream, av.VideoStream)
        stream.cctx.thread_count, stream.cctx.thread_type = threads, "AUTO"
        stream.cctx.time_base = self.time_base
        self.configure_stream(stream)
        return stream

    def configure_stream(self, stream: av.VideoStream) -> None:
        """Sets the size, pixel format, time base and tags of the output `stream`."""
        context = stream.cctx
        context.width, context.height, context.pix_fmt = self.width, self.height, self.pixel_format
        stream.time_base = self.time_base
        if self.pixel_aspect != 1:
            context.sample_aspect_ratio = self.pixel_aspect
        for name, value in self.tags.items():
            setattr(context, name, value)
        if self.encoder == "libx265" and self.muxer in ("mp4", "mov"):
            context.codec_tag = "hvc1"  # QuickTime does not play hev1
        stream.set_display_matrix(
            self.frame_format.display_matrix if self.frame_format.keep_rotation else None
        )

    def check_supported(self, name: object) -> None:
        """Raises `OutputError` for `name` unless the encoder and the muxer accept this stream."""
        try:
            with av.open(io.BytesIO(), "w", self.muxer) as trial:
                self.add_stream(trial, threads=1)
                trial.start_encoding()
        except (av.FFmpegError, ValueError) as error:
            raise OutputError(self.describe_rejection(name)) from error

    def describe_rejection(self, name: object) -> str:
        """Returns the error message for an output `name` that cannot use this configuration."""
        return (
            f"{name}: {self.muxer} with {self.codec_name} cannot hold this "
            f"{self.width}x{self.height} video at {float(self.rate):g} fps; "
            "choose another codec or format"
        )

    def convert_frame(self, frame: av.VideoFrame) -> av.VideoFrame:
        """Returns the conformed `frame` in the encoder's pixel format, range and matrix."""
        color_range = self.tags["color_range"] or ColorRange.MPEG
        if frame.format.name != self.pixel_format or color_range != self.frame_format.color_range:
            frame = frame.reformat(
                format=self.pixel_format,
                src_color_range=self.frame_format.color_range,
                dst_color_range=color_range,
                src_colorspace=self.frame_format.matrix,
                dst_colorspace=MATRICES.get(self.tags["colorspace"], self.frame_format.matrix),
            )
        # Intra-frame encoders write the frame's tags instead of the codec context's.
        for name in ("color_range", "colorspace", "color_primaries", "color_trc"):
            setattr(frame, name, self.tags[name])
        return frame


def get_field_order(reader: VideoReader, frame: av.VideoFrame) -> int:
    """Returns the AVFieldOrder of the interlaced `frame`, which `reader` decoded.

    The stream's value is used only if the frame agrees: for H.264, FFmpeg may guess it.
    """
    orders = TOP_FIRST_ORDERS if is_top_field_first(frame) else BOTTOM_FIRST_ORDERS
    return order if (order := reader.stream.cctx.field_order) in orders else orders[0]


def _choose_color_tags(
    first_frame: av.VideoFrame, frame_format: FrameFormat, output: av.VideoFormat
) -> dict[str, int]:
    """Returns the color tags of `first_frame` after its conversion to `output`."""
    tags = {
        name: getattr(first_frame, name)
        for name in ("color_range", "colorspace", "color_primaries", "color_trc")
    }
    if frame_format.color_range == ColorRange.JPEG:
        tags["color_range"] = ColorRange.JPEG
    if is_rgb(output):
        tags |= {"color_range": ColorRange.JPEG, "colorspace": RGB}
    elif frame_format.color_encoding.kind == "rgb":
        colorspace = BT709 if frame_format.matrix == Colorspace.ITU709 else SMPTE170M
        tags |= {"color_range": ColorRange.MPEG, "colorspace": colorspace}
    else:
        tags["chroma_sample_location"] = first_frame.chroma_location
        tags["colorspace"] = tags["colorspace"] or UNSPECIFIED  # gray can be tagged as RGB
    if output.name.startswith("yuvj"):
        tags["color_range"] = ColorRange.JPEG
    return tags
