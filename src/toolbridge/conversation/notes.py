"""What the gateway changed on the way, and what it could not carry across."""

from collections.abc import Iterable, Iterator
from typing import Literal, TypeAlias

from msgspec import Struct
from msgspec.structs import replace

NoteKind: TypeAlias = Literal["repair", "loss", "warning"]


class Note(Struct):
    kind: NoteKind
    code: str  # from a small fixed set, such as "call_lifted": metrics and diagnosis go by it
    detail: str  # for a person. It may name tools and fields but never quotes a message: metadata-only traces keep it
    count: int = 1


class Notes:
    """The notes of one call. A history repeats its faults, so equal notes are counted, not listed."""

    def __init__(self) -> None:
        self._notes: dict[tuple[str, str], Note] = {}

    def repair(self, code: str, detail: str) -> None:
        self._add("repair", code, detail)

    def loss(self, code: str, detail: str) -> None:
        self._add("loss", code, detail)

    def warning(self, code: str, detail: str) -> None:
        """Something suspect that was left as it is."""
        self._add("warning", code, detail)

    def _add(self, kind: NoteKind, code: str, detail: str) -> None:
        if known := self._notes.get((code, detail)):
            known.count += 1
        else:
            self._notes[code, detail] = Note(kind, code, detail)

    def include(self, notes: Iterable[Note]) -> None:
        """Add notes that were made elsewhere."""
        self._notes |= {(note.code, note.detail): replace(note) for note in notes}

    def __iter__(self) -> Iterator[Note]:
        return iter(self._notes.values())
