"""What has been learned about one model from its refusals and replies. All learning follows the rules here.

- Everything expires, since servers get upgraded and errors get misread.
- A quirk that only changes the form of a request holds for everybody at once.
- A quirk that can lose content, an effort or a sampling setting holds for the conversation that showed it, and for
  everybody only once three conversations have. So one bad request cannot spoil the next client's.

A workaround for one request's own value or content is never observed at all (see `lasting` in quirks/).
"""

import logging
import re
import time
from collections.abc import Iterator

from cachetools import TTLCache
from msgspec import Struct

from toolbridge.quirks import Overrides, described, merge

log = logging.getLogger("toolbridge")
REFUSED_SECONDS = 3600  # learning a refusal again costs one request
DETECTED_SECONDS = 86400  # learning from a reply again costs a faulty reply
_CONVERSATIONS_TO_SHARE = 3
_MAX_OBSERVATIONS = 256
_MAX_REFUSED_STATES = 50_000
_FALSE_ALARMS_TO_DISTRUST = 2

_LOSSLESS = {
    *("parses_calls", "prompted_tools", "freeform_tools", "freeform_history", "native_features", "inline_refs"),
    *("plain_unions", "call_ids", "max_id_length", "one_call_per_turn", "late_system", "alternate_roles", "prefill"),
    *("result_images", "reasoning_field", "max_tokens_field", "max_stop_sequences", "stream_only", "thinking"),
    *("needs_instructions", "drop_betas", "cache_marks", "item_ids", "thinking_off"),
}
_LOSSLESS_VALUES = (("starts_in_reasoning", False), ("reasoning_history", "required"))
_SETTING = re.compile(r"temperature|top_?[pk]|seed|penalty|reasoning|thinking|effort|tokens|stop", re.IGNORECASE)


class _Observation(Struct):
    quirks: Overrides
    is_lossless: bool
    conversations: set[str]
    expires: float = 0

    @property
    def is_shared(self) -> bool:
        return self.is_lossless or len(self.conversations) >= _CONVERSATIONS_TO_SHARE


class Learned:
    def __init__(self, model: str) -> None:
        self.has_seen_call = False
        self._model = model
        self._refused_states: TTLCache[str, None] | None = None  # most upstreams never refuse one
        self._observations: dict[str, _Observation] = {}  # the latest last
        self._false_alarms: dict[str, tuple[int, float]] = {}  # how many each signal gave, and when they expire

    @property
    def observed(self) -> Overrides:
        """The quirks that any conversation has shown."""
        return merge(*(observation.quirks for observation in self._current()))

    @property
    def refused_states(self) -> frozenset[str]:
        """Fingerprints of reasoning state that the upstream refused. Each belongs to one conversation."""
        return frozenset(self._refused_states or ())

    def quirks_for(self, conversation: str) -> Overrides:
        if not self._observations:
            return {}
        return merge(*(one.quirks for one in self._current() if one.is_shared or conversation in one.conversations))

    def observe(self, quirks: Overrides, conversation: str, seconds: float = REFUSED_SECONDS) -> None:
        for quirk, is_lossless in _one_by_one(quirks):
            known = self._observations.pop(name := described(quirk), None)
            if known is None or known.expires < time.monotonic():
                known = _Observation(quirk, is_lossless, set())
                log.info("%s: learned %s%s", self._model, name, "" if is_lossless else " for one conversation")
            if not known.is_shared:
                known.conversations.add(conversation)
            known.expires = time.monotonic() + seconds
            self._observations[name] = known
        while len(self._observations) > _MAX_OBSERVATIONS:
            del self._observations[next(iter(self._observations))]

    def refuse_states(self, fingerprints: list[str]) -> None:
        if fingerprints:
            self._refused_states = self._refused_states or TTLCache(_MAX_REFUSED_STATES, DETECTED_SECONDS)
            self._refused_states.update(dict.fromkeys(fingerprints))

    def trusts(self, signal: str) -> bool:
        """Return whether a sign of a lost call, such as a token count, is still reliable on this server."""
        return self._count_false_alarms(signal) < _FALSE_ALARMS_TO_DISTRUST

    def false_alarm(self, signal: str) -> None:
        self._false_alarms[signal] = self._count_false_alarms(signal) + 1, time.monotonic() + REFUSED_SECONDS

    def _count_false_alarms(self, signal: str) -> int:
        count, expires = self._false_alarms.get(signal, (0, 0))
        return count if expires > time.monotonic() else 0

    def _current(self) -> list[_Observation]:
        now = time.monotonic()
        return [observation for observation in self._observations.values() if observation.expires > now]


def _one_by_one(quirks: Overrides) -> Iterator[tuple[Overrides, bool]]:
    """Yield each quirk alone, and each field of those that list fields, with whether it is lossless."""
    for name, value in quirks.items():
        if name == "drop_fields":
            yield from (({name: (path,)}, not _SETTING.search(path)) for path in value)
        elif name == "set_fields":
            yield from (({name: {path: value[path]}}, not _SETTING.search(path)) for path in value)
        else:
            yield {name: value}, name in _LOSSLESS or (name, value) in _LOSSLESS_VALUES
