import json
import shutil

import numpy as np
import pytest
from PIL import Image
from samples import (
    add_rain,
    compute_psnr,
    decode_video,
    make_background,
    make_panning_clip,
    make_rainy_image,
    save_image,
    write_video,
)

import unrain
from unrain import Derainer, derain
from unrain.core.image import PlanarImage
from unrain.pipeline.engine import Engine, EngineSettings
from unrain.runtime.card import SHIPPED
from unrain.runtime.torch_backend import TorchModel, load_network


@pytest.mark.parametrize(
    ("dtype", "peak"),
    [
        ("uint8", 255),
        ("uint16", 65535),
        (">u2", 65535),
        ("float16", 1),
        ("float32", 1),
        ("float64", 1),
    ],
)
def test_arrays_keep_their_dtype_and_shape(dtype, peak):
    array = (make_rainy_image() * (peak / 255)).astype(dtype)
    original = array.copy()
    result = derain(array)
    assert (result.dtype, result.shape) == (array.dtype, array.shape)
    assert np.array_equal(array, original)
    assert np.abs(result.astype(float) * (255 / peak) - derain(make_rainy_image())).max() < 1
    untouched = derain(array, streaks=0, veil=0)
    assert np.array_equal(untouched, array)
    assert not np.shares_memory(untouched, array)


def test_gray_alpha_and_strided_arrays():
    rainy = make_rainy_image()
    assert derain(rainy[..., 0]).shape == (96, 128)
    assert derain(rainy[..., :1]).shape == (96, 128, 1)
    with_alpha = derain(np.dstack([rainy, rainy[..., 0]]))
    assert np.array_equal(with_alpha, np.dstack([derain(rainy), rainy[..., 0]]))
    assert np.array_equal(derain(rainy[..., ::-1]), derain(rainy[..., ::-1].copy()))


@pytest.mark.parametrize("mode", ["RGB", "RGBA", "L", "CMYK"])
def test_pillow_images_keep_their_mode(mode):
    image, ground_truth = (
        Image.fromarray(pixels).convert(mode) for pixels in (make_rainy_image(), make_background())
    )
    result = derain(image)
    assert result.mode == mode
    assert compute_psnr(result, ground_truth) > compute_psnr(image, ground_truth) + 2


def test_half_strength_lies_halfway():
    rainy = make_rainy_image() / np.float32(255)
    half, whole = derain(rainy, streaks=0.5, veil=0), derain(rainy, veil=0)
    unclipped = (whole > 0) & (whole < 1)
    assert half[unclipped] == pytest.approx((rainy + whole)[unclipped] / 2, abs=1e-5)


@pytest.mark.parametrize(
    "invalid_image",
    [
        np.zeros((3, 9, 9), "uint8"),
        np.zeros((0, 4, 3), "uint8"),
        np.zeros((4, 4, 3), int),
        np.full((4, 4, 3), 200.0),
        np.full((4, 4, 3), np.nan),
        [[1]],
        "missing.png",
    ],
)
def test_bad_images_raise_a_named_error(invalid_image):
    with pytest.raises(unrain.InputError):
        derain(invalid_image)


@pytest.mark.parametrize(("causal", "delay"), [(False, 2), (True, 0)])
def test_feed_has_a_fixed_delay_and_allows_a_reused_buffer(causal, delay):
    frames, derainer = add_rain(make_panning_clip(5)), Derainer(causal=causal)
    buffer, returned = np.empty_like(frames[0]), []
    for frame in frames:
        buffer[:] = frame
        returned.append(derainer.feed(buffer))
    assert [len(each) for each in returned] == [0] * delay + [1] * (5 - delay)
    results = [frame for each in returned for frame in each] + derainer.flush()
    assert np.array_equal(results, list(derainer.frames(frames)))


def test_file_derains_photos_and_videos_without_overwriting(tmp_path):
    photo, clip = (
        save_image(tmp_path / "a.png", make_rainy_image()),
        write_video(tmp_path / "a.mp4", make_panning_clip(3)),
    )
    derainer = Derainer()
    assert np.array_equal(Image.open(derainer.file(photo)), derain(photo))
    assert len(decode_video(derainer.file(str(clip), tmp_path / "b.mkv"))) == 3
    with pytest.raises(unrain.OutputError, match="already exists"):
        derainer.file(photo)
    with pytest.raises(unrain.InputError, match=r"Derainer\.file"):
        derain(clip)


def test_model_directories_that_cannot_be_used(tmp_path):
    with pytest.raises(unrain.ModelError, match=r"nor a shipped model \(.*photo.*video"):
        Derainer("nothing")
    directory = shutil.copytree(SHIPPED / "photo", tmp_path / "model")
    (directory / "streaks.onnx").write_bytes(b"not a graph")
    with pytest.raises(unrain.ModelError, match=r"streaks\.onnx"):
        Derainer(directory)
    (directory / "card.json").write_text(json.dumps({"format_version": 99}))
    with pytest.raises(unrain.ModelError, match="newer format"):
        Derainer(directory)


def test_the_gpu_backend_in_half_precision_agrees_on_the_cpu():
    model = TorchModel(load_network(SHIPPED / "photo"), "cpu", half=True)
    rainy = make_rainy_image(32, 32)
    result = Engine(EngineSettings(device="cpu"), model).derain(PlanarImage.from_array(rainy))
    assert np.abs(result.planes[0].astype(int) - derain(rainy)).max() <= 1
