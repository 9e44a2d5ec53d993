"""The options that several commands share."""

from pathlib import Path
from typing import Annotated, Any, NamedTuple, TypeAlias

from typer import BadParameter, Option

from toolbridge.config.choices import Api

ConfigOption: TypeAlias = Annotated[
    Path | None,
    Option("--config", metavar="FILE", dir_okay=False, help="The config file to use. Its env file lies beside it."),
]
JsonOption: TypeAlias = Annotated[bool, Option("--json", help="Print JSON.")]
HostOption: TypeAlias = Annotated[
    str | None,
    Option("--host", metavar="HOST", help="The address to listen on. By default the config's, or 127.0.0.1."),
]
PortOption: TypeAlias = Annotated[
    int | None, Option("--port", metavar="PORT", min=0, max=65535, help="By default the config's, or 8329.")
]
ParserOption: TypeAlias = Annotated[
    str | None,
    Option("--tool-call-parser", metavar="PARSER", help="The dialect of leaked calls, such as glm; or auto, or off."),
]

BaseUrlOption: TypeAlias = Annotated[
    str | None, Option("--base-url", metavar="URL", help="The upstream server, such as https://gpu.example/v1.")
]
KeyEnvOption: TypeAlias = Annotated[
    str | None, Option("--key-env", metavar="VAR", help="The variable that holds the upstream's key.")
]
ApiOption: TypeAlias = Annotated[
    Api | None, Option("--api", help="The upstream's protocol. Left out, it is found by trying.")
]
ModelOption: TypeAlias = Annotated[str | None, Option("--model", metavar="NAME", help="The model to use.")]
ContextWindowOption: TypeAlias = Annotated[
    int | None, Option("--context-window", metavar="TOKENS", min=1, help="The model's context window.")
]


class OneOff(NamedTuple):
    """An upstream that is given on the command line, by the five options above. Without `base_url` there is none."""

    base_url: str | None = None
    key_env: str | None = None
    api: Api | None = None
    model: str | None = None
    context_window: int | None = None

    def refuse_lone_model(self) -> None:
        """For the commands that serve every saved model, and so have none to choose."""
        if self.model and self.base_url is None:
            raise BadParameter("it names a model at --base-url, so give that too.", param_hint="--model")


def given(**options: object) -> dict[str, Any]:
    """The options that the user gave, as a table of settings."""
    return {name: value for name, value in options.items() if value is not None}
