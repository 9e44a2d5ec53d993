"""The agents that can be launched."""

from toolbridge.launch import claude, codex, gemini, hermes, opencode

AGENTS = {module.AGENT.name: module.AGENT for module in (codex, claude, hermes, opencode, gemini)}
