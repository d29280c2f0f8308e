"""Missing frames are counted, and a corrupt segment or output is never used."""

from itertools import islice
from pathlib import Path

import pytest
from samples import NO_CHANGE, decode_video, make_panning_clip, write_video
from video_samples import make_video

from unrain.jobs import video as video_job
from unrain.media.video.reader import VideoReader


def _read_summary(path):
    with VideoReader.open(path) as reader:
        list(reader.decode_frames())
        return reader.summarize()


@pytest.mark.parametrize(
    ("suffix", "codec"),
    [
        ("flv", "libx264"),
        ("mkv", "libx264"),
        ("ts", "libx264"),
        ("mpg", "mpeg2video"),
        ("wmv", "wmv2"),
    ],
)
def test_missing_frames_are_counted_from_timestamps(tmp_path, suffix, codec):
    path = make_video(
        tmp_path / f"a.{suffix}", f"-c:v {codec} -g 5", frame_count=100, size="160x96"
    )
    assert _read_summary(path).damage == ""
    data = path.read_bytes()
    fifth = len(data) // 5
    path.write_bytes(data[: 2 * fifth] + bytes(fifth) + data[3 * fifth :])
    summary = _read_summary(path)
    assert 60 < summary.frame_count < 90
    assert f"{100 - summary.frame_count} frame(s) missing" in summary.damage


def test_a_transport_stream_continues_after_a_long_unreadable_range(unrain):
    data = make_video("a.ts", "-c:v libx264 -g 5 -bf 0", frame_count=30).read_bytes()
    middle = len(data) // 376 * 188
    Path("a.ts").write_bytes(data[:middle] + bytes(188 * 1000) + data[middle:])
    assert "unreadable data" in unrain("a.ts", *NO_CHANGE, status=1).err
    assert len(decode_video("a.unrain.ts")) >= 29


def test_a_gap_without_a_read_error_is_a_warning(unrain, tmp_path):
    timestamps = [*range(10), *range(15, 25)]
    write_video(tmp_path / "a.mkv", make_panning_clip(20, 48, 64), timestamps=timestamps)
    assert "5 frame(s) missing in 1 gap(s)" in unrain("a.mkv", *NO_CHANGE).err


@pytest.mark.parametrize(
    "corrupt",
    [lambda data: data[:-9], lambda data: data[:40] + bytes(8) + data[48:], lambda _: b""],
)
def test_a_corrupt_segment_is_encoded_again(unrain, tmp_path, monkeypatch, corrupt):
    def interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr(video_job, "SEGMENT_FRAMES", 3)
    unrain(make_video("a.mp4", frame_count=9), "-o", "expected.mp4", *NO_CHANGE)
    with monkeypatch.context() as patch:
        patch.setattr(video_job.VideoJob, "finish", interrupt)
        unrain("a.mp4", "-o", "b.mp4", *NO_CHANGE, status=130)
    (segment,) = tmp_path.glob(".unrain-*/*/1")
    segment.write_bytes(corrupt(segment.read_bytes()))
    unrain("a.mp4", "-o", "b.mp4", *NO_CHANGE)
    assert Path("b.mp4").read_bytes() == Path("expected.mp4").read_bytes()


def test_an_output_with_too_few_frames_is_discarded(unrain, monkeypatch):
    read_segments = video_job.read_segments
    monkeypatch.setattr(video_job, "read_segments", lambda *args: islice(read_segments(*args), 3))
    assert "has 3 of 4 frames" in unrain(make_video("a.mp4"), *NO_CHANGE, status=1).err
    assert not Path("a.unrain.mp4").exists()
