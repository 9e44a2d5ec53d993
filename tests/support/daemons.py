"""Other people's servers on loopback, such as PostgreSQL and nginx, from the programs that the machine has."""

import os
import shutil
import signal
import subprocess
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

import pytest

from tests.support.command import free_port, is_listening

_PLACES = [os.environ.get("PATH", ""), "/usr/sbin", *map(str, sorted(Path("/usr/lib/postgresql").glob("*/bin")))]


def program(name, package):
    if found := shutil.which(name, path=os.pathsep.join(_PLACES)):
        return found
    give_up = pytest.fail if os.environ.get("CI") == "true" else pytest.skip
    return give_up(f"{name} is missing: install the package {package}")


@contextmanager
def running(command, is_ready, **options):
    with tempfile.TemporaryFile("w+") as log, subprocess.Popen(command, stdout=log, stderr=log, **options) as process:
        try:
            while not is_ready():
                if process.poll() is not None:
                    log.seek(0)
                    pytest.fail(f"{command[0]} did not start:\n{log.read()}")
                time.sleep(0.02)
            yield
        finally:
            process.send_signal(signal.SIGINT)  # to each of them, a quick and orderly stop


@contextmanager
def postgresql():
    """Gives the URL of an empty database. PostgreSQL refuses to run as root, so root runs it as nobody."""
    programs = Path(program("initdb", "postgresql")).resolve().parent
    with tempfile.TemporaryDirectory(prefix="toolbridge-postgresql-") as folder:
        options = {"cwd": folder}
        if os.getuid() == 0:
            shutil.chown(folder, "nobody")
            options["user"] = "nobody"
        initdb = [programs / "initdb", "-D", "data", "-U", "toolbridge", "-A", "trust", "-E", "UTF8", "--no-sync"]
        subprocess.run([*initdb, "--no-locale"], check=True, stdout=subprocess.DEVNULL, **options)
        port = str(free_port())
        url = f"postgresql://toolbridge@127.0.0.1:{port}/postgres"
        server = [programs / "postgres", "-D", "data", "-h", "127.0.0.1", "-p", port, "-k", "", "-F"]
        with running(server, lambda: not subprocess.call([programs / "pg_isready", "-q", "-d", url]), **options):
            yield url


@contextmanager
def nginx(folder, site, port):
    """Serves `site`, the text of a file in conf.d, which listens on `port`."""
    kinds = ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
    scratch = "".join(f"{kind}_temp_path {kind};\n" for kind in kinds)
    main = "daemon off;\nmaster_process off;\npid nginx.pid;\nevents {}\n"
    (folder / "nginx.conf").write_text(f"{main}http {{\naccess_log off;\n{scratch}{site}}}\n")

    command = [program("nginx", "nginx"), "-p", folder, "-c", "nginx.conf", "-e", "stderr"]
    with running(command, lambda: is_listening(port)):
        yield
