"""One launch, from finding the agent to its end."""

import logging
import shutil
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from pathlib import Path
from secrets import token_urlsafe
from tempfile import TemporaryDirectory

from toolbridge.config.errors import ConfigError
from toolbridge.config.settings import Config
from toolbridge.launch import process
from toolbridge.launch.agent import Agent, Launch, Menu
from toolbridge.launch.environment import past_proxy
from toolbridge.server.run import running


def find(agent: Agent) -> str:
    if executable := shutil.which(agent.name):
        return executable
    raise ConfigError(f"{agent.title} is not installed: there is no `{agent.name}` on PATH. Run: {agent.install}")


def settings_of(agent: Agent, url: str, menu: Menu, environment: dict[str, str], folder: Path) -> str:
    """What to put in the agent's own files. Any file that they name is written in `folder`."""
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    return agent.settings(Launch(url, "YOUR_KEY", menu, shutil.which(agent.name) or "", [], environment, folder))


@asynccontextmanager
async def own_gateway(config: Config, agent: Agent) -> AsyncIterator[tuple[str, str]]:
    """The URL of a gateway that lasts for this launch, and its key."""
    # The terminal is the agent's. With no handler at all, libraries' complaints would be printed there.
    logging.getLogger().addHandler(logging.NullHandler())
    logging.captureWarnings(True)
    key = f"tb-launch-{token_urlsafe(24)}"
    async with running(config, agent=agent.name, launch_key=key) as url:
        yield url, key


async def run(
    agent: Agent,
    url: str,
    key: str,
    menu: Menu,
    *,
    arguments: list[str],
    environment: dict[str, str],
    tell: Callable[[str], None],
) -> int:
    executable, environment = find(agent), past_proxy(environment, url)
    with TemporaryDirectory(prefix="toolbridge-", ignore_cleanup_errors=True) as folder:
        command = agent.command(Launch(url, key, menu, executable, arguments, environment, Path(folder)))
        for note in command.notes:
            tell(note)
        code = await process.run([executable, *command.arguments], environment | command.variables)
        if command.afterwards:
            command.afterwards()
        return code
