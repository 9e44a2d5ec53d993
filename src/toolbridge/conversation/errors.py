"""Why a request failed, in terms that each protocol can put its own way."""

import re
from typing import Literal, TypeAlias

ErrorKind: TypeAlias = Literal[
    "invalid_request",
    "context_overflow",
    "authentication",
    "permission",
    "not_found",
    "too_large",
    "rate_limit",
    "quota",
    "overloaded",
    "timeout",
    "server",
]

_STATUS: dict[ErrorKind, int] = {
    "invalid_request": 400,
    "context_overflow": 400,
    "authentication": 401,
    "permission": 403,
    "not_found": 404,
    "too_large": 413,
    "rate_limit": 429,
    "quota": 429,
    "server": 502,
    "overloaded": 503,
    "timeout": 504,
}


class ApiError(Exception):
    def __init__(
        self,
        kind: ErrorKind,
        message: str,
        *,
        status: int | None = None,
        code: str | None = None,
        param: str | None = None,
        retry_after: float | None = None,
        overflow: tuple[int, int] | None = None,
    ) -> None:
        super().__init__(kind, message)
        self.kind = kind
        self.message = message
        self.status = status or _STATUS[kind]
        self.code = code
        self.param = param
        self.retry_after = retry_after
        self.overflow = overflow  # the prompt's tokens and the most that fit, where the upstream said

    def __str__(self) -> str:
        return self.message

    def reworded(self, message: str) -> "ApiError":
        self.message = message
        return self

    @property
    def transient(self) -> bool:
        """Whether the same request may succeed if it is sent again."""
        return self.kind in ("rate_limit", "overloaded", "timeout", "server")


def numbers_in(message: str) -> list[int]:
    """Those of three digits or more that are not part of a name, a date or a version."""
    found = re.findall(r"(?<![\w.-])(?:\d{1,3}(?:,\d{3}){1,2}|\d{3,9})\b", message)
    return [int(number.replace(",", "")) for number in found]
