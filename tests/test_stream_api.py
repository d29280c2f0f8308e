"""`Derainer.stream`, BGR arrays, and the example that feeds a detector."""

import json
import runpy
import threading
from pathlib import Path

import numpy as np
import pytest
from samples import (
    add_rain,
    make_background,
    make_panning_clip,
    make_rainy_image,
    save_image,
    write_video,
)

import unrain
from unrain import Derainer, derain


def test_stream_yields_each_frame_with_its_timestamp_and_rain_layer(tmp_path):
    frames, timestamps = add_rain(make_panning_clip(5)), [10, 11, 12, 14, 20]
    path = write_video(tmp_path / "a.mkv", frames, "ffv1", "bgr0", timestamps=timestamps)
    results = list(Derainer().stream(path))
    assert [each.timestamp for each in results] == pytest.approx([0, 0.04, 0.08, 0.16, 0.4])
    assert np.array_equal([each.image for each in results], list(Derainer().frames(frames)))
    assert np.array_equal([each.image + each.rain_layer for each in results], frames)
    assert all(0 < each.rain_level <= 1 and each.rain_layer.mean() > 0.5 for each in results)


def test_stream_of_a_photo_has_one_frame_whose_rain_layer_ignores_drawing(tmp_path):
    rainy = make_rainy_image()
    (frame,) = Derainer(bgr=True).stream(save_image(tmp_path / "a.png", rainy))
    assert np.array_equal(frame.image[..., ::-1], derain(rainy))
    frame.image[:] = 0
    assert np.array_equal(frame.rain_layer[..., ::-1], rainy.astype(int) - derain(rainy))


def test_closing_a_stream_stops_its_reader(tmp_path):
    path = write_video(tmp_path / "a.mp4", make_panning_clip(40, 32, 48))
    stream = Derainer(streaks=0, veil=0).stream(path)
    next(stream)
    (reader,) = [each for each in threading.enumerate() if "_read_source" in each.name]
    stream.close()
    assert not reader.is_alive()


def test_stream_errors_name_no_command_line_option(tmp_path):
    path = write_video(tmp_path / "a.mp4", make_panning_clip(2, 32, 48))
    with pytest.raises(unrain.UsageError, match=r"^input size big"):
        next(Derainer().stream(path, input_size="big"))
    with pytest.raises(unrain.InputError, match="No such file"):
        next(Derainer().stream(tmp_path / "missing.mp4"))


def test_bgr_arrays_give_the_rgb_result_in_bgr_order():
    rgba = np.dstack([make_rainy_image(), make_background()[..., 0]])
    order = [2, 1, 0, 3]
    assert np.array_equal(derain(rgba[..., order], bgr=True), derain(rgba)[..., order])
    frames = np.stack(add_rain(make_panning_clip(3)))
    actual = np.stack(list(Derainer(bgr=True).frames(frames[..., ::-1])))
    assert np.array_equal(actual[..., ::-1], list(Derainer().frames(frames)))


def test_dir_lists_the_api():
    names = [name for name in dir(unrain) if not name.startswith("_")]
    assert names == unrain.__all__
    assert {"Derainer", "DerainedFrame", "derain"} < set(names)


def test_detector_example_finds_the_object_and_not_the_rain(tmp_path, capsys):
    frames = [make_background() for _ in range(10)]
    for index in range(6, 10):
        frames[index][40:70, 4 * index : 4 * index + 30] = 20, 60, 220
    frames = add_rain(frames)
    path = write_video(tmp_path / "a.mkv", frames, "ffv1", "bgr0")
    example = runpy.run_path(Path(__file__).parents[1] / "examples/detect_motion.py")
    detector = example["MotionDetector"]()
    assert any([detector.detect(frame) for frame in frames[:6]])  # noqa: C419  rain alone triggers it

    example["main"](str(path))
    events = [json.loads(line) for line in capsys.readouterr().out.splitlines()]
    assert [event["timestamp"] for event in events] == pytest.approx([0.24, 0.28, 0.32, 0.36])
    assert events[0]["boxes"] == [pytest.approx([24, 40, 30, 30], abs=8)]  # streaks touch it
