"""One run of the benchmark: what a workload has to measure with, and the figures that it gives."""

import statistics
import sys
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from random import Random

import aiohttp

from bench.gateways import OURS, Gateway, Setup
from bench.replies import WrongReply
from bench.traffic import Request, Work, send
from bench.upstream import Upstream

Values = dict[str, float | None]  # by gateway; None if it failed


@dataclass
class Figure:
    """Less is better."""

    label: str
    unit: str
    values: Values
    limit: float | None = None  # the most that toolbridge may take
    lead: float | None = None  # how many times less than the best peer it must take


@dataclass
class Run:
    upstream: Upstream
    setups: dict[str, Setup]
    gateways: list[Gateway]
    rounds: int

    @property
    def ours(self) -> list[Gateway]:
        return [gateway for gateway in self.gateways if gateway.name == OURS]

    def new_gateway(self, name: str = OURS) -> Gateway:
        return Gateway(name, self.setups[name], self.upstream.url)

    def cpu(self, work: Work, gateways: Iterable[Gateway] | None = None) -> Values:
        """Milliseconds of CPU for one request."""

        def measure(gateway: Gateway, agents: list[list[Request]]) -> list[float]:
            before = gateway.cpu_seconds()
            count = len(send(gateway, agents))
            return [1000 * (gateway.settled_cpu_seconds() - before) / count]

        [values] = self.take_turns(work, measure, gateways=gateways)
        return values

    def take_turns(
        self,
        work: Work,
        measure: Callable[[Gateway, list[list[Request]]], list[float]],
        figures: int = 1,
        gateways: Iterable[Gateway] | None = None,
    ) -> list[Values]:
        """The median round for each of a measure's figures, after a round of warming up.

        In a round the gateways get the same requests, one gateway after another, so that a busy moment of the machine
        hits them alike. No round repeats another's requests, so no gateway gains from having seen them.
        """
        self.upstream.learn(work.script)
        able = list(gateways or self.gateways)
        samples: dict[str, list[list[float]]] = {gateway.name: [] for gateway in able}
        for number in range(self.rounds + 1):
            agents = work.make(Random(f"{work.api} {work.model} {work.script.name} {work.agents} {number}"))
            for gateway in list(able):
                try:
                    samples[gateway.name].append(measure(gateway, agents))
                except (WrongReply, aiohttp.ClientError, TimeoutError) as error:
                    print(f"  {gateway.name} fails {work.api} to {work.model}: {error!r}", file=sys.stderr)
                    able.remove(gateway)
                    samples[gateway.name].clear()
        return [
            {name: statistics.median(row[at] for row in rows[1:]) if rows else None for name, rows in samples.items()}
            for at in range(figures)
        ]
