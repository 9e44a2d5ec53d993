"""Tool loops with a real model whose server leaks its calls as text. README.md says how to switch them on."""

import os
import urllib.request
from pathlib import Path

import pytest

from tests.support.command import free_port
from tests.support.daemons import running

MODEL = os.environ.get("TOOLBRIDGE_TEST_GGUF")
PATIENCE = 600  # seconds; one CPU thread writes a few tokens in each
READ_FILE = {"type": "object", "properties": {"path": {"type": "string"}}, "required": ["path"]}

pytestmark = [pytest.mark.skipif(not MODEL, reason="TOOLBRIDGE_TEST_GGUF is not set"), pytest.mark.timeout(PATIENCE)]


@pytest.fixture(scope="module")
def llama_url():
    port = free_port()
    command = [
        *("llama-server", "--model", MODEL, "--alias", "smol", "--host", "127.0.0.1", "--port", str(port)),
        *("--offline", "--threads", "1", "--parallel", "1", "--ctx-size", "4096", "--temp", "0"),
        *("--chat-template-file", Path(__file__).with_name("chatml-tools.jinja"), "--skip-chat-parsing"),
    ]
    one_thread = os.environ | {"OMP_NUM_THREADS": "1", "MKL_NUM_THREADS": "1"}
    with running(command, lambda: is_ready(port), env=one_thread):
        yield f"http://127.0.0.1:{port}/v1"


def is_ready(port):
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    try:
        direct.open(f"http://127.0.0.1:{port}/health").close()
    except OSError:
        return False
    return True


@pytest.mark.parametrize("api", ["chat", "responses", "messages"])
def test_an_sdk_finishes_a_tool_loop(toolbridge, llama_url, api):
    gateway = toolbridge.serve("--base-url", llama_url)
    agent = gateway.agent(api, "smol", tools={"read_file": READ_FILE})
    agent.sdk = agent.sdk.with_options(timeout=PATIENCE)

    first = agent.say("Which word is in note.txt? Use read_file.").turn()
    [(name, arguments)] = first.calls
    assert (name, first.stop) == ("read_file", "tools")
    assert arguments["path"].endswith("note.txt")
    assert "tool_call" not in first.text

    agent.give(first.ids[0], "marmalade")
    second = agent.turn()
    assert (second.calls, second.stop) == ([], "done")
    assert "marmalade" in second.text.lower()

    gateway.stop()
    assert "call_lifted" in gateway.log.read_text()
