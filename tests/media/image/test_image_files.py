"""A photo's result keeps the format, orientation and channels of its input."""

import struct
import zlib

import cv2
import numpy as np
import pillow_heif
import pytest
import tifffile
from PIL import ExifTags, Image, ImageCms, ImageOps, PngImagePlugin
from samples import (
    NO_CHANGE,
    compute_psnr,
    load_image,
    make_background,
    make_rainy_image,
    save_16_bit_image,
    save_image,
)

from unrain import derain

pillow_heif.register_heif_opener()
TAGS = ExifTags.Base
PROFILE = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()


def make_camera_exif(orientation=1):
    exif = Image.Exif()
    exif[TAGS.Make], exif[TAGS.Orientation] = "Acme", orientation
    exif[ExifTags.IFD.Exif] = {TAGS.ISOSpeedRatings: 400}
    exif[ExifTags.IFD.GPSInfo] = {ExifTags.GPS.GPSLatitudeRef: "N"}
    return exif.tobytes()


def load_upright(path):
    with Image.open(path) as image:
        return np.asarray(ImageOps.exif_transpose(image).convert("RGB"))


@pytest.mark.parametrize("suffix", ["jpg", "png", "tif", "webp", "bmp", "avif", "heic"])
def test_each_format_is_derained_into_the_same_format(unrain, tmp_path, suffix):
    input_path = save_image(tmp_path / f"a.{suffix}", make_rainy_image(), quality=95)
    unrain(input_path)
    result = tmp_path / f"a.unrain.{suffix}"
    assert Image.open(result).format == Image.open(input_path).format
    assert (
        compute_psnr(load_image(result), make_background())
        > compute_psnr(load_image(input_path), make_background()) + 2
    )
    unrain(input_path, "-o", f"same.{suffix}", *NO_CHANGE)
    assert np.array_equal(load_image(f"same.{suffix}"), load_image(input_path))


@pytest.mark.parametrize("output_suffix", ["jpg", "png", "tif", "webp", "avif", "heic"])
@pytest.mark.parametrize("suffix", ["jpg", "png", "tif", "webp", "avif", "heic"])
def test_metadata_and_display_survive_any_change_of_format(unrain, tmp_path, suffix, output_suffix):
    stored = np.rot90(make_rainy_image(48, 64))
    input_path = save_image(
        tmp_path / f"a.{suffix}", stored, exif=make_camera_exif(6), icc_profile=PROFILE
    )
    unrain(input_path, "-o", f"b.{output_suffix}")
    with Image.open(f"b.{output_suffix}") as result:
        exif = result.getexif()
        assert result.info["icc_profile"] == PROFILE
        assert exif[TAGS.Make] == "Acme"
        assert exif.get_ifd(ExifTags.IFD.Exif)[TAGS.ISOSpeedRatings] == 400
        assert exif.get_ifd(ExifTags.IFD.GPSInfo)[ExifTags.GPS.GPSLatitudeRef] == "N"
    assert compute_psnr(load_upright(f"b.{output_suffix}"), make_background(48, 64)) > 23


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize("suffix", ["png", "tif"])
def test_photos_are_derained_upright(unrain, tmp_path, orientation, suffix):
    input_path = save_image(
        tmp_path / f"a.{suffix}", make_rainy_image(48, 64), exif=make_camera_exif(orientation)
    )
    unrain(input_path)
    assert np.array_equal(load_upright(f"a.unrain.{suffix}"), derain(load_upright(input_path)))


@pytest.mark.parametrize("suffix", ["png", "tif"])
@pytest.mark.parametrize("mode", ["1", "L", "LA", "P", "RGBA"])
def test_modes_keep_their_pixels_and_alpha(unrain, tmp_path, mode, suffix):
    image = Image.fromarray(np.dstack([make_rainy_image(), make_background()[..., 0]]))
    (image if "A" in mode else image.convert("RGB")).convert(mode).save(f"a.{suffix}")
    before = np.asarray(Image.open(f"a.{suffix}").convert("RGBA"))
    other_suffix = "tif" if suffix == "png" else "png"
    unrain(f"a.{suffix}", "-o", f"same.{other_suffix}", *NO_CHANGE)
    assert np.array_equal(Image.open(f"same.{other_suffix}").convert("RGBA"), before)
    unrain(f"a.{suffix}")
    result = Image.open(f"a.unrain.{suffix}")
    assert result.mode in {mode, {"1": "L", "P": "RGB"}.get(mode)}
    assert np.array_equal(np.asarray(result.convert("RGBA"))[..., 3], before[..., 3])


@pytest.mark.parametrize("channels", [1, 3, 4])
@pytest.mark.parametrize("suffix", ["png", "tif"])
def test_sixteen_bits_stay_sixteen_bits(unrain, tmp_path, suffix, channels):
    low_bytes = np.random.default_rng(0).integers(0, 256, (96, 128, 4), np.uint16)
    pixels = (
        np.dstack([make_rainy_image(), make_background()[..., 0]]) * np.uint16(256) + low_bytes
    )[..., :channels]
    input_path = save_16_bit_image(tmp_path / f"a.{suffix}", pixels)
    other_suffix = "tif" if suffix == "png" else "png"
    unrain(input_path, "-o", f"same.{other_suffix}", *NO_CHANGE)
    assert np.array_equal(
        cv2.imread(f"same.{other_suffix}", cv2.IMREAD_UNCHANGED), pixels.squeeze()
    )
    unrain(input_path)
    result = np.atleast_3d(cv2.imread(f"a.unrain.{suffix}", cv2.IMREAD_UNCHANGED))
    assert result.dtype == np.uint16
    assert len(np.unique(result[..., 0])) > 3000
    assert result[..., 0].mean() < pixels[..., 0].mean()
    assert np.array_equal(result[..., 3:], pixels[..., 3:])


def test_a_rotated_sixteen_bit_tiff_displays_as_before(unrain, tmp_path):
    stored = np.rot90(make_background()).astype(np.uint16) * 257
    tifffile.imwrite("a.tif", stored, extratags=[(274, "H", 1, 6)], iccprofile=PROFILE)
    unrain("a.tif", "-o", "b.tiff")
    assert compute_psnr(load_upright("b.tiff"), make_background()) > 35
    assert tifffile.imread("b.tiff").dtype == np.uint16
    assert Image.open("b.tiff").info["icc_profile"] == PROFILE


def test_ten_bit_heic_keeps_its_depth(unrain):
    pixels = make_rainy_image().astype(np.uint16) * 257
    pillow_heif.from_bytes("RGB;16", (128, 96), pixels.tobytes()).save("a.heic", quality=95)
    unrain("a.heic")
    assert Image.open("a.unrain.heic").info["bit_depth"] == 10
    assert (
        compute_psnr(load_image("a.unrain.heic"), make_background())
        > compute_psnr(load_image("a.heic"), make_background()) + 2
    )


@pytest.mark.parametrize("suffix", ["jpg", "tif"])
def test_cmyk_stays_cmyk(unrain, suffix):
    cmyk = np.dstack([255 - make_rainy_image(), np.full((96, 128), 20, np.uint8)])
    Image.frombytes("CMYK", (128, 96), cmyk.tobytes()).save(f"a.{suffix}", quality=98)
    unrain(f"a.{suffix}")
    assert Image.open(f"a.unrain.{suffix}").mode == "CMYK"
    result = load_image(f"a.unrain.{suffix}")
    assert np.abs(result[..., 3] - 20.0).max() <= 1
    assert (
        compute_psnr(255 - result[..., :3], make_background())
        > compute_psnr(make_rainy_image(), make_background()) + 2
    )


@pytest.mark.parametrize("quality", [40, 100])
def test_jpeg_is_saved_at_no_less_than_its_quality(unrain, tmp_path, quality):
    input_path = save_image(tmp_path / "a.jpg", make_rainy_image(), quality=quality, subsampling=0)
    unrain(input_path)
    before, after = Image.open(input_path), Image.open("a.unrain.jpg")
    for index, table in before.quantization.items():
        assert np.all(np.array(after.quantization[index]) <= table)
    assert after.layer == before.layer


@pytest.mark.parametrize("lossless", [True, False])
def test_webp_stays_lossless_or_lossy(unrain, tmp_path, lossless):
    input_path = save_image(
        tmp_path / "a.webp", make_rainy_image(), lossless=lossless, icc_profile=PROFILE
    )
    unrain(input_path)
    assert np.array_equal(load_image("a.unrain.webp"), derain(input_path)) == lossless


def test_png_text_and_gamma_are_kept(unrain, tmp_path):
    text = PngImagePlugin.PngInfo()
    text.add_text("Author", "someone")
    text.add(b"gAMA", struct.pack(">I", 50000))
    unrain(save_image(tmp_path / "a.png", make_rainy_image(), pnginfo=text, dpi=(300, 300)))
    assert Image.open("a.unrain.png").info == Image.open("a.png").info


@pytest.mark.parametrize("shape", [(1, 1), (1, 50), (33, 1), (7, 9)])
def test_tiny_photos(unrain, tmp_path, shape):
    unrain(save_image(tmp_path / "a.png", make_background(*shape)), "--force-veil", "--compare")
    assert load_image("a.unrain.png").shape == (shape[0], 3 * shape[1], 3)


@pytest.mark.parametrize("suffix", ["gif", "png", "webp", "tif", "avif", "heic"])
def test_files_of_several_images_are_rejected(unrain, tmp_path, suffix):
    second = Image.fromarray(make_rainy_image())
    input_path = save_image(
        tmp_path / f"a.{suffix}", make_background(), save_all=True, append_images=[second]
    )
    assert f"a.{suffix}: animated and multi-page" in unrain(input_path, status=1).err
    assert list(tmp_path.iterdir()) == [input_path]


def test_a_phone_jpeg_with_an_embedded_image_is_derained(unrain, tmp_path):
    extra = {"format": "MPO", "save_all": True, "append_images": [Image.new("L", (8, 8))]}
    assert "gain map" in unrain(save_image(tmp_path / "a.jpg", make_rainy_image(), **extra)).err
    assert Image.open("a.unrain.jpg").size == (128, 96)


def test_transparency_is_not_dropped_for_jpeg(unrain, tmp_path):
    input_path = save_image(
        tmp_path / "a.png", np.dstack([make_background(), make_background()[..., 0]])
    )
    assert "transparency" in unrain(input_path, "--format", "jpg", status=1).err


def test_a_truncated_photo_is_rejected(unrain, tmp_path):
    input_path = save_image(tmp_path / "a.jpg", make_background())
    input_path.write_bytes(input_path.read_bytes()[:-600])
    assert "a.jpg: the photo is damaged" in unrain(input_path, status=1).err


@pytest.mark.parametrize("size", [17_000, 90_000])
def test_a_photo_over_the_limit_is_rejected_from_its_header(unrain, tmp_path, size):
    data = bytearray(save_image(tmp_path / "a.png", make_background()).read_bytes())
    data[16:24] = struct.pack(">II", size, size)
    data[29:33] = struct.pack(">I", zlib.crc32(data[12:29]))
    (tmp_path / "a.png").write_bytes(data)
    assert "a.png: larger than the limit of 250 MP" in unrain("a.png", status=1).err


def test_the_mask_keeps_its_area(unrain, tmp_path):
    mask = np.zeros((96, 128), np.uint8)
    mask[:40] = 255
    unrain(
        save_image(tmp_path / "a.png", make_rainy_image()),
        "--mask",
        save_image(tmp_path / "m.png", mask),
    )
    assert np.array_equal(load_image("a.unrain.png")[:40], make_rainy_image()[:40])
    assert np.array_equal(load_image("a.unrain.png")[40:], derain(make_rainy_image())[40:])
    save_image(tmp_path / "m.png", mask[:, :50])
    assert "mask is 50x96" in unrain("a.png", "-o", "b.png", "--mask", "m.png", status=1).err


def test_compare_shows_before_after_and_the_difference(unrain, tmp_path):
    unrain(save_image(tmp_path / "a.png", make_rainy_image()), "--compare")
    before, after, removed = np.split(load_image("a.unrain.png"), 3, axis=1)
    assert np.array_equal(before, make_rainy_image())
    assert np.array_equal(after, derain(before))
    assert np.array_equal(removed, cv2.subtract(before, after))


def test_iptc_and_text_in_other_scripts_are_kept(unrain, tmp_path):
    exif, iptc = Image.Exif(), b"Photoshop 3.0\0" + b"8BIM\4\4\0\0\0\0\0\x08\x1c\2\x19\0\3wet"
    exif[TAGS.Artist] = "Zoë 雨".encode()
    segment = b"\xff\xed" + (len(iptc) + 2).to_bytes(2) + iptc
    input_path = save_image(
        tmp_path / "a.jpg", make_rainy_image(), exif=exif.tobytes(), extra=segment
    )
    unrain(input_path)
    unrain(input_path, "--format", "tif")
    assert segment in (tmp_path / "a.unrain.jpg").read_bytes()
    assert "Zoë 雨".encode() in (tmp_path / "a.unrain.tif").read_bytes()
