"""What the gateway costs, on Linux. Every reply is checked, and a wrong one gives no figure."""

import argparse
import contextlib
import dataclasses
import json
import resource
import sys

from rich.console import Console

from bench import peers, report
from bench.gateways import OURS, Gateway, toolbridge
from bench.run import Run
from bench.upstream import Upstream
from bench.workloads import GROUPS


def parse_arguments() -> argparse.Namespace:
    listing = "".join(f"\n  {name:10}{module.__doc__.splitlines()[0]}" for name, module in GROUPS.items())
    parser = argparse.ArgumentParser(
        "python -m bench",
        description=__doc__,
        epilog="workloads:" + listing,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("workloads", nargs="*", metavar="WORKLOAD", help="all of them, if none is named")
    peers_help = f"also measure these, installing them in {peers.CACHE}"
    parser.add_argument("--peers", nargs="+", choices=peers.PEERS, default=[], help=peers_help)
    parser.add_argument("--rounds", type=int, default=3, help="a figure is the median of this many (default: 3)")
    parser.add_argument("--json", action="store_true", help="print JSON in place of the table")
    options = parser.parse_args()
    if unknown := [name for name in options.workloads if name not in GROUPS]:
        parser.error(f"there is no workload {unknown[0]!r}; choose from {', '.join(GROUPS)}")
    if options.rounds < 1:
        parser.error("--rounds must be at least 1")
    if sys.platform != "linux":
        parser.error("the benchmark needs Linux, for its CPU clocks")
    return options


def main() -> int:
    options = parse_arguments()
    if options.peers:
        peers.isolate(options.peers)
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))

    upstream = Upstream()
    setups = {OURS: toolbridge} | {name: peers.PEERS[name].setup for name in options.peers}
    groups = {name: [] for name in options.workloads or GROUPS}
    with contextlib.ExitStack() as stack:
        gateways = [stack.enter_context(Gateway(name, setup, upstream.url)) for name, setup in setups.items()]
        run = Run(upstream, setups, gateways, options.rounds)
        for name, figures in groups.items():
            for figure in GROUPS[name].measure(run):
                print(f"{name}: {figure.label}", file=sys.stderr)
                figures.append(figure)

    if options.json:
        print(json.dumps(groups, default=dataclasses.asdict, indent=2))
    else:
        Console(width=None if sys.stdout.isatty() else 200).print(report.table(groups, list(setups)))
    return any(figure.values[OURS] is None for figures in groups.values() for figure in figures)


if __name__ == "__main__":
    sys.exit(main())
