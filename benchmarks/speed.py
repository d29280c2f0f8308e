"""Times each feature through each interface, start-up and codecs included, and prints a table.

python benchmarks/speed.py PHOTO [--only TEXT] [--peer-photo COMMAND] [--peer-video COMMAND]

The inputs are made from PHOTO, any dry photo. A peer's command must print, last, its seconds for
one 481x321 photo or one 640x480 frame.
"""

import argparse
import os
import shlex
import socket
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import av
import cv2
import numpy as np
from PIL import Image

import unrain
from unrain.core.image import resize_image
from unrain.pipeline.alignment import build_input_window, downscale_for_flow, estimate_flow
from unrain.pipeline.engine import Engine, EngineSettings
from unrain.pipeline.stream import PROBE_INTERVAL
from unrain.synthesis.streaks import ProceduralStreakLayer

UNRAIN = [sys.executable, "-m", "unrain"]
PHOTOS = {
    "thumbnail": (96, 128),
    "0.15 MP": (321, 481),
    "12 MP": (3000, 4000),
    "50 MP": (6144, 8192),
}
VIDEOS = {
    "480p": (480, 640, 300),
    "720p": (720, 1280, 120),
    "1080p": (1080, 1920, 60),
    "4K": (2160, 3840, 20),
}
STREAK_LAYER = ProceduralStreakLayer(0.15, 0.03, 28, 0.7, 0.15, 0.3, 0.3, 0.1, defocused=False)
# Reads the peak memory of a command, uninflated by that of this process.
MEASURE = (
    "import resource, subprocess, sys, time; start = time.perf_counter(); "
    "quiet = subprocess.DEVNULL; "
    "subprocess.run(sys.argv[1:], check=True, stdout=quiet, stderr=quiet); "
    "print(time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
)


def make_frame(scene: np.ndarray, shape: tuple[int, int], seed: int, gain: int = 255) -> np.ndarray:
    """Returns a frame of a slow pan, with streaks that scale with it. `gain` 0 leaves it dry."""
    part = scene[:, seed % 100 // 2 :][:, : scene.shape[1] - 50]
    small = shape if shape[0] <= 540 else (540, 540 * shape[1] // shape[0])
    layer = cv2.convertScaleAbs(STREAK_LAYER.render(small, np.random.default_rng(seed)), alpha=gain)
    return cv2.add(resize_image(part, shape), cv2.merge([resize_image(layer, shape)] * 3))


def write_clip(path: Path, frames: Iterator[av.VideoFrame]) -> None:
    with av.open(path, "w") as container:
        stream = container.add_stream("libx264", 30, {"crf": "15", "preset": "veryfast"})
        stream.cctx.thread_type = "AUTO"
        for index, frame in enumerate(frames):
            if not index:
                stream.cctx.width, stream.cctx.height = frame.width, frame.height
            frame.pts, frame.time_base, frame.pict_type = index, 1 / stream.average_rate, 0
            container.mux(stream.encode(frame))
        container.mux(stream.encode(None))


def decode_frames(path: Path) -> Iterator[av.VideoFrame]:
    with av.open(path) as container:
        yield from container.decode(video=0)


def measure_seconds(
    work: Callable[[], object], clock: Callable[[], float] = time.perf_counter
) -> float:
    start_time = clock()
    work()
    return clock() - start_time


class Benchmark:
    def __init__(self, scene: np.ndarray, directory: Path, only: str) -> None:
        self.scene, self.directory, self.only = scene, directory, only

    def make_photo(self, size: str, name: str = "", seed: int = 0) -> Path:
        path = self.directory / (name or f"{size}.jpg")
        if not path.exists():
            path.parent.mkdir(exist_ok=True)
            Image.fromarray(make_frame(self.scene, PHOTOS[size], seed)).save(path, quality=92)
        return path

    def make_photo_directory(self) -> Path:
        for seed in range(100):
            self.make_photo("0.15 MP", f"photos/{seed}.png", seed)
        return self.directory / "photos"

    def make_clip(self, size: str, gain: int = 255) -> Path:
        path, (height, width, count) = self.directory / f"{size}-{gain}.mp4", VIDEOS[size]
        if not path.exists():
            frames = (make_frame(self.scene, (height, width), seed, gain) for seed in range(count))
            write_clip(path, (av.VideoFrame.from_ndarray(frame, "rgb24") for frame in frames))
        return path

    def print_row(
        self, case: str, seconds: float, count: int = 1, memory: float = 0, peer: float = 0
    ) -> None:
        rate = f"{count / seconds:.1f}" if count > 1 else ""
        ratio = f"{peer * count / seconds:.1f}" if peer else ""
        print(
            f"| {case} | {seconds:.3f} | {rate} | {f'{memory:.0f}' if memory else ''} | {ratio} |",
            flush=True,
        )

    def time_command(
        self, case: str, make_arguments: Callable[[], list[object]], count: int = 1, peer: float = 0
    ) -> None:
        if self.only in case:
            line = [sys.executable, "-c", MEASURE, *UNRAIN, *map(str, make_arguments())]
            seconds, peak = subprocess.run(line, check=True, stdout=subprocess.PIPE).stdout.split()
            megabytes = int(peak) / (2**20 if sys.platform == "darwin" else 2**10)
            self.print_row(case, float(seconds), count, megabytes, peer)

    def time_derain(
        self, case: str, source: Callable[[], Path], *options: object, **row: float
    ) -> None:
        self.time_command(f"CLI: {case}", lambda: [source(), "--overwrite", *options], **row)


def time_command_line(bench: Benchmark, photo_peer: float, video_peer: float) -> None:
    bench.time_command("CLI: --help", lambda: ["--help"])
    for size in PHOTOS:
        bench.time_derain(f"{size} JPEG", lambda size=size: bench.make_photo(size))
    bench.time_derain("100 PNGs of 0.15 MP", bench.make_photo_directory, count=100, peer=photo_peer)
    bench.time_derain("the same with --frames", bench.make_photo_directory, "--frames", count=100)
    deeper = "--model", "photo-large"
    bench.time_derain(
        "100 PNGs with photo-large", bench.make_photo_directory, *deeper, count=100, peer=photo_peer
    )
    for size, (height, width, count) in VIDEOS.items():
        peer = video_peer * height * width / (640 * 480)
        bench.time_derain(
            f"{size}, {count} frames",
            lambda size=size: bench.make_clip(size),
            count=count,
            peer=peer,
        )
    bench.time_derain(
        "1080p without rain", lambda: bench.make_clip("1080p", 0), count=VIDEOS["1080p"][2]
    )
    count = VIDEOS["480p"][2]
    for option in ("--force-veil", "--compare"):
        bench.time_derain(
            f"480p with {option}", lambda: bench.make_clip("480p"), option, count=count
        )
    large = "--model", "video-large"
    bench.time_derain(
        "480p with video-large",
        lambda: bench.make_clip("480p"),
        *large,
        count=count,
        peer=video_peer,
    )
    bench.time_derain("480p to a pipe", lambda: bench.make_clip("480p"), "-o", "-", count=count)
    for name in ("y4m", "rgb24"):
        options = "-o", "-", "--format", name
        bench.time_derain(
            f"480p to a pipe as {name}", lambda: bench.make_clip("480p"), *options, count=count
        )
    out = bench.directory / "pairs"
    bench.time_command(
        "CLI: synth, 100 photos", lambda: ["synth", bench.make_photo_directory(), "-o", out], 100
    )
    bench.time_command(
        "CLI: evaluate, 100 pairs",
        lambda: ["evaluate", bench.make_photo_directory(), "--truth", bench.make_photo_directory()],
        100,
    )


def time_python_api(bench: Benchmark) -> None:
    derainer = unrain.Derainer()
    for size in ("thumbnail", "0.15 MP", "12 MP"):
        image = make_frame(bench.scene, PHOTOS[size], 0)
        derainer(image[:64, :64])
        bench.print_row(f"API: {size} array", measure_seconds(lambda image=image: derainer(image)))
    frames = [make_frame(bench.scene, VIDEOS["480p"][:2], seed) for seed in range(100)]
    bench.print_row(
        "API: frames, 480p RGB", measure_seconds(lambda: list(derainer.frames(frames))), 100
    )
    bench.print_row(
        "API: feed, 480p RGB", measure_seconds(lambda: [derainer.feed(f) for f in frames]), 100
    )


@contextmanager
def start_server() -> Iterator[str]:
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    with subprocess.Popen(
        [*UNRAIN, "serve", "--port", str(port)], stderr=subprocess.PIPE
    ) as server:
        server.stderr.readline()  # which says that it is ready
        try:
            yield f"http://127.0.0.1:{port}"
        finally:
            server.terminate()


def time_page_api(bench: Benchmark) -> None:
    """Times the API's one call, the page's run with its preview, and a quick preview."""
    import httpx

    cases = {
        "0.15 MP JPEG": (bench.make_photo("0.15 MP"), 1),
        "12 MP JPEG": (bench.make_photo("12 MP"), 1),
        "480p": (bench.make_clip("480p"), VIDEOS["480p"][2]),
    }
    with start_server() as address, httpx.Client(base_url=f"{address}/api", timeout=None) as client:

        def time_request(method: str, url: str, content: bytes | None = None) -> float:
            return measure_seconds(
                lambda: client.request(method, url, content=content).raise_for_status()
            )

        for case, (path, count) in cases.items():
            name, content = path.name, path.read_bytes()
            bench.print_row(
                f"page: {case}, API", time_request("PUT", f"derain/{name}", content), count
            )
            upload_url = "uploads/" + client.put(f"uploads/{name}", content=content).json()["id"]
            bench.print_row(
                f"page: {case}, with preview", time_request("POST", f"{upload_url}/run"), count
            )
        bench.print_row(
            "page: 480p, quick preview", time_request("GET", f"{upload_url}/frame?index=200")
        )


def time_stages(bench: Benchmark) -> None:
    """The floor that the codecs set, and the milliseconds of one core that each stage takes."""
    from unrain.media.video.frame_format import FrameFormat

    clip, count, cpu = bench.make_clip("480p"), VIDEOS["480p"][2], time.process_time
    copy = bench.directory / "copy.mp4"
    bench.print_row(
        "floor: 480p decoded and encoded",
        measure_seconds(lambda: write_clip(copy, decode_frames(clip))),
        count,
    )
    cv2.setNumThreads(1)
    engine, frames, elapsed_seconds = Engine(EngineSettings(threads=1)), [], {}
    model = engine.video_model
    elapsed_seconds["decode"] = measure_seconds(lambda: frames.extend(decode_frames(clip)), cpu)
    elapsed_seconds["encode"] = measure_seconds(lambda: write_clip(copy, iter(frames)), cpu)
    images = [FrameFormat.from_frame(frames[0]).to_image(frame) for frame in frames]
    lumas, flows, windows, predictions = [p.planes[0] for p in images], [], [], []

    def align() -> None:
        small = [downscale_for_flow(luma) for luma in lumas]
        flows.extend(map(estimate_flow, small, small[1:], strict=False))
        windows.extend(
            build_input_window(lumas, flows, index, model.model_spec) for index in range(count)
        )

    def predict() -> None:
        for image, window in zip(images, windows, strict=True):
            views = [replace(image.get_view("luma"), pixels=pixels) for pixels in window]
            is_probe = len(predictions) % PROBE_INTERVAL == 0
            if is_probe:
                evidence = engine.detect_rain(model, views)
            predictions.extend(
                engine.predict_frames(model, [image], views.copy, evidence, with_veil=is_probe)
            )

    elapsed_seconds["align"], elapsed_seconds["networks"] = (
        measure_seconds(align, cpu),
        measure_seconds(predict, cpu),
    )
    elapsed_seconds["compose"] = measure_seconds(
        lambda: [
            engine.compose_frame(p, f, None) for p, f in zip(images, predictions, strict=True)
        ],
        cpu,
    )
    print(
        "\nCore milliseconds a 480p frame:",
        ", ".join(f"{k} {1000 * v / count:.1f}" for k, v in elapsed_seconds.items()),
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photo", type=Path)
    parser.add_argument("--only", default="", help="the start of a case, such as 'CLI: 4K' or API")
    parser.add_argument("--peer-photo")
    parser.add_argument("--peer-video")
    options = parser.parse_args()
    peers = [
        float(subprocess.check_output(shlex.split(command)).split()[-1]) if command else 0.0
        for command in (options.peer_photo, options.peer_video)
    ]
    print(f"{os.cpu_count()} cores. Peers: {peers[0]:.3f} s a photo, {peers[1]:.3f} s a frame.\n")
    print("| Case | Seconds | A second | Peak MiB | Times the peer |\n|---|---|---|---|---|")
    with TemporaryDirectory() as directory:
        bench = Benchmark(
            np.asarray(Image.open(options.photo).convert("RGB")), Path(directory), options.only
        )
        time_command_line(bench, *peers)
        for name, part in (
            ("API", time_python_api),
            ("page", time_page_api),
            ("floor", time_stages),
        ):
            if name.startswith(options.only):
                part(bench)


if __name__ == "__main__":
    main()
