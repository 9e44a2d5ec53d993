"""Whether a place in Markdown prose is inside code."""

import re

_TOKEN = re.compile(
    r"(?P<paragraph>\n[ \t\r]*+(?=\n))"
    r"|(?P<line_start>\n[ \t>]*+(?:(?:[-*+]|\d{1,9}[.)]) ++)?)?(?P<escape>\\)?(?P<run>`++|~{3,}+)"
)
_NOTHING_MORE = re.compile(r"[ \t\r]*+(?:\n|\Z)")
_NO_MORE_BACKTICKS = re.compile(r"[^`\n]*+(?:\n|\Z)")
_LANGUAGE = re.compile(r"\w++\r?\n")


class Quoting:
    """Prose is only collected as it passes. It is read when a marker turns up, which in most replies is never."""

    def __init__(self) -> None:
        self.unread = ["\n"]
        self.fence = ""
        self.inline = ""

    def reset(self) -> None:
        self.unread[:] = ["\n"]
        self.fence = self.inline = ""

    def in_code(self) -> bool:
        text = "".join(self.unread)
        self.unread.clear()
        for token in _TOKEN.finditer(text):
            run, end = token["run"], token.end()
            if token["paragraph"]:
                self.inline = ""
            elif self.fence:
                if token["line_start"] and run.startswith(self.fence) and _NOTHING_MORE.match(text, end):
                    self.fence = ""
            elif run == self.inline:
                self.inline = ""
            elif token["escape"]:
                continue
            elif self._opens_fence(token, text):
                self.fence, self.inline = run, ""
            elif run[0] == "`" and not self.inline:
                self.inline = run
        return bool(self.fence or self.inline)

    def _opens_fence(self, token: re.Match[str], text: str) -> bool:
        run = token["run"]
        if len(run) < 3:
            return False
        if token["line_start"]:
            return run[0] == "~" or _NO_MORE_BACKTICKS.match(text, token.end()) is not None
        # Markdown has no fence in the middle of a line, but models write "like this: ```xml".
        return run[0] == "`" and _LANGUAGE.match(text, token.end()) is not None
