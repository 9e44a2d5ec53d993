"""Hermes Agent: its flags name a provider, but only a config file can describe one."""

import re
from pathlib import Path

from toolbridge.jsontext import Json, dumps
from toolbridge.launch.agent import KEY_VARIABLE, PROVIDER, Agent, Command, Launch, Menu

_ADMINISTRATORS_FOLDER = "/etc/hermes"
_OWN_WINDOW = re.compile(r"^model:.*\n(?:[ #].*\n|\n)*? +context_length: *(\d{1,12})", re.MULTILINE)


def _command(launch: Launch) -> Command:
    model = launch.menu.model
    # Hermes opens its setup wizard unless it sees a sign of a provider, such as this variable.
    variables = {"OPENAI_BASE_URL": f"{launch.url}/v1", "HERMES_MAX_TOKENS": str(model.output_tokens)}
    if Path(launch.environment.get("HERMES_MANAGED_DIR") or _ADMINISTRATORS_FOLDER).is_dir():
        # That layer is in use, and stays in force. The plain custom provider takes a URL, but no key.
        provider = "custom"
        variables["CUSTOM_BASE_URL"] = f"{launch.url}/{launch.key}/v1"
    else:
        # This layer may only add: whatever it sets, Hermes deletes from the user's file when it next saves that.
        provider = PROVIDER
        launch.write("config.yaml", {"providers": {PROVIDER: _provider(launch.url, launch.menu)}})
        variables |= {"HERMES_MANAGED_DIR": str(launch.folder), KEY_VARIABLE: launch.key}
    return Command(["--provider", provider, "--model", model.name, *launch.arguments], variables, _notes(launch))


def _notes(launch: Launch) -> list[str]:
    file = Path(launch.environment.get("HERMES_HOME") or Path.home() / ".hermes", "config.yaml")
    found = _OWN_WINDOW.search(file.read_text(errors="replace")) if file.is_file() else None
    if found and launch.menu.model.context_window not in (None, int(found[1])):
        return [f"Hermes applies model.context_length ({found[1]}) in {file} to every model. Remove it there."]
    return []


def _provider(url: str, menu: Menu) -> Json:
    models = {one.name: {"context_length": one.context_window} if one.context_window else {} for one in menu.offers}
    return {"base_url": f"{url}/v1", "key_env": KEY_VARIABLE, "api_mode": "chat_completions", "models": models}


def _printed(url: str, menu: Menu) -> str:
    return (
        "# In ~/.hermes/config.yaml\n"
        "model:\n"
        "  provider: custom\n"
        f"  default: {dumps(menu.model.name)}\n"
        f"  base_url: {dumps(f'{url}/v1')}\n"
        "  api_key: YOUR_KEY\n"
        f"  max_tokens: {menu.model.output_tokens}"
    )


AGENT = Agent("hermes", "Hermes Agent", "uv tool install hermes-agent", _command, _printed)
