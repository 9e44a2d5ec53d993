"""Counting a request's tokens: by the upstream if it can, else by estimate."""

import asyncio
from contextlib import suppress

from toolbridge.conversation.errors import ApiError
from toolbridge.conversation.tokens import estimate_request
from toolbridge.gateway.adapting import Adaptation
from toolbridge.gateway.gateway import Gateway
from toolbridge.gateway.inbound import Inbound
from toolbridge.jsontext import decode, encode
from toolbridge.upstream.client import read_body

_SECONDS = 10


async def count_tokens(gateway: Gateway, inbound: Inbound) -> int:
    request = inbound.read(gateway)
    upstream = gateway.upstream(inbound.route(gateway, request).models[0])
    # Agents ask for dozens of counts at once, and an estimate serves them better than an error.
    with suppress(ApiError, TimeoutError, ValueError, KeyError, TypeError):
        target = upstream.known_target
        if target and (counting := target.protocol.counting):
            adaptation = Adaptation(request, inbound.caller, upstream, target)
            prepared, key = adaptation.prepared(), upstream.keys_for(inbound.caller.conversation(request))[0]
            headers = adaptation.passed_headers(prepared) | upstream.endpoint.headers(target.protocol, key)
            path, body = counting.path(target.model), encode(counting.body(prepared.fields, target.model))
            async with (
                asyncio.timeout(_SECONDS),
                await gateway.client.send(upstream.endpoint, path, headers, body) as answer,
            ):
                return int(decode(await read_body(answer))[counting.field])
    return estimate_request(request)
