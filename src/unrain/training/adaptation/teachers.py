"""Dual-Rain's two EMA teachers, which pseudo-label real rain for any video network."""

import copy
from collections.abc import Sequence

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor, nn
from torch.nn import functional

from unrain.core.model_spec import ModelSpec
from unrain.networks.model import DerainNetwork
from unrain.training.adaptation.rainmix import apply_easy_augmentation, apply_hard_augmentation
from unrain.training.losses.objective import (
    PseudoLabeledBatch,
    derain_batch,
    select_supervised_frames,
)
from unrain.training.recipe import Recipe, TeacherConfig

VIEW_MARGIN = 4  # pixels by which an unlabeled crop exceeds `crop_size`, for the views to shift in
TEMPORAL_VIEW_MARGIN = 2  # the same in frames
MEDIAN_EXCESS_THRESHOLD = 1.5 / 255  # about the noise that remains in the mean of 3x3 pixels


def get_temporal_margin(model_spec: ModelSpec) -> int:
    """Returns the number of frames by which an unlabeled crop exceeds the window of `model_spec`.

    An aligned window predicts only its center frame, so windows at other times do not overlap it.
    """
    return 0 if model_spec.aligned else TEMPORAL_VIEW_MARGIN


def compute_pseudo_labels(
    views: Sequence[Tensor], teacher_config: TeacherConfig
) -> tuple[Tensor, Tensor]:
    """Returns the pseudo-label and its boolean mask, both (N, C, H, W).

    `views` holds each teacher's predictions (V, N, C, H, W) in [0, 1]. A pixel is kept where each
    teacher's variance and the teachers' difference are under the thresholds in `teacher_config`.
    The paper compares the assertive teacher with the mean, which equals comparing either teacher.
    """
    predictions = torch.stack([each.mean(0) for each in views])
    pseudo_label = predictions.mean(0)
    # `Tensor.var` along the first axis is ten times slower on a CPU.
    variances = (torch.stack(list(views)) - predictions[:, None]).square().mean(1)
    confident = variances < teacher_config.max_view_variance
    return pseudo_label, confident.all(0) & (
        (predictions[0] - pseudo_label).abs() < teacher_config.max_teacher_difference
    )


class Teachers(nn.Module):
    """Exponential moving averages of `student`, one for each of the recipe's `ema_rates`."""

    def __init__(self, student: DerainNetwork, recipe: Recipe) -> None:
        super().__init__()
        self.recipe, self.teacher_config = recipe, recipe.teachers
        self.models = nn.ModuleList(copy.deepcopy(student) for _ in self.teacher_config.ema_rates)
        self.requires_grad_(False)

    @torch.no_grad()
    def update_ema(self, student: DerainNetwork) -> None:
        """Moves each teacher toward `student` by its EMA rate (Eqs. 1 and 2)."""
        for teacher, rate in zip(self.models, self.teacher_config.ema_rates, strict=True):
            for teacher_parameter, student_parameter in zip(
                teacher.parameters(), student.parameters(), strict=True
            ):
                teacher_parameter.lerp_(student_parameter, rate)

    @torch.no_grad()
    def build_pseudo_labeled_batch(self, unlabeled: Tensor, rng: Generator) -> PseudoLabeledBatch:
        """Returns the student's inputs, their pseudo-labels and the mask, augmented with `rng`.

        `unlabeled` (N, C, H, W) in [0, 1] holds crops from `UnlabeledClipDataset`. Their channels
        are a window with its temporal margin, followed by the masked temporal median of each
        supervised frame.
        """
        network: DerainNetwork = self.models[0]  # type: ignore[assignment]
        model_spec = network.model_spec
        channel_margin = get_temporal_margin(model_spec) * model_spec.channel_count
        frames, median = unlabeled.tensor_split(
            [model_spec.input_channel_count + channel_margin], 1
        )
        views = [self._predict_views(teacher, frames) for teacher in self.models]  # type: ignore[arg-type]
        # The student sees the last window. The rows, columns and frames at its end, which some
        # view does not cover, are masked out.
        frames, median = (
            part[:, channel_margin:, VIEW_MARGIN:, VIEW_MARGIN:] for part in (frames, median)
        )
        supervised_frames = select_supervised_frames(network, frames)
        pseudo_label = supervised_frames.clone()
        mask = torch.zeros_like(supervised_frames, dtype=torch.bool)
        overlap = np.s_[:, : mask.shape[1] - channel_margin, :-VIEW_MARGIN, :-VIEW_MARGIN]
        pseudo_label[overlap], mask[overlap] = compute_pseudo_labels(views, self.teacher_config)
        if self.teacher_config.use_temporal_median:
            # Brightness above a static median is rain, even if the teachers miss it.
            excess = functional.avg_pool2d(supervised_frames - median, 3, 1, 1)
            is_rain = (median > 0) & (excess > MEDIAN_EXCESS_THRESHOLD)
            pseudo_label, mask = torch.where(is_rain, median, pseudo_label), mask | (median > 0)

        inputs, pseudo_labels = [], []
        if self.teacher_config.hard_augmentation:
            hard, augmented_labels = self._augment_hard(network, frames, pseudo_label, rng)
            inputs, pseudo_labels = [hard], [augmented_labels]
        if self.teacher_config.easy_augmentation:
            # An aligned window has one label for all of its frames.
            inputs.append(
                apply_easy_augmentation(
                    frames,
                    pseudo_label.repeat(1, frames.shape[1] // pseudo_label.shape[1], 1, 1),
                    rng,
                )
            )
            pseudo_labels.append(pseudo_label)
        inputs, pseudo_labels = inputs or [frames], pseudo_labels or [pseudo_label]
        return PseudoLabeledBatch(
            torch.cat(inputs), torch.cat(pseudo_labels), mask.repeat(len(inputs), 1, 1, 1)
        )

    def _predict_views(self, teacher: DerainNetwork, frames: Tensor) -> Tensor:
        """Returns predictions (V, N, C, H, W) from sliding windows, cropped to their overlap.

        A convolutional network predicts the same in every window, unless the window is shifted off
        its stride, mirrored or reversed in time, so views do all three.
        """
        model_spec, size = teacher.model_spec, frames.shape[2] - VIEW_MARGIN
        temporal_margin, channel_count = get_temporal_margin(model_spec), model_spec.channel_count
        predictions = []
        for view_index in range(self.teacher_config.view_count):
            top = view_index * 3 % (VIEW_MARGIN + 1)
            left = (1 + view_index * 2) % (VIEW_MARGIN + 1)
            first_channel = view_index % (temporal_margin + 1) * channel_count
            window = frames[:, first_channel:, top : top + size, left : left + size]
            window = _flip_view(window[:, : model_spec.input_channel_count], view_index, model_spec)
            prediction = _flip_view(derain_batch(teacher, window), view_index, model_spec)
            channels = slice(
                temporal_margin * channel_count - first_channel, prediction.shape[1] - first_channel
            )
            rows, columns = (slice(VIEW_MARGIN - start, size - start) for start in (top, left))
            predictions.append(prediction[:, channels, rows, columns])
        return torch.stack(predictions)

    def _augment_hard(
        self, network: DerainNetwork, frames: Tensor, pseudo_label: Tensor, rng: Generator
    ) -> tuple[Tensor, Tensor]:
        """Returns `frames` after Eq. 3, and their labels.

        A network that removes the veil itself always gets one, as in the paper. A network with a
        veil network must preserve the veil, so it gets one only with the recipe's
        `veil_probability`, and on its label too.
        """
        channel_count = network.model_spec.channel_count
        windows, labels = (
            part.unflatten(1, (-1, channel_count)).movedim(2, -1).cpu().numpy()
            for part in (frames, pseudo_label)
        )
        veil_probability = self.recipe.rain_distribution.veil_probability if network.veil else 1
        hard_windows, hard_labels = [], []
        for window, label in zip(windows, labels, strict=True):
            veiled = rng.random() < veil_probability
            hard_window, veil = apply_hard_augmentation(window, rng, veiled=veiled)
            hard_windows.append(hard_window)
            hard_labels.append(veil.apply_veil(label) if veil and network.veil else label)
        frames, pseudo_label = (
            torch.from_numpy(np.stack(part)).to(frames).movedim(-1, 2).flatten(1, 2)
            for part in (hard_windows, hard_labels)
        )
        return frames, pseudo_label


def _flip_view(window: Tensor, view_index: int, model_spec: ModelSpec) -> Tensor:
    """Mirrors and time-reverses `window` by the bits of `view_index`. It is its own inverse."""
    if view_index % 2:
        window = window.flip(3)
    if view_index // 2 % 2 and model_spec.past_frame_count == model_spec.future_frame_count:
        window = window.unflatten(1, (-1, model_spec.channel_count)).flip(1).flatten(1, 2)
    return window
