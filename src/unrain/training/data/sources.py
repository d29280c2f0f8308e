"""Draws one sample from each kind of source in `source_settings`."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.random import Generator

from unrain.core.arrays import Float32Array
from unrain.synthesis.camera import Camera, sample_camera
from unrain.synthesis.layers import RecordedLayer, StreakLayer
from unrain.synthesis.lens_drops import add_lens_drops
from unrain.synthesis.motion_blur import sample_motion_blur_layer
from unrain.synthesis.night import convert_to_night
from unrain.synthesis.particles import sample_slow_rain_layers, sample_snow_layers
from unrain.synthesis.rain import RainDistribution, RainParameters, sample_rain_parameters
from unrain.synthesis.sampling import sample_log_uniform, sample_smooth_noise
from unrain.synthesis.streaks import sample_procedural_layers
from unrain.training.data.backgrounds import sample_background, sample_image
from unrain.training.data.decoding import ClipPair
from unrain.training.data.flow_failures import sample_flow_failure
from unrain.training.data.index import DataIndex, SampleShape
from unrain.training.data.pairs import sample_lens_pair
from unrain.training.data.real_rain import LabeledRain, choose_scene, sample_rain_crop
from unrain.training.source_settings import (
    LensDropSource,
    LensPairSource,
    MotionBlurSource,
    NightSource,
    RealSource,
    SnowSource,
    SourceSettings,
    SyntheticSource,
    TransplantSource,
)

H264_PROBABILITY = 0.35  # of clips, for the sources that have no rain distribution
REAL_LAYER_PROBABILITY = 0.2  # of night and snow samples


def sample_source(
    source: SourceSettings,
    rain_distribution: RainDistribution,
    data_index: DataIndex,
    shape: SampleShape,
    rng: Generator,
) -> ClipPair:
    """Returns a sample of `source` with at most the frames of `shape`.

    `rain_distribution` is for a synthetic source that has none of its own.
    """
    match source:
        case RealSource():
            return _sample_real_rain(data_index.real_rain[source.path], shape, rng)
        case LensPairSource():
            return sample_lens_pair(source, data_index, shape.size, rng)
        case LensDropSource():
            return _sample_lens_drops(data_index, shape, rng)

    is_clip, frame_shape = shape.frame_count > 1, (shape.size, shape.size)
    is_flow_failure = is_clip and rng.random() < source.flow_failure_probability
    sample_clip = sample_flow_failure if is_flow_failure else sample_background
    background = sample_clip(data_index, shape, rng)
    match source:
        case SyntheticSource():
            rain = sample_rain_parameters(
                source.rain_distribution or rain_distribution,
                frame_shape,
                shape.channel_count,
                rng,
                layers=data_index.streak_images,
                clip=is_clip,
            )
            return ClipPair(*rain.simulate_capture(background, rng))
        case MotionBlurSource():
            is_patchy = rng.random() < 0.25
            visibility = 1.3 * sample_smooth_noise(frame_shape, 3, rng) if is_patchy else 1.0
            rain = RainParameters([sample_motion_blur_layer(rng)], opacity=1, visibility=visibility)
        case TransplantSource():
            layer = _sample_real_layer(data_index.real_rain[source.path], shape, rng)
            rain = RainParameters([layer], opacity=rng.uniform(0 if is_clip else 0.3, 1))
        case NightSource():
            scenes = data_index.real_rain[source.path] if source.path else []
            background, rain = _sample_night_rain(background, scenes, shape, rng)
        case SnowSource():
            scenes = data_index.real_rain[source.path] if source.path else []
            background, rain = _sample_snow(background, scenes, shape, rng)
    camera = sample_camera(rng, h264=is_clip and rng.random() < H264_PROBABILITY)
    return ClipPair(*replace(rain, camera=camera).simulate_capture(background, rng))


def _sample_real_rain(
    scenes: Sequence[LabeledRain], shape: SampleShape, rng: Generator
) -> ClipPair:
    """Returns real rain in its own scene, sometimes amplified, recolored and compressed again."""
    rainy, streaks = sample_rain_crop(choose_scene(scenes, rng), shape.frame_count, shape.size, rng)
    target, is_clip = rainy - streaks[..., None], shape.frame_count > 1
    if rng.random() < (0.25 if is_clip else 0.4):
        rainy = target + streaks[..., None] * sample_log_uniform(rng, 1, 2 if is_clip else 2.5)
    gain = sample_log_uniform(rng, 0.7, 1.4) * rng.normal(1, 0.05, shape.channel_count)
    camera = Camera()
    if not is_clip and rng.random() < 0.4:
        camera = replace(sample_camera(rng, h264=False), blur_sigma=0)
    clips = (clip * gain.astype(np.float32) for clip in (rainy, target))
    return ClipPair(*camera.simulate_capture(*clips))


def _sample_real_layer(
    scenes: Sequence[LabeledRain], shape: SampleShape, rng: Generator
) -> RecordedLayer:
    """Returns the streaks of one scene at a random brightness. An image sums up to four crops."""
    scene, is_clip = choose_scene(scenes, rng), shape.frame_count > 1
    crop_count = 1 if is_clip or rng.random() < 0.5 else rng.integers(2, 5)
    crops = [sample_rain_crop(scene, shape.frame_count, shape.size, rng) for _ in range(crop_count)]
    streaks = np.sum([crop.streaks for crop in crops], axis=0)
    peak = max(float(np.quantile(streaks[::3, ::2, ::2], 0.998)), 1e-3)
    if is_clip:
        gain = np.clip(sample_log_uniform(rng, 15, 110) / 255 / peak, 0.8, 4)
    else:
        gain = np.clip(sample_log_uniform(rng, 20, 130) / 255 / peak, 0.7, 5)
    # The dark halo that compression and sharpening leave around a streak is attenuated.
    return RecordedLayer(np.maximum(streaks, (0.3 if is_clip else 0.5) * streaks) * float(gain))


def _sample_night_rain(
    background: Float32Array, scenes: Sequence[LabeledRain], shape: SampleShape, rng: Generator
) -> tuple[Float32Array, RainParameters]:
    night, is_clip, draw = convert_to_night(background, rng), shape.frame_count > 1, rng.random()
    layers: Sequence[StreakLayer]
    if draw < (0.15 if is_clip else 0.2):
        layers = []
    elif draw < (0.6 if is_clip else 0.55):
        layers = sample_slow_rain_layers(shape.size, rng)
    elif scenes and draw > 1 - REAL_LAYER_PROBABILITY:
        layers = [_sample_real_layer(scenes, shape, rng)]
    else:
        layers = sample_procedural_layers(rng)
    return night.background, RainParameters(
        layers,
        streak_color=night.lamp_color,
        opacity=rng.uniform(0, 1 if is_clip else 0.6),
        visibility=night.visibility,
        ghosting=rng.uniform(0.2, 0.7) if rng.random() < 0.2 else 0.0,
    )


def _sample_snow(
    background: Float32Array, scenes: Sequence[LabeledRain], shape: SampleShape, rng: Generator
) -> tuple[Float32Array, RainParameters]:
    layers: Sequence[StreakLayer]
    if scenes and rng.random() < REAL_LAYER_PROBABILITY:
        layers = [_sample_real_layer(scenes, shape, rng)]
    else:
        layers = sample_snow_layers(shape.size, rng)
    snow = RainParameters(layers, streak_color=rng.uniform(0.8, 1.05), opacity=1)
    if rng.random() < 0.3:
        night = convert_to_night(background, rng)
        return night.background, replace(snow, visibility=night.visibility)
    return background, snow


def _sample_lens_drops(data_index: DataIndex, shape: SampleShape, rng: Generator) -> ClipPair:
    background = sample_background(data_index, shape, rng)
    if rng.random() < 0.15:
        background = convert_to_night(background, rng).background
    surroundings = background[0]
    if rng.random() < 0.4:  # another photo, in the background's colors
        other = sample_image(data_index, 3, rng) / np.float32(255)
        surroundings = other * (surroundings.mean((0, 1)) / (other.mean((0, 1)) + 0.02))
    rainy = add_lens_drops(background[0], surroundings, rng)[None]
    return ClipPair(*sample_camera(rng, h264=False).simulate_capture(rainy, background))
