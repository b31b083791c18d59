"""Teams and queues on both sides of a fork. The test process itself has too many threads to fork."""

import os
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from http.client import HTTPConnection
from pathlib import Path

import pytest

from stores import eventually
from whoknows.store import open_database

pytestmark = pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")

HERE = Path(__file__).parent


@pytest.mark.parametrize(
    "program", ["parent_closes_first", "busy_parent", "inherited_team", "routing_threads"]
)
def test_a_program_that_forks(program, store):
    subprocess.run([sys.executable, HERE / "forking.py", program, store], check=True, timeout=100)


def test_a_fork_in_the_middle_of_a_lazy_attribute():
    subprocess.run([sys.executable, HERE / "forking.py", "half_worked_out", ""], check=True, timeout=100)


def test_gunicorn_workers_share_what_was_preloaded(store):
    def get(number):
        with closing(HTTPConnection(*address, timeout=60)) as connection:
            connection.request("GET", f"/?request{number}")
            response = connection.getresponse()
            assert response.read().decode().startswith(f"forge: request{number} by ")
            return response.headers["Worker"]

    def count(rows):
        return database.read(f"SELECT count(*) FROM {rows}")[0][0]

    with socket.create_server(("127.0.0.1", 0)) as listener, closing(open_database(store)) as database:
        address = listener.getsockname()
        command = [sys.executable, "-m", "gunicorn", "--preload", "--workers=3", "--threads=2"]
        command += [f"--bind=fd://{listener.fileno()}", f"--pythonpath={HERE}", "forking:application()"]
        # Workers are replaced as they go, so some are forked from a parent that has been at work.
        command += ["--max-requests=10", "--graceful-timeout=10"]
        environment = os.environ | {"WHOKNOWS_STORE": store, "HOME": str(Path.cwd())}
        with subprocess.Popen(command, env=environment, pass_fds=[listener.fileno()]) as server:
            try:
                with ThreadPoolExecutor(4) as threads:
                    assert len(set(threads.map(get, range(40)))) > 3
                eventually(lambda: count("decisions") == 41)
            finally:
                server.terminate()
        assert count("delegations") == count("delegations WHERE status = 'completed'") == 41
