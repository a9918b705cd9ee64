import os
from pathlib import Path

import onnx
import onnx.parser
import pytest


@pytest.fixture(scope="session", autouse=True)
def cache(tmp_path_factory):
    os.environ["XDG_CACHE_HOME"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture(scope="session")
def models():
    return Path(os.environ["HCQ_TEST_MODELS"])


@pytest.fixture
def write(tmp_path):
    """Saves a graph that is given as text, after `edit` has changed it."""

    def write(text, edit=lambda model: None, **options):
        model = onnx.parser.parse_model(f'<ir_version: 8, opset_import: ["" : 18]> graph {text}')
        edit(model)
        onnx.save(model, path := tmp_path / "model.onnx", **options)
        return path

    return write
