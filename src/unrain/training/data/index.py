"""A recipe's data: listed at the start, and decoded on first use or in advance."""

from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from functools import lru_cache
from itertools import chain, islice
from pathlib import Path
from typing import Any, NamedTuple, Self

from unrain.core.arrays import UInt8Array
from unrain.core.errors import InputError, UsageError
from unrain.core.model_spec import ModelSpec
from unrain.datasets.pairs import MediaPair, find_pairs, group_sequences
from unrain.media.listing import PHOTO_SUFFIXES, VIDEO_SUFFIXES, list_files
from unrain.synthesis.layers import StreakImage, read_streak_images
from unrain.training.data.decoding import ClipPair, decode_clip, decode_pair
from unrain.training.data.real_rain import LabeledRain, read_labeled_rain
from unrain.training.recipe import DataConfig, DataSource, PairSource
from unrain.training.source_settings import LensPairSource, SourceSettings, get_source_path

MAX_SIZE = 1280  # larger backgrounds are reduced to it
IMAGE_FRAME_STRIDE = 10  # where single frames are needed, their neighbors would add little
CACHE_SIZE = 6144  # decoded files or pairs

DecodeCall = tuple[Any, ...]  # a decoding function, followed by its arguments


class SampleShape(NamedTuple):
    frame_count: int
    size: int  # the height and the width
    channel_count: int


@dataclass(frozen=True)
class PairSet:
    sequences: list[list[MediaPair]]  # each an image, a video, or the frames of one clip
    source: PairSource


@dataclass(frozen=True)
class DataIndex:
    photos: list[Path]
    videos: list[Path]
    streak_images: list[StreakImage] = field(default_factory=list)
    pair_sets: list[PairSet] = field(default_factory=list)
    lens_pairs: dict[str, list[MediaPair]] = field(default_factory=dict)  # by directory
    real_rain: dict[str, list[LabeledRain]] = field(default_factory=dict)  # by directory
    preloaded: dict[DecodeCall, Any] = field(default_factory=dict)

    @classmethod
    def open(
        cls, data: DataConfig, model_spec: ModelSpec, sources: Iterable[SourceSettings] = ()
    ) -> Self:
        """Lists the files of `data` and `sources`, for a network with `model_spec`."""
        backgrounds = [path for source in data.backgrounds for path in _list_source_files(source)]
        is_video = model_spec.frame_count > 1
        data_index = cls(
            photos=[path for path in backgrounds if path.suffix.lower() not in VIDEO_SUFFIXES],
            videos=[path for path in backgrounds if path.suffix.lower() in VIDEO_SUFFIXES],
        )
        for layers in data.streak_layers:
            data_index.streak_images.extend(read_streak_images(Path(layers.path)))
        for pairs in data.pairs:
            data_index.pair_sets.append(
                PairSet(group_sequences(pairs.find_pairs(), is_video), pairs)
            )
        for source in sources:
            if not (path := get_source_path(source)) or path in data_index.real_rain:
                continue
            if isinstance(source, LensPairSource):
                data_index.lens_pairs[path] = find_pairs(Path(path))
            else:
                scenes = read_labeled_rain(Path(path), model_spec.channel_count, is_video)
                data_index.real_rain[path] = scenes
        if not backgrounds and not data.pairs:
            raise UsageError("the recipe has no training data: give --dry, --pairs or both")
        return data_index

    @property
    def has_backgrounds(self) -> bool:
        return bool(self.photos or self.videos)

    def load_stills(self, path: Path, channel_count: int, max_size: int) -> UInt8Array:
        """Returns the photo at `path`, or some frames of a video, as (T, H, W, channel_count)."""
        return self._load(decode_clip, path, channel_count, IMAGE_FRAME_STRIDE, max_size)

    def load_video(self, path: Path, channel_count: int) -> UInt8Array:
        """Returns the first frames of the video at `path`, as (T, H, W, channel_count)."""
        return self._load(decode_clip, path, channel_count, 1, MAX_SIZE)

    def load_pair(self, pair: MediaPair, channel_count: int, match_tone: bool) -> ClipPair:
        """Returns `pair` decoded, with `match_tone` under the tone curve of its rainy image."""
        return self._load(decode_pair, pair, channel_count, match_tone)

    def preload(self, channel_count: int, is_video: bool, max_size: int = MAX_SIZE) -> Self:
        """Returns a copy that holds the results of the `load_` methods for these arguments."""
        calls: list[DecodeCall] = [
            (decode_clip, path, channel_count, 1, MAX_SIZE) for path in self.videos if is_video
        ]
        for pair_set in self.pair_sets:
            pairs, match_tone = chain.from_iterable(pair_set.sequences), pair_set.source.match_tone
            calls += [(decode_pair, pair, channel_count, match_tone) for pair in pairs]
        for pair in chain.from_iterable(self.lens_pairs.values()):
            calls.append((decode_pair, pair, channel_count, False))
        for path in (*self.videos, *self.photos):
            calls.append((decode_clip, path, channel_count, IMAGE_FRAME_STRIDE, max_size))
        calls = list(islice(dict.fromkeys(calls), CACHE_SIZE))
        with ThreadPoolExecutor() as executor:
            results = executor.map(_decode, calls)
            return replace(self, preloaded=dict(zip(calls, results, strict=True)))

    def _load(self, *call: Any) -> Any:
        return self.preloaded[call] if call in self.preloaded else _decode_with_cache(call)


def _decode(call: DecodeCall) -> Any:
    return call[0](*call[1:])


_decode_with_cache = lru_cache(CACHE_SIZE)(_decode)


def _list_source_files(source: DataSource) -> list[Path]:
    path = Path(source.path)
    files = [path] if path.is_file() else list_files(path, PHOTO_SUFFIXES | VIDEO_SUFFIXES)
    if not files:
        raise InputError(f"{path}: contains no photos or videos")
    return files
