import json
import shutil
from contextlib import closing
from pathlib import Path

import apsw
import psycopg
import pytest

from stores import postgres, postgres_url, store  # noqa: F401
from whoknows.store import open_database
from whoknows.store.migrations import VERSIONS

FIXTURES = Path(__file__).parent / "fixtures"


@pytest.fixture(params=range(1, len(VERSIONS) + 1))
def old_store(request, store):  # noqa: F811
    """A copy of a fixture, and what it should hold. PostgreSQL gets its rows, under its version's schema."""
    fixture = FIXTURES / f"version{request.param}.db"
    shutil.copy(fixture, "store.db")
    if "://" in store:
        later, VERSIONS[request.param :] = VERSIONS[request.param :], []
        try:
            copy_rows("store.db", store)
        finally:
            VERSIONS.extend(later)
    return store, json.loads(fixture.with_suffix(".json").read_text())


def copy_rows(path, url):
    open_database(url).close()
    tables = """SELECT tablename FROM pg_tables
        WHERE schemaname = 'whoknows' AND tablename NOT IN ('schema_version', 'origin')"""
    with closing(apsw.Connection(path)) as source, psycopg.connect(url) as target:
        for (table,) in target.execute(tables).fetchall():
            names = source.execute("SELECT name FROM pragma_table_info(?) WHERE name <> 'seq'", [table])
            columns = [name for (name,) in names]
            rows = source.execute(f"SELECT {', '.join(columns)} FROM {table} ORDER BY rowid").fetchall()
            places = ", ".join(["%s"] * len(columns))
            insert = f"INSERT INTO whoknows.{table} ({', '.join(columns)}) VALUES ({places})"
            target.cursor().executemany(insert, rows)
