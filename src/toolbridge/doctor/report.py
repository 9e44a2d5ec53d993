"""What a check-up found."""

from typing import Literal, TypeAlias

from msgspec import Struct, field

from toolbridge.config.tables import Toml

Result: TypeAlias = Literal["ok", "warning", "failed", "unclear", "not tested"]
Verdict: TypeAlias = Literal["works", "fails", "unknown"]

CHECKS = (
    *("config", "key", "agents", "server", "protocols", "reply", "function tool", "freeform tool", "tool calls"),
    *("refusals", "long prompt", "context window", "first token"),
)


class Finding(Struct, omit_defaults=True):
    check: str
    result: Result
    detail: str
    advice: str = ""
    mended_by_saving: bool = False  # it was tried again with the report's settings, and they mend it


class Report(Struct):
    model: str = ""
    findings: dict[str, Finding] = field(default_factory=lambda: {c: Finding(c, "not tested", "") for c in CHECKS})
    settings: Toml = field(default_factory=dict)  # what the model's table should be given
    saved: bool = False

    def add(self, check: str, result: Result, detail: str, advice: str = "", *, mended: bool = False) -> None:
        self.findings[check] = Finding(check, result, detail, advice, mended)

    @property
    def failures(self) -> list[str]:
        failed = (finding for finding in self.findings.values() if finding.result == "failed")
        return [finding.check for finding in failed if not (self.saved and finding.mended_by_saving)]

    @property
    def verdict(self) -> Verdict:
        """Only a tool loop that was seen to finish shows that an agent would work."""
        if self.failures:
            return "fails"
        return "unknown" if self.findings["function tool"].result in ("unclear", "not tested") else "works"
