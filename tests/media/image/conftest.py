import pytest

from unrain.core.image import DerainedImage
from unrain.pipeline.engine import Engine


@pytest.fixture
def darkening_engine(monkeypatch):
    """Replaces the model by one that halves the top eight rows of the upright image."""

    def darken_top_rows(_engine, image):
        plane = image.planes[0].copy()
        plane[:8] //= 2
        return DerainedImage((plane,), image.color_encoding, 1.0)

    monkeypatch.setattr(Engine, "derain", darken_top_rows)
