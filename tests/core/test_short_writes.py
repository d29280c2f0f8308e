"""A truncated write never replaces a valid output."""

import errno
import os
from contextlib import contextmanager

import pytest
from samples import make_panning_clip, make_rainy_image, save_image, write_video

from unrain import Derainer, OutputError
from unrain.core.atomic_write import write_file_atomically
from unrain.media.image.reader import read_photo
from unrain.media.image.writer import write_photo

resource = pytest.importorskip("resource")


@contextmanager
def limit_file_size(byte_count):
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (byte_count, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


@pytest.mark.filterwarnings("ignore:.*palette of 256")
@pytest.mark.parametrize("suffix", ["jpg", "png", "tif", "webp", "bmp", "gif", "avif", "heic"])
def test_write_failure_at_any_point_keeps_the_output(suffix, tmp_path, monkeypatch):
    input_path = save_image(tmp_path / "input.png", make_rainy_image(16, 24))
    derainer = Derainer(streaks=0, veil=0)
    output_path = tmp_path / f"output.{suffix}"
    size = derainer.file(input_path, output_path, compare=True).stat().st_size
    output_path.write_bytes(b"previous result")

    @contextmanager
    def fail_system_call(name):
        def raise_error(*_):
            raise OSError(errno.EIO, "injected")

        with monkeypatch.context() as patch:
            patch.setattr(os, name, raise_error)
            yield

    # Wherever the writes divide the file, one of them fails at each of these limits.
    failures = [limit_file_size(limit) for limit in (0, 1, 33, size // 2, size - 1)]
    for failure in (*failures, fail_system_call("fsync"), fail_system_call("replace")):
        with pytest.raises(OutputError, match="cannot be written"), failure:
            derainer.file(input_path, output_path, compare=True, overwrite=True)
        assert output_path.read_bytes() == b"previous result"
        assert set(tmp_path.iterdir()) == {input_path, output_path}


@pytest.mark.parametrize("command", [["--streaks", 0, "--veil", 0], ["synth"]])
@pytest.mark.parametrize("name", ["a.png", "a.mkv"])
def test_truncated_copy_video_or_pair_leaves_no_file(command, name, unrain, tmp_path):
    save_image(tmp_path / "a.png", make_rainy_image(32, 48))
    write_video(tmp_path / "a.mkv", make_panning_clip(2, 32, 48))
    unrain(*command, name, "-o", "complete")
    size = max(path.stat().st_size for path in (tmp_path / "complete").rglob(name))
    for limit in (0, size // 2, size - 1):
        with limit_file_size(limit):
            assert "cannot be written" in unrain(*command, name, "-o", "out", status=1).err
        assert not [path for path in (tmp_path / "out").rglob(name) if path.parent.name != "clean"]


def test_photo_writer_reports_a_short_write(tmp_path):
    photo = read_photo(save_image(tmp_path / "input.png", make_rainy_image()))
    with pytest.raises(OSError, match="too large"), limit_file_size(2048):
        write_photo(photo, photo.image, tmp_path / "output.jpg", "JPEG")


def test_atomic_write_detects_a_short_write_that_the_writer_ignored(tmp_path):
    path = tmp_path / "output"
    path.write_bytes(b"valid")
    with (
        pytest.raises(OutputError, match="too large"),
        limit_file_size(100),
        write_file_atomically(path) as temporary_path,
        temporary_path.open("wb") as file,
    ):
        os.write(file.fileno(), bytes(200))
    assert path.read_bytes() == b"valid"
