"""Samples rain parameters for a background, and renders the background under that rain."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated

import numpy as np
from msgspec import Meta, Struct
from numpy.random import Generator

from unrain.core.arrays import Float32Array, UInt8Array
from unrain.core.veil import Veil
from unrain.synthesis.camera import Camera, sample_camera
from unrain.synthesis.layers import StreakImage, StreakLayer, sample_image_layers
from unrain.synthesis.sampling import Shape, sample_log_uniform, sample_smooth_noise
from unrain.synthesis.streaks import (
    sample_infrared_layer,
    sample_near_drop_layer,
    sample_procedural_layers,
    sample_sparse_layer,
)
from unrain.synthesis.veil import sample_veil, sample_veil_crop

Probability = Annotated[float, Meta(ge=0, le=1)]


class RainDistribution(Struct, frozen=True, forbid_unknown_fields=True):
    """The probabilities of each kind of synthetic rain."""

    rain_free_probability: Probability = 0.0  # of no streaks at all
    # of streaks from `data.streak_layers`, if there are any, instead of procedural ones
    image_layer_probability: Probability = 0.5
    stacked_probability: Probability = 0.3  # of image layers being stacked, as heavy rain
    # of image layers being added without a veil or camera, as in the benchmarks
    additive_only_probability: Probability = 0.5
    # of procedural rain being a few isolated streaks, as compression leaves of light rain
    sparse_probability: Probability = 0.0
    veil_probability: Probability = 0.3  # of a veil over the scene
    veil_free_targets: bool = False  # the streak network also learns to remove the veil
    large_streak_probability: Probability = 0.2  # of streaks being enlarged
    max_scale: Annotated[float, Meta(ge=1)] = 3.0  # by which streaks are enlarged
    h264_probability: Probability = 0.5  # of a clip being compressed with H.264
    # of sparse rain having the blobs that an infrared camera records
    infrared_blob_probability: Probability = 0.0
    # of sparse rain having large drops close to the lens
    near_drop_probability: Probability = 0.0
    # of streaks persisting for a frame, as after temporal noise reduction
    ghosting_probability: Probability = 0.0


@dataclass(frozen=True)
class RainParameters:
    """What is constant through one clip. Only the positions of the streaks change."""

    streak_layers: Sequence[StreakLayer]
    streak_color: Float32Array | float = 1.0  # the color of a streak
    opacity: float = 0.0  # 0 adds streaks to the scene; 1 lets them hide it
    visibility: Float32Array | float = 1.0  # (H, W): how well the rain is lit
    veil: Veil | None = None
    camera: Camera = Camera()  # noqa: RUF009 (frozen)
    ghosting: float = 0.0  # how much of each streak is left in the next frame
    veil_free_target: bool = False

    def simulate_capture(
        self, background: Float32Array, rng: Generator
    ) -> tuple[UInt8Array, UInt8Array]:
        """Returns the rainy and target frames that the camera records of `background`.

        `background` is (T, H, W, C) in [0, 1].
        """
        recorded = self.camera.simulate_capture(*self.render_radiance(background, rng))
        return recorded[0], recorded[-1]

    def render_radiance(self, background: Float32Array, rng: Generator) -> list[Float32Array]:
        """Returns the rainy and target clips before the camera, or one clip if they are equal."""
        clips = [background]
        if self.streak_layers:
            clips.insert(0, self._add_streaks(background, rng))
        if self.veil and self.veil_free_target:
            return [self.veil.apply_veil(clips[0]), background]
        return [self.veil.apply_veil(clip) for clip in clips] if self.veil else clips

    def _add_streaks(self, background: Float32Array, rng: Generator) -> Float32Array:
        shape = background.shape[1], background.shape[2]
        layers = np.stack(
            [sum(each.render(shape, rng) for each in self.streak_layers) for _ in background]
        )
        if self.ghosting:
            layers[1:] += self.ghosting * layers[:-1]
        layers *= self.visibility
        if self.opacity:
            layers = np.minimum(layers, 1)
        rainy: Float32Array = background + layers[..., None] * (
            self.streak_color - self.opacity * background
        )
        return rainy


def sample_rain_parameters(
    rain_distribution: RainDistribution,
    shape: Shape,
    channels: int,
    rng: Generator,
    *,
    layers: Sequence[StreakImage] = (),
    clip: bool = False,
    scale: float = 1.0,
) -> RainParameters:
    """Draws from `rain_distribution`, for frames of `shape` with `channels` channels.

    `layers` are images of rain on black, `clip` enables temporal effects, and `scale` enlarges
    every streak.
    """
    if rng.random() < rain_distribution.large_streak_probability:
        scale *= sample_log_uniform(rng, 1, rain_distribution.max_scale)
    streak_layers: Sequence[StreakLayer]
    if rng.random() < rain_distribution.rain_free_probability:
        streak_layers = []
        if rng.random() < 0.5:
            return RainParameters(streak_layers)
    elif layers and rng.random() < rain_distribution.image_layer_probability:
        count = (
            int(rng.integers(2, 9)) if rng.random() < rain_distribution.stacked_probability else 1
        )
        streak_layers = sample_image_layers(layers, count, rng, scale)
        if rng.random() < rain_distribution.additive_only_probability:
            return RainParameters(streak_layers)
    elif (
        rain_distribution.sparse_probability and rng.random() < rain_distribution.sparse_probability
    ):
        streak_layers = [sample_sparse_layer(rng, scale)]
        if rng.random() < rain_distribution.infrared_blob_probability:
            streak_layers = [*streak_layers, sample_infrared_layer(rng)]
        elif (
            rain_distribution.near_drop_probability
            and rng.random() < rain_distribution.near_drop_probability
        ):
            streak_layers = [*streak_layers[: rng.integers(2)], sample_near_drop_layer(rng, scale)]
    else:
        streak_layers = sample_procedural_layers(rng, scale)

    tint = rng.normal(0, 0.2 if rng.random() < 0.1 else 0.02, channels)  # lamps color night rain
    patchy = rng.random() < 0.3
    return RainParameters(
        streak_layers,
        streak_color=(rng.uniform(0.75, 1.05) + tint).astype(np.float32),
        opacity=min(1.0, rng.uniform(0, 2)),
        visibility=sample_smooth_noise(shape, 3, rng) * 1.3 if patchy else 1.0,
        veil_free_target=rain_distribution.veil_free_targets,
        veil=(sample_veil_crop if rain_distribution.veil_free_targets else sample_veil)(
            shape, channels, rng
        )
        if rng.random() < rain_distribution.veil_probability
        else None,
        camera=sample_camera(rng, h264=clip and rng.random() < rain_distribution.h264_probability),
        ghosting=rng.uniform(0.3, 1)
        if clip and rng.random() < rain_distribution.ghosting_probability
        else 0.0,
    )
