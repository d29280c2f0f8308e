"""`--json`, and a photo on standard input and output."""

import io
import json
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from samples import (
    NO_CHANGE,
    decode_video,
    make_panning_clip,
    make_rainy_image,
    save_image,
    write_video,
)

from unrain import derain
from unrain.cli import main


@pytest.fixture
def run_filter(capsysbinary, monkeypatch, tmp_path):
    """Runs the command with bytes on standard input, and returns status, output and messages."""
    monkeypatch.chdir(tmp_path)

    def run(content, *arguments):
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BufferedReader(io.BytesIO(content))))
        with pytest.raises(SystemExit) as stop:
            main(arguments)
        output, messages = capsysbinary.readouterr()
        return stop.value.code, output, messages.decode()

    return run


def test_json_has_one_line_for_each_input(unrain, tmp_path):
    save_image(tmp_path / 'in/a "1"\n.png', make_rainy_image())
    save_image(tmp_path / "in/b.png", make_rainy_image())
    Path("in/c.png").write_text("not an image")
    unrain("in/b.png", "-o", "out/b.gif")
    output = unrain("in", "-o", "out", "--format", "gif", "--json", status=1).out
    done, skipped, failed = sorted(map(json.loads, output.splitlines()), key=lambda x: x["input"])
    assert 0 < done.pop("rain_level") <= 1
    assert done == {
        "input": 'in/a "1"\n.png',
        "output": 'out/a "1"\n.gif',
        "status": "done",
        "warnings": ["the result lacks colors beyond a palette of 256"],
    }
    assert list(skipped.values()) == ["in/b.png", "out/b.gif", "skipped", [], None]
    assert (failed["output"], failed["status"]) == (None, "failed")
    assert "not a photo or video" in failed["error"]


def test_json_reports_a_live_run_and_never_shares_standard_output(run_filter, tmp_path):
    content = write_video(tmp_path / "a.ts", make_panning_clip(2, 32, 48)).read_bytes()
    status, output, _ = run_filter(content, "-", "-o", "b.mkv", "--json", *map(str, NO_CHANGE))
    assert (status, list(json.loads(output).values())[:3]) == (0, ["-", "b.mkv", "done"])
    assert run_filter(content, "-", "--json")[:2] == (2, b"")


@pytest.mark.parametrize(
    ("arguments", "expected_format"),
    [(["-"], "PNG"), (["-", "-o", "-", "--format", "tif"], "TIFF"), (["a.png", "-o", "-"], "PNG")],
)
def test_photo_goes_to_standard_output(run_filter, tmp_path, arguments, expected_format):
    content = save_image(tmp_path / "a.png", make_rainy_image()).read_bytes()
    status, output, messages = run_filter(content, *arguments)
    assert (status, messages) == (0, "")
    with Image.open(io.BytesIO(output)) as image:
        assert image.format == expected_format
        assert np.array_equal(image, derain(make_rainy_image()))


def test_photo_on_standard_input_goes_to_a_file(run_filter, tmp_path):
    content = save_image(tmp_path / "a.png", make_rainy_image()).read_bytes()
    status, output, _ = run_filter(content, "-", "-o", "b.bmp", "--json")
    assert (status, list(json.loads(output).values())[:3]) == (0, ["-", "b.bmp", "done"])
    assert np.array_equal(Image.open("b.bmp"), derain(make_rainy_image()))


def test_mjpeg_on_standard_input_is_not_taken_for_one_photo(run_filter, tmp_path):
    content = save_image(tmp_path / "a.jpg", make_rainy_image(32, 48)).read_bytes()
    status, output, messages = run_filter(3 * content, "-")
    assert (status, output) == (2, b"")
    assert "MJPEG" in messages
    assert run_filter(3 * content, "-", "-o", "b.mkv")[0] == 0
    assert len(decode_video("b.mkv")) == 3


def test_truncated_photo_on_standard_input_gives_no_output(run_filter, tmp_path):
    content = save_image(tmp_path / "a.jpg", make_rainy_image()).read_bytes()
    status, output, messages = run_filter(content[:-600], "-")
    assert (status, output) == (1, b"")
    assert messages.startswith("unrain: -: the photo is damaged")
