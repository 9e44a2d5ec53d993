"""Which model an agent is told to use, and the routes that make that come true."""

import asyncio
from collections.abc import Collection
from contextlib import suppress
from shlex import quote

from msgspec.structs import replace

from toolbridge.config.errors import ConfigError
from toolbridge.config.routing import Resolution, resolve, without_suffix
from toolbridge.config.settings import LARGEST, Config, Model, Provider, Route, Secrets
from toolbridge.conversation.errors import ApiError
from toolbridge.launch.agent import KEY_VARIABLE, Menu, Offer
from toolbridge.upstream.discovery import list_models

_ANY_NAME = "\0"  # only a route for every name matches it
_MOST_OTHERS = 30  # a relay may list hundreds, and Codex's catalog repeats the system prompt for each
_LISTING_SECONDS = 3


def choose(config: Config, agent: str, asked: str | None, *, is_saved: bool) -> str:
    """`--model`, else the agent's route, else the only model."""
    if asked:
        return asked
    if routed := _find(config, _ANY_NAME, agent):
        return routed.models[0].name
    by_route = f", or once and for all with: toolbridge route set {quote(f'{agent}/*')} --model NAME"
    return _only(config.models, by_route if is_saved else ".")


def with_routes(config: Config, agent: str, name: str) -> Config:
    """The name reaches its model, and so does any name that the agent thinks of and that would otherwise get a 404."""
    routes, chosen = dict(config.routes), resolve(config, name, agent)
    named = _find(replace(config, routes={}), name, agent)
    if named and named.models[0] != chosen.models[0] and chosen.route.endswith("*"):
        chosen = named  # `--model` outranks a route for all of the agent's names
        routes[f"{agent}/{named.models[0].name}"] = _route(named)
    if not _find(config, _ANY_NAME, agent):
        for model in config.models:
            if not resolve(config, model, agent).route:
                routes[f"{agent}/{model}"] = Route(model=model)
        routes["*"] = _route(chosen)
    return replace(config, routes=routes)


async def with_window(config: Config, model: Model) -> Config:
    """Asks the server for a window that the settings lack. The agent starts whether or not it answers."""
    if model.context_window is None:
        with suppress(ApiError, TimeoutError):
            for served in await asyncio.wait_for(list_models(model, config.secrets), _LISTING_SECONDS):
                if served.id == model.upstream_model and (served.context_window or 0) <= LARGEST:
                    output = model.max_output_tokens or served.max_output_tokens
                    model = replace(model, context_window=served.context_window, max_output_tokens=output)
    return replace(config, models=config.models | {model.name: model})


def menu_of(config: Config, agent: str, name: str) -> Menu:
    def offer(name: str, model: Model) -> Offer:
        return Offer(name, model.context_window, model.max_output_tokens)

    chosen = resolve(config, name, agent).models[0]
    others = [
        offer(other, model)
        for other, model in list(config.models.items())[:_MOST_OTHERS]
        if other != name and resolve(config, other, agent).models[0] is model
    ]
    return Menu(offer(name, chosen), others, chosen.preset)


async def remote_menu(url: str, key: str, proxies: dict[str, str], asked: str | None) -> Menu:
    """From the list of a gateway that is already running. A name that it does not list may be one that it routes."""
    gateway = Provider(base_url=f"{url}/v1", api="openai-chat", key_env=KEY_VARIABLE)
    try:
        served = await list_models(gateway, Secrets("", proxies | {KEY_VARIABLE: key}))
    except ApiError as error:
        if error.kind != "authentication":
            raise
        # Its own message speaks of an upstream and of `key show`, which would print this machine's key.
        advice = "Its owner makes one with: toolbridge key add NAME"
        raise ConfigError(f"The gateway at {url} refused the key. {advice}") from None
    offers = {model.id: Offer(model.id, model.context_window, model.max_output_tokens) for model in served}
    name = asked or _only(offers, ".")
    listed = offers.pop(name, None) or offers.get(without_suffix(name)) or Offer(name)
    return Menu(replace(listed, name=name), list(offers.values())[:_MOST_OTHERS])


def _only(names: Collection[str], other_way: str) -> str:
    if len(names) != 1:
        raise ConfigError(f"Choose a model with --model{other_way}\nThe models are: {', '.join(names) or 'none'}.")
    return next(iter(names))


def _find(config: Config, name: str, agent: str) -> Resolution | None:
    try:
        return resolve(config, name, agent)
    except ApiError:
        return None


def _route(resolution: Resolution) -> Route:
    first, *fallbacks = (model.name for model in resolution.models)
    return Route(model=first, fallbacks=fallbacks)
