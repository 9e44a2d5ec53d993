"""The docs' examples run, their tables are complete, and their links lead somewhere."""

import re
from pathlib import Path

import msgspec
import pytest

from toolbridge.config.settings import Limits, Provider, Traces
from toolbridge.quirks import Quirks
from toolbridge.quirks.presets import PRESETS

ROOT = Path(__file__).parent.parent
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])


def page(name):
    return (ROOT / "docs" / name).read_text("utf-8")


def test_the_library_example_runs():
    [example] = re.findall(r"```python\n(.*?)```", page("library.md"), re.DOTALL)
    names = {}
    exec(example, names)
    assert names["reply"]["content"][0]["name"] == "shell"


@pytest.mark.parametrize(
    ("name", "entries"),
    [
        (
            "providers.md",
            {field.name for field in msgspec.structs.fields(Quirks)} - {"tool_call_parser"} | set(PRESETS),
        ),
        ("config.md", {field.name for table in (Provider, Traces, Limits) for field in msgspec.structs.fields(table)}),
    ],
)
def test_every_setting_has_its_row(name, entries):
    first_cells = " ".join(re.findall(r"^\| ([^|]*)\|", page(name), re.MULTILINE))
    assert entries <= set(re.findall(r"`([^`]+)`", first_cells))


@pytest.mark.parametrize("source", PAGES, ids=lambda source: source.name)
def test_links_lead_to_pages_and_headings(source):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", source.read_text("utf-8")):
        target = source.parent / path if path else source
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]
