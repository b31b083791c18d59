"""A real PostgreSQL server on loopback, in a temporary folder."""

import os
import secrets
import shutil
import socket
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

import psycopg

# PostgreSQL will not run as root.
OWNER = "nobody" if hasattr(os, "geteuid") and os.geteuid() == 0 else None


def find_pg_ctl():
    """On the path, or else the newest where Debian keeps them."""
    debian = sorted(Path("/usr/lib/postgresql").glob("*/bin/pg_ctl"), key=lambda path: float(path.parts[-3]))
    return shutil.which("pg_ctl") or (debian[-1] if debian else None)


def find_program(name):
    """One of PostgreSQL's own, of the same version as the server."""
    return Path(find_pg_ctl()).resolve().with_name(name)


class PostgresServer:
    def __init__(self, **settings):
        self.password = secrets.token_hex(8)
        self._folder = Path(tempfile.mkdtemp(prefix="whoknows-postgres-"))
        with socket.create_server(("127.0.0.1", 0)) as probe:
            self.port = probe.getsockname()[1]
        self._settings = {"port": self.port, "listen_addresses": "127.0.0.1", "unix_socket_directories": ""}
        self._settings |= settings

    def __enter__(self):
        (self._folder / "password").write_text(self.password)
        if OWNER:
            for path in (self._folder, self._folder / "password"):
                shutil.chown(path, OWNER)
        self._control("init", "-o", "-U whoknows --pwfile password -A md5 -E UTF8 --no-locale --no-sync")
        with (self._folder / "data" / "postgresql.conf").open("a") as file:
            file.writelines(f"{name} = '{value}'\n" for name, value in self._settings.items())
        self.start()
        return self

    def __exit__(self, *_):
        self.crash()
        shutil.rmtree(self._folder)

    def start(self):
        self._control("start", "--log", "log")

    def crash(self):
        """Stop with no checkpoint, so that the next start has to recover."""
        self._control("stop", "--mode", "immediate")

    @contextmanager
    def copy(self, *, follows):
        """A server that is recovering from a base backup of this one. If it `follows`, it is a standby."""
        other = PostgresServer(**self._settings)
        other.password = self.password
        if OWNER:
            shutil.chown(other._folder, OWNER)
        options = ["--pgdata", "data", "--checkpoint", "fast", "--no-sync", "--dbname", self.url()]
        options += ["--write-recovery-conf"] if follows else []
        try:
            subprocess.run(
                [find_program("pg_basebackup"), *options], cwd=other._folder, user=OWNER, check=True
            )
            (other._folder / "data" / "standby.signal").touch()
            other._control("start", "--log", "log", "-o", f"-p {other.port}")
            yield other
        finally:
            other.__exit__()

    def promote(self):
        self._control("promote")

    def url(self, database="postgres"):
        return f"postgresql://whoknows:{self.password}@127.0.0.1:{self.port}/{database}"

    def new_database(self):
        name = f"store_{secrets.token_hex(4)}"
        run_sql(self.url(), f"CREATE DATABASE {name}")
        return self.url(name)

    def _control(self, *arguments):
        command = [find_pg_ctl(), "--pgdata", "data", *arguments]
        subprocess.run(command, cwd=self._folder, user=OWNER, check=True, stdout=subprocess.DEVNULL)


def run_sql(url, sql):
    with psycopg.connect(url, autocommit=True) as connection:
        cursor = connection.execute(sql)
        return cursor.fetchall() if cursor.description else None
