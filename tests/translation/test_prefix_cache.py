"""Remembering a history that is sent again changes nothing but the time that it takes."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import replace

from tests.support.translating import NAMES, answered, called, history, said
from tests.support.upstream import APIS
from toolbridge.conversation.notes import Notes
from toolbridge.conversation.parts import Text
from toolbridge.conversation.request import Message
from toolbridge.protocols.registry import PROTOCOLS
from toolbridge.secrets.mask import Masker
from toolbridge.translate import ApiError
from toolbridge.translate.prefix_cache import PrefixCache
from toolbridge.translate.request import prepare
from toolbridge.translate.target import Target, quirks_for

every_client = pytest.mark.parametrize("client", APIS)
SYSTEM = {
    "chat": {},
    "responses": {"instructions": "Be brief."},
    "messages": {"system": "Be brief."},
    "gemini": {"systemInstruction": {"parts": [{"text": "Be brief."}]}},
}
PRESETS = [
    (None, {}),
    (None, {"prompted_tools": True}),
    ("mistral", {}),
    ("deepseek", {}),
    (None, {"alternate_roles": True, "late_system": "keep"}),
]
TARGETS = [
    Target(protocol, "m", quirks_for(protocol, preset, "auto", own=own), "issuer", recovery=True)
    for protocol in PROTOCOLS.values()
    for preset, own in PRESETS
]
TARGETS += [replace(target, masker=Masker(b"salt")) for target in TARGETS[:: len(PRESETS)]]


def step(client, number, call_id=None):
    call_id = f"call_{number}" if call_id is None else call_id
    return called(client, (call_id, "read", {"path": f"{number}"})) + answered(client, call_id, f"{number} 说" * 600)


def encoded(client, steps, indent=None, **extra):
    return json.dumps(history(client, *steps, **{"model": "m"} | SYSTEM[client] | extra), indent=indent).encode()


def outcome(request, target, prefix=None):
    notes = Notes()
    prepared = prepare(request, target, notes, prefix)
    return (
        prepared.body,
        sorted(map(repr, notes)),
        prepared.context.states,
        prepared.repaired.call_ids,
        prepared.secrets,
    )


def read_both_ways(cache, client, body, target=TARGETS[0], key="owner"):
    """Return the request as the cache reads it, after checking that it comes to the same as a fresh one."""
    protocol = PROTOCOLS[NAMES[client]]
    (cached, prefix), fresh = cache.read(protocol, body, key), protocol.read_request(body)
    assert cached == replace(fresh, id=cached.id)
    assert outcome(cached, target, prefix) == outcome(fresh, target)
    return cached


@every_client
@pytest.mark.parametrize("indent", [None, 1])
def test_a_growing_history_is_translated_once(client, indent):
    cache, steps = PrefixCache(), [step(client, number) for number in range(40)]
    bodies = [encoded(client, steps[:count], indent) for count in range(20, 40)]
    assert len({id(read_both_ways(cache, client, body).messages[5]) for body in bodies}) == 1
    request, prefix = cache.read(PROTOCOLS[NAMES[client]], bodies[-1], "owner")
    one, other = (prepare(request, TARGETS[0], Notes(), prefix).fields["messages"] for _ in range(2))
    assert one[60] is other[60]


@every_client
def test_a_clock_in_the_system_prompt_does_not_lose_the_history(client):
    cache, steps, turns = PrefixCache(), [step(client, number) for number in range(20)], []
    for clock in ("9:59", "10:00", "10:00 " * 100, "1:00"):
        fields = history(client, *steps, model="m")
        if client == "chat":
            fields["messages"].insert(0, {"role": "system", "content": clock})
        body = json.dumps(json.loads(json.dumps(SYSTEM[client]).replace("Be brief.", clock)) | fields).encode()
        read_both_ways(cache, client, body)
        request, prefix = cache.read(PROTOCOLS[NAMES[client]], body, "owner")
        turns.append(prepare(request, TARGETS[0], Notes(), prefix).fields["messages"][5])
    assert all(turn is turns[0] for turn in turns)


def test_a_known_history_in_another_field_is_not_taken_for_the_history():
    cache, entries = PrefixCache(), history("chat", *(step("chat", number) for number in range(20)))["messages"]
    read_both_ways(cache, "chat", json.dumps({"model": "m", "messages": entries}).encode())
    other = {"model": "m", "metadata": entries, "messages": entries[:3]}
    assert len(read_both_ways(cache, "chat", json.dumps(other).encode()).messages) == 3


@pytest.mark.parametrize("place", [0, 10, 20])
def test_a_bad_byte_is_refused_anywhere_in_a_known_history(place):
    cache, steps = PrefixCache(), [step("chat", number) for number in range(20)]
    read_both_ways(cache, "chat", encoded("chat", steps))
    body = encoded("chat", [*steps[:place], said("chat", "user", "BAD"), *steps[place:]]).replace(b"BAD", b"\xff")
    with pytest.raises(ApiError, match="UTF-8"):
        cache.read(PROTOCOLS["openai-chat"], body, "owner")


@every_client
def test_a_change_anywhere_in_the_history_is_seen(client):
    cache, steps = PrefixCache(), [step(client, number) for number in range(20)]
    for changed in range(20):
        read_both_ways(cache, client, encoded(client, steps))
        read_both_ways(cache, client, encoded(client, [*steps[:changed], step(client, 99), *steps[changed + 1 :]]))


def test_what_follows_the_history_may_change():
    cache, steps = PrefixCache(), [step("responses", number) for number in range(20)]
    renamed = [{"type": "function", "name": "read"}, {"type": "namespace", "name": "n", "tools": []}]
    for extra in ({}, {"instructions": None}, {"instructions": "Other."}, {"tools": renamed}, {"tools": []}):
        read_both_ways(cache, "responses", encoded("responses", steps, **extra))


def test_tools_are_translated_once_and_any_change_in_them_is_seen():
    cache, steps = PrefixCache(), [step("responses", number) for number in range(20)]
    read, patch = {"type": "function", "name": "read"}, {"type": "custom", "name": "apply_patch"}
    changes = [
        {"tools": [read | {"description": "Reads."}, patch]},
        {"tools": [read | {"parameters": {"type": "object", "properties": {"path": {}}}}, patch]},
        {"tools": [patch, read]},
        {"tools": [read, patch, {"type": "web_search"}]},
        {"tool_choice": {"type": "function", "name": "read"}},
        {"tool_choice": {"type": "allowed_tools", "tools": [read]}},
    ]
    usual = encoded("responses", steps, tools=[read, patch])
    for change in changes:
        read_both_ways(cache, "responses", usual)
        read_both_ways(cache, "responses", encoded("responses", steps, **{"tools": [read, patch]} | change))
    for target in TARGETS:
        read_both_ways(cache, "responses", usual, target)
    readings = [cache.read(PROTOCOLS["openai-responses"], usual, "owner") for _ in range(2)]
    one, other = (prepare(request, TARGETS[0], Notes(), prefix).repaired for request, prefix in readings)
    assert one.offered is other.offered


def test_tools_that_the_prefix_declares_are_kept():
    declared = [{"type": "additional_tools", "role": "developer", "tools": [{"type": "function", "name": "late"}]}]
    late = [declared[0] | {"tools": [{"type": "function", "name": "later"}]}]
    cache, steps = PrefixCache(), [step("responses", number) for number in range(20)]
    shared = [*steps[:5], declared, *steps[5:]]
    requests = [read_both_ways(cache, "responses", encoded("responses", [*shared, end])) for end in (late, steps[0])]
    assert [[tool.name for tool in request.tools] for request in requests] == [
        ["read", "late", "later"],
        ["read", "late"],
    ]
    assert requests[0].messages[5] is requests[1].messages[5]


def test_an_error_after_the_prefix_names_its_true_place():
    cache, steps = PrefixCache(), [step("chat", number) for number in range(20)]
    read_both_ways(cache, "chat", encoded("chat", steps))
    with pytest.raises(ApiError, match=r"messages\[41\]"):
        read_both_ways(cache, "chat", encoded("chat", [*steps, [{"role": "robot"}]]))


def test_keys_share_nothing():
    cache, body = PrefixCache(), encoded("chat", [step("chat", number) for number in range(20)])
    one, other = (read_both_ways(cache, "chat", body, key=key) for key in ("one", "other"))
    assert one.messages[5] is not other.messages[5]


@every_client
def test_masking_goes_on_from_where_it_was(client):
    secrets = [f"hunter{number}!xyz" for number in range(3)]
    cache, steps = PrefixCache(), [step(client, number) for number in range(20)]
    masked, other = (replace(TARGETS[0], masker=Masker(salt)) for salt in (b"one", b"other"))
    read_both_ways(cache, client, encoded(client, steps), masked)
    steps[3] = said(client, "user", f'password="{secrets[0]}"')
    steps[4] = said(client, "user", f"bare: {secrets[1]}")
    for turn, text in enumerate([secrets[0], f'password="{secrets[2]}"', secrets[2], "nothing"] * 3):
        # A secret in another field is known in the cached messages too.
        extra = {"note": f'{"secret" if turn == 6 else "password"}="{secrets[1]}"'} if turn in (4, 5, 6) else {}
        body = encoded(client, [*steps, said(client, "user", text)], **extra)
        request = read_both_ways(cache, client, body, target := other if turn == 9 else masked)
        sent = prepare(request, target, Notes()).body.decode()
        assert secrets[0] not in sent
        assert (secrets[1] in sent, secrets[2] in sent) == (not extra, text == secrets[2])


def entries_of(client):
    ids = st.sampled_from(["call_0", "call_1", "", "a:b"])
    texts = st.sampled_from(["", "hm", 'password="hunter2!xyz"', "hunter2!xyz"])
    thought = {
        "chat": {"role": "assistant", "reasoning_content": "hm"},
        "responses": {"type": "reasoning", "encrypted_content": "state"},
        "messages": {"role": "assistant", "content": [{"type": "thinking", "thinking": "hm", "signature": "state"}]},
        "gemini": {"role": "model", "parts": [{"text": "hm", "thought": True}]},
    }[client]
    return st.one_of(
        st.builds(step, st.just(client), st.integers(0, 1), ids),
        st.builds(lambda number: step(client, number) * 4, st.integers(0, 1)),
        st.builds(lambda call_id: called(client, (call_id, "read", {})), ids),
        st.builds(answered, st.just(client), ids, texts),
        st.builds(said, st.just(client), st.sampled_from(["user", "system", "assistant"]), texts),
        st.just([thought]),
    )


@every_client
@settings(max_examples=20, derandomize=True, deadline=None, database=None)
@given(data=st.data())
def test_cached_equals_fresh_for_grown_forked_and_edited_histories(client, data):
    cache, entries = PrefixCache(), entries_of(client)
    histories = [[*data.draw(st.lists(entries, max_size=3)), *(step(client, number) for number in range(6))]]
    targets = st.sampled_from(data.draw(st.lists(st.sampled_from(TARGETS), min_size=1, max_size=2)))
    for _ in range(8):
        steps = list(data.draw(st.sampled_from(histories[-2:])))
        change, at = data.draw(st.sampled_from(["grow"] * 4 + ["fork", "edit"])), data.draw(st.integers(0, len(steps)))
        if change != "grow":
            steps[at : at + 1 if change == "edit" else None] = [data.draw(entries)]
        histories.append(steps + data.draw(st.lists(entries, max_size=5)))
        read_both_ways(cache, client, encoded(client, histories[-1]), data.draw(targets))


@every_client
@settings(max_examples=20, derandomize=True, deadline=None, database=None)
@given(data=st.data())
def test_a_request_that_the_gateway_edits_is_not_served_from_its_prefix(client, data):
    body, target = encoded(client, [step(client, number) for number in range(8)]), data.draw(st.sampled_from(TARGETS))
    request, prefix = PrefixCache().read(PROTOCOLS[NAMES[client]], body, "owner")
    prepare(request, target, Notes(), prefix)
    messages, at = list(request.messages), data.draw(st.integers(0, len(request.messages)))
    role, text = data.draw(st.sampled_from(["system", "user", "assistant"])), data.draw(st.sampled_from(["", "new"]))
    messages[at : at + data.draw(st.integers(0, 2))] = [Message(role, [Text(text)])]
    edited = replace(request, messages=messages)
    assert outcome(edited, target, prefix) == outcome(edited, target)


def test_a_history_that_is_larger_than_the_cache_is_still_remembered(monkeypatch):
    monkeypatch.setattr("toolbridge.translate.prefix_cache._CACHE_BYTES", 20_000)
    cache, body = PrefixCache(), encoded("chat", [step("chat", number) for number in range(20)])
    first, second = (read_both_ways(cache, "chat", body) for _ in range(2))
    assert first.messages[2] is second.messages[2]
