"""What the gateway keeps for clients and upstreams that keep nothing, and the endpoints that stand in for theirs."""

import json

import pytest

from tests.support.leaks import leak
from tests.support.translating import PATH, answered, called, events_in, history, said
from tests.support.upstream import APIS, Call, Edited, Failure, Reply, Text, Thought, Verbatim, chat_chunk

every_upstream = pytest.mark.parametrize("model", APIS)
TOOLS = {"read": PATH}


def respond(gateway, text, model="chat", **extra):
    return json.load(gateway.post("responses", {"model": model, "input": text, **extra}))


@every_upstream
def test_a_conversation_continues_by_its_previous_response_across_a_restart(gateway, upstream, model):
    upstream.will(Reply(Text("Noted.")), Reply(Call("read", {"path": "a"})), Reply(Text("Done.")))
    first = gateway()
    tools = [{"type": "function", "name": "read", "parameters": PATH}]
    noted = respond(first, "I am Kim.", model, instructions="OLD")
    stream = first.post(
        "responses",
        {"model": model, "input": "Read a.", "tools": tools, "stream": True, "previous_response_id": noted["id"]},
    )
    calling = events_in(stream.read())[-1]["response"]
    first.stop()
    result = answered("responses", calling["output"][-1]["call_id"], "TEXT")
    done = respond(gateway(home=first.home), result, model, tools=tools, previous_response_id=calling["id"])
    assert [turn for turn in upstream.last.said if turn[1]] == [
        ("user", "I am Kim."),
        ("assistant", "Noted."),
        ("user", "Read a."),
    ]
    assert (upstream.last.results[0][1], done["previous_response_id"]) == ("TEXT", calling["id"])
    assert not upstream.last.body.get("store")


def test_a_stored_response_can_be_read_and_deleted(default_gateway, upstream):
    upstream.will(Reply(Text("Noted.")))
    made = respond(default_gateway, "hi")
    path = f"/v1/responses/{made['id']}"
    assert json.load(default_gateway.get(path))["output"] == made["output"]
    assert json.load(default_gateway.request("DELETE", path))["deleted"] is True
    assert (default_gateway.get(path).status, default_gateway.request("DELETE", path).status) == (404, 404)
    assert (
        respond(default_gateway, "hi", previous_response_id=made["id"])["error"]["code"]
        == "previous_response_not_found"
    )


def test_nothing_is_stored_for_a_client_that_says_so(default_gateway, upstream):
    upstream.will(Reply(Text("Noted.")))
    assert default_gateway.get(f"/v1/responses/{respond(default_gateway, 'hi', store=False)['id']}").status == 404


def test_a_key_reads_only_its_own_responses(toolbridge, upstream):
    toolbridge.furnish(upstream)
    other = {"authorization": "Bearer " + toolbridge("key", "add", "other").stdout.strip()}
    served = toolbridge.serve()
    upstream.will(Reply(Text("Noted.")))
    made = respond(served, "private")["id"]
    assert served.get(f"/v1/responses/{made}", other).status == 404
    assert served.request("DELETE", f"/v1/responses/{made}", None, other).status == 404
    assert served.post("responses", {"model": "chat", "input": "hi", "previous_response_id": made}, other).status == 400
    assert served.get(f"/v1/responses/{made}").status == 200


@every_upstream
@pytest.mark.parametrize("client", APIS)
def test_reasoning_that_the_client_strips_is_put_back_after_a_restart(gateway, upstream, client, model):
    thought = Thought("The file knows.")
    upstream.will(Reply(thought, Text("Reading."), Call("read", {"path": "a"})), Reply(Text("ok")))
    first = gateway()
    [call_id] = first.agent(client, model, tools=TOOLS).say("go").turn().ids
    first.stop()
    steps = (
        said(client, "assistant", "Reading."),
        called(client, (call_id, "read", {"path": "a"})),
        answered(client, call_id, "A"),
    )
    assert gateway(home=first.home).post(client, history(client, *steps, model=model)).status == 200
    assert upstream.last.thoughts == [(thought.text, None if model == "chat" else thought.signature)]


def test_reasoning_is_put_back_in_its_own_turn_as_a_long_history_grows(default_gateway, upstream):
    steps, thoughts = [], []
    for number in range(12):
        upstream.will(Reply(Thought(f"Thought {number}."), Call("read", {"path": f"{number}"})))
        body = history("chat", *steps, model="chat")
        body["messages"][:0] = said("chat", "system", "Be brief.") * (1 + number // 9)
        [call] = json.load(default_gateway.post("chat", body))["choices"][0]["message"]["tool_calls"]
        assert [text for text, _ in upstream.last.thoughts] == thoughts
        thoughts.append(f"Thought {number}.")
        steps += called("chat", (call["id"], "read", {"path": f"{number}"})), answered("chat", call["id"], "A" * 9000)


@pytest.mark.parametrize("client", APIS)
@pytest.mark.parametrize(
    ("before", "after"), [("responses", "messages"), ("messages", "gemini"), ("gemini", "chat"), ("chat", "responses")]
)
def test_after_a_change_of_model_state_stays_with_its_issuer(agent, upstream, client, before, after):
    upstream.will(Reply(Thought("hm"), Call("read", {"path": "a"}, id="functions.read:0")), Reply(Text("ok")))
    loop = agent(client, before, tools=TOOLS).say("go")
    loop.give(loop.turn().ids[0], "contents")
    loop.model = after
    assert (loop.turn().text, upstream.last.thoughts) == ("ok", [])
    loop.model = before
    loop.say("and now?").turn()
    assert [signature for _, signature in upstream.last.thoughts] == [
        None if before == "chat" else Thought("").signature
    ]


def test_state_does_not_go_to_another_model_of_the_same_protocol(agent, upstream):
    upstream.will(Reply(Thought("hm"), Call("read", {"path": "a"})), Reply(Text("ok")))
    loop = agent("messages", "responses", tools=TOOLS).say("go")
    loop.give(loop.turn().ids[0], "contents")
    loop.model = "SC-GPT-5.5"
    assert (loop.turn().text, upstream.last.thoughts) == ("ok", [])


@pytest.mark.parametrize("client", APIS)
def test_signed_and_redacted_blocks_return_exactly_and_in_order(agent, upstream, client):
    blocks = [
        {"type": "thinking", "thinking": "", "signature": "b25l"},
        {"type": "redacted_thinking", "data": "dHdv"},
        {"type": "thinking", "thinking": " Three. \n", "signature": "dGhyZWU="},
    ]
    call = {"type": "tool_use", "id": "toolu_01A09q90qw90lq917835lq9x", "name": "read", "input": {"path": "a"}}
    upstream.strict = False
    upstream.will(Verbatim({"content": [*blocks, call], "stop_reason": "tool_use"}), Reply(Text("ok")))
    loop = agent(client, "messages", tools=TOOLS).say("go")
    loop.give(loop.turn().ids[0], "contents")
    loop.turn()
    assert upstream.last.body["messages"][1]["content"] == [*blocks, call]


@pytest.mark.parametrize("client", APIS)
def test_a_chat_upstreams_own_forms_of_state_return_to_it(agent, upstream, client):
    signature = {"google": {"thought_signature": "c2ln"}}
    call = {
        "index": 0,
        "id": "tool_read_Zq8xZq8xZq8xZq8xZq8x",
        "function": {"name": "read", "arguments": "{}"},
        "extra_content": signature,
    }
    deltas = [
        *(
            {"reasoning": piece, "reasoning_details": [{"type": "reasoning.text", "text": piece, "index": 0}]}
            for piece in ("One ", "two.")
        ),
        {"reasoning_details": [{"type": "reasoning.text", "signature": "abc", "index": 0}]},
        {"tool_calls": [call | {"type": "function"}]},
    ]
    upstream.will(
        Edited(Reply(), lambda _: [*map(chat_chunk, deltas), chat_chunk({}, "tool_calls"), "[DONE]"]), Reply(Text("ok"))
    )
    loop = agent(client, "chat", tools=TOOLS).say("go")
    loop.give(loop.turn().ids[0], "contents")
    loop.history[1] |= {"role": "assistant"} if client == "chat" else {}
    loop.turn()
    turn = upstream.last.body["messages"][1]
    assert turn["reasoning"] == "One two."
    assert turn["reasoning_details"] == [{"type": "reasoning.text", "text": "One two.", "index": 0, "signature": "abc"}]
    assert (turn["tool_calls"][0]["extra_content"], turn["tool_calls"][0]["id"]) == (signature, call["id"])


def test_a_model_whose_prompt_opens_its_reasoning_is_learnt_from_its_first_reply(agent, upstream):
    upstream.will(Reply(Text("Be short.</think>Hello.")))
    agent("responses", "chat").say("hi").turn()
    second = agent("responses", "chat").say("hi").turn()
    assert (second.thought, second.text) == ("Be short.", "Hello.")


@pytest.mark.parametrize(
    "part", [Call("read", {}, id="functions.read:0"), Text(leak("kimi", "read"))], ids=["call", "leak"]
)
def test_kimi_gets_its_own_form_of_id_back_and_no_other_model_does(agent, upstream, part):
    upstream.will(Reply(part))
    loop = agent("messages", "chat", tools=TOOLS).say("go")
    for _ in range(3):
        loop.give(loop.turn().ids[0], "contents")
    assert [call_id for call_id, _ in upstream.last.results] == ["functions.read:0", "functions.read:1"]
    loop.model = "messages"
    loop.turn()
    assert len(upstream.last.results) == 3


def test_the_cache_key_is_the_same_within_a_conversation_and_differs_between_them(agent, upstream):
    upstream.will(Reply(Text("ok")))
    first = agent("chat", "responses").say("one")
    first.turn()
    first.say("more").turn()
    agent("chat", "responses").say("two").turn()
    one, more, two = (seen.body["prompt_cache_key"] for seen in upstream.seen)
    assert one == more != two


@every_upstream
def test_codexs_compaction_trigger_gives_one_item_that_unfolds_on_replay(post, upstream, model):
    upstream.will(Reply(Thought("hm"), Text("THE SUMMARY")))
    body = history("responses", [{"type": "compaction_trigger"}], model=model, stream=True)
    events = events_in(post("responses", body).read())
    [item] = [event["item"] for event in events if event["type"] == "response.output_item.done"]
    assert (item["type"], upstream.last.choice, "summary" in upstream.last.said[-1][1]) == ("compaction", "none", True)
    assert post("responses", {"model": "messages", "input": [item, *said("responses", "user", "next")]}).status == 200
    assert "THE SUMMARY" in upstream.last.text("user")


@every_upstream
def test_the_compact_endpoint_through_the_sdk(agent, upstream, model):
    upstream.will(Reply(Text("THE SUMMARY")))
    sdk = agent("responses", model).sdk
    compacted = sdk.responses.compact(
        model=model, input=[*said("responses", "user", "THE TASK"), *said("responses", "assistant", "LONG")]
    )
    assert [item.type for item in compacted.output] == ["message", "compaction"]
    sdk.responses.create(model=model, input=[item.to_dict(warnings=False) for item in compacted.output])
    assert [word in upstream.last.text("user") for word in ("THE TASK", "THE SUMMARY", "LONG")] == [True, True, False]


def test_a_summary_that_was_cut_short_does_not_replace_the_history(post, upstream):
    upstream.will(Reply(Text("THE SUMM"), truncated=True))
    assert post("/v1/responses/compact", {"model": "chat", "input": "long"}).status == 502


def test_tokens_are_counted_by_an_upstream_that_can(agent, upstream):
    upstream.paths["/v1/messages/count_tokens"] = Verbatim({"input_tokens": 77})
    upstream.paths["/v1beta/models/gemini:countTokens"] = Verbatim({"totalTokens": 88})
    claude, google = agent("messages", "").sdk, agent("gemini", "").sdk
    hi = said("messages", "user", "hi")
    assert [
        claude.messages.count_tokens(model=model, messages=hi).input_tokens for model in ("messages", "gemini")
    ] == [77, 88]
    assert upstream.received[0].body.keys() == {"model", "messages"}
    assert google.models.count_tokens(model="gemini", contents="hi").total_tokens == 88


@pytest.mark.parametrize("model", ["chat", "messages"])
def test_otherwise_they_are_estimated_with_tools_and_images(post, upstream, model):
    upstream.paths["/v1/messages/count_tokens"] = Failure(404, {"error": {"message": "not here"}})
    image = {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": "A" * 400_000}}

    def count(content, **extra):
        body = {"model": model, "messages": said("messages", "user", content), **extra}
        return json.load(post("/v1/messages/count_tokens?beta=true", body))["input_tokens"]

    assert 900 < count("word " * 800) < 1100
    assert 1000 < count([image]) < 2000
    assert count("hi", tools=[{"name": "read", "description": "word " * 800, "input_schema": PATH}]) > 1000
    assert not upstream.seen
