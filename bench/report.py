"""The figures as a table."""

from rich import box
from rich.table import Table

from bench.gateways import OURS
from bench.run import Figure


def table(groups: dict[str, list[Figure]], names: list[str]) -> Table:
    result = Table("Workload", "Unit", box=box.MARKDOWN, padding=(0, 1))
    for name in [*names, *["Best peer ÷ ours"] * (len(names) > 1)]:
        result.add_column(name, justify="right")
    result.add_column("Target")
    for group, figures in groups.items():
        result.add_row(group, style="bold")
        for figure in figures:
            cells = [_number(figure.values[name]) if name in figure.values else "" for name in names]
            if len(names) > 1:
                cells.append(f"{lead:.1f}" if (lead := _lead(figure)) else "")
            result.add_row(f"  {figure.label}", figure.unit, *cells, _verdict(figure))
    return result


def _number(value: float | None) -> str:
    return "fails" if value is None else f"{value:.2f}" if value < 10 else f"{value:.1f}"


def _lead(figure: Figure) -> float | None:
    ours = figure.values[OURS]
    peers = [value for name, value in figure.values.items() if name != OURS and value is not None]
    return min(peers) / ours if peers and ours else None


def _verdict(figure: Figure) -> str:
    ours, lead = figure.values[OURS], _lead(figure)
    if figure.limit is not None:
        target, met = f"at most {figure.limit:g}", ours is not None and ours <= figure.limit
    elif figure.lead and lead:
        target, met = f"{figure.lead:g}× less", lead >= figure.lead
    else:
        return ""
    return f"{target}: " + ("[green]met" if met else "[red]missed")
