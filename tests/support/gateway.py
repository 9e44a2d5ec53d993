"""A gateway in the test's own process, in front of the scripted upstream."""

from tests.support.background import Background
from tests.support.endpoint import Endpoint
from tests.support.upstream import KEY

OWNER_KEY = "sk-test-owner-key-0123456789"

# Each provider's protocol and other settings.
PROVIDERS = {
    "chat": ("openai-chat", ""),
    "relay": ("openai-responses", ""),
    "claude": ("anthropic-messages", ""),
    "google": ("gemini", ""),
    "vllm-chat": ("openai-chat", 'tool_call_parser = "glm"'),
    "vllm-responses": ("openai-responses", 'tool_call_parser = "glm"'),
}
MODELS = """
[models.chat]
provider = "chat"

[models.responses]
provider = "relay"

[models.messages]
provider = "claude"

[models.gemini]
provider = "google"

[models.glm-chat]
provider = "vllm-chat"
context_window = 200000

[models.glm-responses]
provider = "vllm-responses"
context_window = 200000

[models."SC-GPT-5.5"]
provider = "relay"
upstream_model = "gpt-5.5-responses"
"""


def furnish(home, upstream_url, extra_toml="", env=None):
    """Write the standard config and keys. `extra_toml` goes first, and `UPSTREAM/` in it stands for the upstream."""
    providers = "".join(
        f'\n[providers.{name}]\napi = "{api}"\nbase_url = "UPSTREAM/{"v1beta" if api == "gemini" else "v1"}"\n'
        f'key_env = "UPSTREAM_KEY"\n{more}\n'
        for name, (api, more) in PROVIDERS.items()
    )
    home.mkdir(parents=True, exist_ok=True)
    (home / "config.toml").write_text((extra_toml + providers + MODELS).replace("UPSTREAM/", upstream_url + "/"))
    variables = {"TOOLBRIDGE_KEY": OWNER_KEY, "UPSTREAM_KEY": KEY} | (env or {})
    (home / "env").touch(0o600)
    (home / "env").write_text("".join(f"{name}={value}\n" for name, value in variables.items()))


class Gateway(Endpoint):
    """Serves the config in `home`. Once `stop` returns, all that it recorded is in the database."""

    def __init__(self, home):
        from toolbridge.config.load import load
        from toolbridge.config.paths import Paths
        from toolbridge.server.run import running

        self.home = home
        self.config = load(Paths(home / "config.toml", home / "toolbridge.db"))
        self._server = Background(running(self.config))
        super().__init__(self._server.value, self.config.secrets.owner_key)

    def stop(self):
        self._server.stop()
