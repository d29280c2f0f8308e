"""Downloads and prepares the data sets of configs/datasets.toml. Needs Git and FFmpeg.

python scripts/prepare_data.py [PREFIX...] [-o data]

A set that already has its directory is skipped. The exit status is 1 if a set is missing.
"""

import argparse
import io
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from data_manifest import DataSet, Item, SourceFile, SourceFinder, compute_checksum, read_manifest
from label_real_rain import label_clip
from PIL import Image
from real_pairs import align_reference, compute_sampling_weight, extract_streaks

from unrain import Derainer
from unrain.core.arrays import UInt8Array
from unrain.core.image import limit_shape, resize_image
from unrain.training.data.real_rain import write_labeled_rain
from unrain.training.provenance import ATTRIBUTION_FILENAME

MANIFEST_PATH = Path(__file__).parents[1] / "configs/datasets.toml"
CLIP_FRAME_COUNT, JPEG_QUALITY = 60, 92
ALIGNMENT_MARGIN = 8  # pixels cropped from each edge of an aligned pair


def decode_image(file: SourceFile) -> UInt8Array:
    """Returns `file` as RGB (H, W, 3)."""
    return np.asarray(Image.open(io.BytesIO(file.read_bytes())).convert("RGB"))


def write_file(path: Path, content: bytes | UInt8Array) -> None:
    """Writes `content` to `path`, as a JPEG if it is an array."""
    path.parent.mkdir(exist_ok=True)
    if isinstance(content, bytes):
        path.write_bytes(content)
    else:
        Image.fromarray(content).save(path, quality=JPEG_QUALITY)


def write_excerpt(item: Item, path: Path, max_size: int, crf: int) -> None:
    """Encodes the first frames of `item` to `path`, at `crf` and at most `max_size` pixels."""
    with TemporaryDirectory() as directory:
        source = Path(directory, f"source{item.files[0].path.suffix}")
        source.write_bytes(b"".join(file.read_bytes() for file in item.files[:CLIP_FRAME_COUNT]))
        start = ["-f", "image2pipe"] if len(item.files) > 1 else ["-ss", str(item.start_seconds)]
        size = f"'min(iw,{max_size})':'min(ih,{max_size})'"
        scale = f"scale={size}:force_original_aspect_ratio=decrease:force_divisible_by=2:flags=area"
        options = f"-an -frames:v {CLIP_FRAME_COUNT} -vf {scale} -fps_mode passthrough"
        options += f" -c:v libx264 -pix_fmt yuv420p -preset veryfast -threads 1 -crf {crf}"
        command = [
            "ffmpeg",
            "-nostdin",
            "-v",
            "error",
            *start,
            "-i",
            source,
            *options.split(),
            path,
        ]
        subprocess.run(command, check=True)


def prepare_item(item: Item, data_set: DataSet, directory: Path, model: str) -> None:
    """Writes `item` of `data_set` into `directory`. `model` labels rainy clips."""
    name, file, ground_truth = item.name, item.files[0], item.ground_truth
    match data_set.kind:
        case "files" if ground_truth:
            for half, each in (("rainy", file), ("clean", ground_truth)):
                write_file(directory / half / f"{name}{each.path.suffix}", each.read_bytes())
        case "files":
            write_file(directory / f"{name}{file.path.suffix}", file.read_bytes())
        case "photos":
            image = decode_image(file)
            if min(image.shape[:2]) >= data_set.min_size:
                shape = limit_shape(image.shape, data_set.max_size)
                write_file(directory / f"{name}.jpg", resize_image(image, shape))
        case "clips":
            write_excerpt(item, directory / f"{name}.mp4", data_set.max_size, crf=23)
        case "rainy-clips":
            excerpt = directory / f"{name}.mp4"
            write_excerpt(item, excerpt, data_set.max_size, crf=0)
            label_clip(excerpt, directory / f"{name}.npz", Derainer(model, veil=0, threads=1))
            excerpt.unlink()
        case "rainy-pairs" if ground_truth:
            rainy = decode_image(file)
            streaks = extract_streaks(rainy, decode_image(ground_truth))
            weight = compute_sampling_weight(streaks)
            write_labeled_rain(directory / f"{name}.npz", rainy[None], streaks[None], weight)
        case "lens-pairs" if ground_truth:
            rainy, interior = decode_image(file), slice(ALIGNMENT_MARGIN, -ALIGNMENT_MARGIN)
            clean = align_reference(rainy, decode_image(ground_truth))
            for half, image in (("rainy", rainy), ("clean", clean)):
                write_file(directory / half / f"{name}.jpg", image[interior, interior])
        case _:
            raise ValueError(f"kind {data_set.kind} needs `ground_truth_path`")


def prepare_set(
    data_set: DataSet, items: list[Item], directory: Path, options: argparse.Namespace
) -> None:
    """Writes `items` of `data_set` to `directory`, which appears only when it is complete."""
    staging = directory.with_name(f".{directory.name}.partial")
    shutil.rmtree(staging, ignore_errors=True)
    staging.mkdir(parents=True)
    with ThreadPoolExecutor(options.jobs) as executor:
        prepare = partial(prepare_item, data_set=data_set, directory=staging, model=options.model)
        list(executor.map(prepare, items[: options.limit]))
    (staging / ATTRIBUTION_FILENAME).write_text(f"{data_set.credit}; {data_set.terms}\n", "utf-8")
    staging.rename(directory)


def main(arguments: list[str] | None = None) -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("prefixes", nargs="*", default=[""], help="of the sets, as train/photos")
    parser.add_argument("-o", "--output", type=Path, default=Path("data"))
    parser.add_argument("--manifest", type=Path, default=MANIFEST_PATH)
    parser.add_argument("--clones", type=Path, default=Path("data/clones"))
    parser.add_argument("--local", type=Path, default=Path("data/local"), help="unhosted files")
    parser.add_argument("--remote", default="https://github.com/{}.git")
    parser.add_argument("--model", default="video", help="that labels the rainy clips")
    parser.add_argument("--limit", type=int, help="items per set, for a trial")
    parser.add_argument("--jobs", type=int, default=4, help="items prepared in parallel")
    options = parser.parse_args(arguments)
    data_sets = {
        name: data_set
        for name, data_set in read_manifest(options.manifest).items()
        if name.startswith(tuple(options.prefixes))
    }
    if not data_sets:
        parser.error(f"no set in {options.manifest} starts with {' or '.join(options.prefixes)}")
    finder, status = SourceFinder(options.clones, options.local, options.remote), 0
    for name, data_set in data_sets.items():
        if (options.output / name).exists():
            continue
        try:
            items = [item for source in data_set.inputs for item in finder.find_items(source)]
            if (checksum := compute_checksum(items)) != data_set.checksum:
                message = f"the checksum is {checksum}, not {data_set.checksum}"
                if all(source.repository for source in data_set.inputs):
                    raise ValueError(message)
                print(f"{name}: warning: {message}", file=sys.stderr)  # the user chose these files
            prepare_set(data_set, items, options.output / name, options)
            print(f"{name}: prepared", file=sys.stderr)
        except (OSError, ValueError, subprocess.CalledProcessError) as error:
            print(f"{name}: not prepared: {error}", file=sys.stderr)
            status = 1
    return status


if __name__ == "__main__":
    sys.exit(main())
