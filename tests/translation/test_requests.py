"""Settings, unknown fields, cache hints, and requests that are wrong."""

import json

import pytest

from tests.support.translating import (
    NAMES,
    PATH,
    answered,
    called,
    codes,
    history,
    offering,
    said,
    sent,
    translation,
    written,
)
from tests.support.upstream import APIS
from toolbridge.translate import ApiError, Translation

HI = said("chat", "user", "hi")
MARK = {"cache_control": {"type": "ephemeral", "ttl": "1h"}}
BILLING = {"type": "text", "text": "x-anthropic-billing-header: cc_version=2.1.1.a3f;"}


def marks(body):
    return json.dumps(body).count("cache_control")


@pytest.mark.parametrize(
    ("client", "body"),
    [
        (
            "chat",
            {
                "messages": [
                    {
                        "role": "user",
                        "name": "kim",
                        "new": 1,
                        "content": [
                            {"type": "text", "text": "hi", "new": 2},
                            {"type": "video_url", "video_url": {"url": "u"}},
                        ],
                    }
                ],
                "tools": [
                    {
                        "type": "function",
                        "new": 3,
                        "function": {"name": "t", "description": "", "parameters": PATH, "new": 4},
                    }
                ],
                "reasoning": {"effort": "low", "exclude": True},
                "new": {"deep": [5]},
            },
        ),
        (
            "responses",
            {
                "input": [
                    {
                        "type": "message",
                        "role": "user",
                        "new": 1,
                        "content": [{"type": "input_text", "text": "hi", "new": 2}],
                    },
                    {"type": "web_search_call", "id": "ws_1", "status": "completed", "action": {"query": "q"}},
                    {"type": "house_output", "arguments": [1], "content": {"a": 1}},
                ],
                "tools": [
                    {"type": "function", "name": "t", "description": "", "parameters": PATH, "new": 3},
                    {"type": "mcp", "server_label": "s"},
                ],
                "reasoning": {"effort": "low", "context": "all_turns"},
                "text": {"verbosity": "low"},
                "store": False,
                "new": 4,
            },
        ),
        (
            "messages",
            {
                "messages": [
                    {
                        "role": "user",
                        "new": 1,
                        "content": [
                            {"type": "text", "text": "hi", **MARK},
                            {"type": "container_upload", "file_id": "f"},
                        ],
                    }
                ],
                "tools": [
                    {"name": "t", "description": "", "input_schema": PATH, "new": 2},
                    {"type": "web_fetch_20250910", "name": "web_fetch"},
                ],
                "thinking": {"type": "adaptive", "display": "omitted"},
                "output_config": {"effort": "max", "new": 3},
                "context_management": {"edits": []},
                "max_tokens": 10,
            },
        ),
        (
            "gemini",
            {
                "contents": [{"role": "user", "parts": [{"text": "hi", "new": 1}, {"executableCode": {"code": "1"}}]}],
                "tools": [
                    {"functionDeclarations": [{"name": "t", "description": "", "behavior": "BLOCKING"}]},
                    {"urlContext": {}},
                ],
                "generationConfig": {"new": 2, "thinkingConfig": {"thinkingBudget": -1}},
                "safetySettings": [{"category": "c"}],
            },
        ),
    ],
)
def test_what_we_do_not_know_passes_within_a_protocol_and_is_noted_across(client, body):
    assert written(client, client, body) | {"model": "m"} == body | {"model": "m"}
    other = "messages" if client == "responses" else "responses"
    assert '"new"' not in json.dumps(sent(client, other, body).body)
    assert {"field_dropped", "item_dropped"} <= codes(translation(client, other, body))


@pytest.mark.parametrize(
    ("upstream", "field"), [("chat", "max_tokens"), ("responses", "max_output_tokens"), ("messages", "max_tokens")]
)
def test_the_output_limit_is_clamped_to_the_models(upstream, field):
    body = {"messages": HI, "max_completion_tokens": 32000}
    assert written("chat", upstream, body)[field] == 32000
    assert written("chat", upstream, body, quirks={"max_output_tokens": 8192})[field] == 8192


def test_each_upstreams_own_rules_for_the_output_limit():
    assert written("chat", "messages", {"messages": HI})["max_tokens"] == 32000
    assert written("chat", "responses", {"messages": HI, "max_tokens": 1})["max_output_tokens"] == 16
    assert written("chat", "chat", {"messages": HI, "max_tokens": 9}, preset="openai")["max_completion_tokens"] == 9


@pytest.mark.parametrize(
    ("asked", "taken"), [("xhigh", "max"), ("medium", "high"), ("minimal", "low"), ("high", "high")]
)
def test_an_effort_becomes_the_nearest_that_the_model_has(asked, taken):
    turn = translation("responses", "chat", {"input": "hi", "reasoning": {"effort": asked}}, preset="deepseek")
    assert json.loads(turn.body)["reasoning_effort"] == taken
    assert [note.detail for note in turn.notes] == [f"the effort {asked} became {taken}"] * (asked != taken)


@pytest.mark.parametrize("preset", ["deepseek", "kimi", "zai"])
@pytest.mark.parametrize("client", ["chat", "messages"])
def test_reasoning_is_switched_off_in_the_vendors_own_words(client, preset):
    body = written(client, "chat", {"messages": HI, "thinking": {"type": "disabled"}}, preset=preset)
    assert (body["thinking"], "reasoning_effort" in body) == ({"type": "disabled"}, False)


def test_a_tool_that_is_declared_twice_is_offered_once():
    body = offering("chat", {"a": PATH, "b": PATH})
    body["tools"] *= 2
    assert [tool["name"] for tool in written("chat", "messages", body)["tools"]] == ["a", "b"]


def test_a_forced_hosted_tool_keeps_its_fields():
    choice = {"type": "mcp", "server_label": "docs", "name": "find"}
    body = {"input": "hi", "tools": [{"type": "mcp", "server_label": "docs"}], "tool_choice": choice}
    assert written("responses", "responses", body)["tool_choice"] == choice


def test_budgets_and_efforts_stand_in_for_each_other():
    budget = {"messages": HI, "max_tokens": 64000, "thinking": {"type": "enabled", "budget_tokens": 31999}}
    assert written("messages", "responses", budget)["reasoning"] == {"effort": "high", "summary": "auto"}
    assert written("messages", "gemini", budget)["generationConfig"]["thinkingConfig"]["thinkingBudget"] == 31999
    assert "HIGH" in json.dumps(written("messages", "gemini", budget, quirks={"thinking": "adaptive"}))
    effort = {"messages": HI, "reasoning_effort": "high", "max_tokens": 4000, "temperature": 0.2}
    adaptive = written("chat", "messages", effort)
    assert (adaptive["thinking"]["type"], adaptive["output_config"], "temperature" in adaptive) == (
        "adaptive",
        {"effort": "high"},
        False,
    )
    assert sent("chat", "messages", effort, quirks={"thinking": "budget"}).body["thinking"] == {
        "type": "enabled",
        "budget_tokens": 3000,
    }


def test_a_format_that_cannot_be_enforced_is_asked_for():
    wanted = {"type": "json_schema", "json_schema": {"name": "o", "schema": PATH}}
    deepseek = sent("chat", "chat", {"messages": HI, "response_format": wanted}, preset="deepseek")
    assert (deepseek.body["response_format"], '"path"' in deepseek.text("system")) == ({"type": "json_object"}, True)
    claude = sent("chat", "messages", {"messages": HI, "response_format": {"type": "json_object"}})
    assert ("output_config" in claude.body, "JSON object" in claude.text("system")) == (False, True)


@pytest.mark.parametrize("upstream", APIS)
def test_claude_codes_billing_block_goes_to_anthropic_alone(upstream):
    body = {"messages": HI, "system": [BILLING, {"type": "text", "text": "Be brief."}]}
    assert sent("messages", upstream, body).text("system") == "Be brief."
    assert written("messages", "messages", body, preset="anthropic")["system"] == body["system"]


def test_cache_marks_are_added_for_clients_that_send_none():
    steps = called("chat", ("c", "read", {})), answered("chat", "c", "text")
    body = history("chat", *steps)
    body["messages"][:0] = said("chat", "system", "Be brief.")
    upstream = written("chat", "messages", body)
    assert [marks(part) for part in (upstream["system"], *upstream["messages"])] == [1, 1, 0, 1]
    assert marks(written("chat", "messages", offering("chat", {"a": PATH, "b": PATH}))["tools"][-1]) == 1


def test_a_clients_own_four_cache_marks_get_no_fifth():
    blocks = [{"type": "text", "text": f"{n}", **MARK} for n in range(4)]
    assert marks(written("messages", "messages", {"system": blocks, "messages": HI})) == 4


def test_users_can_set_and_remove_fields():
    quirks = {
        "set_fields": {"chat_template_kwargs.enable_thinking": False, "top_k": 5},
        "drop_fields": ["messages.*.name"],
    }
    body = {"messages": [HI[0] | {"name": "kim"}], "chat_template_kwargs": {"own": 1}}
    assert written("chat", "chat", body, quirks=quirks, preset="mistral") == {
        "model": "m",
        "messages": HI,
        "chat_template_kwargs": {"own": 1, "enable_thinking": False},
        "top_k": 5,
    }


@pytest.mark.parametrize("upstream", APIS)
def test_a_subagents_task_in_an_opaque_part_is_delivered(upstream):
    content = [
        {"type": "input_text", "text": ""},
        {"type": "encrypted_content", "encrypted_content": "Count the files."},
    ]
    assert "Count the files." in sent(
        "responses", upstream, {"input": [{"type": "agent_message", "content": content}]}
    ).text("user")


@pytest.mark.parametrize(
    ("item", "complaint"),
    [
        (
            {"type": "agent_message", "content": [{"type": "encrypted_content", "encrypted_content": "gAAAAABo"}]},
            "encrypted",
        ),
        ({"type": "compaction", "encrypted_content": "gAAAAABo"}, "compacted by another vendor"),
        ({"type": "item_reference", "id": "msg_1"}, "item_reference"),
    ],
)
def test_what_only_another_vendor_can_read_is_a_clear_error(item, complaint):
    with pytest.raises(ApiError, match=complaint):
        translation("responses", "chat", {"input": [item, *HI]})
    assert written("responses", "responses", {"input": [item, *HI]})["input"][0] == item


def test_documents_cross():
    pdf = {
        "type": "document",
        "title": "a.pdf",
        "source": {"type": "base64", "media_type": "application/pdf", "data": "JVBE"},
    }
    note = {"type": "document", "source": {"type": "text", "media_type": "text/plain", "data": "THE NOTE"}}
    [file, text] = written("messages", "responses", {"messages": said("messages", "user", [pdf, note])})["input"][0][
        "content"
    ]
    assert file == {"type": "input_file", "filename": "a.pdf", "file_data": "data:application/pdf;base64,JVBE"}
    assert text["text"] == "THE NOTE"


@pytest.mark.parametrize("upstream", APIS)
@pytest.mark.parametrize("client", APIS)
def test_half_an_emoji_is_replaced_and_whole_ones_are_kept(client, upstream):
    steps = called(client, ("c", "read", {"path": "\ude00"})), answered(client, "c", "cut \ud83d \\ud83d 😀")
    seen = sent(client, upstream, history(client, *steps))
    assert seen.results[0][1] == "cut \ufffd \\ud83d 😀"
    assert seen.calls[0][2] == {"path": "\ufffd"}


@pytest.mark.parametrize(
    ("client", "body", "complaint"),
    [
        ("chat", b'{"model": "m", "mess', "not valid JSON"),
        ("chat", b"[]", "Expected `object`"),
        ("chat", b'{"messages": [], "new": 1}', "`model`"),
        ("chat", b'{"model": "m", "messages": []}', "no messages"),
        ("chat", b'{"model": "m", "messages": [{"new": 1, "role": "robot"}]}', r"messages\[0\]\.role"),
        ("chat", b'{"model": "m", "messages": [{"role": "user", "content": 7}]}', r"messages\[0\]\.content"),
        ("chat", b'{"model": "m", "messages": [{"role": "user", "content": "\xff"}]}', "UTF-8"),
        ("chat", b'{"model": "m", "messages": [{"role": "user", "content": "hi"}], "n": 2}', "`n` must be"),
        ("chat", b'{"model": "m", "messages": [], "x": ' + b"[" * 50000 + b"]" * 50000 + b"}", "nested too deeply"),
        ("responses", b'{"model": "m", "input": [{"type": "function_call"}]}', r"`name` at `input\[0\]`"),
        ("responses", b'{"model": "m", "input": "hi", "tool_choice": "some"}', "tool_choice"),
        (
            "messages",
            b'{"model": "m", "messages": [{"role": "user", "content": [{"type": "text", "text": 7}]}]}',
            "`str`",
        ),
        ("messages", b'{"model": "m", "messages": [], "tools": [{"name": "t", "input_schema": []}]}', "Schema"),
        ("gemini", b'{"contents": "hi"}', "contents"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_wrong_request_is_refused_with_its_cause(client, body, complaint):
    with pytest.raises(ApiError, match=complaint) as caught:
        Translation(body, client=NAMES[client], upstream="openai-chat")
    assert caught.value.status == 400
