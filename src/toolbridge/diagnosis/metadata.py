"""The findings that need only a request's metadata and notes."""

from collections.abc import Iterator

from toolbridge.conversation.notes import NoteCode
from toolbridge.diagnosis.slips import fatal_slip, slip_findings
from toolbridge.display import first_words
from toolbridge.protocols.errors import error_from
from toolbridge.store.records import HUNG_UP, Finding, RequestRecord

PROBE = "probe"  # the role of the doctor's requests that allow only a few tokens, or are meant to be too long
_NEARLY_FULL = 0.9
_QUOTED = 400  # characters of an error or of notes; the request's own page has the rest
_FALLBACK = "A route with --fallback keeps the agent working meanwhile."
_SERVER_ADVICE = f"Look at the server's log, and run `toolbridge doctor`. {_FALLBACK}"
_ADVICE = {
    "invalid_request": "The request was refused. Look at the bodies, and run `toolbridge doctor`.",
    "context_overflow": "The prompt is longer than the model's window. Compact the conversation, and set the model's "
    "context_window so that the agent compacts in time.",
    "authentication": "Check the provider's key, and the variable that its key_env names.",
    "permission": "Check that the key may use this model.",
    "not_found": "Check the model's name and the provider's base URL: `toolbridge model list`, `toolbridge doctor`.",
    "too_large": "Compact the conversation, or raise the size limit that the error names.",
    "rate_limit": f"Wait, or raise the rate limit that the error names. {_FALLBACK}",
    "quota": "Add credit, or raise the budget that the error names.",
    "timeout": "Check that the server is running. If it is only slow, raise the provider's timeouts.",
}


def metadata_findings(record: RequestRecord) -> list[Finding]:
    if not (record.notes or record.failed):  # each of the other checks needs one of these
        return [*_tools(record), *_ending(record), *_context(record)]
    slips = list(slip_findings(record))
    # After a slip or a failure, the markup belongs to a reply that the agent did not get as an answer.
    markup = [] if slips or record.failed else _markup(record)
    return [*slips, *_tools(record), *_ending(record), *markup, *_ids(record), *_context(record), *_fallback(record)]


def is_harmless_probe(record: RequestRecord) -> bool:
    """Whether this is a request of the doctor's that was cut short or too long on purpose."""
    if record.role != PROBE:
        return False
    was_refused = record.failed and record.first_token_seconds is None
    return not was_refused or _error_kind(record) in ("context_overflow", "too_large")


def markup_not_lifted(reason: str) -> Finding:
    return Finding(
        "warning",
        "markup_not_lifted",
        f"The model wrote what looks like a tool call, and it reached the agent as text: {reason}.",
        "If it was meant as a call, check that the agent offers that tool, and name the model's dialect with the "
        "provider's tool_call_parser. `toolbridge doctor` tries a call.",
    )


def _error_kind(record: RequestRecord) -> str:
    """Return the kind of the request's error. An error of the gateway's own has no attempt, so its message is read."""
    last = record.attempts[-1] if record.attempts else None
    if last and last.error_kind and last.error == record.error:
        return last.error_kind
    return error_from(record.error, record.status).kind


def _details(record: RequestRecord, code: NoteCode) -> str:
    details = [note.detail for note in record.notes if note.code == code]
    return first_words("; ".join(details), _QUOTED) if details else ""


def _tools(record: RequestRecord) -> Iterator[Finding]:
    if record.tools_delivered < record.tools_offered and record.upstream_protocol:
        yield Finding(
            "warning" if record.tools_delivered else "error",
            "tools_not_delivered",
            f"Only {record.tools_delivered} of the {record.tools_offered} tools that the agent offered reached the "
            "model.",
            "The model will say that it lacks them. Check the provider's remove_fields and quirks.",
        )
    # Only on a final answer: some agents offer web search in every request, and that would mark every row.
    if record.finish and not record.calls and (dropped := _details(record, NoteCode.HOSTED_TOOL_DROPPED)):
        yield Finding(
            "warning",
            "tools_not_delivered",
            f"A tool that only its vendor can run did not reach the model: {dropped}.",
            "If the task needs it, give the agent a tool of its own for that, such as one from an MCP server.",
        )


def _ending(record: RequestRecord) -> Iterator[Finding]:
    if record.status == HUNG_UP and record.first_token_seconds is None and record.attempts:
        summary = f"The agent hung up after {record.seconds:.1f} s, and {record.provider} had not begun to answer."
        advice = "Unless it was interrupted, check that the server still answers: `toolbridge doctor`."
        yield Finding("warning", "hung_up", summary, advice)
    elif record.status == HUNG_UP:
        summary = f"The agent hung up after {record.seconds:.1f} s, before the reply was complete."
        yield Finding("warning", "hung_up", summary, "Unless it was interrupted, raise the agent's own timeout.")
    elif record.failed and not fatal_slip(record):
        yield _failure(record)
    elif record.finish == "length":
        after = f" after {record.usage.output:,} tokens" if record.usage else ""
        summary = f"The reply was cut short{after}, at the limit on output or at the end of the context."
        advice = "Raise the agent's or the model's max_output_tokens, lower the reasoning effort, or compact."
        yield Finding("error", "cut_short", summary, advice)
    elif record.finish == "filtered":
        summary = "The reply was cut short by the upstream's content filter."
        yield Finding("error", "cut_short", summary, "Reword the task, or use another model.")


def _failure(record: RequestRecord) -> Finding:
    error, advice = first_words(record.error, _QUOTED), _ADVICE.get(_error_kind(record))
    if record.first_token_seconds is None:
        summary = f"The request failed with status {record.status}: {error}"
        return Finding("error", "failed", summary, advice or _SERVER_ADVICE)
    advice = advice or "Look at the server's log, and at the timeouts of any proxy in front of it."
    return Finding("error", "cut_short", f"The reply broke off after it had begun: {error}", advice)


def _markup(record: RequestRecord) -> list[Finding]:
    return [markup_not_lifted(reason)] if (reason := _details(record, NoteCode.MARKUP_NOT_LIFTED)) else []


def _ids(record: RequestRecord) -> Iterator[Finding]:
    if detail := _details(record, NoteCode.CALL_ID_COLLISION):
        yield Finding(
            "warning",
            "colliding_ids",
            f"Tool calls shared an id, and were given ids of their own: {detail}.",
            "Nothing is needed while the agent uses this gateway. Without it, results pair with the wrong calls and "
            "the model loops, so tell whoever runs the server.",
        )


def _context(record: RequestRecord) -> Iterator[Finding]:
    used = record.usage.input + record.usage.output if record.usage else 0
    if record.context_window and used >= _NEARLY_FULL * record.context_window:
        yield Finding(
            "warning",
            "context_nearly_full",
            f"The context is {used / record.context_window:.0%} full: {used:,} of {record.context_window:,} tokens.",
            "Compact the conversation or start a new one. If the server takes more, raise the model's context_window.",
        )


def _fallback(record: RequestRecord) -> Iterator[Finding]:
    if not record.fell_back:
        return
    if failed := [attempt for attempt in record.attempts if attempt.model not in ("", record.model)]:
        last = [attempt for attempt in failed if attempt.model == failed[0].model][-1]
        cause = first_words(last.error, _QUOTED) or f"status {last.status}"
        advice = f"Check {last.model} at {last.provider}: `toolbridge doctor`."
        yield Finding("warning", "fell_back", f"{record.model} answered, because {last.model} failed: {cause}", advice)
    else:
        advice = "Health has the provider's latest error. Run `toolbridge doctor`."
        yield Finding("warning", "fell_back", f"A fallback answered: {_details(record, NoteCode.FAILOVER)}.", advice)
