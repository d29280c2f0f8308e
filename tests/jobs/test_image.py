"""A photo without rain is copied, not encoded again."""

import warnings

import pytest
from samples import load_image, make_background, save_image

from unrain import Derainer
from unrain.core.image import DerainedImage
from unrain.pipeline.engine import Engine


@pytest.fixture(autouse=True)
def rain_free_engine(monkeypatch):
    monkeypatch.setattr(
        Engine, "derain", lambda _, image: DerainedImage(image.planes, image.color_encoding, 0.0)
    )


@pytest.mark.parametrize(("input_name", "output_name"), [("a.jpg", "b.jpeg"), ("a.tif", "b.tif")])
def test_photo_without_rain_is_copied(unrain, tmp_path, input_name, output_name):
    path = save_image(tmp_path / input_name, make_background())
    assert "no rain was found, so the file was copied" in unrain(path, "-o", output_name).err
    assert (tmp_path / output_name).read_bytes() == path.read_bytes()
    with warnings.catch_warnings(action="error"):
        assert Derainer().file(path).read_bytes() == path.read_bytes()


@pytest.mark.parametrize(("options", "width"), [(["b.png"], 128), (["b.jpg", "--compare"], 384)])
def test_options_still_apply_to_a_photo_without_rain(unrain, tmp_path, options, width):
    path = save_image(tmp_path / "a.jpg", make_background())
    assert "no rain was found\n" in unrain(path, "-o", *options).err
    assert load_image(options[0]).shape == (96, width, 3)
    assert (tmp_path / options[0]).read_bytes() != path.read_bytes()
