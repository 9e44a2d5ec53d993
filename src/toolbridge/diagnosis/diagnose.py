"""Running all the checks on a request."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress

from cachetools import LRUCache
from msgspec.structs import replace

from toolbridge.diagnosis.metadata import is_harmless_probe, metadata_findings
from toolbridge.diagnosis.prompt import changed_prefix, continues, silent_cut
from toolbridge.diagnosis.tool_calls import hazards, repetition, stray_markup
from toolbridge.diagnosis.turn import Turn
from toolbridge.store.records import Finding

TURNS_COMPARED = 4  # of one conversation, since subagents that share it take turns
_CACHE_BYTES = 12_000_000
_TURN_BYTES = 20_000  # counted for each turn beside its request, which also bounds their number
_SEVERITIES = ("error", "warning", "info")
_ABOUT_MARKUP = {"markup_not_lifted", "not_recovered", "recovered"}


def findings_in(turn: Turn, before: Turn | None, redact: Callable[[str], str] = str) -> list[Finding]:
    """What went wrong in a request, errors first. `before` is the turn that it continues."""
    if is_harmless_probe(turn.record):
        return []
    findings = metadata_findings(turn.record)
    is_explained = turn.record.failed or not _ABOUT_MARKUP.isdisjoint([finding.code for finding in findings])
    with suppress(ValueError, RecursionError):  # a string that nothing had decoded yet may be invalid
        findings += _content_findings(turn, before, redact)
        findings += [] if is_explained else stray_markup(turn)
    return findings and sorted(dict.fromkeys(findings), key=severity_rank)


def severity_rank(finding: Finding) -> int:
    return _SEVERITIES.index(finding.severity)


def turn_before(turn: Turn, earlier: Iterable[Turn]) -> Turn | None:
    """The first of the earlier turns that this one continues. Without bodies, the latest one is assumed."""
    with suppress(ValueError, RecursionError):
        return next((one for one in earlier if not (one.sent and turn.sent) or continues(one.sent, turn.sent)), None)
    return None


def _content_findings(turn: Turn, before: Turn | None, redact: Callable[[str], str]) -> Iterator[Finding]:
    if calls := turn.tool_calls:
        yield from repetition(turn)
        yield from hazards(calls, redact)
    yield from silent_cut(turn, before.record if before else None)
    if before and (change := changed_prefix(turn, before)):
        yield change[0]


class Diagnoser:
    """Diagnoses a gateway's requests as they end. It remembers each conversation's latest turns to compare with."""

    def __init__(self) -> None:
        self._latest: LRUCache[tuple[str, str], list[Turn]] = LRUCache(_CACHE_BYTES, _size)

    def diagnose(self, turn: Turn, redact: Callable[[str], str]) -> None:
        """Set the findings of the turn's record."""
        record = turn.record
        thread = record.conversation, record.model
        earlier = self._latest.get(thread, [])
        before = turn_before(turn, earlier) if earlier else None
        record.findings = findings_in(turn, before, redact)
        if record.finish and turn.sent:
            remembered = Turn(replace(record, wire=None), turn.request, turn.sent, [])
            latest = [remembered, *[one for one in earlier if one is not before]][:TURNS_COMPARED]
            while latest and _size(latest) > _CACHE_BYTES:
                latest.pop()
            self._latest[thread] = latest


def _size(turns: list[Turn]) -> int:
    return sum([turn.record.request_bytes + _TURN_BYTES for turn in turns]) or _TURN_BYTES
