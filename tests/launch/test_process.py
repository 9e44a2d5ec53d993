"""Signals, the terminal and the exit code."""

import os
import pty
import shutil
import signal
import subprocess

import pytest

from tests.support.command import EXECUTABLE

CLAUDE = ["claude", "--model", "glm-chat", "--"]


@pytest.mark.parametrize(("action", "code"), [("exit:7", 7), ("raise:SIGTERM", -15), ("raise:SIGKILL", -9)])
def test_the_launcher_ends_as_the_agent_did(launch, action, code):
    assert launch(*CLAUDE, f"do:{action}", check=False).code == code


@pytest.mark.usefixtures("launch")
def test_signals_reach_the_agent_and_spare_the_gateway(toolbridge):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    process = toolbridge.start(*CLAUDE, "do:serve", start_new_session=True, **pipes)
    process.stdout.readline()
    assert process.stdout.readline() == "ready\n"
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        process.send_signal(number)
        assert process.stdout.readline() == f"got {number.name}\n"
    assert process.communicate("ask glm-chat\n")[0] == "answer glm-chat\n"
    assert process.returncode == 0


class Terminal:
    """An interactive shell, with job control."""

    def __init__(self, env):
        self._device, other_end = pty.openpty()
        shell = [shutil.which("setsid"), "--ctty", shutil.which("bash"), "--norc", "--noediting", "-i"]
        streams = dict.fromkeys(("stdin", "stdout", "stderr"), other_end)
        self._shell = subprocess.Popen(shell, env=env | {"PS1": "prompt>"}, **streams)
        os.close(other_end)
        self.shown = ""

    def type(self, keys, until):
        start = len(self.shown)
        os.write(self._device, keys.encode())
        while until not in self.shown[start:]:
            self.shown += os.read(self._device, 65536).decode()

    def close(self):
        os.close(self._device)
        self._shell.kill()
        self._shell.wait()


@pytest.mark.skipif(not shutil.which("setsid"), reason="needs setsid, to give a shell a terminal")
@pytest.mark.usefixtures("launch")
@pytest.mark.parametrize("suspend", ["\x1a", "raise SIGSTOP\n"], ids=["ctrl-z", "by-itself"])
def test_in_a_terminal(toolbridge, request, suspend):
    terminal = Terminal(toolbridge.env)
    request.addfinalizer(terminal.close)
    terminal.type(f"{EXECUTABLE} {' '.join(CLAUDE)} do:serve\n", until="ready")
    terminal.type("\x03", until="got SIGINT")
    for _ in range(2):
        terminal.type(suspend, until="prompt>")
        terminal.type("fg\n", until="do:serve")
        terminal.type("ask chat\n", until="answer chat")
    terminal.type("exit 3\n", until="prompt>")
    terminal.type("echo code $?\n", until="code 3")
    assert terminal.shown.count("got SIGINT") == 1
