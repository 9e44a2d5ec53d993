"""Recording a request: its trace, its metrics and its line in the log.

This is a context manager around the pipeline, since it also covers a request that cannot be read.
"""

import asyncio
import logging
import time
from functools import cache, partial
from typing import Self

from toolbridge.conversation.errors import ApiError, Slip
from toolbridge.conversation.events import Finish, Reply
from toolbridge.conversation.parts import Part, ToolCall
from toolbridge.diagnosis.turn import Turn
from toolbridge.gateway.caller import Caller
from toolbridge.gateway.gateway import Gateway
from toolbridge.gateway.responder import Context
from toolbridge.protocols.protocol import Protocol
from toolbridge.secrets.echoes import without_prompt
from toolbridge.store.records import HUNG_UP, ClientKey
from toolbridge.store.store import StoreError

log = logging.getLogger("toolbridge")
# The gateway words these errors itself and quotes nothing, so the prompt need not be searched for them.
_SLIPS_IN_FIXED_WORDS: tuple[Slip, ...] = ("announcement", "empty_reply", "fenced_call", "missing_call", "repetition")


class Recording:
    def __init__(self, context: Context) -> None:
        self._context = context
        self._error_kind = ""
        self._reply: list[Part] = []

    def __enter__(self) -> Self:
        gateway, record = self._context.gateway, self._context.record
        gateway.active[record.id], gateway.tasks[record.id] = record, asyncio.current_task()
        return self

    def finished(self, reply: Reply) -> None:
        record, finish = self._context.record, reply.ending
        assert isinstance(finish, Finish)
        record.status, record.finish, record.usage = 200, finish.reason, finish.usage
        self._reply = reply.parts
        record.calls = [part.name for part in self._reply if type(part) is ToolCall]

    def failed(self, cause: BaseException) -> ApiError | None:
        """Record a failure, and return the error to tell the client; None if the client has left."""
        gateway, record = self._context.gateway, self._context.record
        if not isinstance(cause, Exception) or isinstance(cause, ConnectionError):
            if record.status:  # an agent may well leave as soon as it has read the ending
                return None
            if not gateway.is_past_shutdown_deadline:
                record.status, record.error = HUNG_UP, "The client hung up."
                return None
            cause = ApiError("overloaded", "The gateway stopped before the reply was finished.", retry_after=1)
        error = gateway.without_secrets(as_api_error(cause, gateway))
        record.status, record.error, record.finish = error.status, error.message, ""
        self._error_kind = error.kind
        return error

    def __exit__(self, _: object, cause: BaseException | None, __: object) -> None:
        context = self._context
        gateway, record = context.gateway, context.record
        if cause and not record.status:
            self.failed(cause)
        del gateway.active[record.id], gateway.tasks[record.id]
        record.seconds = time.time() - record.started
        self._complete_record()
        sent = context.path.prepared.repaired.request if context.path else None
        turn = Turn(record, context.request, sent, self._reply)
        work = partial(_record, gateway, turn, context.caller, self._error_kind)  # all else is freed now
        # A busy gateway records several requests at a time. But a budget must be charged before the key's next
        # request, and the memory of a failed one is to be freed at once.
        is_urgent = context.caller.key.has_budget or record.error
        gateway.unrecorded.add(work, record.request_bytes, may_wait=bool(gateway.active) and not is_urgent)

    def _complete_record(self) -> None:
        context, record = self._context, self._context.record
        record.notes = list(context.notes)
        if context.path:
            record.request_bytes = len(context.path.prepared.body)
            record.notes += context.path.prepared.context.notes
            record.tools_delivered = context.path.prepared.tools_delivered
        if attempts := record.attempts:
            record.usage = record.usage or attempts[-1].usage
            costs = [attempt.cost for attempt in attempts if attempt.cost is not None]
            record.cost = sum(costs) if costs else None
            if record.wire and context.path and len(attempts) == 1:
                record.wire.reply_text = context.path.text
        if context.request and (failed := [attempt for attempt in attempts if attempt.error]):
            cleaned = cache(partial(without_prompt, request=context.request))  # an upstream's error may quote it
            record.error = record.error and cleaned(record.error)
            for attempt in failed:
                if attempt.slip not in _SLIPS_IN_FIXED_WORDS:
                    attempt.error = cleaned(attempt.error)


def _record(gateway: Gateway, turn: Turn, caller: Caller, error_kind: str) -> None:
    record = turn.record
    gateway.conversations.assign(record, caller, turn.request, turn.reply)
    gateway.diagnoser.diagnose(turn, gateway.redact)
    gateway.metrics.observe(record, error_kind)
    gateway.store.record(record)
    for listener in gateway.listeners:
        listener(record, caller.headers)


def record_rejection(gateway: Gateway, key: ClientKey, protocol: Protocol, what: str, error: ApiError) -> None:
    """Count and log a request that was rejected before it was read. It leaves no trace: anybody can send one."""
    gateway.metrics.observe_rejection(protocol.name, error)
    log.warning("%d key=%s request=%a error=%r", error.status, key.name or "-", what[:200], error.message[:300])


def as_api_error(cause: Exception, gateway: Gateway) -> ApiError:
    if isinstance(cause, ApiError):
        return cause
    if isinstance(cause, StoreError):
        return ApiError("overloaded", f"The gateway's database cannot be used: {cause}")
    if isinstance(cause, RecursionError):
        return ApiError("invalid_request", "The request is nested too deeply.")
    if isinstance(cause, UnicodeDecodeError):  # long strings are decoded only when they are needed
        return ApiError("invalid_request", "The request is not valid UTF-8.")
    log.error("Internal error:", exc_info=cause)
    message = f"Internal error in toolbridge ({type(cause).__name__}). The traceback is in {gateway.log_name}."
    return ApiError("server", message, status=500)
