"""Named client keys. Only their digests are stored."""

import re
import secrets
import time

from msgspec import Struct
from sqlalchemy import delete, insert, select

from toolbridge.jsontext import decode, dumps
from toolbridge.store.database import Database, storable
from toolbridge.store.errors import StoreError
from toolbridge.store.records import OWNER, ClientKey, digest_of
from toolbridge.store.schema import client_keys, memos, responses

_NAME = re.compile(r"\w[\w.@-]{0,63}")


class StoredKey(Struct):
    key: ClientKey
    digest: str
    created: float


def add_key(database: Database, key: ClientKey) -> str:
    """Returns the secret, which cannot be had again."""
    if not _NAME.fullmatch(key.name):
        raise StoreError(f"{key.name!r} cannot name a key. Use up to 64 letters, digits and the signs . @ _ -")
    if key.name == OWNER:
        raise StoreError(f"The name {OWNER!r} belongs to the owner's key.")
    secret = f"tb-{secrets.token_urlsafe(32)}"
    with database.writing() as connection:
        if connection.scalar(select(client_keys.c.name).where(client_keys.c.name == key.name)):
            raise StoreError(f"A key named {key.name!r} exists. Revoke it first, or choose another name.")
        connection.execute(
            insert(client_keys).values(
                name=key.name,
                digest=digest_of(secret),
                created=time.time(),
                models=dumps(key.models),
                requests_per_minute=key.requests_per_minute,
            )
        )
    return secret


def list_keys(database: Database) -> list[StoredKey]:
    with database.reading() as connection:
        rows = connection.execute(select(client_keys).order_by(client_keys.c.name)).all()
    return [
        StoredKey(ClientKey(row.name, tuple(decode(row.models)), row.requests_per_minute), row.digest, row.created)
        for row in rows
    ]


def revoke_key(database: Database, name: str) -> bool:
    """Its stored state goes with it, so that a later key of the same name cannot read that."""
    with database.writing() as connection:
        if not connection.execute(delete(client_keys).where(client_keys.c.name == storable(name))).rowcount:
            return False
        for table in (responses, memos):
            connection.execute(delete(table).where(table.c.key == name))
    return True
