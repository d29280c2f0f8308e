"""Timecodes, image sequences, stills and the rain layer."""

from fractions import Fraction
from pathlib import Path

import av
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from samples import (
    NO_CHANGE,
    add_rain,
    decode_video,
    load_image,
    make_panning_clip,
    read_rgb_frames,
    read_timestamps,
    save_image,
    write_video,
)
from video_samples import make_video, read_planes

from unrain.media.video.timecode import parse_timecode, shift_timecode

RAINY = add_rain(make_panning_clip(6))
NTSC_RATE = Fraction(30000, 1001)


def test_drop_frame_timecodes():
    assert shift_timecode("00:00:59;29", 1, NTSC_RATE) == "00:01:00;02"
    assert shift_timecode("00:09:59;29", 1, NTSC_RATE) == "00:10:00;00"
    assert parse_timecode("01:00:00;00", NTSC_RATE) == 107892


@given(
    st.integers(0, 2_000_000), st.sampled_from([NTSC_RATE, 2 * NTSC_RATE]), st.sampled_from(":;")
)
def test_timecodes_round_trip(index, rate, separator):
    assert parse_timecode(shift_timecode(f"00:00:00{separator}00", index, rate), rate) == index


@pytest.mark.parametrize("start", ["01:00:01:02", "00:00:00:07", "0.22"])
def test_trimming_advances_the_timecode_track(unrain, start):
    make_video("a.mov", "-qp 0 -timecode 01:00:00:25", frame_count=10, rate=NTSC_RATE)
    unrain("a.mov", "-o", "b.mov", "--start", start, *NO_CHANGE)
    assert read_planes("b.mov") == read_planes("a.mov")[7:]
    assert read_timestamps("b.mov")[0] == 0
    assert av.open("b.mov").streams.data[0].metadata["timecode"] == "01:00:01:02"


def test_invalid_timecodes(unrain):
    assert "FF below 25" in unrain(make_video("a.mp4"), "--start", "0:00:00:25", status=1).err
    unrain("a.mp4", "--duration", "00:00:00:10", status=2)


def test_trimming_clips_the_chapters(unrain, tmp_path):
    def add_chapters(container, _):
        times = {"id": 0, "time_base": Fraction(1, 25), "metadata": {}}
        container.set_chapters([times | {"id": n + 1, "start": n, "end": n + 2} for n in (0, 2, 4)])

    write_video(tmp_path / "a.mkv", RAINY, prepare=add_chapters)
    unrain("a.mkv", "--start", 0.12, "--duration", 0.08, *NO_CHANGE)
    chapters = av.open("a.unrain.mkv").chapters()
    actual = [
        [Fraction(25 * c[key]) * c["time_base"] for key in ("start", "end")] for c in chapters
    ]
    assert actual == [[0, 1], [1, 2]]


@pytest.mark.parametrize("suffix", ["png", "tif", "dpx", "exr"])
def test_an_image_sequence_round_trip(unrain, tmp_path, suffix):
    write_video(tmp_path / "a.mkv", RAINY[:3], "ffv1", "bgr0")
    unrain("a.mkv", "-o", f"frames/%04d.{suffix}", *NO_CHANGE)
    assert sorted(path.stem for path in Path("frames").iterdir()) == ["0001", "0002", "0003"]
    unrain(f"frames/%04d.{suffix}", "-o", "b.mkv", "--fps", "29.97", *NO_CHANGE)
    tolerance = 1 if suffix == "exr" else 0
    assert np.abs(np.int16(read_rgb_frames("b.mkv")) - RAINY[:3]).max() <= tolerance
    assert av.open("b.mkv").streams.video[0].average_rate == NTSC_RATE


def test_a_directory_of_frames_becomes_a_video(unrain, tmp_path):
    for index, frame in zip((8, 9, 10), RAINY, strict=False):
        save_image(tmp_path / "frames" / f"{index}.png", frame)
    unrain("frames", "--frames", "--fps", 24, "-o", "a.mkv", *NO_CHANGE)
    assert np.array_equal(read_rgb_frames("a.mkv"), RAINY[:3])
    assert av.open("a.mkv").streams.video[0].average_rate == 24
    unrain("frames/%d.png", "-o", "out/%02d.png", *NO_CHANGE)
    assert sorted(path.stem for path in Path("out").iterdir()) == ["08", "09", "10"]
    assert "already exists" in unrain("frames/%d.png", "-o", "out/%02d.png", status=1).err
    assert "replace an input" in unrain("frames/%d.png", "-o", "frames/%d.png", status=1).err
    assert "only to an image sequence" in unrain("a.mkv", "--fps", 24, status=2).err
    Path("frames/9.png").unlink()
    assert "1 frame(s) missing" in unrain("frames/%d.png", "-o", "b.mkv", *NO_CHANGE, status=1).err


@pytest.mark.parametrize("suffix", ["mp4", "ts"])
def test_a_still_equals_that_frame_of_the_full_result(unrain, tmp_path, suffix):
    frames = add_rain(make_panning_clip(48, 48, 64))
    input_path = write_video(tmp_path / f"a.{suffix}", frames, gop_size=4)
    unrain(input_path, "-o", "full.mkv", "--codec", "ffv1", "--force-veil")
    unrain(input_path, "-o", "still.png", "--start", "00:00:01:20", "--force-veil")
    assert np.array_equal(load_image("still.png"), read_rgb_frames("full.mkv")[45])
    assert not np.array_equal(load_image("still.png"), read_rgb_frames(input_path)[45])


def test_a_still_of_a_rotated_video_is_upright(unrain, tmp_path):
    def rotate(_, stream):
        stream.set_display_rotation(90)

    write_video(tmp_path / "a.mkv", [np.rot90(RAINY[0], -1).copy()], "ffv1", "bgr0", prepare=rotate)
    unrain("a.mkv", "-o", "a.png", *NO_CHANGE)
    assert np.array_equal(load_image("a.png"), RAINY[0])
    assert Image.open("a.png").getexif().get(274, 1) == 1


def test_the_rain_layer_is_the_input_minus_the_result(unrain, tmp_path):
    write_video(tmp_path / "a.mkv", RAINY, "ffv1", "bgr0")
    unrain("a.mkv", "--rain-layer", "rain.mkv", "--veil", 0)
    layer = np.array(read_rgb_frames("rain.mkv"))
    assert layer.any()
    assert np.array_equal(layer, (np.int16(RAINY) - read_rgb_frames("a.unrain.mkv")).clip(0))
    assert len(decode_video("rain.mkv")) == 6

    unrain(save_image(tmp_path / "a.png", RAINY[0]), "--rain-layer", "rain.png", "--veil", 0)
    expected = (np.int16(RAINY[0]) - load_image("a.unrain.png")).clip(0)
    assert np.array_equal(load_image("rain.png"), expected)


@pytest.mark.parametrize(
    ("layer", "status", "expected"),
    [
        ("a.mp4", 1, "replace an input"),
        ("b.mp4", 2, "another video"),
        ("c.png", 2, "another video"),
    ],
)
def test_an_invalid_rain_layer_path(unrain, layer, status, expected):
    arguments = make_video("a.mp4"), "-o", "b.mp4", "--overwrite", "--rain-layer", layer
    assert expected in unrain(*arguments, status=status).err
