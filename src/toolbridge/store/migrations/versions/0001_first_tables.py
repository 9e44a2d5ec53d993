"""Create the first tables."""

from alembic import op
from sqlalchemy import BigInteger, Boolean, Column, Double, ForeignKey, Integer, LargeBinary, Text, text

revision = "0001"
down_revision = None


def upgrade() -> None:
    op.create_table(
        "calls",
        Column("number", BigInteger().with_variant(Integer, "sqlite"), primary_key=True),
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
        Column("size", BigInteger),
        Column("pack", BigInteger),
        Column("slot", Integer),
        Column("record", LargeBinary),
        sqlite_autoincrement=True,
    )
    op.create_index("calls_by_id", "calls", ["id"])
    op.create_index("calls_by_time", "calls", ["started"])
    op.create_index("calls_by_conversation", "calls", ["conversation", "started"])
    op.create_table(
        "packs",
        Column("id", BigInteger, primary_key=True, autoincrement=False),
        Column("base", BigInteger, ForeignKey("packs.id")),
        Column("started", Double),
        Column("thread", BigInteger),
        Column("samples", LargeBinary),
        Column("effort", BigInteger),
        Column("data", LargeBinary),
    )
    op.create_index("packs_by_base", "packs", ["base"], sqlite_where=text("base IS NOT NULL"))
    op.create_index("packs_by_thread", "packs", ["thread", "id"], sqlite_where=text("thread IS NOT NULL"))
    op.create_table(
        "responses",
        Column("key", Text, primary_key=True),
        Column("id", Text, primary_key=True),
        Column("previous_id", Text),
        Column("changed", Double),
        Column("deleted", Boolean),
        Column("body", LargeBinary),
        Column("turn", LargeBinary),
    )
    op.create_table(
        "memos",
        Column("key", Text, primary_key=True),
        Column("name", Text, primary_key=True),
        Column("used", Double),
        Column("value", LargeBinary),
    )
    op.create_table(
        "client_keys",
        Column("name", Text, primary_key=True),
        Column("digest", Text),
        Column("created", Double),
        Column("models", Text),
        Column("requests_per_minute", BigInteger),
    )
