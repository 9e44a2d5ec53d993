"""The endpoints. Each is reached with or without `/v1`, and with or without a key ahead of that."""

import asyncio
import os
import re
from collections.abc import Awaitable, Callable, Mapping
from functools import lru_cache
from importlib import import_module

from aiohttp import web
from msgspec import Struct

from toolbridge.conversation.errors import ApiError
from toolbridge.gateway.caller import Caller, identify
from toolbridge.gateway.client_stream import Write
from toolbridge.gateway.counting import count_tokens
from toolbridge.gateway.exchange import Exchange, Inbound
from toolbridge.gateway.gateway import Gateway
from toolbridge.gateway.steps.record import as_api_error, record_rejection
from toolbridge.jsontext import encode
from toolbridge.protocols import chat, gemini, messages, responses
from toolbridge.protocols.protocol import Protocol
from toolbridge.protocols.responses import compaction, websocket
from toolbridge.server import access, catalog
from toolbridge.server.bodies import body_limit, read_body
from toolbridge.server.errors import retry_headers
from toolbridge.server.sweeper import Sweeper
from toolbridge.server.usage import usage_report
from toolbridge.server.websocket.connection import Connection, Connections
from toolbridge.store.records import ClientKey
from toolbridge.store.store import StoreError
from toolbridge.upstream.endpoint import is_loopback, is_wildcard, without_credentials

_STREAM_HEADERS = {"content-type": "text/event-stream", "cache-control": "no-cache", "x-accel-buffering": "no"}
_JSON_HEADERS = {"content-type": "application/json"}
_KEY_IN_PATH = re.compile(r"^/+[^/]{12,}|/[^/:]{32,}")  # where one belongs, or what looks like one


class Launch(Struct, frozen=True):
    """The agent that a gateway was started for, and the key that lasts as long as it does."""

    agent: str = ""
    key: str = ""


class _Incoming(Struct):
    request: web.BaseRequest
    key: ClientKey
    protocol: Protocol
    name: str  # the model or response that the path names
    request_id: str = ""  # once it is being recorded
    is_stream: bool = False  # once it has been answered


class App:
    def __init__(self, gateway: Gateway, host: str, port: int, launch: Launch) -> None:
        self._gateway = gateway
        self._host = host
        self._launch = launch
        self._sweeper = Sweeper(gateway.active)
        # By these, `service restart` sees whether the address has changed, and when a new process has taken over.
        self._identity = {"x-toolbridge-address": f"{host}:{port}", "x-toolbridge-process": str(os.getpid())}
        self._is_closing = False
        self._websockets = Connections(gateway, self._sweeper)

    def close_connections_when_idle(self) -> None:
        """From now on, keep no connection for a next request, so that it reaches whatever takes this one's place."""
        self._is_closing = True
        self._websockets.close_when_idle()

    async def handle(self, request: web.BaseRequest) -> web.StreamResponse:
        response = await self._answer(request)
        if self._is_closing and not response.prepared:
            response.force_close()
        return response

    async def _answer(self, request: web.BaseRequest) -> web.StreamResponse:
        gateway, headers = self._gateway, request.headers
        route, in_path, name = _match(request.path)
        protocol = route.protocol if route and route.protocol else _guess_protocol(request)
        incoming = _Incoming(request, _NOBODY, protocol, name)
        try:
            access.check_host(request, gateway.config, self._host)
            if gateway.client.via in headers.get("via", ""):
                raise ApiError(
                    "invalid_request", "The request came back to this gateway: a provider's base_url leads to it."
                )
            if "sec-websocket-version" in headers or headers.get("upgrade", "").lower() == "websocket":
                return await self._websocket(incoming, route, in_path)
            if route is None and request.path.split("/")[1:2] == ["ui"] and not self._launch.key:
                return await self._dashboard(request)
            if route is None:
                raise ApiError("not_found", f"There is no such endpoint. The gateway serves: {_ENDPOINTS}.")
            if (handler := route.handlers.get("GET" if request.method == "HEAD" else request.method)) is None:
                raise ApiError("invalid_request", f"This endpoint takes {' or '.join(route.handlers)}.", status=405)
            try:
                incoming.key = await access.authenticate(request, in_path, gateway, self._launch.key)
            except ApiError:
                if handler is not App._health:
                    raise
            return await handler(self, incoming)
        except ConnectionError:
            raise  # aiohttp knows what to do about a client that has gone
        except Exception as cause:
            return self._failed(incoming, as_api_error(cause, gateway))

    def _failed(self, incoming: _Incoming, error: ApiError) -> web.Response:
        request, response = incoming.request, _error(incoming.protocol, error)
        if incoming.request_id:
            response.headers["x-request-id"] = incoming.request_id
        else:
            what = f"{request.method} {_KEY_IN_PATH.sub('/KEY', request.path)}"
            record_rejection(self._gateway, incoming.key, incoming.protocol, what, error)
        return response

    async def _websocket(self, incoming: _Incoming, route: _Route | None, in_path: str) -> web.StreamResponse:
        gateway, request = self._gateway, incoming.request
        socket = web.WebSocketResponse(
            max_msg_size=body_limit(gateway.config.limits),
            compress=not access.is_from_this_machine(request),  # where bytes cost nothing, that would only cost CPU
            decode_text=False,
        )
        # On a 426 Codex turns to HTTP at once. A proxy that drops the `Upgrade` header also ends up here.
        if not (route and route.path == "responses" and request.method == "GET" and socket.can_prepare(request)):
            problem = "Only /v1/responses speaks WebSocket, and it needs a complete handshake. Use HTTP."
            raise ApiError("invalid_request", problem, status=426)
        headers = websocket.connection_headers(request.headers)

        async def identify_turn(own_headers: Mapping[str, str]) -> Caller:
            access.check_host(request, gateway.config, self._host)
            key = await access.authenticate(request, in_path, gateway, self._launch.key)
            return identify(key, {**headers, **own_headers}, self._launch.agent)

        caller = await identify_turn({})
        await socket.prepare(request)
        await Connection(self._websockets, socket, caller.key, identify_turn).serve()
        return socket

    async def _dashboard(self, request: web.BaseRequest) -> web.Response:
        await asyncio.to_thread(import_module, "toolbridge.dashboard.app")  # slow enough to stall streams
        from toolbridge.dashboard.app import answer

        return await answer(request, self._gateway.config, self._gateway.store.database, self._gateway.active)

    async def _inbound(self, incoming: _Incoming) -> Inbound:
        body = await read_body(incoming.request, self._gateway.config.limits)
        return Inbound(
            incoming.protocol,
            body,
            identify(incoming.key, incoming.request.headers, self._launch.agent),
            None,
            incoming.name,
        )

    async def _exchange(self, incoming: _Incoming, inbound: Inbound) -> bytes:
        """Return the reply, unless it has been streamed."""
        exchange = Exchange(self._gateway, inbound)
        incoming.request_id = exchange.record.id
        try:
            return await exchange.run() or b""
        finally:
            incoming.is_stream = exchange.writer is not None
            self._sweeper.request_ended(exchange.record, exchange.record.request_bytes or len(inbound.body))

    async def _generate(self, incoming: _Incoming, *, stream: bool = False) -> web.StreamResponse:
        inbound, streams = await self._inbound(incoming), []

        async def open_stream() -> Write:
            streams.append(web.StreamResponse(headers=_STREAM_HEADERS | {"x-request-id": incoming.request_id}))
            if self._is_closing:
                streams[0].force_close()
            writer = await streams[0].prepare(incoming.request)
            assert writer is not None
            return writer.write

        inbound.open_stream, inbound.stream = open_stream, stream
        body = await self._exchange(incoming, inbound)
        if streams:
            return streams[0]
        headers = _STREAM_HEADERS if incoming.is_stream else _JSON_HEADERS
        return web.Response(body=body, headers=headers | {"x-request-id": incoming.request_id})

    async def _stream_content(self, incoming: _Incoming) -> web.StreamResponse:
        if incoming.request.query.get("alt") == "sse":
            return await self._generate(incoming, stream=True)
        whole = await self._exchange(incoming, await self._inbound(incoming))
        return _json(b"[%b]" % whole)  # without `alt=sse`, a stream is a JSON array

    async def _compact(self, incoming: _Incoming) -> web.StreamResponse:
        inbound = await self._inbound(incoming)
        inbound.body, kept = compaction.with_trigger(inbound.body)
        return _json(compaction.compacted(await self._exchange(incoming, inbound), kept))

    async def _count(self, incoming: _Incoming) -> web.StreamResponse:
        counting, inbound = incoming.protocol.counting, await self._inbound(incoming)
        assert counting is not None
        inbound.body = counting.request_in(inbound.body)
        return _json(encode({counting.field: await count_tokens(self._gateway, inbound)}))

    async def _get_response(self, incoming: _Incoming) -> web.StreamResponse:
        if body := await self._gateway.store.get_response(incoming.key.name, incoming.name):
            return _json(body)
        raise _no_response(incoming.name)

    async def _delete_response(self, incoming: _Incoming) -> web.StreamResponse:
        if await self._gateway.store.delete_response(incoming.key.name, incoming.name):
            return _json(encode({"id": incoming.name, "object": "response", "deleted": True}))
        raise _no_response(incoming.name)

    async def _models(self, incoming: _Incoming) -> web.StreamResponse:
        models = {name: model for name, model in self._gateway.config.models.items() if incoming.key.may_use(name)}
        for_gemini = incoming.protocol is gemini.PROTOCOL
        if not incoming.name:
            listed = list(models.values())
            return _json(
                encode(
                    {"models": [*map(catalog.gemini_entry, listed)]}
                    if for_gemini
                    else catalog.model_list(listed, web_search=self._gateway.config.search is not None)
                )
            )
        if incoming.name not in models:
            raise ApiError("not_found", f'There is no model "{incoming.name[:100]}".', code="model_not_found")
        return _json(encode((catalog.gemini_entry if for_gemini else catalog.model_entry)(models[incoming.name])))

    async def _health(self, incoming: _Incoming) -> web.StreamResponse:
        config = self._gateway.config
        if self._gateway.is_stopping:
            return _json(encode({"status": "stopping"}), 503)
        # Behind a reverse proxy the bind is loopback, but the visitor is not.
        is_proxied = access.is_proxied(incoming.request)
        identity = {} if is_proxied else self._identity
        is_local = is_loopback(self._host) and not is_wildcard(self._host) and not is_proxied
        if incoming.key is _NOBODY and (not is_local or await self._is_shared()):
            return _json(encode({"status": "ok"}), headers=identity)
        providers = {
            name: {"upstream_base": without_credentials(one.base_url)} for name, one in config.providers.items()
        }
        models = [name for name in config.models if incoming.key.may_use(name)]
        return _json(encode({"status": "ok", "models": models, "providers": providers}), headers=identity)

    async def _is_shared(self) -> bool:
        """Return whether others are meant to reach this gateway, perhaps through a proxy that sets no header."""
        try:
            return bool(self._gateway.config.allowed_hosts) or await self._gateway.store.has_named_keys()
        except StoreError:
            return True

    async def _usage(self, incoming: _Incoming) -> web.StreamResponse:
        is_owner = incoming.key is access.OWNER_KEY
        return _json(await usage_report(self._gateway.store, incoming.key.name, is_owner, incoming.request.query))

    async def _metrics(self, incoming: _Incoming) -> web.StreamResponse:
        if incoming.key is not access.OWNER_KEY:
            raise ApiError("permission", "Only the owner's key may read the metrics.")
        self._gateway.unrecorded.flush()
        body = self._gateway.metrics.exposition(len(self._gateway.active))
        return web.Response(body=body, headers={"content-type": "text/plain; version=0.0.4; charset=utf-8"})


_NOBODY = ClientKey("")


class _Route(Struct, frozen=True):
    path: str  # a pattern, whose group is the name of a model or response
    protocol: Protocol | None
    handlers: dict[str, Callable[[App, _Incoming], Awaitable[web.StreamResponse]]]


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
    _Route("usage", None, {"GET": App._usage}),
    _Route("health", None, {"GET": App._health}),
    _Route("metrics", None, {"GET": App._metrics}),
)
_ENDPOINTS = (
    "/v1/chat/completions, /v1/responses, /v1/messages, /v1/models, /v1/usage, /v1beta/models/…, /health and /metrics"
)


@lru_cache(maxsize=256)
def _match(path: str) -> tuple[_Route | None, str, str]:
    """Return the route, the key that the path begins with, and the name in it. No short word is taken for a key."""
    for route in _ROUTES:
        if found := re.fullmatch(rf"(?:/([^/]{{12,}}))?(?:/+v1(?:beta|alpha)?)*/+{route.path}/?", path):
            key, name = (*found.groups(""), "")[:2]
            return route, key, name
    return None, "", ""


def _guess_protocol(request: web.BaseRequest) -> Protocol:
    if "/v1beta" in request.path or "x-goog-api-key" in request.headers:
        return gemini.PROTOCOL
    return messages.PROTOCOL if "anthropic-version" in request.headers else chat.PROTOCOL


def _json(body: bytes, status: int = 200, headers: dict[str, str] | None = None) -> web.Response:
    return web.Response(body=body, status=status, headers=_JSON_HEADERS | (headers or {}))


def _error(protocol: Protocol, error: ApiError) -> web.Response:
    error.message = error.message.encode(errors="replace").decode()  # it may quote a header or path that is not UTF-8
    return _json(encode(protocol.write_error(error)), error.status, retry_headers(error))


def _no_response(name: str) -> ApiError:
    return ApiError("not_found", f"The response '{name[:100]}' was not stored, was deleted or has expired.")
