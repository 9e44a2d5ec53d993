"""How soon `serve` and `--help` answer, and in how much memory."""

import time
from collections.abc import Iterator
from dataclasses import replace

from bench.gateways import Gateway
from bench.run import Figure, Run
from bench.traffic import Request, send, small


def measure(run: Run) -> Iterator[Figure]:
    def start(running: Gateway, agents: list[list[Request]]) -> list[float]:
        with run.new_gateway(running.name) as gateway:
            listening = time.perf_counter() - gateway.started
            [first] = send(gateway, agents)
            gateway.settled_cpu_seconds()
            memory = gateway.megabytes()
            began = time.perf_counter()
            gateway.run("--help")
            return [listening, first.arrivals[-1] - gateway.started, memory, time.perf_counter() - began]

    work = replace(small("chat", "responses"), agents=1, requests=1)
    listening, answered, memory, helped = run.take_turns(work, start, figures=4)
    yield Figure("serve listens, in a new home", "s", listening, limit=0.6)
    yield Figure("serve has answered its first request", "s", answered)
    yield Figure("memory after that request", "MB", memory, limit=90)
    yield Figure("--help", "s", helped, limit=0.2)
