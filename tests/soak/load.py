"""Many clients at once, and an upstream that does to each request what its text says."""

import asyncio
import json
import re
from collections import Counter

import aiohttp

from tests.support.endpoint import PATHS, plain
from tests.support.upstream import APIS, After, Edited, Failure, Reply, Reset, Text, paused_before

FAULTS = ("reset", "stall", "throttle", "cut", "hang-up")
# A stall has models of its own, so that a short timeout cannot hit a healthy request on a busy machine.
CONFIG = "".join(
    f'[models.{kind}-{api}]\nprovider = "{provider}"\nretry_budget = 0.4\n{more}\n'
    for api, provider in zip(APIS, ("chat", "relay", "claude", "google"), strict=True)
    for kind, more in (("patient", ""), ("hasty", "first_byte_timeout = 0.5\nidle_timeout = 0.5"))
)
_ERRORS = {"reset": 502, "stall": 504, "throttle": 429, "cut": 502}
_GOOD_ENDING = re.compile(rb'data: \[DONE\]|"response\.completed"|"message_stop"|"finishReason":"STOP"')
_BAD_ENDING = re.compile(rb'"error":\{|"finishReason":"OTHER"')


class Script:
    """Each reply repeats its request's name, so one that reaches the wrong client shows."""

    def __init__(self):
        self.release = asyncio.Event()

    def __call__(self, request):
        name, fault = re.search(r"(client-\d+-), ([\w-]+)", request.raw.decode()).groups()
        reply = Reply(Text(f"{name:16}{'and so on, and on' * 4:80}THE END"), piece=16)
        forever = asyncio.Event().wait
        match fault:
            case "reset":
                return Reset()
            case "throttle":
                return Failure(429, {"error": {"message": f"slow down, {name}"}}, {"retry-after": "1"})
            case "stall" | "hang-up":
                return paused_before("THE END", forever, reply) if request.stream else After(forever, reply)
            case "cut":
                return Edited(reply, _up_to_the_last_words)
            case "held":
                return paused_before("THE END", self.release.wait, reply)
        return reply


def _up_to_the_last_words(events):
    return events[: next(at for at, event in enumerate(events) if "THE END" in json.dumps(event))]


class Clients:
    def __init__(self, session, served, script):
        self._session, self._served, self._script = session, served, script
        self.outcomes = Counter()

    async def hold_streams(self, count, while_open):
        """So many streams that have all begun before any may end."""
        self._script.release.clear()
        begun = asyncio.Semaphore(0)
        async with asyncio.TaskGroup() as group:
            for number in range(count):
                group.create_task(self._ask(number, "held", True, begun.release))
            for _ in range(count):
                await begun.acquire()
            while_open()
            self._script.release.set()

    async def ask_many(self, numbers, at_once):
        """Every tenth request has a fault. The faults, the pairs of protocols and streaming all combine."""
        numbers = iter(numbers)

        async def work():
            for number in numbers:
                fault = FAULTS[number // 10 % 5] if number % 10 == number // 50 % 10 else "none"
                await self._ask(number, fault, fault == "cut" or number % 3 != 0)

        async with asyncio.TaskGroup() as group:
            for _ in range(at_once):
                group.create_task(work())

    async def _ask(self, number, fault, stream, on_begun=lambda: None):
        name, api = f"client-{number}-", APIS[number % 4]
        model = f"{'hasty' if fault == 'stall' else 'patient'}-{APIS[number // 4 % 4]}"
        body, path = plain(api, model, f"{name}, {fault}"), PATHS.get(api)
        if api == "gemini":
            path = (
                f"/v1beta/models/{body.pop('model')}:{'streamGenerateContent?alt=sse' if stream else 'generateContent'}"
            )
        else:
            body["stream"] = stream
        posting = self._session.post(self._served.url + path, json=body, headers={"x-api-key": self._served.key})
        if fault == "hang-up":
            await _hang_up(posting, stream)
        else:
            async with posting as response:
                data = b""
                async for chunk in response.content.iter_any():
                    if name.encode() not in data and name.encode() in data + chunk:
                        on_begun()
                    data += chunk
            _check(name.encode(), fault, stream, response, data)
        self.outcomes[fault] += 1


async def _hang_up(posting, stream):
    try:
        async with asyncio.timeout(None if stream else 0.1), posting as response:
            assert stream, "a reply came that the upstream never gave"
            await response.content.readany()
            response.close()
    except TimeoutError:
        pass


def _check(name, fault, stream, response, data):
    told = f"{name} ({fault}) got {response.status} {data}"
    assert set(re.findall(rb"client-\d+-", data)) <= {name}, told
    if fault not in _ERRORS:
        assert response.status == 200 and name in data and b"THE END" in data and not _BAD_ENDING.search(data), told
        assert not stream or len(_GOOD_ENDING.findall(data)) == 1, told
    elif response.status == 200:
        assert stream and _BAD_ENDING.search(data) and not _GOOD_ENDING.search(data), told
    else:
        assert response.status == _ERRORS[fault] and json.loads(data)["error"]["message"], told
        assert fault != "throttle" or response.headers["retry-after"] == "1", told


def session():
    return aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0), timeout=aiohttp.ClientTimeout(total=None))
