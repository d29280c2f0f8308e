"""Type aliases for NumPy arrays."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Float32Array = NDArray[np.float32]

Float64Array = NDArray[np.float64]

PixelArray = NDArray[Any]

UInt8Array = NDArray[np.uint8]
