"""A mistake in the settings, put so that the user can mend it."""

from collections.abc import Iterable


class ConfigError(Exception):
    """Its message is all that the user sees: it names the file, the key and the likely fix."""


def suggest(name: str, choices: Iterable[str]) -> str:
    """A sentence on what may have been meant by an unknown name."""
    from difflib import get_close_matches

    known = list(choices)
    lowered = {choice.lower(): choice for choice in known}
    if close := get_close_matches(name.lower(), lowered, n=1):
        return f'Did you mean "{lowered[close[0]]}"?'
    return f"The choices are: {', '.join(known)}." if known else "There are none yet."
