"""Fits NIQE's pristine model to dry photos, for `unrain evaluate --niqe-model`.

python scripts/fit_niqe.py FOLDER... > pristine.json
"""

import json
import sys
from pathlib import Path

from unrain.evaluation.metrics.niqe import NiqeModel
from unrain.media.image.reader import read_photo
from unrain.media.listing import PHOTO_SUFFIXES, list_files

if __name__ == "__main__":
    files = [path for folder in sys.argv[1:] for path in list_files(Path(folder), PHOTO_SUFFIXES)]
    model = NiqeModel.fit(read_photo(path).image for path in files)
    print(json.dumps({"mean": model.mean.tolist(), "covariance": model.covariance.tolist()}))
