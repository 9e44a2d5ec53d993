"""Reading the dashboard without a browser."""

import html
import re
import time

from toolbridge.store.database import Database
from toolbridge.store.queries import list_calls


def recorded(gateway, count):
    """The calls, newest first, once that many are stored."""
    with Database(gateway.config.database_url) as database:
        while len(calls := list_calls(database, limit=1000)) < count:
            time.sleep(0.02)
    return calls


def source(gateway, address, status=200):
    response = gateway.get(f"/ui/{address}")
    text = response.read().decode()
    assert response.status == status, text
    return text


def words(gateway, address, status=200):
    return " ".join(html.unescape(re.sub("<[^>]*>", " ", source(gateway, address, status))).split())
