"""Installs the service and starts it."""

from toolbridge.config.env import OWNER_KEY, read_saved, save_variables
from toolbridge.config.errors import ConfigError
from toolbridge.config.files import replace_text
from toolbridge.config.paths import Paths
from toolbridge.config.settings import Config
from toolbridge.service import Manager
from toolbridge.service.definition import define


def copy_keys(paths: Paths, config: Config) -> list[str]:
    """Saves the keys and proxies that only the shell has, since the service has no shell. Returns their names."""
    saved = read_saved(paths.env)
    needed = config.secrets.variables | {OWNER_KEY: config.secrets.owner_key}
    copies = {name: value for name, value in needed.items() if saved.get(name) != value}
    save_variables(paths.env, copies)
    return list(copies)


def install(manager: Manager, paths: Paths, config: Config) -> None:
    service = define(paths, config)
    for folder in service.folders:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)  # the service's sandbox lets it make none
    manager.file().parent.mkdir(parents=True, exist_ok=True)
    replace_text(manager.file(), manager.render(service))
    manager.file().chmod(0o644)
    try:
        manager.start()
    except ConfigError as error:
        raise ConfigError(f"{error}\nSee `toolbridge service logs`.") from None
