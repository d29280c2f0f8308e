"""A video without rain is copied instead of encoded."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from samples import NO_CHANGE, decode_video, make_panning_clip, write_video
from video_samples import read_planes

from unrain.jobs import video_frames

CLIP = make_panning_clip(30, 48, 64)
WHITE_FRAME = np.full_like(CLIP[0], 255)


@pytest.fixture(autouse=True)
def processed_frames(monkeypatch):
    """Mocks the detector so that only white frames have rain, and records the results read."""
    process_frames, results = video_frames.process_frames, []

    def process_with_mock_detector(processor, frames):
        for tag, result in process_frames(processor, frames):
            results.append(result)
            yield tag, replace(result, rain_level=float(result.planes[0].min() > 200))

    monkeypatch.setattr(video_frames, "process_frames", process_with_mock_detector)
    return results


@pytest.mark.parametrize("suffix", ["mp4", "mkv", "ts"])
def test_a_rain_free_video_is_copied_byte_for_byte(unrain, tmp_path, suffix):
    input_path = write_video(tmp_path / f"a.{suffix}", CLIP, audio="aac")
    assert "no rain was found" in unrain(input_path, *NO_CHANGE).err
    assert Path(f"a.unrain.{suffix}").read_bytes() == input_path.read_bytes()
    assert not any(path.is_dir() for path in tmp_path.iterdir())


@pytest.mark.parametrize("index", [0, 29])
def test_one_frame_with_rain_stops_the_scan(unrain, tmp_path, processed_frames, index):
    input_path = write_video(tmp_path / "a.mp4", [*CLIP[:index], WHITE_FRAME, *CLIP[index + 1 :]])
    assert "no rain" not in unrain(input_path, *NO_CHANGE).err
    assert Path("a.unrain.mp4").read_bytes() != input_path.read_bytes()
    assert len(processed_frames) == (31 if index == 0 else 61)


@pytest.mark.parametrize(
    "options", [["--compare"], ["--codec", "h264"], ["--crf", 30], ["--duration", 0.4]]
)
def test_an_option_that_changes_the_output_encodes(unrain, tmp_path, options):
    input_path = write_video(tmp_path / "a.mp4", CLIP)
    assert "copied" not in unrain(input_path, *NO_CHANGE, *options).err
    assert Path("a.unrain.mp4").read_bytes() != input_path.read_bytes()


def test_damage_in_a_rain_free_video_is_reported(unrain, tmp_path):
    input_path = write_video(tmp_path / "a.mkv", CLIP, "ffv1")
    input_path.write_bytes(input_path.read_bytes()[: input_path.stat().st_size // 2])
    assert "missing" in unrain(input_path, *NO_CHANGE, status=1).err
    assert 10 < len(decode_video("a.unrain.mkv")) < 16


@pytest.mark.parametrize(
    ("suffix", "output_suffix"), [("mp4", "mkv"), ("mkv", "mp4"), ("ts", "mov")]
)
def test_another_container_gets_the_same_frames(unrain, tmp_path, suffix, output_suffix):
    input_path = write_video(tmp_path / f"a.{suffix}", CLIP, audio="aac")
    messages = unrain(input_path, "-o", f"b.{output_suffix}", *NO_CHANGE).err
    assert "copied without encoding" in messages
    assert "lacks" not in messages
    assert read_planes(f"b.{output_suffix}") == read_planes(input_path)
    assert np.allclose(np.diff([frame.time for frame in decode_video(f"b.{output_suffix}")]), 0.04)
