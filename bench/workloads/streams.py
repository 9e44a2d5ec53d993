"""A thousand streams at once."""

import asyncio
from collections.abc import Iterator

import uvloop

from bench.gateways import Gateway
from bench.run import Figure, Run
from bench.traffic import Exchange, Request, Work, checked, converse, tokens


def measure(run: Run) -> Iterator[Figure]:
    work = Work("responses", "chat", tokens(50, pause=0.1), agents=1000, requests=1)
    cpu, slowest, memory = run.take_turns(work, _crowd, figures=3)
    yield Figure("1,000 streams of 50 tokens, each", "ms CPU", cpu)
    yield Figure("the slowest of them (the upstream takes 5.3 s)", "s", slowest)
    yield Figure("peak memory", "MB", memory)


def _crowd(gateway: Gateway, agents: list[list[Request]]) -> list[float]:
    sizes = []

    async def watch() -> list[Exchange]:
        streams = asyncio.create_task(converse(gateway, agents))
        while not streams.done():
            await asyncio.wait([streams], timeout=0.5)
            sizes.append(gateway.megabytes())
        return streams.result()

    before = gateway.cpu_seconds()
    exchanges = checked(uvloop.run(watch()))
    cpu = 1000 * (gateway.settled_cpu_seconds() - before) / len(exchanges)
    return [cpu, max(exchange.seconds for exchange in exchanges), max(sizes)]
