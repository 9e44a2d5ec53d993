"""How the scripted model behaves towards real agents."""

import sys
from pathlib import Path

from tests.support.leaks import leak
from tests.support.upstream import Edited, Reply, Text

PYTHON, MCP_SERVER = sys.executable, str(Path(__file__).with_name("mcp_server.py"))
# What makes each agent take one prompt, and use its tools without asking.
HEADLESS = {
    "codex": ["exec", "--skip-git-repo-check", "-s", "workspace-write"],
    "claude": ["--allowedTools", "Bash,Write,Agent", "-p"],
    "hermes": ["chat", "--yolo", "-Q", "-q"],
    "opencode": ["run"],
    "gemini": ["--yolo", "-p"],
}


def says(text):
    return Reply(Text(text))


def calls(name, /, **arguments):
    """A call that the server left in the text, as GLM writes it."""
    return says(leak("glm", name, **arguments))


def in_turn(*steps):
    """Each tool result moves on a step. A request with hardly any tools is a side call."""
    return lambda seen: steps[min(len(seen.results), len(steps) - 1)] if len(seen.tools) > 2 else says("A title")


def with_full_window(reply):
    usage = {"prompt_tokens": 195_000, "completion_tokens": 20, "total_tokens": 195_020}

    def edit(events):
        return [
            event | {"usage": usage} if isinstance(event, dict) and event.get("usage") else event for event in events
        ]

    return Edited(reply, edit)


def tool_named(seen, ending):
    return next(name for name in seen.tools if name.endswith(ending))
