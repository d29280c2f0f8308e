"""Frame order, scene cuts and duplicate frames."""

from functools import cache

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from samples import add_rain, compute_psnr, make_panning_clip

from unrain import Derainer
from unrain.core.veil import Veil

derainer = cache(Derainer)


@given(st.lists(st.sampled_from([(8, 8), (20, 33)]), max_size=14), st.booleans(), st.integers(1, 3))
def test_frame_count_and_order_are_preserved(shapes, causal, threads):
    frames = [np.full((*shape, 3), 15 * index, np.uint8) for index, shape in enumerate(shapes)]
    derain = derainer(causal=causal, threads=threads)
    pulled = list(derain.frames(frames))
    pushed = [result for frame in frames for result in derain.feed(frame)] + derain.flush()
    assert [result.shape for result in pulled] == [frame.shape for frame in frames]
    assert [round(result.mean() / 15) for result in pulled] == list(range(len(frames)))
    assert all(np.array_equal(a, b) for a, b in zip(pulled, pushed, strict=True))


def test_frames_are_not_mixed_across_a_scene_cut():
    veil = Veil(np.full((96, 128), 0.6, np.float32), np.full(3, 0.9, np.float32))
    first, second = (
        add_rain(make_panning_clip(6), veil=veil),
        add_rain(make_panning_clip(6, name="astronaut")),
    )
    derain = derainer().frames
    assert np.array_equal(list(derain(first + second)), [*derain(first), *derain(second)])


@pytest.mark.parametrize("times", [2, 3])
def test_duplicate_frames_are_derained(times):
    ground_truth = make_panning_clip(6)
    rainy, ground_truth = (
        np.repeat(frames, times, axis=0) for frames in (add_rain(ground_truth), ground_truth)
    )
    results, settled = list(derainer().frames(rainy)), slice(2 * times, None)
    assert (
        compute_psnr(results[settled], ground_truth[settled])
        > compute_psnr(rainy, ground_truth) + 7
    )
