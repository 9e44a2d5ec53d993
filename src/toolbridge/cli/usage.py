"""`toolbridge usage`: tokens and cost."""

from typing import TYPE_CHECKING, Annotated, Any, get_args

import typer

from toolbridge.cli.options import AgentFilter, ConfigOption, JsonOption, KeyFilter, ModelFilter, SinceFilter
from toolbridge.cli.output import money, print_json, print_table, remark
from toolbridge.cli.stored import open_database

if TYPE_CHECKING:
    from toolbridge.store.queries import Totals

app = typer.Typer()


@app.command()
def usage(
    by: Annotated[
        list[str] | None,
        typer.Option(metavar="WHAT", help="model (the default), agent, key, day, provider or route. May be repeated."),
    ] = None,
    since: SinceFilter = None,
    agent: AgentFilter = "",
    model: ModelFilter = "",
    key: KeyFilter = "",
    as_json: JsonOption = False,
    config_file: ConfigOption = None,
) -> None:
    """Add up the tokens and cost of the recorded calls."""
    from msgspec.structs import asdict

    from toolbridge.config.errors import suggest
    from toolbridge.store import queries

    groupings: list[Any] = list(dict.fromkeys(",".join(by or ["model"]).split(",")))
    for grouping in groupings:
        if grouping not in (known := get_args(queries.Grouping)):
            raise typer.BadParameter(f'calls have no "{grouping}". {suggest(grouping, known)}', param_hint="--by")
    with open_database(config_file) as database:
        groups = queries.usage(database, groupings, queries.Filter(since=since, agent=agent, model=model, key=key))
    if as_json:
        print_json([dict(zip(groupings, names, strict=True)) | asdict(totals) for names, totals in groups.items()])
    elif groups:
        rows = [[*names, *_figures(totals)] for names, totals in groups.items()]
        if len(rows) > 1:
            rows.append(["(total)", *[""] * (len(groupings) - 1), *_figures(sum(groups.values(), queries.Totals()))])
        print_table([*groupings, "calls", "failed", "input", "cached", "output", "cost"], rows)
    else:
        remark("No such calls are recorded.")


def _figures(totals: "Totals") -> list[str]:
    cached = f"{totals.cache_read / totals.input:.0%}" if totals.input else ""
    return [
        f"{totals.calls:,}",
        f"{totals.failed:,}",
        f"{totals.input:,}",
        cached,
        f"{totals.output:,}",
        money(totals.cost),
    ]
