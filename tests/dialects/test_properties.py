import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.leaks import DIALECTS, leak
from tests.support.lifting import TOOLS, lift_once
from toolbridge.conversation.events import PartStart
from toolbridge.conversation.parts import Reasoning, ReasoningState, Text
from toolbridge.dialects.detect import is_plain

quick = settings(derandomize=True, database=None, deadline=None, max_examples=400)

CALLS = [leak(dialect, name, cmd="ls") for dialect in DIALECTS for name in ("shell", "apply_patch", "other")]
TAGS = sorted({tag for call in CALLS for tag in re.findall(r"<[^<>]*>|\[\w+\]", call)})
NOISE = [
    "<think>",
    "</think>",
    "<|end|>",
    "<|channel|>analysis<|message|>",
    "shell",
    'shell(cmd="ls")',
    '{"name": "jobs", "arguments": {}}',
    "> ",
    "`",
    "```",
    "\n",
    " ",
    *'a<[]{}"\\,',
]
splits = st.integers(1, 9) | st.lists(st.integers(0, 400), max_size=12)
cut_calls = st.builds(lambda call, end: call[:end], st.sampled_from(CALLS), st.integers(0, 120))
soup = st.lists(st.sampled_from(CALLS) | st.sampled_from(TAGS) | st.sampled_from(NOISE) | cut_calls, max_size=8).map(
    "".join
)
parsers = st.just("auto") | st.sampled_from(DIALECTS)
reasons = st.sampled_from(["stop", "length"])
flags = st.sets(st.sampled_from(["starts_in_reasoning", "recovery"]))


@quick
@given(soup, splits, parsers, reasons, flags, st.sampled_from([(), CALLS]), st.sampled_from([Text, Reasoning]))
def test_any_split_gives_the_same_as_the_whole(text, split, parser, reason, flags, results, kind):
    options = {"parser": parser, "reason": reason, "results": results} | dict.fromkeys(flags, True)
    whole, pieces = lift_once(kind(text), **options), lift_once(kind(text), split=split, **options)
    assert (pieces.parts, pieces.ending, pieces.notes) == (whole.parts, whole.ending, whole.notes)


@quick
@given(st.sampled_from(["", "a", "s", "`"]), soup, st.integers(1, 60), parsers, st.booleans())
def test_the_lifter_changes_nothing_in_a_text_that_is_called_plain(first, rest, length, parser, recovery):
    text = (first + rest)[:length] or "a"
    if is_plain(text, parser, TOOLS):
        outcome = lift_once(Text(text), parser=parser, recovery=recovery)
        assert (outcome.parts, outcome.ending, outcome.notes) == ([Text(text)], "stop", [])


@quick
@given(soup, splits, parsers)
def test_text_from_which_nothing_is_lifted_is_unchanged(text, split, parser):
    text = "So: " + text.replace("<|message|>", "").replace("<|content_", "")
    assert lift_once(text, split=split, parser=parser, offered={}).parts == [Text(text)]


@quick
@given(soup, splits, reasons)
def test_signed_reasoning_is_unchanged(text, split, reason):
    signed = Reasoning(text, ReasoningState("anthropic-messages", "signature"))
    assert lift_once(signed, split=split, reason=reason).parts[0] == signed


values = st.lists(st.text(max_size=4) | st.sampled_from([*NOISE, "</tool_call>x", "</parameter>x"]), max_size=6)


@quick
@given(st.sampled_from(DIALECTS), values.map("".join), splits)
def test_any_string_survives(dialect, value, split):
    text = leak(dialect, "shell", cmd=value, cwd="/") + leak(dialect, "apply_patch", input=value)
    assert lift_once(text, split=split).calls == [("shell", {"cmd": value, "cwd": "/"}), ("apply_patch", value)]


@quick
@given(values.map("".join), splits)
def test_any_python_string_survives(value, split):
    text = f"<|python_start|>[shell(cmd={value!r}, argv=[{value!r}])]<|python_end|>"
    assert lift_once(text, split=split).calls == [("shell", {"cmd": value, "argv": [value]})]


@pytest.mark.parametrize("dialect", DIALECTS)
@pytest.mark.parametrize("reason", ["stop", "length"])
def test_no_cut_gives_half_a_call(dialect, reason):
    calls = [("shell", {"cmd": 'echo "}"', "cwd": "/"}), ("apply_patch", "one\ntwo\n")]
    text = leak(dialect, "shell", **calls[0][1]) + leak(dialect, "apply_patch", input=calls[1][1])
    for end in range(len(text)):
        outcome = lift_once(text[:end], reason=reason)
        assert outcome.calls == calls[: len(outcome.calls)]
        started = sum(isinstance(event, PartStart) for event in outcome.events)
        if reason == "length" or started > len(outcome.parts):
            assert outcome.ending == ("length" if reason == "length" else "failure")
