"""Output names, directory inputs, and protection of existing files."""

import errno
import os
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from samples import (
    add_rain,
    load_image,
    make_background,
    make_panning_clip,
    make_rainy_image,
    save_image,
    write_video,
)

from unrain import Derainer
from unrain.core.veil import Veil
from unrain.jobs import image as image_job
from unrain.jobs import video as video_job


def list_relative_paths(directory):
    return sorted(
        p.relative_to(directory).as_posix() for p in Path(directory).rglob("*") if p.is_file()
    )


@pytest.mark.parametrize(
    ("content", "cause"),
    [(None, "No such file"), (b"", "empty"), (b"some words\n" * 99, "not a photo or video")],
)
@pytest.mark.parametrize("name", ["bad.png", "bad.mp4"])
def test_bad_input_gets_one_line_and_no_output(unrain, tmp_path, name, content, cause):
    if content is not None:
        (tmp_path / name).write_bytes(content)
    (line,) = unrain(name, status=1).err.splitlines()
    assert name in line
    assert cause in line
    assert {path.name for path in tmp_path.iterdir()} <= {name}


@pytest.mark.parametrize(
    "arguments",
    [
        [],
        ["a.png", "--streaks", 2],
        ["a.png", "--veil", "nan"],
        ["a.png", "--format", "doc"],
        ["a.png", "--device", "tpu"],
        ["a.png", "--format", "mp4"],
    ],
)
def test_wrong_usage_exits_2(unrain, tmp_path, arguments):
    save_image(tmp_path / "a.png", make_background())
    assert unrain(*arguments, status=2).err
    assert list_relative_paths(tmp_path) == ["a.png"]


@pytest.mark.parametrize("stem", ["A B", "雨", "50%d", "http:x", "[red]a", "-x", "n" * 240, "a\nb"])
def test_any_file_name(unrain, tmp_path, stem):
    save_image(tmp_path / f"{stem}.PNG", make_background())
    write_video(tmp_path / f"{stem}.MP4", make_panning_clip(2))
    unrain("--", f"{stem}.PNG", f"{stem}.MP4")
    assert {f"{stem}.unrain.PNG", f"{stem}.unrain.MP4"} < set(list_relative_paths(tmp_path))


def test_format_is_detected_from_content(unrain, tmp_path):
    save_image(tmp_path / "in/png.jpg", make_rainy_image(), format="PNG")
    save_image(tmp_path / "in/bare", make_rainy_image(), format="JPEG")
    write_video(tmp_path / "in/clip.dat", make_panning_clip(2), muxer="mp4")
    unrain("in")
    assert list_relative_paths("in.unrain") == ["bare", "clip.dat", "png.jpg"]
    assert Image.open("in.unrain/png.jpg").format == "PNG"


def test_directory_continues_after_a_failure_and_skips_existing_results(unrain, tmp_path):
    save_image(tmp_path / "trip/a.png", make_background())
    save_image(tmp_path / "trip/day 2/b.jpg", make_background())
    write_video(tmp_path / "trip/c.mp4", make_panning_clip(2))
    (tmp_path / "trip/notes.txt").write_text("not media")
    (tmp_path / "trip/._a.png").write_text("a Mac's resource fork")
    (tmp_path / "trip/broken.jpg").write_text("not media")
    messages = unrain("trip/", status=1).err
    assert "broken.jpg" in messages
    assert "3 done, 0 skipped, 1 failed" in messages
    assert list_relative_paths("trip.unrain") == ["a.png", "c.mp4", "day 2/b.jpg"]
    os.remove("trip/broken.jpg")
    os.remove("trip.unrain/a.png")
    assert "1 done, 2 skipped, 0 failed" in unrain("trip").err


def test_earlier_results_are_not_derained_again(unrain, tmp_path):
    save_image(tmp_path / "in/a.png", make_background())
    unrain("in/a.png")
    unrain("in", "-o", "in/out")
    unrain("in", "-o", "in/out")
    unrain("in/a.png", "in/a.unrain.png")
    assert list_relative_paths("in") == ["a.png", "a.unrain.png", "out/a.png"]


def test_two_inputs_never_share_a_result(unrain, tmp_path):
    for name in ("in/a.png", "in/a.jpg", "in/b.jpg", "other/a.png"):
        save_image(tmp_path / name, make_background())
    unrain("in", "--format", "png")
    assert list_relative_paths("in.unrain") == ["a.jpg.png", "a.png", "b.png"]
    assert "same name" in unrain("in/a.png", "other/a.png", "-o", "o", "--overwrite", status=1).err
    unrain("in", "other", "-o", "both")
    assert list_relative_paths("both") == ["in/a.jpg", "in/a.png", "in/b.jpg", "other/a.png"]


def test_nothing_is_replaced_without_overwrite_and_an_input_never(unrain, tmp_path):
    original = save_image(tmp_path / "a.png", make_rainy_image()).read_bytes()
    Path("b.png").write_text("existing")
    assert "--overwrite" in unrain("a.png", "-o", "b.png", status=1).err
    assert Path("b.png").read_text() == "existing"
    unrain("a.png", "-o", "b.png", "--overwrite")
    assert load_image("b.png").shape == (96, 128, 3)
    os.symlink("a.png", "link.png")
    for target in ("a.png", "link.png", "."):
        assert "replace an input" in unrain("a.png", "-o", target, "--overwrite", status=1).err
    unrain(".", "-o", ".", "--overwrite", status=2)
    assert Path("a.png").read_bytes() == original


def test_frames_are_one_clip_in_natural_order_and_can_be_resumed(unrain, tmp_path):
    frames = add_rain(make_panning_clip(11))
    for index, frame in enumerate(frames):
        save_image(tmp_path / f"clip/{index}.png", frame)
    expected = list(Derainer().frames(frames))
    unrain("clip", "--frames")
    os.remove("clip.unrain/6.png")
    assert "1 done, 10 skipped" in unrain("clip", "--frames").err
    assert np.array_equal([load_image(f"clip.unrain/{index}.png") for index in range(11)], expected)


def test_a_full_disk_leaves_nothing(unrain, tmp_path, monkeypatch):
    def fail_write(photo, result, path, image_format):
        path.write_bytes(b"half")
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr(image_job, "write_photo", fail_write)
    assert (
        "No space left" in unrain(save_image(tmp_path / "a.png", make_rainy_image()), status=1).err
    )
    assert list_relative_paths(tmp_path) == ["a.png"]


# Sends the signal from inside the third segment, so that the test does not depend on timing.
INTERRUPTED_RUN = """
import itertools, signal
from unrain.jobs import video
signal.signal(signal.SIGINT, signal.default_int_handler)  # a background shell job ignores SIGINT
video.SEGMENT_FRAMES, open_writer, indices = 20, video.open_segment_writer, itertools.count()
def open_and_interrupt(*arguments):
    if next(indices) == 2:
        signal.raise_signal({signal_number})
    return open_writer(*arguments)
video.open_segment_writer = open_and_interrupt
import unrain.__main__
"""


@pytest.mark.parametrize("stop", [signal.SIGKILL, signal.SIGINT])
def test_killed_video_resumes_and_equals_an_uninterrupted_run(unrain, tmp_path, monkeypatch, stop):
    veil = Veil(np.full((192, 256), 0.5, np.float32), np.full(3, 0.9, np.float32))
    write_video(
        tmp_path / "a.mp4", add_rain(make_panning_clip(130, 192, 256), veil=veil), audio="aac"
    )
    script = INTERRUPTED_RUN.format(signal_number=stop.value)
    process = subprocess.run([sys.executable, "-c", script, "a.mp4"])
    assert process.returncode in (-stop, 128 + stop)
    assert [name for name in list_relative_paths(tmp_path) if not name.startswith(".")] == ["a.mp4"]

    written, write = [], video_job.open_segment_writer
    monkeypatch.setattr(video_job, "SEGMENT_FRAMES", 20)
    monkeypatch.setattr(
        video_job, "open_segment_writer", lambda *args: written.append(args) or write(*args)
    )
    unrain("a.mp4")
    assert len(written) == 5
    unrain("a.mp4", "-o", "unbroken.mp4")
    assert Path("a.unrain.mp4").read_bytes() == Path("unbroken.mp4").read_bytes()
    assert list_relative_paths(tmp_path) == ["a.mp4", "a.unrain.mp4", "unbroken.mp4"]


def test_the_command_runs_without_pytorch(tmp_path):
    inputs = (
        save_image(tmp_path / "a.png", make_background()),
        write_video(tmp_path / "a.mp4", make_panning_clip(3)),
    )
    code = "import sys; sys.modules['torch'] = None; import unrain.__main__"
    subprocess.run([sys.executable, "-c", code, *inputs], check=True)
    assert len(list_relative_paths(tmp_path)) == 4
