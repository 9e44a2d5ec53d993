"""Metrics for Prometheus. Labels come from the config and from fixed sets, never from a request."""

import sys
from collections import defaultdict
from functools import cache

from prometheus_client import (
    CollectorRegistry,
    Counter,
    Gauge,
    Histogram,
    ProcessCollector,
    disable_created_metrics,
    generate_latest,
)

from toolbridge.conversation.errors import ApiError
from toolbridge.conversation.notes import Note, NoteCode
from toolbridge.store.records import RequestRecord

_BUCKETS = (0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 120, 300)
_COUNTERS = {
    "requests": ("Requests, by the status that the client got.", ("model", "protocol", "status")),
    "errors": ("Requests that failed.", ("model", "kind")),
    "tokens": ("Tokens of all attempts; the kinds do not overlap.", ("model", "kind")),
    "repairs": ("Requests in which a repair was made.", ("model", "repair")),
    "losses": ("Requests in which something could not be carried across.", ("model", "loss")),
    "slips": ("Requests in which the model slipped.", ("model", "slip", "outcome")),
    "retries": ("Requests that were sent to the same model again.", ("model",)),
    "failovers": ("Requests that went on to a fallback.", ("model", "fallback")),
}
_TOKEN_KINDS = ("input", "cache_read", "cache_write", "output")
_SLIP_OUTCOMES: dict[str, str] = {
    NoteCode.SLIP_RECOVERED: "recovered",
    NoteCode.SLIP_DECLINED: "declined",
    NoteCode.SLIP_NOT_RECOVERED: "not_recovered",
}
_NOTE_COUNTERS = {"repair": "repairs", "loss": "losses"}


class Metrics:
    def __init__(self) -> None:
        disable_created_metrics()  # type: ignore[no-untyped-call]
        self._registry = registry = CollectorRegistry()
        self._counters = {
            name: Counter(f"toolbridge_{name}", about, labels, registry=registry)
            for name, (about, labels) in _COUNTERS.items()
        }
        waits = Histogram(
            "toolbridge_time_to_first_token_seconds", "From arrival.", ["model"], buckets=_BUCKETS, registry=registry
        )
        # What each counter, with its labels, has gained since the last scrape. `inc` is too slow for every request.
        self._gained: defaultdict[tuple[str, *tuple[object, ...]], int] = defaultdict(int)
        self._waits = cache(waits.labels)
        self._in_flight = Gauge("toolbridge_requests_in_flight", "Requests in flight.", registry=registry)
        blocks = Gauge("toolbridge_heap_blocks", "Python's live allocations.", registry=registry)
        blocks.set_function(sys.getallocatedblocks)
        ProcessCollector(registry=registry)

    def observe(self, record: RequestRecord, error_kind: str) -> None:
        gained, model = self._gained, record.model
        gained["requests", model, record.protocol, record.status] += 1
        if error_kind:
            gained["errors", model, error_kind] += 1
        previous = ""
        for attempt in record.attempts:
            if usage := attempt.usage:
                counts = usage.fresh_input, usage.cache_read, usage.cache_write, usage.output
                for kind, count in zip(_TOKEN_KINDS, counts, strict=True):
                    gained["tokens", attempt.model, kind] += max(count, 0)
            if attempt.model and attempt.model == previous:  # a web search has no model
                gained["retries", attempt.model] += 1
            previous = attempt.model
        if record.notes:
            self._observe_notes(model, record.notes)
        if record.first_token_seconds is not None:
            self._waits(model).observe(record.first_token_seconds)

    def _observe_notes(self, model: str, notes: list[Note]) -> None:
        for kind, code in {(note.kind, note.code) for note in notes if note.kind in _NOTE_COUNTERS}:
            self._gained[_NOTE_COUNTERS[kind], model, code] += 1
        for note in notes:
            if note.code in _SLIP_OUTCOMES:
                self._gained["slips", model, note.detail.partition(":")[0], _SLIP_OUTCOMES[note.code]] += 1

    def observe_rejection(self, protocol: str, error: ApiError) -> None:
        self._gained["requests", "", protocol, error.status] += 1
        self._gained["errors", "", error.kind] += 1

    def observe_failover(self, model: str, fallback: str) -> None:
        self._gained["failovers", model, fallback] += 1

    def exposition(self, in_flight: int) -> bytes:
        for (name, *labels), count in self._gained.items():
            self._counters[name].labels(*labels).inc(count)
        self._gained.clear()
        self._in_flight.set(in_flight)
        return generate_latest(self._registry)
