"""Tiling and padding."""

from functools import cache

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from samples import add_rain, make_background, make_panning_clip

from unrain.core.image import ImageView, PlanarImage
from unrain.pipeline.tiling import predict_tiled
from unrain.runtime.loader import load_model

load_bundled_model = cache(lambda name: load_model(name, "cpu", 1))


@given(
    st.sampled_from(["photo", "video"]),
    st.integers(1, 330),
    st.integers(1, 330),
    st.integers(90, 200),
)
def test_tiled_output_equals_untiled_output(name, height, width, tile_size):
    model = load_bundled_model(name)
    frames = add_rain(make_panning_clip(model.model_spec.frame_count, height, width))
    views = [
        PlanarImage.from_array(frame).get_view(model.model_spec.color_space) for frame in frames
    ]
    whole, tiled = (
        predict_tiled(model, views, tile_size=1000),
        predict_tiled(model, views, tile_size=tile_size),
    )
    assert whole.shape == (model.model_spec.channel_count, height, width)
    assert np.abs(whole - tiled).max() < 0.01 / 255


@given(st.integers(1, 60), st.integers(1, 60))
def test_padding_preserves_pixel_positions(height, width):
    class Echo:
        model_spec, batch_pixels = load_bundled_model("photo").model_spec, 9999

        def predict_streaks(self, frames, descriptor):
            assert frames.shape[2] % 8 == frames.shape[3] % 8 == 0
            return frames

    pixels = make_background(height, width)
    assert np.array_equal(
        predict_tiled(Echo(), [ImageView(pixels)], tile_size=16), pixels.transpose(2, 0, 1)
    )
