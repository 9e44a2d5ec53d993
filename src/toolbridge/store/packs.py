"""Reads the bodies back out of a chain of packs."""

from collections.abc import Mapping

from sqlalchemy import Connection, select

from toolbridge.store import delta
from toolbridge.store.schema import packs

BODIES = 4  # of each call in a pack, in the order of `Wire`


def load_pack(connection: Connection, id: int, known: Mapping[int, list[bytes]]) -> list[bytes] | None:
    """The bodies in a pack, or None if it is gone. Its chain is read only as far back as a pack that is `known`."""
    if id in known:
        return known[id]
    columns = packs.c.id, packs.c.base, packs.c.data
    chain = select(*columns).where(packs.c.id == id).cte(recursive=True)
    chain = chain.union_all(select(*columns).where(packs.c.id == chain.c.base, packs.c.id.not_in(list(known))))
    rows = sorted(connection.execute(select(chain)), key=lambda row: row.id)
    return delta.unpack([row.data for row in rows], known.get(rows[0].base, ())) if rows else None
