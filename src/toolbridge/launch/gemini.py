"""Gemini CLI: only a settings file can choose its login and window, and it heeds an extra one only if root owns it.

So it is given a view of its home: links to all that is there, but for `settings.json`, which is a changed copy.
"""

import json
import re
import shutil
from functools import partial
from pathlib import Path
from shlex import quote

from toolbridge.config.errors import ConfigError
from toolbridge.jsontext import Json
from toolbridge.launch.agent import Agent, Command, Launch, Menu, merged, pretty

_LOGIN = "gemini-api-key"
_OWN_FOLDER, _SETTINGS = ".gemini", "settings.json"
_BESIDE_OWN_FOLDER = (".agents", ".env")  # shared skills, and variables
_HISTORY_FOLDERS = ("tmp", "history")
# It takes every model to have this window, and compresses the history at a share of it.
_ASSUMED_WINDOW = 1_048_576
_USUAL_SHARE, _SHARE_OF_TRUE_WINDOW = 0.5, 0.7
# Its names for the models of side calls, which a team's gateway would not know.
_SIDE_CALLS = ("flash-lite", "gemini-3-flash-base", "chat-compression-default", "loop-detection-double-check")
_NO_SEARCH = '[[rule]]\ntoolName = "google_web_search"\ndecision = "deny"\npriority = 999\n'
_STRING_OR_COMMENT = re.compile(r'("(?:[^"\\]|\\.)*")|//[^\n]*|/\*.*?\*/', re.DOTALL)


def _command(launch: Launch) -> Command:
    _refuse_projects_login()
    home, view = Path(launch.environment.get("GEMINI_CLI_HOME") or Path.home()).absolute(), launch.folder
    own = home / _OWN_FOLDER
    for name in _HISTORY_FOLDERS:
        (own / name).mkdir(parents=True, exist_ok=True)
    (view / _OWN_FOLDER).mkdir()
    for entry in (*own.iterdir(), *(home / name for name in _BESIDE_OWN_FOLDER)):
        if entry.name != _SETTINGS and entry.exists():
            (view / entry.relative_to(home)).symlink_to(entry)
    settings = merged(_read(own / _SETTINGS), _settings(launch.menu))
    if launch.menu.preset != "gemini":
        (policy := view / "policy.toml").write_text(_NO_SEARCH)
        settings = merged(settings, {"adminPolicyPaths": [str(policy)]})  # `policyPaths` would replace the user's
    launch.write(f"{_OWN_FOLDER}/{_SETTINGS}", settings)
    variables = _variables(launch.url, launch.key, launch.menu) | {"GEMINI_CLI_HOME": str(view)}
    return Command(launch.arguments, variables, afterwards=partial(_keep_new_state, view / _OWN_FOLDER, own))


def _keep_new_state(view: Path, own: Path) -> None:
    """What Gemini CLI made, or put in the place of a link, belongs in its real folder."""
    for entry in view.iterdir():
        if entry.is_symlink() or entry.name.startswith(_SETTINGS) or entry.suffix == ".lock":
            continue
        if entry.is_dir():
            shutil.copytree(entry, own / entry.name, symlinks=True, dirs_exist_ok=True)
        else:
            shutil.copy(entry, own / entry.name)


def _refuse_projects_login() -> None:
    file = Path(_OWN_FOLDER, _SETTINGS).absolute()
    match _read(file):
        case {"security": {"auth": {"selectedType": str(login)}}} if login != _LOGIN:
            raise ConfigError(
                f'In this folder Gemini CLI would take the login "{login}" from {file}, and bypass the gateway. '
                "Start it in another folder, or remove security.auth.selectedType from that file."
            )


def _read(file: Path) -> Json:
    if not file.is_file():
        return {}
    try:
        settings = json.loads(_STRING_OR_COMMENT.sub(lambda found: found[1] or "", file.read_text("utf-8")))
    except ValueError as error:
        raise ConfigError(f"{file}: this is not valid JSON: {error}") from None
    if not isinstance(settings, dict):
        raise ConfigError(f"{file}: expected a JSON object.")
    return settings


def _variables(url: str, key: str, menu: Menu) -> dict[str, str]:
    return {"GOOGLE_GEMINI_BASE_URL": url, "GEMINI_API_KEY": key, "GEMINI_MODEL": menu.model.name}


def _settings(menu: Menu) -> Json:
    settings: Json = {"security": {"auth": {"selectedType": _LOGIN}}}
    if window := menu.model.context_window:
        share = round(_SHARE_OF_TRUE_WINDOW * window / _ASSUMED_WINDOW, 4)
        settings["model"] = {"compressionThreshold": min(share, _USUAL_SHARE)}
    if not any("gemini-" in glob or "flash" in glob for glob in menu.routes):
        overrides = [{"match": {"model": name}, "modelConfig": {"model": menu.model.name}} for name in _SIDE_CALLS]
        settings["modelConfigs"] = {"customOverrides": overrides}
    if menu.preset != "gemini":
        settings["experimental"] = {"directWebFetch": True}  # or it counts on the model's server to fetch a page
    return settings


def _printed(launch: Launch) -> str:
    variables = "\n".join(
        f"{name}={quote(value)}" for name, value in _variables(launch.url, launch.key, launch.menu).items()
    )
    return f"# In ~/.gemini/.env\n{variables}\n\n# In ~/.gemini/settings.json\n{pretty(_settings(launch.menu))}"


AGENT = Agent("gemini", "npm install -g @google/gemini-cli", _command, _printed)
