"""Reading a request's body within the limits."""

import asyncio

from aiohttp import web

from toolbridge.config.settings import Limits
from toolbridge.conversation.errors import ApiError

_ENCODINGS = ("identity", "gzip", "deflate", "zstd")


async def read_body(request: web.BaseRequest, limits: Limits) -> bytes:
    """aiohttp decompresses as we read, so a body that inflates past the limit is refused before it has."""
    limit, content = int(limits.body_megabytes * 2**20), request.content
    encoding = request.headers.get("content-encoding", "identity").lower()
    if encoding not in _ENCODINGS:
        raise ApiError("invalid_request", f"Content-Encoding must be one of {', '.join(_ENCODINGS)}.", status=415)
    too_large = (request.content_length or 0) > limit
    if not too_large and request.headers.get("expect", "").lower() == "100-continue" and request.transport:
        request.transport.write(b"HTTP/1.1 100 Continue\r\n\r\n")
    chunks: list[bytes] = []
    size = 0
    try:
        while not too_large and not content.at_eof():
            if not (chunk := content.read_nowait()):
                async with asyncio.timeout(limits.header_seconds):
                    chunk = await content.readany()
            chunks.append(chunk)
            size += len(chunk)
            too_large = size > limit
    except TimeoutError:
        message = f"No more of the request's body came for {limits.header_seconds:g} s."
        raise ApiError("invalid_request", message, status=408) from None
    except web.RequestPayloadError:
        raise ApiError("invalid_request", f"The request's body cannot be decoded as {encoding}.") from None
    if too_large:
        raise ApiError("too_large", f"The request is larger than {limits.body_megabytes:g} MB (limits.body_megabytes).")
    return b"".join(chunks).removeprefix(b"\xef\xbb\xbf")
