"""Launches in which a stand-in takes the place of each agent."""

import json
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

from tests.support.upstream import Reply, Text
from toolbridge.launch.registry import AGENTS


@pytest.fixture
def launch(toolbridge, upstream):
    """`launch(*arguments)` tells how the agent was started: its `arguments`, its `env` and the `files` made for it."""
    commands, scratch = toolbridge.folder / "bin", toolbridge.folder / "scratch"
    commands.mkdir()
    scratch.mkdir()
    for name in AGENTS:
        (commands / name).write_text(f"#!{sys.executable} -IS\n{Path(__file__).with_name('stand_in.py').read_text()}")
        (commands / name).chmod(0o755)
    toolbridge.env |= {"PATH": str(commands), "TMPDIR": str(scratch)}
    toolbridge.furnish(upstream)
    upstream.will(lambda seen: Reply(Text(seen.model)))

    def start(*arguments, **options):
        done = toolbridge(*arguments, **options)
        assert not list(scratch.iterdir()), "a file that may hold a key was left behind"
        report, *lines = done.stdout.splitlines()
        answers = [line.removeprefix("answer ") for line in lines]
        return SimpleNamespace(**json.loads(report), answers=answers, stderr=done.stderr, code=done.returncode)

    return start
