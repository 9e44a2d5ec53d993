"""Who is asking: the key, the agent, its role, and the conversation."""

import re
from collections.abc import Mapping
from functools import lru_cache

from msgspec import Struct

from toolbridge.conversation.ids import stable_id
from toolbridge.conversation.parts import Text
from toolbridge.conversation.request import Request, opening_parts
from toolbridge.store.records import ClientKey

# What each agent's `originator` or `user-agent` holds.
_AGENTS = {"codex": "codex", "claude-cli": "claude", "opencode": "opencode", "geminicli": "gemini", "hermes": "hermes"}
# The narrowest first: a subagent has a thread of its own within its parent's session.
_SESSION_HEADERS = ("thread-id", "x-claude-code-agent-id", "x-claude-code-session-id", "x-session-id", "session-id")
_PARENT_HEADERS = ("x-parent-session-id", "x-claude-code-session-id", "session-id")  # each names the main conversation
_GATEWAY_IN_VIA = re.compile(r"1\.1 toolbridge-[0-9a-f]{8}")
_SUBAGENT_HEADERS = ("x-openai-subagent", "x-claude-code-agent-id", "x-parent-session-id")


class Caller(Struct):
    key: ClientKey
    agent: str
    role: str = ""
    headers: Mapping[str, str] = {}
    via: str = ""  # the toolbridge gateways that the request has already passed through

    def conversation(self, request: Request) -> str:
        """Return an id that all requests of a conversation share.

        It comes from the client's session, or else from its first messages.
        """
        return self._conversation_id(self.role, self.session(request) or _opening(request))

    def session(self, request: Request) -> str:
        """The client's own name for the conversation, if it gave one."""
        return next(filter(None, map(self.headers.get, _SESSION_HEADERS)), request.session)

    def parent_conversation(self) -> str:
        """The main conversation that a subagent or a side request belongs to, if the client says."""
        name = next(filter(None, map(self.headers.get, _PARENT_HEADERS)), "") if self.role else ""
        return name and self._conversation_id("", name)

    def _conversation_id(self, role: str, name: str) -> str:
        return stable_id(f"{self.key.name} {self.agent} {role} {name}".encode(errors="replace"))


def identify(key: ClientKey, headers: Mapping[str, str], launched_agent: str = "") -> Caller:
    label = f"{headers.get('originator', '')} {headers.get('user-agent', '')}".lower()
    agent = launched_agent or _agent_in(label) or key.name
    kind = headers.get("x-claude-code-request-class")
    role = ""
    if kind == "auxiliary" or '"thread_title"' in headers.get("x-codex-turn-metadata", ""):
        role = "auxiliary"
    elif kind == "subagent" or any(map(headers.__contains__, _SUBAGENT_HEADERS)):
        role = "subagent"
    via = ", ".join(_GATEWAY_IN_VIA.findall(headers["via"])) if "via" in headers else ""
    return Caller(key, agent, role, headers, via)


@lru_cache(maxsize=64)
def _agent_in(label: str) -> str:
    return next((name for mark, name in _AGENTS.items() if mark in label), "")


def _opening(request: Request) -> str:
    """Return all of the user's text before the first reply.

    Its start is not enough: agents put the same boilerplate there.
    """
    return "".join([part.text for part in opening_parts(request.messages) if type(part) is Text])
