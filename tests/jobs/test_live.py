"""Pipes, and live streams from servers that these tests start on loopback."""

import json
import os
import re
import shutil
import signal
import socket
import ssl
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import av
import numpy as np
import pytest
from samples import (
    add_rain,
    compute_psnr,
    decode_video,
    find_free_port,
    get_planes,
    is_listening,
    make_panning_clip,
    read_packets,
    read_rgb_frames,
    read_timestamps,
    wait_until,
    write_video,
)

from unrain import Derainer
from unrain.core.errors import InputError
from unrain.jobs import live, live_reader
from unrain.media.url import redact_url
from unrain.media.video import live as live_io
from unrain.media.video import prefetch
from unrain.media.video.live import LiveOptions
from unrain.pipeline.engine import Engine

UNRAIN = [sys.executable, "-m", "unrain"]
GROUND_TRUTH = make_panning_clip(50)
RAINY = add_rain(GROUND_TRUTH)


def send_frames(container, frames, interval=1 / 25):
    """Encodes `frames` into `container`, one every `interval` seconds."""
    stream = container.add_stream("libx264", 25, {"tune": "zerolatency", "crf": "12", "g": "10"})
    stream.cctx.height, stream.cctx.width = frames[0].shape[:2]
    for index, pixels in enumerate(frames):
        frame = av.VideoFrame.from_ndarray(pixels, "rgb24")
        frame.pts = index
        container.mux(stream.encode(frame))
        time.sleep(interval)


@contextmanager
def serve_http(respond, certificate=None):
    """Yields a URL with credentials. `respond(handler)` answers each request."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            with suppress(OSError, av.FFmpegError):
                respond(self)

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        if certificate:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(certificate, certificate.with_suffix(".key"))
            server.socket = context.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        scheme = "https" if certificate else "http"
        try:
            yield f"{scheme}://admin:s3cret@127.0.0.1:{server.server_port}/live?key=s3cret"
        finally:
            server.shutdown()


def serve_camera(*sessions, interval=1 / 25):
    """An HTTP camera that sends each of `sessions` to one connection, and then answers 503."""
    remaining = list(sessions)

    def respond(handler):
        if not remaining:
            handler.send_error(503)
            return
        handler.send_response(200)
        handler.end_headers()
        options = {"flush_packets": "1"}
        with av.open(handler.wfile, "w", "mpegts", container_options=options) as output:
            send_frames(output, remaining.pop(0), interval)

    return serve_http(respond)


def serve_clip(path, certificate=None):
    """Serves the file at `path` to every connection, without a Content-Length."""

    def respond(handler):
        handler.send_response(200)
        handler.end_headers()
        handler.wfile.write(path.read_bytes())

    return serve_http(respond, certificate)


@pytest.fixture(scope="module")
def certificate(tmp_path_factory):
    """A self-signed certificate for 127.0.0.1, with its key beside it."""
    path = tmp_path_factory.mktemp("tls") / "server.pem"
    command = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test"
    command += " -addext subjectAltName=IP:127.0.0.1 -keyout server.key -out server.pem"
    subprocess.run(command.split(), cwd=path.parent, check=True, capture_output=True)
    return path


@pytest.fixture
def mediamtx(tmp_path, certificate):
    """Starts an RTSP and RTMP server, and yields its base URL for each scheme."""
    if not shutil.which("mediamtx"):
        pytest.skip("needs the mediamtx server")
    ports = {scheme: find_free_port() for scheme in ("rtsp", "rtsps", "rtmp", "rtmps")}
    config = {f"{scheme}Address": f"127.0.0.1:{port}" for scheme, port in ports.items()}
    config |= {"rtspTransports": ["tcp"], "paths": {"all_others": {}}}
    config |= dict.fromkeys(["hls", "webrtc", "srt"], False)
    for protocol in ("rtsp", "rtmp"):
        config[f"{protocol}Encryption"] = "optional"
        config[f"{protocol}ServerCert"] = str(certificate)
        config[f"{protocol}ServerKey"] = str(certificate.with_suffix(".key"))
    (tmp_path / "server.yml").write_text(json.dumps(config))
    with run_process(["mediamtx", tmp_path / "server.yml"]):
        wait_until(lambda: all(map(is_listening, ports.values())))
        yield {scheme: f"{scheme}://127.0.0.1:{port}" for scheme, port in ports.items()}


@contextmanager
def run_process(command, **options):
    with subprocess.Popen(command, **options) as process:
        try:
            yield process
        finally:
            process.kill()


def slow_down_engine(monkeypatch, seconds):
    compose_frame = Engine.compose_frame
    monkeypatch.setattr(
        Engine,
        "compose_frame",
        lambda *args, **kwargs: time.sleep(seconds) or compose_frame(*args, **kwargs),
    )


def parse_counts(messages):
    return tuple(map(int, re.search(r"(\d+) frames written, (\d+) dropped", messages).groups()))


def test_a_pipe_loses_no_frame_and_no_audio(tmp_path):
    source = write_video(tmp_path / "a.mkv", RAINY, "ffv1", "bgr0", audio="flac")
    piped = subprocess.run(
        [*UNRAIN, "-"], input=source.read_bytes(), capture_output=True, check=True
    )
    (tmp_path / "b.mkv").write_bytes(piped.stdout)
    assert np.array_equal(read_rgb_frames(tmp_path / "b.mkv"), list(Derainer().frames(RAINY)))
    assert read_timestamps(tmp_path / "b.mkv") == read_timestamps(source)
    assert read_packets(tmp_path / "b.mkv", "audio") == read_packets(source, "audio")


def test_a_stream_is_reopened_after_a_disconnection(unrain):
    with serve_camera(RAINY[:30], RAINY[30:]) as url:
        messages = unrain(url, "-o", "a.mp4", "--reconnect", 1, status=1).err
    assert "reconnecting" in messages
    assert "did not come back within 1 s" in messages
    assert "s3cret" not in messages
    written, dropped = parse_counts(messages)
    assert (written + dropped, written) == (50, len(decode_video("a.mp4")))
    assert np.diff(read_timestamps("a.mp4")).max() > 0.5  # the disconnection remains as a gap
    assert (
        compute_psnr(read_rgb_frames("a.mp4")[-1], GROUND_TRUTH[-1])
        > compute_psnr(RAINY[-1], GROUND_TRUTH[-1]) + 2
    )


def test_a_slow_run_drops_whole_runs_and_processes_only_true_neighbors(unrain, monkeypatch):
    runs, derain_video_frames = [], live.derain_video_frames

    def record_run(frames, *args, **kwargs):
        runs.append(run := [])
        frames = (run.append(round(frame.time * 25)) or frame for frame in frames)
        return derain_video_frames(frames, *args, **kwargs)

    monkeypatch.setattr(live, "derain_video_frames", record_run)
    monkeypatch.setattr(live_reader, "STARTUP_SECONDS", 0)
    monkeypatch.setattr(prefetch, "PREFETCH_TIMEOUT", 0)
    slow_down_engine(monkeypatch, 0.04)
    with serve_camera(RAINY * 3, interval=0.005) as url:
        messages = unrain(url, "-o", "a.mkv", "--reconnect", 0, status=1).err
    written_count, dropped_count = parse_counts(messages)
    assert written_count + dropped_count == 150
    assert dropped_count > 0
    assert all(set(np.diff(run)) <= {1} for run in runs)
    assert all(len(run) >= live_reader.QUEUE_FRAMES for run in runs[:-1])
    assert [time * 25 for time in read_timestamps("a.mkv")] == [i for run in runs for i in run]


@pytest.mark.parametrize(("name", "frame_count"), [("a.ts", 300), ("a.mkv", 30), ("a.flv", 30)])
def test_a_finite_clip_without_content_length_is_read_once_and_completely(
    unrain, tmp_path, monkeypatch, name, frame_count
):
    monkeypatch.setattr(live_reader, "STARTUP_SECONDS", 0)
    monkeypatch.setattr(prefetch, "PREFETCH_TIMEOUT", 60)
    clip = write_video(
        tmp_path / name, [frame[:32, :32].copy() for frame in RAINY[:30]] * (frame_count // 30)
    )
    with serve_clip(clip) as url:
        messages = unrain(url, "-o", "b.mkv", "--streaks", 0, "--veil", 0).err
    assert messages == f"unrain: {frame_count} frames written, 0 dropped\n"
    assert len(decode_video("b.mkv")) == frame_count


def test_https_trusts_the_system_store_or_the_ca_file_and_nothing_else(
    unrain, tmp_path, monkeypatch, certificate
):
    with serve_clip(write_video(tmp_path / "a.mkv", RAINY[:3]), certificate) as url:
        assert "--ca-file" in unrain(url, "-o", "b.mkv", status=1).err
        unrain(url, "-o", "b.mkv", "--ca-file", certificate)
        monkeypatch.setenv("SSL_CERT_FILE", str(certificate))
        report = json.loads(unrain(url, "-o", "c.mkv", "--json").out)
    assert report["rain_level"] > 0
    assert len(decode_video("b.mkv")) == len(decode_video("c.mkv")) == 3


@pytest.mark.parametrize("scheme", ["rtsp", "rtmp"])
def test_a_target_that_never_answers_times_out(unrain, tmp_path, monkeypatch, scheme):
    monkeypatch.setattr(live_io, "IO_TIMEOUT", 0.2)
    clip = write_video(tmp_path / "a.mkv", RAINY[:3])
    with socket.create_server(("127.0.0.1", 0)) as server:
        url = f"{scheme}://127.0.0.1:{server.getsockname()[1]}/a/b"
        assert "cannot be written" in unrain(clip, "-o", url, status=1).err


def test_a_relay_reopens_a_target_that_disconnects(unrain, monkeypatch):
    monkeypatch.setattr(prefetch, "PREFETCH_TIMEOUT", 0)
    with socket.create_server(("127.0.0.1", 0)) as server, ThreadPoolExecutor() as pool:
        server.settimeout(60)

        def receive_twice():
            with server.accept()[0] as connection, connection.makefile("rb") as file:
                file.read(10_000)
            with server.accept()[0] as connection, connection.makefile("rb") as file:
                return file.read()

        received, target = pool.submit(receive_twice), f"tcp://127.0.0.1:{server.getsockname()[1]}"
        with serve_camera(RAINY * 99, RAINY[:10]) as url:
            messages = unrain(url, "-o", target, "--reconnect", 1, status=1).err
        Path("b.ts").write_bytes(received.result())
    assert "the target disconnected; reconnecting" in messages
    assert len(decode_video("b.ts")) >= live_reader.QUEUE_FRAMES


def test_sigterm_ends_a_run_whose_target_accepts_no_data(tmp_path):
    clip = write_video(tmp_path / "a.mkv", RAINY)
    command = [*UNRAIN, clip, "-o", "-", "--format", "rgb24"]
    with run_process(
        command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, pipesize=4096
    ) as process:
        os.read(process.stdout.fileno(), 1)  # the rest of the first frame does not fit in the pipe
        process.terminate()
        assert process.wait(60) == 1
        assert b"accepted no data" in process.stderr.read()


def test_a_stream_target_gets_420_chroma_and_even_dimensions(unrain, tmp_path):
    frames = [frame[:95, :127].copy() for frame in RAINY[:5]]
    clip = write_video(tmp_path / "a.mkv", frames, "ffv1", "bgr0")
    with socket.create_server(("127.0.0.1", 0)) as server, ThreadPoolExecutor() as pool:
        server.settimeout(60)

        def receive():
            with server.accept()[0] as connection, connection.makefile("rb") as file:
                return file.read()

        received = pool.submit(receive)
        url = f"tcp://127.0.0.1:{server.getsockname()[1]}"
        messages = unrain(clip, "-o", url, "--streaks", 0, "--veil", 0).err
        (tmp_path / "b.ts").write_bytes(received.result())
    assert "126x94 yuv420p" in messages
    assert [frame.format.name for frame in decode_video("b.ts")] == ["yuv420p"] * 5
    assert read_rgb_frames("b.ts")[0].mean((0, 1)) == pytest.approx(frames[0].mean((0, 1)), abs=3)


@pytest.mark.parametrize("pixel_format", ["yuv420p", "yuv422p10le", "gray"])
def test_y4m_keeps_the_planes_and_the_frame_rate(unrain, tmp_path, monkeypatch, pixel_format):
    clip = write_video(tmp_path / "a.mkv", RAINY[:4], "ffv1", pixel_format, audio="flac")
    with clip.open() as stdin:
        monkeypatch.setattr(sys, "stdin", stdin)
        assert "audio" in unrain("-", "-o", "b.y4m", "--streaks", 0, "--veil", 0).err
    assert Path("b.y4m").read_bytes().startswith(b"YUV4MPEG2 W128 H96 F25:1 Ip")
    assert [*map(get_planes, decode_video("b.y4m"))] == [*map(get_planes, decode_video(clip))]


def test_rgb24_passes_through_pipes():
    command = [*UNRAIN, "-", "--input-size", "128x96", "--input-rate", "30", "--format", "rgb24"]
    output = subprocess.check_output(command, input=np.array(RAINY[:6]).tobytes())
    assert output == np.array(list(Derainer().frames(RAINY[:6]))).tobytes()


@pytest.mark.parametrize(
    ("source", "options", "expected"),
    [
        ("avfoundation:0", LiveOptions(), {"framerate": "30"}),
        ("/dev/video0", LiveOptions(), {}),
        (
            "avfoundation:0",
            LiveOptions(input_size="640x480", input_rate="15"),
            {"video_size": "640x480", "framerate": "15"},
        ),
    ],
)
def test_camera_options_reach_the_driver(monkeypatch, source, options, expected):
    monkeypatch.setattr(av, "open", lambda *_, container_options: container_options)
    assert live_io.open_source(source, options) == expected


@pytest.mark.parametrize(
    ("option", "value", "message"),
    [
        ("--input-size", "big", "expected WIDTHxHEIGHT"),
        ("--input-rate", "0", "expected a rate"),
        ("--input-rate", "30", "apply to a camera"),
        ("--ca-file", "x.pem", "expected a PEM certificate"),
    ],
)
def test_invalid_live_options_are_usage_errors(unrain, option, value, message):
    url = f"rtsp://127.0.0.1:{find_free_port()}/a"
    assert message in unrain(url, "-o", "a.mkv", option, value, status=2).err


def test_srt_names_the_missing_protocol(unrain):
    url = f"srt://127.0.0.1:{find_free_port()}"
    assert "no srt protocol" in unrain(url, "-o", "a.mkv", status=1).err


def test_a_size_change_is_scaled_with_a_warning(unrain):
    with serve_camera(RAINY[:10], [frame[:48, :64].copy() for frame in RAINY[:10]]) as url:
        messages = unrain(url, "-o", "a.mkv", "--reconnect", 1, status=1).err
    assert "frames of 64x48 are scaled to 128x96" in messages
    assert {frame.shape for frame in read_rgb_frames("a.mkv")} == {RAINY[0].shape}


@pytest.mark.parametrize("old", [b"last night's recording", None])
def test_a_run_that_fails_before_its_first_frame_leaves_the_directory_as_it_was(
    unrain, tmp_path, tmp_path_factory, monkeypatch, old
):
    def fail(*_, **__):
        raise InputError("no good")

    if old:
        (tmp_path / "a.mkv").write_bytes(old)
    with serve_clip(write_video(tmp_path_factory.mktemp("clip") / "a.ts", RAINY[:10])) as url:
        with monkeypatch.context() as patch:
            patch.setattr(Engine, "compose_frame", fail)
            assert "no good" in unrain(url, "-o", "a.mkv", "--overwrite", status=1).err
        assert [path.read_bytes() for path in tmp_path.iterdir()] == ([old] if old else [])
        unrain(url, "-o", "a.mkv", "--overwrite")
    assert [bool(decode_video(path)) for path in tmp_path.iterdir()] == [True]


def test_ctrl_c_finishes_the_recording(tmp_path):
    with serve_camera(RAINY * 9) as url:
        process = subprocess.Popen([*UNRAIN, url, "-o", tmp_path / "a.mp4"])
        wait_until(
            lambda: (tmp_path / "a.mp4").exists() and (tmp_path / "a.mp4").stat().st_size > 5000
        )
        process.send_signal(signal.SIGINT)
        assert process.wait(60) == 0
    assert len(decode_video(tmp_path / "a.mp4")) > 5


@pytest.mark.parametrize(
    ("source_scheme", "target_scheme"), [("rtsps", "rtmps"), ("rtmps", "rtsps")]
)
def test_relay_through_a_media_server(unrain, mediamtx, certificate, source_scheme, target_scheme):
    base_url, tcp = mediamtx["rtsp"], {"rtsp_transport": "tcp"}

    def publish():
        with (
            suppress(av.FFmpegError),
            av.open(f"{base_url}/a/in", "w", "rtsp", container_options=tcp) as output,
        ):
            send_frames(output, add_rain([GROUND_TRUTH[0]] * 30) * 300)

    def read_frame(name):
        options = tcp | {"analyzeduration": "1", "fpsprobesize": "0"}
        with (
            suppress(av.FFmpegError),
            av.open(f"{base_url}/a/{name}", container_options=options, timeout=10) as container,
        ):
            frames[name] = next(container.decode(video=0)).to_ndarray(format="rgb24")
        return name in frames

    frames = {}
    threading.Thread(target=publish, daemon=True).start()
    wait_until(lambda: read_frame("in"))
    source, target = f"{mediamtx[source_scheme]}/a/in", f"{mediamtx[target_scheme]}/a/out"
    assert "cannot be read" in unrain(source, "-o", target, status=1).err  # untrusted certificate
    with run_process([*UNRAIN, source, "-o", target, "--ca-file", certificate]) as relay:
        wait_until(lambda: relay.poll() is not None or read_frame("out"))
    psnr = {name: compute_psnr(frame, GROUND_TRUTH[0]) for name, frame in frames.items()}
    assert psnr["out"] > psnr["in"] + 2


def test_errors_never_show_a_password(unrain, tmp_path):
    url = f"rtsp://admin:s3cret@127.0.0.1:{find_free_port()}/x"
    source = write_video(tmp_path / "a.mp4", RAINY[:2])
    for arguments, status in (
        ([url, "-o", "b.mp4"], 1),
        ([url], 2),
        ([url, source], 2),
        ([source, "-o", url], 1),
    ):
        messages = unrain(*arguments, status=status).err
        assert messages
        assert "s3cret" not in messages
    assert list(tmp_path.iterdir()) == [source]


@pytest.mark.parametrize(
    "url",
    [
        "rtsp://a:p@s/3cret@cam/x",
        "rtsp://cam/user=a&password=3cret",
        "http://cam/?pw=s@3cret",
        "rtmp://cam/app/3cret",
    ],
)
def test_redacted_urls_hold_no_secret(url):
    assert "3cret" not in redact_url(url)


@pytest.mark.parametrize("container_format", ["mkv", "mp4"])
def test_aac_from_mpegts_is_copied_to_a_pipe(tmp_path, container_format):
    source = write_video(tmp_path / "a.ts", RAINY[:10], audio="aac")
    piped = subprocess.run(
        [*UNRAIN, source, "-o", "-", "--format", container_format], capture_output=True, check=True
    )
    (tmp_path / "b").write_bytes(piped.stdout)
    assert len(list(av.open(tmp_path / "b").decode(audio=0))) == len(read_packets(source, "audio"))
