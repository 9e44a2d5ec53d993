"""The database: traces, stored responses, reasoning state and client keys, on SQLite or PostgreSQL."""
