"""Real OpenCode on a Chat upstream."""

import pytest

from tests.agents.scripts import HEADLESS, calls, in_turn, says

pytestmark = pytest.mark.agents


def test_a_subagent_on_a_route_of_its_own(toolbridge, upstream):
    main = in_turn(calls("task", description="count", prompt="count", subagent_type="general"), says("ALL FINISHED"))
    toolbridge.furnish(upstream, '[routes."opencode:subagent/*"]\nmodel = "chat"\n')
    upstream.will(lambda seen: says("There are 42.") if seen.model == "chat" else main(seen))
    assert "ALL FINISHED" in toolbridge("opencode", "--model", "glm-chat", "--", *HEADLESS["opencode"], "go").stdout
    assert "There are 42." in upstream.last.results[0][1]
