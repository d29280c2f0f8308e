"""Each part of a photo file is kept in the result, or is named in a message."""

import io
import struct
from pathlib import Path

import imagecodecs
import numpy as np
import pillow_heif
import pytest
from PIL import ExifTags, Image, ImageCms, PngImagePlugin
from samples import load_image, make_background, save_image

from unrain.media.image.exif import TAGS, Exif, TagValue

pillow_heif.register_heif_opener()
pytestmark = pytest.mark.usefixtures("darkening_engine")
SUFFIXES = ["jpg", "png", "tif", "webp", "avif", "heic"]
PIXELS = make_background(32, 48)
PROFILE = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
XMP = (
    b'<x:xmpmeta xmlns:x="adobe:ns:meta/">'
    b'<rdf:RDF xmlns:rdf="http://www.w3.org/1999/02/22-rdf-syntax-ns#"><rdf:Description '
    b'xmlns:xmp="http://ns.adobe.com/xap/1.0/" xmp:Rating="5" %s</rdf:Description>'
    b"</rdf:RDF></x:xmpmeta>"
)
PHONE_XMP = XMP % (
    b'xmlns:hdrgm="http://ns.adobe.com/hdr-gain-map/1.0/" hdrgm:Version="1.0" '
    b'xmlns:Camera="http://ns.google.com/photos/1.0/camera/" Camera:MotionPhoto="1" '
    b'xmlns:Container="http://ns.google.com/photos/1.0/container/">'
    b"<Container:Directory><rdf:Seq/></Container:Directory>"
)
VIDEO = b"\0\0\0\x18ftypmp42" + bytes(range(200))


def create_segment(marker, data):
    return bytes([0xFF, marker]) + (len(data) + 2).to_bytes(2) + data


def save_phone_jpeg(path):
    """Saves a JPEG with a gain map of level 99 and a motion video."""
    gain_map = Image.new("L", (24, 16), 99)
    save_image(path, PIXELS, format="MPO", save_all=True, append_images=[gain_map], xmp=PHONE_XMP)
    path.write_bytes(path.read_bytes() + VIDEO)
    return path


@pytest.mark.parametrize("byte_order", "<>")
@pytest.mark.parametrize("suffix", SUFFIXES)
def test_exif_values_keep_their_type_through_any_format(unrain, tmp_path, suffix, byte_order):
    camera_tags = {
        TAGS.DateTimeOriginal: TagValue(2, b"2020:01:02 03:04:05\0"),
        TAGS.LensModel: TagValue(2, "雨 50mm\0".encode()),
        TAGS.ExifVersion: TagValue(7, b"0232"),
        TAGS.ExposureBiasValue: TagValue(10, struct.pack(f"{byte_order}ii", 1, 3)),
        ExifTags.IFD.Interop: {1: TagValue(2, b"R98\0")},
    }
    tags = {TAGS.Orientation: TagValue(3, struct.pack(f"{byte_order}H", 6))}
    exif = Exif(byte_order, tags | {ExifTags.IFD.Exif: camera_tags}).to_bytes()
    save_image(tmp_path / "a.jpg", PIXELS, exif=b"Exif\0\0" + exif)
    unrain("a.jpg", "-o", f"b.{suffix}")
    unrain(f"b.{suffix}", "-o", "c.png")
    with Image.open("c.png") as image:
        assert image.size == (32, 48)
        assert TAGS.Orientation not in image.getexif()
        assert image.getexif().get_ifd(ExifTags.IFD.Exif)[TAGS.ExifVersion] == b"0232"
        assert Exif.from_bytes(image.info["exif"][6:]).tags[ExifTags.IFD.Exif] == camera_tags


@pytest.mark.parametrize("suffix", [*SUFFIXES, "bmp", "gif"])
def test_each_block_is_kept_or_named(unrain, tmp_path, suffix):
    exif = Image.Exif()
    exif[TAGS.Make] = "Acme camera"
    iptc = create_segment(0xED, b"Photoshop 3.0\08BIM\4\4\0\0\0\0\0\x0c\x1c\2\x19\0\7keyword")
    blocks = {
        "EXIF": b"Acme camera",
        "XMP": b'xmp:Rating="5"',
        "IPTC": b"keyword",
        "comment": b"a wet day",
        "APP6": b"GoPro",
        "C2PA": b"signature",
        "appended": b"trailer",
    }
    extra = iptc + create_segment(0xE6, b"GoPro\0") + create_segment(0xEB, b"JP signature")
    options = {"exif": exif, "xmp": XMP % b">", "comment": "a wet day", "icc_profile": PROFILE}
    path = save_image(tmp_path / "a.jpg", PIXELS, extra=extra, **options)
    path.write_bytes(path.read_bytes() + b"trailer")
    losses = unrain(path, "-o", f"b.{suffix}").err.partition("the result lacks")[2]
    content = Path(f"b.{suffix}").read_bytes()
    kept = {name for name, data in blocks.items() if data in content}
    assert kept == {name for name in blocks if name not in losses}
    assert kept >= {"jpg": blocks.keys() - {"C2PA"}, "tif": {"IPTC"}}.get(suffix, set())
    assert ("ICC profile" in losses) == (suffix in ("bmp", "gif"))


def test_gain_map_and_motion_video_stay_in_a_jpeg(unrain, tmp_path):
    messages = unrain(save_phone_jpeg(tmp_path / "a.jpg")).err
    assert "video is kept, but not derained" in messages
    assert "lacks" not in messages
    assert Path("a.unrain.jpg").read_bytes().endswith(VIDEO)
    with Image.open("a.unrain.jpg") as image:
        assert image.info["xmp"] == PHONE_XMP
        assert np.asarray(image)[:8].mean() == pytest.approx(PIXELS[:8].mean() / 2, abs=2)
        main, gain_map = image._getmp()[0xB002]  # Pillow does not seek in an Ultra HDR file
        start = image.info["mpoffset"] + gain_map["DataOffset"]
    assert main["Size"] == start
    with Image.open(io.BytesIO(Path("a.unrain.jpg").read_bytes()[start:])) as image:
        assert (image.size, image.getextrema()) == ((24, 16), (99, 99))


@pytest.mark.parametrize("options", [["-o", "b.png"], ["-o", "b.jpg", "--compare"]])
def test_removed_gain_map_and_video_are_named_and_leave_no_pointer(unrain, tmp_path, options):
    losses = unrain(save_phone_jpeg(tmp_path / "a.jpg"), *options).err.partition("lacks")[2]
    assert "gain map" in losses
    assert "motion photo" in losses
    content = Path(options[1]).read_bytes()
    assert b'xmp:Rating="5"' in content
    for pointer in (b"hdrgm", b"MotionPhoto", b"Container", b"MPF\0"):
        assert pointer not in content


@pytest.mark.parametrize(("input_name", "output_name"), [("a.tif", "b.png"), ("a.png", "b.tif")])
def test_resolution_is_kept(unrain, tmp_path, input_name, output_name):
    unrain(save_image(tmp_path / input_name, PIXELS, dpi=(300, 150)), "-o", output_name)
    assert Image.open(output_name).info["dpi"] == pytest.approx((300, 150), abs=0.02)


def test_heic_light_level_is_kept_or_named(unrain, tmp_path):
    levels = {"max_content_light_level": 1000, "max_pic_average_light_level": 400}
    path = save_image(tmp_path / "a.heic", PIXELS, content_light_level=levels)
    assert "lacks" not in unrain(path).err
    assert Image.open("a.unrain.heic").info["content_light_level"] == levels
    assert "lacks the HDR content light level" in unrain(path, "-o", "b.jpg").err


def test_rain_layer_has_no_gain_map_or_video(unrain, tmp_path):
    unrain(save_phone_jpeg(tmp_path / "a.jpg"), "--rain-layer", "rain.jpg")
    content = Path("rain.jpg").read_bytes()
    assert not [part for part in (VIDEO, b"hdrgm", b"MPF\0") if part in content]


def test_large_png_profile_is_kept(unrain, tmp_path):
    profile = PROFILE + bytes(2**21)
    unrain(save_image(tmp_path / "a.png", PIXELS, icc_profile=profile), "-o", "b.jpg")
    assert Image.open("b.jpg").info["icc_profile"] == profile
    assert PngImagePlugin.MAX_TEXT_CHUNK == 2**20


def test_xmp_that_exceeds_a_jpeg_segment_is_named(unrain, tmp_path):
    path = save_image(tmp_path / "a.webp", PIXELS, xmp=XMP % b">" + b" " * 2**16)
    assert "lacks the XMP data" in unrain(path, "-o", "b.jpg").err


@pytest.mark.parametrize("suffix", ["jpg", "png", "tif", "webp"])
def test_display_p3_tags_become_a_profile(unrain, tmp_path, suffix):
    path = save_image(tmp_path / "a.heic", PIXELS, color_primaries=12, transfer_characteristics=13)
    assert "lacks" not in unrain(path, "-o", f"b.{suffix}").err
    profile = ImageCms.ImageCmsProfile(io.BytesIO(Image.open(f"b.{suffix}").info["icc_profile"]))
    assert profile.profile.red_colorant[0] == pytest.approx((0.5151, 0.2412, -0.001), abs=1e-3)


@pytest.mark.parametrize(
    ("suffix", "tags"),
    [("png", b"cICP\x09\x10\0\1"), ("avif", b"nclx\0\x09\0\x10"), ("heic", b"nclx\0\x09\0\x10")],
)
def test_pq_tags_are_kept_or_named(unrain, tmp_path, suffix, tags):
    path = save_image(tmp_path / "a.heic", PIXELS, color_primaries=9, transfer_characteristics=16)
    unrain(path, "-o", f"b.{suffix}")
    assert tags in Path(f"b.{suffix}").read_bytes()
    assert "color primaries and transfer" in unrain(f"b.{suffix}", "-o", "c.jpg").err


def test_16_bit_gray_with_alpha_keeps_its_channels(unrain):
    pixels = np.random.default_rng(0).integers(0, 2**16, (16, 16, 2), np.uint16)
    Path("a.png").write_bytes(imagecodecs.png_encode(pixels))
    unrain("a.png")
    pixels[:8, :, 0] //= 2
    assert np.array_equal(imagecodecs.png_decode(Path("a.unrain.png").read_bytes()), pixels)


def test_bmp_alpha_is_kept_if_declared_and_named_if_not(unrain, tmp_path):
    pixels = np.dstack([PIXELS, PIXELS[..., 0]])
    content = save_image(tmp_path / "a.bmp", pixels).read_bytes()
    unrain("a.bmp")
    assert np.array_equal(load_image("a.unrain.bmp")[..., 3], pixels[..., 3])
    Path("b.bmp").write_bytes(content[:30] + b"\0" + content[31:])  # BI_RGB has no channel masks
    assert "does not declare" in unrain("b.bmp").err
