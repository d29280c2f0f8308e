"""Transcodes audio that the output container cannot hold, and describes AAC streams."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from fractions import Fraction
from typing import Any

import av
from av.container import OutputContainer

from unrain.media.video.reader import BROADCAST_FORMATS

AUDIO_ENCODERS = {"webm": ["libopus"], "vob": ["mp2", "ac3"], "mxf": ["pcm_s24le"]}  # else AAC
SAMPLE_RATE = 48000
BIT_RATE_PER_CHANNEL = 96_000
MAX_AC3_BIT_RATE = 448_000
AAC_RATES = (96000, 88200, 64000, 48000, 44100, 32000, 24000, 22050, 16000, 12000, 11025, 8000)


class AudioTranscoder:
    """Adds an encoded version of `input_stream` to `output`, which uses `muxer`.

    The channels are kept if one of the muxer's encoders accepts them, and otherwise downmixed.
    """

    def __init__(self, input_stream: av.AudioStream, output: OutputContainer, muxer: str) -> None:
        channel_count = input_stream.cctx.channels
        layouts = [input_stream.cctx.layout.name, f"{channel_count}c"]
        layouts += ["quad"] if channel_count == 4 else []
        if muxer == "mpegts" and channel_count > 6:  # ADTS cannot signal the 7.1 layout
            layouts = []
        encoder, layout = next(
            (encoder, layout)
            for layout in [*layouts, *(["5.1"] if channel_count > 2 else []), "stereo"]
            for encoder in AUDIO_ENCODERS.get(muxer, ["aac"])
            if _accepts_layout(encoder, layout)
        )
        stream = output.add_stream(encoder, SAMPLE_RATE, layout=layout)
        assert isinstance(stream, av.AudioStream)
        bit_rate = BIT_RATE_PER_CHANNEL * stream.cctx.channels
        stream.cctx.bit_rate = min(bit_rate, MAX_AC3_BIT_RATE) if encoder == "ac3" else bit_rate
        self.stream = stream
        self.corrupt_packet_count = 0
        self._next_timestamp = -(2**31)  # in samples; audio may begin before time 0
        self._resamplers: dict[object, av.AudioResampler] = {}

    def transcode(self, packet: av.Packet[Any]) -> Iterator[av.Packet[Any]]:
        """Yields the output packets for `packet`. Its sample rate and layout may change."""
        context, frames = self.stream.cctx, []
        try:
            frames = packet.decode()
        except av.InvalidDataError:
            self.corrupt_packet_count += 1
        for frame in frames:
            key = frame.format.name, frame.layout.name, frame.rate
            if key not in self._resamplers:
                resampler = av.AudioResampler(context.format, context.layout, context.rate)
                self._resamplers = {key: resampler}
            for resampled in self._resamplers[key].resample(frame):
                time = resampled.time
                timestamp = self._next_timestamp if time is None else round(time * context.rate)
                resampled.pts = max(timestamp, self._next_timestamp)
                resampled.time_base = Fraction(1, context.rate)
                self._next_timestamp = resampled.pts + resampled.samples
                yield from self.stream.encode(resampled)


def fill_audio_timestamps(packets: Iterable[av.Packet[Any]]) -> Iterator[av.Packet[Any]]:
    """Yields `packets`, with a duration and a timestamp on each audio packet that lacks them.

    FFmpeg cannot derive them for a stream whose sample rate it did not find while probing.
    """
    end_timestamps: dict[int, int] = {}
    decoders: dict[int, Any] = {}
    for packet in packets:
        stream = packet.stream
        if isinstance(stream, av.AudioStream) and stream.cctx:
            if not packet.duration and stream.container.format.name in BROADCAST_FORMATS:
                if stream.index not in decoders:  # the stream's own may be transcoding
                    decoders[stream.index] = av.CodecContext.create(stream.cctx.name, "r")
                with suppress(av.FFmpegError):
                    frames = decoders[stream.index].decode(packet)
                    seconds = sum(Fraction(each.samples, each.rate) for each in frames)
                    packet.duration = round(seconds / packet.time_base)
            if packet.pts is None:
                packet.pts = packet.dts = end_timestamps.get(packet.stream_index, packet.dts)
            if packet.pts is not None and packet.duration:
                end_timestamps[packet.stream_index] = packet.pts + packet.duration
        yield packet


def build_aac_config(context: av.AudioCodecContext) -> bytes | None:
    """Returns the AudioSpecificConfig that the ADTS headers decoded by `context` contain."""
    rate, channel_count, profile = context.rate, context.channels, context.profile or ""
    if profile.startswith("HE-AAC"):  # ADTS describes the core, which has half the sample rate
        rate, channel_count = rate // 2, 1 if profile.endswith("v2") else channel_count
    if rate not in AAC_RATES:
        return None
    object_type = {"Main": 1, "LTP": 4}.get(profile, 2)
    return (object_type << 11 | AAC_RATES.index(rate) << 7 | min(channel_count, 7) << 3).to_bytes(2)


def _accepts_layout(encoder: str, layout: str) -> bool:
    context = av.CodecContext.create(encoder, "w")
    assert isinstance(context, av.AudioCodecContext) and context.codec.audio_formats
    with suppress(av.FFmpegError, ValueError):
        context.rate, context.layout = SAMPLE_RATE, layout
        context.format = context.codec.audio_formats[0]
        context.open()
    return context.is_open
