"""Every `sh` and `python` example in the docs runs, in a copy of the demo's folder.

A block whose fence also gives a file name is written to that file.
"""

import os
import re
import shutil
import subprocess
import sys
import tomllib
from contextlib import ExitStack
from pathlib import Path

import pytest

from cbir_faiss.demo import run_demo
from tests.service.conftest import serving

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
BLOCK = re.compile(r"^```(\w+) ?(\S*)\n(.*?)^```", re.MULTILINE | re.DOTALL)


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    folder = tmp_path_factory.mktemp("demo")
    run_demo(folder)
    return folder


@pytest.mark.parametrize(
    "page", [page for page in PAGES if re.search("```(sh|python)", page.read_text("utf-8"))], ids=lambda page: page.name
)
def test_the_examples_run(page, demo, tmp_path):
    folder, script = shutil.copytree(demo, tmp_path / "demo"), ""
    environment = os.environ | {
        "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
        "PYTHONPATH": str(folder),
    }

    def run(*command):
        result = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)
        assert result.returncode == 0, f"{command[-1]}\n{result.stderr}"

    for language, name, code in BLOCK.findall(page.read_text("utf-8")):
        if name:
            (folder / name).write_text(code, "utf-8")
        elif language == "sh":
            run("sh", "-ec", code)
        elif language == "python":
            script += code
        elif "entry-points" in code:
            install(folder, tomllib.loads(code)["project"]["entry-points"])
    (folder / "example.py").write_text(script, "utf-8")
    with ExitStack() as stack:
        if "SEARCH_URL" in script:
            _, client = stack.enter_context(serving(folder / "demo.cbir", tmp_path / "log", token="secret"))
            environment |= {"SEARCH_URL": str(client.base_url), "CBIR_FAISS_TOKEN": "secret", "NO_PROXY": "127.0.0.1"}
        run(sys.executable, "example.py")


def install(folder, entry_points):
    lines = [
        line for group, points in entry_points.items() for line in (f"[{group}]", *map(" = ".join, points.items()))
    ]
    (folder / "example-1.dist-info").mkdir()
    (folder / "example-1.dist-info/METADATA").write_text("Name: example\nVersion: 1\n")
    (folder / "example-1.dist-info/entry_points.txt").write_text("\n".join(lines))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]
