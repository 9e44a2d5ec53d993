"""The dashboard's sign-in links that have been used. They are in the database so that all replicas know."""

import time

from sqlalchemy import text

from toolbridge.store.database import Database

# They are kept among the memos, which expire by themselves, under a name that no client's key can have.
_SPEND = text("INSERT INTO memos (key, name, used) VALUES ('', :link, :until) ON CONFLICT DO NOTHING")


def spend_link(database: Database, link: str, lifetime: float) -> bool:
    """True the first time only."""
    with database.writing() as connection:
        return connection.execute(_SPEND, {"link": link, "until": time.time() + lifetime}).rowcount == 1
