"""An output keeps what its input holds, or a warning names what it lacks."""

import random
import struct
import subprocess
from fractions import Fraction
from pathlib import Path

import av
import numpy as np
import pytest
from av.sidedata.sidedata import Type
from av.stream import Disposition
from samples import NO_CHANGE, decode_video, make_background, read_packets, save_image
from video_samples import (
    add_captions,
    add_spherical_box,
    append_box,
    make_video,
    read_planes,
    read_video_context,
    run_ffmpeg,
)

from unrain.media.video.frame_filters import is_top_field_first

SINE = "-f lavfi -i sine=d=0.16:r=48000"
HDR10 = (
    "-c:v libx265 -pix_fmt yuv420p10le -x265-params 'log-level=none:max-cll=1000,400:"
    "master-display=G(13250,34500)B(7500,3000)R(34000,16000)WP(15635,16450)L(10000000,50)'"
)


@pytest.fixture
def encode(unrain):
    """Encodes without changing pixels, and returns the warnings."""

    def run(input_path, output_path, *options, status=0):
        arguments = input_path, "-o", output_path, "--overwrite", *NO_CHANGE, *options
        messages = unrain(*arguments, status=status).err
        return messages.replace(f"unrain: wrote {output_path}\n", "")

    return run


@pytest.mark.parametrize(
    ("suffix", "arguments", "expected_codec"),
    [
        ("mkv", "-c:v libx264 -qp 0", "ffv1"),
        ("mp4", "-c:v libx264 -qp 0 -pix_fmt yuv422p10le", "h264"),
        ("mp4", "-c:v libx264rgb -qp 0", "h264"),
        ("mp4", "-c:v libx265 -x265-params lossless=1:log-level=none", "hevc"),
        ("webm", "-c:v libvpx-vp9 -lossless 1", "vp9"),
        ("mov", "-c:v qtrle -pix_fmt argb", "qtrle"),
        ("mov", "-c:v rawvideo -pix_fmt uyvy422", "rawvideo"),
    ],
)
def test_lossless_video_stays_lossless(encode, suffix, arguments, expected_codec):
    input_path, output_path = make_video(f"a.{suffix}", arguments), f"b.{suffix}"
    assert encode(input_path, output_path) == ""
    assert read_video_context(output_path).name == expected_codec
    assert read_planes(output_path) == read_planes(input_path)


def test_a_lossy_output_of_a_lossless_input_is_reported(encode):
    assert "lossless, but h264 is lossy" in encode(make_video("a.mkv", "-c:v ffv1"), "b.mp4")


@pytest.mark.parametrize(
    ("suffix", "arguments", "size"),
    [
        ("mov", "-c:v prores_ks -profile:v proxy", "64x48"),
        ("mov", "-c:v prores_ks -profile:v 4444xq -pix_fmt yuva444p10le", "64x48"),
        ("mov", "-c:v dnxhd -profile:v dnxhr_hqx -pix_fmt yuv422p10le", "256x144"),
        ("mxf", f"{SINE} -c:v dnxhd -profile:v dnxhr_lb -pix_fmt yuv422p", "256x144"),
        ("mxf", "-c:v dnxhd -b:v 60M -pix_fmt yuv422p", "960x720"),
    ],
)
def test_an_editing_codec_keeps_its_profile(encode, suffix, arguments, size):
    paths = make_video(f"a.{suffix}", arguments, frame_count=1, size=size), f"b.{suffix}"
    encode(*paths)
    before, after = map(read_video_context, paths)
    assert (after.name, after.profile, after.pix_fmt) == (
        before.name,
        before.profile,
        before.pix_fmt,
    )
    assert read_packets(paths[1], "audio") == read_packets(paths[0], "audio")


@pytest.mark.parametrize(
    ("codec", "expected"), [("prores:lt", "LT"), ("dnxhr:sq", "DNXHR SQ"), ("mpeg2video", "Main")]
)
def test_codec_takes_a_profile_or_any_encoder(encode, codec, expected):
    encode(make_video("a.mp4", size="256x144"), "b.mov", "--codec", codec)
    assert read_video_context("b.mov").profile == expected
    assert [frame.time for frame in decode_video("b.mov")] == [0, 0.04, 0.08, 0.12]


@pytest.mark.parametrize("codec", ["aac", "nothing", "prores:best", "h264:lt"])
def test_an_invalid_codec_is_a_usage_error(unrain, codec):
    assert f"codec {codec}: expected" in unrain("a.mp4", "--codec", codec, status=2).err


def test_an_encoder_that_rejects_the_size_fails_before_deraining(encode, tmp_path):
    input_path = make_video("a.mp4")
    assert "dnxhd cannot hold this 64x48" in encode(input_path, "b.mxf", status=1)
    assert [path.name for path in tmp_path.iterdir()] == ["a.mp4"]


def test_raw_mjpeg_is_a_video(encode):
    assert encode(make_video("a.mjpeg", "-f mjpeg"), "b.mjpeg") == ""
    assert len(decode_video("b.mjpeg")) == 4


@pytest.mark.parametrize("suffix", ["mp4", "mkv"])
def test_spherical_and_stereo_side_data_are_kept(encode, suffix):
    input_path = add_spherical_box(make_video("a.mp4"))
    assert encode(input_path, f"b.{suffix}") == ""
    assert {"spherical", "stereo_3d"} <= read_video_context(f"b.{suffix}").coded_side_data.keys()
    assert len(decode_video(f"b.{suffix}")) == 4


def test_clean_aperture_is_kept_and_dolby_vision_and_xmp_are_reported(encode):
    path = make_video("a.mp4", f"{HDR10} -tag:v hvc1")
    sample_entry = b"moov trak mdia minf stbl stsd hvc1".split()
    append_box(path, sample_entry, b"clap", struct.pack(">8i", 48, 1, 32, 1, 0, 1, 0, 1))
    append_box(path, sample_entry, b"dvvC", bytes([1, 0, 16, 0x35, 0x40]) + bytes(19))
    append_box(path, [b"moov", b"udta"], b"XMP_", b"<x:xmpmeta/>")
    messages = encode(path, "b.mp4")
    assert "lacks the Dolby Vision" in messages and "lacks the XMP" in messages
    expected = read_video_context(path).coded_side_data["frame_cropping"]
    assert read_video_context("b.mp4").coded_side_data == {"frame_cropping": expected}
    assert "lacks the cropping" in encode(path, "b.mp4", "--codec", "h264")


def test_captions_that_begin_late_are_kept_or_reported(encode):
    add_captions(make_video("a.h264", "-bf 0 -threads 1"), first_index=2)
    assert encode("a.h264", "b.mp4", "--codec", "hevc") == ""
    assert [Type.A53_CC in f.side_data for f in decode_video("b.mp4")] == [False, False, True, True]
    assert "lacks the closed caption data" in encode("a.h264", "b.webm")


@pytest.mark.parametrize("codec", ["h264", "av1"])
def test_hdr10_levels_are_kept_in_other_codecs(encode, codec):
    assert encode(make_video("a.mp4", HDR10, size="64x64"), "b.mp4", "--codec", codec) == ""
    side_data = decode_video("b.mp4")[0].side_data
    assert np.frombuffer(side_data[Type.CONTENT_LIGHT_LEVEL], np.uint32).tolist() == [1000, 400]


@pytest.mark.parametrize("suffix", ["mkv", "mp4"])
def test_a_cover_stays_a_cover_when_trimming(encode, tmp_path, suffix):
    cover = save_image(tmp_path / "cover.jpg", make_background(32, 32))
    make_video("a.mkv", "-attach cover.jpg -metadata:s:t mimetype=image/jpeg")
    assert encode("a.mkv", f"b.{suffix}", "--start", 0.08) == ""
    with av.open(f"b.{suffix}") as container:
        _, stream = container.streams.video
        assert stream.disposition & Disposition.attached_pic
        assert bytes(next(container.demux(stream))) == cover.read_bytes()


def test_a_bottom_field_first_video_keeps_its_field_order(encode):
    input_path = make_video("a.mp4", "-vf setfield=bff -flags +ildct")
    assert encode(input_path, "b.mkv", "--codec", "ffv1") == ""
    assert read_video_context("b.mkv").field_order == 3
    assert not is_top_field_first(decode_video("b.mkv")[0])
    assert "interlacing flag (bottom field first)" in encode(input_path, "b.mp4", "--codec", "hevc")


def test_mid_stream_changes_are_converted_or_reported(encode):
    for name, luma, arguments in (
        ("1.ts", 50, "-color_range tv"),
        ("2.ts", 40, "-color_range pc -aspect 16:9 -output_ts_offset 0.16"),
    ):
        source = f"color=s=64x48:d=0.16,geq=lum={luma}:cb=128:cr=128"
        run_ffmpeg(f"-f lavfi -i {source} -c:v libx264 -bf 0 -colorspace bt709 {arguments} {name}")
    Path("a.ts").write_bytes(Path("1.ts").read_bytes() + Path("2.ts").read_bytes())
    assert "pixel aspect changes from 1 to 4/3" in encode("a.ts", "b.mkv", "--codec", "ffv1")
    assert [int(frame.to_ndarray()[0, 0]) for frame in decode_video("b.mkv")] == [50] * 8


@pytest.mark.parametrize(("suffix", "packet_size"), [("m2ts", 192), ("ts", 188)])
def test_transport_stream_packet_size_and_service_name(encode, suffix, packet_size):
    input_path = make_video(f"a.{suffix}", f"{SINE} -c:a ac3 -metadata service_name=Roof")
    assert encode(input_path, f"b.{suffix}") == ""
    assert set(Path(f"b.{suffix}").read_bytes()[packet_size - 188 :: packet_size]) == {0x47}
    assert av.open(f"b.{suffix}").programs[0].metadata["service_name"] == "Roof"


def test_adts_audio_gives_a_valid_matroska_header(encode):
    assert encode(make_video("a.ts", f"{SINE} -c:a aac"), "b.mkv") == ""
    assert subprocess.run(["ffprobe", "-v", "error", "b.mkv"], capture_output=True).stderr == b""
    assert av.open("b.mkv").streams.audio[0].cctx.extradata == b"\x11\x88"


def test_audio_that_begins_after_probing_is_kept(encode):
    make_video("a.ts", f"-itsoffset 15 {SINE} -c:v libx264 -c:a aac", frame_count=16, rate=1)
    assert av.open("a.ts").streams.audio[0].cctx.channels == 0
    assert encode("a.ts", "b.mp4") == ""
    times = [float(time) for time, _ in read_packets("b.mp4", "audio")]
    assert times == pytest.approx(15 + np.arange(-1, 8) * 1024 / 48000, abs=0.002)


@pytest.mark.parametrize(
    ("arguments", "suffix", "expected"),
    [
        ("-c:a pcm_u8", "flv", ("aac", 1)),
        ("-c:a aac -ac 6", "mpg", ("ac3", 6)),
        ("-c:a flac -ac 8", "ts", ("aac", 6)),
    ],
)
def test_unsupported_audio_is_converted(encode, arguments, suffix, expected):
    messages = encode(make_video("a.mkv", f"{SINE} {arguments}"), f"b.{suffix}")
    assert f"converted to {expected[0]}" in messages
    assert ("changes from 8 to 6" in messages) == ("-ac 8" in arguments)
    context = av.open(f"b.{suffix}").streams.audio[0].cctx
    assert (context.name, context.channels) == expected


def test_lost_tags_are_reported(encode):
    input_path = make_video("a.mkv", "-metadata camera=roof")
    assert "lacks these metadata tags: camera" in encode(input_path, "b.ts")


def _describe_output(path):
    """Returns the properties of `path` by the word that a warning about them must contain."""
    frame, stream = decode_video(path)[-1], av.open(str(path)).streams.video[0]
    return {
        "bit depth": min(10, frame.format.components[0].bits),
        "transparency": len(frame.format.components) == 4,
        "chroma resolution": frame.format.chroma_width(4) * frame.format.chroma_height(4),
        "chroma location": frame.chroma_location == 3,
        "aspect": abs((stream.sample_aspect_ratio or 1) - Fraction(4, 3)) < 0.02,
        "interlac": frame.interlaced_frame or stream.cctx.field_order > 1,
        "primaries": frame.color_primaries == 9,
        "stereo": Type.STEREO3D in frame.side_data,
        "spherical": Type.SPHERICAL in frame.side_data,
        "timecode": any(
            "timecode" in map(str.lower, o.metadata) for o in (stream, stream.container)
        ),
        "audio": len(stream.container.streams.audio),
    }


@pytest.mark.parametrize("seed", range(16))
def test_no_property_is_lost_without_a_warning(encode, seed):
    rng = random.Random(seed)
    suffix, codec, pixel_formats = rng.choice(
        [
            ("mp4", "libx264", ["yuv420p", "yuv422p10le", "yuv444p"]),
            ("ts", "libx264", ["yuv420p", "yuv420p10le"]),
            ("mkv", "ffv1", ["yuv420p", "yuva420p", "yuv444p12le"]),
            ("mov", "prores_ks", ["yuv422p10le", "yuva444p10le"]),
        ]
    )
    features = [SINE, "-color_primaries bt2020", "-chroma_sample_location topleft", "-aspect 16:9"]
    features += ["-vf setfield=tff -flags +ildct", "-timecode 01:00:00:00"]
    features += ["-metadata:s:v stereo_mode=left_right"]
    arguments = " ".join(feature for feature in features if rng.random() < 0.6)
    input_path = make_video(
        f"a.{suffix}",
        f"{arguments} -c:v {codec} -pix_fmt {rng.choice(pixel_formats)}",
        size="128x96",
    )
    if suffix == "mp4" and SINE not in arguments and "timecode" not in arguments:
        add_spherical_box(input_path)
    output_suffix, output_codecs = rng.choice(
        [
            ("mp4", ["h264", "hevc", "vp9", "av1"]),
            ("mkv", ["h264", "ffv1", "prores", "vp9"]),
            ("mov", ["hevc", "prores", "mjpeg"]),
            ("avi", ["ffv1", "mpeg4"]),
            ("ts", ["h264", "mpeg2video"]),
            ("webm", ["av1"]),
        ]
    )
    options = rng.choice([[], *(["--codec", name] for name in output_codecs)])
    messages = encode(input_path, f"b.{output_suffix}", *options)
    assert len(decode_video(f"b.{output_suffix}")) == 4
    before, after = _describe_output(input_path), _describe_output(f"b.{output_suffix}")
    for word, value in before.items():
        assert after[word] >= value or word in messages, word
