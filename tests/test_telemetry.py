"""A run writes nothing outside its output, such as a dependency's device ID or event queue."""

import os
import subprocess
import sys

import pytest
from samples import add_rain, make_panning_clip, make_rainy_image, save_image, write_video

OPT_OUTS = {
    "ORT_DISABLE_TELEMETRY": "1",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "RAY_USAGE_STATS_ENABLED": "0",
}
ENTRY_POINTS = {
    "command": ["-m", "unrain", "photo.png", "clip.mp4", "-o", "output"],
    "api": ["-c", "import unrain; unrain.Derainer().file('photo.png', 'output/photo.png')"],
}


def run_python(arguments, directory):
    """Runs in `directory`, which also holds the home and temporary directories, with no opt-out."""
    environment = {
        name: value
        for name, value in os.environ.items()
        # ONNX Runtime may detect CI and disable telemetry by itself, so inherit almost nothing.
        if name in ("PATH", "PYTHONPATH", "LD_LIBRARY_PATH", "SYSTEMROOT")
    }
    for name in ("HOME", "TMPDIR"):
        (directory / name).mkdir(exist_ok=True)
        environment[name] = str(directory / name)
    subprocess.run([sys.executable, *arguments], cwd=directory, env=environment, check=True)


@pytest.mark.parametrize("entry_point", ENTRY_POINTS)
def test_run_writes_only_its_output(entry_point, tmp_path):
    save_image(tmp_path / "photo.png", make_rainy_image())
    write_video(tmp_path / "clip.mp4", add_rain(make_panning_clip(5)))
    run_python(ENTRY_POINTS[entry_point], tmp_path)
    paths = {path.relative_to(tmp_path).as_posix() for path in tmp_path.rglob("*")}
    expected = {"HOME", "TMPDIR", "photo.png", "clip.mp4", "output", "output/photo.png"}
    assert paths - {"output/clip.mp4"} == expected


def test_importing_the_package_opts_out_before_any_dependency_loads(tmp_path):
    """A Ray worker does this when it deserialises a task, whatever its node's environment is."""
    script = f"""
import os, sys, unrain
assert not {{"onnxruntime", "ray", "huggingface_hub"}} & sys.modules.keys()
assert {OPT_OUTS!r}.items() <= os.environ.items()
"""
    run_python(["-c", script], tmp_path)
