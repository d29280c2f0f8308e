"""Export to ONNX."""

import pytest

from unrain import ModelError
from unrain.networks.model import DerainNetwork
from unrain.runtime.card import SHIPPED
from unrain.training.export import check_parity
from unrain.training.recipe import load_recipe


def test_parity_check_rejects_different_weights():
    with pytest.raises(ModelError, match="differ"):
        check_parity(DerainNetwork(load_recipe("photo").network), SHIPPED / "photo")
