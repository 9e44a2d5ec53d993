"""Codex: `-c` flags outrank its config files and profiles."""

import subprocess

import msgspec
import tomlkit

from toolbridge.jsontext import Json, dumps
from toolbridge.launch.agent import KEY_VARIABLE, PROVIDER, Agent, Command, Launch, Menu
from toolbridge.server.catalog import codex_entry

_PRESETS_WITH_WEB_SEARCH = ("openai", "codex-relay")
_LISTING_SECONDS = 20


class _Bundled(msgspec.Struct):
    models: list[Json]


def _command(launch: Launch) -> Command:
    prompt = _installed_prompt(launch)
    settings = _settings(launch.menu) | _catalog(launch, prompt)
    settings |= {f"model_providers.{PROVIDER}.{name}": value for name, value in _provider(launch.url).items()}
    flags = [word for name, value in settings.items() for word in ("-c", f"{name}={dumps(value)}")]
    notes = [] if prompt else ["`codex debug models --bundled` gave no system prompt, so a short one is used."]
    return Command([*flags, *launch.arguments], {KEY_VARIABLE: launch.key}, notes)


def _catalog(launch: Launch, prompt: Json) -> Json:
    entries = [codex_entry(offer.name, offer.context_window) | prompt for offer in launch.menu.offers]
    return {"model_catalog_json": launch.write("codex-catalog.json", {"models": entries})}


def _installed_prompt(launch: Launch) -> Json:
    """A catalog entry replaces Codex's system prompt, so ours borrows one from a model that calls tools directly."""
    try:
        listing = subprocess.run(
            [launch.executable, "debug", "models", "--bundled"],
            env=launch.environment,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=_LISTING_SECONDS,
        )
        entries = msgspec.json.decode(listing.stdout, type=_Bundled).models
    except (subprocess.TimeoutExpired, msgspec.DecodeError):
        return {}
    prompted = (entry for entry in entries if entry.get("base_instructions"))
    entry: Json = min(prompted, key=lambda entry: entry.get("tool_mode") == "code_mode_only", default={})
    return {name: value for name, value in entry.items() if name.endswith("_instructions")}


def _settings(menu: Menu) -> Json:
    search = {} if menu.preset in _PRESETS_WITH_WEB_SEARCH else {"web_search": "disabled"}
    return {"model": menu.model.name, "model_provider": PROVIDER, **search}


def _provider(url: str) -> Json:
    return {"name": PROVIDER, "base_url": f"{url}/v1", "env_key": KEY_VARIABLE}


def _printed(launch: Launch) -> str:
    settings, provider = _settings(launch.menu), _provider(launch.url)
    if launch.executable and (prompt := _installed_prompt(launch)):
        settings |= _catalog(launch, prompt)
        note = "The catalog is a copy: run this again after you upgrade Codex or change the models."
    else:
        provider["model_catalog_url"] = f"{launch.url}/v1/models"
        note = "The gateway's catalog has a short system prompt. For the full one, run this where `codex` is on PATH."
    text = tomlkit.dumps(settings | {"model_providers": {PROVIDER: provider}}).rstrip()
    return f"# In ~/.codex/config.toml, with {launch.key} in the variable {KEY_VARIABLE}\n# {note}\n{text}"


AGENT = Agent("codex", "npm install -g @openai/codex", _command, _printed)
