"""llm-comply's suites, which check replies against each vendor's published schema."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.upstream import APIS, Call, Reply, Text, Thought

SUITES = {
    "openai-chat": ("/v1", []),
    "open-responses": ("/v1", []),
    "anthropic": ("/v1", ["--auth-header", "x-api-key", "--no-bearer", "-H", "anthropic-version:2023-06-01"]),
    "google-genai": ("", ["--auth-header", "x-goog-api-key", "--no-bearer"]),
}
# The suites leave out their tests of reasoning unless the model's name promises it.
NAME = "gpt-5-claude-4"


def answer(seen):
    if seen.tools:
        return Reply(Call(next(iter(seen.tools)), {"location": "Paris"}))
    # It thinks only when asked to. llm-comply 0.5.0 takes `response.reasoning_summary_text.delta` for an unknown event,
    # though the schema that it bundles has it.
    return Reply(Thought("Multiply."), Text("555")) if "15 * 37" in seen.text("user") else Reply(Text("Hello."))


@pytest.mark.parametrize("model", APIS)
@pytest.mark.parametrize("suite", SUITES)
def test_a_conformance_suite_passes(gateway, upstream, suite, model):
    upstream.will(answer)
    served = gateway(f'[routes."*/{NAME}"]\nmodel = "{model}"\n')
    prefix, options = SUITES[suite]
    command = [Path(sys.executable).with_name("llm-comply"), "--format", suite, "--json", *options]
    done = subprocess.run(
        [*command, "-u", served.url + prefix, "-k", served.key, "-m", NAME], capture_output=True, text=True, env={}
    )
    results = json.loads(done.stdout)["results"]
    assert len(results) >= 9
    assert [(result["id"], result.get("errors")) for result in results if result["status"] != "passed"] == []
