"""Routes for an agent's roles, and a second model that sees for a text-only one."""

import base64

import pytest

from tests.support.asking import HELLO, ask, failing, in_background, provider, recorded, route, until_in_flight
from tests.support.upstream import APIS, After, Call, Gate, Reply, Text

CODEX, CLAUDE = {"originator": "codex_exec"}, {"user-agent": "claude-cli/2.1.0 (external, cli)"}
ROUTES = (
    route("responses", glob="codex/*")
    + route("messages", glob="claude/*")
    + route("glm-chat", glob="*:subagent/*")
    + route("gemini", glob="*:auxiliary/*")
)
BLIND = provider('vision_model = "messages"')
SHOT, OTHER_SHOT = (base64.b64encode(data).decode() for data in (b"one picture", b"another picture"))


def test_subagents_and_side_calls_take_their_own_routes(gateway, upstream):
    served = gateway(ROUTES)
    for headers, model in [
        ({}, "chat"),
        (CODEX, "responses"),
        (CODEX | {"x-openai-subagent": "collab_spawn"}, "glm-chat"),
        (CODEX | {"x-codex-turn-metadata": '{"thread_source":"thread_title"}'}, "gemini"),
        (CLAUDE | {"x-claude-code-request-class": "main"}, "messages"),
        (CLAUDE | {"x-claude-code-agent-id": "a1"}, "glm-chat"),
        (CLAUDE | {"x-claude-code-agent-id": "a1", "x-claude-code-request-class": "auxiliary"}, "gemini"),
    ]:
        assert ask(served, headers=headers).status == 200
        assert upstream.last.model == model, headers


def describing(description):
    return lambda seen: description if seen.model == "messages" else HELLO


def descriptions_asked(upstream):
    return [seen.images for seen in upstream.seen if seen.model == "messages"]


@pytest.mark.parametrize("api", APIS)
def test_each_image_is_described_once(api, gateway, upstream):
    upstream.will(describing(Reply(Text("A red button."))))
    agent = gateway(BLIND).agent(api, "box")
    agent.say("look", SHOT).turn()
    first = upstream.last
    agent.say("again", SHOT).turn()
    agent.say("and this", OTHER_SHOT).turn()
    assert descriptions_asked(upstream) == [[SHOT], [OTHER_SHOT]]
    assert not upstream.last.images and upstream.last.text("user").count("A red button.") == 3
    assert upstream.last.said[0] == first.said[0]


def test_an_image_in_a_tools_result_is_described(gateway, upstream):
    agent = gateway(BLIND).agent("messages", "box", tools={"shoot": {"type": "object"}})
    upstream.will(Reply(Call("shoot", {})), describing(Reply(Text("A red button."))))
    agent.give(agent.say("go").turn().ids[0], agent.with_image("taken", SHOT))
    agent.turn()
    assert not upstream.last.images and "A red button." in upstream.last.results[0][1]


def test_a_description_outlives_a_restart_but_not_its_model(gateway, upstream, tmp_path):
    for config in (BLIND, BLIND, provider('vision_model = "gemini"')):
        served = gateway(config, home=tmp_path)
        served.agent("chat", "box").say("look", SHOT).turn()
        served.stop()
    assert [seen.model for seen in upstream.seen if seen.images] == ["messages", "gemini"]


def test_requests_that_come_together_share_a_description_and_a_single_slot(gateway, upstream):
    eyes = '[models.eyes]\nprovider = "box"\nupstream_model = "eyes-chat"\n'
    served, gate = gateway(provider('vision_model = "eyes"\nmax_concurrency = 1') + eyes), Gate()
    upstream.will(After(gate, HELLO))
    turns = [in_background(served.agent("chat", "box").say("look", SHOT).turn) for _ in range(2)]
    until_in_flight(served, 3)
    gate.open()
    assert all(turn.result().text for turn in turns)
    assert [seen.model for seen in upstream.seen] == ["eyes-chat", "box-chat", "box-chat"]


def test_an_image_that_cannot_be_described_does_not_stall_the_agent(gateway, upstream):
    served = gateway(BLIND)
    agent = served.agent("chat", "box")
    upstream.will(describing(failing(503, retry_after=600)))
    assert agent.say("look", SHOT).turn().text and "could not be described" in upstream.last.text("user")
    upstream.will(describing(Reply(Text("A red button."))))
    assert agent.say("and now?").turn().text and "A red button." in upstream.last.text("user")
    first, second = ({note.code for note in call.notes} for call in recorded(served) if call.model == "box")
    assert first - second == {"image_undescribed"}
