"""Derains a video frame by frame. Results come out in order, a fixed number of frames later.

Rain and veil are estimated on probe frames: every `PROBE_INTERVAL`th frame, and the first of each
shot. A frame uses the mean of its shot's recent probes. So a result depends only on a bounded range
of frames, and a resumed or distributed run gives the same pixels as an uninterrupted one.
"""

import math
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import Future
from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise
from operator import itemgetter

import numpy as np

from unrain.core.arrays import PixelArray
from unrain.core.image import DerainedImage, ImageView, PlanarImage
from unrain.pipeline.alignment import (
    BidirectionalFlow,
    build_input_window,
    downscale_for_flow,
    estimate_flow,
    get_history_length,
)
from unrain.pipeline.engine import Engine, FramePrediction
from unrain.pipeline.rain_detection import RainEvidence, average_evidence
from unrain.pipeline.veil import VeilEstimate, aggregate_veil_estimates

PIXELS_IN_FLIGHT = 2**24  # two 4K frames
PROBE_INTERVAL, PROBE_WINDOW = 8, 32  # frames between probes; frames for which a probe counts
# A shot's first probe is blind if the frames after it are duplicates. This frame's replaces it.
REPROBE_POSITION = 3


@dataclass(frozen=True)
class _BufferedFrame:
    index: int  # counted from the first frame that was fed
    image: PlanarImage
    view: ImageView
    flow_input: PixelArray
    flow_future: Future[BidirectionalFlow | None] | None  # between the previous frame and this one

    def get_flow(self) -> BidirectionalFlow | None:
        return self.flow_future.result() if self.flow_future else None


@dataclass(frozen=True)
class _Probe:
    index: int
    starts_shot: bool
    evidence: list[RainEvidence]  # for each scale


class FrameProcessor:
    """With `overlap`, several frames are processed at once, which is faster but adds latency."""

    def __init__(self, engine: Engine, *, overlap: bool) -> None:
        self._engine, self._overlap = engine, overlap
        self._model = engine.video_model
        self._spec = spec = self._model.model_spec
        self._history_length = max(REPROBE_POSITION + 1, get_history_length(spec))
        future_count = 0 if engine.settings.causal else spec.future_frame_count
        self._lookahead = spec.output_frame_count + future_count  # frames needed to start on one
        self._window: deque[_BufferedFrame] = deque(maxlen=self._history_length + self._lookahead)
        self._waiting_count = 0  # frames at the window's end that have not been started
        self._probes: deque[Future[list[_Probe]]] = deque(maxlen=PROBE_WINDOW)
        self._pending: deque[tuple[list[_BufferedFrame], Future[list[FramePrediction]]]] = deque()
        self._veil_estimates: dict[int, VeilEstimate] = {}  # by frame index

    def get_required_frames(self, index: int) -> range:
        """Returns the frames to feed to a new processor for the result of `index` to be exact."""
        # A probe's veil estimate uses streaks, which depend on the probes before it.
        first = max(0, index - 2 * PROBE_WINDOW - self._history_length)
        first -= first % math.lcm(PROBE_INTERVAL, self._spec.output_frame_count)
        return range(first, index + self._lookahead)

    def feed(self, image: PlanarImage) -> list[DerainedImage]:
        """Takes the next frame and returns the results that are due."""
        view = image.get_view(self._spec.color_space)
        luma = view if view.pixels.ndim == 2 else image.get_view("luma")
        flow_input, flow_future = downscale_for_flow(luma.pixels, 255 * luma.gain), None
        last = self._window[-1] if self._window else None
        if (
            last
            and last.image.shape == image.shape
            and last.image.color_encoding is image.color_encoding
        ):
            flow_future = self._engine.pool.submit(estimate_flow, last.flow_input, flow_input)
        index = last.index + 1 if last else 0
        self._window.append(_BufferedFrame(index, image, view, flow_input, flow_future))
        self._waiting_count += 1
        if self._waiting_count == self._lookahead:
            self._start_next()
        max_pending = min(
            self._engine.threads + 1,
            PIXELS_IN_FLIGHT // self._spec.output_frame_count // luma.pixels.size,
        )
        return self._collect(max_pending=max_pending if self._overlap else 0)

    def flush(self) -> list[DerainedImage]:
        """Ends the video and returns the remaining results. The next frame starts a new video."""
        results = []
        while self._waiting_count:
            self._start_next()
            results += self._collect(max_pending=1)
        self._window.clear()
        self._probes.clear()
        return results + self._collect(max_pending=0)

    def _start_next(self) -> None:
        # A task waits only for tasks that entered the pool before it, so none can deadlock.
        frames, start = list(self._window), len(self._window) - self._waiting_count
        stop = min(start + self._spec.output_frame_count, len(frames))
        self._waiting_count -= stop - start
        self._probes.append(self._engine.pool.submit(self._probe, frames, start, stop))
        task = self._engine.pool.submit(self._predict, frames, start, stop, list(self._probes))
        self._pending.append((frames[start:stop], task))

    def _probe(self, frames: list[_BufferedFrame], start: int, stop: int) -> list[_Probe]:
        probes = []
        for first, _ in _split_at_cuts(frames, start, stop):
            frame = frames[first]
            position = _get_shot_position(frames, first)
            # With `causal`, the first frame of a shot has no neighbor, so the second is probed.
            starts_shot = position in (0, int(self._engine.settings.causal), REPROBE_POSITION)
            is_due = starts_shot or frame.index % PROBE_INTERVAL < self._spec.output_frame_count
            if is_due and not self._is_isolated(frames, first):
                evidence = self._engine.detect_rain(self._model, self._build_views(frames, first))
                probes.append(_Probe(frame.index, starts_shot, evidence))
        return probes

    def _predict(
        self,
        frames: list[_BufferedFrame],
        start: int,
        stop: int,
        probe_futures: list[Future[list[_Probe]]],
    ) -> list[FramePrediction]:
        predictions = []
        all_probes = [probe for future in probe_futures for probe in future.result()]
        for first, end in _split_at_cuts(frames, start, stop):
            frame = frames[first]
            if self._is_isolated(frames, first):
                predictions.append(self._engine.predict_image(frame.image))
                continue
            probes: list[_Probe] = []
            for probe in all_probes:
                if probe.index <= frame.index:
                    probes = [probe] if probe.starts_shot else [*probes, probe]
            weights = _weigh_probes([probe.index for probe in probes], frame.index)
            scales = zip(*(probe.evidence for probe in probes), strict=True)
            predictions += self._engine.predict_frames(
                self._model,
                [each.image for each in frames[first:end]],
                partial(self._build_views, frames, first),
                [average_evidence(evidence, weights) for evidence in scales],
                with_veil=probes[-1].index == frame.index,
            )
        return predictions

    def _is_isolated(self, frames: list[_BufferedFrame], index: int) -> bool:
        """Returns whether the model needs neighbors and `frames[index]` has none in its shot."""
        flows = (frame.get_flow() for frame in frames[index : index + 2])
        return self._spec.frame_count > 1 and not any(flows)

    def _build_views(self, frames: list[_BufferedFrame], index: int) -> list[ImageView]:
        view, flows = frames[index].view, [frame.get_flow() for frame in frames[1:]]
        frame_pixels = [frame.view.pixels for frame in frames]
        window = build_input_window(frame_pixels, flows, index, self._spec, 255 * view.gain)
        return [replace(view, pixels=pixels) for pixels in window]

    def _collect(self, max_pending: int) -> list[DerainedImage]:
        results = []
        while len(self._pending) > max_pending:
            frames, task = self._pending.popleft()
            for frame, prediction in zip(frames, task.result(), strict=True):
                self._veil_estimates = estimates = {
                    index: estimate
                    for index, estimate in self._veil_estimates.items()
                    if frame.get_flow() and frame.index - index < PROBE_WINDOW
                }
                if prediction.veil_estimate:
                    estimates[frame.index] = prediction.veil_estimate
                weights = _weigh_probes(list(estimates), frame.index)
                veil = aggregate_veil_estimates(list(estimates.values()), weights)
                results.append(self._engine.compose_frame(frame.image, prediction, veil))
        return results


def _split_at_cuts(frames: list[_BufferedFrame], start: int, stop: int) -> list[tuple[int, int]]:
    """Returns the start and stop index of each shot in `frames[start:stop]`."""
    cuts = (index for index in range(start + 1, stop) if not frames[index].get_flow())
    return list(pairwise([start, *cuts, stop]))


def _get_shot_position(frames: list[_BufferedFrame], index: int) -> int:
    """Returns how many of `frames` before `index` are in the same shot."""
    return next((count for count in range(index) if not frames[index - count].get_flow()), index)


def _weigh_probes(probe_indices: Sequence[int], index: int) -> list[float]:
    """Returns weights for frame `index`. Each fades in and out, so that no step is visible."""
    ages = (index - probe_index for probe_index in probe_indices)
    return [max(0, min(age + 1, PROBE_INTERVAL, PROBE_WINDOW - age)) for age in ages]


class InterlacedFrameProcessor:
    """A `FrameProcessor` for interlaced frames.

    The two fields show different moments, so each is processed as its own video.
    """

    def __init__(self, engine: Engine, *, overlap: bool) -> None:
        self._fields = (
            FrameProcessor(engine, overlap=overlap),
            FrameProcessor(engine, overlap=overlap),
        )
        self.get_required_frames = self._fields[0].get_required_frames

    def feed(self, image: PlanarImage) -> list[DerainedImage]:
        top, bottom = (
            processor.feed(image.map_planes(itemgetter(slice(row, None, 2))))
            for row, processor in enumerate(self._fields)
        )
        return list(map(_interleave_fields, top, bottom, strict=False))

    def flush(self) -> list[DerainedImage]:
        return list(
            map(
                _interleave_fields, *(processor.flush() for processor in self._fields), strict=False
            )
        )


def _interleave_fields(top: DerainedImage, bottom: DerainedImage) -> DerainedImage:
    planes = []
    for even, odd in zip(top.planes, bottom.planes, strict=True):
        plane = np.concatenate([even, odd])
        plane[0::2], plane[1::2] = even, odd
        planes.append(plane)
    return DerainedImage(tuple(planes), top.color_encoding, max(top.rain_level, bottom.rain_level))


def process_frames[Tag](
    processor: FrameProcessor | InterlacedFrameProcessor, frames: Iterable[tuple[Tag, PlanarImage]]
) -> Iterator[tuple[Tag, DerainedImage]]:
    """Feeds all `frames` to `processor`, and yields each result with the tag of its frame."""
    tags: deque[Tag] = deque()
    for tag, image in frames:
        tags.append(tag)
        for result in processor.feed(image):
            yield tags.popleft(), result
    for result in processor.flush():
        yield tags.popleft(), result
