"""Real Claude Code on a Chat upstream."""

import pytest

from tests.agents.scripts import HEADLESS, calls, in_turn, says, with_full_window

pytestmark = pytest.mark.agents


@pytest.fixture
def claude(toolbridge, upstream):
    yield lambda *arguments: toolbridge("claude", "--model", "glm-chat", "--", *HEADLESS["claude"], *arguments).stdout
    assert not upstream.refusals


@pytest.mark.parametrize("glob", ["claude:subagent/*", "claude/*haiku*"])
def test_a_subagent_on_a_route_of_its_own(claude, toolbridge, upstream, glob):
    task = calls("Agent", description="count", prompt="count the files", model="haiku", run_in_background="false")
    main = in_turn(task, says("ALL FINISHED"))
    toolbridge.furnish(upstream, f'[routes."{glob}"]\nmodel = "chat"\n')
    upstream.will(lambda seen: says("There are 42.") if seen.model == "chat" else main(seen))
    assert "ALL FINISHED" in claude("delegate it")
    assert any(seen.model == "chat" and "count the files" in seen.text("user") for seen in upstream.seen)
    assert "There are 42." in str(upstream.last.body)


def test_a_compaction(claude, upstream):
    upstream.will(
        calls("Bash", command="echo one"),
        with_full_window(calls("Bash", command="echo two")),
        says("<summary>THE SUMMARY</summary>"),
        says("ALL FINISHED"),
    )
    assert "ALL FINISHED" in claude("work")
    assert "THE SUMMARY" in upstream.last.text("user")
    assert len(upstream.last.results) < 2
    assert "WebSearch" not in upstream.last.tools
