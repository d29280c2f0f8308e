"""Errors keep their type and cause, and the API leaves Pillow's settings unchanged."""

import subprocess
import sys

import pytest
from samples import make_rainy_image, save_image

from unrain import Derainer, InputError, OutputError
from unrain.pipeline.engine import Engine


@pytest.mark.parametrize("options", [[], ["--verbose"]])
def test_unexpected_error_keeps_its_type(options, unrain, tmp_path, monkeypatch, caplog):
    monkeypatch.setattr(Engine, "derain", lambda *arguments: 1 / 0)
    path = save_image(tmp_path / "a.png", make_rainy_image())
    assert "a.png: ZeroDivisionError" in unrain(path, *options, status=1).err
    assert ("Traceback" in caplog.text) == bool(options)


def test_decoder_error_is_the_cause_of_the_input_error(tmp_path):
    path = save_image(tmp_path / "a.png", make_rainy_image())
    path.write_bytes(path.read_bytes()[:200])
    with pytest.raises(InputError) as raised:
        Derainer()(path)
    assert isinstance(raised.value.__cause__, OSError)


def test_api_error_names_the_parameter(tmp_path):
    path = save_image(tmp_path / "a.png", make_rainy_image())
    (tmp_path / "b.png").touch()
    with pytest.raises(OutputError, match="overwrite=True"):
        Derainer().file(path, tmp_path / "b.png")


def test_api_leaves_the_pillow_limit_and_warning_filters_unchanged(tmp_path):
    script = """
import sys, warnings
from PIL import Image
Image.MAX_IMAGE_PIXELS = 100
import unrain
unrain.derain(sys.argv[1])
assert Image.MAX_IMAGE_PIXELS == 100
assert all(entry[2] is not Image.DecompressionBombWarning for entry in warnings.filters)
"""
    path = save_image(tmp_path / "a.png", make_rainy_image())
    subprocess.run([sys.executable, "-c", script, path], check=True)
