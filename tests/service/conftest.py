import os
import re
import subprocess
import sys
import time
from contextlib import contextmanager

import httpx
import pytest


@contextmanager
def serving(location, log, *options, token=None):
    """Run the real command on a free loopback port, and yield its process and a client."""
    environment = {name: value for name, value in os.environ.items() if name != "CBIR_FAISS_TOKEN"}
    command = [sys.executable, "-m", "cbir_faiss_cli", "serve", location, "--port", "0", *options]
    with log.open("w") as file:
        process = subprocess.Popen(
            command, stderr=file, env=environment | ({"CBIR_FAISS_TOKEN": token} if token else {})
        )
    try:
        while (
            not (address := re.search(r"http://127\.0\.0\.1:\d+", log.read_text()))
            or "startup complete" not in log.read_text()
        ):
            assert process.poll() is None, log.read_text()
            time.sleep(0.05)
        with httpx.Client(base_url=address[0], trust_env=False, timeout=30) as client:
            yield process, client
    finally:
        process.terminate()
        process.wait(30)


@pytest.fixture(scope="session")
def serve():
    return serving
