"""An output video has the frames, timing and format of its input, without the rain."""

from fractions import Fraction

import av
import numpy as np
import pytest
from av.sidedata.sidedata import Type
from samples import (
    NO_CHANGE,
    add_rain,
    compute_psnr,
    decode_video,
    get_planes,
    make_panning_clip,
    read_packets,
    read_rgb_frames,
    read_timestamps,
    save_image,
    write_video,
)

from unrain.jobs import video as video_job

GROUND_TRUTH = make_panning_clip(12)
RAINY = add_rain(GROUND_TRUTH)


@pytest.fixture(autouse=True)
def use_short_segments(monkeypatch):
    monkeypatch.setattr(video_job, "SEGMENT_FRAMES", 5)


def compute_gain(input_path, result):
    """Returns the PSNR of `result` minus that of `input_path`, in dB."""
    return compute_psnr(read_rgb_frames(result), GROUND_TRUTH) - compute_psnr(
        read_rgb_frames(input_path), GROUND_TRUTH
    )


@pytest.mark.parametrize(
    ("suffix", "codec", "audio"),
    [
        ("mp4", "libx264", "aac"),
        ("mov", "libx264", "pcm_s16le"),
        ("mkv", "libx264", "flac"),
        ("avi", "mpeg4", "pcm_mulaw"),
        ("avi", "mpeg4", "ac3"),
        ("webm", "libvpx-vp9", "libopus"),
        ("ts", "libx264", "aac"),
    ],
)
def test_containers_keep_frames_timestamps_and_audio(unrain, tmp_path, suffix, codec, audio):
    input_path = write_video(
        tmp_path / f"a.{suffix}", RAINY, codec, audio=audio, bit_rate=2_000_000
    )
    unrain(input_path)
    result = f"a.unrain.{suffix}"
    assert av.open(result).format.name == av.open(input_path).format.name
    if suffix == "avi":  # which stores no times, only a slot for each frame
        assert [f.dts for f in decode_video(result)] == [f.dts for f in decode_video(input_path)]
    else:
        assert read_timestamps(result) == read_timestamps(input_path)
    assert read_packets(result, "audio") == read_packets(input_path, "audio")
    assert compute_gain(input_path, result) > 2
    assert {path.name for path in tmp_path.iterdir() if path.suffix != ".json"} == {
        input_path.name,
        result,
    }


@pytest.mark.parametrize(
    ("suffix", "codec"), [("h264", "libx264"), ("hevc", "libx265"), ("avi", "libx264")]
)
def test_streams_without_display_times(unrain, tmp_path, suffix, codec):
    input_path = write_video(tmp_path / f"a.{suffix}", RAINY, codec)
    unrain(input_path)
    assert compute_gain(input_path, f"a.unrain.{suffix}") > 1
    unrain(input_path, "--format", "mp4")
    assert read_timestamps("a.unrain.mp4") == [Fraction(index, 25) for index in range(12)]


@pytest.mark.parametrize("suffix", ["mp4", "mkv", "ts"])
@pytest.mark.parametrize("first", [0, 2517])
def test_variable_rate_and_a_late_start(unrain, tmp_path, suffix, first):
    timestamps = (first + np.cumsum([0, 33, 34, 100, 7, 9, 500, 400, 33, 20, 66, 33])).tolist()
    time_base = Fraction(1, 1000)
    input_path = write_video(
        tmp_path / f"a.{suffix}",
        RAINY,
        timestamps=timestamps,
        time_base=time_base,
        audio="aac",
        max_b_frames=0,
    )
    unrain(input_path, *NO_CHANGE)
    assert len(read_timestamps(input_path)) == 12
    assert read_timestamps(f"a.unrain.{suffix}") == read_timestamps(input_path)
    assert read_packets(f"a.unrain.{suffix}", "audio") == read_packets(input_path, "audio")


@pytest.mark.parametrize(
    "pixel_format",
    ["yuv420p", "yuv422p10le", "yuv444p16le", "yuva420p", "gray", "gbrp10le", "yuv411p"],
)
def test_lossless_video_is_bit_exact(unrain, tmp_path, pixel_format):
    input_path = write_video(
        tmp_path / "a.mkv", [f[:95, :127].copy() for f in RAINY], "ffv1", pixel_format
    )
    unrain(input_path, *NO_CHANGE)
    assert [get_planes(f) for f in decode_video("a.unrain.mkv")] == [
        get_planes(f) for f in decode_video(input_path)
    ]
    unrain(input_path, "--overwrite")
    ground_truth = [frame[:95, :127] for frame in GROUND_TRUTH]
    assert compute_psnr(read_rgb_frames("a.unrain.mkv"), ground_truth) > compute_psnr(
        read_rgb_frames(input_path), ground_truth
    )


def test_rgb_video_keeps_its_colors(unrain, tmp_path):
    input_path = write_video(tmp_path / "a.mkv", GROUND_TRUTH, "ffv1", "bgr0")
    unrain(input_path, *NO_CHANGE)
    assert np.array_equal(read_rgb_frames("a.unrain.mkv"), GROUND_TRUTH)
    unrain(input_path, "-o", "b.mp4", *NO_CHANGE)
    assert (
        np.abs(
            np.mean(read_rgb_frames("b.mp4"), (0, 1, 2)) - np.mean(GROUND_TRUTH, (0, 1, 2))
        ).max()
        < 1.5
    )


def test_full_range_mjpeg_keeps_its_levels(unrain, tmp_path):
    input_path = write_video(
        tmp_path / "a.avi", GROUND_TRUTH, "mjpeg", "yuvj422p", bit_rate=9_000_000
    )
    unrain(input_path, "-o", "b.mp4", *NO_CHANGE)
    assert compute_psnr(read_rgb_frames("b.mp4"), read_rgb_frames(input_path)) > 36


@pytest.mark.parametrize(
    ("codec", "pixel_format", "colors"),
    [
        ("libx264", "yuv420p", (1, 1, 1, 1)),
        ("libx264", "yuv444p", (5, 2, 5, 6)),
        ("libx264", "yuv422p10le", (9, 1, 9, 18)),  # HLG
        ("libx265", "yuv420p10le", (9, 1, 9, 16)),  # PQ
    ],
)
def test_depth_chroma_color_tags_and_aspect_are_kept(unrain, tmp_path, codec, pixel_format, colors):
    names = "colorspace", "color_range", "color_primaries", "color_trc"
    tags = dict(zip(names, colors, strict=True), sample_aspect_ratio=Fraction(4, 3))
    input_path = write_video(tmp_path / "a.mp4", RAINY, codec, pixel_format, **tags)
    unrain(input_path, *NO_CHANGE)
    before, after = decode_video(input_path)[-1], decode_video("a.unrain.mp4")[-1]
    assert tuple(getattr(after, name) for name in names) == colors
    assert after.format.name == before.format.name
    assert av.open("a.unrain.mp4").streams.video[0].sample_aspect_ratio == Fraction(4, 3)


def test_hdr10_light_levels_are_kept(unrain, tmp_path):
    display = "G(13250,34500)B(7500,3000)R(34000,16000)WP(15635,16450)L(10000000,50)"
    options = {"x265-params": f"log-level=none:master-display={display}:max-cll=1000,400"}
    unrain(
        write_video(tmp_path / "a.mp4", RAINY[:7], "libx265", "yuv420p10le", options=options),
        *NO_CHANGE,
    )
    before, after = decode_video("a.mp4")[0], decode_video("a.unrain.mp4")[0]
    for kind in (Type.MASTERING_DISPLAY_METADATA, Type.CONTENT_LIGHT_LEVEL):
        assert bytes(after.side_data[kind]) == bytes(before.side_data[kind])


@pytest.mark.parametrize("degrees", [0, 90, 180, 270])
@pytest.mark.parametrize("mirrored", [False, True])
def test_rotated_video_is_derained_upright_and_stays_rotated(unrain, tmp_path, degrees, mirrored):
    def to_stored(frame):
        return np.rot90(frame[:, ::-1] if mirrored else frame, -degrees // 90).copy()

    def set_rotation(container, stream):
        stream.set_display_rotation(degrees, hflip=mirrored)

    unrain(write_video(tmp_path / "up.mkv", RAINY[:4], "ffv1", "bgr0"))
    unrain(
        write_video(
            tmp_path / "a.mkv", [*map(to_stored, RAINY[:4])], "ffv1", "bgr0", prepare=set_rotation
        )
    )
    assert np.array_equal(
        read_rgb_frames("a.unrain.mkv"), [*map(to_stored, read_rgb_frames("up.unrain.mkv"))]
    )
    before, after = (
        decode_video(f)[0].side_data.get(Type.DISPLAYMATRIX) for f in ("a.mkv", "a.unrain.mkv")
    )
    assert bytes(after or b"") == bytes(before or b"")


@pytest.mark.parametrize("shape", [(95, 127), (95, 128), (1, 1), (2, 2)])
@pytest.mark.parametrize("compare", [[], ["--compare"]])
def test_odd_and_tiny_sizes(unrain, tmp_path, shape, compare):
    input_path = write_video(tmp_path / "a.mkv", make_panning_clip(3, *shape), "ffv1")
    unrain(input_path, "-o", "b.mp4", *compare, *NO_CHANGE)
    assert np.shape(read_rgb_frames("b.mp4")) == (3, shape[0], shape[1] * (3 if compare else 1), 3)


@pytest.mark.parametrize("count", [1, 2])
def test_clips_of_one_or_two_frames_are_derained(unrain, tmp_path, count):
    unrain(write_video(tmp_path / "a.mp4", RAINY[:count]))
    assert (
        compute_psnr(read_rgb_frames("a.unrain.mp4"), GROUND_TRUTH[:count])
        > compute_psnr(read_rgb_frames("a.mp4"), GROUND_TRUTH[:count]) + 1
    )


def test_interlaced_fields_are_derained_separately_and_stay_interlaced(unrain, tmp_path):
    def interleave_fields(frames):
        rows = np.arange(96)[:, None, None] % 2
        return [np.where(rows, b, a) for a, b in zip(frames[::6], frames[3::6], strict=True)]

    ground_truth = make_panning_clip(48)
    options = {"flags": "+ildct", "x264-params": "tff=1"}
    input_path = write_video(
        tmp_path / "a.mp4",
        interleave_fields(add_rain(ground_truth)),
        options=options,
        field_order=2,
    )
    unrain(input_path)
    assert all(frame.interlaced_frame for frame in decode_video("a.unrain.mp4"))
    orders = [av.open(f).streams.video[0].cctx.field_order for f in (input_path, "a.unrain.mp4")]
    assert orders[0] == orders[1]
    assert (
        compute_psnr(read_rgb_frames("a.unrain.mp4"), interleave_fields(ground_truth))
        > compute_psnr(read_rgb_frames(input_path), interleave_fields(ground_truth)) + 1
    )


def test_joined_recordings_of_two_sizes(unrain, tmp_path):
    parts = [
        write_video(tmp_path / f"{h}.ts", make_panning_clip(20, h, h), audio="aac")
        for h in (96, 64)
    ]
    (tmp_path / "a.ts").write_bytes(b"".join(part.read_bytes() for part in parts))
    outcome = unrain("a.ts", *NO_CHANGE)
    assert "64x64 are scaled to 96x96" in outcome.err
    assert np.shape(read_rgb_frames("a.unrain.ts")) == (40, 96, 96, 3)
    assert max(np.diff(read_timestamps("a.unrain.ts"))) < 0.1
    audio_items = read_packets("a.unrain.ts", "audio")
    ends = (
        audio_items[index][0] - read_timestamps("a.unrain.ts")[frame]
        for index, frame in ((0, 0), (len(audio_items) // 2, 20))
    )
    assert np.ptp(list(ends)) < 0.001  # the second part is synchronized, as the first is


def add_extras(container, stream):
    container.metadata.update(title="雨の日", location="+48.8577+002.2950/")
    chapter = {"id": 1, "start": 0, "end": 200, "time_base": Fraction(1, 1000)}
    container.set_chapters([chapter | {"metadata": {"title": "One"}}])
    is_mkv = container.format.name == "matroska"
    extra = container.add_mux_stream(
        "subrip" if is_mkv else "bin_data", time_base=Fraction(1, 1000)
    )
    extra.metadata["language"] = "fra"
    if is_mkv:
        container.add_attachment("note.txt", "text/plain", b"attached")
    for timestamp in (40, 240):
        packet = av.Packet(b"text %d" % timestamp)
        packet.stream, packet.time_base = extra, Fraction(1, 1000)
        packet.pts, packet.dts, packet.duration = timestamp, timestamp, 100
        yield packet


@pytest.mark.parametrize(("suffix", "kind"), [("mkv", "subtitle"), ("mp4", "data")])
def test_other_tracks_chapters_and_tags_are_kept(unrain, tmp_path, suffix, kind):
    input_path = write_video(tmp_path / f"a.{suffix}", RAINY, prepare=add_extras)
    assert "stream" not in unrain(input_path, *NO_CHANGE).err
    before, after = av.open(input_path), av.open(f"a.unrain.{suffix}")
    assert len(read_packets(input_path, kind)) >= 2
    assert read_packets(after.name, kind) == read_packets(input_path, kind)
    assert [(s.type, s.language) for s in after.streams] == [
        (s.type, s.language) for s in before.streams
    ]
    assert [(c["end"] * c["time_base"], c["metadata"]) for c in after.chapters()] == [
        (Fraction(1, 5), {"title": "One"})
    ]
    assert after.metadata == before.metadata


def test_a_tag_that_is_not_utf8_is_kept(unrain, tmp_path):
    input_path = write_video(
        tmp_path / "a.avi", RAINY, prepare=lambda file, _: file.metadata.update(title="Cafe roof")
    )
    input_path.write_bytes(input_path.read_bytes().replace(b"Cafe roof", b"Caf\xe9 roof"))
    unrain(input_path, *NO_CHANGE)
    assert b"Caf\xe9 roof" in (tmp_path / "a.unrain.avi").read_bytes()


def test_streams_that_do_not_fit_are_converted_or_named(unrain, tmp_path):
    messages = unrain(
        write_video(tmp_path / "a.mkv", RAINY, prepare=add_extras), "-o", "a.mp4", *NO_CHANGE
    ).err
    messages += unrain(
        write_video(tmp_path / "b.mov", RAINY, audio="pcm_mulaw"), "-o", "b.mp4", *NO_CHANGE
    ).err
    assert "(audio, pcm_mulaw) does not fit the container, and is converted to aac" in messages
    assert "(subtitle, subrip) does not fit the container, and is left out" in messages
    audio_items = list(av.open("b.mp4").decode(audio=0))
    assert sum(frame.samples / frame.rate for frame in audio_items) == pytest.approx(0.48, abs=0.05)


@pytest.mark.parametrize(
    ("codec", "suffix"),
    [
        ("h264", "mp4"),
        ("hevc", "mp4"),
        ("vp9", "webm"),
        ("av1", "mkv"),
        ("prores", "mov"),
        ("ffv1", "mkv"),
    ],
)
def test_codecs(unrain, tmp_path, codec, suffix):
    input_path = write_video(tmp_path / "a.mp4", RAINY)
    unrain(input_path, "-o", f"b.{suffix}", "--codec", codec)
    assert av.open(f"b.{suffix}").streams.video[0].cctx.codec.canonical_name == codec
    assert compute_gain(input_path, f"b.{suffix}") > 2


def test_a_codec_that_the_container_cannot_hold(unrain, tmp_path):
    input_path = write_video(tmp_path / "a.mp4", RAINY)
    assert "webm with h264" in unrain(input_path, "-o", "b.webm", "--codec", "h264", status=1).err
    assert "no CRF" in unrain(input_path, "--codec", "ffv1", "--crf", 3, status=2).err
    assert list(tmp_path.iterdir()) == [input_path]


def test_the_default_encode_is_close_and_crf_changes_it(unrain, tmp_path):
    input_path = write_video(tmp_path / "a.mp4", GROUND_TRUTH)
    unrain(input_path, *NO_CHANGE)
    unrain(input_path, "-o", "b.mp4", "--crf", 40, *NO_CHANGE)
    close, coarse = (
        compute_psnr(read_rgb_frames(f), read_rgb_frames(input_path))
        for f in ("a.unrain.mp4", "b.mp4")
    )
    assert close > 36 > coarse
    data = (tmp_path / "a.unrain.mp4").read_bytes()
    assert data.index(b"moov") < data.index(b"mdat")  # so it plays while it downloads


@pytest.mark.parametrize("suffix", ["mp4", "ts"])
def test_start_and_duration(unrain, tmp_path, suffix):
    input_path = write_video(
        tmp_path / f"a.{suffix}", make_panning_clip(50), audio="aac", gop_size=10
    )
    lead = float(read_timestamps(input_path)[0]) - av.open(input_path).start_time / 1e6
    unrain(
        input_path,
        "-o",
        "b.mkv",
        "--codec",
        "ffv1",
        "--start",
        0.6 + lead,
        "--duration",
        "0:00.8",
        *NO_CHANGE,
    )
    assert np.array_equal(read_rgb_frames("b.mkv"), read_rgb_frames(input_path)[15:35])
    assert read_timestamps("b.mkv")[0] == 0
    assert 0.75 < read_packets("b.mkv", "audio")[-1][0] < 0.8
    assert "no frame could be read from 9 s on" in unrain(input_path, "--start", 9, status=1).err


def test_masked_pixels_are_unchanged(unrain, tmp_path):
    mask = np.zeros((96, 128), np.uint8)
    mask[:32] = 255
    input_path = write_video(tmp_path / "a.mkv", RAINY, "ffv1")
    unrain(input_path, "--mask", save_image(tmp_path / "m.png", mask), "--force-veil")
    before, after = np.array(read_rgb_frames(input_path)), np.array(read_rgb_frames("a.unrain.mkv"))
    assert np.array_equal(after[:, :30], before[:, :30])
    assert not np.array_equal(after[:, 34:], before[:, 34:])


def test_a_photo_model_works_frame_by_frame(unrain, tmp_path):
    input_path = write_video(tmp_path / "a.mp4", RAINY)
    unrain(input_path, "--model", "photo")
    assert compute_gain(input_path, "a.unrain.mp4") > 2


@pytest.mark.parametrize(
    ("suffix", "codec"), [("mp4", "libx264"), ("mkv", "libx264"), ("avi", "mpeg4")]
)
def test_a_truncated_recording_gives_its_readable_frames(unrain, tmp_path, suffix, codec):
    index_first = {"movflags": "+faststart"} if suffix == "mp4" else {}
    input_path = write_video(
        tmp_path / f"a.{suffix}",
        add_rain(make_panning_clip(50)),
        codec,
        container_options=index_first,
    )
    input_path.write_bytes(input_path.read_bytes()[: input_path.stat().st_size * 2 // 3])
    assert "frames) missing; the rest is in" in unrain(input_path, *NO_CHANGE, status=1).err
    assert 10 < len(decode_video(f"a.unrain.{suffix}")) < 45


def test_damage_in_the_middle_is_counted(unrain, tmp_path):
    input_path = write_video(tmp_path / "a.ts", add_rain(make_panning_clip(30)), gop_size=5)
    data = input_path.read_bytes()
    middle = len(data) // 376 * 188
    input_path.write_bytes(data[:middle] + data[middle + 188 * 6 :])
    assert "damaged frame" in unrain(input_path, *NO_CHANGE, status=1).err
    assert len(decode_video("a.unrain.ts")) >= 28


@pytest.mark.parametrize("name", ["list.mp4", "list.m3u8", "list.ffconcat"])
@pytest.mark.parametrize(
    "text",
    [
        "ffconcat version 1.0\nfile a.ts\n",
        "#EXTM3U\n#EXT-X-TARGETDURATION:1\n#EXTINF:1,\na.ts\n#EXT-X-ENDLIST\n",
    ],
)
def test_a_playlist_cannot_open_other_files(unrain, tmp_path, name, text):
    write_video(tmp_path / "a.ts", RAINY)
    (tmp_path / name).write_text(text)
    assert "not a photo or video" in unrain(name, "-o", "b.mp4", status=1).err


def test_frames_past_the_limit_are_refused_from_the_header(unrain, tmp_path):
    (tmp_path / "a.y4m").write_bytes(b"YUV4MPEG2 W12000 H12000 F25:1 C420\nFRAME\n" + bytes(999))
    assert "limit of 70 MP" in unrain("a.y4m", "-o", "b.mp4", status=1).err


def test_broadcast_timestamps_start_at_zero_in_another_container(unrain, tmp_path):
    input_path = write_video(
        tmp_path / "a.ts", RAINY, timestamps=range(10**6, 10**6 + 12), audio="aac"
    )
    unrain(input_path, "--format", "mp4", *NO_CHANGE)
    assert av.open("a.unrain.mp4").duration < 10**6


def test_a_container_without_a_display_matrix_gets_upright_frames(unrain, tmp_path):
    stored = [np.rot90(frame, -1).copy() for frame in GROUND_TRUTH]
    input_path = write_video(
        tmp_path / "a.mp4", stored, prepare=lambda _, s: s.set_display_rotation(90)
    )
    unrain(input_path, "--format", "ts", *NO_CHANGE)
    assert compute_psnr(read_rgb_frames("a.unrain.ts"), GROUND_TRUTH) > 30


def test_raw_h264_states_its_frame_rate(unrain, tmp_path):
    unrain(write_video(tmp_path / "a.mp4", RAINY), "--format", "h264", *NO_CHANGE)
    assert av.open("a.unrain.h264").streams.video[0].cctx.framerate == 25


def test_a_lost_pixel_aspect_is_named(unrain, tmp_path):
    input_path = write_video(tmp_path / "a.mp4", RAINY[:3], sample_aspect_ratio=Fraction(4, 3))
    assert (
        "aspect changes from 1.33 to 1"
        in unrain(input_path, "--format", "flv", "--codec", "flv", *NO_CHANGE).err
    )
