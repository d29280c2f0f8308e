"""A real Ray cluster on this machine."""

import os
import secrets
import signal
import subprocess
import sys
import threading
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import psutil
import pytest
from samples import (
    add_rain,
    find_free_port,
    is_listening,
    make_panning_clip,
    make_rainy_image,
    save_image,
    wait_until,
    write_video,
)

from unrain.core.errors import UsageError


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    """Starts a cluster that contacts only loopback, and yields its head and client addresses."""
    home = tmp_path_factory.mktemp("home")
    # Without this file, Ray queries cloud metadata services, even with usage statistics disabled.
    (home / "ray_bootstrap_config.yaml").write_text("provider: {type: local}\n")
    port, client_port = find_free_port(), find_free_port()
    with (
        pytest.MonkeyPatch.context() as patch,
        TemporaryDirectory(ignore_cleanup_errors=True) as directory,
    ):
        patch.setenv("HOME", str(home))
        patch.delenv("XDG_CACHE_HOME", raising=False)
        patch.setenv("RAY_USAGE_STATS_ENABLED", "0")
        # `ray start` reports even that statistics are disabled, unless the URL is invalid.
        patch.setenv("RAY_USAGE_STATS_REPORT_URL", "")
        patch.setenv("RAY_TMPDIR", directory)  # a short path, as Unix sockets require
        patch.setenv("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "0")  # on Linux too: use 127.0.0.1
        patch.setenv("RAY_CLIENT_SERVER_CHECK_CHANNEL_TIMEOUT_S", "240")  # for a loaded machine
        patch.setenv("RAY_AUTH_TOKEN", secrets.token_hex())
        import ray  # reads the variables on import

        assert ray.util.get_node_ip_address() == "127.0.0.1"
        command = [sys.executable, "-m", "ray.scripts.scripts", "start", "--head", "--block"]
        command += ["--num-cpus=2", "--num-gpus=0", "--include-dashboard=false"]
        command += [f"--port={port}", f"--ray-client-server-port={client_port}"]
        with subprocess.Popen([*command, "--disable-usage-stats"]) as head:
            head_process = psutil.Process(head.pid)
            try:
                wait_until(lambda: head.poll() is not None or is_listening(client_port), 240)
                assert head.poll() is None
                yield f"127.0.0.1:{port}", f"ray://127.0.0.1:{client_port}"
            finally:
                with suppress(psutil.Error):  # it has exited if it failed to start
                    for process in [*head_process.children(recursive=True), head_process]:
                        with suppress(psutil.Error):
                            process.kill()


def find_writer_pid(path):
    """Returns the ID of the descendant of this process that has `path` open, or None."""
    for process in psutil.Process().children(recursive=True):
        with suppress(psutil.Error):
            if any(file.path == str(path) for file in process.open_files()):
                return process.pid
    return None


def test_results_equal_a_local_run_though_a_worker_is_killed(unrain, tmp_path, cluster):
    save_image(tmp_path / "in/a.png", make_rainy_image())
    (tmp_path / "in/bad.mp4").write_text("not a video")
    write_video(tmp_path / "in/b.mp4", add_rain(make_panning_clip(20)) * 30, audio="aac")
    killed = []

    def kill_a_worker():
        for temporary_path in (tmp_path / "spread").glob(".unrain-*/*/.unrain-*.part"):
            if pid := find_writer_pid(temporary_path.resolve()):
                os.kill(pid, signal.SIGKILL)
                killed.append(pid)
                break
        return killed

    threading.Thread(target=wait_until, args=(kill_a_worker, 280), daemon=True).start()
    outcome = unrain("in", "-o", "spread", "--ray", cluster[0], status=1)
    assert killed
    assert not (Path.home() / ".cache").exists()  # ONNX Runtime's telemetry would create it
    assert "2 done, 0 skipped, 1 failed" in outcome.err
    unrain("in", "-o", "local", status=1)
    assert sorted(os.listdir("spread")) == ["a.png", "b.mp4"]
    for name in ("a.png", "b.mp4"):
        assert Path("spread", name).read_bytes() == Path("local", name).read_bytes()


def test_ray_client_address_gives_the_local_result(unrain, tmp_path, cluster):
    save_image(tmp_path / "in/a.png", make_rainy_image())
    write_video(tmp_path / "in/b.mp4", add_rain(make_panning_clip(5)))
    unrain("in", "-o", "remote", "--ray", cluster[1], "--threads", 1)
    unrain("in", "-o", "local", "--threads", 1)
    for name in ("a.png", "b.mp4"):
        assert Path("remote", name).read_bytes() == Path("local", name).read_bytes()


@pytest.mark.usefixtures("cluster")  # Ray must not be imported before its variables are set
def test_a_task_reserves_a_gpu_exactly_when_it_uses_one():
    from unrain.jobs.ray import choose_worker_device

    assert choose_worker_device("auto", {"CPU": 8}) == ("cpu", 0)
    assert choose_worker_device("cpu", {"GPU": 2}) == ("cpu", 0)
    assert choose_worker_device("auto", {"GPU": 2}) == ("cuda", 1)
    assert choose_worker_device("cuda:1", {"GPU": 2}) == ("cuda", 1)
    with pytest.raises(UsageError, match="has no GPU"):
        choose_worker_device("cuda", {"CPU": 8})
