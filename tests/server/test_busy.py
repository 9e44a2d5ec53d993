"""A gateway with other requests in flight, which writes tokens and records requests several at a time."""

import json

import pytest

from tests.support.asking import HELLO, add_key, ask, bearer, events, metric, recorded, send_raw, until
from tests.support.endpoint import plain
from tests.support.upstream import After, Edited, Gate, Reply, Text
from toolbridge.gateway import backlog
from toolbridge.store import queries
from toolbridge.store.database import Database


@pytest.fixture
def busy(default_gateway, upstream):
    """A gateway in which one request waits for its upstream until the test ends."""
    gate = Gate()
    upstream.will(After(gate, HELLO), HELLO)
    with send_raw(default_gateway, plain("chat", "chat", "waiting")):
        assert gate.reached.wait(20)
        yield default_gateway
        gate.open()


@pytest.fixture
def slow_backlog(monkeypatch):
    monkeypatch.setattr(backlog, "WAIT_SECONDS", 1000)


def test_every_token_arrives_without_waiting_for_the_next(busy, upstream):
    gates = [Gate() for _ in range(5)]

    def gated(chunks):
        waiting = iter(gates)
        return [one for chunk in chunks for one in ((chunk, next(waiting)) if "¶" in str(chunk) else (chunk,))]

    upstream.will(Edited(Reply(Text("¶" * 5), piece=1), gated))
    opening = iter(gates)
    for event in events(ask(busy, stream=True)):
        if "¶" in str(event):
            next(opening).open()
    assert event == "[DONE]" and next(opening, None) is None
    upstream.will(HELLO)
    assert "Hello" in json.dumps(json.load(ask(busy)))


def test_a_request_is_recorded_while_another_is_still_in_flight(busy):
    id = ask(busy).headers["x-request-id"]
    with Database(busy.config.database_url) as database:
        assert [record.id for record in until(lambda: queries.list_records(database))] == [id]


@pytest.mark.usefixtures("slow_backlog")
def test_the_metrics_count_every_finished_request(busy):
    assert [ask(busy).status for _ in range(3)] == [200] * 3
    assert metric(busy, "requests_total", status="200") == 3


@pytest.mark.usefixtures("slow_backlog")
def test_a_budget_is_charged_before_the_keys_next_request(busy):
    headers = bearer(add_key(busy, "guest", token_budget=1))
    assert [ask(busy, headers=headers).status for _ in range(2)] == [200, 429]


@pytest.mark.usefixtures("slow_backlog")
def test_stopping_loses_no_record(default_gateway, upstream):
    gate = Gate()
    upstream.will(After(gate, HELLO), HELLO)
    with send_raw(default_gateway, plain("chat", "chat", "waiting")):
        assert gate.reached.wait(20)
        assert ask(default_gateway).status == 200
        assert [record.status for record in recorded(default_gateway)][1:] == [200]


@pytest.mark.usefixtures("slow_backlog")
def test_large_requests_do_not_pile_up_unrecorded(busy):
    ids = [ask(busy, text="a" * 2_100_000).headers["x-request-id"] for _ in range(2)]
    with Database(busy.config.database_url) as database:
        assert until(lambda: {record.id for record in queries.list_records(database)} == set(ids))
