"""Outputs are locked, never replace an input, and are redone when a partial input changes."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from samples import (
    NO_CHANGE,
    decode_video,
    make_background,
    make_panning_clip,
    save_image,
    write_video,
)

from unrain import Derainer, OutputError
from unrain.core.atomic_write import lock_output
from unrain.jobs import batch
from unrain.media.listing import list_files


def write_partial_recording(path, **options):
    """Writes the first 60% of a video of 30 frames, and returns all of its bytes."""
    path.parent.mkdir(exist_ok=True)
    frames = make_panning_clip(30, 48, 64)
    content = write_video(path, frames, options={"g": "1"}, **options).read_bytes()
    path.write_bytes(content[: len(content) * 6 // 10])
    return content


@pytest.mark.parametrize("suffix", ["png", "mp4"])
def test_second_writer_is_rejected_while_the_output_is_locked(suffix, tmp_path):
    save_image(tmp_path / "a.png", make_background())
    write_video(tmp_path / "a.mp4", make_panning_clip(2))
    paths, derainer = (tmp_path / f"a.{suffix}", tmp_path / f"b.{suffix}"), Derainer(veil=0)
    with lock_output(paths[1]), ThreadPoolExecutor() as pool:
        with lock_output(paths[1]):  # leaving a nested block must not release the lock
            pass
        with pytest.raises(OutputError, match="locked by another run"):
            pool.submit(derainer.file, *paths).result()
    derainer.file(*paths)
    assert {path.name for path in tmp_path.iterdir()} == {"a.png", "a.mp4", f"b.{suffix}"}


def test_mask_is_never_replaced(unrain, tmp_path):
    save_image(tmp_path / "a.png", make_background())
    expected = save_image(tmp_path / "mask.png", make_background()[..., 0]).read_bytes()
    outcome = unrain("a.png", "--mask", "mask.png", "-o", "mask.png", "--overwrite", status=1)
    assert "replace an input" in outcome.err
    with pytest.raises(OutputError, match="replace an input"):
        Derainer(mask="mask.png").file("a.png", "mask.png", overwrite=True)
    assert Path("mask.png").read_bytes() == expected


def test_file_on_standard_input_is_never_replaced(tmp_path):
    path = write_video(tmp_path / "a.ts", make_panning_clip(2))
    expected = path.read_bytes()
    with path.open("rb") as file:
        command = [sys.executable, "-m", "unrain", "-", "-o", path, "--overwrite"]
        process = subprocess.run(command, stdin=file, capture_output=True, text=True)
    assert process.returncode == 1
    assert "replace an input" in process.stderr
    assert path.read_bytes() == expected


def test_synth_never_replaces_an_input(unrain, tmp_path):
    expected = save_image(tmp_path / "set/rainy/a.png", make_background()).read_bytes()
    outcome = unrain("synth", "set/rainy/a.png", "-o", "set", "--overwrite", status=1)
    assert "replace an input" in outcome.err
    assert Path("set/rainy/a.png").read_bytes() == expected


def test_symlinked_directories_are_followed_except_in_cycles(tmp_path):
    for name in ("photos/a.png", "external/b.png", "unrelated.png"):
        save_image(tmp_path / name, make_background(8, 8))
    (tmp_path / "photos/linked").symlink_to("../external")
    (tmp_path / "photos/parent").symlink_to("..")
    (tmp_path / "external/back").symlink_to("../photos")
    expected = [tmp_path / "photos/a.png", tmp_path / "photos/linked/b.png"]
    assert list_files(tmp_path / "photos", None) == expected


def test_result_of_a_damaged_input_fails_until_the_input_is_complete(unrain, tmp_path):
    content = write_partial_recording(tmp_path / "in/a.mkv")
    unrain("in", *NO_CHANGE, status=1)
    assert "still damaged" in unrain("in", *NO_CHANGE, status=1).err
    Path("in/a.mkv").write_bytes(content)
    unrain("in", *NO_CHANGE)
    assert len(decode_video("in.unrain/a.mkv")) == 30
    assert os.listdir("in.unrain") == ["a.mkv"]


def test_result_of_a_growing_transport_stream_is_redone(unrain, tmp_path):
    path, frames = tmp_path / "a.ts", make_panning_clip(6, 48, 64)
    unrain(write_video(path, frames[:3]), *NO_CHANGE)
    unrain(write_video(path, frames), *NO_CHANGE)
    assert len(decode_video("a.unrain.ts")) == 6
    assert "already exists" in unrain(path, status=1).err


def test_result_of_another_input_is_not_replaced(unrain, tmp_path):
    for name in ("a.ts", "b.ts"):
        write_video(tmp_path / name, make_panning_clip(2, 48, 64))
    unrain("a.ts", "-o", "result.ts", *NO_CHANGE)
    assert "already exists" in unrain("b.ts", "-o", "result.ts", status=1).err


def test_edited_result_is_kept_with_a_warning(unrain, tmp_path):
    content = write_partial_recording(tmp_path / "in/a.mkv")
    unrain("in", *NO_CHANGE, status=1)
    Path("in.unrain/a.mkv").write_bytes(b"edited")
    os.utime("in.unrain/a.mkv", (1, 1))
    Path("in/a.mkv").write_bytes(content)
    assert "newer than its result" in unrain("in").err
    assert Path("in.unrain/a.mkv").read_bytes() == b"edited"


def test_input_that_changes_during_the_run_fails_and_is_redone(unrain, tmp_path, monkeypatch):
    path, derain_photo = save_image(tmp_path / "a.png", make_background()), batch.derain_photo

    def derain_and_modify(*arguments):
        derain_photo(*arguments)
        save_image(path, make_background(8, 8))

    with monkeypatch.context() as patch:
        patch.setattr(batch, "derain_photo", derain_and_modify)
        assert "changed while it was read" in unrain(path, status=1).err
    unrain(path, *NO_CHANGE)
    assert Path("a.unrain.png").read_bytes() == path.read_bytes()
