"""`toolbridge key`: the owner's key, and named keys for other people and programs."""

from typing import Annotated

import typer

from toolbridge.cli.options import ConfigOption, JsonOption
from toolbridge.cli.output import local_time, print_rows, remark, say
from toolbridge.cli.stored import open_database, saved_config, saved_paths
from toolbridge.display import first_few
from toolbridge.store.errors import StoreError

app = typer.Typer(name="key", help="Show the owner's key, and give others keys of their own.", no_args_is_help=True)

Name = Annotated[str, typer.Argument(metavar="NAME", help="The key's name, as traces and usage show it.")]


@app.command()
def show(config_file: ConfigOption = None) -> None:
    """Print the owner's key."""
    from toolbridge.config.env import read_secrets

    # The config is not read: a gateway may well be running on the last good one.
    say(read_secrets(saved_paths(config_file).env, ()).owner_key)


@app.command()
def add(
    name: Name,
    model: Annotated[
        list[str] | None, typer.Option(metavar="GLOB", help="Allow only the models that match. May be repeated.")
    ] = None,
    requests_per_minute: Annotated[
        int | None,
        typer.Option("--requests-per-minute", "--rpm", metavar="N", min=1, max=10**9, help="Limit its rate."),
    ] = None,
    config_file: ConfigOption = None,
) -> None:
    """Make a key that allows model calls only, and print it once."""
    from toolbridge.store.database import Database
    from toolbridge.store.keys import add_key
    from toolbridge.store.records import ClientKey

    if not all(glob and glob.isprintable() for glob in model or ()):
        raise typer.BadParameter("expected a model's name, with * for any text.", param_hint="--model")
    config = saved_config(config_file)
    with Database(config.database_url) as database:
        say(add_key(database, ClientKey(name, tuple(model or ()), requests_per_minute)))
    remark(f'Made the key "{name}". Copy it now: it is stored hashed, and cannot be shown again.')
    known = list(config.models)
    for glob in model or ():
        if known and not any(map(ClientKey(name, (glob,)).may_use, known)):
            remark(f'Warning: no model matches "{glob}". The models are: {first_few(known)}.')


@app.command("list")
def list_named_keys(as_json: JsonOption = False, config_file: ConfigOption = None) -> None:
    """List the named keys."""
    from toolbridge.store.keys import list_keys

    with open_database(config_file) as database:
        rows = [
            {
                "name": stored.key.name,
                "models": list(stored.key.models) or ["*"],
                "requests_per_minute": stored.key.requests_per_minute,
                "created": stored.created if as_json else local_time(stored.created),
            }
            for stored in list_keys(database)
        ]
    print_rows(rows, as_json, empty="There are no named keys. Add one: toolbridge key add NAME")


@app.command()
def revoke(name: Name, config_file: ConfigOption = None) -> None:
    """Revoke a named key, and delete its stored responses. Running gateways refuse it within a second."""
    from toolbridge.config.errors import suggest
    from toolbridge.store.keys import list_keys, revoke_key

    with open_database(config_file) as database:
        if not revoke_key(database, name):
            known = (stored.key.name for stored in list_keys(database))
            raise StoreError(f'There is no named key "{name}". {suggest(name, known)}')
    remark(f'Revoked the key "{name}".')
