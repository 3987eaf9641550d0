import subprocess
import sys

import pytest

from cbir_faiss import Index, InputError

SCHEDULER = """
import asyncio, sys
sys.modules["cbir_faiss"] = None
from distributed import Scheduler

async def main():
    async with Scheduler(host="127.0.0.1", port=0, dashboard=False, dashboard_address="127.0.0.1:0") as scheduler:
        print(scheduler.address, flush=True)
        await scheduler.finished()

asyncio.run(main())
"""


def test_a_scheduler_without_the_package_is_named_in_one_line(photos, tmp_path):
    pytest.importorskip("distributed", reason='needs the "dask" extra')
    command = [sys.executable, "-c", SCHEDULER]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True) as scheduler:
        try:
            with pytest.raises(InputError, match=r"^the Dask scheduler at .* can't import .*\.$"):
                Index.build(photos, tmp_path / "index", scheduler=scheduler.stdout.readline().strip())
        finally:
            scheduler.kill()
