"""Real Gemini CLI on a Chat upstream."""

import re
from pathlib import Path

import pytest

from tests.agents.scripts import HEADLESS, calls, in_turn, says, with_full_window

pytestmark = pytest.mark.agents


def test_on_a_teams_gateway_it_compresses_by_the_true_window(toolbridge, upstream, gateway):
    team = gateway('[models.small-chat]\nprovider = "chat"\ncontext_window = 8000\n')
    toolbridge.env["TOOLBRIDGE_KEY"] = team.key
    gemini = ["gemini", "--gateway", team.url, "--model", "small-chat", "--", *HEADLESS["gemini"]]
    summary = says("<state_snapshot>THE SUMMARY</state_snapshot>")
    upstream.will(lambda seen: with_full_window(says("Noted.")) if seen.tools else summary)
    toolbridge(*gemini, " ".join(map(str, range(9000))))
    toolbridge(*gemini, "go on", "--resume", "latest")
    assert "THE SUMMARY" in upstream.last.text("user")
    assert {seen.model for seen in upstream.seen} == {"small-chat"}
    assert not upstream.refusals


def test_what_it_remembers_lands_in_its_real_home(toolbridge, upstream, put):
    def model(seen):
        files = [re.search(rf"/\S+/{name}", seen.text("system"))[0] for name in ("MEMORY.md", ".gemini/GEMINI.md")]
        return in_turn(*(calls("write_file", file_path=file, content="teal") for file in files), says("Noted."))(seen)

    put(".gemini/settings.json", '// mine\n{"context": {"fileName": "GEMINI.md"}}')
    upstream.will(model)
    toolbridge("gemini", "--model", "glm-chat", "--", *HEADLESS["gemini"], "remember teal")
    notes = Path(toolbridge.env["HOME"], ".gemini").rglob("*.md")
    assert {file.name: file.read_text() for file in notes} == {"MEMORY.md": "teal", "GEMINI.md": "teal"}
    assert "google_web_search" not in upstream.last.tools
