"""Server-sent events: cutting a byte stream into payloads, and framing them again."""

from toolbridge.jsontext import encode

MAX_EVENT_BYTES = 64 * 2**20


class EventTooLarge(ValueError):
    pass


class Parser:
    """Gives the `data` of each event, however the bytes are split. Every protocol names its events in the data."""

    def __init__(self, limit: int = MAX_EVENT_BYTES) -> None:
        self._limit = limit
        self._held = bytearray()  # an event whose blank line has not come yet
        self._after_cr = False

    def feed(self, chunk: bytes) -> list[bytes]:
        if self._after_cr or b"\r" in chunk:
            chunk = self._with_plain_newlines(chunk)
        held = self._held
        if held:
            searched = len(held) - 1
            held += chunk
            if held.find(b"\n\n", searched) < 0:
                self._check_size()
                return []
            chunk = bytes(held)
            held.clear()
        blocks = chunk.split(b"\n\n")
        if rest := blocks.pop():
            held += rest
            self._check_size()
        payloads = []
        for block in blocks:
            if len(block) > self._limit:
                raise self._too_large()
            if data := block[6:] if block[:6] == b"data: " and 10 not in block else _data(block):
                payloads.append(data)
        return payloads

    def close(self) -> bytes:
        """The data of a last event that no blank line followed. It may have been cut anywhere."""
        return _data(bytes(self._held))

    def _with_plain_newlines(self, chunk: bytes) -> bytes:
        if not chunk:
            return chunk
        rest = chunk.removeprefix(b"\n") if self._after_cr else chunk
        self._after_cr = chunk.endswith(b"\r")
        return rest.replace(b"\r\n", b"\n").replace(b"\r", b"\n")

    def _check_size(self) -> None:
        if len(self._held) > self._limit:
            raise self._too_large()

    def _too_large(self) -> EventTooLarge:
        return EventTooLarge(f"a stream event is larger than the limit of {self._limit} bytes")


def _data(block: bytes) -> bytes:
    name, _, data = block.partition(b"\ndata: ")
    if name[:6] == b"event:" and 10 not in name and 10 not in data:  # the usual named event
        return data
    block = block.removeprefix(b"\xef\xbb\xbf").lstrip(b"\n")
    # Some servers report a failure in an `error` field, or as bare JSON. Either would otherwise be lost.
    if block[:1] == b"{":
        return block
    if block[:6] == b"error:":
        return b'{"error":%b}' % (
            block[6:] if block[6:].lstrip()[:1] == b"{" else encode(block[6:].decode(errors="replace"))
        )
    return b"\n".join([line[5:].removeprefix(b" ") for line in block.split(b"\n") if line[:5] == b"data:"])


def frame(payload: object, name: str = "") -> bytes:
    # JSON that is passed on undecoded may be pretty-printed, and a line break would end the field.
    data = encode(payload).replace(b"\n", b"").replace(b"\r", b"")
    return b"event: %b\ndata: %b\n\n" % (name.encode(), data) if name else b"data: %b\n\n" % data
