"""Sending requests to upstreams over one pool of connections."""

import asyncio
import math
import ssl
import time
from email.utils import parsedate_to_datetime
from functools import cache
from typing import Any, Self

import aiohttp
import msgspec
from aiohttp.abc import AbstractStreamWriter

from toolbridge.conversation.errors import ApiError
from toolbridge.conversation.ids import new_id
from toolbridge.jsontext import decode
from toolbridge.protocols.errors import read_error
from toolbridge.secrets.redact import Redactor
from toolbridge.upstream.endpoint import UNREACHABLE, Endpoint, without_credentials
from toolbridge.upstream.http import HttpRequest

_MAX_ERROR_BYTES = 2**16
_MAX_JSON_BYTES = 32 * 2**20
_NOT_TLS = ("WRONG_VERSION_NUMBER", "RECORD_LAYER_FAILURE")  # OpenSSL before 3.2, and since
_LARGE_BODY_BYTES = 2**17
# Servers close an idle connection after as little as five seconds, and one that is closed as we reuse it fails.
_IDLE_SECONDS = 4
# Such a failure comes before any byte of an answer, and the request can be sent again at once.
STALE = "connection_closed"


class Client:
    def __init__(self) -> None:
        self.via = f"1.1 toolbridge-{new_id()[:8]}"  # lets a gateway see that it has called itself
        self._session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0, keepalive_timeout=_IDLE_SECONDS),
            cookie_jar=aiohttp.DummyCookieJar(),
            # A compressing proxy would hold a stream back.
            headers={"user-agent": "toolbridge", "accept-encoding": "identity", "via": self.via},
        )

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def close(self) -> None:
        await self._session.close()

    async def send(self, endpoint: Endpoint, request: HttpRequest) -> aiohttp.ClientResponse:
        """Return the answer, of whatever status, once its headers are in. The caller must close it."""
        await endpoint.auth.authorize(request)
        response = await self._send(endpoint, request)
        if response.status != 200 and endpoint.auth.discard(response.status):  # revoked, or expired early
            response.release()
            await endpoint.auth.authorize(request)
            response = await self._send(endpoint, request)
        return response

    async def get_json(self, endpoint: Endpoint, request: HttpRequest, seconds: float) -> Any:
        """Return the decoded body of the answer. Raise ApiError unless it is JSON with status 200."""
        try:
            async with asyncio.timeout(seconds), await self.send(endpoint, request) as response:
                body = await read_body(response, _MAX_JSON_BYTES)
                if response.status != 200:
                    raise error_of(endpoint, response, body)
            return decode(body)
        except TimeoutError:
            raise ApiError("timeout", f"No answer from {request.shown_url} within {seconds:g} s.") from None
        except msgspec.DecodeError, UnicodeDecodeError, RecursionError:
            raise ApiError("not_found", f"{request.shown_url} answered with a page, not with JSON.") from None

    async def _send(self, endpoint: Endpoint, request: HttpRequest) -> aiohttp.ClientResponse:
        shown = request.shown_url
        try:
            return await self._session.request(
                request.method,
                request.url,
                data=None if request.body is None else _Body(request.body),
                headers=request.headers,
                allow_redirects=False,  # a key is for the host that it was set up for
                proxy=endpoint.proxy,
                ssl=endpoint.tls,
                timeout=_timeout(endpoint.provider.connect_timeout),
            )
        except aiohttp.ConnectionTimeoutError:
            seconds = endpoint.provider.connect_timeout
            raise ApiError("timeout", f"No connection to {shown} within {seconds:g} s (connect_timeout).") from None
        except aiohttp.ClientConnectorCertificateError as error:
            reason = f"{error.certificate_error}. For a private authority, set ca_file."
            raise ApiError("server", f"The certificate of {shown} is not trusted: {reason}", code=UNREACHABLE) from None
        except aiohttp.ClientConnectorError as error:
            through = f" through the proxy {without_credentials(endpoint.proxy)}" if endpoint.proxy else ""
            message = f"Cannot connect to {shown}{through}: {_why_unreachable(error.os_error)}."
            raise ApiError("server", message, code=UNREACHABLE) from None
        except aiohttp.ClientHttpProxyError as error:
            message = f"The proxy would not connect to {shown}: {error.status} {error.message[:200]}"
            raise ApiError("server", message, code=UNREACHABLE) from None
        except aiohttp.ClientResponseError as error:  # its own text holds the URL, credentials and all
            raise ApiError("server", f"No HTTP answer from {shown}: {error.status} {error.message[:200]}") from None
        except aiohttp.ClientError, OSError:
            raise ApiError("server", f"{shown} closed the connection without an answer.", code=STALE) from None
        except ValueError as error:
            raise ApiError("server", f"The settings for {shown} do not make a valid request: {error}") from None


def _why_unreachable(error: OSError) -> str:
    if isinstance(error, ConnectionRefusedError):
        return "nothing is listening on that port"
    if isinstance(error, ssl.SSLError) and error.reason in _NOT_TLS:
        return "it does not answer in TLS, so try http://"
    return error.strerror or type(error).__name__


@cache
def _timeout(connect_seconds: float) -> aiohttp.ClientTimeout:
    return aiohttp.ClientTimeout(total=None, connect=connect_seconds)


class _Body(aiohttp.Payload):
    """A body in memory. aiohttp's own class for that warns of a large one, and copies it."""

    def __init__(self, body: bytes) -> None:
        super().__init__(body, content_type="application/json")
        self._body = body

    @property
    def size(self) -> int:
        return len(self._body)

    @property
    def autoclose(self) -> bool:
        return True

    def decode(self, encoding: str = "utf-8", errors: str = "strict") -> str:
        return self._body.decode(encoding, errors)

    async def write(self, writer: AbstractStreamWriter) -> None:
        if len(self._body) > _LARGE_BODY_BYTES:
            writer.send_headers()  # or the whole body would be copied, to go out in one write with them
        await writer.write(self._body)


async def read_body(response: aiohttp.ClientResponse, limit: int = _MAX_ERROR_BYTES) -> bytes:
    """Return as much of a body as arrives, up to the limit."""
    body = bytearray()
    try:
        while len(body) < limit and (chunk := await response.content.readany()):
            body += chunk
    except aiohttp.ClientError:
        response.close()
    return bytes(body[:limit])


def error_of(endpoint: Endpoint, response: aiohttp.ClientResponse, body: bytes) -> ApiError:
    """Return the error that an answer other than 200 stands for."""
    status, shown = response.status, without_credentials(response.url)
    if status < 400:
        moved = response.headers.get("location", "").partition("?")[0]
        advice = f"It points to {moved}; if that is right, put it in base_url." if moved else "Check base_url."
        return ApiError("not_found", f"{shown} answered {status}, not a reply. {advice}", status=502)
    error = read_error(status, without_tokens(endpoint, body), _retry_after(response))
    if error.kind == "authentication" and endpoint.is_cloud:
        error.message += f" (The upstream {shown} refused the gateway's cloud credentials.)"
    elif error.kind == "authentication":
        fault = "refused the provider's key" if endpoint.keys else "wants a key, and the provider has none"
        error.message += f" (The upstream {shown} {fault}.)"
    elif error.kind not in ("invalid_request", "context_overflow") or status == 405:
        error.message += f" (HTTP {status} from {shown})"
    return error


def without_tokens(endpoint: Endpoint, data: bytes) -> bytes:
    """Return what an upstream sent without the cloud's tokens. AWS quotes one when a signature does not match."""
    tokens = list(endpoint.auth.secrets)
    return Redactor(tokens).bytes(data) if any(token.encode() in data for token in tokens) else data


def _retry_after(response: aiohttp.ClientResponse) -> float | None:
    milliseconds, value = response.headers.get("retry-after-ms"), response.headers.get("retry-after")
    if not milliseconds and not value:
        return None
    try:
        seconds = float(milliseconds) / 1000 if milliseconds else float(value or "")
    except ValueError:
        try:
            seconds = parsedate_to_datetime(value or "").timestamp() - time.time()
        except ValueError:
            return None
    return max(seconds, 0) if math.isfinite(seconds) else None
