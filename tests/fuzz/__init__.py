"""Coverage-guided fuzzing of every parser: `uv run --with atheris python -m tests.fuzz TARGET -max_total_time=60`."""
