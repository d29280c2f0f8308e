"""Opens the source and the target of a live run: cameras, network streams and pipes."""

import errno
import math
import re
import ssl
import sys
from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path

import av
from av.container import InputContainer, OutputContainer

from unrain.core.errors import InputError, UsageError
from unrain.media.listing import VIDEO_FORMATS
from unrain.media.url import PIPE, is_camera, parse_url_scheme, redact_url
from unrain.media.video.reader import DEMUXERS, open_container

IO_TIMEOUT = 5.0  # seconds for which a network read or write may block
PROTOCOLS = "http,https,tcp,tls,udp,rtp,srtp,rtmp,rtmps,srt,crypto"  # excludes local files
STREAM_MUXERS = {"rtsp": "rtsp", "rtsps": "rtsp", "rtmp": "flv", "rtmps": "flv"}  # else MPEG-TS
RAW_MUXERS = {".y4m": "yuv4mpegpipe", ".rgb24": "rawvideo"}
# Debian and Alpine, Fedora, openSUSE, and macOS. PyAV's wheel knows only Fedora's path.
SYSTEM_CA_FILES = (
    "/etc/ssl/certs/ca-certificates.crt",
    "/etc/pki/tls/certs/ca-bundle.crt",
    "/etc/ssl/ca-bundle.pem",
    "/etc/ssl/cert.pem",
)


@dataclass(frozen=True)
class LiveOptions:
    """How to open a live source and target.

    `input_size` (`WIDTHxHEIGHT`) and `input_rate` (frames per second) select a camera's mode. On
    a pipe they describe raw RGB frames. `ca_file` replaces the system's certificate authorities.
    """

    container_format: str | None = None  # of a pipe target
    reconnect_timeout: float = 30.0  # seconds
    ca_file: Path | None = None
    input_size: str | None = None
    input_rate: str | None = None

    def __post_init__(self) -> None:
        if self.input_size and not re.fullmatch(r"[1-9]\d*x[1-9]\d*", self.input_size):
            raise UsageError(f"input size {self.input_size}: expected WIDTHxHEIGHT")
        try:
            is_valid_rate = Fraction(self.input_rate or 1) > 0
        except ValueError, ZeroDivisionError:
            is_valid_rate = False
        if not is_valid_rate:
            raise UsageError(f"input rate {self.input_rate}: expected a rate such as 30 or 25/2")
        if math.isnan(self.reconnect_timeout):
            raise UsageError("reconnect timeout nan: expected a number of seconds")
        if self.ca_file:
            try:
                ssl.create_default_context(cafile=self.ca_file)
            except OSError:
                raise UsageError(f"CA file {self.ca_file}: expected a PEM certificate") from None


def open_source(source: str, options: LiveOptions) -> InputContainer:
    """Opens `source`, which is `-`, a camera, a URL or a file path, or raises InputError."""
    mode = {"video_size": options.input_size, "framerate": options.input_rate}
    mode_options = {key: value for key, value in mode.items() if value}
    if mode_options and not (is_camera(source) or (source == PIPE and options.input_size)):
        raise UsageError(
            "an input size and rate apply to a camera, or to rgb24 frames on a pipe, "
            "for which the size is required"
        )
    av_options = {"format_whitelist": f"{DEMUXERS},rtsp,rtp,mpjpeg,live_flv"}
    try:
        if source == PIPE and mode_options:
            av_options = mode_options | {"pixel_format": "rgb24"}
            return av.open(sys.stdin.buffer, "r", "rawvideo", container_options=av_options)
        if source == PIPE:
            return av.open(sys.stdin.buffer, "r", container_options=av_options)
        if is_camera(source):
            driver, _, name = source.partition(":")
            if driver == "avfoundation":  # built-in Mac cameras reject FFmpeg's default of 29.97
                mode_options.setdefault("framerate", "30")
            demuxer = driver if name else "v4l2"
            return av.open(name or source, "r", demuxer, container_options=mode_options)
        if not parse_url_scheme(source):
            return open_container(Path(source))
        av_options |= {"protocol_whitelist": PROTOCOLS, "analyzeduration": "500000"}
        av_options |= _get_network_options(options)
        return av.open(source, "r", container_options=av_options, timeout=IO_TIMEOUT)
    except (av.FFmpegError, ValueError) as error:
        cause = describe_io_error(source, error)
        raise InputError(f"{redact_url(source)}: cannot be read: {cause}") from None


def choose_live_muxer(target: str, container_format: str | None) -> str:
    """Returns the muxer whose rules the encoder must follow for `target`.

    `container_format` is the suffix that applies to a pipe. RTSP has the rules of MPEG-TS.
    """
    if scheme := parse_url_scheme(target):
        return "flv" if STREAM_MUXERS.get(scheme) == "flv" else "mpegts"
    suffix = (
        f".{(container_format or 'mkv').lstrip('.')}" if target == PIPE else Path(target).suffix
    )
    if muxer := (VIDEO_FORMATS | RAW_MUXERS).get(suffix.lower()):
        return muxer
    raise UsageError(f"{redact_url(target)}: a video cannot be saved as {suffix or 'that'}")


def open_target(target: str, muxer: str, options: LiveOptions) -> OutputContainer:
    """Opens `target` so that it is readable while it grows, and after the process is killed."""
    av_options = {"flush_packets": "1", "max_interleave_delta": "200000"}
    if muxer in ("mp4", "mov"):
        av_options |= {"movflags": "+default_base_moof", "frag_duration": "1000000"}
    if muxer in ("matroska", "webm"):
        av_options["cluster_time_limit"] = "0" if target == PIPE else "1000"
    if muxer == "yuv4mpegpipe":
        av_options["strict"] = "unofficial"  # allows more than 8 bits
    if target == PIPE:
        return av.open("pipe:1", "w", muxer, container_options=av_options)
    if scheme := parse_url_scheme(target):
        av_options |= {"pkt_size": "1316"} | _get_network_options(options)
        is_listening = re.search(r"[?&]listen\b", target)  # waits for its client without a limit
        timeouts = None if is_listening else IO_TIMEOUT, IO_TIMEOUT
        muxer = STREAM_MUXERS.get(scheme, muxer)
        return av.open(target, "w", muxer, container_options=av_options, timeout=timeouts)
    Path(target).parent.mkdir(parents=True, exist_ok=True)
    return av.open(f"file:{Path(target).absolute()}", "w", muxer, container_options=av_options)


def describe_io_error(url: str, error: Exception) -> str:
    """Returns the cause of `error` without `url`, which `str(error)` includes with its password."""
    scheme = parse_url_scheme(url)
    if isinstance(error, av.ProtocolNotFoundError):
        return f"this build of PyAV has no {scheme} protocol; relay it through a pipe with ffmpeg"
    cause = getattr(error, "strerror", None) or "not supported on this platform"
    if scheme in ("https", "rtsps", "rtmps") and getattr(error, "errno", None) == errno.EIO:
        return f"{cause}; if its TLS certificate is self-signed, pass --ca-file (Python: ca_file)"
    return cause


def _get_network_options(options: LiveOptions) -> dict[str, str]:
    candidates = options.ca_file, ssl.get_default_verify_paths().cafile, *SYSTEM_CA_FILES
    ca_file = next((path for path in candidates if path and Path(path).is_file()), None)
    ca_options = {"ca_file": str(ca_file)} if ca_file else {}
    return {"rtsp_transport": "tcp", "tls_verify": "1"} | ca_options
