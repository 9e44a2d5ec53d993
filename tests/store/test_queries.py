import time

import pytest

from tests.store.making import a_call
from toolbridge.conversation.events import Usage
from toolbridge.conversation.notes import Note
from toolbridge.store import queries
from toolbridge.store.errors import StoreError
from toolbridge.store.queries import Filter, Follower, Period, Totals
from toolbridge.store.records import Attempt

HOUR = 3600
START = (time.time() // HOUR - 48) * HOUR
DOWN = Attempt("glm", "gpu", "openai-chat", "", 503, 1, "busy")
UP = Attempt("gpt", "relay", "openai-responses", "", 200, 1)
FELL_BACK = {"attempts": [DOWN, UP], "notes": [Note("repair", "failover", "glm failed, so gpt was tried")]}


@pytest.fixture(autouse=True)
def _calls(record):
    served = {"conversation": "one", "route": "codex/*", "model": "gpt", "usage": Usage(10, 30, 0, 5), "cost": 0.25}
    record(
        [
            a_call(id="aa1", started=START + 1, first_token_seconds=1, attempts=[UP], **served),
            a_call(id="aa2", started=START + 2, first_token_seconds=3, **FELL_BACK, **served),
            a_call(id="b", started=START + 24 * HOUR, conversation="two", key="ann", status=503, attempts=[DOWN]),
            a_call(id="c", started=START + 24 * HOUR + 1, agent="claude", status=499),
        ]
    )


@pytest.mark.parametrize(
    ("where", "ids"),
    [
        (Filter(), "c b aa2 aa1"),
        (Filter(agent="claude"), "c"),
        (Filter(model="gpt", before=START + 2), "aa1"),
        (Filter(key="ann"), "b"),
        (Filter(failed=True), "b"),
        (Filter(conversation="one", since=START + 2), "aa2"),
        (Filter(agent="' OR 1=1 --\0"), ""),
    ],
)
def test_calls_are_listed_newest_first(database, where, ids):
    assert [call.id for call in queries.list_calls(database, where)] == ids.split()


def test_a_call_is_found_by_the_start_of_its_id(record, database):
    record([a_call(id="def")])
    assert queries.find_call(database, "de").id == "def"
    assert queries.find_call(database, "%") is None
    with pytest.raises(StoreError, match="Several"):
        queries.find_call(database, "aa")


def test_usage_is_added_up(database):
    priced, unpriced = Totals(2, 0, 80, 60, 10, 0.5), Totals(2, 1)
    assert queries.usage(database, ["model"]) == {("glm",): unpriced, ("gpt",): priced}
    days = [time.strftime("%Y-%m-%d", time.localtime(START + hours * HOUR)) for hours in (0, 24)]
    by_day = queries.usage(database, ["day", "provider"])
    assert by_day == {(days[0], "gpu"): priced, (days[1], "gpu"): unpriced}
    periods = [Period(START, priced, 2), Period(START + 24 * HOUR, unpriced, None)]
    assert queries.over_time(database, HOUR, "model") == (periods, {"gpt": priced, "glm": unpriced})
    assert queries.over_time(database, HOUR, "day") == (periods, {days[0]: priced, days[1]: unpriced})


def test_conversations_come_with_their_totals(database):
    found = [(each.latest.id, each.started, each.totals.calls) for each in queries.conversations(database)]
    assert found == [("b", START + 24 * HOUR, 1), ("aa2", START + 1, 2)]


def test_health_counts_the_attempts_that_a_fallback_hid(database):
    providers, routes = queries.provider_health(database), queries.route_health(database)
    assert [(p.requests, p.failed, p.working, p.last_error) for p in (providers["gpu"], providers["relay"])] == [
        (2, 2, False, "busy"),
        (2, 0, True, ""),
    ]
    assert [(name, r.requests, r.failed, r.fell_back) for name, r in routes.items()] == [("codex/*", 2, 0, 1)]


def test_a_follower_gets_each_new_call_once(record, database):
    follower = Follower(database)
    assert follower.poll() == []
    for _ in range(2):
        record(calls := [a_call(), a_call(started=START)])
        assert (follower.poll(), follower.poll()) == (calls, [])
