"""Media that the tests make for themselves."""

import socket
import time
from fractions import Fraction
from functools import cache

import av
import cv2
import numpy as np
from PIL import Image
from skimage import data

from unrain.evaluation.metrics import full_reference
from unrain.synthesis.rain import RainParameters
from unrain.synthesis.streaks import ProceduralStreakLayer

NO_CHANGE = "--streaks", 0, "--veil", 0
STREAK_LAYER = ProceduralStreakLayer(0.15, 0.03, 28, 0.7, 0.15, 0.35, 0.3, 0.1, defocused=False)


@cache
def _load_photo(name):
    return getattr(data, name)()


def make_background(height=96, width=128, name="coffee", shift=0):
    """Part of a public-domain photo."""
    return _load_photo(name)[60 : 60 + height, 40 + shift : 40 + shift + width].copy()


def make_panning_clip(count, height=96, width=128, name="coffee"):
    return [make_background(height, width, name, shift) for shift in range(count)]


def add_rain(frames, seed=0, veil=None):
    rain_parameters = RainParameters([STREAK_LAYER], opacity=0.7, veil=veil)
    return list(
        rain_parameters.simulate_capture(
            np.stack(frames) / np.float32(255), np.random.default_rng(seed)
        )[0]
    )


def make_rainy_image(height=96, width=128):
    return add_rain([make_background(height, width)])[0]


def compute_psnr(result, ground_truth):
    return full_reference.compute_psnr(
        *(np.asarray(each) / np.float32(255) for each in (result, ground_truth))
    )


def save_image(path, pixels, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(pixels).save(path, **options)
    return path


def load_image(path):
    with Image.open(path) as image:
        return np.asarray(image)


def save_16_bit_image(path, pixels):
    cv2.imwrite(str(path), pixels)
    return path


def write_video(
    path,
    frames,
    codec="libx264",
    pixel_format="yuv420p",
    *,
    timestamps=None,
    time_base=Fraction(1, 25),
    audio=None,
    prepare=lambda container, stream: (),
    options=None,
    container_options=None,
    muxer=None,
    **tags,
):
    """`prepare` may add to the container, and returns packets of the streams that it adds."""
    with av.open(f"file:{path}", "w", muxer, container_options=container_options) as container:
        quality = {"libx264": {"crf": "12"}, "libx265": {"x265-params": "log-level=none"}}
        stream = container.add_stream(codec, 25, quality.get(codec, {}) | (options or {}))
        stream.cctx.height, stream.cctx.width = frames[0].shape[:2]
        stream.cctx.pix_fmt = pixel_format
        stream.time_base = stream.cctx.time_base = time_base
        for name, value in tags.items():
            setattr(stream.cctx, name, value)
        timestamps = list(timestamps or range(len(frames)))
        sound = audio and container.add_stream(
            audio, 8000 if "law" in audio else 48000, layout="mono"
        )
        packets = list(prepare(container, stream) or ())
        for timestamp, pixels in zip(timestamps, frames, strict=True):
            frame = av.VideoFrame.from_ndarray(pixels, "rgb24").reformat(format=pixel_format)
            frame.pts, frame.time_base = timestamp, time_base
            for name in tags.keys() & {"colorspace", "color_range", "color_trc", "color_primaries"}:
                setattr(frame, name, tags[name])
            packets += stream.encode(frame)
        packets += stream.encode(None)
        if sound:
            count = int((timestamps[-1] + 1 - timestamps[0]) * time_base * sound.cctx.rate)
            tone = (np.sin(np.arange(count) / 9) * 9000).astype(np.int16)
            frame = av.AudioFrame.from_ndarray(tone[None], "s16", "mono")
            frame.sample_rate, frame.time_base = sound.cctx.rate, Fraction(1, sound.cctx.rate)
            frame.pts = int(timestamps[0] * time_base * sound.cctx.rate)
            packets += [*sound.encode(frame), *sound.encode(None)]
        container.mux(sorted(packets, key=lambda packet: (packet.dts or 0) * packet.time_base))
    return path


def decode_video(path):
    with av.open(f"file:{path}") as container:
        return list(container.decode(video=0))


def read_rgb_frames(path):
    return [frame.to_ndarray(format="rgb24") for frame in decode_video(path)]


def read_timestamps(path):
    return [frame.pts * frame.time_base for frame in decode_video(path)]


def get_planes(frame):
    size = 1 if frame.format.components[0].bits == 8 else 2
    return [
        np.frombuffer(plane, np.uint8).reshape(plane.height, -1)[:, : plane.width * size].tobytes()
        for plane in frame.planes
    ]


def read_packets(path, kind):
    with av.open(f"file:{path}") as container:
        actual = (
            packet for packet in container.demux() if packet.stream.type == kind and packet.size
        )
        return [(packet.pts * packet.time_base, bytes(packet)) for packet in actual]


def find_free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def wait_until(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def is_listening(port):
    with socket.socket() as client:
        return client.connect_ex(("127.0.0.1", port)) == 0
