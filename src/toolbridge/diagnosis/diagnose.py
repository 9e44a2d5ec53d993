"""All the checks, joined."""

from toolbridge.diagnosis.exchange import Exchange
from toolbridge.diagnosis.finding import Finding
from toolbridge.diagnosis.metadata import hosted_tools, quick_findings
from toolbridge.diagnosis.prompt import changed_prefix, silent_cut
from toolbridge.diagnosis.tool_calls import hazards, repetition, stray_markup
from toolbridge.store.database import Database
from toolbridge.store.queries import earlier_calls, find_call

_CALLS_SEARCHED = 40
_TURNS_COMPARED = 4


def diagnose(database: Database, exchange: Exchange) -> list[Finding]:
    """What went wrong in a call that `find_call` gave, errors first."""
    call = exchange.call
    earlier = [
        other
        for other in earlier_calls(database, call, _CALLS_SEARCHED)
        if (other.role, other.model) == (call.role, call.model) and other.finish
    ][:_TURNS_COMPARED]
    # A generator, since reading bodies is the costly part and the first is usually the one.
    with_bodies = (Exchange(found) for other in earlier if (found := find_call(database, other.id)))
    findings = [
        *quick_findings(call),
        *repetition(exchange),
        *silent_cut(exchange, earlier),
        *stray_markup(exchange),
        *hazards(exchange.tool_calls),
        *changed_prefix(exchange, with_bodies),
        *hosted_tools(call),
    ]
    return sorted(dict.fromkeys(findings), key=lambda finding: finding.severity != "error")
