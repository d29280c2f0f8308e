"""Data sets are read as they are distributed."""

import numpy as np
import pytest

from unrain import InputError
from unrain.datasets.pairs import MediaPair, find_pairs, group_sequences
from unrain.datasets.results import match_results


def create_files(directory, names):
    for name in names:
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).touch()


@pytest.mark.parametrize(
    "expected",
    [
        {"rainy/2.png": "clean/2.jpg", "rainy/10.png": "clean/10.jpg"},
        {"train/input/a.png": "train/target/a.png"},
        {"rain/rain-001.png": "norain/norain-001.png"},
        {"rain/X2/norain-1x2.png": "norain/norain-1.png"},
        {"rain-001.png": "norain-001.png", "rain-002.png": "norain-002.png"},
        {"rainy/rain-001.png": "norain-001.png"},
        {f"rainy_image/901_{n}.jpg": "ground_truth/901.jpg" for n in (1, 2)},
        {f"{clip}_Rain/00001.jpg": f"{clip}_GT/00001.jpg" for clip in ("a1", "b1")},
    ],
)
def test_layouts_are_paired(tmp_path, expected):
    create_files(tmp_path, [*expected, *expected.values(), "README.txt"])
    actual = [(pair.rainy, pair.ground_truth) for pair in find_pairs(tmp_path)]
    assert actual == [(tmp_path / rainy, tmp_path / clean) for rainy, clean in expected.items()]


@pytest.mark.parametrize(
    ("names", "message"),
    [
        (["rainy/1.png", "rainy/2.png", "clean/1.png"], r"2\.png: no ground truth"),
        (["rainy/1.png", "clean/1.png", "clean/2.png"], r"2\.png: no rainy file"),
        (["rainy/1.png", "clean/1.png", "clean/1.jpg"], r"1\.png: both .* could be"),
        (["1.png"], "no pairs found"),
    ],
)
def test_pairing_errors_name_the_file(tmp_path, names, message):
    create_files(tmp_path, names)
    with pytest.raises(InputError, match=message):
        find_pairs(tmp_path)


def test_side_by_side_images_and_unequal_sizes(tmp_path):
    create_files(tmp_path, ["1.jpg"])
    (pair,), both = find_pairs(tmp_path, "left"), np.arange(4).reshape(1, 4, 1)
    assert [half.ravel().tolist() for half in pair.split(both, both)] == [[2, 3], [0, 1]]
    with pytest.raises(InputError, match=r"1\.jpg: its size differs"):
        pair.split(both[:, :3], both[:, :3])


def test_frames_of_a_directory_form_one_sequence(tmp_path):
    create_files(
        tmp_path, [f"{c}_{s}/{n}.jpg" for c in "ab" for s in ("Rain", "GT") for n in (1, 2)]
    )
    pairs = find_pairs(tmp_path)
    assert [len(sequence) for sequence in group_sequences(pairs, frames=True)] == [2, 2]
    assert [len(sequence) for sequence in group_sequences(pairs, frames=False)] == [1] * 4


def match_result_names(directory, rainy_names, result_names):
    create_files(directory, result_names)
    pairs = [
        MediaPair(directory / "rainy" / name, directory / "clean" / name) for name in rainy_names
    ]
    matches = match_results(pairs, directory)
    return [matches[pair.rainy].relative_to(directory).as_posix() for pair in pairs]


@pytest.mark.parametrize(
    "expected",
    [
        {"001.png": "001_PReNet_x2.png", "002.png": "002_PReNet_x2.png"},
        {"rain-001.png": "norain-1.jpg", "rain-010.png": "norain-10.jpg"},
        {"norain-1x2.png": "epoch2_001.png", "norain-2x2.png": "epoch2_002.png"},
        {"901_1.jpg": "901_1_DDN.png", "901_11.jpg": "901_11_DDN.png"},
        {"a1_Rain/00001.jpg": "a1/1.png", "b1_Rain/00001.jpg": "b1/1.png"},
        {"rain.mp4": "rain.unrain.mkv"},
    ],
)
def test_results_match_under_a_constant_prefix_and_suffix(tmp_path, expected):
    assert match_result_names(tmp_path, expected, expected.values()) == list(expected.values())


@pytest.mark.parametrize(
    ("names", "message"),
    [
        (["1_net_x2.png"], r"2\.png: no result"),
        (["notes.txt"], r"1\.png: no result"),
        (["1.png", "2.png", "1_net.png", "2_net.png"], r"1\.png: both .* could be its result"),
    ],
)
def test_missing_or_ambiguous_results_are_rejected(tmp_path, names, message):
    with pytest.raises(InputError, match=message):
        match_result_names(tmp_path, ["1.png", "2.png"], names)
