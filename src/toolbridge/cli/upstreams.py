"""Asks a server that the user has named what it serves, and turns the answer into settings."""

import asyncio
import re
from urllib.parse import urlsplit

from toolbridge.cli.options import OneOff, given
from toolbridge.cli.output import remark
from toolbridge.config.errors import ConfigError, suggest
from toolbridge.config.load import build
from toolbridge.config.paths import Paths
from toolbridge.config.routing import without_suffix
from toolbridge.config.settings import LARGEST, Config, Provider, Secrets, key_variables
from toolbridge.config.tables import Toml
from toolbridge.conversation.errors import ApiError

COMMAND_LINE = "On the command line"


def provider_name(base_url: str) -> str:
    """A name for a provider that the user has not named: its host and port."""
    try:
        address = urlsplit(base_url).netloc.rpartition("@")[2]
    except ValueError:
        address = ""  # the URL is refused when it is checked
    return re.sub(r"\W+", "-", address).strip("-") or "upstream"


def check_provider(name: str, table: Toml, paths: Paths) -> tuple[Provider, Secrets]:
    config = build({"providers": {name: table}}, paths, source=COMMAND_LINE)
    return config.providers[name], config.secrets


def require_key(provider: Provider, secrets: Secrets, paths: Paths) -> None:
    if lacks_key(provider, secrets):
        raise ConfigError(f"The upstream's key is missing: {how_to_set_key(provider, paths)}")


def warn_of_missing_keys(config: Config, paths: Paths) -> None:
    for name, provider in config.providers.items():
        if lacks_key(provider, config.secrets):
            remark(f'Warning: the provider "{name}" has no key: {how_to_set_key(provider, paths)}')


def lacks_key(provider: Provider, secrets: Secrets) -> bool:
    return bool(provider.key_env) and provider.auth != "none" and not secrets.keys_of(provider)


def how_to_set_key(provider: Provider, paths: Paths) -> str:
    names = key_variables(provider)
    # Many keys would pass for a variable's name, but for their case.
    variable = " or ".join(names) if all(map(str.isupper, names)) else "the variable that key_env (--key-env) names"
    return f"set {variable} in the environment, or in {paths.env}."


async def survey(name: str, provider: Provider, secrets: Secrets) -> tuple[str, Toml]:
    """The base URL that works, and a table for each model that the server lists."""
    from msgspec.structs import replace

    from toolbridge.upstream.discovery import find_base_url, list_models

    base_url = await find_base_url(provider, secrets)
    try:
        served = await list_models(replace(provider, base_url=base_url), secrets)
    except ApiError as error:
        if error.kind != "not_found" and error.status not in (405, 501):
            raise
        remark(f"The server has no list of its models. {error}")
        served = []
    models = {}
    for model in served:
        if model.id.strip() and model.id.isprintable():
            sizes = given(context_window=model.context_window, max_output_tokens=model.max_output_tokens)
            # A server that has no limit may say so with a huge number.
            models[model.id] = {"provider": name} | {key: size for key, size in sizes.items() if size <= LARGEST}
    return base_url, models


def one_off_sections(one_off: OneOff, paths: Paths) -> Toml:
    """The `providers`, `models` and `routes` that stand in for the saved ones."""
    name = provider_name(one_off.base_url or "")
    table = given(base_url=one_off.base_url, key_env=one_off.key_env, api=one_off.api)
    provider, secrets = check_provider(name, table, paths)
    require_key(provider, secrets, paths)
    models: Toml = {}
    try:
        table["base_url"], models = asyncio.run(survey(name, provider, secrets))
    except ApiError as error:
        if not one_off.model:
            raise ConfigError(f"{error}\n{advice(error, provider, 'name its model with --model')}") from None
        remark(f"Warning: the server's models could not be listed. {error}")
    asked = one_off.model and (one_off.model if one_off.model in models else without_suffix(one_off.model))
    if asked and models and asked not in models:
        remark(f'Warning: the server does not list "{asked}". {suggest(asked, models)}')
    if asked:
        models = {asked: models.get(asked, {"provider": name})} | models
    if not models:
        raise ConfigError("No model was found there. Check the URL, or name the model with --model.")
    for model in [asked] if asked else models:
        models[model] |= given(context_window=one_off.context_window)
    return {"providers": {name: table}, "models": models, "routes": {}}


def advice(error: ApiError, provider: Provider, way_round: str) -> str:
    if error.kind in ("authentication", "permission") and not provider.key_env:
        return "Put the server's key in a variable, and name that with --key-env."
    return f"Check the URL and the key. To go on without an answer from the server, {way_round}."
