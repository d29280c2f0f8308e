"""Muxes an output file from encoded video packets and the other streams of the input."""

import heapq
import io
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from fractions import Fraction
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

import av
from av.bitstream import BitStreamFilterContext
from av.container import OutputContainer
from av.stream import Disposition

from unrain.core.errors import InputError, OutputError
from unrain.media.listing import require_file
from unrain.media.video.audio import fill_audio_timestamps
from unrain.media.video.codecs import DEEP_COLOR_MUXERS, get_codec_name
from unrain.media.video.encoder_config import EncoderConfig
from unrain.media.video.inventory import (
    compare_inventories,
    list_actual_content,
    list_expected_content,
    list_xmp_warnings,
)
from unrain.media.video.metadata import get_container_tags, get_output_chapters
from unrain.media.video.reader import (
    BROADCAST_FORMATS,
    ReadSummary,
    VideoReader,
    open_container,
    read_packets,
)
from unrain.media.video.segments import encode_frames, open_encoder
from unrain.media.video.side_data import has_portable_side_data
from unrain.media.video.stream_copy import StreamCopier
from unrain.media.video.timestamps import DiscontinuityCorrector, shift_packet

MP4_TAGS = {"title", "artist", "album", "date", "comment", "genre", "copyright", "description"}
MP4_TAGS |= {"creation_time", "location", "location-eng", "timecode", "album_artist", "composer"}
MP4_TAGS |= {"track", "disc", "show", "network", "episode_id", "synopsis", "keywords", "lyrics"}
TRIAL_PACKET_COUNT = 32


@dataclass(frozen=True)
class VideoMuxer:
    """Writes the output for `input_path`, whose final name is `output_path`."""

    input_path: Path
    output_path: Path
    open_input: Callable[[], VideoReader]
    encoder_config: EncoderConfig
    threads: int  # of the encoder, whose headers can depend on them

    def check_encoders(self) -> None:
        """Raises `OutputError` unless the first frame and audio packets can be written and read."""
        config, buffer = self.encoder_config, io.BytesIO()
        try:
            with self.open_input() as reader, open_encoder(config, self.threads) as stream:
                frame = config.frame_format.conform_frame(next(reader.decode_frames()))
                frame = frame.reformat(config.width, config.height)
                packets = list(encode_frames([frame], stream, config))
            with self.open_input() as original:
                self._mux(original, buffer, packets, TRIAL_PACKET_COUNT)
            buffer.seek(0)
            demuxer = {"vob": "mpeg"}.get(config.muxer, config.muxer)
            with VideoReader(av.open(buffer, "r", demuxer), self.output_path) as trial:
                next(trial.decode_frames())
        except (av.FFmpegError, ValueError, InputError) as error:
            raise OutputError(config.describe_rejection(self.output_path)) from error

    def can_copy_video(self) -> bool:
        """Returns whether the output can hold the input's video packets, with the same frames."""
        config, muxer = self.encoder_config, self.encoder_config.muxer
        with self.open_input() as reader:
            codec, demuxer = get_codec_name(reader), reader.container.format.name
            return (
                demuxer.startswith(("mov", "matroska", "mpegts", "flv"))
                and (config.frame_format.keep_rotation or not config.frame_format.display_matrix)
                and (muxer in DEEP_COLOR_MUXERS or muxer == "webm")
                and (codec == config.codec_name or (codec == "hevc" and muxer != "webm"))
                # An edit list can hide frames, which another container would show.
                and not any(packet.is_discard for packet in reader.container.demux(reader.stream))
            )

    def write_file(
        self, path: Path, packets: Iterable[av.Packet[Any]] | None, summary: ReadSummary
    ) -> list[str]:
        """Writes and verifies the file at `path`, and returns a warning for each loss.

        `packets` are the encoded video, or None to copy the input's. `summary` describes the
        decoded input. Raises `OutputError` if the file does not hold all its frames.
        """
        with self.open_input() as original:
            copier = self._mux(original, f"file:{path.absolute()}", packets)
            expected = list_expected_content(
                original, summary, self.encoder_config, copier.omitted_indexes
            )
            warnings = copier.warnings + list_xmp_warnings(self.input_path, original)
        try:
            with VideoReader.open(path) as output:
                actual = list_actual_content(output, summary, self.encoder_config)
            with VideoReader.open(path) as output:
                frame_count = sum(bool(p.size) for p in output.container.demux(output.stream))
        except (InputError, av.FFmpegError) as error:
            raise OutputError(f"{self.output_path}: cannot be read back after writing") from error
        if frame_count < summary.frame_count:
            raise OutputError(
                f"{self.output_path}: has {frame_count} of {summary.frame_count} frames after "
                "writing, and was discarded"
            )
        return [*warnings, *compare_inventories(expected, actual)]

    def _mux(
        self,
        original: VideoReader,
        file: str | io.BytesIO,
        video_packets: Iterable[av.Packet[Any]] | None,
        max_other_count: int | None = None,
    ) -> StreamCopier:
        config = self.encoder_config
        covers, tags = self._probe_streams(original), get_container_tags(original)
        options = self._get_muxer_options(tags, has_cover=bool(covers))
        if isinstance(file, str) and "movflags" in options:  # faststart reopens the file by name
            options["movflags"] += "+faststart"
        # Broadcast timestamps can start at many hours, which other containers would show as a gap.
        is_broadcast = original.container.format.name in BROADCAST_FORMATS
        starts_at_zero = (
            original.time_range.start
            or config.muxer == "mxf"
            or (is_broadcast and config.muxer not in ("mpegts", "vob"))
        )
        shift = -original.start if starts_at_zero else Fraction(0)
        with av.open(file, "w", config.muxer, container_options=options) as output:
            output.metadata.update(tags)
            output.set_chapters(get_output_chapters(original, shift))
            add_stream = (
                self._add_copied_stream if video_packets is None else self._add_encoded_stream
            )
            copier = StreamCopier(
                *(original, output, config, self.threads),
                add_video_stream=partial(add_stream, original, output),
                covers=covers,
            )
            output.start_encoding()
            if video_packets is None:
                video_packets = self._read_video_packets()

            def assign_stream(packet: av.Packet[Any]) -> av.Packet[Any]:
                time_base = packet.time_base
                packet.stream = copier.video
                packet.time_base = time_base
                shift_packet(packet, shift)
                return packet

            for packet in heapq.merge(
                map(assign_stream, video_packets),
                _read_other_packets(original, copier, shift, max_other_count),
                key=lambda packet: (packet.dts or 0) * packet.time_base,
            ):
                output.mux(packet)
        return copier

    def _get_muxer_options(self, tags: dict[str, str], *, has_cover: bool) -> dict[str, str]:
        muxer, suffix = self.encoder_config.muxer, self.output_path.suffix.lower()
        if muxer in ("mp4", "mov"):
            # Other tags need the QuickTime metadata table, which cannot hold a cover.
            has_custom_tags = not {key.lower() for key in tags} <= MP4_TAGS
            use_table = has_custom_tags and not (has_cover and muxer == "mp4")
            # The spherical and stereo boxes are not part of the ISO standard.
            return {"movflags": "+use_metadata_tags" if use_table else "0", "strict": "unofficial"}
        if muxer == "mpegts":
            if suffix == self.input_path.suffix.lower():  # a 192-byte packet has a 4-byte prefix
                is_m2ts = require_file(self.input_path).find(b"G", 0, 5) == 4
            else:
                is_m2ts = suffix in (".m2ts", ".mts")
            return {"mpegts_m2ts_mode": "1"} if is_m2ts else {}
        return {}

    def _probe_streams(self, original: VideoReader) -> dict[int, bytes]:
        """Returns the cover images by stream index, and completes the audio parameters.

        FFmpeg probes only the first seconds, so audio that starts later has no sample rate.
        """
        covers = {}
        pending = {
            stream.index: stream
            for stream in original.container.streams
            if stream.disposition & Disposition.attached_pic
            or (isinstance(stream, av.AudioStream) and stream.cctx and not stream.cctx.channels)
        }
        if not pending:
            return {}
        with open_container(self.input_path) as container:
            for packet in read_packets(container, DiscontinuityCorrector()):
                stream = pending.get(packet.stream_index)
                if isinstance(stream, av.AudioStream):
                    with suppress(av.InvalidDataError):
                        for frame in packet.decode():
                            stream.cctx.rate, stream.cctx.layout = frame.rate, frame.layout
                            pending.pop(stream.index, None)
                elif stream:
                    covers[pending.pop(stream.index).index] = bytes(packet)
                if not pending:
                    break
        return covers

    def _add_encoded_stream(self, original: VideoReader, output: OutputContainer) -> av.VideoStream:
        config, frame_format = self.encoder_config, self.encoder_config.frame_format
        if not (
            has_portable_side_data(original.stream)
            and config.codec_name == get_codec_name(original)
            and (config.width, config.height) == (frame_format.width, frame_format.height)
            and not original.stream.disposition & Disposition.multilayer
        ):
            return config.add_stream(output, self.threads)
        # PyAV sets a stream's side data only from a template, so the encoder's parameters are
        # applied to a copy of the input stream.
        stream = output.add_stream_from_template(original.stream, opaque=True)
        if "dovi_conf" in stream.cctx.coded_side_data:  # it describes data that is not encoded
            BitStreamFilterContext("dovi_rpu=strip=1", original.stream, stream)
        config.configure_stream(stream)
        with open_encoder(config, self.threads) as encoder:
            encoder.cctx.open()
            stream.cctx.extradata, stream.cctx.bit_rate = encoder.cctx.extradata, 0
            stream.cctx.framerate = config.rate
        return stream

    def _add_copied_stream(self, original: VideoReader, output: OutputContainer) -> av.VideoStream:
        stream = output.add_stream_from_template(original.stream, opaque=True)
        stream.cctx.framerate = original.frame_rate
        if self.encoder_config.pixel_aspect != 1:
            stream.cctx.sample_aspect_ratio = self.encoder_config.pixel_aspect
        # hvc1 forbids the in-band parameter sets that a broadcast stream has.
        is_broadcast = original.container.format.name in BROADCAST_FORMATS
        if stream.name == "hevc" and output.format.name in ("mp4", "mov") and not is_broadcast:
            stream.cctx.codec_tag = "hvc1"
        return stream

    def _read_video_packets(self) -> Iterator[av.Packet[Any]]:
        with self.open_input() as reader:
            for packet in read_packets(reader.container, DiscontinuityCorrector()):
                if packet.stream is reader.stream:
                    yield packet


def _read_other_packets(
    original: VideoReader, copier: StreamCopier, shift: Fraction, max_count: int | None
) -> Iterator[av.Packet[Any]]:
    """Yields the output packets for the first `max_count` input packets, or for all of them."""
    packets = read_packets(original.container, DiscontinuityCorrector()) if copier else ()
    for packet in fill_audio_timestamps(islice(packets, max_count)):
        assert packet.stream
        if packet.stream.disposition & Disposition.attached_pic:
            yield from copier.copy_packet(packet)
            continue
        time = (packet.pts or 0) * packet.time_base
        is_early = original.time_range.start and time < original.start
        if is_early and packet.stream.type == "subtitle":  # which may still be on screen
            elapsed = round((original.start - time) / packet.time_base)
            if (packet.duration or 0) > elapsed:
                shift_packet(packet, original.start - time)
                packet.duration, is_early = (packet.duration or 0) - elapsed, False
        if not is_early and not (original.end and time >= original.end):
            shift_packet(packet, shift)
            yield from copier.copy_packet(packet)
    yield from copier.flush()
