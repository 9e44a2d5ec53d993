"""The tables. A change here needs a migration in migrations/versions, and its number in REVISION."""

from sqlalchemy import (
    BigInteger,
    Boolean,
    Column,
    Double,
    ForeignKey,
    Index,
    Integer,
    LargeBinary,
    MetaData,
    Table,
    Text,
    text,
)

REVISION = "0001"
metadata = MetaData()
Serial = BigInteger().with_variant(Integer, "sqlite")  # SQLite counts up only in a column of exactly this type

calls = Table(
    "calls",
    metadata,
    Column("number", Serial, primary_key=True),  # the order in which calls were stored
    Column("id", Text),
    Column("started", Double),
    Column("key", Text),
    Column("agent", Text),
    Column("conversation", Text),
    Column("route", Text),
    Column("model", Text),
    Column("provider", Text),
    Column("failed", Boolean),
    Column("first_token_seconds", Double),
    Column("input", BigInteger),
    Column("cache_read", BigInteger),
    Column("output", BigInteger),
    Column("cost", Double),
    Column("size", BigInteger),  # what the call takes on disk, with its share of its pack
    Column("pack", BigInteger),  # null: metadata only
    Column("slot", Integer),  # its place among the pack's calls
    Column("record", LargeBinary),  # the whole Call but its bodies; the columns above are for searching and adding up
    Index("calls_by_id", "id"),
    Index("calls_by_time", "started"),
    Index("calls_by_conversation", "conversation", "started"),
    sqlite_autoincrement=True,
)

# The bodies of one large call, as a change to those of an earlier one, or of several small calls together.
packs = Table(
    "packs",
    metadata,
    Column("id", BigInteger, primary_key=True, autoincrement=False),  # rises with time, and is above its base's
    Column("base", BigInteger, ForeignKey("packs.id")),
    Column("started", Double),  # of its newest call
    Column("thread", BigInteger),  # names the key and the conversation; null for small calls
    Column("samples", LargeBinary),  # checksums of a few places in the request, by which its next turn knows it
    Column("effort", BigInteger),  # what it takes to rebuild it from the start of its chain
    Column("data", LargeBinary),
    Index("packs_by_base", "base", sqlite_where=text("base IS NOT NULL")),
    Index("packs_by_thread", "thread", "id", sqlite_where=text("thread IS NOT NULL")),
)

responses = Table(
    "responses",
    metadata,
    Column("key", Text, primary_key=True),
    Column("id", Text, primary_key=True),
    Column("previous_id", Text),
    Column("changed", Double),  # when it was saved or deleted
    Column("deleted", Boolean),
    Column("body", LargeBinary),
    Column("turn", LargeBinary),
)

memos = Table(
    "memos",
    metadata,
    Column("key", Text, primary_key=True),
    Column("name", Text, primary_key=True),
    Column("used", Double),
    Column("value", LargeBinary),
)

client_keys = Table(
    "client_keys",
    metadata,
    Column("name", Text, primary_key=True),
    Column("digest", Text),
    Column("created", Double),
    Column("models", Text),  # a JSON array
    Column("requests_per_minute", BigInteger),
)
