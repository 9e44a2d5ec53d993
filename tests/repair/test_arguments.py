import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec import Raw

from tests.support.repairing import repair, repair_events, sent_so_far
from tests.support.stages import function, part_events
from toolbridge.conversation.events import Finish
from toolbridge.conversation.parts import Text, ToolCall
from toolbridge.conversation.request import Tool

quick = settings(derandomize=True, database=None, deadline=None, max_examples=200)

READ = function(
    "read",
    required=["path", "start"],
    path="string",
    start="integer",
    pages="string",
    content="string",
    limit="integer",
    all="boolean",
    mode={"enum": ["fast", "slow"]},
    either={"anyOf": [{"type": "string"}, {"type": "integer"}]},
    code={"type": "string", "anyOf": [{"minLength": 1}, {"format": "uri"}]},
    size={"allOf": [{"description": "Bytes."}, {"$ref": "#/properties/limit"}]},
    paths={"type": "array", "items": {"type": "string"}},
    steps={"type": "array", "items": {"type": "object", "properties": {"done": {"type": "boolean"}}}},
)


@pytest.mark.parametrize(
    ("given", "wanted"),
    [
        ('{"limit": "20", "paths": "[\\"a\\"]"}', {"limit": 20, "paths": ["a"]}),
        ('{"size": "1", "code": "1"}', {"size": 1, "code": "1"}),
        ('{"all": "True", "limit": "2.0"}', {"all": True, "limit": 2}),
        ('{"steps": [{"done": "true"}]}', {"steps": [{"done": True}]}),
        ('{"steps": "[{\\"done\\": \\"false\\"}]"}', {"steps": [{"done": False}]}),
        ('{"path": "a.py", "pages": ""}', {"path": "a.py"}),
        ('{"pages": "", "mode": "", "path": "a.py", "limit": "", "all": true}', {"path": "a.py", "all": True}),
        ('{"pages": ""}', {}),
        ('{"content": "a\n\tb"}', {"content": "a\n\tb"}),
        ('{"content": "\\d+"}', {"content": "\\d+"}),
        (json.dumps('{"limit": "20"}'), {"limit": 20}),
    ],
)
def test_values_are_mended(given, wanted):
    outcome = repair(READ, given)
    assert json.dumps(outcome.calls) == json.dumps([("read", wanted)])
    assert outcome.notes


@pytest.mark.parametrize(
    "arguments",
    [
        ' { "path" : "20" ,\n "limit": 1e3, "content": "\\u00e9\\/\\ud83d", "steps": [ ] } ',
        '{"path": "", "start": "", "content": "", "unknown": "", "pages": "1-2"}',
        '{"either": "20", "unknown": "20", "paths": ["20"]}',
        '{"limit": "many", "all": "1", "paths": "{}", "start": "2.5"}',
        '{"path": oops!, "limit": "20"}',
        '"text"',
    ],
)
def test_the_rest_is_left_byte_for_byte(arguments):
    outcome = repair(READ, arguments)
    assert (outcome.parts[0].arguments, outcome.notes) == (arguments, [])


def test_only_values_that_need_repair_are_held():
    assert sent_so_far(READ, '{"content": "so far') == '{"content": "so far'
    assert sent_so_far(READ, '{"limit": "2') == '{"limit": '


@pytest.mark.parametrize(
    "schema",
    [
        b"true",
        b'{"$ref": "#"}',
        b'{"properties": 3, "required": 4}',
        b'{"properties": {"a": {"type": [{}], "enum": 1}}}',
    ],
)
def test_an_odd_schema_changes_nothing(schema):
    assert repair(Tool("odd", schema=Raw(schema)), '{"a": "1"}').calls == [("odd", {"a": "1"})]


def test_deep_nesting_passes():
    arguments = '{"a":' * 3000 + "1" + "}" * 3000
    assert repair(READ, arguments, splits=[100]).parts[0].arguments == arguments


def test_calls_interleave_and_an_unfinished_one_stays_so():
    first = part_events(0, ToolCall("a", "read", '{"limit": "20"}'), 4)
    second = part_events(1, ToolCall("b", "read", '{"limit": "30"}'), 4)
    events = [event for pair in zip(first, second, strict=True) for event in pair][:-1]
    assert repair_events(READ, [*events, Finish("length")]).calls == [("read", {"limit": 20})]


def test_text_and_other_tools_pass_untouched():
    events = [*part_events(0, Text("Hi")), *part_events(1, ToolCall("a", "other", '{"limit": "2"}')), Finish("stop")]
    assert repair_events(READ, events).events == events


json_values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.text(max_size=6),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=2), inner, max_size=3),
    max_leaves=8,
)


@quick
@given(
    st.dictionaries(st.sampled_from(["path", "content", "x"]), json_values), st.booleans(), st.sampled_from([None, 1])
)
def test_valid_arguments_are_unchanged(value, ascii_only, indent):
    arguments = json.dumps(value, ensure_ascii=ascii_only, indent=indent)
    assert repair(READ, arguments).parts[0].arguments == arguments


@quick
@given(st.dictionaries(st.sampled_from(["pages", "limit", "steps", "all"]), json_values | json_values.map(json.dumps)))
def test_mended_arguments_are_json_that_needs_no_more(value):
    mended = repair(READ, json.dumps(value)).parts[0].arguments
    assert json.loads(mended).keys() <= value.keys()
    assert repair(READ, mended).parts[0].arguments == mended
