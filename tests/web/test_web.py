"""The page in Chromium, and its HTTP API. The server has no ffmpeg on its PATH."""

import io
import json
import os
import re
import shutil
import subprocess
import sys
from contextlib import contextmanager
from types import SimpleNamespace
from zipfile import ZipFile

import httpx
import numpy as np
import psutil
import pytest
from playwright.sync_api import expect, sync_playwright
from samples import (
    add_rain,
    compute_psnr,
    decode_video,
    find_free_port,
    is_listening,
    load_image,
    make_panning_clip,
    make_rainy_image,
    read_rgb_frames,
    save_image,
    wait_until,
    write_video,
)

from unrain import derain
from unrain.web.storage import Storage

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
OFFLINE_FLAGS = ["--disable-background-networking", "--disable-component-update", "--disable-quic"]
READ_CANVAS = """() => {
    const { width, height } = canvas;
    const image = canvas.getContext("2d").getImageData(0, 0, width, height);
    return [height, width, image.data.join(" ")];
}"""
DROP_FILE = """([name, bytes]) => {
    const dataTransfer = new DataTransfer();
    dataTransfer.items.add(new File([new Uint8Array(bytes)], name));
    document.body.dispatchEvent(new DragEvent("drop", { dataTransfer, bubbles: true }));
}"""


@contextmanager
def run_server(directory):
    port = find_free_port()
    command = [sys.executable, "-m", "unrain", "serve", "--port", str(port), "--max-upload", "1"]
    environment = os.environ | {"PATH": "", "TMPDIR": str(directory)}
    with subprocess.Popen(command, env=environment) as process:
        try:
            wait_until(lambda: is_listening(port))
            url = f"http://127.0.0.1:{port}"
            with httpx.Client(base_url=url, timeout=120) as client:
                yield SimpleNamespace(url=url, process=process, client=client, directory=directory)
        finally:
            process.terminate()


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with run_server(tmp_path_factory.mktemp("s")) as running_server:
        yield running_server


@pytest.fixture(scope="module")
def browser():
    if not CHROMIUM:
        pytest.skip("needs Chromium")
    expect.set_options(timeout=60_000)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM, args=OFFLINE_FLAGS)


@pytest.fixture
def page(browser, server):
    """The loaded page at phone size. A script error or a request to another host fails the test."""
    page, problems = browser.new_page(viewport={"width": 390, "height": 700}), []
    page.on("pageerror", problems.append)
    page.route(
        lambda url: not url.startswith(server.url),
        lambda route: problems.append(route.request.url) or route.abort(),
    )
    page.goto(server.url)
    expect(page.locator("#model-description")).not_to_be_empty()
    yield page
    page.close()
    assert problems == []


@pytest.fixture(scope="module")
def long_clip(tmp_path_factory):
    """A small file that takes minutes to derain: one rainy GOP, repeated."""
    directory = tmp_path_factory.mktemp("clip")
    frames = add_rain(make_panning_clip(1, 240, 320)) * 250
    content = write_video(directory / "a.ts", frames, options={"preset": "ultrafast"}).read_bytes()
    (directory / "long.ts").write_bytes(content * (990_000 // len(content)))
    return directory / "long.ts"


def download_file(page, selector, directory):
    with page.expect_download() as download:
        page.click(selector)
    download.value.save_as(path := directory / download.value.suggested_filename)
    return path


def read_canvas(page, wipe):
    """Returns the RGB pixels shown with the wipe at 0 (only after) or 1 (only before)."""
    expect(page.locator("#canvas")).to_be_visible()
    page.fill("#wipe", str(1000 * wipe))
    height, width, values = page.evaluate(READ_CANVAS)
    return np.array(values.split(), np.uint8).reshape(height, width, 4)[..., :3]


def list_worker_pids(server):
    """The workers are the server's grandchildren, under the fork server."""
    children = psutil.Process(server.process.pid).children()
    return {worker.pid for child in children for worker in child.children()}


def test_api_result_equals_the_library_result(server, tmp_path):
    photo = save_image(tmp_path / "a.png", make_rainy_image())
    response = server.client.put("/api/derain/a?streaks=0.5", content=photo.read_bytes())
    assert 'filename="a.unrain.png"' in response.headers["Content-Disposition"]
    assert json.loads(response.headers["Unrain-Summary"])["model"] == "photo"
    assert np.array_equal(load_image(io.BytesIO(response.content)), derain(photo, streaks=0.5))
    clip = write_video(tmp_path / "a.mov", add_rain(make_panning_clip(4)))
    response = server.client.put("/api/derain/a.mov", content=clip.read_bytes())
    (tmp_path / "b.mov").write_bytes(response.content)
    assert len(decode_video(tmp_path / "b.mov")) == 4


@pytest.mark.parametrize(
    ("path", "content", "status", "message"),
    [
        ("a.png", b"not media", 400, "a.png: not a photo or video"),
        ("a.png", bytes(1_100_000), 413, "a.png: larger than the upload limit of 1 MB"),
        ("a.png?veil=2", b"x", 400, "veil must be from 0 to 1"),
        ("a.png?model=/tmp", b"x", 400, "model /tmp: expected one of automatic"),
        ("%2E%2E", b"x", 400, "expected a file name"),
    ],
    ids=["content", "size", "strength", "model", "name"],
)
def test_invalid_requests_get_a_message(server, path, content, status, message):
    response = server.client.put(f"/api/derain/{path}", content=content)
    assert response.status_code == status
    assert response.json()["detail"].startswith(message)


def test_uploads_are_not_served_and_other_host_names_are_rejected(server, tmp_path):
    content = save_image(tmp_path / "a.png", make_rainy_image()).read_bytes()
    upload_id = server.client.put("/api/uploads/a.png", content=content).json()["id"]
    assert server.client.get(f"/api/results/{upload_id}").status_code == 404
    assert server.client.get("/", headers={"Host": "elsewhere.invalid"}).status_code == 400


def test_only_unused_files_expire(tmp_path):
    storage = Storage(tmp_path, 1)
    unused, used = storage.create_directory(), storage.create_directory()
    for directory in (unused, used):
        os.utime(directory, (0, 0))
    storage.renew_directory(used.name)
    storage.delete_expired()
    assert list(tmp_path.iterdir()) == [used]


def test_quick_preview_shows_the_requested_frame_derained(server, tmp_path):
    ground_truth = make_panning_clip(12)
    clip = write_video(tmp_path / "a.mp4", add_rain(ground_truth))
    upload_id = server.client.put("/api/uploads/a.mp4", content=clip.read_bytes()).json()["id"]
    for index in (0, 7, 11):
        response = server.client.get(f"/api/uploads/{upload_id}/frame?index={index}")
        before, after = np.hsplit(load_image(io.BytesIO(response.content)), 2)
        assert np.argmax([compute_psnr(before, frame) for frame in read_rgb_frames(clip)]) == index
        expected = ground_truth[index]
        assert compute_psnr(after, expected) > compute_psnr(before, expected) + 1


def test_shown_photo_equals_the_download_after_each_change(page, tmp_path):
    photo, run_urls = save_image(tmp_path / "<b>a.png", make_rainy_image()), []
    page.on("request", lambda request: "/run?" in request.url and run_urls.append(request.url))
    page.set_input_files("#upload", photo)
    status = re.compile(r"<b>a\.png: Done.*model photo · rain level \d\.\d\d · (no )?veil found")
    expect(page.locator("#status")).to_have_text(status)

    page.press("#streaks", "ArrowLeft")
    result = load_image(download_file(page, "#download", tmp_path))
    assert np.array_equal(result, derain(photo, streaks=0.95))
    assert np.array_equal(read_canvas(page, 0), result)
    assert np.array_equal(read_canvas(page, 1), load_image(photo))

    page.select_option("#model", "photo-large")
    expect(page.locator("#status")).to_contain_text("model photo-large")
    assert len(run_urls) == 3

    page.evaluate(DROP_FILE, ["b.png", list(b"not media")])
    expect(page.locator("#problems")).to_contain_text("b.png: not a photo or video")
    expect(page.locator("#status")).to_have_text("b.png: failed")
    expect(page.locator("#download")).to_be_hidden()
    expect(page.locator("#canvas")).to_be_hidden()


def test_ten_bit_mov_plays_with_both_sides_on_the_same_frame(page, tmp_path):
    clip = write_video(
        tmp_path / "a.mov", add_rain(make_panning_clip(10)), "prores_ks", "yuv422p10le"
    )
    page.set_input_files("#upload", clip)
    result = download_file(page, "#download", tmp_path)
    assert [frame.format.name for frame in decode_video(result)] == ["yuv422p10le"] * 10
    page.click("#play")
    expect(page.locator("#frame-label")).not_to_have_text("Frame 1 of 10")
    page.fill("#timeline", "6")
    wait_until(lambda: page.evaluate("!video.seeking && video.readyState > 1"))
    expect(page.locator("#frame-label")).to_have_text("Frame 7 of 10")
    for wipe, path in ((0, result), (1, clip)):
        shown = read_canvas(page, wipe)
        psnr = [compute_psnr(shown, frame) for frame in read_rgb_frames(path)]
        assert np.argmax(psnr) == 6
        assert psnr[6] > 30


def test_several_files_give_one_archive_despite_a_failure(page, tmp_path):
    names = "x/a.png", "y/a.png", "b.png"
    photos = [save_image(tmp_path / name, make_rainy_image()) for name in names]
    (tmp_path / "bad.mp4").write_text("not media")
    page.set_input_files("#upload", [photos[0], tmp_path / "bad.mp4", *photos[1:]])
    with ZipFile(download_file(page, "#archive", tmp_path)) as archive:
        assert archive.namelist() == ["a.unrain.png", "a.unrain-2.png", "b.unrain.png"]
        assert np.array_equal(load_image(archive.open("b.unrain.png")), derain(photos[2]))
    expect(page.locator("#problems")).to_contain_text("bad.mp4")


@pytest.mark.parametrize("action", ["cancel", "drop", "close"])
def test_abandoned_run_is_killed(page, server, long_clip, tmp_path, action):
    page.set_input_files("#upload", long_clip)
    expect(page.locator("#status")).to_contain_text("long.ts: frame")
    expect(page.locator("#progress")).to_be_in_viewport()
    expect(page.locator("#caption")).to_contain_text("Quick preview of frame 1")
    worker_pids = list_worker_pids(server)
    if action == "cancel":
        page.click("#cancel")
        expect(page.locator("#status")).to_have_text("long.ts: canceled")
    elif action == "drop":
        photo = save_image(tmp_path / "a.png", make_rainy_image())
        page.evaluate(DROP_FILE, ["a.png", list(photo.read_bytes())])
        assert np.array_equal(load_image(download_file(page, "#download", tmp_path)), derain(photo))
    else:
        page.close()
    wait_until(lambda: worker_pids - list_worker_pids(server))


def test_sigterm_cancels_the_run_and_deletes_all_files(long_clip, tmp_path_factory):
    with run_server(tmp_path_factory.mktemp("s")) as server:
        upload = server.client.put("/api/uploads/a.ts", content=long_clip.read_bytes()).json()
        with server.client.stream("POST", f"/api/uploads/{upload['id']}/run") as response:
            lines = response.iter_lines()
            next(line for line in lines if '"frame"' in line)
            worker_pids = list_worker_pids(server)
            server.process.terminate()
            assert json.loads(list(lines)[-1]) == {"error": "the server stopped"}
        assert server.process.wait(60) == 0
    assert not any(map(psutil.pid_exists, worker_pids))
    assert list(server.directory.iterdir()) == []
