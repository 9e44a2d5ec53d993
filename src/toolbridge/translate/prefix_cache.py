"""The history cache. An agent resends its whole history on every turn, and only the new end needs to be translated.

A prefix is a run of entries of the history's list, from the first user message to the start of a recent assistant
turn. It leaves out the system prompt and the tools, so a change in those does not lose it. The cache only saves time:
a prefix is found by comparing bytes, and a result is reused only for equal inputs.
"""

import re
import threading
from collections.abc import Callable, Iterator
from functools import cache
from typing import Any

import msgspec
from cachetools import LRUCache
from msgspec import Raw, Struct
from msgspec.structs import replace

from toolbridge.conversation.errors import ApiError
from toolbridge.conversation.ids import new_id
from toolbridge.conversation.notes import Notes
from toolbridge.conversation.parts import Native, Text
from toolbridge.conversation.request import Message, Request, Tool, count_system_messages
from toolbridge.jsontext import Json, encode
from toolbridge.protocols.protocol import Protocol
from toolbridge.quirks import Quirks
from toolbridge.repair.context import TranslationContext
from toolbridge.repair.history import can_split
from toolbridge.repair.tool_search import loaded_tools
from toolbridge.repair.tools import Tools

# A pure function of some messages and of the state that the messages before them left.
type Step[State, Output] = Callable[[list[Message], State, Notes], tuple[Output, State]]

_MIN_GROWTH = 2**14  # bytes. Less than this is as quick to translate again as to cache
_CACHE_BYTES = 12 * 2**20  # a larger prefix fills the cache, and is not refused
_MAX_BYTES = 24 * 2**20  # of one prefix
_MAX_PREFIXES = 256
_MAX_SHIFT = 2**11  # how far a prefix is looked for around its last offset
_SAMPLE_BYTES = 128
_SEPARATOR = re.compile(rb"\s*,\s*")
_PLACEHOLDER = new_id()  # the text of the message that takes a prefix's place. No client can guess it


class _Result[Output, State](Struct, frozen=True):
    """What a step made of the messages of a prefix. Threads share it, so no part of it ever changes."""

    inputs: object  # all else that it depends on
    messages: list[Message]
    outputs: list[Output]
    state: State
    notes: Notes


class _Tools(Struct, frozen=True):
    settings: object  # all else that their translation depends on
    loaded: list[Tool]
    translated: Tools
    notes: Notes


class CachedPrefix:
    """The start of one conversation: its bytes, its messages, and what each step made of them."""

    def __init__(self, owner: tuple[str, str]) -> None:
        self.owner = owner  # the client's key and protocol
        self.offset = 0  # in the latest body
        self.pieces: list[memoryview] = []  # consecutive entries, each with the comma after it
        self.length = 0  # of all the pieces
        self.messages: list[Message] = []
        # Entries that declare tools are read with every request, since those tools join the request's own.
        self.declarations: list[bytes] = []
        self.grow_at = _MIN_GROWTH  # the size of the uncached bytes at which more of them are cached
        self.held_bytes = 0  # of the bodies that the pieces and the messages point into
        self.results: dict[str, _Result[Any, Any]] = {}  # by step
        self.tools: _Tools | None = None  # of the latest request

    def is_at(self, body: bytes, offset: int) -> bool:
        # Conversations often begin alike, so the last piece tells them apart soonest.
        end = offset + self.length
        if offset < 0 or not body.startswith(self.pieces[-1][-_SAMPLE_BYTES:], end - _SAMPLE_BYTES):
            return False
        for piece in self.pieces:
            if not body.startswith(piece, offset):
                return False
            offset += len(piece)
        return True

    def find_nearby(self, body: bytes) -> int:
        """Return the offset near the last one at which the prefix may now start, or -1."""
        start, end = max(self.offset - _MAX_SHIFT, 0), self.offset + _MAX_SHIFT + _SAMPLE_BYTES
        return body.find(self.pieces[0][:_SAMPLE_BYTES], start, end)


class PrefixCache:
    def __init__(self) -> None:
        self._sizes: LRUCache[CachedPrefix, int] = LRUCache(_CACHE_BYTES, getsizeof=int)
        self._lock = threading.Lock()  # large requests are read in a thread

    def read(self, protocol: Protocol, body: bytes, key: str) -> tuple[Request, CachedPrefix | None]:
        """Return what `protocol.read_request` would, and the prefix to pass to `prepare`. Keys share nothing."""
        if len(body) < _MIN_GROWTH:
            return protocol.read_request(body), None
        with self._lock:
            return self._read(protocol, body, (key, protocol.name))

    def _read(self, protocol: Protocol, body: bytes, owner: tuple[str, str]) -> tuple[Request, CachedPrefix | None]:
        for prefix in self._find(owner, body):
            if request := _read_around(prefix, protocol, body):
                break
        else:
            prefix, request = CachedPrefix(owner), protocol.read_request(body)
            _grow(prefix, protocol, body, request, count_system_messages(request.messages))
        if not prefix.pieces:
            return request, None
        self._sizes[prefix] = min(max(prefix.held_bytes, _CACHE_BYTES // _MAX_PREFIXES), _CACHE_BYTES)
        return request, prefix

    def _find(self, owner: tuple[str, str], body: bytes) -> Iterator[CachedPrefix]:
        """Yield the prefixes that the body holds, newest first, each with its offset set."""
        candidates = [prefix for prefix in self._sizes if prefix.owner == owner][::-1]
        yield from (prefix for prefix in candidates if prefix.is_at(body, prefix.offset))
        for prefix in candidates:
            if prefix.is_at(body, offset := prefix.find_nearby(body)):
                prefix.offset = offset
                yield prefix


def run_step[State, Output](
    name: str,
    step: Step[State, Output],
    settings: object,
    messages: list[Message],
    state: State,
    notes: Notes,
    prefix: CachedPrefix | None,
) -> tuple[list[Output], State]:
    """Run a step over a history, and return its outputs for consecutive runs of the messages, and its last state.

    `settings` is all else that the step depends on. The messages need not be those that the prefix was read with.
    """
    start = count_system_messages(messages) if prefix else 0
    end = start + len(prefix.messages) if prefix else 0
    if not (prefix and can_split(messages, start) and can_split(messages, end)):
        output, state = step(messages, state, notes)
        return [output], state
    head, state = step(messages[:start], state, notes)
    result = prefix.results.get(name)
    done = start + len(result.messages) if result else start
    if not (
        result
        and result.inputs == (settings, state)
        and result.messages == messages[start:done]
        and (done == end or can_split(messages, done))
    ):
        result, done = _Result((settings, state), [], [], state, Notes()), start
    if done < end:
        noted = Notes()
        noted.include(result.notes)
        output, state = step(messages[done:end], result.state, noted)
        result = _Result(result.inputs, messages[start:end], [*result.outputs, output], state, noted)
        prefix.results[name] = result
    notes.include(result.notes)
    tail, state = step(messages[end:], result.state, notes)
    return [head, *result.outputs, tail], state


def translate_tools(request: Request, context: TranslationContext, prefix: CachedPrefix | None) -> Tools:
    """Return the request's tools for the upstream. An agent offers the same ones on nearly every turn."""
    loaded = request.tools if context.native_features else loaded_tools(request)
    if prefix is None:
        return Tools(request, loaded, context)
    settings = context.settings, len(request.tools), request.hosted_tools, request.tool_choice
    if not ((cached := prefix.tools) and cached.settings == settings and cached.loaded == loaded):
        loaded, notes = list(map(_detached, loaded)), Notes()
        cached = prefix.tools = _Tools(settings, loaded, Tools(request, loaded, context.with_notes(notes)), notes)
    context.notes.include(cached.notes)
    return cached.translated


def _detached(tool: Tool) -> Tool:
    """Return a copy that does not keep its request's whole body in memory."""
    description = tool.description.copy() if isinstance(tool.description, Raw) else tool.description
    return replace(tool, description=description, schema=tool.schema.copy())


@cache
def _placeholder_entry(write_turns: Callable[[list[Message], bool, Quirks], list[Json]]) -> bytes:
    return encode(write_turns([Message("user", [Text(_PLACEHOLDER)])], True, Quirks())[0]) + b","


def _read_around(prefix: CachedPrefix, protocol: Protocol, body: bytes) -> Request | None:
    """Read the body with a placeholder instead of the prefix, and put the cached messages where it turns up.

    Returns None if the prefix's bytes were not the start of the history, or if the request is invalid: an error must
    name its place in the whole body.
    """
    view, placeholder = memoryview(body), _placeholder_entry(protocol.write_turns)
    rest = b"".join((view[: prefix.offset], *prefix.declarations, placeholder, view[prefix.offset + prefix.length :]))
    try:
        request = protocol.read_request(rest)
    except ApiError:
        return None
    messages = request.messages
    at = _placeholder_index(messages)
    start, cached = at - len(prefix.declarations), list(prefix.messages)
    is_before_turn = 0 <= at < len(messages) - 1 and messages[at + 1].role == "assistant"
    if not is_before_turn or count_system_messages(messages) < start:
        return None
    _grow(prefix, protocol, rest, request, at + 1)
    messages[start : at + 1] = cached
    return request


def _placeholder_index(messages: list[Message]) -> int:
    """Return the index of the first user message that begins with text if that is the placeholder, or else -1."""
    for at, message in enumerate(messages):
        if message.role == "user" and message.parts and type(part := message.parts[0]) is Text:
            return at if part.text == _PLACEHOLDER else -1
    return -1


def _grow(prefix: CachedPrefix, protocol: Protocol, body: bytes, request: Request, start: int) -> None:
    """Add the request's messages from `start` on to the prefix, if there are enough of them.

    The last two assistant turns stay out, since clients and the Messages writer move cache marks through them.
    """
    messages = request.messages
    if not prefix.grow_at <= len(body) <= _MAX_BYTES - prefix.held_bytes or request.item_references:
        return
    replies = (at for at in range(len(messages) - 1, start, -1) if messages[at].role == "assistant")
    splits = (at for at in replies if can_split(messages, at))
    _, end = next(splits, None), next(splits, None)
    if end is None or not (prefix.pieces or can_split(messages, start)):
        return
    try:
        entries = protocol.history_entries(body)
    except msgspec.DecodeError:
        return
    if len(entries) != len(messages) - request.preamble:  # the reader joined some
        return
    added = entries[start - request.preamble : end - request.preamble]
    if prefix.pieces:
        placeholder = _placeholder_entry(protocol.write_turns)
        offset = body.index(placeholder) + len(placeholder)
    else:
        offset = prefix.offset = body.find(memoryview(added[0])[:_SAMPLE_BYTES])
    piece = _bytes_of(added, body, offset)
    if 3 * len(piece) < len(body):  # a piece keeps its whole body in memory
        return
    prefix.pieces.append(piece)
    prefix.length += len(piece)
    prefix.held_bytes += len(body)
    prefix.messages += messages[start:end]
    pairs = zip(added, messages[start:end], strict=True)
    prefix.declarations += [bytes(entry) + b"," for entry, message in pairs if _declares_tools(message)]
    prefix.grow_at = _MIN_GROWTH + (len(body) - sum(map(len, entries[start - request.preamble :]))) * 3 // 2


def _bytes_of(entries: list[Raw], body: bytes, offset: int) -> memoryview:
    """Return the bytes at the offset that are these entries, each with its comma. Empty if they are not there."""
    first_comma = _SEPARATOR.match(body, offset + len(entries[0]))
    separator = first_comma[0] if first_comma else b","  # a serializer writes them all alike
    end = offset
    for entry in entries:
        if not (body.startswith(entry, end) and body.startswith(separator, end + len(entry))):
            return memoryview(b"")
        end += len(entry) + len(separator)
    return memoryview(body)[offset:end]


def _declares_tools(message: Message) -> bool:
    return len(message.parts) == 1 and type(part := message.parts[0]) is Native and part.declared_tools is not None
