"""A client's request as it arrived, and the models that may answer it."""

from collections.abc import Awaitable, Callable

from msgspec import Struct

from toolbridge.config.routing import Resolution, resolve
from toolbridge.conversation.errors import ApiError
from toolbridge.conversation.request import Request
from toolbridge.gateway.caller import Caller
from toolbridge.gateway.gateway import Gateway
from toolbridge.gateway.outlet import Write
from toolbridge.protocols.protocol import Protocol


class Inbound(Struct):
    protocol: Protocol
    body: bytes
    caller: Caller
    open_stream: Callable[[], Awaitable[Write]] | None = None  # sends the headers; None: the reply must be whole
    model: str = ""  # where the URL names it, and says whether to stream
    stream: bool = False
    is_own: bool = False  # made by the gateway, which names a model exactly

    def read(self, gateway: Gateway) -> Request:
        request = gateway.histories.read(self.protocol, self.body, self.caller.key.name)
        if self.model:
            request.model, request.stream = self.model, self.stream
        return request

    def route(self, gateway: Gateway, request: Request) -> Resolution:
        if self.is_own:
            return Resolution([gateway.config.models[request.model]])
        key = self.caller.key
        try:
            resolution = resolve(gateway.config, request.model, self.caller.agent, self.caller.role)
        except ApiError as error:
            if error.kind != "not_found" or not key.models:
                raise
            resolution = Resolution([])  # its message would list models that are not this key's to know of
        if key.models and not (resolution.models and key.may_use(resolution.models[0].name)):
            usable = ", ".join(name for name in gateway.config.models if key.may_use(name)) or "none"
            message = f'The key "{key.name}" cannot use the model "{request.model}". Its models are: {usable}.'
            raise ApiError("permission" if resolution.models else "not_found", message, param="model")
        if key.models:
            resolution.models = [model for model in resolution.models if key.may_use(model.name)]
        if thinking := resolution.thinking:
            thinking.visible = request.thinking.visible if request.thinking else True
            request.thinking = thinking
        return resolution
