"""Gemini CLI: variables only, since it heeds an extra settings file only if root owns it."""

import re
from pathlib import Path
from shlex import quote

from toolbridge.config.errors import ConfigError
from toolbridge.launch.agent import Agent, Command, Launch, Menu, pretty

_LOGIN = "gemini-api-key"
_RESTART_CODE = 199
# It takes every model to have this window, and compresses the history at a share of it, which a flag can set.
_ASSUMED_WINDOW = 1_048_576
_COMPRESSION_FLAG = 45740197
_USUAL_SHARE, _SHARE_OF_TRUE_WINDOW = 0.5, 0.7


def _command(launch: Launch) -> Command:
    variables = _variables(launch.url, launch.key, launch.menu) | {
        "GEMINI_CLI_AUTH_OVERRIDE": _LOGIN,
        "GEMINI_CLI_NO_RELAUNCH": "true",  # when it restarts itself, it goes back to the user's own login
    }
    if share := _compression_share(launch.menu):
        flags = [{"flagId": _COMPRESSION_FLAG, "floatValue": share}]
        variables["GEMINI_EXP"] = launch.write("flags.json", {"flags": flags})
    home, project, notes = Path(launch.environment.get("GEMINI_CLI_HOME") or Path.home()), Path.cwd(), []
    if project != home.resolve() and (login := _other_login(project)):
        raise ConfigError(
            f'{project / ".gemini/settings.json"} selects the login "{login}", which would bypass the gateway, and '
            "which no flag can override. Move security.auth.selectedType to ~/.gemini/settings.json."
        )
    if login := _other_login(home):
        notes = [f'If you change a setting, Gemini CLI also saves this login in place of "{login}"; /auth undoes that.']
    return Command(launch.arguments, variables, notes, _RESTART_CODE)


def _variables(url: str, key: str, menu: Menu) -> dict[str, str]:
    return {"GOOGLE_GEMINI_BASE_URL": url, "GEMINI_API_KEY": key, "GEMINI_MODEL": menu.model.name}


def _compression_share(menu: Menu) -> float | None:
    window = menu.model.context_window
    return min(round(_SHARE_OF_TRUE_WINDOW * window / _ASSUMED_WINDOW, 4), _USUAL_SHARE) if window else None


def _other_login(folder: Path) -> str | None:
    file = folder / ".gemini/settings.json"
    text = file.read_text(errors="replace") if file.is_file() else ""  # JSON with comments
    found = re.search(r'"selectedType"\s*:\s*"([^"]+)"', re.sub(r"(?m)^[ \t]*//.*", "", text))
    return found[1] if found and found[1] != _LOGIN else None


def _printed(url: str, menu: Menu) -> str:
    variables = "\n".join(f"{name}={quote(value)}" for name, value in _variables(url, "YOUR_KEY", menu).items())
    share = _compression_share(menu)
    settings = {
        "security": {"auth": {"selectedType": _LOGIN}},
        "model": {"compressionThreshold": share or _USUAL_SHARE},
    }
    return f"# In ~/.gemini/.env\n{variables}\n\n# In ~/.gemini/settings.json\n{pretty(settings)}"


AGENT = Agent("gemini", "Gemini CLI", "npm install -g @google/gemini-cli", _command, _printed)
