import pytest

pytest.register_assert_rewrite("tests.server.asking")

from tests.server.asking import HELLO  # noqa: E402
from toolbridge.gateway import exchange, outlet  # noqa: E402


@pytest.fixture(autouse=True)
def _hello_and_no_backoff(upstream, monkeypatch):
    upstream.will(HELLO)
    monkeypatch.setattr(exchange, "_BACKOFF_SECONDS", (0.001,) * len(exchange._BACKOFF_SECONDS))


@pytest.fixture
def quick_keep_alives(monkeypatch):
    monkeypatch.setattr(outlet, "KEEP_ALIVE_SECONDS", 0.01)
