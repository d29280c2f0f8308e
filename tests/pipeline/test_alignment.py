"""Optical flow and warping."""

from itertools import pairwise
from types import SimpleNamespace

import numpy as np
import pytest
from msgspec.structs import replace
from samples import add_rain, make_panning_clip

from unrain.core.model_spec import ModelSpec
from unrain.pipeline.alignment import (
    build_input_window,
    downscale_for_flow,
    estimate_flow,
    warp_neighbors,
)


def test_neighbors_are_warped_onto_the_frame():
    frames = [frame[..., 1].copy() for frame in make_panning_clip(15, 160, 200)[::3]]
    flows = [
        estimate_flow(downscale_for_flow(a), downscale_for_flow(b)) for a, b in pairwise(frames)
    ]
    inner = np.s_[16:-16, 16:-16]
    for raw, warped in zip(frames, warp_neighbors(frames, flows, 2, 2, 2), strict=True):
        errors = [
            np.abs(each[inner] - frames[2][inner].astype(int)).mean() for each in (raw, warped)
        ]
        assert errors[1] <= errors[0] / 4


@pytest.mark.parametrize(("kind", "white"), [(np.uint8, 255), (np.uint16, 1023), (np.float32, 1)])
def test_refinement_corrects_half_pixel_flow_error(kind, white):
    ground_truth = make_panning_clip(3, 160, 200)
    model_spec = ModelSpec("luma", 1, 1, True, 1, 0, 0)

    def error(refined):
        lumas, truths = (
            [(frame[..., 1] * (white / 255)).astype(kind) for frame in frames]
            for frames in (
                [ground_truth[0], add_rain(ground_truth)[1], ground_truth[2]],
                ground_truth,
            )
        )
        flows = [
            estimate_flow(*(downscale_for_flow(f[..., 1].copy()) for f in two))
            for two in pairwise(ground_truth)
        ]
        off = [
            SimpleNamespace(get_flow=lambda sign, flow=flow: flow.get_flow(sign) + 0.12 * sign)
            for flow in flows
        ]
        seen = build_input_window(
            lumas, off, 1, replace(model_spec, refine_flow=refined), 255 / white
        )
        assert np.array_equal(seen[1], lumas[1])
        return np.abs(np.array(seen[::2], float) - truths[1])[:, 16:-16, 16:-16].mean()

    assert error(True) < 0.6 * error(False)


def test_heavy_rain_on_flat_scene_is_not_a_scene_cut():
    flat = [np.full((120, 160, 3), 20, np.uint8)] * 2
    first, second = (frame[..., 0].copy() for frame in add_rain(add_rain(flat), seed=1))
    assert estimate_flow(downscale_for_flow(first), downscale_for_flow(second))
