"""The real `toolbridge` command, in a scratch home."""

import os
import socket
import subprocess
import sys
import time
from pathlib import Path

from dotenv import dotenv_values

from tests.support.endpoint import Endpoint
from tests.support.gateway import furnish

EXECUTABLE = Path(sys.executable).with_name("toolbridge")


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


class Served(Endpoint):
    """A `toolbridge serve` process. `log` is the file that has all it printed."""

    def __init__(self, url, key, process, log):
        super().__init__(url, key)
        self.process, self.log = process, log

    def stop(self):
        self.process.terminate()
        return self.process.wait(60)


class Command:
    """`home` is TOOLBRIDGE_HOME, and starts empty. `env` is the whole environment of each run."""

    def __init__(self, folder):
        self.folder, self.home = folder, folder / "toolbridge"
        (folder / "user").mkdir()
        self.env = {
            "HOME": str(folder / "user"),
            "TOOLBRIDGE_HOME": str(self.home),
            "PATH": os.pathsep.join([str(EXECUTABLE.parent), os.defpath]),
            "LANG": "C.UTF-8",
            "COLUMNS": "160",
        }
        self._processes = []

    def __call__(self, *arguments, env=None, input="", check=True):
        """Run to the end. Unless `check` is off, the command must succeed; it must never print a traceback."""
        done = subprocess.run(**self._how(arguments, env), input=input, capture_output=True, text=True, timeout=100)
        assert "Traceback" not in done.stderr, done.stderr
        assert not check or done.returncode == 0, done.stdout + done.stderr
        return done

    def furnish(self, upstream, extra_toml="", env=None):
        """Write the same config and keys that the `gateway` fixture has."""
        furnish(self.home, upstream.url, extra_toml, env)

    def start(self, *arguments, env=None, **options):
        """Start a process that is killed, if need be, when the test ends. `options` are Popen's."""
        self._processes.append(subprocess.Popen(**self._how(arguments, env), **options))
        return self._processes[-1]

    def serve(self, *arguments, env=None):
        """Run `toolbridge serve` on a free port, and wait until it listens."""
        port = free_port()
        log = self.folder / f"serve-{port}.log"
        with log.open("w") as output:
            process = self.start("serve", "--port", port, *arguments, env=env, stdout=output, stderr=output)
        while not is_listening(port):
            assert process.poll() is None, log.read_text()
            time.sleep(0.02)
        key = (dotenv_values(self.home / "env") | self.env | (env or {})).get("TOOLBRIDGE_KEY")
        return Served(f"http://127.0.0.1:{port}", key, process, log)

    def close(self):
        for process in self._processes:
            process.kill()
            process.wait()

    def _how(self, arguments, env):
        return {"args": [EXECUTABLE, *map(str, arguments)], "env": self.env | (env or {}), "cwd": self.folder}
