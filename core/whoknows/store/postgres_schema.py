"""Makes, checks and migrates the store's own schema in a PostgreSQL database."""

import re

import psycopg

from whoknows.errors import StoreError
from whoknows.store.database import Row
from whoknows.store.migrations import VERSIONS, is_current, scripts_after
from whoknows.store.postgres_link import SCHEMA, query

_MIGRATION_LOCK = int.from_bytes(b"whoknows")
_TYPES = {
    "INTEGER PRIMARY KEY": "BIGINT GENERATED ALWAYS AS IDENTITY PRIMARY KEY",
    "BLOB": "BYTEA",
    "TEXT": 'TEXT COLLATE "C"',  # So that text sorts as it does in SQLite, whatever the server's locale.
}


def prepare(cursor: psycopg.Cursor[Row], store: str) -> None:
    """Bring the schema to the current version. One that is refused is left as it was."""
    cursor.execute("BEGIN")
    query(cursor, "SELECT pg_advisory_xact_lock(?)", [_MIGRATION_LOCK])
    version = _version(cursor, store)
    if not is_current(version, store):
        if not version:
            # Not IF NOT EXISTS, which needs the right to create a schema even when it is there.
            if not query(cursor, "SELECT 1 FROM pg_namespace WHERE nspname = ?", [SCHEMA]):
                cursor.execute(f"CREATE SCHEMA {SCHEMA}")
            cursor.execute("CREATE TABLE schema_version (version INT PRIMARY KEY, tables TEXT[] NOT NULL)")
        for script in scripts_after(version, "postgres"):
            cursor.execute(re.sub(rf"\b({'|'.join(_TYPES)})\b", lambda name: _TYPES[name[0]], script))
        query(cursor, "INSERT INTO schema_version VALUES (?, ?)", [len(VERSIONS), sorted(_tables(cursor))])
    cursor.execute("COMMIT")


def _version(cursor: psycopg.Cursor[Row], store: str) -> int:
    if not (tables := _tables(cursor)):
        return 0
    latest = "SELECT version, tables FROM schema_version ORDER BY version DESC LIMIT 1"
    rows = query(cursor, latest) if "schema_version" in tables else []
    version, expected = rows[0] if rows else (0, [])
    if not version or (missing := set(expected) - tables):
        loss = f"the table {min(missing)} is missing" if version else "it has tables but no version"
        raise StoreError(
            f"The store {store} is damaged: {loss}. Restore it, or drop the schema {SCHEMA} to start again."
        )
    return int(version)


def _tables(cursor: psycopg.Cursor[Row]) -> set[str]:
    return {
        name for (name,) in query(cursor, "SELECT tablename FROM pg_tables WHERE schemaname = ?", [SCHEMA])
    }
