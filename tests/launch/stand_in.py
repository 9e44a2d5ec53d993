"""Stands in for an agent. It prints how it was started, then does what each of its `do:` arguments says."""

import json
import os
import signal
import sys
import urllib.request
from pathlib import Path

BUNDLED = [
    {"slug": "new", "tool_mode": "code_mode_only", "base_instructions": "Write JavaScript."},
    {"slug": "old", "base_instructions": "The installed prompt."},
]


def ask(model):
    """As Claude Code's variables say."""
    body = json.dumps({"model": model, "max_tokens": 9, "messages": [{"role": "user", "content": "hi"}]})
    headers = {"x-api-key": os.environ["ANTHROPIC_AUTH_TOKEN"], "content-type": "application/json"}
    request = urllib.request.Request(os.environ["ANTHROPIC_BASE_URL"] + "/v1/messages", body.encode(), headers)
    with urllib.request.urlopen(request) as response:
        print("answer", json.load(response)["content"][0]["text"], flush=True)


def serve():
    """Reports signals, and takes a line of input for the next thing to do."""
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, lambda number, _: os.write(1, f"got {signal.Signals(number).name}\n".encode()))
    print("ready", flush=True)
    for line in sys.stdin:
        do(*line.split())


def do(action, *values):
    actions = {
        "ask": ask,
        "serve": serve,
        "exit": lambda code: sys.exit(int(code)),
        "raise": lambda name: signal.raise_signal(signal.Signals[name]),
    }
    actions[action](*values)


if sys.argv[1:] == ["debug", "models", "--bundled"]:
    sys.exit(print(json.dumps({"models": BUNDLED})))
files = {file.name: file.read_text() for file in Path(os.environ["TMPDIR"]).rglob("*") if file.is_file()}
print(json.dumps({"arguments": sys.argv[1:], "env": dict(os.environ), "files": files}), flush=True)
for argument in sys.argv[1:]:
    if argument.startswith("do:"):
        do(*argument.split(":")[1:])
