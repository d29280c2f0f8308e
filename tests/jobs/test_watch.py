"""A watched file is processed once, when it is complete, and only a complete result appears."""

import json
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from threading import Event

import pytest
from samples import (
    decode_video,
    make_background,
    make_panning_clip,
    save_image,
    wait_until,
    write_video,
)

from unrain.jobs import watch
from unrain.jobs.job import JobListener, OutputOptions
from unrain.pipeline.engine import Engine, EngineSettings


@pytest.fixture
def start_watcher(tmp_path, monkeypatch):
    """Watches `tmp_path/in` in a thread, and yields a function that waits for N outcomes."""
    monkeypatch.setattr(watch, "POLL_MILLISECONDS", 20)
    (tmp_path / "in").mkdir()

    @contextmanager
    def start(formats=(), settle_seconds=0.05):
        engine, listener, stop_event = Engine(EngineSettings(None, 0, 0)), JobListener(), Event()
        watcher = watch.DirectoryWatcher(
            tmp_path / "in", tmp_path / "out", formats, engine, OutputOptions(), listener
        )

        def wait_for_outcomes(count):
            wait_until(lambda: len(listener.outcomes) >= count or future.done())
            return [(path.name, status) for path, status in listener.outcomes]

        with ThreadPoolExecutor() as pool:
            future = pool.submit(watcher.run, settle_seconds, stop_event)
            try:
                yield wait_for_outcomes
            finally:
                stop_event.set()
            future.result()

    return start


def test_each_version_is_processed_once_across_restarts(start_watcher, tmp_path):
    save_image(tmp_path / "in/a.png", make_background(8, 8))
    with start_watcher() as wait_for_outcomes:
        wait_for_outcomes(1)
        save_image(tmp_path / "in/day/b.png", make_background(8, 8))
        assert wait_for_outcomes(2) == [("a.png", "done"), ("b.png", "done")]
    (tmp_path / "out/a.png").unlink()  # a consumer has taken it
    expected = save_image(tmp_path / "in/day/b.png", make_background(9, 9)).read_bytes()
    with start_watcher() as wait_for_outcomes:
        assert wait_for_outcomes(2) == [("a.png", "skipped"), ("b.png", "done")]
    assert (tmp_path / "out/day/b.png").read_bytes() == expected


@pytest.mark.skipif(sys.platform != "linux", reason="open files are found through /proc")
def test_file_that_is_open_for_writing_is_not_processed(start_watcher, tmp_path):
    content = write_video(tmp_path / "a.ts", make_panning_clip(6, 32, 48)).read_bytes()
    with start_watcher() as wait_for_outcomes:
        with (tmp_path / "in/a.ts").open("wb", buffering=0) as file:
            file.write(content[: 188 * 8])
            save_image(tmp_path / "in/b.png", make_background(8, 8))
            assert wait_for_outcomes(1) == [("b.png", "done")]
            file.write(content[188 * 8 :])
        assert wait_for_outcomes(2)[1:] == [("a.ts", "done")]
    assert len(decode_video(tmp_path / "out/a.ts")) == 6


def test_file_that_keeps_changing_is_not_processed(start_watcher, tmp_path):
    content = save_image(tmp_path / "a.png", make_background(8, 8)).read_bytes()
    with start_watcher(settle_seconds=1) as wait_for_outcomes:
        for size in (40, 80, 120, len(content)):
            (tmp_path / "in/a.png").write_bytes(content[:size])
            time.sleep(0.1)
        assert wait_for_outcomes(1) == [("a.png", "done")]


def test_partial_result_stays_hidden_until_the_input_is_complete(start_watcher, tmp_path):
    frames = make_panning_clip(30, 48, 64)
    content = write_video(tmp_path / "a.mkv", frames, options={"g": "1"}).read_bytes()
    (tmp_path / "in/a.mkv").write_bytes(content[: len(content) // 2])
    with start_watcher() as wait_for_outcomes:
        assert wait_for_outcomes(1) == [("a.mkv", "failed")]
        assert not (tmp_path / "out/a.mkv").exists()
        (tmp_path / "in/a.mkv").write_bytes(content)
        assert wait_for_outcomes(2)[1:] == [("a.mkv", "done")]
    assert len(decode_video(tmp_path / "out/a.mkv")) == 30
    assert not list(tmp_path.glob("out/*.staging"))


def test_two_inputs_never_share_a_result(start_watcher, tmp_path):
    for name in ("a.bmp", "a.jpg"):
        save_image(tmp_path / "in" / name, make_background(8, 8))
    with start_watcher(["png"]) as wait_for_outcomes:
        assert wait_for_outcomes(2) == [("a.bmp", "done"), ("a.jpg", "failed")]


def test_command_reports_each_file_and_exits_on_sigterm(tmp_path):
    save_image(tmp_path / "in/a.png", make_background(8, 8))
    command = [sys.executable, "-m", "unrain", "in", "--watch", "--json", "--settle", "0"]
    with subprocess.Popen(command, cwd=tmp_path, stdout=subprocess.PIPE) as process:
        try:
            assert json.loads(process.stdout.readline())["output"] == "in.unrain/a.png"
        finally:
            process.send_signal(signal.SIGTERM)
    assert process.returncode == 0


@pytest.mark.parametrize("arguments", [["missing"], [".", "-o", "."], [".", "--frames"], ["-"]])
def test_wrong_usage_exits_2(unrain, arguments):
    unrain(*arguments, "--watch", status=2)
