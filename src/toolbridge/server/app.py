"""The endpoints. Each is reached with or without `/v1`, and with or without a key ahead of that."""

import math
import re
from collections.abc import Awaitable, Callable
from functools import lru_cache

from aiohttp import web
from msgspec import Struct

from toolbridge.conversation.errors import ApiError
from toolbridge.gateway.caller import identify
from toolbridge.gateway.counting import count_tokens
from toolbridge.gateway.exchange import Exchange, as_api_error
from toolbridge.gateway.gateway import Gateway, may_use
from toolbridge.gateway.inbound import Inbound
from toolbridge.gateway.outlet import Write
from toolbridge.jsontext import encode
from toolbridge.protocols import chat, gemini, messages, responses
from toolbridge.protocols.protocol import Protocol
from toolbridge.protocols.responses import compaction
from toolbridge.server import access, catalog
from toolbridge.server.bodies import read_body
from toolbridge.store.records import ClientKey
from toolbridge.upstream.endpoint import is_loopback, without_credentials

_STREAM_HEADERS = {"content-type": "text/event-stream", "cache-control": "no-cache", "x-accel-buffering": "no"}
_DEFAULT_RETRY_SECONDS = 5  # Codex gives up on a 429 that names no time


class Launch(Struct, frozen=True):
    """The agent that a gateway was started for, and the key that lasts as long as it does."""

    agent: str = ""
    key: str = ""


class _Asked(Struct):
    request: web.BaseRequest
    key: ClientKey
    protocol: Protocol
    name: str  # the model or response that the path names


class App:
    def __init__(self, gateway: Gateway, host: str, launch: Launch) -> None:
        self._gateway = gateway
        self._host = host
        self._launch = launch

    async def handle(self, request: web.BaseRequest) -> web.StreamResponse:
        gateway, headers = self._gateway, request.headers
        route, in_path, name = _match(request.path)
        protocol = route.protocol if route and route.protocol else _protocol_by_sight(request)
        try:
            access.check_host(request, gateway.config, self._host)
            if headers.get("upgrade", "").lower() == "websocket":
                raise ApiError("invalid_request", "This gateway streams over HTTP, not WebSocket.", status=426)
            if gateway.client.via in headers.get("via", ""):
                raise ApiError("invalid_request", "A provider's base_url is this gateway itself.")
            if route is None:
                raise ApiError("not_found", f"There is no such endpoint. The gateway serves: {_ENDPOINTS}.")
            if (handler := route.handlers.get("GET" if request.method == "HEAD" else request.method)) is None:
                raise ApiError("invalid_request", f"This endpoint takes {' or '.join(route.handlers)}.", status=405)
            try:
                key = await access.authenticate(request, in_path, gateway, self._launch.key)
            except ApiError:
                if handler is not App._health:
                    raise
                key = _NOBODY
            return await handler(self, _Asked(request, key, protocol, name))
        except ConnectionError:
            raise  # aiohttp knows what to do about a client that has gone
        except Exception as cause:
            return _error(protocol, as_api_error(cause))

    async def _inbound(self, asked: _Asked) -> Inbound:
        body = await read_body(asked.request, self._gateway.config.limits)
        return Inbound(
            asked.protocol, body, identify(asked.key, asked.request.headers, self._launch.agent), None, asked.name
        )

    async def _generate(self, asked: _Asked, *, stream: bool = False) -> web.StreamResponse:
        inbound = await self._inbound(asked)
        exchange, streams = Exchange(self._gateway, inbound), []

        async def open_stream() -> Write:
            streams.append(web.StreamResponse(headers=_STREAM_HEADERS | {"x-request-id": exchange.call.id}))
            writer = await streams[0].prepare(asked.request)
            assert writer is not None
            return writer.write

        inbound.open_stream, inbound.stream = open_stream, stream
        body = await exchange.run()
        return streams[0] if body is None else _json(body, headers={"x-request-id": exchange.call.id})

    async def _stream_content(self, asked: _Asked) -> web.StreamResponse:
        if asked.request.query.get("alt") == "sse":
            return await self._generate(asked, stream=True)
        whole = await Exchange(self._gateway, await self._inbound(asked)).run() or b""
        return _json(b"[%b]" % whole)  # without `alt=sse`, a stream is a JSON array

    async def _compact(self, asked: _Asked) -> web.StreamResponse:
        inbound = await self._inbound(asked)
        inbound.body, kept = compaction.with_trigger(inbound.body)
        return _json(compaction.compacted(await Exchange(self._gateway, inbound).run() or b"", kept))

    async def _count(self, asked: _Asked) -> web.StreamResponse:
        counting, inbound = asked.protocol.counting, await self._inbound(asked)
        assert counting is not None
        inbound.body = counting.request_in(inbound.body)
        return _json(encode({counting.field: await count_tokens(self._gateway, inbound)}))

    async def _get_response(self, asked: _Asked) -> web.StreamResponse:
        if body := await self._gateway.store.get_response(asked.key.name, asked.name):
            return _json(body)
        raise _no_response(asked.name)

    async def _delete_response(self, asked: _Asked) -> web.StreamResponse:
        if await self._gateway.store.delete_response(asked.key.name, asked.name):
            return _json(encode({"id": asked.name, "object": "response", "deleted": True}))
        raise _no_response(asked.name)

    async def _models(self, asked: _Asked) -> web.StreamResponse:
        models = {name: model for name, model in self._gateway.config.models.items() if may_use(asked.key, name)}
        for_gemini = asked.protocol is gemini.PROTOCOL
        if not asked.name:
            listed = list(models.values())
            return _json(
                encode({"models": [*map(catalog.gemini_entry, listed)]} if for_gemini else catalog.model_list(listed))
            )
        if asked.name not in models:
            raise ApiError("not_found", f'There is no model "{asked.name[:100]}".', code="model_not_found")
        return _json(encode((catalog.gemini_entry if for_gemini else catalog.model_entry)(models[asked.name])))

    async def _health(self, asked: _Asked) -> web.StreamResponse:
        config = self._gateway.config
        # Behind a reverse proxy the bind is loopback, but the visitor is not.
        is_local = is_loopback(self._host) and not any(name in asked.request.headers for name in _PROXY_HEADERS)
        if asked.key is _NOBODY and not is_local:
            return _json(encode({"status": "ok"}))
        providers = {
            name: {"upstream_base": without_credentials(one.base_url)} for name, one in config.providers.items()
        }
        models = [name for name in config.models if may_use(asked.key, name)]
        return _json(encode({"status": "ok", "models": models, "providers": providers}))

    async def _metrics(self, asked: _Asked) -> web.StreamResponse:
        if asked.key is not access.OWNER_KEY:
            raise ApiError("permission", "Only the owner's key may read the metrics.")
        body = self._gateway.metrics.exposition(len(self._gateway.active))
        return web.Response(body=body, headers={"content-type": "text/plain; version=0.0.4; charset=utf-8"})


_NOBODY = ClientKey("")
_PROXY_HEADERS = ("x-forwarded-for", "forwarded", "x-real-ip")


class _Route(Struct, frozen=True):
    path: str  # a pattern, whose group is the name of a model or response
    protocol: Protocol | None
    handlers: dict[str, Callable[[App, _Asked], Awaitable[web.StreamResponse]]]


_ROUTES = (
    _Route("chat/completions", chat.PROTOCOL, {"POST": App._generate}),
    _Route("responses", responses.PROTOCOL, {"POST": App._generate}),
    _Route("responses/compact", responses.PROTOCOL, {"POST": App._compact}),
    _Route("responses/([^/]+)", responses.PROTOCOL, {"GET": App._get_response, "DELETE": App._delete_response}),
    _Route("messages", messages.PROTOCOL, {"POST": App._generate}),
    _Route("messages/count_tokens", messages.PROTOCOL, {"POST": App._count}),
    _Route("models/(.+):generateContent", gemini.PROTOCOL, {"POST": App._generate}),
    _Route("models/(.+):streamGenerateContent", gemini.PROTOCOL, {"POST": App._stream_content}),
    _Route("models/(.+):countTokens", gemini.PROTOCOL, {"POST": App._count}),
    _Route("models(?:/(.+))?", None, {"GET": App._models}),
    _Route("health", None, {"GET": App._health}),
    _Route("metrics", None, {"GET": App._metrics}),
)
_ENDPOINTS = "/v1/chat/completions, /v1/responses, /v1/messages, /v1/models, /v1beta/models/…, /health and /metrics"


@lru_cache(maxsize=256)
def _match(path: str) -> tuple[_Route | None, str, str]:
    """The route, the key that the path begins with, and the name in it. No short word is taken for a key."""
    for route in _ROUTES:
        if found := re.fullmatch(rf"(?:/([^/]{{12,}}))?(?:/+v1(?:beta|alpha)?)*/+{route.path}/?", path):
            key, name = (*found.groups(""), "")[:2]
            return route, key, name
    return None, "", ""


def _protocol_by_sight(request: web.BaseRequest) -> Protocol:
    if "/v1beta" in request.path or "x-goog-api-key" in request.headers:
        return gemini.PROTOCOL
    return messages.PROTOCOL if "anthropic-version" in request.headers else chat.PROTOCOL


def _json(body: bytes, status: int = 200, headers: dict[str, str] | None = None) -> web.Response:
    return web.Response(body=body, status=status, headers={"content-type": "application/json", **(headers or {})})


def _error(protocol: Protocol, error: ApiError) -> web.Response:
    wait = _DEFAULT_RETRY_SECONDS if error.retry_after is None and error.kind == "rate_limit" else error.retry_after
    headers = {} if wait is None else {"retry-after": str(math.ceil(wait))}
    if error.kind == "quota":
        headers["x-should-retry"] = "false"
    return _json(encode(protocol.write_error(error)), error.status, headers)


def _no_response(name: str) -> ApiError:
    return ApiError("not_found", f"The response '{name[:100]}' was not stored, was deleted or has expired.")
