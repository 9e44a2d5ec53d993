"""What the gateway hands to the store, and gets back from it."""

import hashlib
from fnmatch import fnmatchcase
from typing import Literal

from msgspec import Struct, field

from toolbridge.conversation.events import Usage
from toolbridge.conversation.notes import Note, NoteCode
from toolbridge.store.periods import Per

OWNER = "owner"  # the name of the owner's key, which no named key may take
HUNG_UP = 499  # the status of a request whose client left
SEARCH = "search"  # the protocol of an attempt that was a web search, which has no model and no bodies


class ClientKey(Struct, frozen=True):
    name: str
    models: tuple[str, ...] = ()  # globs; none allows every model
    requests_per_minute: int | None = None
    budget: float | None = None  # in the currency of the prices
    token_budget: int | None = None  # input and output, cached or not
    per: Per = "month"  # the period of both budgets
    expires: float | None = None  # seconds since the epoch

    @property
    def has_budget(self) -> bool:
        return self.budget is not None or self.token_budget is not None

    def may_use(self, model: str) -> bool:
        return not self.models or any(model == glob or fnmatchcase(model, glob) for glob in self.models)

    def can_be_billed(self, is_priced: bool) -> bool:
        """Whether the key may use a model with or without a price. A money budget alone would not limit the latter."""
        return is_priced or self.budget is None or self.token_budget is not None


def digest_of(secret: str) -> str:
    """Return a key's hash. A key is 256 random bits, so a fast hash with no salt is enough."""
    return hashlib.sha256(secret.encode(errors="replace")).hexdigest()


class Attempt(Struct):
    """One request to an upstream."""

    model: str
    provider: str
    protocol: str  # empty if the search for one is what failed
    url: str  # without credentials
    status: int = 0  # 0: no answer came
    seconds: float = 0
    error: str = ""
    started: float = 0  # seconds since the epoch; 0 in a trace from release 0.1.0, like the rest below
    error_kind: str = ""  # an ErrorKind
    fault: str = ""  # a Fault; empty if the attempt went well or the client hung up
    slip: str = ""  # a Slip, if the fault is "model_output"
    usage: Usage | None = None  # what this attempt is billed for; estimated if its reply was interrupted
    cost: float | None = None  # None: no price is known


class AttemptBodies(Struct):
    """What was sent to an upstream and what came back, in one attempt."""

    attempt: int  # its place in the record's attempts
    request: bytes
    reply: list[bytes]


class Wire(Struct):
    """The bodies that crossed the wire. Headers are never kept.

    `upstream_request` and `upstream_reply` are those of the last attempt, and `earlier` has those of the others.
    """

    client_request: bytes = b""
    upstream_request: bytes = b""
    upstream_reply: list[bytes] = field(default_factory=list)
    client_reply: list[bytes] = field(default_factory=list)
    reply_text: str | None = None  # the text that the replies deliver in pieces, if known; it saves decoding them again
    earlier: list[AttemptBodies] = field(default_factory=list)

    @property
    def size(self) -> int:
        bodies = [self.client_request, self.upstream_request, *self.upstream_reply, *self.client_reply]
        for attempt in self.earlier:
            bodies += attempt.request, *attempt.reply
        return sum(map(len, bodies))


class Finding(Struct, frozen=True):
    """Something that the diagnosis found in a request."""

    severity: Literal["error", "warning", "info"]  # an error stops or misleads the agent; a warning may
    code: str  # from a small fixed set; with spaces for its underscores, it is the finding's short label
    summary: str  # may quote an upstream's error, but never a prompt or a reply
    advice: str


class RequestRecord(Struct, kw_only=True):
    """One request of a client, from arrival to its last byte."""

    id: str
    started: float  # seconds since the epoch
    key: str
    agent: str
    role: str = ""  # "subagent" or "auxiliary"
    conversation: str = ""
    parent: str = ""  # the conversation that started this subagent or side request
    task: str = ""  # the start of the user's first message; only where bodies are kept, and not on every request
    messages: int = 0  # in the client's history
    protocol: str
    stream: bool = False
    requested_model: str = ""
    route: str = ""
    model: str = ""  # the one that answered, or was tried last
    provider: str = ""
    context_window: int | None = None
    attempts: list[Attempt] = field(default_factory=list)
    status: int = 0  # what the client got, or would have got had the stream not begun; 499 if it hung up
    finish: str = ""  # a finish reason; empty for a failure
    error: str = ""
    seconds: float = 0
    first_token_seconds: float | None = None
    usage: Usage | None = None  # as the client was told it; each attempt has its own
    cost: float | None = None  # of all attempts
    request_bytes: int = 0  # of the upstream's request
    tools_offered: int = 0
    tools_delivered: int = 0
    calls: list[str] = field(default_factory=list)  # the tools that the reply called
    notes: list[Note] = field(default_factory=list)
    findings: list[Finding] | None = None  # None: not worked out yet, as in a trace from release 0.1.0
    wire: Wire | None = None  # None: metadata only

    @property
    def failed(self) -> bool:
        """Whether the request failed. A client that hangs up does not count."""
        return (self.status >= 400 or self.error != "") and self.status != HUNG_UP

    @property
    def fell_back(self) -> bool:
        """Whether a fallback answered. Attempts cannot tell: a model in cooldown is skipped without one."""
        return self.status == 200 and any(note.code == NoteCode.FAILOVER for note in self.notes)

    @property
    def upstream_protocol(self) -> str:
        """The protocol of the upstream's bodies in `wire`; empty if the request was never sent."""
        return next((one.protocol for one in reversed(self.attempts) if one.protocol not in ("", SEARCH)), "")
