"""The commands, and the one place where an error becomes a line of text."""

import gc
import io
import sys
from typing import Annotated

import typer

from cbir_faiss import CbirError
from cbir_faiss.allocator import reuse_memory
from cbir_faiss_cli import analysis, backup, building, bulk, matching, searching, sharing
from cbir_faiss_cli.output import say, show

app = typer.Typer(
    help="Find the pictures that look like this one. Start with: cbir-faiss demo",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"max_content_width": 120},
)
for command in (
    searching.demo,
    building.build,
    building.add,
    searching.query,
    matching.match,
    matching.duplicates,
    bulk.neighbors,
    building.info,
    building.verify,
    backup.backup,
    building.update_metadata,
    building.remove,
    building.purge,
    building.add_vectors,
    analysis.eval,
    analysis.select_features,
    analysis.inspect,
    sharing.serve,
    bulk.matrix,
    sharing.export,
    sharing.publish,
):
    app.command()(command)


def _show_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        show(f"cbir-faiss {version('cbir-faiss')}")
        raise typer.Exit


@app.callback()
def _options(
    _: Annotated[bool, typer.Option("--version", callback=_show_version, help="Show the version and exit.")] = False,
) -> None:
    pass


def main() -> None:
    reuse_memory()
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a name that the terminal can't show is no error
    try:
        app()
    except CbirError as error:
        say(f"Error: {error}")
        sys.exit(1)
    except OSError as error:
        say(f"Error: {error.filename}: {error.strerror}." if error.filename else f"Error: {error}")
        sys.exit(1)
    finally:
        gc.freeze()  # or exiting would search every object for cycles first
