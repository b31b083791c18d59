"""What PostgreSQL's store takes for a restored backup, and what it does not."""

import subprocess
from contextlib import closing

import pytest

from postgres_server import PostgresServer, find_program, run_sql
from stores import eventually
from whoknows import StoreError
from whoknows.store import open_database

ACCEPT = "SELECT whoknows.accept_restore()"


def is_restored(url):
    with closing(open_database(url)) as database:
        return database.write(lambda tx: tx.is_restored())


def test_a_loaded_dump_is_noticed_by_a_process_that_stayed_connected_until_it_is_accepted(postgres_url):
    with closing(open_database(postgres_url)) as database:
        dump = [find_program("pg_dump"), "--schema=whoknows", "--format=custom", "--file=dump", postgres_url]
        subprocess.run(dump, check=True)
        run_sql(postgres_url, "VACUUM (FULL, FREEZE) whoknows.origin")
        database.check_history()
        subprocess.run(
            [find_program("pg_restore"), "--clean", f"--dbname={postgres_url}", "dump"], check=True
        )
        assert database.write(lambda tx: tx.is_restored())
        with pytest.raises(StoreError, match=r"restored backup.*whoknows\.accept_restore\(\)"):
            database.check_history()
        run_sql(postgres_url, ACCEPT)
        database.check_history()


def test_a_recovered_base_backup_is_a_restore_but_a_crash_or_a_failover_is_none(postgres):
    with PostgresServer(fsync="off") as primary:
        assert not is_restored(primary.url())
        primary.crash()
        primary.start()
        assert not is_restored(primary.url())

        with primary.copy(follows=False) as recovered:
            recovered.promote()
            assert is_restored(recovered.url())
            run_sql(recovered.url(), ACCEPT)
            assert not is_restored(recovered.url())

        with primary.copy(follows=True) as standby:
            run_sql(primary.url(), "INSERT INTO whoknows.teams (name) VALUES ('support')")
            eventually(lambda: run_sql(standby.url(), "SELECT 1 FROM whoknows.teams"))
            standby.promote()
            assert not is_restored(standby.url())
