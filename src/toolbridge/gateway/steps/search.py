"""Running a client's hosted web search for a model that has none.

The model is offered a function in its place. The gateway runs each call of it and asks the model to go on, and the
client sees one reply with its own protocol's search items. In later turns those items become calls and results again.
"""

import time
from collections.abc import Awaitable
from contextlib import suppress

import msgspec
from msgspec.structs import replace

from toolbridge.config import settings
from toolbridge.conversation.errors import ApiError, model_error
from toolbridge.conversation.ids import new_id, stable_id
from toolbridge.conversation.notes import NoteCode
from toolbridge.conversation.parts import Native, Part, ToolCall
from toolbridge.conversation.request import Message, Request, ToolChoice
from toolbridge.gateway.responder import Answered, Context, Failed, Outcome, Responder
from toolbridge.gateway.steps.send import note_error
from toolbridge.jsontext import decode, encode
from toolbridge.search import engines, items
from toolbridge.search.searches import Search, search_tool
from toolbridge.store.records import SEARCH, Attempt
from toolbridge.store.store import StoreError
from toolbridge.translate.reply_builder import ReplyBuilder
from toolbridge.upstream.endpoint import without_credentials

_ROUNDS_PAST_THE_LIMIT = 2
_LONGEST_QUERY = 400  # Brave's and Tavily's limit


def web_search(request: Request, reply: ReplyBuilder, context: Context, *, inner: Responder) -> Awaitable[Outcome]:
    if (config := context.gateway.config.search) is None:
        return inner(request, reply, context)
    return _with_search(request, reply, context, inner, config)


async def _with_search(
    request: Request, reply: ReplyBuilder, context: Context, inner: Responder, config: settings.Search
) -> Outcome:
    tool = search_tool(request)
    request = await _with_earlier_searches(request, tool.name, context)
    hosted = next((hosted for hosted in request.hosted_tools if hosted.is_search), None)
    if hosted is None or _upstream_searches(request, context):
        return await inner(request, reply, context)
    is_forced = request.tool_choice is not None and request.tool_choice.mode == "hosted"
    request = replace(
        request,
        tools=[*request.tools, tool],
        hosted_tools=[other for other in request.hosted_tools if not other.is_search],
        tool_choice=ToolChoice("tool", tool.name) if is_forced else request.tool_choice,
    )
    uses = hosted.extras.get("max_uses")
    limit = min(config.max_searches, uses) if isinstance(uses, int) else config.max_searches
    reply.hidden_tool = tool.name
    try:
        return await _Rounds(reply, context, config, limit).run(request, inner)
    finally:
        reply.hidden_tool = ""


def _upstream_searches(request: Request, context: Context) -> bool:
    """Return whether the upstream has a search of its own that this request can use."""
    target = context.upstream.target(context.record.conversation)
    is_passed_on = request.protocol == target.protocol.name or not request.tools
    return target.quirks.web_search and target.quirks.hosted_tools and is_passed_on


class _Rounds:
    def __init__(self, reply: ReplyBuilder, context: Context, config: settings.Search, limit: int) -> None:
        self._reply = reply
        self._context = context
        self._config = config
        self._limit = limit
        self._searches: list[Search] = []

    async def run(self, request: Request, inner: Responder) -> Outcome:
        reply, tool = self._reply, self._reply.hidden_tool
        for _ in range(self._limit + _ROUNDS_PAST_THE_LIMIT):
            start = len(reply.reply.parts)
            outcome = await inner(request, reply, self._context)
            if isinstance(outcome, Failed):
                return outcome
            calls = [part for part in outcome.path.reply.parts if type(part) is ToolCall]
            asked = [call for call in calls if call.name == tool]
            if not asked or outcome.finish.reason != "tool_calls":
                return self._with_sources(outcome, request.protocol)
            reply.accept()
            reply.calls_only = False
            said = [part for part in reply.reply.parts[start:] if type(part) is not Native]
            searches = [await self._search(call, outcome, request.protocol) for call in asked]
            if len(asked) < len(calls):  # the client has calls to run, and its next request brings the results back
                return self._with_sources(outcome, request.protocol)
            reply.accept()
            is_forced = request.tool_choice is not None and request.tool_choice.mode in ("tool", "required")
            request = replace(
                request,
                messages=[*request.messages, *_as_turn(said, searches, tool)],
                tool_choice=None if is_forced else request.tool_choice,
            )
        return Failed(model_error("repetition", f"The model kept searching past the limit of {self._limit} searches."))

    def _with_sources(self, outcome: Answered, protocol: str) -> Answered:
        if not self._searches or not (sources := items.sources_for(protocol, self._searches)):
            return outcome
        return replace(outcome, finish=replace(outcome.finish, extras=(outcome.finish.extras or {}) | sources))

    async def _search(self, call: ToolCall, outcome: Answered, protocol: str) -> Search:
        context, search = self._context, Search(new_id(), self._query(call, outcome))
        if not search.query:
            search.error = "it needs a `query`."
        elif len(self._searches) >= self._limit:
            search.error = f"the limit of {self._limit} searches is reached. Answer with what you have."
        else:
            await self._ask_engine(search)
        self._searches.append(search)
        if search.error:
            context.notes.loss(NoteCode.WEB_SEARCH_FAILED, "a search failed, and the model was told so")
        else:
            context.notes.repair(NoteCode.WEB_SEARCHED, f"the gateway searched with {self._config.engine}")
        with suppress(StoreError):
            for id in (search.id, ""):  # for clients that send an item back with its id, and without
                await context.gateway.store.remember(context.record.key, _name(id, search.query), encode(search))
        for part in items.parts_for(protocol, search):
            self._reply.add(part)
        return search

    def _query(self, call: ToolCall, outcome: Answered) -> str:
        """Return the call's query with no secret in it. The reply path has put masked secrets back by now."""
        try:
            query = decode(call.arguments)["query"]
        except msgspec.DecodeError, KeyError, TypeError:
            return ""
        if not isinstance(query, str):
            return ""
        for placeholder, secret in outcome.path.prepared.secrets.items():
            query = query.replace(secret, placeholder)
        return " ".join(self._context.gateway.redact(query).split())[:_LONGEST_QUERY]

    async def _ask_engine(self, search: Search) -> None:
        gateway, config = self._context.gateway, self._config
        attempt = Attempt("", config.engine, SEARCH, without_credentials(config.base_url), started=time.time())
        try:
            gateway.store.accounts.admit_internal(self._context.caller.key)
            self._context.record.attempts.append(attempt)
            search.results = await engines.search(gateway.client, config, gateway.config.secrets, search.query)
            attempt.status = 200
        except ApiError as error:
            note_error(attempt, gateway.without_secrets(error))
            search.error = error.message
        finally:
            attempt.seconds = time.time() - attempt.started


async def _with_earlier_searches(request: Request, tool: str, context: Context) -> Request:
    """Return the request with the search items of our earlier replies turned back into calls and results."""
    shown = {id(part): search for m in request.messages for part in m.parts if (search := items.search_in(part))}
    if not shown:
        return request
    stored: dict[str, bytes] = {}
    with suppress(StoreError):
        names = [_name(search.id, search.query) for search in shown.values()]
        stored = await context.gateway.store.recall(context.record.key, names)
    messages: list[Message] = []
    for message in request.messages:
        said: list[Part] = []
        for part in message.parts:
            search = shown.get(id(part))
            if search and (saved := stored.get(_name(search.id, search.query))):
                search = msgspec.json.decode(saved, type=Search)
            elif search and search.id:
                search.error = "its results are no longer stored."
            if search and search.id:
                messages += _as_turn(said, [search], tool)
                said = []
            elif not items.is_result_block(part):
                said.append(part)
        if len(said) == len(message.parts):
            messages.append(message)
        elif said:
            messages.append(replace(message, parts=said))
    return replace(request, messages=messages)


def _as_turn(said: list[Part], searches: list[Search], tool: str) -> list[Message]:
    """Return a call and its result for each search, as turns of their own, after what the model said first."""
    turns: list[Message] = []
    for search in searches:
        turns += Message("assistant", [*([] if turns else said), search.call(tool)]), Message("user", [search.result()])
    return turns


def _name(id: str, query: str) -> str:
    return f"search {id or stable_id(query.encode(errors='replace'))}"
