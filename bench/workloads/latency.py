"""The time that a gateway adds, against asking the upstream directly."""

import statistics
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from random import Random

from bench.gateways import Gateway
from bench.run import Figure, Run
from bench.traffic import Request, Server, Work, history, send, small


def measure(run: Run) -> Iterator[Figure]:
    for label, work in (
        ("small request", small("chat", "responses")),
        ("430 KB history", history("responses", "chat")),
    ):
        alone = replace(work, agents=1, requests=40)
        [added] = run.take_turns(alone, partial(_added, run, alone))
        yield Figure(f"{label}, {work.api} to {work.model}", "ms added", added)


def _added(run: Run, work: Work, gateway: Gateway, agents: list[list[Request]]) -> list[float]:
    direct = _median(run.upstream, replace(work, api=work.model).make(Random(0)))
    through = _median(gateway, agents)
    gateway.settled_cpu_seconds()
    return [through - direct]


def _median(server: Server, agents: list[list[Request]]) -> float:
    return 1000 * statistics.median(exchange.seconds for exchange in send(server, agents))
