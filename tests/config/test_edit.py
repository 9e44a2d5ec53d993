import pytest

from toolbridge.config.edit import editing, put, remove
from toolbridge.config.errors import ConfigError
from toolbridge.config.load import load

URL = '"http://127.0.0.1:1"'


def test_only_what_changes_is_touched(paths):
    paths.config.write_text(
        f"# Ours\nport = 9000  # not the usual\n\n[providers.old]\nbase_url = {URL}\n\n"
        f"# The big one\n[providers.gpu]\nbase_url   = {URL}\nidle_timeout = 5 # slow\n"
    )
    with editing(paths) as document:
        remove(document, "providers", "old")
        put(document, "providers", "gpu", {"idle_timeout": 9})
        put(document, "models", "glm-4.7", {"provider": "gpu"})
    assert paths.config.read_text() == (
        "# Ours\nport = 9000  # not the usual\n\n"
        f"# The big one\n[providers.gpu]\nbase_url   = {URL}\nidle_timeout = 9 # slow\n\n"
        '[models."glm-4.7"]\nprovider = "gpu"\n'
    )


@pytest.mark.parametrize(
    "layout",
    [
        f"providers = {{ a = {{ base_url = {URL} }} }}",
        f"providers.a.base_url = {URL}\nport = 3",
        f"[providers]\na = {{ base_url = {URL} }}",
        f"[providers.a]\nbase_url = {URL}\n[traces]\n[providers.a.headers]\nx = 'y'",
    ],
)
def test_any_layout_can_be_edited(paths, layout):
    paths.config.write_text(layout)
    with editing(paths) as document:
        put(document, "providers", "a", {"headers": {"k": "v"}})
        put(document, "providers", 'b"\\', {"base_url": "http://127.0.0.1:2"})
        document["host"] = "::1"
    config = load(paths)
    assert (list(config.providers), config.providers["a"].headers["k"], config.host) == (["a", 'b"\\'], "v", "::1")


def test_a_change_that_would_break_the_config_is_not_saved(paths):
    paths.config.write_text("port = 1\n")
    with pytest.raises(ConfigError, match="unchanged"), editing(paths) as document:
        put(document, "models", "m", {"provider": "nobody"})
    assert paths.config.read_text() == "port = 1\n"


def test_a_linked_config_stays_a_link(paths, tmp_path):
    (tmp_path / "dotfile").touch()
    paths.config.symlink_to(tmp_path / "dotfile")
    with editing(paths) as document:
        document["port"] = 2
    assert paths.config.is_symlink() and (tmp_path / "dotfile").read_text() == "port = 2\n"
