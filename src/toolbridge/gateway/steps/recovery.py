"""Asking the model again after a slip, so that its own mistake does not end the agent's turn.

Some slips leave a reply that could be a real answer, such as an announcement. After one of those, only a call is
taken from a later reply, and without one the first reply stands. After the others, any good reply is taken.
"""

from msgspec.structs import replace

from toolbridge.conversation.errors import ApiError, model_error
from toolbridge.conversation.events import Finish
from toolbridge.conversation.notes import NoteCode
from toolbridge.conversation.parts import Text, ToolCall
from toolbridge.conversation.request import Request
from toolbridge.conversation.tokens import estimate_request
from toolbridge.dialects.detect import inside_fence
from toolbridge.dialects.think_tags import THINK_CLOSERS
from toolbridge.gateway.responder import Answered, Context, Failed, Outcome, Responder
from toolbridge.gateway.steps.send import note_error
from toolbridge.jsontext import decode
from toolbridge.protocols import messages
from toolbridge.recovery import may_ask_again
from toolbridge.recovery.announcements import is_announcement, waits_for_user
from toolbridge.recovery.asking import asking_again
from toolbridge.translate.reply_builder import ReplyBuilder

# The extra requests that are allowed, by how often the same request has already failed this way. Agents retry an
# error many times, so the last failure is one that they do not retry.
_EXTRA_REQUESTS = (2, 1, 1, 1)


async def recover(request: Request, reply: ReplyBuilder, context: Context, *, inner: Responder) -> Outcome:
    context.extra_requests = 0
    first = await inner(request, reply, context)
    if not may_ask_again(request) or (slip := _slip_in(first, request, context)) is None:
        return first
    if context.upstream.model.recovery:
        return await _Recovery(request, reply, context, inner, first, slip).run()
    context.notes.warning(NoteCode.SLIP_NOT_RECOVERED, f"{slip.slip}: recovery is off")
    return first


def _slip_in(outcome: Outcome, request: Request, context: Context) -> ApiError | None:
    """Return the slip that a reply has, if any, and note it on the reply's attempt."""
    if isinstance(outcome, Failed):
        return outcome.error if outcome.error.slip else None
    if outcome.finish.reason != "stop" or not request.tools or outcome.finish.stop_sequence:
        return None
    for part in outcome.path.reply.parts:
        if type(part) is Text and part.refusal:
            return None
    text, choice = outcome.path.answer, request.tool_choice
    is_forced = choice is not None and choice.mode in ("required", "tool")
    is_promised = outcome.path.promised_call and context.upstream.learned.trusts("promised_call")
    if text.rstrip().endswith(THINK_CLOSERS) and _has_unopened_think_tag(outcome):
        slip = model_error("empty_reply", "The model returned reasoning, but no answer and no tool call.")
    elif not request.output_format and inside_fence(text) and outcome.path.fenced_call():
        slip = model_error("fenced_call", "The model wrote its call inside a code block.")
    elif (is_forced or is_promised) and not waits_for_user(text):
        why = "the request forced one" if is_forced else "its finish reason promised one"
        slip = model_error("missing_call", f"The reply had no tool call, though {why}.")
    elif not request.output_format and is_announcement(text):
        slip = model_error("announcement", "The model announced an action and stopped.")
    else:
        return None
    note_error(outcome.attempt, slip)
    return slip


def _has_unopened_think_tag(outcome: Answered) -> bool:
    """Return whether the text closes a think tag that it never opened, as when the prompt holds the opening tag."""
    return any(note.code == NoteCode.ORPHAN_THINK_CLOSER for note in outcome.path.prepared.context.notes)


class _Recovery:
    def __init__(
        self, request: Request, reply: ReplyBuilder, context: Context, inner: Responder, first: Outcome, slip: ApiError
    ) -> None:
        self._request = request
        self._reply = reply
        self._context = context
        self._inner = inner
        self._first = first
        self._first_slip = slip
        self._wants_only_a_call = isinstance(first, Answered) and slip.slip != "empty_reply"
        record = context.record
        # What stays the same when an agent retries, even if it stops streaming.
        self._identity = (record.conversation, record.model, len(request.messages), estimate_request(request))
        self._failures = context.gateway.failed_recoveries.get(self._identity, 0)

    async def run(self) -> Outcome:
        request, reply, context = self._request, self._reply, self._context
        allowed = _EXTRA_REQUESTS[self._failures] if self._failures < len(_EXTRA_REQUESTS) else 0
        outcome, slip = self._first, self._first_slip
        while context.extra_requests < allowed and not reply.has_sent_call:
            earlier, path = outcome, outcome.path
            written, tools = (path.written, list(path.prepared.repaired.offered)) if path else ([], [])
            request = asking_again(request, written, slip, tools)
            if path and path.promised_call:  # some servers lose a call only when they stream
                request.stream = False
            reply.prepare_retry()
            reply.calls_only = reply.has_text or isinstance(self._first, Answered)
            context.extra_requests += 1
            outcome = await self._inner(request, reply, context)
            if isinstance(outcome, Answered) and _lift_repeated_call(earlier, outcome, reply):
                return self._recovered(outcome)
            if (following := _slip_in(outcome, request, context)) is None or (
                self._wants_only_a_call and following.slip in ("empty_reply", "missing_call")
            ):
                break
            slip = following
        return self._conclude(outcome)

    def _conclude(self, last: Outcome) -> Outcome:
        reply, first, notes, name = self._reply, self._first, self._context.notes, self._first_slip.slip
        if isinstance(last, Answered) and last.has_call:
            return self._recovered(last)
        has_new_answer = isinstance(last, Answered) and not (self._wants_only_a_call or last.attempt.slip)
        if isinstance(first, Answered) and not (has_new_answer or reply.has_sent_call):
            if last is not first:
                reply.begin()
            reply.calls_only = False
            if first.path.promised_call:
                self._context.upstream.learned.false_alarm("promised_call")
            notes.warning(NoteCode.SLIP_DECLINED, f"{name}: the model was asked again and made no call")
            return first
        if isinstance(last, Answered):
            reply.calls_only = False  # the model has answered in words instead
            if last.attempt.slip:
                notes.warning(NoteCode.SLIP_DECLINED, f"{last.attempt.slip}: the model made no call")
                return last.following(first)
            return self._recovered(last)
        notes.warning(NoteCode.SLIP_NOT_RECOVERED, f"{name}: {self._why_not(last.error)}")
        can_fail_over = self._context.has_fallback and not reply.is_committed
        if last.error.slip == "unknown_tool" and last.path and last.attempt and not can_fail_over:
            # A model that insists may be showing what a call looks like, so its text is the answer.
            reply.prepare_retry()
            reply.add(Text(last.path.withheld))
            return Answered(Finish("stop", last.path.usage), last.path, last.attempt)
        return self._failed(last) if last.error.slip else last

    def _why_not(self, error: ApiError) -> str:
        if self._reply.has_sent_call:
            return "a long call had already begun to stream"
        return "the model was asked again, without success" if error.slip else "asking the model again failed"

    def _recovered(self, last: Answered) -> Answered:
        context = self._context
        context.gateway.failed_recoveries.pop(self._identity, None)
        context.notes.repair(NoteCode.SLIP_RECOVERED, f"{self._first_slip.slip}: the model was asked again")
        return last.following(self._first)

    def _failed(self, last: Failed) -> Failed:
        self._context.gateway.failed_recoveries[self._identity] = self._failures + 1
        if self._failures + 1 < len(_EXTRA_REQUESTS):
            return last
        message = f"{last.error.message} It did so on every try. Change the request, or use another model."
        # After a 400 or a 422, Claude Code tries again with one feature after another turned off.
        status = 424 if self._request.protocol == messages.PROTOCOL.name else 400
        error = ApiError("invalid_request", message, status=status, code=last.error.code, slip=last.error.slip)
        return replace(last, error=error)


def _lift_repeated_call(earlier: Outcome, outcome: Answered, reply: ReplyBuilder) -> bool:
    """Run a call in a code block if the model, told that it was not run, answers with the same call again."""
    call: ToolCall | None = outcome.path.fenced_call() if outcome.finish.reason == "stop" else None
    if call is None or earlier.path is None or not _is_same(call, earlier.path.fenced_call()):
        return False
    outcome.path = outcome.path.with_only(call, reply)
    if isinstance(ending := outcome.path.reply.ending, Finish):
        outcome.finish = ending
    return outcome.has_call


def _is_same(call: ToolCall, other: ToolCall | None) -> bool:
    if other is None or call.name != other.name:
        return False
    return call.arguments == other.arguments or (
        call.kind == "function" and decode(call.arguments) == decode(other.arguments)
    )
