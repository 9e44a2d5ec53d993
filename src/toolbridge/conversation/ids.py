"""Names that never repeat, and names that always come out the same."""

import random
from hashlib import blake2b

_random = random.Random()  # seeded by the system, and out of reach of a program that seeds the shared one


def new_id() -> str:
    """Unique, but no secret."""
    return f"{_random.getrandbits(80):020x}"


def stable_id(text: str | bytes, length: int = 16) -> str:
    """The same letters and digits for the same text, in every process."""
    return blake2b(text.encode() if isinstance(text, str) else text).hexdigest()[:length]
