"""The agent that the doctor plays. It asks as Codex does, since only Responses has both kinds of tool."""

import asyncio
from typing import Any

from msgspec import Struct, field
from msgspec.structs import replace

from toolbridge import sse
from toolbridge.config.credentials import credentials_of
from toolbridge.config.settings import Config, Model
from toolbridge.config.tables import Toml
from toolbridge.conversation.errors import ApiError
from toolbridge.diagnosis.metadata import PROBE
from toolbridge.display import excerpt, visible
from toolbridge.gateway.caller import Caller
from toolbridge.gateway.client_stream import Write
from toolbridge.gateway.exchange import Exchange, Inbound
from toolbridge.gateway.gateway import Gateway
from toolbridge.jsontext import Json, decode, encode
from toolbridge.protocols import responses
from toolbridge.quirks import Overrides, Quirks, merge
from toolbridge.secrets.redact import Redactor
from toolbridge.store.records import OWNER, ClientKey, RequestRecord
from toolbridge.upstream.targets import target_of
from toolbridge.upstream.upstream import Upstream

_OUTPUT_TOKENS = 2048  # leaves room for reasoning
FEW_TOKENS = 16  # for a request that is sent only to be counted
_AS_CODEX: Json = {"stream": True, "store": False, "include": ["reasoning.encrypted_content"]}


class Turn(Struct):
    """One request, and the reply as an agent would get it."""

    record: RequestRecord
    items: list[Json] = field(default_factory=list)
    error: ApiError | None = None

    @property
    def text(self) -> str:
        messages = (item for item in self.items if item["type"] == "message")
        return "".join(part.get("text", "") for message in messages for part in message["content"])

    @property
    def tool_calls(self) -> list[Json]:
        return [item for item in self.items if item["type"] in ("function_call", "custom_tool_call")]

    @property
    def was_read(self) -> bool:
        """Whether the model read the prompt. A very short reply may still fail, if it ends in a call or reasoning."""
        return not self.error or self.record.first_token_seconds is not None or self.record.usage is not None

    @property
    def prompt_tokens(self) -> int | None:
        """The prompt's tokens, as the server counted them."""
        usage = self.record.usage
        return usage.input if usage and usage.input and not usage.estimated else None

    @property
    def first_token_seconds(self) -> float | None:
        """The time to the first token of the attempt that was answered, without any refusals before it."""
        record = self.record
        if record.first_token_seconds is None:
            return None
        return max(record.attempts[-1].seconds - (record.seconds - record.first_token_seconds), 0)


class Agent:
    """Sends requests through its own gateway, which has no routes, so that the model under test answers."""

    def __init__(self, config: Config, model: Model, seconds: float) -> None:
        self.gateway = Gateway(replace(config, routes={}))
        self.model = model
        self.seconds = seconds  # for each request
        self.turns: list[Turn] = []
        self.changes: Toml = {}  # the settings that apply besides the user's
        self._redactor = Redactor([config.secrets.owner_key, *credentials_of(model, config.secrets)])

    @property
    def upstream(self) -> Upstream:
        return self.gateway.upstream(self.model)

    @property
    def quirks(self) -> Quirks:
        """The current quirks, with those that the gateway has detected."""
        return self.upstream.target().quirks if self.upstream.protocol else Quirks()

    async def ask(
        self, history: list[Json], tools: list[Json], *, limit: int = _OUTPUT_TOKENS, seconds: float | None = None
    ) -> Turn:
        request: Json = {"model": self.model.name, "input": history, "max_output_tokens": limit, **_AS_CODEX}
        if tools:
            request |= {"tools": tools, "tool_choice": "auto"}
        parser, events = sse.Parser(), list[Json]()

        async def write(data: bytes) -> None:
            events.extend(decode(payload) for payload in parser.feed(data) if payload != b"[DONE]")

        async def open_stream() -> Write:
            return write

        caller = Caller(ClientKey(OWNER), "doctor", PROBE if limit == FEW_TOKENS else "")
        exchange = Exchange(self.gateway, Inbound(responses.PROTOCOL, encode(request), caller, open_stream))
        turn, seconds = Turn(exchange.record), seconds or self.seconds
        try:
            async with asyncio.timeout(seconds):
                await write(await exchange.run() or b"")
        except TimeoutError:
            turn.error = ApiError("timeout", f"The reply was not finished within {seconds:g} s.")
        except ApiError as error:
            turn.error = error
        turn.error = turn.error or exchange.stream_error
        turn.items = [event["item"] for event in events if event["type"] == "response.output_item.done"]
        self.turns.append(turn)
        return turn

    @property
    def counts_tokens(self) -> bool:
        """Whether the server's counts are evidence. Some report none, and some the same for every prompt."""
        return len({turn.prompt_tokens for turn in self.turns} - {None}) > 1

    @property
    def detected_quirks(self) -> Overrides:
        """The quirks that the gateway has detected, and that the settings do not have yet."""
        upstream = self.upstream
        if upstream.protocol is None:
            return {}
        observed = upstream.learned.observed
        before, after = target_of(self.model, upstream.protocol).quirks, upstream.target(trial=observed).quirks
        return {name: value for name, value in observed.items() if getattr(before, name) != getattr(after, name)}

    def change(self, **settings: Any) -> None:
        """Apply these settings, and the detected quirks, to later requests."""
        if quirks := merge(self.changes.get("quirks", {}), self.detected_quirks, settings.pop("quirks", {})):
            self.changes["quirks"] = quirks
        if protocol := self.upstream.protocol:
            settings.setdefault("api", protocol.name)
        self.changes |= {name: value for name, value in settings.items() if value != getattr(self.model, name)}
        self.model = replace(self.model, **settings, quirks=merge(self.model.quirks, quirks))
        config = self.gateway.config
        self.gateway.configure(replace(config, models=config.models | {self.model.name: self.model}))

    def quote(self, said: object, length: int = 200) -> str:
        """Return a server's or a model's text as one short, printable line with no key in it."""
        return visible(excerpt(self._redactor.text(str(said)), length))


def message(role: str, text: str) -> Json:
    return {"type": "message", "role": role, "content": text}
