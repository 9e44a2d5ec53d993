"""A leaked call of 100 KB and of 1 MB in each dialect, in pieces the size of a token.

These go straight to the scanner: a gateway joins the deltas of one read, and the scanner would get large pieces.
"""

import statistics
import sys
import time
from collections.abc import Iterator
from random import Random

from msgspec import Raw

from bench import content
from bench.gateways import OURS
from bench.replies import WrongReply
from bench.run import Figure, Run
from tests.support.leaks import DIALECTS, leak
from toolbridge.conversation.events import Reply
from toolbridge.conversation.parts import ToolCall
from toolbridge.conversation.request import Tool
from toolbridge.dialects.scanner import Scanner
from toolbridge.jsontext import decode

_PIECE = 4
_TOOL = Tool("write_file", schema=Raw(b'{"type": "object", "properties": {"text": {"type": "string"}}}'))


def measure(run: Run) -> Iterator[Figure]:
    for dialect in DIALECTS:
        try:
            rounds = [_round(dialect, Random(number)) for number in range(run.rounds)]
            short, long, growth = map(statistics.median, zip(*rounds, strict=True))
        except WrongReply as error:
            print(f"  {error}", file=sys.stderr)
            short = long = growth = None
        yield Figure(f"{dialect}, 100 KB", "ms CPU", {OURS: short})
        yield Figure(f"{dialect}, 1 MB", "ms CPU", {OURS: long})
        yield Figure(f"{dialect}, 1 MB ÷ 100 KB", "ratio", {OURS: growth}, limit=12)


def _round(dialect: str, rng: Random) -> tuple[float, float, float]:
    """The long call is the short one ten times over, and is timed between short ones: the machine's speed drifts."""
    text = content.code(rng, 100_000).strip()
    times = [_scan(dialect, text * repeats) for repeats in (1, 1, 1, 10, 1, 1, 1)]
    long = times.pop(3)
    short = statistics.mean(times)
    return short, long, long / short


def _scan(dialect: str, text: str) -> float:
    markup = leak(dialect, _TOOL.name, text=text)
    pieces = [markup[at : at + _PIECE] for at in range(0, len(markup), _PIECE)]
    reply = Reply()
    began = time.process_time()
    scanner = Scanner(reply.send, {_TOOL.name: _TOOL}, parser=dialect)
    for piece in pieces:
        scanner.feed(piece)
    scanner.close()
    spent = time.process_time() - began
    if [decode(part.arguments) for part in reply.parts if isinstance(part, ToolCall)] != [{"text": text}]:
        raise WrongReply(f"{dialect} does not give the call back as it was written")
    return 1000 * spent
