import pytest

from tests.support.asking import HELLO
from toolbridge.gateway import exchange, outlet


@pytest.fixture(autouse=True)
def _hello_and_no_backoff(upstream, monkeypatch):
    upstream.will(HELLO)
    monkeypatch.setattr(exchange, "_BACKOFF_SECONDS", (0.001,) * len(exchange._BACKOFF_SECONDS))


@pytest.fixture
def quick_keep_alives(monkeypatch):
    monkeypatch.setattr(outlet, "KEEP_ALIVE_SECONDS", 0.01)
