import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec import Raw
from msgspec.structs import replace

from tests.support.repairing import repair, repair_events, sent_so_far
from tests.support.stages import Outcome, function, part_events
from toolbridge.conversation.events import Finish, PartStart
from toolbridge.conversation.parts import Text, ToolCall
from toolbridge.conversation.request import Namespace, Tool
from toolbridge.conversation.validation import fits_schema
from toolbridge.repair.arguments import ArgumentRepair

quick = settings(derandomize=True, database=None, deadline=None, max_examples=200)
any_hold = pytest.mark.parametrize("hold", [0, 8, 1024], ids=["unheld", "long", "short"])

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
        ('{"limit": 512.0, "size": -3.00}', {"limit": 512, "size": -3}),
        ('{"limit": "9007199254740993.0"}', {"limit": 9007199254740993}),
        ('{"limit": null, "path": "a", "all": null}', {"path": "a"}),
        ('{"steps": [{"done": null}, {"Done": true}]}', {"steps": [{}, {"done": True}]}),
        (
            '{"Path": "a", "steps": [{"done": true}], "limit>": "2"}',
            {"path": "a", "steps": [{"done": True}], "limit": 2},
        ),
        ('{"arguments": {"path": "a", "limit": "2"}}', {"path": "a", "limit": 2}),
        ('{"name": "read", "parameters": "{\\"Path\\": \\"a\\"}"}', {"path": "a"}),
        (
            "{'path': \"Kim's\", 'all': True, 'limit': None, 'paths': ['a',],}",
            {"path": "Kim's", "all": True, "paths": ["a"]},
        ),
        ('{path: "a", "other": {"deep": (1, None),},}', {"path": "a", "other": {"deep": [1, None]}}),
        ("null", {}),
    ],
)
@any_hold
def test_values_are_repaired(given, wanted, hold):
    outcome = repair(READ, given, hold=hold)
    assert json.dumps(outcome.calls) == json.dumps([("read", wanted)])
    assert outcome.notes


@pytest.mark.parametrize(
    "arguments",
    [
        ' { "path" : "20" ,\n "limit": 1e3, "content": "\\u00e9\\/\\ud83d", "steps": [ ] } ',
        '{"path": "", "start": "", "content": "", "unknown": "", "pages": "1-2"}',
        '{"either": "20", "unknown": "20", "paths": ["20"]}',
        '{"limit": "many", "all": "1", "paths": "{}", "start": "2.5"}',
        '{"path": null, "unknown": null, "limit": 2.5, "either": "2.0"}',
        '{"Path": "b", "path": "a"}',
        '{"Path": "b", "PATH": "a"}',
        '{"arguments": {"path": "a"}, "limit": 2}',
        '{"arguments": {"other": "a"}}',
        '{"name": "another", "arguments": {"path": "a"}}',
    ],
)
@any_hold
def test_the_rest_is_left_byte_for_byte(arguments, hold):
    outcome = repair(READ, arguments, hold=hold)
    assert (outcome.parts[0].arguments, outcome.notes) == (arguments, [])


BROKEN = [
    '{"path": oops!, "limit": "20"}',
    '"text"',
    '{"path": "a"}{"path": "b"}',
    '{"path": "a" "limit": 2}',
    '{"paths": ["a",, "b"]}',
    '{,"path": "a"}',
    r'{"path": "C:\temp\old\notes.txt"}',
]


@pytest.mark.parametrize("arguments", BROKEN)
def test_a_short_broken_call_is_refused_before_any_of_it_is_sent(arguments):
    [failure] = repair(READ, arguments, hold=1024).events
    assert (failure.error.slip, "read" in failure.error.message) == ("broken_call", True)
    assert "oops" not in failure.error.message


@pytest.mark.parametrize("arguments", BROKEN)
def test_a_long_broken_call_never_ends(arguments):
    outcome = repair(READ, arguments, hold=4)
    assert (outcome.parts, outcome.ending) == ([], "failure")


@pytest.mark.parametrize("arguments", BROKEN)
def test_without_recovery_a_broken_call_is_left_for_the_agent_to_refuse(arguments):
    assert repair(READ, arguments).parts[0].arguments == arguments


def test_a_broken_call_that_was_partly_repaired_is_never_passed_on():
    assert repair(READ, r'{"path": "\d+\tail"}').ending == "failure"


def test_a_call_streams_once_it_is_longer_than_what_is_held():
    start = '{"content": "so far'
    assert [sent_so_far(READ, start, hold=hold) for hold in (len(start) + 1, 10)] == ["", start]


@pytest.mark.parametrize(("whole_numbers", "wanted"), [(False, '{"id": 512.0}'), (True, '{"id": 512}')])
def test_a_number_loses_its_point_only_for_a_client_that_needs_it(whole_numbers, wanted):
    outcome = repair(function("poll", id="number"), '{"id": 512.0}', whole_numbers=whole_numbers)
    assert outcome.parts[0].arguments == wanted


@pytest.mark.parametrize("name", ["Read", "re_ad", "read<|channel|>commentary", "functions.read:0", "read</arg_value>"])
def test_a_misspelt_name_is_corrected(name):
    outcome = repair(READ, '{"limit": "2"}', name=name)
    assert (outcome.calls, outcome.events[0].part.name) == ([("read", {"limit": 2})], "read")


@pytest.mark.parametrize("name", ["READ", "reader", "deploy"])
def test_a_name_that_fits_two_tools_or_none_passes(name):
    assert repair(READ, "{}", name=name, others=[function("Read")], hold=1024).calls == [(name, {})]


def test_a_name_with_arguments_in_it_is_a_broken_call():
    [failure] = repair(READ, "{}", name="read<arg_key>path</arg_key><arg_value>a</arg_value>", hold=1024).events
    assert failure.error.slip == "broken_call"


def test_a_call_in_a_namespace_is_fitted_to_its_own_tool():
    own = replace(function("read", limit="string", all="boolean"), namespace=Namespace("db"))
    call = ToolCall("a", "read", '{"limit": "2", "all": "true"}', namespace="db")
    offered = {"read": READ, "db__read": own}
    outcome = Outcome(
        lambda send, notes: ArgumentRepair(send, offered=offered, notes=notes), [*part_events(0, call), Finish("stop")]
    )
    assert outcome.calls == [("read", {"limit": "2", "all": True})]


def test_held_calls_keep_their_order():
    first, second = (part_events(at, ToolCall(str(at), "read", f'{{"limit": {at}}}')) for at in (0, 1))
    outcome = repair_events(READ, [first[0], *second, *first[1:], Finish("stop")], hold=1024)
    assert outcome.calls == [("read", {"limit": 0}), ("read", {"limit": 1})]


@pytest.mark.parametrize(("hold", "ending"), [(1024, "tool_calls"), (0, "failure")])
def test_an_abandoned_call_fails_the_reply_only_if_it_was_sent(hold, ending):
    abandoned, right = (part_events(at, ToolCall("a", "read", f'{{"limit": {at}}}')) for at in (0, 1))
    outcome = repair_events(READ, [*abandoned[:-1], *right, Finish("stop")], hold=hold)
    assert (outcome.calls, outcome.ending) == ([("read", {"limit": 1})], ending)
    assert sum(isinstance(event, PartStart) for event in outcome.events) == (1 if hold else 2)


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


PATCH = "*** Begin Patch\n*** Delete File: a\n*** End Patch"
tempting = st.sampled_from(["", "1", "true", "null", "[]", "{}", r"C:\temp", f"```\n{PATCH}\n```", json.dumps([PATCH])])
keys = st.sampled_from(["a", "A", "a_b", "aB", "name", "arguments", "input", "é"])
scalars = st.one_of(
    st.tuples(st.just({"type": "string"}), tempting | st.text(max_size=6)),
    st.tuples(st.just({"type": "integer"}), st.integers()),
    st.tuples(st.just({"type": "number"}), st.sampled_from([2.0, 1e100, -0.5, 3])),
    st.tuples(st.just({"type": ["boolean", "null"]}), st.none() | st.booleans()),
    st.tuples(st.just({}), json_values),
)


def objects_of(inner):
    """Each strategy gives a schema and a value that is valid by it."""

    def declared(members):
        return {"type": "object", "properties": {key: schema for key, (schema, _) in members.items()}}

    def values(members):
        return {key: value for key, (_, value) in members.items()}

    def mapping(key, one):
        return {"type": "object", "additionalProperties": one[0]}, {key: one[1]}

    def by_pattern(one):
        return {"patternProperties": {"^x": one[0]}, "additionalProperties": {"type": "integer"}}, {"x1": one[1]}

    members = st.dictionaries(keys, inner, max_size=3).map(lambda found: (declared(found), values(found)))
    return members | st.builds(mapping, keys, inner) | inner.map(by_pattern)


def containers(inner):
    arrays = inner.map(lambda one: ({"type": "array", "items": one[0]}, [one[1]] * 2))
    return objects_of(inner) | arrays


def unions(inner):
    return st.tuples(inner, inner).map(lambda two: ({"anyOf": [two[0][0], two[1][0]]}, two[1][1]))


typed_values = st.recursive(scalars, lambda inner: containers(inner) | unions(inner), max_leaves=6)


@quick
@given(objects_of(typed_values), st.booleans(), st.sampled_from([None, 1]), st.sampled_from([0, 8, 1024]))
def test_valid_arguments_pass_byte_for_byte(typed, ascii_only, indent, hold):
    schema, value = typed
    tool = Tool("patch_file", schema=Raw(json.dumps(schema).encode()))
    arguments = json.dumps(value, ensure_ascii=ascii_only, indent=indent)
    assert fits_schema(value, tool)
    outcome = repair(tool, arguments, hold=hold)
    assert (outcome.parts[0].arguments, outcome.notes) == (arguments, [])


@quick
@given(st.text("{}[]\"':,\\ a1\n", max_size=14).map('{{"path": {}}}'.format))
def test_what_is_checked_ends_as_an_object_or_not_at_all(arguments):
    outcome = repair(READ, arguments, hold=1024)
    assert outcome.ending == "failure" or isinstance(outcome.calls[0][1], dict)


@quick
@given(st.dictionaries(st.sampled_from(["pages", "limit", "steps", "all"]), json_values | json_values.map(json.dumps)))
def test_repaired_arguments_are_json_that_needs_no_more(value):
    repaired = repair(READ, json.dumps(value)).parts[0].arguments
    assert json.loads(repaired).keys() <= value.keys()
    assert repair(READ, repaired).parts[0].arguments == repaired


simple_values = st.sampled_from(["", " ", "a", "20", "true", "[]", "fast", 0, -3, 10**30, 2.0, True, None])


@quick
@given(st.dictionaries(st.sampled_from([*json.loads(bytes(READ.schema))["properties"], "Path", "args"]), simple_values))
def test_a_call_that_is_held_whole_is_repaired_like_one_that_streams(value):
    held, streamed = (repair(READ, json.dumps(value), hold=hold, whole_numbers=True) for hold in (1024, 1))
    assert (held.parts, held.codes) == (streamed.parts, streamed.codes)
