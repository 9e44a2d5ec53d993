"""Changes the config file, keeping its comments and layout."""

import tomllib
from collections.abc import Iterator
from contextlib import contextmanager

from toolbridge.config.errors import ConfigError, suggest
from toolbridge.config.files import changing, read_text, replace_text
from toolbridge.config.load import build, read_toml
from toolbridge.config.paths import Paths
from toolbridge.config.tables import Toml


@contextmanager
def editing(paths: Paths) -> Iterator[Toml]:
    """Yields the file's document to be changed, and saves it if the result is a valid config."""
    import tomlkit

    with changing(paths.config):
        read_toml(paths)  # a file that is not TOML gets the same message as when it is loaded
        document = tomlkit.parse(read_text(paths.config))
        yield document
        text = tomlkit.dumps(document)
        build(tomllib.loads(text), paths, source=f"{paths.config} is unchanged")
        replace_text(paths.config, text)


def put(document: Toml, section: str, name: str, settings: Toml) -> None:
    """Adds an entry to `providers`, `models` or `routes`, or changes these settings of one that is there."""
    if section not in document:
        document[section] = {name: settings}
    elif name in document[section]:
        document[section][name].update(settings)
    else:
        document[section][name] = settings


def remove(document: Toml, section: str, name: str) -> None:
    entries = document.get(section, {})
    if name not in entries:
        raise ConfigError(f'There is no {section.removesuffix("s")} "{name}". {suggest(name, entries)}')
    del entries[name]


def remove_model(document: Toml, name: str) -> None:
    for glob, route in document.get("routes", {}).items():
        if name in (route.get("model"), *route.get("fallbacks", ())):
            raise ConfigError(f'The route "{glob}" uses the model "{name}". Change or remove that route first.')
    remove(document, "models", name)
