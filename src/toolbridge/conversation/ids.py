"""Names that never repeat, and names that always come out the same."""

import os
from hashlib import blake2b


def new_id() -> str:
    return os.urandom(10).hex()


def stable_id(text: str | bytes, length: int = 16) -> str:
    """The same letters and digits for the same text, in every process."""
    return blake2b(text.encode() if isinstance(text, str) else text).hexdigest()[:length]
