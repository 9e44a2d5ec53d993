"""Claude Code: the `env` of its settings files outranks the environment, and `--settings` outranks those files."""

from pathlib import Path

import msgspec

from toolbridge.config.errors import ConfigError
from toolbridge.jsontext import Json
from toolbridge.launch.agent import Agent, Command, Launch, Menu, merged, pretty

_TIERS = ("fable", "opus", "sonnet", "haiku")
# Each would send requests elsewhere, or send another service's credentials to the gateway.
_OTHER_LOGINS = (
    *("ANTHROPIC_API_KEY", "ANTHROPIC_CUSTOM_HEADERS", "ANTHROPIC_UNIX_SOCKET", "CLAUDE_CODE_OAUTH_TOKEN"),
    *(f"CLAUDE_CODE_USE_{cloud}" for cloud in ("BEDROCK", "MANTLE", "VERTEX", "FOUNDRY", "GATEWAY")),
    *("CLAUDE_CODE_USE_ANTHROPIC_AWS", "CLAUDE_CODE_USE_ANTHROPIC_GOOGLE_CLOUD"),
)
_WITHOUT_ANTHROPIC = {
    "env": {
        "CLAUDE_CODE_DISABLE_EXPERIMENTAL_BETAS": "1",
        "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
        "CLAUDE_CODE_AUTO_MODE_SERVER": "0",
        "CLAUDE_CODE_ATTRIBUTION_HEADER": "0",  # it begins the prompt and varies, which defeats a prefix cache
        "CLAUDE_CODE_DISABLE_1M_CONTEXT": "1",  # or it rewrites a saved model "opus" as "opus[1m]"
        "ENABLE_TOOL_SEARCH": "false",
    },
    "permissions": {"deny": ["WebSearch"]},
}
_ASKING = {"permissions": {"defaultMode": "default"}}
_ASKING_NOTE = (
    "Claude Code will ask before it acts: the safety check of its auto mode runs on Anthropic's server. "
    "To choose a mode, add `-- --permission-mode MODE`."
)


def _command(launch: Launch) -> Command:
    arguments, given = _without_settings(launch.arguments)
    own = _settings(launch.url, launch.key, launch.menu)
    own = merged({"env": dict.fromkeys((*_OTHER_LOGINS, "ANTHROPIC_SMALL_FAST_MODEL"), ""), "apiKeyHelper": ""}, own)
    settings, notes = merged(given, own), []
    if launch.menu.preset != "anthropic" and not _has_chosen_mode(launch, given):
        settings, notes = merged(settings, _ASKING), [_ASKING_NOTE]
    return Command(["--settings", launch.write("settings.json", settings), *arguments], own["env"], notes)


def _settings(url: str, key: str, menu: Menu) -> Json:
    model = menu.model
    variables = {
        "ANTHROPIC_BASE_URL": url,
        "ANTHROPIC_AUTH_TOKEN": key,
        "ANTHROPIC_MODEL": model.name,
        "CLAUDE_CODE_GATEWAY_HINT_HEADERS": "1",  # tells subagents and side calls apart
    }
    for tier in _TIERS:  # one that the user has routed keeps its own name, which the route is waiting for
        is_routed = any(tier in glob for glob in menu.routes)
        variables[f"ANTHROPIC_DEFAULT_{tier.upper()}_MODEL"] = "" if is_routed else model.name
    if model.context_window:
        variables["CLAUDE_CODE_MAX_CONTEXT_TOKENS"] = str(model.context_window)
    if model.context_window or model.max_output_tokens:
        variables["CLAUDE_CODE_MAX_OUTPUT_TOKENS"] = str(model.output_tokens)
    return merged({"env": variables}, {} if menu.preset == "anthropic" else _WITHOUT_ANTHROPIC)


def _without_settings(arguments: list[str]) -> tuple[list[str], Json]:
    """Claude Code heeds only the last `--settings`, so the user's is taken out, to be merged with ours."""
    kept, source, words = [], "{}", iter(arguments)
    for word in words:
        if word == "--":
            kept += [word, *words]
        elif word.partition("=")[0] == "--settings":
            source = word.partition("=")[2] or next(words, "")
        else:
            kept.append(word)
    try:
        text = source if source.lstrip().startswith("{") else Path(source).read_bytes()
        return kept, msgspec.json.decode(text, type=Json)
    except (OSError, msgspec.DecodeError) as error:
        raise ConfigError(f"--settings takes a JSON object, or a file that holds one: {error}") from None


def _has_chosen_mode(launch: Launch, given: Json) -> bool:
    flags = {word.partition("=")[0] for word in launch.arguments}
    if flags & {"--permission-mode", "--dangerously-skip-permissions"}:
        return True
    home = Path(launch.environment.get("CLAUDE_CONFIG_DIR") or Path.home() / ".claude")
    files = (home / "settings.json", Path(".claude/settings.json"), Path(".claude/settings.local.json"))
    texts = (msgspec.json.encode(given), *(file.read_bytes() for file in files if file.is_file()))
    return any(b'"defaultMode"' in text for text in texts)


def _printed(launch: Launch) -> str:
    settings = merged(
        _settings(launch.url, launch.key, launch.menu), {} if launch.menu.preset == "anthropic" else _ASKING
    )
    return f"# In ~/.claude/settings.json\n{pretty(settings)}"


AGENT = Agent("claude", "npm install -g @anthropic-ai/claude-code", _command, _printed)
