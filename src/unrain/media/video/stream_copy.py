"""Copies the other streams of a video to its output: audio, subtitles, data and attachments."""

import io
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import av
from av.bitstream import BitStreamFilterContext
from av.container import OutputContainer
from av.stream import Discard, Disposition, Stream

from unrain.media.video.audio import SAMPLE_RATE, AudioTranscoder, build_aac_config
from unrain.media.video.encoder_config import EncoderConfig
from unrain.media.video.metadata import get_output_tags
from unrain.media.video.reader import VideoReader
from unrain.media.video.timestamps import MonotonicTimestamps

# These muxers accept other codecs in their header, but then fail or write an unreadable stream.
MUXER_CODECS = {
    "mpegts": {"aac", "aac_latm", "mp2", "mp3", "ac3", "eac3", "dts", "truehd", "opus", "s302m"}
    | {"h264", "hevc", "mpeg2video", "dvb_subtitle", "dvb_teletext"},
    "flv": {"aac", "mp3", "nellymoser", "speex", "pcm_alaw", "pcm_mulaw"},
    "vob": {"mp2", "mp3", "ac3", "dts", "pcm_dvd", "dvd_subtitle"},
    "mxf": {"pcm_s16le", "pcm_s24le"},
}
BLU_RAY_CODECS = {"pcm_bluray", "hdmv_pgs_subtitle"}


class StreamCopier:
    """Adds the streams of `original` to `output` in their order, with a new main video stream.

    By default `output` is not seekable, and `video` gets an encoder for `encoder_config` with
    `threads` threads. For a file, `add_video_stream` creates that stream instead, and `covers`
    holds the cover images by stream index.
    """

    def __init__(
        self,
        original: VideoReader,
        output: OutputContainer,
        encoder_config: EncoderConfig,
        threads: int,
        *,
        add_video_stream: Callable[[], av.VideoStream] | None = None,
        covers: Mapping[int, bytes] | None = None,
    ) -> None:
        self.warnings: list[str] = []  # about streams that are converted or omitted
        self.omitted_indexes: set[int] = set()
        self._output, self._encoder_config = output, encoder_config
        self._is_seekable, self._covers = add_video_stream is not None, covers or {}
        self._output_streams: dict[int, tuple[Stream, MonotonicTimestamps]] = {}
        self._transcoders: dict[int, AudioTranscoder] = {}
        self._filters: dict[int, BitStreamFilterContext] = {}
        streams = list(original.container.streams)
        if encoder_config.muxer == "mxf":  # which requires the video to be first
            streams.sort(key=lambda stream: stream is not original.stream)
        added: Stream | None
        for stream in streams:
            if stream is original.stream:
                added = self.video = (
                    add_video_stream()
                    if add_video_stream
                    else encoder_config.add_stream(output, threads)
                )
            elif is_generated_by_muxer(stream):
                continue
            elif not (added := self._add_stream(stream)):
                self.omitted_indexes.add(stream.index)
                continue
            added.metadata.update(get_output_tags(original, stream.metadata))
            added.disposition = stream.disposition
        self.video.disposition &= ~Disposition.multilayer  # only the base layer is decoded
        for stream in filter(is_generated_by_muxer, streams):
            if reel_name := stream.metadata.get("reel_name"):
                self.video.metadata["reel_name"] = reel_name

    def __bool__(self) -> bool:
        return bool(self._output_streams)

    def copy_packet(self, packet: av.Packet[Any]) -> Iterator[av.Packet[Any]]:
        """Yields the output packets for the input `packet`. The header must already be written."""
        assert packet.stream
        index = packet.stream_index
        if (
            index not in self._output_streams
            or packet.stream.type != self._output_streams[index][0].type
        ):
            return
        stream, timestamps = self._output_streams[index]
        if index in self._transcoders:
            yield from self._transcoders[index].transcode(packet)
            return
        # Timestamps must increase in the muxer's time base, which can be coarser than the input's.
        packet.rescale_ts(stream.time_base)
        if stream.type != "subtitle":  # two subtitles may start together
            delay = 0 if packet.pts is None or packet.dts is None else packet.pts - packet.dts
            packet.dts = timestamps.correct_timestamp(packet.dts, packet.duration or 0)
            packet.pts = packet.dts + delay
        for filtered in self._filters[index].filter(packet) if index in self._filters else [packet]:
            filtered.stream, filtered.time_base = stream, stream.time_base
            yield filtered

    def flush(self) -> Iterator[av.Packet[Any]]:
        """Yields the last packets of the transcoded streams."""
        for index, transcoder in self._transcoders.items():
            yield from transcoder.stream.encode(None)
            if count := transcoder.corrupt_packet_count:
                self.warnings.append(f"stream {index} (audio) lost {count} damaged packet(s)")

    def _add_stream(self, stream: Stream) -> Stream | None:
        codec = stream.cctx.codec.canonical_name if stream.cctx else stream.name
        name = f"stream {stream.index} ({stream.type}, {codec or 'unknown'})"
        output, muxer = self._output, self._encoder_config.muxer
        is_cover = bool(stream.disposition & Disposition.attached_pic)
        added: Stream
        if is_cover and muxer == "matroska" and stream.index in self._covers:
            subtype = "jpeg" if codec == "mjpeg" else codec
            filename = stream.metadata.get("filename", f"cover.{subtype}".replace("jpeg", "jpg"))
            return output.add_attachment(filename, f"image/{subtype}", self._covers[stream.index])
        if isinstance(stream, av.AudioStream) and stream.cctx and not stream.cctx.channels:
            self.warnings.append(f"{name} has no decodable audio, and is left out")
            return None
        if (not is_cover or muxer == "mp4") and self._is_supported(stream, codec):
            if stream.type == "video" and not is_cover:
                self.warnings.append(f"{name} is copied with its rain")
            added = self._copy_stream(stream, codec)
        elif (
            isinstance(stream, av.AudioStream)
            and stream.cctx
            and output.default_audio_codec != "none"
            and not (muxer == "flv" and output.streams.audio)  # which holds only one
        ):
            self._transcoders[stream.index] = AudioTranscoder(stream, output, muxer)
            added = self._transcoders[stream.index].stream
            new_codec = added.cctx.codec.canonical_name
            self.warnings.append(
                f"{name} does not fit the container, and is converted to {new_codec}"
            )
        else:
            name = f"the cover image, {name}," if is_cover else name
            self.warnings.append(f"{name} does not fit the container, and is left out")
            return None
        self._output_streams[stream.index] = added, MonotonicTimestamps()
        return added

    def _is_supported(self, stream: Stream, codec: str | None) -> bool:
        muxer = self._encoder_config.muxer
        if stream.cctx and muxer in MUXER_CODECS:
            is_blu_ray = "mpegts_m2ts_mode" in self._output.container_options
            if codec not in MUXER_CODECS[muxer] | (BLU_RAY_CODECS if is_blu_ray else set()):
                return False
        if isinstance(stream, av.AudioStream) and stream.cctx:
            if muxer == "flv" and self._output.streams.audio:
                return False
            if muxer == "mxf":  # which cannot close a trial file that has no packets
                return stream.cctx.rate == SAMPLE_RATE
        try:
            with av.open(io.BytesIO(), "w", muxer) as trial:
                self._encoder_config.add_stream(trial, threads=1)
                _add_stream_like(stream, trial)
                trial.start_encoding()
        except av.FFmpegError, ValueError:
            return False
        return True

    def _copy_stream(self, stream: Stream, codec: str | None) -> Stream:
        muxer = self._output.format.name
        if muxer == "avi" and codec in ("mp3", "ac3"):
            # AVI would take the input's block size for a sample size, and get the duration wrong.
            # PyAV cannot unset it, but a round trip through a NUT header does.
            with av.open(header := io.BytesIO(), "w", "nut") as nut_output:
                packet = av.Packet(b"\0")
                packet.stream, packet.pts = _add_stream_like(stream, nut_output), 0
                nut_output.mux(packet)
            with av.open(io.BytesIO(header.getvalue()), "r", "nut") as nut_input:
                return self._output.add_stream_from_template(nut_input.streams[0])
        added = _add_stream_like(stream, self._output)
        if isinstance(added, av.AudioStream) and codec == "aac" and not added.cctx.extradata:
            # ADTS describes the stream in each packet. A muxer that cannot rewrite its header
            # needs that description now, and then needs packets without it.
            assert isinstance(stream, av.AudioStream)
            config = None if self._is_seekable else build_aac_config(stream.cctx)
            if config and muxer != "mpegts":
                added.cctx.extradata = config
                self._filters[stream.index] = BitStreamFilterContext(
                    "aac_adtstoasc,side_data=remove=new_extradata", stream
                )
        return added


def is_generated_by_muxer(stream: Stream) -> bool:
    """Returns whether `stream` is an MP4 timecode or chapter track, which come from metadata."""
    if stream.type != "data" or not stream.container.format.name.startswith("mov"):
        return False
    return "timecode" in stream.metadata or stream.discard == Discard.all


def _add_stream_like(template: Stream, output: OutputContainer) -> Stream:
    added = output.add_stream_from_template(template, opaque=True)
    if isinstance(template, av.AudioStream) and isinstance(added, av.AudioStream):
        # These are unset in the stream's parameters if its first packet came after probing.
        added.cctx.rate, added.cctx.layout = template.cctx.rate, template.cctx.layout
    return added
