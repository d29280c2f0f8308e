"""Makes the example photos and clip, and the README's picture.

The scene is scikit-image's `coffee` (Rachel Michetti, CC0). The rain is unrain's own synthesizer's.
"""

from pathlib import Path

import av
import numpy as np
from PIL import Image
from skimage import data

import unrain
from unrain.synthesis.rain import RainParameters
from unrain.synthesis.streaks import ProceduralStreakLayer

HERE = Path(__file__).parent
FAR = ProceduralStreakLayer(0.2, 0.03, 24, 0.6, 0.45, 0.16, 0.4, 0.2, defocused=False)
NEAR = ProceduralStreakLayer(0.18, 0.04, 55, 1.1, 0.06, 0.35, 0.4, 0.3, defocused=False)


def main() -> None:
    scene, rng = data.coffee() / np.float32(255), np.random.default_rng(0)
    Image.fromarray(data.coffee()).save(HERE / "dry.jpg", quality=92)
    rain_parameters = RainParameters([FAR, NEAR], opacity=0.8)
    Image.fromarray(rain_parameters.simulate_capture(scene[None], rng)[0][0]).save(
        HERE / "rainy.jpg", quality=92
    )
    rainy = np.asarray(Image.open(HERE / "rainy.jpg"))
    both = np.hstack([rainy, unrain.derain(rainy)])
    Image.fromarray(both).save(HERE / "before-after.jpg", quality=90)

    pan = np.stack([scene[20:380, 2 * time : 2 * time + 480] for time in range(50)])
    with av.open(HERE / "rainy.mp4", "w") as container:
        stream = container.add_stream("libx264", 25, {"crf": "24"}, width=480, height=360)
        for frame in rain_parameters.simulate_capture(pan, rng)[0]:
            container.mux(stream.encode(av.VideoFrame.from_ndarray(frame, "rgb24")))
        container.mux(stream.encode(None))


if __name__ == "__main__":
    main()
