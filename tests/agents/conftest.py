"""Real agents, with a scratch home and no inherited variables, where nothing but loopback can be reached."""

import os
import socket
from pathlib import Path

import pytest

# What would otherwise wait for a network, or for an answer from a user.
UNATTENDED = {
    "DO_NOT_TRACK": "1",
    "HERMES_DISABLE_LAZY_INSTALLS": "1",
    "TIRITH_ENABLED": "0",
    "OPENCODE_DISABLE_MODELS_FETCH": "1",
    "GEMINI_CLI_TRUST_WORKSPACE": "true",
    "SHELL": "/bin/bash",
}


@pytest.fixture(autouse=True)
def _real_agents(request):
    if not (folders := os.environ.get("AGENTS_PATH")):
        pytest.skip("AGENTS_PATH does not name the agents' folders; docs/testing.md has the command")
    assert [name for _, name in socket.if_nameindex()] == ["lo"], "real agents run only where there is only loopback"
    toolbridge = request.getfixturevalue("toolbridge")
    toolbridge.env |= UNATTENDED | {"PATH": f"{folders}:{toolbridge.env['PATH']}"}
    toolbridge.furnish(request.getfixturevalue("upstream"))


@pytest.fixture
def put(toolbridge):
    """`put(name, text)` writes a file into the user's home. The test fails if the file then changes."""
    written = {}

    def write(name, text):
        path = Path(toolbridge.env["HOME"], name)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
        written[path] = text
        return path

    yield write
    assert {path: path.read_text() for path in written} == written
