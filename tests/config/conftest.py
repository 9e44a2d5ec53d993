import pytest

from toolbridge.config.load import load
from toolbridge.config.paths import Paths


@pytest.fixture
def paths(tmp_path):
    return Paths(tmp_path / "config.toml", tmp_path / "toolbridge.db")


@pytest.fixture
def loaded(paths):
    """Writes the config file and loads it."""

    def write_and_load(text):
        paths.config.write_bytes(text.encode())
        return load(paths)

    return write_and_load
