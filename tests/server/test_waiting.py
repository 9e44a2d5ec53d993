"""Slow upstreams and clients that leave: keep-alives, timeouts, the queue and hang-ups."""

import json
import socket

import pytest

from tests.support.agents import API_ERRORS, StreamFailed
from tests.support.asking import (
    HELLO,
    add_key,
    ask,
    bearer,
    events,
    failing,
    in_background,
    provider,
    recorded,
    refusal,
    route,
    send_raw,
    until,
    until_in_flight,
)
from tests.support.endpoint import plain
from tests.support.translating import offering
from tests.support.upstream import APIS, After, Call, Edited, Gate, Reply, Text, paused_before

ONE_AT_ONCE = provider("max_concurrency = 1")


def opening_after(gate, count):
    """An `on_event` that opens the gate once so many events have come while the upstream was waiting at it."""
    seen = []

    def on_event(event):
        seen.extend([event] * gate.reached.is_set())
        if len(seen) >= count:
            gate.open()

    return on_event


@pytest.mark.parametrize("api", APIS)
@pytest.mark.parametrize("silent", ["before the headers", "in the text", "in a call"])
def test_silence_is_filled_with_events_that_change_nothing(api, silent, agent, upstream, quick_keep_alives):
    gate, reply = Gate(), Reply(Text("Looking it up."), Call("find", {"q": "a needle"}))
    word = {"in the text": "it up", "in a call": "need"}.get(silent)
    pause = 0.1 if api == "messages" else gate  # its SDK hides pings
    upstream.will(paused_before(word, pause, reply) if word else After(pause, reply))
    asking = agent(api, "chat", tools={"find": {"type": "object"}}, on_event=opening_after(gate, 25))
    answer = asking.say("hi").turn()
    assert (answer.text, answer.calls) == ("Looking it up.", [("find", {"q": "a needle"})])


def test_a_messages_client_gets_pings_and_no_client_gets_comments(post, upstream, quick_keep_alives):
    upstream.will(After(Gate(), HELLO))
    for api in APIS:
        response = post(api, plain(api, "chat", stream=True))
        lines = [response.readline() for _ in range(12)]
        assert not any(line.startswith(b":") for line in lines)
        assert (b"event: ping\n" in lines) == (api == "messages")
        response.close()
        response.connection.close()


@pytest.mark.parametrize("api", APIS)
def test_a_failure_after_keep_alives_is_the_streams_own_error(api, agent, upstream, quick_keep_alives):
    gate = Gate()
    upstream.will(After(gate, failing(400, "the model said no")))
    asking = agent(api, "chat", on_event=opening_after(gate, 1))
    with pytest.raises((*API_ERRORS, StreamFailed), match="the model said no"):
        asking.say("hi").turn()


def test_no_keep_alive_follows_the_ending(post, upstream, quick_keep_alives):
    upstream.will(Edited(HELLO, lambda events: [*events, Gate()]))
    assert list(events(post("responses", plain("responses", "chat", stream=True))))[-1]["type"] == "response.completed"


def test_connect_timeout(gateway):
    with socket.create_server(("127.0.0.1", 0)) as mute:  # it never answers the TLS handshake
        served = gateway(provider("connect_timeout = 0.1", url=f"https://127.0.0.1:{mute.getsockname()[1]}/v1"))
        assert "connect_timeout" in refusal(ask(served, "box"), 504)


@pytest.mark.parametrize("step", [After(Gate(), HELLO), paused_before("Hello", Gate(), HELLO)], ids=["mute", "opened"])
def test_first_byte_timeout_lasts_until_the_first_output_and_is_not_retried(step, gateway, upstream):
    upstream.will(step)
    served = gateway(provider("first_byte_timeout = 0.3\nidle_timeout = 0.01"))
    assert "first_byte_timeout" in refusal(ask(served, "box", stream=True), 504)
    assert upstream.hung_up.wait(20) and len(upstream.seen) == 1


def test_idle_timeout_ends_a_stream_that_has_begun(gateway, upstream):
    upstream.will(paused_before("here", Gate(), HELLO))
    *chunks, ending = events(ask(gateway(provider("idle_timeout = 0.2")), "box", stream=True))
    assert "Hello" in json.dumps(chunks) and "idle_timeout" in ending["error"]["message"]
    assert upstream.hung_up.wait(20)


def test_each_request_in_flight_keeps_its_own_timeout(gateway, upstream):
    gate = Gate()
    upstream.will(After(gate, HELLO), After(Gate(), HELLO))
    served = gateway(provider("first_byte_timeout = 0.2") + provider("first_byte_timeout = 1000", name="patient"))
    patient = in_background(ask, served, "patient")
    assert gate.reached.wait(20)
    for _ in range(2):
        assert "first_byte_timeout" in refusal(ask(served, "box"), 504)
    gate.open()
    assert patient.result().status == 200


def test_a_stream_that_is_held_to_its_end_is_still_a_stream(post, upstream):
    upstream.will(Reply(Call("find", {"q": "a needle"})))
    response = post("chat", offering("chat", {"find": {"type": "object"}}, model="chat", stream=True))
    assert response.headers["content-type"] == "text/event-stream" and response.headers["x-request-id"]
    *chunks, ending = events(response)
    assert "a needle" in json.dumps(chunks) and ending == "[DONE]"


def test_a_reply_may_take_longer_than_every_timeout(gateway, upstream):
    upstream.will(Edited(Reply(Text("x" * 30), piece=1), lambda events: [e for one in events for e in (one, 0.04)]))
    served = gateway(provider("first_byte_timeout = 1\nidle_timeout = 1\nconnect_timeout = 1"))
    assert list(events(ask(served, "box", stream=True)))[-1] == "[DONE]"


@pytest.mark.parametrize(
    ("stream", "word"), [(False, None), (True, None), (True, "Hello"), (True, "here")], ids=lambda value: str(value)
)
def test_a_hang_up_ends_the_upstream_request_and_frees_its_slot(stream, word, gateway, upstream):
    served, gate = gateway(ONE_AT_ONCE), Gate()
    upstream.will(paused_before(word, gate, HELLO) if word else After(gate, HELLO), HELLO)
    with send_raw(served, plain("chat", "box", stream=stream)):
        assert gate.reached.wait(20)
    assert upstream.hung_up.wait(20)
    assert ask(served, "box").status == 200
    assert [call.status for call in recorded(served)] == [499, 200]


def test_a_hang_up_while_uploading_queueing_or_waiting_to_retry_sends_nothing_more(gateway, upstream):
    served = gateway(provider("max_concurrency = 1\nretry_budget = 1000"))
    gate = Gate()
    upstream.will(failing(429, retry_after=500), After(gate, HELLO))
    send_raw(served, b'{"model":', length=100).close()
    with send_raw(served, plain("chat", "box", "retrying")):
        until(lambda: upstream.seen)
        running = in_background(ask, served, "box", "running")  # a request that waits to retry holds no slot
        gate.reached.wait()
        with send_raw(served, plain("chat", "box", "queueing")):
            until_in_flight(served, 3)
        until_in_flight(served, 2)
    until_in_flight(served, 1)
    gate.open()
    assert running.result().status == ask(served, "box", "next").status == 200
    assert [seen.text("user") for seen in upstream.seen] == ["retrying", "running", "next"]


def test_the_queue_takes_keys_in_turn_and_each_keys_requests_in_order(gateway, upstream):
    served, gate = gateway(ONE_AT_ONCE), Gate()
    keys = {name: bearer(add_key(served, name)) for name in "abc"}
    upstream.will(After(gate, HELLO))
    asked = []
    for text in ("a1", "a2", "a3", "a4", "b1", "b2", "c1"):
        asked.append(in_background(ask, served, "box", text, keys[text[0]]))
        until_in_flight(served, len(asked))
    assert len(upstream.seen) <= 1
    gate.open()
    assert {response.result().status for response in asked} == {200}
    assert [seen.text("user") for seen in upstream.seen] == ["a1", "b1", "c1", "a2", "b2", "a3", "a4"]


def test_a_queued_stream_is_kept_alive(gateway, upstream, quick_keep_alives):
    served, gate = gateway(ONE_AT_ONCE), Gate()
    upstream.will(After(gate, HELLO))
    with send_raw(served, plain("chat", "box")):
        assert gate.reached.wait(20)
        queued = events(ask(served, "box", stream=True))
        assert all(next(queued)["choices"] for _ in range(3)) and len(upstream.seen) == 1
        gate.open()
        assert list(queued)[-1] == "[DONE]"


def test_a_providers_models_share_its_slots_and_the_wait_is_bounded(gateway, upstream):
    sibling = '[models.sibling-chat]\nprovider = "box"\n'
    served, gate = (
        gateway(provider("max_concurrency = 1\nqueue_timeout = 0.1") + sibling + route("box", "chat")),
        Gate(),
    )
    upstream.will(After(gate, HELLO), HELLO)
    with send_raw(served, plain("chat", "box")):
        assert gate.reached.wait(20)
        assert "queue_timeout" in refusal(ask(served, "sibling-chat"), 503)
        assert ask(served, "main").status == 200
    assert [seen.model for seen in upstream.seen] == ["box-chat", "chat"]
