"""`serve` on a real primary and its streaming replica, through one URL that names both."""

import os
import shutil
import socket
import subprocess
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import pytest

from cbir_faiss import Index, StorageError
from tests.service.conftest import serving
from tests.support import picture

psycopg = pytest.importorskip("psycopg", reason='needs the "postgres" extra')
pytestmark = pytest.mark.skipif(
    os.name != "posix" or not all(map(shutil.which, ["initdb", "pg_ctl", "pg_basebackup"])),
    reason="needs initdb, pg_ctl and pg_basebackup on PATH",
)


class Server:
    def __init__(self, folder):
        self.folder = folder
        with socket.create_server(("127.0.0.1", 0)) as free:
            self.port = free.getsockname()[1]

    def run(self, program, *arguments):
        user = "nobody" if os.geteuid() == 0 else None  # PostgreSQL refuses to run as root
        command = [shutil.which(program), "-D", self.folder, *arguments]
        subprocess.run(command, user=user, cwd="/", check=True, capture_output=True)

    def start(self):
        options = f"-h 127.0.0.1 -p {self.port} -k '' -c fsync=off -c hot_standby_feedback=on"
        self.run("pg_ctl", "-l", self.folder / "log", "-o", options, "-w", "start")

    def crash(self):
        self.run("pg_ctl", "-m", "immediate", "stop")


def url_of(*servers):
    return f"postgresql://cbir@{','.join(f'127.0.0.1:{server.port}' for server in servers)}/postgres"


@pytest.fixture
def servers():
    with tempfile.TemporaryDirectory() as folder:  # not tmp_path, which only its owner can enter
        if os.geteuid() == 0:
            shutil.chown(folder, "nobody")
        primary, replica = Server(Path(folder, "primary")), Server(Path(folder, "replica"))
        try:
            primary.run("initdb", "-U", "cbir", "-A", "trust", "-E", "UTF8", "--no-sync")
            primary.start()
            replica.run("pg_basebackup", "-d", url_of(primary), "-R", "--checkpoint=fast", "--no-sync")
            replica.start()
            yield primary, replica
        finally:
            for server in (replica, primary):
                with suppress(subprocess.CalledProcessError):  # it is already down
                    server.crash()


def wait_for_copy(server, total):
    for _ in range(600):
        with suppress(StorageError), Index.open(url_of(server)) as copy:
            if len(copy) == total:
                return
        time.sleep(0.05)
    pytest.fail("the replica didn't catch up")


def test_the_service_answers_while_either_server_lives(empty, servers, tmp_path):
    primary, replica = servers
    empty.add_many((str(number), picture(number), {"n": number}) for number in range(10))
    empty.publish(url_of(replica, primary))  # finds the primary wherever it is listed
    wait_for_copy(replica, 10)

    def check_search(id):  # a new id each time, as the service keeps its answers
        response = client.post("/search", json={"id": id, "where": {"n": {"gt": 1}}})
        assert response.status_code == 200, response.text
        expected = empty.search(id=id, where={"n": {"gt": 1}})
        assert [hit["id"] for hit in response.json()["hits"]] == [hit.id for hit in expected]

    with serving(url_of(primary, replica), tmp_path / "log") as (_, client):
        check_search("0")
        primary.crash()
        check_search("1")

        primary.start()
        empty.remove("9")
        empty.publish(url_of(replica, primary))
        replica.crash()
        check_search("2")

        primary.crash()
        assert client.post("/search", json={"id": "3"}).status_code == 503
        primary.start()
        check_search("3")
