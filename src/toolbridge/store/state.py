"""What conversations need kept between requests: stored responses, and small memos such as reasoning state."""

import time

from sqlalchemy import ColumnElement, and_, delete, insert, literal, select, text, tuple_, update

from toolbridge.store.compression import zstd
from toolbridge.store.database import Database, storable
from toolbridge.store.schema import memos, responses

# A request that is still running may go on from a response that has just expired or been deleted.
_GRACE_SECONDS = 6 * 3600
_NAMES_AT_ONCE = 1000
_REMEMBER = text(
    "INSERT INTO memos (key, name, used, value) VALUES (:key, :name, :used, :value) "
    "ON CONFLICT (key, name) DO UPDATE SET used = excluded.used, value = excluded.value"
)


class State:
    """The state as it is now, given how long it lives."""

    def __init__(self, database: Database, lifetime: float) -> None:
        self._database = database
        self._now = time.time()
        self._expired_before = self._now - lifetime
        self._renew_before = self._now - lifetime / 10

    def save_response(self, key: str, id: str, previous_id: str, turn: bytes, body: bytes) -> None:
        row = {"key": key, "id": storable(id), "previous_id": storable(previous_id), "changed": self._now}
        contents = {"deleted": False, "turn": zstd.compress(turn, 1), "body": zstd.compress(body, 1)}
        with self._database.writing() as connection:
            connection.execute(insert(responses), row | contents)

    def load_turns(self, key: str, id: str) -> list[bytes] | None:
        columns = responses.c.previous_id, responses.c.turn
        chain = select(*columns, literal(0).label("depth")).where(self._live(key, id)).cte(recursive=True)
        chain = chain.union_all(
            select(*columns, chain.c.depth + 1).where(responses.c.key == key, responses.c.id == chain.c.previous_id)
        )
        with self._database.reading() as connection:
            rows = connection.execute(select(chain).order_by(chain.c.depth.desc())).all()
        if not rows or rows[0].previous_id:  # a history that lacks its start would change the task
            return None
        return [zstd.decompress(row.turn) for row in rows]

    def get_response(self, key: str, id: str) -> bytes | None:
        with self._database.reading() as connection:
            body = connection.scalar(select(responses.c.body).where(self._live(key, id)))
        return None if body is None else zstd.decompress(body)

    def delete_response(self, key: str, id: str) -> bool:
        """Its turn stays for as long as a later response goes on from it."""
        change = update(responses).where(self._live(key, id)).values(deleted=True, body=None, changed=self._now)
        with self._database.writing() as connection:
            return connection.execute(change).rowcount > 0

    def remember(self, key: str, name: str, value: bytes) -> None:
        with self._database.writing() as connection:
            connection.execute(_REMEMBER, {"key": key, "name": storable(name), "used": self._now, "value": value})

    def recall(self, key: str, names: list[str]) -> dict[str, bytes]:
        """The memos that exist. Recalling them gives them a new life."""
        found: dict[str, bytes] = {}
        for start in range(0, len(names), _NAMES_AT_ONCE):
            asked = {storable(name): name for name in names[start : start + _NAMES_AT_ONCE]}
            wanted = memos.c.key == key, memos.c.name.in_(list(asked)), memos.c.used >= self._expired_before
            with self._database.reading() as connection:
                rows = connection.execute(select(memos).where(*wanted)).all()
            if any(row.used < self._renew_before for row in rows):
                with self._database.writing() as connection:
                    connection.execute(update(memos).where(*wanted).values(used=self._now))
            found |= {asked[row.name]: row.value for row in rows}
        return found

    def expire(self) -> bool:
        """Remove what has expired and that nothing goes on from. Returns whether there was any."""
        identity = responses.c.key, responses.c.id
        in_use = (responses.c.changed >= self._now - _GRACE_SECONDS) | (
            ~responses.c.deleted & (responses.c.changed >= self._expired_before - _GRACE_SECONDS)
        )
        links = select(*identity, responses.c.previous_id)
        needed = links.where(in_use).cte(recursive=True)
        needed = needed.union(links.where(responses.c.key == needed.c.key, responses.c.id == needed.c.previous_id))
        with self._database.reading() as connection:
            unused = connection.execute(select(*identity).except_(select(needed.c.key, needed.c.id))).all()
        for start in range(0, len(unused), _NAMES_AT_ONCE):
            some = unused[start : start + _NAMES_AT_ONCE]
            with self._database.writing() as connection:
                connection.execute(delete(responses).where(tuple_(*identity).in_(some)))
        with self._database.writing() as connection:
            forgotten = connection.execute(delete(memos).where(memos.c.used < self._expired_before)).rowcount
        return bool(forgotten or unused)

    def _live(self, key: str, id: str) -> ColumnElement[bool]:
        named = responses.c.key == key, responses.c.id == storable(id)
        return and_(*named, ~responses.c.deleted, responses.c.changed >= self._expired_before)
