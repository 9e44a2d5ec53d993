import subprocess
import sys
from importlib.metadata import version

from toolbridge.display import visible


def test_version(toolbridge):
    assert toolbridge("--version").stdout == f"toolbridge {version('toolbridge')}\n"


def test_help_imports_nothing_heavy():
    run = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "toolbridge", "--help"], capture_output=True, text=True, check=True
    )
    imported = {line.rpartition("|")[2].strip() for line in run.stderr.splitlines()}
    assert "provider" in run.stdout and "typer" in imported
    assert not imported & {"aiohttp", "asyncio", "msgspec", "rich", "sqlalchemy", "tomlkit"}


def test_the_shell_can_complete_a_command(toolbridge):
    shell = {"_TOOLBRIDGE_COMPLETE": "complete_bash", "COMP_WORDS": "toolbridge provider re", "COMP_CWORD": "2"}
    assert toolbridge(env=shell).stdout.split() == ["remove"]


def test_a_mistake_in_the_config_is_one_line(toolbridge):
    (toolbridge.folder / "bad.toml").write_text('[providers.a]\nbase_ur = "x"\n')
    run = toolbridge("model", "list", "--config", "bad.toml", check=False)
    [line] = run.stderr.splitlines()
    assert run.returncode == 1 and "bad.toml: providers.a.base_ur" in line


def test_text_cannot_command_the_terminal():
    assert visible("é\x1b[2J\r\x9b\u202e\r\n") == "é\\x1b[2J\\r\\x9b\\u202e\r\n"
