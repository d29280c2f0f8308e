import pytest
from samples import add_rain, make_background, make_panning_clip, save_image, write_video

from unrain.training import run


@pytest.fixture
def training_data(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    save_image(tmp_path / "dry/a.png", make_background(200, 300))
    write_video(tmp_path / "dry/b.mp4", make_panning_clip(12))
    for subdirectory, frames in (
        ("clean", make_panning_clip(4)),
        ("rainy", add_rain(make_panning_clip(4))),
    ):
        for index, frame in enumerate(frames):
            save_image(tmp_path / f"pairs/{subdirectory}/{index}.png", frame)


@pytest.fixture
def exported_weights(monkeypatch):
    """Keeps each run's last weights in place of the slow export."""
    weights = []
    monkeypatch.setattr(
        run, "export_model", lambda network, *_: weights.append(network.state_dict())
    )
    return weights
