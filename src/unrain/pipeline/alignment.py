"""Optical flow, scene cuts, and neighbors warped onto a frame, for inference and training.

Flow is estimated at a quarter of the size or less, and only between consecutive frames. Farther
neighbors are reached by chaining those flows.
"""

from collections.abc import Sequence
from threading import Lock

import cv2
import numpy as np

from unrain.core.arrays import PixelArray
from unrain.core.model_spec import ModelSpec
from unrain.pipeline.flow_refinement import estimate_residual_flow

FLOW_SIZE = 480  # the longest edge at which flow is estimated
MIN_FLOW_SIZE = 16  # DIS needs room for its patches
DUPLICATE_THRESHOLD = 0.12
SCENE_CUT_THRESHOLD = 0.35
# 8-bit levels added to an image's contrast, so that noise on a flat image is not a cut
CONTRAST_FLOOR = 8.0


class BidirectionalFlow:
    """The flow between two consecutive frames from `downscale_for_flow`.

    Each direction is computed on first use, since frames without rain need few of them.
    """

    def __init__(self, earlier: PixelArray, later: PixelArray) -> None:
        self._frames = {1: (earlier, later), -1: (later, earlier)}
        self._locks = {1: Lock(), -1: Lock()}
        self._flows: dict[int, PixelArray] = {}

    def get_flow(self, direction: int) -> PixelArray:
        """Returns (h, w, 2) in downscaled pixels: forward for `direction` 1, backward for -1."""
        with self._locks[direction]:
            if direction not in self._flows:
                self._flows[direction] = _compute_dis_flow(*self._frames[direction])
            return self._flows[direction]


def downscale_for_flow(luma: PixelArray, gain: float = 1.0) -> PixelArray:
    """Returns the 8-bit image to estimate flow on. `gain` scales `luma` (H, W) to 0..255."""
    height, width = luma.shape[:2]
    factor = max(4, max(height, width) / FLOW_SIZE)
    size = max(MIN_FLOW_SIZE, round(width / factor)), max(MIN_FLOW_SIZE, round(height / factor))
    # A horizontal minimum filter removes the streaks first. Flow would follow them, which in heavy
    # rain costs 3 dB.
    luma = cv2.erode(luma, np.ones((1, int(factor) | 1), np.uint8))
    return cv2.convertScaleAbs(cv2.resize(luma, size, interpolation=cv2.INTER_AREA), alpha=gain)


def estimate_flow(earlier: PixelArray, later: PixelArray) -> BidirectionalFlow | None:
    """Returns the flow between two frames from `downscale_for_flow`, or None at a scene cut."""
    flow = BidirectionalFlow(earlier, later)
    is_cut = (
        compute_mismatch(earlier, later) > SCENE_CUT_THRESHOLD
        and compute_mismatch(earlier, _remap(later, flow.get_flow(1))) > SCENE_CUT_THRESHOLD
    )
    return None if is_cut else flow


def compute_mismatch(frame: PixelArray, warped: PixelArray) -> float:
    """Returns the mean difference of two 8-bit images, as a fraction of their contrast."""
    # Streaks are bright and narrow, so a minimum filter keeps heavy rain from looking like a cut.
    frame, warped = (cv2.erode(image, np.ones((5, 5), np.uint8)) for image in (frame, warped))
    contrast = sum(cv2.meanStdDev(image)[1].item() for image in (frame, warped)) / 2
    return float(cv2.norm(frame, warped, cv2.NORM_L1) / frame.size / (contrast + CONTRAST_FLOOR))


def warp_neighbors(
    frames: Sequence[PixelArray],
    flows: Sequence[BidirectionalFlow | None],
    center_index: int,
    past_count: int,
    future_count: int,
    *,
    aligned: bool = True,
    refine_flow: bool = False,
    gain: float = 1.0,
) -> list[PixelArray]:
    """Returns `past_count` frames, frame `center_index` and `future_count` frames, aligned to it.

    `flows[i]` joins frames i and i + 1. A frame beyond a cut or an end is replaced by its mirror
    image in time, or else by the nearest frame of the shot. `gain` scales `frames` to 0..255.
    """
    warped = {0: frames[center_index]}
    for direction, radius in ((-1, past_count), (1, future_count)):
        flow = None
        for offset in range(direction, direction * (radius + 1), direction):
            index = center_index + offset
            bidirectional_flow = (
                flows[index - (direction > 0)] if 0 <= index < len(frames) else None
            )
            if bidirectional_flow is None:
                break
            step = bidirectional_flow.get_flow(direction)
            flow = step if flow is None else flow + _remap(step, flow)
            reference = frames[center_index] if refine_flow else None
            warped[offset] = (
                _warp(frames[index], flow, reference, gain) if aligned else frames[index]
            )

    def get_substitute_offset(offset: int) -> int:
        others = [other for other in warped if other] or [0]
        return min(others, key=lambda other: (abs(abs(other) - abs(offset)), abs(other - offset)))

    return [
        warped[offset and get_substitute_offset(offset)]
        for offset in range(-past_count, future_count + 1)
    ]


def get_history_length(model_spec: ModelSpec) -> int:
    """Returns how many past frames `build_input_window` may use, if each is shown thrice."""
    return 3 * model_spec.past_frame_count if model_spec.aligned else model_spec.past_frame_count


def build_input_window(
    frames: Sequence[PixelArray],
    flows: Sequence[BidirectionalFlow | None],
    center_index: int,
    model_spec: ModelSpec,
    gain: float = 1.0,
) -> list[PixelArray]:
    """Returns the input frames of a model whose first output frame is `frames[center_index]`.

    `flows[i]` joins frames i and i + 1, and `gain` scales `frames` to 0..255.
    """
    future_count = model_spec.output_frame_count - 1 + model_spec.future_frame_count
    if model_spec.aligned:
        first, last = (
            max(0, center_index - get_history_length(model_spec)),
            center_index + future_count,
        )
        frames, flows, center_index = _drop_duplicate_frames(
            frames[first : last + 1], flows[first:last], center_index - first
        )
    past_count, aligned, refine_flow = (
        model_spec.past_frame_count,
        model_spec.aligned,
        model_spec.refine_flow,
    )
    return warp_neighbors(
        frames,
        flows,
        center_index,
        past_count,
        future_count,
        aligned=aligned,
        refine_flow=refine_flow,
        gain=gain,
    )


def _drop_duplicate_frames(
    frames: Sequence[PixelArray], flows: Sequence[BidirectionalFlow | None], center_index: int
) -> tuple[Sequence[PixelArray], Sequence[BidirectionalFlow | None], int]:
    """Keeps one of each run of duplicate frames, whose equal streaks would look like scenery.

    A duplicate changes far less than the frame with the second largest change. So two neighbors
    always remain, and neither a static scene nor a single keyframe in it is affected.
    """
    changes = {
        link: cv2.norm(frames[link], frames[link + 1], cv2.NORM_L1)
        for link, flow in enumerate(flows)
        if flow
    }
    if len(changes) < 3:
        return frames, flows, center_index
    threshold = DUPLICATE_THRESHOLD * sorted(changes.values())[-2]
    links = [link for link in range(len(flows)) if changes.get(link, threshold) >= threshold]
    kept_index = sum(link < center_index for link in links)
    kept = [frames[0], *(frames[link + 1] for link in links)]
    kept[kept_index] = frames[center_index]
    return kept, [flows[link] for link in links], kept_index


def _compute_dis_flow(source: PixelArray, target: PixelArray) -> PixelArray:
    dis = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_FAST)
    dis.setFinestScale(0)
    dis.setPatchStride(6)
    dis.setGradientDescentIterations(8)
    dis.setVariationalRefinementIterations(5)
    dis.setVariationalRefinementAlpha(100)  # smoother than the preset, since rain is noise to it
    return dis.calc(source, target, None)  # type: ignore[call-overload]


def _remap(
    image: PixelArray, flow: PixelArray, interpolation: int = cv2.INTER_LINEAR
) -> PixelArray:
    mode = interpolation | cv2.WARP_RELATIVE_MAP
    return cv2.remap(image, flow, None, mode, borderMode=cv2.BORDER_REPLICATE)


def _warp(
    frame: PixelArray, flow: PixelArray, reference: PixelArray | None, gain: float
) -> PixelArray:
    """Warps `frame` by `flow`. With a `reference` frame, refines the flow and warps again."""
    height, width = frame.shape[:2]
    scale = np.array([width / flow.shape[1], height / flow.shape[0]], np.float32)
    flow = cv2.resize(flow * scale, (width, height))
    warped = _remap(frame, flow, cv2.INTER_CUBIC)
    if reference is None:
        return warped
    return _remap(frame, flow + estimate_residual_flow(reference, warped, gain), cv2.INTER_CUBIC)
