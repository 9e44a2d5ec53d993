"""What the commands that read the database share."""

import re
import time
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, TypeAlias

from typer import BadParameter, Option

from toolbridge.config.errors import ConfigError

if TYPE_CHECKING:
    from toolbridge.config.settings import Config
    from toolbridge.store.database import Database

_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86400, "w": 7 * 86400}


def _moment(text: str) -> float:
    if ago := re.fullmatch(r"(\d{1,9})([smhdw])", text):
        return time.time() - int(ago[1]) * _SECONDS[ago[2]]
    try:
        return datetime.fromisoformat(text).timestamp()
    except (ValueError, OverflowError):
        raise BadParameter("expected an age such as 30m, 12h or 7d, or a date such as 2027-01-31.") from None


AgentFilter: TypeAlias = Annotated[str, Option("--agent", metavar="NAME", help="Only this agent's calls.")]
ModelFilter: TypeAlias = Annotated[str, Option("--model", metavar="NAME", help="Only this model's calls.")]
KeyFilter: TypeAlias = Annotated[str, Option("--key", metavar="NAME", help="Only the calls made with this key.")]
SinceFilter: TypeAlias = Annotated[
    float | None, Option("--since", metavar="WHEN", parser=_moment, help="An age, such as 30m or 7d, or a date.")
]


def saved_config(config_file: Path | None) -> "Config":
    from toolbridge.config.load import load
    from toolbridge.config.paths import Paths

    paths = Paths.find(config_file)
    if config_file and not paths.config.exists():
        raise ConfigError(f"{paths.config}: there is no such file.")
    return load(paths)


def open_database(config_file: Path | None) -> "Database":
    from toolbridge.store.database import Database

    return Database(saved_config(config_file).database_url)


def local_time(moment: float) -> str:
    return time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(moment))


def money(cost: float | None) -> str:
    return "" if cost is None else f"{cost:,.4f}"
