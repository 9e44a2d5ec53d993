"""Replies recorded from a real llama.cpp, as each client gets them."""

import json
from pathlib import Path

import pytest

from tests.support.translating import offering, received, translation
from tests.support.upstream import APIS
from toolbridge.conversation.events import Failure
from toolbridge.conversation.parts import Text, ToolCall
from toolbridge.protocols.errors import read_error
from toolbridge.translate import ApiError

CAPTURES = Path(__file__).with_name("captures")
TOOLS = {"get_weather": {"type": "object", "properties": {"city": {"type": "string"}}}}
# The ending, and the cities of the calls that may be run.
REPLIES = {
    "chat_after_result_stream.sse": ("stop", []),
    "chat_cut_in_call_stream.sse": ("length", []),
    "chat_leak_stream.sse": ("tool_calls", ["Paris"]),
    "chat_midstream_error.sse": ("failure", []),
    "chat_parallel_stream.sse": ("tool_calls", ["Paris", "Rome"]),
    "chat_tool_stream.sse": ("tool_calls", ["Paris"]),
    "chat_tool_whole.json": ("tool_calls", ["Paris"]),
    "messages_cut_in_call_whole.json": ("length", []),
    "messages_midstream_error.sse": ("failure", []),
    "messages_text_stream.sse": ("stop", []),
    "messages_tool_stream.sse": ("tool_calls", ["Paris"]),
    "messages_tool_whole.json": ("tool_calls", ["Paris"]),
    "responses_cut_in_call_stream.sse": ("failure", []),  # half an object as arguments, and no limit to blame
    "responses_leak_stream.sse": ("tool_calls", ["Paris"]),
    "responses_midstream_error.sse": ("failure", []),
    "responses_tool_stream.sse": ("tool_calls", ["Paris"]),
    "responses_tool_whole.json": ("tool_calls", ["Paris"]),
}


def replayed(client, name, **extra):
    turn = translation(client, name.partition("_")[0], offering(client, TOOLS, **extra))
    data = (CAPTURES / name).read_bytes()
    return received(client, turn, *(data[at : at + 97] for at in range(0, len(data), 97)))


@pytest.mark.parametrize("stream", [True, False], ids=["stream", "whole"])
@pytest.mark.parametrize("client", APIS)
@pytest.mark.parametrize("name", REPLIES)
def test_a_recorded_reply(name, client, stream):
    try:
        reply = replayed(client, name, stream=stream)
    except ApiError:
        assert (REPLIES[name], stream) == (("failure", []), False)
        return
    cities = [json.loads(part.arguments)["city"] for part in reply.parts if isinstance(part, ToolCall)]
    assert ("failure" if isinstance(reply.ending, Failure) else reply.ending.reason, cities) == REPLIES[name]


def test_markup_stays_text_when_no_tool_may_be_called():
    [part] = replayed("chat", "chat_leak_tool_choice_none_stream.sse", tool_choice="none").parts
    assert isinstance(part, Text)
    assert part.text.startswith("<tool_call>")


@pytest.mark.parametrize(
    "name", ["responses_text_cut_stream.sse", "responses_text_cut_whole.json", "responses_cut_in_call_stream.sse"]
)
def test_a_reply_that_used_up_the_limit_is_truncated_though_the_server_says_completed(name):
    limit = json.loads((CAPTURES / name).with_suffix(".request.json").read_text())["body"]["max_output_tokens"]
    assert replayed("responses", name, max_output_tokens=limit).ending.reason == "length"


@pytest.mark.parametrize(
    ("name", "kind"),
    [
        ("chat_bad_args_hist.json", "invalid_request"),
        ("chat_custom_tool.json", "invalid_request"),
        ("chat_overflow_stream.json", "context_overflow"),
        ("chat_overflow_whole.json", "context_overflow"),
        ("responses_custom_history.json", "invalid_request"),
    ],
)
def test_a_recorded_error_is_not_taken_for_a_passing_fault(name, kind):
    body = (CAPTURES / name).read_bytes()
    error = read_error(json.loads(body)["error"]["code"], body)
    assert (error.kind, error.status) == (kind, 400)
