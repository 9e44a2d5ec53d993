"""Changes the config file, keeping its comments and layout."""

import tomllib
from collections.abc import Iterator
from contextlib import contextmanager
from copy import deepcopy

from toolbridge.config.errors import ConfigError, suggest
from toolbridge.config.files import changing, read_text, replace_text
from toolbridge.config.load import UPSTREAM_SECTIONS, build, read_toml
from toolbridge.config.paths import Paths
from toolbridge.config.tables import Toml


@contextmanager
def editing(paths: Paths) -> Iterator[Toml]:
    """Yields the file's settings as plain data to be changed, and saves the changes if they leave it valid."""
    from toolbridge.config.rewrite import rewrite

    with changing(paths.config):
        before = read_toml(paths)
        document = deepcopy(before)
        yield document
        build(document, paths, source=f"{paths.config} is unchanged")
        text = rewrite(read_text(paths.config), before, document)
        if not _says(text, document):
            raise ConfigError(f"{paths.config}: its layout does not allow this change. Make it in an editor.")
        replace_text(paths.config, text)


def put(document: Toml, section: str, name: str, settings: Toml) -> None:
    """Adds an entry to `providers`, `models` or `routes`, or changes these settings of one that is there."""
    entry = document.setdefault(section, {}).setdefault(name, {})
    for setting, value in settings.items():
        both_tables = isinstance(value, dict) and isinstance(entry.get(setting), dict)
        entry[setting] = entry[setting] | value if both_tables else value


def remove(document: Toml, section: str, name: str) -> None:
    entries = document.get(section, {})
    if name not in entries:
        raise ConfigError(f'There is no {section.removesuffix("s")} "{name}". {suggest(name, entries)}')
    del entries[name]


def remove_model(document: Toml, name: str) -> None:
    for glob, route in document.get("routes", {}).items():
        fallbacks = route.get("fallbacks")
        if name == route.get("model") or (isinstance(fallbacks, list) and name in fallbacks):
            raise ConfigError(f'The route "{glob}" uses the model "{name}". Change or remove that route first.')
    remove(document, "models", name)


def _says(text: str, document: Toml) -> bool:
    no_entries: Toml = {section: {} for section in UPSTREAM_SECTIONS}
    try:
        return no_entries | tomllib.loads(text) == no_entries | document
    except tomllib.TOMLDecodeError:
        return False
