"""Every TIFF sample layout is decoded to the right values and written back."""

from pathlib import Path

import numpy as np
import pytest
import tifffile
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from PIL import Image
from samples import load_image, make_background

from unrain.media.image.reader import read_photo

pytestmark = pytest.mark.usefixtures("darkening_engine")


@settings(max_examples=30, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    photometric=st.sampled_from(["rgb", "minisblack", "miniswhite"]),
    bit_depth=st.sampled_from([4, 8, 12, 16]),
    extra_types=st.sampled_from([(), (2,), (0,), (2, 0), (0, 0, 2)]),
    is_planar=st.booleans(),
    byte_order=st.sampled_from("<>"),
    storage=st.sampled_from([{}, {"tile": (16, 16)}, {"bigtiff": True}, {"rowsperstrip": 5}]),
)
def test_samples_survive_in_any_layout(
    unrain, photometric, bit_depth, extra_types, is_planar, byte_order, storage
):
    color_count = 3 if photometric == "rgb" else 1
    dtype = np.uint16 if bit_depth > 8 else np.uint8
    shape = 20, 24, color_count + len(extra_types)
    stored = np.random.default_rng(0).integers(0, 2**bit_depth, shape, dtype)
    is_planar = is_planar and shape[2] > 1
    tifffile.imwrite(
        "a.tif",
        np.moveaxis(stored, 2, 0) if is_planar else stored.squeeze(),
        photometric=photometric,
        planarconfig="separate" if is_planar else "contig" if shape[2] > 1 else None,
        extrasamples=extra_types,
        bitspersample=bit_depth,
        byteorder=byte_order,
        **storage,
    )
    assert unrain("a.tif", "-o", "b.tif", "--overwrite").err == "unrain: wrote b.tif\n"

    peak = np.iinfo(dtype).max
    expected = np.rint(stored * (peak / (2**bit_depth - 1))).astype(dtype)
    top = expected[:8, :, :color_count]
    top[:] = peak - (peak - top) // 2 if photometric == "miniswhite" else top // 2
    with tifffile.TiffFile("b.tif") as file:
        page, actual = file.pages.first, file.asarray()
    assert (page.photometric.name.lower(), page.extrasamples) == (photometric, extra_types)
    assert np.array_equal(np.moveaxis(actual, 0, 2) if is_planar else actual, expected.squeeze())


def test_premultiplied_alpha_is_straight_in_png_and_stays_premultiplied_in_tiff(unrain):
    stored = np.full((16, 16, 4), [40, 20, 8, 51], np.uint8)
    stored[-1] = 90, 90, 90, 0  # additive light, which straight alpha cannot express
    tifffile.imwrite("a.tif", stored, extrasamples=["assocalpha"])
    unrain("a.tif", "-o", "b.png")
    assert load_image("b.png")[[0, 8], 0].tolist() == [[100, 50, 20, 51], [200, 100, 40, 51]]
    unrain("a.tif", "-o", "b.tif")
    stored[:8, :, :3] //= 2
    assert np.array_equal(tifffile.imread("b.tif"), stored)
    assert read_photo(Path("b.tif")).tiff_layout.extra_sample_types == (1,)


def test_extra_channels_are_named_when_the_format_lacks_them(unrain):
    tifffile.imwrite(
        "a.tif", np.zeros((16, 16, 5), np.uint16), photometric="rgb", extrasamples=[0, 0]
    )
    messages = unrain("a.tif", "-o", "b.jpg").err
    assert "lacks 2 extra channel(s)" in messages
    assert "16 bits per channel are reduced to 8" in messages


@pytest.mark.parametrize(
    ("mode", "compression"),
    [("RGB", "jpeg"), ("YCbCr", "jpeg"), ("YCbCr", "tiff_lzw"), ("P", "packbits"), ("1", "group4")],
)
def test_compressed_files_decode_as_in_libtiff(mode, compression, tmp_path):
    path = tmp_path / "a.tif"
    Image.fromarray(make_background(32, 48)).convert(mode).save(path, compression=compression)
    with Image.open(path) as image:
        expected = np.asarray(image.convert("RGB"), int)
    assert np.abs(read_photo(path).image.to_rgb8() - expected).max() <= 1


def test_empty_exif_directory_is_accepted(unrain):
    Image.fromarray(make_background(16, 16)).save("a.tif", tiffinfo={34665: {}, 315: "Ann"})
    unrain("a.tif")
    with Image.open("a.unrain.tif") as image:
        assert image.getexif()[315] == "Ann"
        assert np.array_equal(np.asarray(image)[:8], make_background(16, 16)[:8] // 2)


@pytest.mark.parametrize("compression", [None, "zlib", "lzw", "jpeg"])
def test_truncated_file_is_rejected(unrain, compression):
    tifffile.imwrite("a.tif", make_background(), compression=compression)
    Path("a.tif").write_bytes(Path("a.tif").read_bytes()[:-500])
    assert "a.tif: the photo is damaged" in unrain("a.tif", status=1).err
