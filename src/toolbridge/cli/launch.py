"""`toolbridge codex`, and the same command for each other agent."""

import os
import re
from collections.abc import Callable
from difflib import get_close_matches
from itertools import takewhile
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer.core import TyperCommand

from toolbridge.cli.options import (
    ApiOption,
    BaseUrlOption,
    ConfigOption,
    ContextWindowOption,
    KeyEnvOption,
    ModelOption,
    OneOff,
    gateway_root,
)
from toolbridge.cli.output import remark, say
from toolbridge.config.choices import AGENT_TITLES
from toolbridge.config.errors import ConfigError

if TYPE_CHECKING:
    from toolbridge.config.paths import Paths
    from toolbridge.launch.agent import Agent, Menu

app = typer.Typer()

_HELP = """Start {} on any model.

It gets a gateway of its own, which ends when it does. Its settings, history and MCP servers stay as they are.
What follows `--` is passed to it."""
_GATEWAY_HELP = "Use a gateway that is already running. Its key is in TOOLBRIDGE_KEY, or where --key-env says."


class _Launcher(TyperCommand):
    """An option that is not ours is most likely the agent's, so the error says where those go."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        known = [name for parameter in self.get_params(ctx) for name in parameter.opts if name.startswith("-")]
        for word in takewhile(lambda word: word != "--", args):
            option = word.partition("=")[0]
            if re.match(r"--?[A-Za-z]", option) and option not in known and not ctx.resilient_parsing:
                ours = "".join(f" Did you mean {name}?" for name in get_close_matches(option, known, 1, cutoff=0.8))
                ctx.fail(f"No such option: {option}.{ours}\nThe agent's go after `--`: {ctx.command_path} -- {option}")
        return super().parse_args(ctx, args)


def _command_for(name: str) -> Callable[..., None]:
    def command(
        arguments: Annotated[list[str] | None, typer.Argument(metavar="-- ARGUMENTS", hidden=True)] = None,
        config_file: ConfigOption = None,
        model: ModelOption = None,
        base_url: BaseUrlOption = None,
        key_env: KeyEnvOption = None,
        api: ApiOption = None,
        context_window: ContextWindowOption = None,
        gateway: Annotated[str | None, typer.Option("--gateway", metavar="URL", help=_GATEWAY_HELP)] = None,
        only_print: Annotated[
            bool, typer.Option("--print", help="Start nothing; show the agent's settings for a running gateway.")
        ] = False,
    ) -> None:
        from toolbridge.launch.process import end_as
        from toolbridge.launch.registry import AGENTS
        from toolbridge.launch.run import find

        agent, one_off = AGENTS[name], OneOff(base_url, key_env, api, model, context_window)
        if only_print and arguments:
            raise ConfigError("--print starts nothing, so it takes no arguments. The agent's own flags go after `--`.")
        if not only_print:
            find(agent)  # before any question is asked
        if gateway is None:
            end_as(_on_own_gateway(agent, config_file, one_off, arguments or [], only_print))
        end_as(_on_running_gateway(agent, gateway, config_file, one_off, arguments or [], only_print))

    return command


for _name, _title in AGENT_TITLES.items():
    app.command(_name, cls=_Launcher, help=_HELP.format(_title))(_command_for(_name))


def _on_own_gateway(
    agent: "Agent", config_file: Path | None, one_off: OneOff, arguments: list[str], only_print: bool
) -> int:
    import asyncio

    from msgspec.structs import replace

    from toolbridge.cli.setup import prepare
    from toolbridge.cli.upstreams import require_key
    from toolbridge.config.routing import resolve
    from toolbridge.launch import models
    from toolbridge.launch.environment import without_keys
    from toolbridge.launch.run import own_gateway, run
    from toolbridge.upstream.endpoint import without_credentials

    setup = prepare(config_file, one_off)
    name = models.choose(setup.config, agent.name, one_off.model, is_saved=not setup.one_off)
    config = setup.config if only_print else models.with_routes(setup.config, agent.name, name)
    chosen, *fallbacks = resolve(config, name, agent.name).models
    if not setup.one_off:  # a one-off's server has just been asked
        config = asyncio.run(models.with_window(config, chosen))
    menu = replace(models.menu_of(config, agent.name, name), routes=list(setup.config.routes))
    environment = without_keys(setup.paths, config.secrets.variables)
    if only_print:
        from toolbridge.service.checks import local_address

        return _print(agent, f"http://{local_address(config.host, config.port)}", menu, environment, setup.paths)
    if not fallbacks:
        require_key(chosen, config.secrets, setup.paths)
    places = (f"{one.upstream_model} at {without_credentials(one.base_url)}" for one in (chosen, *fallbacks))
    _announce(agent, ", else ".join(places), menu, "--context-window" if setup.one_off else "context_window")

    async def launch() -> int:
        async with own_gateway(config, agent) as (url, key):
            return await run(agent, url, key, menu, arguments=arguments, environment=environment, tell=_tell)

    return asyncio.run(launch())


def _on_running_gateway(
    agent: "Agent", gateway: str, config_file: Path | None, one_off: OneOff, arguments: list[str], only_print: bool
) -> int:
    import asyncio

    from msgspec.structs import replace

    from toolbridge.config.env import OWNER_KEY, PROXY_VARIABLES, check_key
    from toolbridge.config.paths import Paths
    from toolbridge.launch.environment import without_keys
    from toolbridge.launch.models import remote_menu
    from toolbridge.launch.run import run

    if one_off.base_url or one_off.api:
        raise ConfigError("--gateway has its own upstreams, so it cannot go with --base-url or --api.")
    url = gateway_root(gateway)
    # Never from the env file: the key there is this machine's owner's, and not for another host.
    variable = one_off.key_env or OWNER_KEY
    if not (key := os.environ.get(variable, "").strip()):
        where = variable if variable.isupper() else "the variable that --key-env names"
        raise ConfigError(f"Put the gateway's key in {where}. Its owner makes one with: toolbridge key add NAME")
    check_key(key, variable)
    proxies = {name: os.environ[name] for name in PROXY_VARIABLES if os.environ.get(name)}
    menu = asyncio.run(remote_menu(url, key, proxies, one_off.model))
    if one_off.context_window:
        menu = replace(menu, model=replace(menu.model, context_window=one_off.context_window))
    paths = Paths.find(config_file)
    environment = without_keys(paths, [variable])
    if only_print:
        return _print(agent, url, menu, environment, paths)
    _announce(agent, f"{menu.model.name} at the gateway {url}", menu, "--context-window")
    return asyncio.run(run(agent, url, key, menu, arguments=arguments, environment=environment, tell=_tell))


def _announce(agent: "Agent", place: str, menu: "Menu", window_setting: str) -> None:
    window = menu.model.context_window
    _tell(f"{agent.title} will use {place}" + (f" ({window:,} tokens of context)." if window else "."))
    if not window:
        _tell(f"The model's context window is not known, so the agent may compact too late. Set {window_setting}.")


def _print(agent: "Agent", url: str, menu: "Menu", environment: dict[str, str], paths: "Paths") -> int:
    from toolbridge.launch.run import settings_of

    say(settings_of(agent, url, menu, environment, paths.database.parent))
    _tell(f"These need a gateway running at {url}. To make YOUR_KEY, run there: toolbridge key add {agent.name}")
    return 0


def _tell(text: str) -> None:
    remark(f"toolbridge: {text}")
