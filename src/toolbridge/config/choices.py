"""The fixed choices of the settings. The command line needs them for `--help`, so nothing heavy is imported here."""

from typing import Literal, TypeAlias

Api: TypeAlias = Literal["openai-chat", "openai-responses", "anthropic-messages", "gemini"]
Auth: TypeAlias = Literal["bearer", "api-key", "none"]
AGENT_TITLES = {
    "codex": "Codex",
    "claude": "Claude Code",
    "hermes": "Hermes Agent",
    "opencode": "OpenCode",
    "gemini": "Gemini CLI",
}
