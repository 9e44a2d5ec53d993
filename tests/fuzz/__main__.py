"""Runs one target under atheris, starting from the seeds. Further arguments are libFuzzer's."""

import sys
import tempfile
from pathlib import Path

import atheris

with atheris.instrument_imports(include=["toolbridge"]):
    from tests.fuzz.targets import TARGETS

if len(sys.argv) < 2 or sys.argv[1] not in TARGETS:
    sys.exit(f"Name a target: {', '.join(TARGETS)}.")
target = TARGETS[sys.argv[1]]
with tempfile.TemporaryDirectory() as corpus:
    for number, seed in enumerate(target.seeds()):
        Path(corpus, str(number)).write_bytes(seed)
    mutator = {}
    if target.mutate:
        mutator["custom_mutator"] = lambda data, most, seed: target.mutate(data, seed) or atheris.Mutate(data, most)
    atheris.Setup([sys.argv[0], "-timeout=5", "-max_len=16384", *sys.argv[2:], corpus], target.run, **mutator)
    atheris.Fuzz()
